"""The search within one family: its trials, their curves and its own rungs."""

from bisect import bisect_left
from collections.abc import Iterator

from ..config.settings import MOST_TRIALS, Asha
from ..family import AnyFamily
from ..records import Failure, Segment, Status, Trial
from .asha import Ladder, rung_epochs
from .curves import Curves
from .sampler import RandomSampler

# When this many of a family's first trials all raise the same error, the rest would too.
_FIRST_FEW = 8
_LEAST_WAVE = 9


def screening_folds(asha: Asha, family: AnyFamily, folds: int) -> int:
    """0 if every trial gets all folds."""
    pays = family.is_slow or asha.min_epochs < (family.epochs or asha.max_epochs)
    return asha.folds if pays and isinstance(asha.folds, int) and asha.folds < folds else 0


class FamilySearch:
    """With asha.folds, trials climb the rungs on the first few folds, which is called screening. The last epoch is then
    a rung too, and those that pass it train on all folds. They start again there, because which epoch's predictions
    must be kept is known only with all folds. The default trial is not screened."""

    def __init__(
        self,
        name: str,
        sampler: RandomSampler,
        numbers: range,
        asha: Asha,
        family: AnyFamily,
        folds: int,
        certain: bool,
        metric: str,
        timed: bool = False,
    ) -> None:
        """`numbers` are those that its trials may take."""
        self.name, self._sampler, self._numbers, self.asha, self._folds = name, sampler, numbers, asha, folds
        # A wave's trials are drawn together, and ASHA judges them as if no more would come.
        self.in_waves, self._timed = sampler.learns or timed, timed
        self.rungs = rung_epochs(asha.min_epochs, family.epochs or asha.max_epochs, asha.factor)
        self._metric = metric
        self._screen = screening_folds(asha, family, folds)
        self.curves: dict[int, Curves] = {}  # on all folds
        self._judged: dict[int, Curves] = {}  # by the ladder: the same, or those of the screening
        self.ladder = Ladder(len(self.rungs) + bool(self._screen), asha.factor, certain)
        self._rungs_reported: dict[int, int] = {}

    @property
    def budget(self) -> int:
        return max(len(self._numbers), len(self.curves))

    @property
    def unborn(self) -> int:
        return self.budget - len(self.curves)

    @property
    def planned(self) -> int:
        """How many trials there will be, as far as is known."""
        return len(self.curves) if self._timed or self.budget >= MOST_TRIALS else self.budget

    def begin_wave(self, slots: int) -> int:
        """Returns its size. Against the clock the default trial is a wave by itself, since it may take all the time."""
        self._sampler.observe((curves, self.status(trial)) for trial, curves in self._judged.items())
        if not self.curves:
            return max(1 if self._timed else _LEAST_WAVE + self.asha.factor, slots // 2)
        size = max(_LEAST_WAVE, len(self.curves) // 3, slots)
        return self.unborn if self.unborn < 1.5 * size else size

    def leader(self) -> Curves | None:
        """The trial with the best score so far, finished or not."""
        alive = (c for n, c in self.curves.items() if c.best.epoch and self.status(n) in ("complete", "unfinished"))
        return min(alive, key=lambda curves: curves.best.score, default=None)

    def stop(self) -> None:
        """No trial goes on, and none is added."""
        self._numbers = self._numbers[: len(self.curves)]
        self.ladder.pruned.update(trial for trial in self.curves if self.furthest(trial).epochs)

    def is_default(self, trial: int) -> bool:
        return trial == self._numbers.start

    def propose(self) -> Trial | None:
        params = self._sampler.next() if self.unborn else None
        if params is None:
            self._numbers = self._numbers[: len(self.curves)]
            return None
        return Trial(self._numbers[len(self.curves)], self.name, params)

    def add(self, trial: Trial) -> Curves:
        if trial.number not in self.curves:
            self._sampler.remember(trial.params)
            rules = self.rungs, self.asha.patience, self._metric
            curves = self.curves[trial.number] = Curves(trial, self._folds, *rules)
            if not (self._screen and self.is_default(trial.number)):
                self._judged[trial.number] = Curves(trial, self._screen, *rules) if self._screen else curves
        return self.curves[trial.number]

    def learn(self, event: Segment | Failure) -> None:
        if isinstance(event, Segment):
            (self._judged if event.screening else self.curves)[event.trial].add(event)
        else:
            for curves in (self.curves[event.trial], self._judged.get(event.trial)):
                if curves:
                    curves.fail(event.error)

    def is_screening(self, trial: int) -> bool:
        if not self._screen or trial not in self._judged or self.curves[trial].fold_epochs:
            return False
        return self.ladder.level.get(trial, 0) < len(self.rungs)

    def in_play(self, trial: int) -> Curves:
        """The curves that the trial's training adds to now."""
        return (self._judged if self.is_screening(trial) else self.curves)[trial]

    def furthest(self, trial: int) -> Curves:
        """Those on all folds, or until there are any, those of its screening."""
        curves = self.curves[trial]
        return curves if curves.fold_epochs else self._judged.get(trial, curves)

    @property
    def seconds(self) -> float:
        return sum(curves.seconds for curves in {*self.curves.values(), *self._judged.values()})

    def admit(self, trial: int) -> None:
        """Puts a trial on the ladder. One that has trained past a rung was promoted there, and stays so."""
        if trial in self._rungs_reported or trial not in self._judged:
            return self.report(trial)
        if self._screen and self.curves[trial].fold_epochs:
            self.ladder.admit(trial, len(self.rungs))
        else:
            epoch = self.rungs[-1] if self.is_default(trial) else max(map(len, self._judged[trial].valid_loss))
            self.ladder.admit(trial, bisect_left(self.rungs, epoch))
        self._rungs_reported[trial] = 0
        self.report(trial)

    def report(self, trial: int) -> None:
        """Tells the ladder of the rungs that the trial has reached since last time."""
        for rung in range(self._rungs_reported[trial], self.ladder.level[trial] + 1) if trial in self._judged else ():
            score = self._judged[trial].score_at(rung)
            if score is None:
                break
            self.ladder.report(trial, rung, score)
            self._rungs_reported[trial] += 1

    def decide(self) -> Iterator[int]:
        """Yields the trials that are promoted or pruned now."""
        while decided := self.ladder.decide(0 if self.in_waves else self.unborn):
            for trial in decided:
                self.report(trial)
            yield from decided

    def target(self, trial: int) -> int:
        """The epoch that the trial may train up to now."""
        curves = self.in_play(trial)
        return 0 if curves.ending or trial in self.ladder.pruned else min(curves.last_epoch, self._rung_of(trial))

    def _rung_of(self, trial: int) -> int:
        is_climbing = self.in_play(trial) is self._judged.get(trial)
        return self.rungs[self.ladder.level[trial] if is_climbing else -1]

    def status(self, trial: int) -> Status:
        if self._screen and trial in self._judged and self._judged[trial].ending == "diverged":
            return "diverged"
        return self.curves[trial].ending or ("pruned" if trial in self.ladder.pruned else "unfinished")

    def common_error(self) -> str | None:
        """The error of the first trial, if the first few have all failed alike."""
        errors = [self.curves[n].error if n in self.curves else None for n in self._numbers[:_FIRST_FEW]]
        kinds = {error and error.strip().splitlines()[-1].partition(":")[0] for error in errors}
        return errors[0] if len(kinds) == 1 else None

    def fold_epochs_left(self) -> float:
        """A forecast, for a ladder that promotes the usual share."""
        fold_epochs, on_rung = 0.0, float(self.planned)
        for start, stop in zip([0, *self.rungs], self.rungs, strict=False):
            fold_epochs += max(1.0, on_rung + (start > 0)) * (stop - start) * (self._screen or self._folds)
            on_rung //= self.asha.factor
        if self._screen:
            fold_epochs += (max(1.0, on_rung) + 1) * self.rungs[-1] * self._folds
        for curves in {*self.curves.values(), *self._judged.values()}:
            rung = self._rung_of(curves.trial.number)
            fold_epochs -= rung * curves.folds if curves.ending and curves.epochs else curves.fold_epochs
        return max(0.0, fold_epochs)
