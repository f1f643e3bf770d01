"""Losses and metrics. Families only predict, so all of them are measured alike.

The metrics are scikit-learn's, and are tested against it. Its functions check and sort their input at every call, which
is too slow for every epoch of every trial and for thousands of resamples.
"""

import math
from functools import cached_property

import numpy as np

from .metric_names import RANKING, REGRESSION, ROW_MEANS
from .records import Array

# A wrong answer given with certainty costs 36, not infinity.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


def row_losses(predictions: Array, targets: Array) -> Array:
    """Of [..., rows, outputs]: log loss where the targets are class numbers, else squared error.

    A class of -1 is one that the model does not know.
    """
    if targets.dtype.kind == "i":
        given = np.where(targets >= 0, predictions[..., np.arange(len(targets)), targets], 0)
        return np.asarray(-np.log(np.maximum(np.ascontiguousarray(given, np.float64), _LEAST_PROBABILITY)))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.square(np.ascontiguousarray(predictions[..., 0], np.float64) - targets))


def loss(predictions: Array, targets: Array, weights: Array | None = None) -> Array:
    """The mean over the rows. `weights` have a mean of 1."""
    losses = row_losses(predictions, targets)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray((losses if weights is None else losses * weights).mean(axis=-1))


def relative_weights(weights: Array | None, rows: Array) -> Array | None:
    """Those of these rows, with a mean of 1."""
    return None if weights is None else np.asarray(weights[rows] / (weights[rows].mean() if weights[rows].size else 1))


def decide(probabilities: Array, positive: int | None, threshold: float | None) -> Array:
    """The likeliest class, or with a threshold the positive one wherever its probability reaches that."""
    if positive is None or threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


class Scorer:
    """One model's predictions, [rows, outputs], ready to be measured under many weightings of the rows.

    Class metrics are those of the `positive` class, or else means over the classes that occur.
    """

    def __init__(
        self, predictions: Array, targets: Array, positive: int | None = None, threshold: float | None = None
    ) -> None:
        self._predictions, self._targets, self._positive, self._threshold = predictions, targets, positive, threshold

    def __call__(self, metric: str, weights: Array | None = None) -> float:
        """NaN where the metric is undefined."""
        weights = np.ones(len(self._targets)) if weights is None else weights
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if metric in ROW_MEANS:
                return float(self.row_values(metric) @ weights / weights.sum())
            if metric in REGRESSION:
                return self._of_squares(metric, weights)
            if metric in RANKING:
                areas = [area for ranking in self._rankings if not math.isnan(area := ranking.area(metric, weights))]
                return sum(areas) / len(areas) if areas else math.nan
            return self._of_decisions(metric, weights)

    def row_values(self, metric: str) -> Array:
        """For the metrics in ROW_MEANS."""
        if metric == "loss":
            return self._losses
        return np.sqrt(self._losses) if metric == "mae" else self._is_right

    def scarcest_rows(self, metric: str) -> Array:
        """Which rows a class metric rests on. Each class has a small part in a mean over many, so that rests on all."""
        if metric == "accuracy" or self._positive is None:
            return np.ones(len(self._targets), bool)
        labels = self._decisions if metric == "precision" else self._targets
        if metric in ("precision", "recall"):
            return np.asarray(labels == self._positive)
        classes, counts = np.unique(labels, return_counts=True)
        return np.asarray(labels == classes[counts.argmin()])

    @cached_property
    def _losses(self) -> Array:
        return row_losses(self._predictions, self._targets)

    @cached_property
    def _decisions(self) -> Array:
        return decide(self._predictions, self._positive, self._threshold)

    @cached_property
    def _is_right(self) -> Array:
        return np.asarray(self._decisions == self._targets, np.float64)

    @cached_property
    def _rankings(self) -> list["_Ranking"]:
        labels = np.unique(self._targets[self._targets >= 0]) if self._positive is None else [self._positive]
        return [_Ranking(self._predictions[:, label], self._targets == label) for label in labels]

    def _of_squares(self, metric: str, weights: Array) -> float:
        error, present = self("loss", weights), self._targets[weights > 0]
        if metric == "rmse":
            return math.sqrt(error)
        if not (len(present) and np.ptp(present)):
            return math.nan
        deviations = self._targets - self._targets @ weights / weights.sum()
        return float(1 - error * weights.sum() / (np.square(deviations) @ weights))

    def _of_decisions(self, metric: str, weights: Array) -> float:
        places = self._predictions.shape[1] + 1  # the first is for classes that the model does not know
        actual = np.bincount(self._targets + 1, weights, places)
        called = np.bincount(self._decisions + 1, weights, places)
        right = np.bincount(self._targets + 1, weights * self._is_right, places)
        whole = {"precision": called, "f1": (actual + called) / 2}.get(metric, actual)
        of_all = self._positive is None or metric == "balanced_accuracy"
        counted = actual > 0 if of_all else np.arange(places) - 1 == self._positive
        if not actual[counted].any() or (of_all and self._positive is not None and counted.sum() < 2):
            return math.nan
        return float(np.where(whole > 0, right / whole, 0)[counted].mean())


class _Ranking:
    """Rows from the likeliest to be of one class to the least."""

    def __init__(self, probabilities: Array, is_member: Array) -> None:
        self._order = np.argsort(-probabilities, kind="stable")
        keys, places = -probabilities[self._order], np.flatnonzero(is_member[self._order])
        self._members = self._order[places]
        # For each member, how many rows and how many members come before it, without its equals and with them.
        self._rows_before = [keys.searchsorted(keys[places], side) for side in ("left", "right")]
        self._members_before = [keys[places].searchsorted(keys[places], side) for side in ("left", "right")]

    def area(self, metric: str, weights: Array) -> float:
        own = weights[self._members]
        rows, members = (np.concatenate([[0], part.cumsum()]) for part in (weights[self._order], own))
        others = rows[-1] - members[-1]
        if not members[-1] or others <= 1e-12 * rows[-1]:
            return math.nan
        if metric == "average_precision":
            called = rows[self._rows_before[1]]
            return float(own @ np.where(called > 0, members[self._members_before[1]] / called, 0) / members[-1])
        ahead = sum(rows[a] - members[b] for a, b in zip(self._rows_before, self._members_before, strict=True)) / 2
        return float(1 - np.dot(own, ahead) / (members[-1] * others))
