"""A sweep as work for the slots: the planner, with its journal and its paused states."""

import time
from collections.abc import Callable, Collection

from ..config.settings import Settings
from ..errors import SweepsError
from ..records import Member, Outcome, Pack, Placement, State
from ..search.planner import Planner
from ..store.checkpoints import Checkpoints
from ..store.journal import Journal
from .paused import PausedStates
from .predictions import PendingPredictions


class Sweep:
    def __init__(
        self,
        planner: Planner,
        journal: Journal,
        checkpoints: Checkpoints,
        predictions: PendingPredictions,
        settings: Settings,
        watch: Callable[[int], None],
    ) -> None:
        """`watch` is called with the number of workers whenever all that the planner knows is in the journal."""
        self._planner, self._journal, self._predictions, self._watch = planner, journal, predictions, watch
        self._paused = PausedStates(planner, checkpoints, settings.train.checkpoint_seconds)
        self.demand, self.seconds_left, self.lose = planner.demand, planner.seconds_left, planner.lose
        self._next_write = 0.0

    def next_pack(self, families: Collection[str], slots: int) -> tuple[Pack, dict[Member, State]] | None:
        pack = self._planner.next_pack(families, slots)
        return None if pack is None else (pack, self._paused.for_pack(pack))

    def record(self, pack: Pack, outcome: Outcome, placement: Placement) -> None:
        self._planner.record(pack, outcome)
        self._planner.events.append(placement)
        self._paused.keep(outcome)
        self._predictions.add(outcome.predicted)

    def tick(self, workers: int) -> None:
        began = time.monotonic()
        if began < self._next_write and not self._paused.pressing:
            return
        self.write()
        self._watch(workers)
        # Four times a second, unless the store is so slow that this would hold the workers up.
        self._next_write = began + min(5.0, max(0.25, 30 * (time.monotonic() - began)))
        if error := self._planner.common_error():
            raise SweepsError(f"The first trials all failed alike, so the sweep has stopped. The first:\n\n{error}")

    def write(self) -> None:
        self._predictions.write()
        self._journal.add(self._planner.events)
        self._planner.events.clear()
        self._journal.flush()
        self._predictions.tidy()
        self._paused.tidy()
