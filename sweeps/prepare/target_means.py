"""Target encoding, for categorical columns with more levels than get a one-hot input.

scikit-learn's TargetEncoder takes no row weights, and needs an output for each class.
"""

from dataclasses import dataclass

import numpy as np

from ..family import MOST_ONE_HOT, Schema
from ..records import Array

_CROSS_FIT_FOLD_COUNT = 10
# These keep a rare class or an outlier from producing a huge input.
_MIN_CLASS_STD, _MAX_MAGNITUDE = 0.05, 20.0
# The variance between levels counts as at least this fraction of the total, which bounds the shrinkage.
_MIN_BETWEEN_VARIANCE = 0.01
_MAX_REGRESSION_ROWS, _MAX_REGRESSION_INPUTS, _MIN_ROWS_PER_INPUT = 50_000, 200, 20
_DECIMALS = 4  # the means are stored as JSON


@dataclass(frozen=True)
class TrainingRows:
    """One fold's training rows."""

    numbers: Array  # [rows, numeric inputs]
    codes: Array  # [rows, categorical columns]
    targets: Array  # class indices, or standardised values
    weights: Array | None
    group_ids: Array  # rows with equal ids never contribute to each other's mean


def fit_target_means(rows: TrainingRows, schema: Schema) -> tuple[list[list[list[float]]], Array]:
    """The means as [column][output][level], and the inputs of the training rows themselves.

    The latter are cross-fitted: a mean that included the row's own target would teach the model to overrate it.
    """
    weights = np.ones(len(rows.targets)) if rows.weights is None else rows.weights.astype(np.float64)
    group_indices = np.unique(rows.group_ids, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(group_indices.max() + 1)[group_indices] % _CROSS_FIT_FOLD_COUNT
    means: list[list[list[float]]] = [[] for _ in schema.levels]
    inputs = []
    for column, width in enumerate(schema.target_mean_widths):
        if not width:
            continue
        regression = _WithinLevelRegression(rows.numbers, rows.codes[:, column], weights)
        for output in range(width):
            values = regression.get_residuals(_project_targets(rows.targets, schema.classes, width, output))
            level_means, row_means = _fit_means(rows.codes[:, column], values, weights, folds)
            means[column].append(level_means.round(_DECIMALS).tolist())
            inputs.append(row_means.astype(np.float32))
    return means, np.column_stack(inputs)


def get_target_means(means: list[list[list[float]]], codes: Array) -> Array | None:
    """[rows, inputs]. An unknown level, whose code is -1, gets the overall mean, which is 0."""
    inputs = [
        np.array([*level_means, 0], np.float32)[codes[:, column]]
        for column, outputs in enumerate(means)
        for level_means in outputs
    ]
    return np.column_stack(inputs) if inputs else None


class _WithinLevelRegression:
    """Removes the linear effect of the numeric inputs, which would be noise in the mean of a level with few rows."""

    def __init__(self, numbers: Array, codes: Array, weights: Array) -> None:
        known = np.flatnonzero(codes >= 0)
        self._sample = known[np.argsort(codes[known], kind="stable")[:_MAX_REGRESSION_ROWS]]
        _, starts, counts = np.unique(codes[self._sample], return_index=True, return_counts=True)
        max_input_count = min(_MAX_REGRESSION_INPUTS, (len(self._sample) - len(starts)) // _MIN_ROWS_PER_INPUT)
        self._numbers = numbers[:, :max_input_count]
        x, sample_weights = self._numbers[self._sample].astype(np.float64), weights[self._sample, None]
        level_means: Array = np.add.reduceat(x * sample_weights, starts) / np.add.reduceat(sample_weights, starts)
        x -= level_means.repeat(counts, axis=0)
        weighted: Array = (x * sample_weights).T
        self._projection = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted)  # ridge, with alpha=1

    def get_residuals(self, values: Array) -> Array:
        coefficients = (self._projection @ values[self._sample]).astype(np.float32)
        return np.asarray(values - self._numbers @ coefficients)


def _project_targets(targets: Array, class_count: int, width: int, output: int) -> Array:
    """The values to average: the target, a class indicator, or with over `width` classes a random projection."""
    if not class_count:
        return np.asarray(targets.astype(np.float64).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))
    if class_count > max(2, width):
        vectors = np.random.default_rng(0).normal(size=(class_count, width))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # so that each class is linearly separable
    else:
        vectors = np.eye(class_count)[:, -width:]
    values: Array = vectors[targets, output]
    return np.asarray(values / max(values.std(), _MIN_CLASS_STD))


def _fit_means(codes: Array, values: Array, weights: Array, folds: Array) -> tuple[Array, Array]:
    """Each level's shrunk mean of the centred `values`, and for each row that mean without the row's fold."""
    values = values - np.average(values, weights=weights)
    level_count = int(codes.max()) + 1
    shape = (_CROSS_FIT_FOLD_COUNT, level_count + 1)  # the last level collects the unknown ones
    levels = np.where(codes < 0, level_count, codes)
    cells = np.ravel_multi_index((folds, levels), shape)
    fold_weights, fold_sums = (
        np.bincount(cells, addends, shape[0] * shape[1]).reshape(shape) for addends in (weights, weights * values)
    )
    level_weights, level_sums = fold_weights.sum(axis=0), fold_sums.sum(axis=0)
    prior_weight = _estimate_prior_weight(level_weights, level_sums, float(weights @ np.square(values)))
    level_means: Array = level_sums / (level_weights + prior_weight)
    fold_means: Array = (level_sums - fold_sums) / (level_weights - fold_weights + prior_weight)
    # Beside a level's one-hot input, the differences between its cross-fitted means would reveal the rows' targets.
    fold_means[:, :MOST_ONE_HOT] = level_means[:MOST_ONE_HOT]
    return level_means[:-1], np.where(codes < 0, 0, fold_means[folds, levels])


def _estimate_prior_weight(level_weights: Array, level_sums: Array, sum_of_squares: float) -> float:
    """Empirical Bayes: the variance within levels over the variance between them."""
    present, row_count = level_weights > 0, float(level_weights.sum())
    explained = float(np.sum(np.square(level_sums[present]) / level_weights[present]))
    within = (sum_of_squares - explained) / max(1.0, row_count - int(present.sum()))
    total = sum_of_squares / row_count
    return max(1e-3, within / max(total - within, _MIN_BETWEEN_VARIANCE * total, 1e-12))
