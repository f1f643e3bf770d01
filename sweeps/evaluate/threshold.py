"""The decision threshold that is best on the out-of-fold predictions."""

import numpy as np

from ..records import Array


def tune_threshold(probabilities: Array, is_positive: Array, weights: Array, metric: str) -> float:
    """Half-way between two of the probabilities. Of equally good ones, the nearest to one half."""
    levels, level_of_row = np.unique(probabilities.astype(np.float64), return_inverse=True)
    thresholds = (np.append(0, levels) + np.append(levels, 1)) / 2
    hits, false_alarms = (
        np.append(np.bincount(level_of_row, weights * rows)[::-1].cumsum()[::-1], 0)
        for rows in (is_positive, ~is_positive)
    )
    positives, negatives = hits[0], false_alarms[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        merit = {
            "f1": 2 * hits / (hits + false_alarms + positives),
            "accuracy": (hits - false_alarms) / (positives + negatives),
            "balanced_accuracy": hits / positives - false_alarms / negatives,
        }[metric]
    best = thresholds[np.nan_to_num(merit) >= np.nan_to_num(merit).max() - 1e-12]
    return float(best[np.abs(best - 0.5).argmin()])
