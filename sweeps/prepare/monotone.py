"""Verifying matched rows against the order of their columns.

Scaling, rounding, clipping and taking logarithms are monotone: they keep a cell's position among the cells of the
matched rows. So a row can be an edited form of another only if their positions overlap in every column.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..records import Array
from .evidence import best_pairs, sample
from .hashes import RowHashes, Rows, encode_text_percentiles, row_keys
from .orders import PERCENTILE_SCALE, QUANTILE_LEVELS
from .structure import first_of_equals

_MIN_MATCHED_ROWS = 20
_MIN_EQUAL_SHARE = 0.7
_ALL_PERCENTILES = np.arange(1, PERCENTILE_SCALE + 1)
_MAX_COLUMNS = 64
_MAX_BRUTE_FORCE_PAIRS = 250_000


def are_tied(new: RowHashes, known: RowHashes, matches: Rows) -> bool:
    """Whether more rows match than two samples of one source would share."""
    return bool(np.count_nonzero(matches >= 0) >= max(_MIN_MATCHED_ROWS, min(len(new), len(known)) / 10))


def make_comparable(new: RowHashes, known: RowHashes) -> tuple[RowHashes, RowHashes]:
    """If either table is of formats 1 to 3, which have only hashes, treat every column of both as text."""
    if len(new.percentiles) and len(known.percentiles):
        return new, known
    new, known = (
        replace(
            table,
            percentiles=encode_text_percentiles(table.cells),
            quantiles=np.full((len(table.cells), len(QUANTILE_LEVELS)), np.nan, np.float32),
            name_variants=table.names[:, None],
        )
        for table in (new, known)
    )
    return new, known


def correlate_columns(left: Array, right: Array) -> Array:
    """The correlation of each row of `left` with each of `right`, over the percentiles that are present in both."""
    left_present, right_present = (left > 0).astype(float), (right > 0).astype(float).T
    x, y = left.astype(float), right.astype(float).T
    count = np.maximum(left_present @ right_present, 1)
    x_sum, y_sum = x @ right_present, left_present @ y
    x_spread: Array = np.square(x) @ right_present - np.square(x_sum) / count
    y_spread: Array = left_present @ np.square(y) - np.square(y_sum) / count
    covariance: Array = x @ y - x_sum * y_sum / count
    return np.asarray(covariance / np.sqrt(np.maximum(x_spread, 1) * np.maximum(y_spread, 1)))


def _find_inliers(new_cells: Array, known_cells: Array) -> Rows:
    """Indices of the paired cells that lie on a non-decreasing curve, which a running median leaves unchanged."""
    present = np.flatnonzero((new_cells > 0) & (known_cells > 0))
    inliers = present[np.lexsort((new_cells[present], known_cells[present]))]
    for _ in range(2):
        if len(inliers):
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(new_cells[inliers], 2, "edge"), 5)
            inliers = inliers[np.sort(windows, axis=1)[:, 2] == new_cells[inliers]]
    return np.asarray(inliers)


def _reverse_order(percentiles: Array) -> Array:
    return np.asarray(np.where(percentiles > 0, PERCENTILE_SCALE - percentiles + 1, 0), np.uint16)


def _pair_monotone_columns(
    new: RowHashes, known: RowHashes, new_rows: Rows, known_rows: Rows
) -> list[tuple[int, int, bool]]:
    """(new column, known column, is decreasing) where one is a monotone function of the other on the paired rows."""
    chosen = sample(len(new_rows), 1024)
    new_cells, known_cells = new.percentiles[:, new_rows[chosen]], known.percentiles[:, known_rows[chosen]]
    correlation, pairs = correlate_columns(new_cells, known_cells), []
    is_same_name = new.names[:, None] == known.names
    for column, other in np.argwhere(is_same_name):  # a column that is constant on these rows has no correlation
        if np.array_equal(new.cells[column, new_rows[chosen]], known.cells[other, known_rows[chosen]]):
            correlation[column, other] = 1
    merit = (np.abs(correlation) + 0.2 * is_same_name) * (np.abs(correlation) > 0.5)
    for column, other in best_pairs(merit).tolist():
        is_decreasing = bool(correlation[column, other] < 0)
        cells = _reverse_order(new_cells[column]) if is_decreasing else new_cells[column]
        present = np.flatnonzero((cells > 0) & (known_cells[other] > 0))
        if not len(present):
            continue
        order = present[np.lexsort((cells[present], known_cells[other, present]))]
        sorted_share = np.mean(cells[order] == np.sort(cells[order]))
        equal_share = np.mean((new.cells[column, new_rows[chosen]] == known.cells[other, known_rows[chosen]])[present])
        is_rescaled = new.is_numeric[column] and known.is_numeric[other] and abs(correlation[column, other]) > 0.995
        if equal_share >= _MIN_EQUAL_SHARE or sorted_share >= 0.99 or is_rescaled:
            pairs.append((column, other, is_decreasing))
    return pairs


def has_rescaled_columns(new: RowHashes, known: RowHashes, new_rows: Rows, known_rows: Rows) -> bool:
    """Whether two informative columns have other values on the paired rows, but the same order."""
    if len(new_rows) < _MIN_MATCHED_ROWS:
        return False
    rescaled = [
        np.mean(new.cells[column, new_rows] == known.cells[other, known_rows]) < _MIN_EQUAL_SHARE
        for column, other, _ in _pair_monotone_columns(new, known, new_rows, known_rows)
        if not new.ordinal[column] | known.ordinal[other]
        and min(len(np.unique(new.cells[column, new_rows])), len(np.unique(known.cells[other, known_rows]))) >= 12
    ]
    return sum(rescaled) >= 2


def is_order_preserved(new: RowHashes, known: RowHashes, new_rows: Rows, known_rows: Rows) -> bool:
    """Whether the paired rows have the same order in most columns, dates and counters aside."""
    if len(new_rows) < _MIN_MATCHED_ROWS or not len(known.percentiles) or not len(new.percentiles):
        return False
    pairs = _pair_monotone_columns(new, known, new_rows, known_rows)
    bits = sum(known.entropies[other] for column, other, _ in pairs if not new.ordinal[column] | known.ordinal[other])
    return bool(bits > max(2, min(table.entropies[table.ordinal == 0].sum() for table in (new, known)) / 2))


@dataclass(frozen=True)
class _Intervals:
    """For each column and row, the closed range of positions that the cell may have among the matched rows."""

    low: Array
    high: Array
    partners: Rows  # the known row that each row is, or is matched to

    def take(self, rows: Array) -> _Intervals:
        return _Intervals(self.low[:, rows], self.high[:, rows], self.partners[rows])


def _locate_cells(cells: Array, anchors: Array) -> tuple[Array, Array]:
    """A cell between two anchors may be rounded to either. A missing one may have been anything."""
    counts = np.bincount(anchors, minlength=PERCENTILE_SCALE + 1).astype(np.int32)
    end = np.cumsum(counts, dtype=np.int32)
    low, high = end - np.maximum(counts, 1), end - np.minimum(counts, 1)
    low[0], high[0] = -1, len(anchors)
    return low[cells], high[cells]


def _locate_column(
    new: RowHashes, known: RowHashes, matches: Rows, column: int, other: int, is_decreasing: bool
) -> tuple[Array, Array, Array, Array]:
    """The new cells' lowest and highest positions, then the known cells', among anchors that both columns have."""
    new_cells, known_cells = new.percentiles[column], known.percentiles[other]
    new_rows, known_rows = np.flatnonzero(matches >= 0), matches[matches >= 0]
    new_cells = _reverse_order(new_cells) if is_decreasing else new_cells
    # Counted by distinct value, since a rescaled column of mostly zeros is still mostly equal.
    distinct = np.unique(new_cells[new_rows], return_index=True)[1]
    if np.mean(new.cells[column, new_rows[distinct]] == known.cells[other, known_rows[distinct]]) < _MIN_EQUAL_SHARE:
        inliers = _find_inliers(new_cells[new_rows], known_cells[known_rows])
        new_rows, known_rows = new_rows[inliers], known_rows[inliers]
    elif new.is_numeric[column] or known.is_numeric[other]:
        # The scale is unchanged, so every number that both columns hold is an anchor.
        _, new_rows, known_rows = np.intersect1d(new.cells[column], known.cells[other], return_indices=True)
    else:  # text has no neighbouring values
        return *_locate_cells(new_cells, _ALL_PERCENTILES), *_locate_cells(known_cells, _ALL_PERCENTILES)
    return *_locate_cells(new_cells, new_cells[new_rows]), *_locate_cells(known_cells, known_cells[known_rows])


def _has_overlapping_pair(new: _Intervals, known: _Intervals) -> bool:
    """Whether a new row overlaps a known row other than its partner in every column. It bisects, as a k-d tree does."""
    pair_count = len(new.partners) * len(known.partners)
    if pair_count > _MAX_BRUTE_FORCE_PAIRS:
        midpoints = (known.low + known.high)[:, sample(len(known.partners), 64)] // 2
        cuts = np.median(midpoints, axis=1, keepdims=True).astype(np.int32)
        halves = [(new.low <= cuts, known.low <= cuts), (new.high > cuts, known.high > cuts)]
        costs = np.sum([ours.sum(axis=1) * theirs.sum(axis=1) for ours, theirs in halves], axis=0)
        if costs[column := costs.argmin()] < 0.9 * pair_count:
            return any(
                _has_overlapping_pair(new.take(ours[column]), known.take(theirs[column])) for ours, theirs in halves
            )
    step = max(1, _MAX_BRUTE_FORCE_PAIRS // max(1, len(known.partners)))
    for start in range(0, len(new.partners), step):
        rows = slice(start, start + step)
        overlaps = new.partners[rows, None] != known.partners
        for low, high, known_low, known_high in zip(new.low, new.high, known.low, known.high, strict=True):
            overlaps &= (low[rows, None] <= known_high) & (high[rows, None] >= known_low)
        if overlaps.any():
            return True
    return False


def _find_first_equal_rows(table: RowHashes, columns: Iterable[int]) -> Rows:
    return first_of_equals(row_keys(table.cells, columns))


def _find_interchangeable_rows(groups: Rows, copies: Rows, sides: Array) -> Array:
    """Which rows are in one of `groups` that spans both sides and holds more than `copies` of one row."""
    is_mixed, is_varied = (np.bincount(groups, values != values[groups])[groups] > 0 for values in (sides, copies))
    return np.asarray(is_mixed & is_varied)


def has_ambiguous_rows(new: RowHashes, known: RowHashes, matches: Rows, is_checked: Array, sides: Array) -> bool:
    """Whether a checked row of `new` could be another row of `known` than `matches` says, where -1 says none."""
    is_matched = matches >= 0
    new_rows, known_rows = np.flatnonzero(is_matched), matches[is_matched]
    is_in_order, is_present = bool((np.diff(known_rows) > 0).all()), np.isin(np.arange(len(known)), known_rows)
    if len(new_rows) < _MIN_MATCHED_ROWS or not is_checked.any() or (is_in_order and is_present.all()):
        return False
    new, known = make_comparable(new, known)
    if not (pairs := _pair_monotone_columns(new, known, new_rows, known_rows)):
        return False

    # Rows that differ only in columns which were dropped or recoded cannot be told apart, except by their order.
    copies = _find_first_equal_rows(known, np.flatnonzero(known.ordinal == 0))
    groups = _find_first_equal_rows(known, [other for _, other, _ in pairs])
    is_doubtful = _find_interchangeable_rows(groups, copies, sides)
    if is_in_order:
        is_doubtful &= np.isin(groups, groups[~is_present])
    if is_doubtful[matches[is_checked & is_matched]].any():
        return True

    is_exact = is_matched.copy()
    for column, other, _ in pairs:
        is_exact &= new.cells[column] == known.cells[other, matches]
    # A few matches may be natural repeats, which say nothing about the unmatched rows.
    is_checked = is_checked & ~is_exact & (is_matched | are_tied(new, known, matches))
    if not is_checked.any():
        return False
    richest = sorted(pairs, key=lambda pair: -known.entropies[pair[1]])[:_MAX_COLUMNS]
    low, high, known_low, known_high = map(
        np.array, zip(*(_locate_column(new, known, matches, *pair) for pair in richest), strict=True)
    )
    is_verified = is_matched & ((low <= known_high[:, matches]) & (high >= known_low[:, matches])).all(axis=0)
    is_free = ~np.isin(np.arange(len(known)), matches[is_verified])
    ours = _Intervals(low, high, np.where(is_matched, copies[matches], -1))
    return _has_overlapping_pair(ours.take(is_checked), _Intervals(known_low, known_high, copies).take(is_free))
