"""What a tracker is told of a trial."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...evaluate.standings import result
from ...records import Status, Trial
from ...search.curves import Curves

Reached = tuple[int, str]  # a trial's epochs and its status


@dataclass(frozen=True)
class Entry:
    trial: Trial
    epochs: int
    status: Status
    curves: dict[str, list[float]]  # the mean and the standard deviation over the folds, by epoch
    # Only a complete trial has these, so that sorting by them never ranks a pruned one.
    score: dict[str, float]

    @classmethod
    def of(cls, curves: Curves, status: Status) -> Entry:
        series = {}
        for name, by_fold in {
            "train_loss": curves.train_loss,
            "valid_loss": curves.valid_loss,
            **curves.others,
        }.items():
            folds = np.array([values[: curves.epochs] for values in by_fold])
            with np.errstate(all="ignore"):
                series[f"{name}_mean"] = folds.mean(axis=0).tolist()
                series |= {f"{name}_std": folds.std(axis=0, ddof=1).tolist()} if len(folds) > 1 else {}
        final: dict[str, Any] = result(curves) if status == "complete" else {}
        keys = ("loss_mean", "loss_std", "metric_mean", "metric_std", "best_epoch")
        score = {key: final[key] for key in keys if final.get(key) is not None}
        return cls(curves.trial, curves.epochs, status, series, score)

    @property
    def name(self) -> str:
        return f"{self.trial.family}-{self.trial.number}"


class Tracker(Protocol):
    def connect(self) -> dict[int, Reached]:
        """What it already has of this run's trials, so that a resumed sweep repeats nothing."""

    def write(self, entry: Entry, known_epochs: int | None) -> None:
        """`known_epochs` is None for a trial that it does not have."""
