"""The state of paused trials, kept by the driver, so that losing a node costs only the packs that were on it."""

from collections import defaultdict

from ..records import Member, Outcome, Pack, State
from ..search.planner import Planner
from ..store.checkpoints import Checkpoints

MEMORY_BYTES = 2**30
# When memory is short, state that took less than this to train is dropped, and trained again if it is needed.
_CHEAP_SECONDS = 2.0


class PausedStates:
    def __init__(self, planner: Planner, checkpoints: Checkpoints, checkpoint_seconds: float) -> None:
        self._planner, self._checkpoints, self._checkpoint_seconds = planner, checkpoints, checkpoint_seconds
        self._states: dict[int, dict[int, State]] = {}
        self._unsaved_seconds: defaultdict[int, float] = defaultdict(float)
        self._due: set[int] = set()
        self.bytes = 0
        for member in [member for member in checkpoints.epochs if member not in planner.held]:
            checkpoints.delete(member)

    def for_pack(self, pack: Pack) -> dict[Member, State]:
        return {
            (trial, fold): self._states[trial][fold]
            if fold in self._states.get(trial, {})
            else self._checkpoints.load((trial, fold))
            for trial, fold in (pack.members if pack.start else ())
        }

    def keep(self, outcome: Outcome) -> None:
        """After the planner has recorded the outcome."""
        trials = {segment.trial for segment in outcome.segments}
        for segment in outcome.segments:
            member = segment.trial, segment.fold
            self.bytes -= _size(self._states.get(segment.trial, {}).pop(segment.fold, {}))
            if self._planner.held.get(member):
                # A copy, since a view would keep the whole outcome in Ray's object store.
                state = {name: array.copy() for name, array in outcome.states[member].items()}
                self._states.setdefault(segment.trial, {})[segment.fold] = state
                self.bytes += _size(state)
        for trial in trials:
            self._unsaved_seconds[trial] += outcome.seconds / len(trials)
            if max(self._unsaved_seconds[trial], outcome.seconds) >= self._checkpoint_seconds:
                self._due.add(trial)

    @property
    def pressing(self) -> bool:
        return bool(self._due) or self.bytes > MEMORY_BYTES

    def tidy(self) -> None:
        """After the journal is written, since a checkpoint is of use only with the losses that led to it."""
        while self._planner.released:
            trial = self._planner.released.pop()
            self._forget(trial)
            for fold in range(self._planner.folds):
                self._checkpoints.delete((trial, fold))
        while self._due:
            self._save(self._due.pop())
        if self.bytes > MEMORY_BYTES:
            for trial in self._planner.least_promising_first(self._states):
                if self.bytes > 0.75 * MEMORY_BYTES:
                    self._evict(trial)

    def _save(self, trial: int) -> None:
        for fold, state in self._states.get(trial, {}).items():
            if epoch := self._planner.held.get((trial, fold)):  # or else it is left from the screening
                self._checkpoints.save((trial, fold), epoch, state)
        self._unsaved_seconds.pop(trial, None)

    def _evict(self, trial: int) -> None:
        if self._unsaved_seconds[trial] >= _CHEAP_SECONDS:
            self._save(trial)
        self._forget(trial)
        self._planner.fall_back(trial, self._checkpoints.epochs)

    def _forget(self, trial: int) -> None:
        self.bytes -= sum(map(_size, self._states.pop(trial, {}).values()))
        self._unsaved_seconds.pop(trial, None)


def _size(state: State) -> int:
    return sum(array.nbytes for array in state.values())
