"""One trial's losses on every fold, or on those that screen it, and the score that follows from them."""

import math
from collections.abc import Sequence
from typing import Literal

from ..metric_names import sign
from ..records import WORST, Best, Score, Segment, Trial


class Curves:
    """Only epochs that all folds have finished count, so the order in which results arrive changes nothing."""

    def __init__(self, trial: Trial, folds: int, rungs: Sequence[int], patience: int | None, metric: str) -> None:
        self.trial, self.folds, self.metric, self._rungs, self._patience = trial, folds, metric, rungs, patience
        self.train_loss: list[list[float]] = [[] for _ in range(folds)]
        self.valid_loss: list[list[float]] = [[] for _ in range(folds)]
        self.others: dict[str, list[list[float]]] = {}
        self.epochs = 0
        self._folds_behind = folds  # that have not gone past `epochs`
        self.best = Best()
        self.ending: Literal["complete", "diverged", "failed"] | None = None
        self.error: str | None = None
        self.seconds = 0.0
        self.size: int | None = None
        self.row_seconds: float | None = None
        self.training_path: str | None = None
        # No fold need be trained further than this.
        self.last_epoch = rungs[-1]
        self._at_rungs: list[Score] = []

    def add(self, segment: Segment) -> None:
        """Epochs that are already known are left as they are."""
        known = len(self.valid_loss[segment.fold]) - segment.start
        self.seconds += segment.seconds
        if self.ending or known < 0:
            return
        if segment.row_seconds is not None:
            self.size, self.row_seconds = segment.size, segment.row_seconds
            self.training_path = segment.training_path
        self._folds_behind -= len(self.valid_loss[segment.fold]) == self.epochs < segment.stop
        for name, values in segment.others.items():
            if name not in self.others:
                self.others[name] = [[] for _ in self.valid_loss]
            self.others[name][segment.fold] += values[known:]
        self.train_loss[segment.fold] += segment.train_loss[known:]
        self.valid_loss[segment.fold] += segment.valid_loss[known:]
        for epoch, loss in enumerate(segment.valid_loss[known:], segment.start + known + 1):
            if not math.isfinite(loss):
                self.last_epoch = min(self.last_epoch, epoch)
        while not self.ending and not self._folds_behind:
            self._judge_next_epoch()

    def _judge_next_epoch(self) -> None:
        self.epochs += 1
        self._folds_behind = sum(len(losses) == self.epochs for losses in self.valid_loss)
        losses = self.fold_values("loss", self.epochs)
        if not all(map(math.isfinite, losses)):
            return self._end("diverged")
        signed = [sign(self.metric) * value for value in self.fold_values(self.metric, self.epochs)]
        self.best = self.best.after(self.epochs, signed, losses)
        if self.epochs in self._rungs:
            self._at_rungs.append(self.best.score)
        if self.epochs == self._rungs[-1] or self.best.is_stale(self.epochs, self._patience):
            self._end("complete")

    def close(self) -> None:
        if not self.ending:
            self._end("complete")

    def fail(self, error: str) -> None:
        if not self.ending:
            self.error = error
            self._end("failed")

    def _end(self, ending: Literal["complete", "diverged", "failed"]) -> None:
        self.ending = ending
        for by_fold in (self.train_loss, self.valid_loss, *self.others.values()):
            for values in by_fold:
                del values[self.epochs :]

    def fold_values(self, name: str, epoch: int) -> list[float]:
        return [values[epoch - 1] for values in (self.valid_loss if name == "loss" else self.others[name])]

    def score_at(self, rung: int) -> Score | None:
        """The best score up to that rung. A trial that ended before it keeps its score, or has the worst."""
        if rung < len(self._at_rungs):
            return self._at_rungs[rung]
        return None if not self.ending else self.best.score if self.ending == "complete" else WORST

    @property
    def fold_epochs(self) -> int:
        return sum(map(len, self.valid_loss))
