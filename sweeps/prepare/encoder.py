"""Scaling, imputing and vocabularies, learned from one fold's training rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..family import Features, Schema
from ..records import Array
from .columns import MAX_LEVEL_COUNT, Typed
from .dates import get_unlearnable_cycles
from .target_means import get_target_means
from .threads import in_threads

# A value this many times the 1% to 99% range beyond it is a gross outlier, and sets no scale.
_FENCE = 3.0
# Values are clipped to the training range widened by this share on each side.
_MARGIN = 0.25
# A family that extrapolates uses values up to this many training ranges beyond that range. Others are outliers.
_MAX_EXTRAPOLATION = 10.0
# A column that is nearly constant is scaled by its range, so that its rare values are this large at most.
_LARGEST = 20.0
_MAX_TARGET_MEAN_COUNT = 200_000  # for each column; the model stores them as JSON
_QUANTILE_ROWS = 50_000
_BLOCK_CELLS = 2**18


class _Scaling(NamedTuple):
    low: float
    high: float
    centre: float
    scale: float
    span: float  # the training range, without outliers
    extrapolation_low: float
    extrapolation_high: float

    @classmethod
    def for_constant(cls, value: float) -> "_Scaling":
        """Every value is clipped to `value`, so the input is always 0."""
        return cls(value, value, value, 1.0, 0.0, value, value)


@dataclass(frozen=True)
class Encoder:
    # For each numeric input.
    low: list[float]
    high: list[float]
    centre: list[float]
    scale: list[float]
    vocabularies: list[list[str]]
    target_centre: float
    target_scale: float
    # Formats 1 to 3 have neither of these.
    extrapolation_bounds: list[list[float]] = field(default_factory=list)  # the lower ones, then the upper ones
    target_means: list[list[list[float]]] = field(default_factory=list)  # see `fit_target_means`

    @classmethod
    def fit(cls, typed: Typed, targets: Array, schema: Schema, rows: Array) -> "Encoder":
        if schema.shape and len(typed.numbers):  # a pixel means the same wherever it lies
            scalings = [_scaling(typed.numbers[:, rows[:: len(rows) // 1000 + 1]].ravel())] * len(typed.numbers)
        else:
            scalings = in_threads(lambda column: _scaling(column[rows]), typed.numbers, len(rows))
        for index in typed.date_indices if typed.extrapolates else ():
            for offset in get_unlearnable_cycles(scalings[index].span):
                scalings[index + offset] = _Scaling.for_constant(0.0)
        low, high, centre, scale, _, *bounds = np.array(scalings).reshape(-1, len(_Scaling._fields)).T.tolist()
        vocabularies = [
            _commonest(column.take(rows), size)
            for column, size in zip(typed.categories, _get_vocabulary_sizes(schema), strict=True)
        ]
        mean, std = (0.0, 1.0) if schema.classes else (targets[rows].mean().item(), targets[rows].std().item() or 1.0)
        return cls(low, high, centre, scale, vocabularies, mean, std, bounds if typed.extrapolates else [])

    def features(self, typed: Typed, rows: Array, inlier_bounds: Array | None = None) -> Features:
        """A value outside `inlier_bounds`, [2, numbers], is an outlier too, and so gets no `Features.excess`."""
        low, high, centre, scale = (np.array(side)[:, None] for side in (self.low, self.high, self.centre, self.scale))
        lower, upper = np.array(self.extrapolation_bounds or [self.low, self.high])[:, :, None]
        if inlier_bounds is not None:
            lower, upper = np.maximum(lower, inlier_bounds[0, :, None]), np.minimum(upper, inlier_bounds[1, :, None])
        numbers = np.empty((len(rows), len(self.low)), np.float32)
        excess = np.zeros(numbers.shape, np.float32)  # untouched pages take no memory
        block_rows = _BLOCK_CELLS // (len(self.low) + 1) + 1

        def encode(start: int) -> bool:
            """Returns whether the block has any excess."""
            raw = typed.numbers.take(rows[start : start + block_rows], axis=1)
            block = np.clip(raw, low, high)
            is_extrapolated = (block != raw) & (raw >= lower) & (raw <= upper)
            if has_excess := bool(is_extrapolated.any()):
                excess[start : start + block_rows] = (np.where(is_extrapolated, raw - block, 0) / scale).T
            block -= centre
            block /= scale
            block[np.isnan(block)] = 0
            numbers[start : start + block_rows] = block.T
            return has_excess

        has_excess = any(in_threads(encode, range(0, len(rows), block_rows), len(rows)))
        codes, items = self.codes(typed, rows), typed.items and typed.items.take(rows)
        target_means = get_target_means(self.target_means, codes)
        if self.target_means:
            codes[codes >= MAX_LEVEL_COUNT] = -1
        return Features(numbers, codes, items, target_means, excess if has_excess else None)

    def codes(self, typed: Typed, rows: Array) -> Array:
        codes = np.empty((len(rows), len(self.vocabularies)), np.int32)
        for place, (column, vocabulary) in enumerate(zip(typed.categories, self.vocabularies, strict=True)):
            code_of_level = pc.index_in(column.dictionary, pa.array(vocabulary, pa.large_string())).fill_null(-1)
            codes[:, place] = code_of_level.to_numpy()[column.indices.to_numpy()[rows]]
        return codes

    def standardise(self, targets: Array) -> Array:
        return targets if targets.dtype.kind == "i" else (targets - self.target_centre) / self.target_scale

    def unstandardise(self, values: Array) -> Array:
        return values.astype(np.float64) * self.target_scale + self.target_centre


def _get_vocabulary_sizes(schema: Schema) -> list[int]:
    """Levels past MAX_LEVEL_COUNT get no code, but still a target mean."""
    return [
        max(count, _MAX_TARGET_MEAN_COUNT // width) if width and count >= MAX_LEVEL_COUNT else count
        for count, width in zip(schema.levels, schema.target_mean_widths, strict=True)
    ]


def get_inlier_bounds(numbers: Array) -> Array:
    """For `numbers` [columns, rows]: each column's 1% to 99% range, widened by the margin, as [2, columns]."""
    bounds = np.zeros((2, len(numbers)))
    for index, values in enumerate(numbers):
        if len(sample := _get_sorted_sample(values[np.isfinite(values)])):
            low, high = _get_inner_range(sample)
            bounds[:, index] = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    return bounds


def _get_sorted_sample(values: Array) -> Array:
    return np.sort(values[:: len(values) // _QUANTILE_ROWS + 1])


def _get_inner_range(sample: Array) -> tuple[float, float]:
    tail = max(1, len(sample) // 100) if len(sample) >= 10 else 0
    return sample[tail], sample[-1 - tail]


def _scaling(values: Array) -> _Scaling:
    values = values[np.isfinite(values)]
    if not len(values):
        return _Scaling.for_constant(0.0)
    sample = _get_sorted_sample(values)
    inner_low, inner_high = _get_inner_range(sample)
    reach = _FENCE * (inner_high - inner_low)
    usual = values[(values >= inner_low - reach) & (values <= inner_high + reach)] if reach else values
    least, span = usual.min(), np.ptp(usual)
    if not span:
        return _Scaling.for_constant(least)
    low, high = least - _MARGIN * span, least + (1 + _MARGIN) * span
    relative = (np.clip(values, low, high) - least) / span  # so that squaring cannot overflow
    # A flag is not scaled up for being rare, or else the few rows that have it would be learned by heart.
    is_flag = not np.any((sample > least) & (sample < least + span))
    centre, scale = least + span * relative.mean(), span * max(relative.std(), 1 / (2 if is_flag else _LARGEST))
    # Extrapolation ends halfway to the nearest training outlier, such as 999 for "unknown", since it may recur.
    lower = max(least - _MAX_EXTRAPOLATION * span, (low + values[values < low].max(initial=-np.inf)) / 2)
    upper = min(least + (1 + _MAX_EXTRAPOLATION) * span, (high + values[values > high].min(initial=np.inf)) / 2)
    return _Scaling(low, high, centre, scale, span, lower, upper)


def _commonest(column: pa.DictionaryArray, most: int) -> list[str]:
    counts = pa.table(
        {"level": column.dictionary, "rows": np.bincount(column.indices, minlength=len(column.dictionary))}
    )
    ranked = counts.filter(pc.field("rows") > 0).sort_by([("rows", "descending"), ("level", "ascending")])
    return list(ranked["level"][:most].to_pylist())
