"""ASHA's rule for one family: a trial pauses at a rung, and goes on once it is among the best there."""

from bisect import bisect_left, insort

from ..records import WORST, Score

Entry = tuple[Score, int]  # a score and a trial's number, which breaks ties


def rung_epochs(min_epochs: int, max_epochs: int, factor: int) -> list[int]:
    rungs = []
    while min_epochs < max_epochs:
        rungs.append(min_epochs)
        min_epochs *= factor
    return [*rungs, max_epochs]


class Ladder:
    """With `certain`, a trial is promoted only when no result still to come can push it out of the best. The
    promotions are then the same in whatever order results arrive. Without, it is judged against those at hand."""

    def __init__(self, rungs: int, factor: int, certain: bool) -> None:
        self._factor, self._certain = factor, certain
        self.level: dict[int, int] = {}  # the rung that each trial may train up to
        self.pruned: set[int] = set()
        self._entered = [0] * rungs
        self._ranked: list[list[Entry]] = [[] for _ in range(rungs - 1)]
        self._paused: list[list[Entry]] = [[] for _ in range(rungs - 1)]

    def admit(self, trial: int, level: int) -> None:
        self.level[trial] = level
        for rung in range(level + 1):
            self._entered[rung] += 1

    def report(self, trial: int, rung: int, score: Score) -> None:
        if rung < len(self._ranked):
            insort(self._ranked[rung], (score, trial))
            if self.level[trial] == rung and score < WORST:
                insort(self._paused[rung], (score, trial))

    def decide(self, unborn: int) -> list[int]:
        """Promotes and prunes what can be, with at most `unborn` more trials to come. Returns those trials."""
        decided, may_enter = [], unborn
        for rung, (ranked, paused) in enumerate(zip(self._ranked, self._paused, strict=True)):
            coming = self._entered[rung] + may_enter - len(ranked)
            most_places = max(1, (len(ranked) + coming) // self._factor)
            if not coming:
                places = most_places
            elif self._certain:
                places = max(0, self._entered[rung] // self._factor - coming)
            else:
                places = len(ranked) // self._factor
            while paused and bisect_left(ranked, paused[0]) < places:
                decided.append(paused.pop(0)[1])
                self.level[decided[-1]] += 1
                self._entered[rung + 1] += 1
            while paused and bisect_left(ranked, paused[-1]) >= most_places:
                decided.append(paused.pop()[1])
                self.pruned.add(decided[-1])
            may_enter = coming + len(paused)
            if self._certain:
                may_enter = min(may_enter, most_places - places)
        return decided

    def standing(self) -> dict[int, float]:
        """For each paused trial, the share of its rung that did better."""
        return {
            entry[1]: bisect_left(ranked, entry) / len(ranked)
            for ranked, paused in zip(self._ranked, self._paused, strict=True)
            for entry in paused
        }
