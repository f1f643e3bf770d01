"""Work that is ready to run, grouped by what can share a pack, and cut into packs of a good size."""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import NamedTuple

# Handing a pack over takes some milliseconds, so a pack should last at least this long.
_LEAST_SECONDS = 0.3


class Shape(NamedTuple):
    family: str
    key: Hashable


class Group(NamedTuple):
    shape: Shape
    folds: tuple[int, ...]
    start: int
    stop: int
    # A trial that must have a pack to itself, and whether it goes before all others.
    alone: int | None = None
    urgent: bool = False
    screen: int = 0  # as in a pack


@dataclass(frozen=True)
class Cost:
    """As measured: the time of one epoch of one member, and how many members a worker trains at once."""

    seconds: float = 0.01
    capacity: int = 80


class Waiting:
    def __init__(self) -> None:
        self._groups: dict[Group, dict[int, None]] = {}
        self._groups_of: dict[int, list[Group]] = {}
        self._costs: dict[Shape | str, Cost] = {}

    def __contains__(self, trial: int) -> bool:
        return trial in self._groups_of

    def put(self, trial: int, groups: list[Group]) -> None:
        """Replaces what the trial was waiting for."""
        for group in self._groups_of.pop(trial, []):
            del self._groups[group][trial]
            if not self._groups[group]:
                del self._groups[group]
        for group in groups:
            self._groups.setdefault(group, {})[trial] = None
            self._groups_of.setdefault(trial, []).append(group)

    def measured(self, shape: Shape, cost: Cost) -> None:
        # The least capacity stands, or else every other pack would run out of memory again.
        capacity = min(cost.capacity, self._costs.get(shape, cost).capacity)
        self._costs[shape] = self._costs[shape.family] = Cost(cost.seconds, capacity)

    def cost(self, shape: Shape) -> Cost:
        return self._costs.get(shape) or self._costs.get(shape.family) or Cost()

    def _of(self, families: Collection[str]) -> list[Group]:
        return [group for group in self._groups if group.shape.family in families]

    def members(self, families: Collection[str]) -> int:
        return sum(len(self._groups[group]) * len(group.folds) for group in self._of(families))

    def fresh_trials(self, family: str) -> int:
        return sum(len(self._groups[group]) for group in self._of([family]) if not group.start)

    def _member_seconds(self, group: Group) -> float:
        return self.cost(group.shape).seconds * (group.stop - group.start)

    def _seconds(self, group: Group) -> float:
        return self._member_seconds(group) * len(group.folds) * len(self._groups[group])

    def _order(self, group: Group) -> tuple[float, ...]:
        if group.urgent:
            return 0, group.start
        # As in ASHA's paper the top rung goes first, but only in full packs: the others fill up meanwhile.
        if group.start and len(self._groups[group]) * len(group.folds) >= self.cost(group.shape).capacity:
            return 1, -group.stop
        # New trials take turns by age, so that a rung sees every shape early. Later, long packs start first.
        return (2, group.stop, -self._seconds(group)) if group.start else (2, 0, next(iter(self._groups[group])))

    def pick(
        self, families: Collection[str], slots: int, running_seconds: float
    ) -> tuple[Group, list[int], tuple[int, ...]] | None:
        """The next pack's group, trials and folds. It is at most a fair share, so that slots end together."""
        groups = self._of(families)
        if not groups:
            return None
        group = min(groups, key=self._order)
        each = self._member_seconds(group)
        share = (running_seconds + sum(map(self._seconds, groups))) / slots
        fair, trials, folds = math.ceil(share / each - 1e-6), list(self._groups[group]), len(group.folds)
        members = min(max(self.cost(group.shape).capacity, _LEAST_SECONDS / each), fair)
        if members < folds:
            return group, trials[:1], group.folds[: max(1, int(members))]
        packs = math.ceil(len(trials) / min(math.ceil(members / folds), fair // folds))
        return group, trials[: math.ceil(len(trials) / packs)], group.folds
