"""Detecting rows that depend on one another, through a group or through time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.settings import Data
from ..records import Array
from .column_names import classify_name, is_attribute_date_name, is_time_name
from .correlation import (
    MAX_FEATURE_COUNT,
    Correlation,
    Pairs,
    compute_residuals,
    correlate_pairs,
    encode_column,
    encode_labels,
)
from .dates import LOOKS_LIKE_A_DATE, Dates, is_date_type
from .values import as_numbers, as_numbers_or_amounts, as_text, is_number_type, is_unreadable

_SAMPLE_ROW_COUNT, _PROBE_ROW_COUNT, _RUN_LENGTH = 6000, 200, 40
_MAX_GROUP_CANDIDATES, _MAX_SERIES_CANDIDATES = 8, 4
_MIN_CORRELATION = 0.1
# By whether the column is named like an identifier: effective group count, and share of rows in groups of 2 or more.
_MIN_GROUP_COUNT, _MIN_GROUPED_SHARE = {True: 4.5, False: 8.0}, {True: 0.2, False: 0.5}
# Where other columns identify the groups: the information they carry, in nats, and the residual correlation.
_MIN_INFORMATION, _MIN_RESIDUAL_CORRELATION = 0.3, 0.3
# Where they do not: the correlation of a dropped column or one of small groups, and of any other column of codes.
_MIN_STRONG_CORRELATION, _MIN_CODE_CORRELATION, _SMALL_GROUP_SIZE = 0.4, 0.7, 6
# Fewer dates cannot fill a seal and five forward folds. Up to 31 numbers may be days of the month.
_MIN_DATE_COUNT, _MIN_NUMERIC_TIME_COUNT = 8, 32
_LAGS = (1, 2, 3)
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


@dataclass(frozen=True)
class Dependence:
    column: str
    correlation: float
    level_count: int  # groups, or distinct times
    evidence: Literal["name", "features", "codes", "time"]


@dataclass(frozen=True)
class _Groups:
    """A sample of a column's groups of 2 or more rows, sorted by group."""

    column: str
    rows: Array
    group_ids: Array  # 0, 1, ... in the order of the column's values
    group_count: int
    mean_size: float
    is_numeric: bool

    def correlate_within(self, values: Array) -> Correlation:
        return correlate_pairs(values, _pair_within_runs(self.group_ids))

    def correlate_adjacent(self, values: Array) -> float:
        """Between rows of consecutive numbers. It is high for a quantity, and near 0 for an identifier."""
        if not self.is_numeric:
            return 0.0
        sizes = np.bincount(self.group_ids)
        first = np.flatnonzero(self.group_ids < len(sizes) - 1)
        next_ids = self.group_ids[first] + 1
        second: Array = np.searchsorted(self.group_ids, next_ids) + first % sizes[next_ids]
        return max(0.0, correlate_pairs(values, (first, second)).value)


class DependenceDetector:
    """Reads only `rows` of `table`. `columns` may hold groups or times, and `features` are those that a model gets."""

    def __init__(
        self, table: pa.Table, rows: Array, columns: Collection[str], features: Collection[str], data: Data
    ) -> None:
        self._table, self._rows, self._data = table, rows, data
        self._random = np.random.default_rng(0)
        self._features = set(features)
        self._columns = [name for name in columns if not is_unreadable(table[name])]
        probe_rows = np.sort(self._random.permutation(rows)[:_PROBE_ROW_COUNT])
        self._probe = table.select(self._columns).take(probe_rows)
        self._time_columns = [name for name in self._columns if self._has_dates(name) or self._has_numeric_times(name)]

    def _has_dates(self, name: str) -> bool:
        column = self._probe[name]
        if is_date_type(column) or name in self._data.dates:
            return True
        return not is_number_type(column) and _get_match_share(column, LOOKS_LIKE_A_DATE) >= 0.8

    def _has_numeric_times(self, name: str) -> bool:
        numbers, is_text = as_numbers(self._probe[name])
        if is_text.any():
            return False
        if name.casefold() == "year":  # in an unsorted table it is usually an attribute, such as a car's model year
            years = as_numbers(self._table[name].take(self._rows))[0]
            return bool(np.mean(years[1:] >= years[:-1]) > 0.9)
        return is_time_name(name) or (numbers[0] > 1e7 and _get_match_share(self._probe[name], _COMPACT_DATE) == 1)

    def _encode(self, name: str, rows: Array) -> Array:
        return encode_column(self._table[name].take(rows))

    def _encode_features(self, rows: Array, excluded: Collection[str]) -> list[Array]:
        names = [name for name in self._columns if name in self._features and name not in excluded]
        return [self._encode(name, rows) for name in names[:: len(names) // MAX_FEATURE_COUNT + 1]]

    def _read_labels(self, name: str) -> tuple[Array, bool] | None:
        """Each row's label as a number, NaN where blank, and whether the column is numeric. None for fractions."""
        numbers, is_text = as_numbers(self._probe[name])
        if name in self._time_columns or (not is_text.any() and np.any(np.floor(numbers) < numbers)):
            return None
        column = self._table[name].take(self._rows)
        # Beyond 2**53, floats would merge distinct identifiers.
        if not is_text.any() and not np.any(np.abs(numbers) > 2**53):
            return as_numbers(column)[0], True
        return encode_labels(column), False

    def _sample_groups(self, name: str) -> _Groups | None:
        if classify_name(name) == "category" or (parsed := self._read_labels(name)) is None:
            return None
        labels, is_numeric = parsed
        present = np.flatnonzero(~np.isnan(labels))
        values, sizes = np.unique_counts(labels[present])
        is_named, repeated = classify_name(name) == "identifier", np.flatnonzero(sizes > 1)
        grouped_row_count = int(sizes[repeated].sum())
        if grouped_row_count < _MIN_GROUPED_SHARE[is_named] * len(labels):
            return None
        if grouped_row_count**2 / np.square(sizes[repeated]).sum() < _MIN_GROUP_COUNT[is_named]:
            return None
        # Whole groups first and then rows, so that both many small groups and a few large ones keep their pairs.
        sampled_values = values[self._random.permutation(repeated)[: _SAMPLE_ROW_COUNT // 4]]
        indices = self._random.permutation(present[np.isin(labels[present], sampled_values)])[:_SAMPLE_ROW_COUNT]
        indices = indices[np.argsort(labels[indices], kind="stable")]
        group_ids = np.unique(labels[indices], return_inverse=True)[1]
        return _Groups(name, self._rows[indices], group_ids, len(values), len(present) / len(values), is_numeric)

    def find_groups(self, target: str, columns: Collection[str]) -> list[Dependence]:
        """Those of `columns` whose groups share `target`, the most likely identifier first."""
        candidates = []
        for groups in filter(None, (self._sample_groups(name) for name in self._columns if name in columns)):
            targets, is_named = self._encode(target, groups.rows), classify_name(groups.column) == "identifier"
            correlation = groups.correlate_within(targets)
            if is_named or correlation.exceeds(_MIN_CORRELATION):
                candidates.append(((is_named, correlation.value), groups, targets))
        candidates.sort(key=lambda candidate: candidate[0], reverse=True)
        found = (
            self._test_groups(groups, target, targets) for _, groups, targets in candidates[:_MAX_GROUP_CANDIDATES]
        )
        return list(filter(None, found))

    def _test_groups(self, groups: _Groups, target: str, targets: Array) -> Dependence | None:
        """An informative category also has correlated targets, so a column needs further evidence of identity."""
        name = groups.column
        if _is_recoded_target(groups, self._table[target].take(groups.rows)):
            return None
        features = self._encode_features(groups.rows, [name, target])
        raw = groups.correlate_within(targets)
        residual = groups.correlate_within(compute_residuals(targets, features, groups.group_ids))
        if classify_name(name) == "identifier":
            significant = [result.value for result in (raw, residual) if result.exceeds(_MIN_CORRELATION)]
            return Dependence(name, significant[0], groups.group_count, "name") if significant else None
        if not residual.exceeds(_MIN_RESIDUAL_CORRELATION):
            return None
        if _estimate_information(groups, features) >= _MIN_INFORMATION:
            return Dependence(name, raw.value, groups.group_count, "features")
        if name in self._data.categorical or groups.correlate_adjacent(targets) > raw.value / 2:
            return None
        if name not in self._features or groups.mean_size <= _SMALL_GROUP_SIZE:
            is_identifier = raw.exceeds(_MIN_STRONG_CORRELATION)
        else:
            is_identifier = raw.exceeds(_MIN_CODE_CORRELATION) and _get_match_share(self._probe[name], r"\d") > 0.9
        return Dependence(name, raw.value, groups.group_count, "codes") if is_identifier else None

    def _read_times(self, name: str) -> Array | None:
        """Each row's time, NaN where it has none. None if there are too few distinct times to split by."""
        column, data = self._table[name].take(self._rows), self._data
        if self._has_dates(name):
            dates, min_count = Dates.of(name, column, None, data.day_first, data.time_format), _MIN_DATE_COUNT
            if dates.is_text.mean() > 0.5 and data.day_first is None:  # ambiguous dates, in a dropped column
                dates = Dates.of(name, column, None, True, data.time_format)
            times = dates.seconds
        else:
            times = as_numbers(column)[0]
            min_count = _MIN_DATE_COUNT if np.any(times > 1e7) else _MIN_NUMERIC_TIME_COUNT
        is_usable = np.isnan(times).mean() <= 0.5 and len(np.unique(times)) >= min_count
        return times if is_usable else None

    def find_time(self, target: str, group_ids: Array | None = None) -> Dependence | None:
        """The column whose neighbouring times share `target` most. With `group_ids`, only across groups."""
        found = []
        for name in self._time_columns:
            if name == target or is_attribute_date_name(name) or (times := self._read_times(name)) is None:
                continue
            indices = self._random.permutation(np.flatnonzero(~np.isnan(times)))
            indices = indices[np.argsort(times[indices], kind="stable")]
            for correlation in self._correlate_neighbours(target, indices, group_ids):
                if correlation.exceeds(_MIN_CORRELATION):
                    found.append(Dependence(name, correlation.value, len(np.unique(times[indices])), "time"))
                    break
        return max(found, key=lambda dependence: dependence.correlation, default=None)

    def _correlate_neighbours(self, target: str, indices: Array, group_ids: Array | None) -> Iterator[Correlation]:
        """`indices` are sorted by time. Yields for the target, for its residuals, and within each column's series."""
        sampled, (first, second) = _sample_runs(indices)
        rows, clusters = self._rows[sampled], None
        if group_ids is not None:
            ids = np.unique(group_ids[sampled], return_inverse=True)[1]
            is_across = ids[first] != ids[second]
            first, second = first[is_across], second[is_across]
            clusters = np.minimum(ids[first], ids[second]) * len(ids) + np.maximum(ids[first], ids[second])
        targets = self._encode(target, rows)
        yield correlate_pairs(targets, (first, second), clusters)
        features = self._encode_features(rows, [target, *self._time_columns])
        residuals = compute_residuals(targets, features, self._random.permutation(len(rows)))
        yield correlate_pairs(residuals, (first, second), clusters)
        if group_ids is None:
            for labels in islice(self._iterate_series_labels(target), _MAX_SERIES_CANDIDATES):
                yield self._correlate_within_series(target, indices, labels)

    def _iterate_series_labels(self, target: str) -> Iterator[Array]:
        """Columns that may tell several time series apart, such as the shops of a sales table."""
        for name in sorted(self._columns, key=lambda name: (classify_name(name) is None, not self._is_text(name))):
            if name != target and (parsed := self._read_labels(name)) is not None:
                yield np.nan_to_num(parsed[0], nan=-1)

    def _is_text(self, name: str) -> bool:
        return bool(as_numbers(self._probe[name])[1].any())

    def _correlate_within_series(self, target: str, indices: Array, labels: Array) -> Correlation:
        sampled, (first, second) = _sample_runs(indices[np.argsort(labels[indices], kind="stable")])
        _, starts, series_ids, sizes = np.unique(
            labels[sampled], return_index=True, return_inverse=True, return_counts=True
        )
        targets = self._encode(target, self._rows[sampled])
        means: Array = np.add.reduceat(targets, starts) / sizes[:, None]
        is_within = series_ids[first] == series_ids[second]
        return correlate_pairs(targets - means[series_ids], (first[is_within], second[is_within]))


def _get_match_share(column: pa.ChunkedArray, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(as_text(column), pattern)).as_py() or 0)


def _is_recoded_target(groups: _Groups, target: pa.ChunkedArray) -> bool:
    """Whether the groups are the target's classes under other labels, which is target leakage."""
    numbers, is_text = as_numbers_or_amounts(target)
    labels, group_count = encode_labels(target), int(groups.group_ids[-1]) + 1
    has_classes = is_text.any() or (np.ptp(numbers) <= 2 * group_count and np.all(np.floor(numbers) == numbers))
    is_one_to_one = np.array_equal(np.diff(labels) != 0, np.diff(groups.group_ids) != 0)
    return bool(has_classes and is_one_to_one and len(np.unique(labels)) == group_count)


def _estimate_information(groups: _Groups, features: list[Array]) -> float:
    """How much `features` tell about a row's group, in nats, as if they were independent and Gaussian."""
    information = 0.0
    for feature in features:
        if (within := groups.correlate_within(feature)).exceeds(_MIN_CORRELATION):
            adjacent = groups.correlate_adjacent(feature)
            if adjacent < within.value / 2:
                information -= float(np.log1p(-min(within.value - adjacent, 0.99))) / 2
    return information


def _pair_within_runs(run_ids: Array) -> Pairs:
    """The positions that are `_LAGS` apart and have the same id. `run_ids` are sorted."""
    firsts = [np.flatnonzero(run_ids[lag:] == run_ids[:-lag]) for lag in _LAGS]
    seconds = [first + lag for first, lag in zip(firsts, _LAGS, strict=True)]
    return np.concatenate(firsts), np.concatenate(seconds)


def _sample_runs(indices: Array) -> tuple[Array, Pairs]:
    """Evenly spaced runs of consecutive `indices`, and the pairs of neighbouring positions in that sample."""
    positions = np.arange(len(indices))
    positions = positions[positions // _RUN_LENGTH % (len(indices) // _SAMPLE_ROW_COUNT + 1) == 0]
    return indices[positions], _pair_within_runs(positions - np.arange(len(positions)))
