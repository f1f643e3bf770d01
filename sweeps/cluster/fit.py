"""The final fit as work for the slots: one trial on each of some folds."""

import math
from collections.abc import Collection

from ..errors import SweepsError
from ..records import Array, Member, Outcome, Pack, Placement, State, Trial
from ..store.checkpoints import Checkpoints

_CRASHES = 3


class Fit:
    def __init__(self, trial: Trial, epochs: int, folds: int, pack_seconds: float, checkpoints: Checkpoints) -> None:
        self._trial, self._epochs, self._folds, self._pack_seconds = trial, epochs, folds, pack_seconds
        self._checkpoints, self._waiting, self._running, self._crashes = checkpoints, set(range(folds)), 0, 0
        self.models: dict[int, State] = {}
        self.predictions: dict[int, Array] = {}  # of each model, for its fold's validation rows

    def next_pack(self, families: Collection[str], slots: int) -> tuple[Pack, dict[Member, State]] | None:
        if not self._waiting:
            return None
        starts = {fold: self._checkpoints.epochs.get((self._trial.number, fold), 0) for fold in sorted(self._waiting)}
        start, share = min(starts.values()), math.ceil(len(starts) / max(1, slots - self._running))
        folds = tuple(fold for fold in starts if starts[fold] == start)[:share]
        self._waiting.difference_update(folds)
        self._running += 1
        pack = Pack((self._trial,), folds, start, self._epochs, keep="model", seconds=self._pack_seconds)
        return pack, {member: self._checkpoints.load(member) for member in pack.members if start}

    def record(self, pack: Pack, outcome: Outcome, placement: Placement) -> None:
        for failure in outcome.failures:
            raise SweepsError(f"The final fit failed. The seal is still closed.\n\n{failure.error}")
        for segment in outcome.segments:
            if not math.isfinite(segment.train_loss[-1]):
                raise SweepsError(
                    "The final fit diverged. The seal is still closed: sweep again with lower learning rates."
                )
            state = outcome.states[segment.trial, segment.fold]
            if segment.stop < pack.stop:
                self._checkpoints.save((segment.trial, segment.fold), segment.stop, state)
            else:
                self.models[segment.fold] = {name: array.copy() for name, array in state.items()}
        self.predictions |= {predicted.folds[0]: predicted.values.copy() for predicted in outcome.predicted}
        self.lose(pack, None)

    def lose(self, pack: Pack, error: str | None) -> None:
        self._running -= 1
        self._waiting.update(fold for fold in pack.folds if fold not in self.models)
        self._crashes += error is not None
        if self._crashes == _CRASHES:
            raise SweepsError(f"The final fit failed. The seal is still closed. {error}")

    def demand(self, families: Collection[str]) -> int:
        return self._folds - len(self.models)

    def seconds_left(self, families: Collection[str]) -> float | None:
        return None

    def tick(self, workers: int) -> None:
        pass
