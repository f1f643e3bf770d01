"""The order of a column's numbers, which outlasts any rescaling. Ledgers keep hashes of it."""

import numpy as np

from ..records import Array

PERCENTILE_SCALE = 2**16 - 1
QUANTILE_LEVELS = (np.arange(64) + 0.5) / 64
GAP_RATIO_COUNT, NO_RATIO = 512, -(2**15)


def rank(numbers: Array) -> tuple[Array, Array, Array]:
    """How many numbers lie below each, blanks last; the count of each distinct number; and the sorted numbers."""
    keys, order = _sorted(np.where(np.isnan(numbers), np.inf, numbers))
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    counts, ranks = np.diff(starts, append=len(keys)), np.empty(len(keys), np.int64)
    ranks[order] = np.repeat(starts, counts)
    return ranks, counts, keys


def encode_percentiles(ranks: Array, counts: Array, is_missing: Array) -> Array:
    """Each cell's mid-rank, scaled to 1..PERCENTILE_SCALE; 0 where `is_missing`."""
    starts, by_rank = np.cumsum(counts) - counts, np.zeros(len(ranks), np.uint16)
    present_count = max(1, len(ranks) - np.count_nonzero(is_missing))
    by_rank[starts] = 1 + np.minimum((starts + counts / 2) / present_count, 1) * (PERCENTILE_SCALE - 1)
    return np.where(is_missing, np.uint16(0), by_rank[ranks])


def get_quantiles(sorted_numbers: Array) -> Array:
    """At QUANTILE_LEVELS of the numbers that are not missing, which sort as infinity. NaN if there is none."""
    row_count = np.searchsorted(sorted_numbers, np.inf)
    if not row_count:
        return np.full(len(QUANTILE_LEVELS), np.nan)
    return np.asarray(sorted_numbers[(QUANTILE_LEVELS * row_count).astype(int)].clip(-1e30, 1e30))


def encode_log_ratios(log_ratios: Array) -> Array:
    """In steps of 0.5%."""
    return np.asarray(np.rint(200 * log_ratios.clip(-100, 100)), np.int16)


def encode_gap_ratios(sorted_numbers: Array, counts: Array) -> Array:
    """The ratios of consecutive gaps between the lowest and the highest distinct numbers."""
    ends, half = np.cumsum(counts) - 1, GAP_RATIO_COUNT // 2
    distinct = sorted_numbers[ends if len(ends) <= 2 * half else np.concatenate([ends[:half], ends[-half:]])]
    # Nested in one expression, these calls take mypy a minute.
    finite: Array = distinct[np.abs(distinct) < 1e300]
    gaps: Array = np.diff(finite)
    log_gaps: Array = np.log(gaps)
    steps = np.diff(log_gaps)
    ratios = np.full(GAP_RATIO_COUNT, NO_RATIO, np.int16)
    ratios[: len(steps)] = encode_log_ratios(steps)
    return ratios


def _sorted(numbers: Array) -> tuple[Array, Array]:
    """With their places. Sorting them with the place in their last bits takes half as long as `argsort`."""
    mask = 2 ** len(numbers).bit_length() - 1
    order = numbers.view(np.int64) & ~mask
    order |= np.arange(len(numbers))
    order.sort()
    negative = order[: order.searchsorted(0)]
    negative[:] = negative[::-1]  # as whole numbers, they run the other way
    order &= mask
    numbers = numbers[order]
    if (numbers[1:] < numbers[:-1]).any():  # they differed only in those bits
        again = np.argsort(numbers, kind="stable")
        return numbers[again], order[again]
    return numbers, order


def ranks_tell_tables_apart(orders: list[tuple[float, Array]]) -> bool:
    """Whether columns, given as (bits a row, ranks), vary enough beside the richest: its own ranks are always 1..n."""
    if not orders:
        return False
    _, richest = max(orders, key=lambda order: order[0])
    with np.errstate(invalid="ignore", divide="ignore"):
        return sum(bits for bits, ranks in orders if abs(np.corrcoef(richest, ranks)[0, 1]) < 0.99) >= 3


def counts_along(numbers: Array) -> bool:
    """Whether the numbers are sorted, cycle like hours or weekdays, or are shuffled row numbers."""
    numbers = numbers[np.isfinite(numbers)]
    steps = np.diff(numbers)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    if rises + falls == 0:
        return False
    if len(numbers) < 12:  # so few may be sorted by chance
        return bool(np.isin(steps, (0, 1)).all())
    if min(rises, falls) == 0 or (rises + falls >= 16 and max(rises, falls) >= 2.8 * min(rises, falls)):
        return True
    periods = np.flatnonzero(numbers[1 : min(len(numbers) // 3, 200)] == numbers[0])[:32] + 1
    if any(np.array_equal(numbers[period:], numbers[:-period]) for period in periods):
        return True
    dense = len(numbers) - 1 <= np.ptp(numbers) < 2 * len(numbers) and not (numbers % 1).any()
    return bool(dense and np.diff(np.sort(numbers)).all())
