"""Correlation between paired rows, for columns of any type."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..records import Array
from .values import as_numbers_or_amounts, as_text

_MAX_TEXT_SHARE = 0.1
_MAX_ONE_HOT_LEVELS = 32
MAX_FEATURE_COUNT, _MAX_FEATURE_WIDTH = 100, 400
_FOLD_COUNT = 5
# One-sided p < 0.0001, since a wide table has many candidate columns.
_MIN_Z_SCORE = 3.75

type Pairs = tuple[Array, Array]


@dataclass(frozen=True)
class Correlation:
    value: float
    z_score: float

    def exceeds(self, threshold: float) -> bool:
        return self.value >= threshold and self.z_score >= _MIN_Z_SCORE


def encode_labels(column: pa.ChunkedArray) -> Array:
    """A number for each distinct cell, NaN where blank."""
    cells = as_text(column).cast(pa.large_string()).combine_chunks().dictionary_encode()
    return np.asarray(cells.indices.cast(pa.float64()).fill_null(np.nan))


def encode_column(column: pa.ChunkedArray) -> Array:
    """Ranks of numbers, or one-hot codes of text; [rows, width], centred, of total variance 1 unless constant."""
    numbers, is_text = as_numbers_or_amounts(column)
    encoded: Array
    if is_text.mean() > _MAX_TEXT_SHARE:
        codes = np.nan_to_num(encode_labels(column) + 1).astype(int)
        frequent_codes = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_ONE_HOT_LEVELS]
        encoded = np.equal.outer(codes, frequent_codes).astype(float)
    else:
        _, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        mid_ranks: Array = np.cumsum(counts) - counts / 2
        encoded = mid_ranks[codes, None]
    encoded -= encoded.mean(axis=0)
    encoded /= float(np.sqrt(encoded.var(axis=0).sum())) or 1.0
    return np.asarray(encoded)


def correlate_pairs(values: Array, pairs: Pairs, clusters: Array | None = None) -> Correlation:
    """Correlation of centred `values` [rows, width] over `pairs`. Pairs with equal `clusters` are one observation.

    The z-score is self-normalised, so neither a rare class nor an outlier can make it large.
    """
    first, second = values[pairs[0]], values[pairs[1]]
    products: Array = np.einsum("ij,ij->i", first, second)
    if clusters is not None:
        products = np.bincount(np.unique(clusters, return_inverse=True)[1], products)
    total, norm = float(products.sum()), float(np.linalg.norm(products))
    if norm < 1e-9:
        return Correlation(0.0, 0.0)
    return Correlation(2 * total / float(np.vdot(first, first) + np.vdot(second, second)), total / norm)


def compute_residuals(targets: Array, features: list[Array], group_ids: Array) -> Array:
    """What a ridge regression on `features` leaves of `targets`, each row predicted without its group."""
    if not features:
        return targets
    inputs: Array = np.hstack(sorted(features, key=lambda feature: feature.shape[1]))[:, :_MAX_FEATURE_WIDTH]
    folds = np.unique(group_ids, return_inverse=True)[1] % _FOLD_COUNT
    gram: Array = inputs.T @ inputs + inputs.shape[1] * np.eye(inputs.shape[1])
    moments: Array = inputs.T @ targets
    residuals = targets.copy()
    for fold in range(_FOLD_COUNT):
        is_valid = folds == fold
        valid: Array = inputs[is_valid]
        weights: Array = np.linalg.solve(gram - valid.T @ valid, moments - valid.T @ targets[is_valid])
        residuals[is_valid] -= valid @ weights
    return np.asarray(residuals - residuals.mean(axis=0))
