"""search.seconds: which family gets the next slice of time, and when to stop so that the command ends in time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .curves import Curves
from .family_search import FamilySearch

# Shares of the whole time: a pack's slice, how long one may overrun the end, and each family's fair trial.
_SLICE, _GRACE, _FAIR = 1 / 30, 0.02, 0.04
_FAIR_TRIALS = 10
# The leader's claim on time, beside 1 for another family that can still win.
_LEADER_WEIGHT = 3
# A trial costs the driver something too, and each one more adds to the winner's luck.
_SECONDS_A_TRIAL = 0.03


@dataclass(frozen=True)
class Budget:
    seconds: float
    end: float  # of the command, by the planner's clock
    # What the command must still do after the search if this trial wins, on so many workers.
    seconds_after: Callable[[Curves, int], float]


class Timetable:
    def __init__(self, budget: Budget, searches: Mapping[str, FamilySearch], clock: Callable[[], float]) -> None:
        self._budget, self._searches, self._clock = budget, searches, clock
        self._spent = dict.fromkeys(searches, 0.0)
        self._leaders = {name: leader for name, search in searches.items() if (leader := search.leader())}
        self._progress: dict[str, list[tuple[float, float]]] = {name: [] for name in searches}  # seconds, best loss
        self.slots, self._search_end, self._ended = 1, budget.end, math.inf

    def record(self, family: str, seconds: float) -> None:
        self._spent[family] += seconds
        self._leaders.pop(family, None)
        if leader := self._searches[family].leader():
            self._leaders[family] = leader
            self._progress[family].append((self._spent[family], leader.best.score[1]))
        rivals = [leader for name, leader in self._leaders.items() if self._can_win(name, by_growing=False)]
        # Half-way between the leader's need and the greatest, since a rival may pass it at the last moment.
        needs = [
            self._budget.seconds_after(each, self.slots) for each in sorted(rivals, key=lambda each: each.best.score)
        ]
        self._search_end = self._budget.end - ((needs[0] + max(needs)) / 2 if needs else 0)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._search_end - self._clock())

    @property
    def slice(self) -> float:
        return min(self._budget.seconds * _SLICE, self.seconds_left)

    @property
    def is_up(self) -> bool:
        """Never before there is something to choose, unless every family has had its chance."""
        if not self.seconds_left and (self._leaders or all(map(self._has_tried_enough, self._searches))):
            self._ended = min(self._ended, self._clock())
        return self._ended < math.inf

    @property
    def is_overrun(self) -> bool:
        return self.is_up and self._clock() > self._ended + _GRACE * self._budget.seconds

    def _has_tried_enough(self, family: str) -> bool:
        search = self._searches[family]
        return sum(search.status(trial) != "unfinished" for trial in search.curves) >= _FAIR_TRIALS

    def _can_win(self, family: str, by_growing: bool = True) -> bool:
        """Whether it is within two standard errors of the best, or will be if it goes on gaining as of late."""
        own, best = self._leaders[family], min(self._leaders.values(), key=lambda curves: curves.best.score)
        gaps = np.diff([each.fold_values(each.metric, each.best.epoch) for each in (own, best)], axis=0)[0]
        error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0.01 * abs(best.best.score[0])
        if own.best.score[0] - best.best.score[0] <= 2 * error:
            return True
        spent, loss = self._spent[family], own.best.score[1]
        before = [past for seconds, past in self._progress[family] if seconds <= spent / 2]
        if not by_growing or not before or not before[-1]:
            return by_growing and len(self._progress[family]) < 3
        doublings = math.log2(1 + self.seconds_left / spent)
        return bool(loss * (loss / before[-1]) ** doublings < best.best.score[1])

    def claims(self, running: Mapping[str, int]) -> list[list[str]]:
        """The families that are owed time or can still win, most deserving first; then the others."""
        fair = min(_FAIR, 0.3 / len(self._searches)) * self._budget.seconds * self.slots
        best = min(self._leaders, key=lambda name: self._leaders[name].best.score, default=None)
        order = {}
        for name, search in self._searches.items():
            spent = self._spent[name] + running.get(name, 0) * self._budget.seconds * _SLICE / 2
            if spent < fair * (1 if name in self._leaders else 4) and not self._has_tried_enough(name):
                order[name] = 0, spent
            elif name in self._leaders and self._can_win(name):
                order[name] = (
                    1,
                    (spent + _SECONDS_A_TRIAL * len(search.curves)) / (_LEADER_WEIGHT if name == best else 1),
                )
            else:
                order[name] = 2, spent
        ranked = sorted(order, key=order.__getitem__)
        return [[name for name in ranked if order[name][0] < 2], [name for name in ranked if order[name][0] == 2]]
