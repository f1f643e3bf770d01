"""Probabilities for a classifier that has none: a softmax of its scores, with one fitted factor.

A factor changes no prediction. An intercept, as in Platt's method, would undo `class_weight` or resampling.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sweeps.records import Array

_SPLIT_COUNT = 3
_LOG_FACTOR_BOUNDS = (-10.0, 10.0)


def compute_scores(classifier: Any, x: Array) -> Array:
    """[rows, len(classes_)]. Without a score for each class, 1 for the predicted one."""
    class_count = len(classifier.classes_)
    if hasattr(classifier, "decision_function") and getattr(classifier, "decision_function_shape", "ovr") == "ovr":
        scores = np.asarray(classifier.decision_function(x), np.float64).reshape(len(x), -1)
        if scores.shape[1] == 1 and class_count == 2:
            return np.hstack([np.zeros_like(scores), scores])
        if scores.shape[1] == class_count:
            return scores
    return np.asarray(np.asarray(classifier.predict(x))[:, None] == classifier.classes_, np.float64)


def split_for_calibration(targets: Array, blocks: Array, is_time_ordered: bool) -> Iterator[tuple[Array, Array]]:
    """Indices of training and held-out rows. A block stays together, and in time the later ones are held out."""
    _, first_rows, block_of_row = np.unique(blocks, return_index=True, return_inverse=True)
    if is_time_ordered:
        parts = block_of_row * (_SPLIT_COUNT + 1) // len(first_rows)
    else:  # blocks are dealt out class by class, which stratifies them
        ranks = np.argsort(np.argsort(targets[first_rows], kind="stable"))
        parts = ranks[block_of_row] % _SPLIT_COUNT
    for part in np.unique(parts):
        train = np.flatnonzero(parts < part if is_time_ordered else parts != part)
        if len(np.unique(targets[train])) > 1:
            yield train, np.flatnonzero(parts == part)


def fit_score_factor(held_out: list[tuple[Array, Array, Array]]) -> float:
    """From each split's scores, the column of each row's class among them, and the rows' weights."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    if not (row_count := sum(len(columns) for _, columns, _ in held_out)):
        return 1.0
    # As if two more rows had been of any class, so that separable classes do not give an infinite factor.
    smoothing = 2 / (row_count + 2)

    def compute_loss(log_factor: float) -> float:
        loss = 0.0
        for scores, columns, weights in held_out:
            logs = log_softmax(np.exp(log_factor) * scores, axis=1)
            loss -= weights @ ((1 - smoothing) * logs[np.arange(len(logs)), columns] + smoothing * logs.mean(axis=1))
        return float(loss)

    return float(np.exp(minimize_scalar(compute_loss, bounds=_LOG_FACTOR_BOUNDS, method="bounded").x))
