"""Recognising a column by the spacing of its distinct numbers, which no change of origin or unit alters.

Filtering removes some numbers, but leaves runs of consecutive ones.
"""

from functools import cache

import numpy as np

from ..records import Array
from .evidence import best_pairs
from .hashes import Floats, RowHashes, Rows, find_keys, row_keys
from .orders import NO_RATIO, encode_log_ratios

_RUN_LENGTHS = (3, 4, 5, 7, 10, 14, 20)
# Beyond chance: for a run to count, and for the best runs of all columns together.
_MIN_RUN_BITS, _MIN_TOTAL_BITS = 3, 16
_MAX_COLUMNS = 64


@cache
def _list_max_bits() -> Floats:
    """By encoded ratio. Any two columns of rounded numbers have gaps of a few units, and so simple ratios."""
    max_bits, units = np.full(2**16, np.inf), np.arange(1.0, 41)
    np.minimum.at(max_bits, encode_log_ratios(np.log(units[:, None] / units)), 0.8 * np.log2(units[:, None] * units))
    return max_bits


def _list_ratios(table: RowHashes) -> tuple[Rows, Rows]:
    """The gap ratios of the richest columns, concatenated, and the column of each."""
    columns = np.argsort(-table.entropies * (table.ordinal == 0), kind="stable")[:_MAX_COLUMNS]
    columns = columns[table.ordinal[columns] == 0]
    return table.gap_ratios[columns].ravel().astype(np.int64), np.repeat(columns, table.gap_ratios.shape[1])


def pair_columns_by_spacing(new: RowHashes, known: RowHashes) -> Rows:
    """(new column, known column) where a run of gap ratios is in both, and too unusual to be there by chance."""
    if not (len(new.gap_ratios) and len(known.gap_ratios)):
        return np.zeros((0, 2), np.int64)
    (new_ratios, new_columns), (known_ratios, known_columns) = _list_ratios(new), _list_ratios(known)
    if not (search_size := np.sum(new_ratios != NO_RATIO) * np.sum(known_ratios != NO_RATIO)):
        return np.zeros((0, 2), np.int64)
    _, inverse, counts = np.unique((known_columns << 16) + known_ratios, return_inverse=True, return_counts=True)
    column_sizes = np.bincount(known_columns, known_ratios != NO_RATIO)[known_columns]
    rarity: Array = np.maximum(column_sizes / counts[inverse], 1)
    surprisal: Array = np.log2(rarity)
    bits = np.minimum(surprisal, _list_max_bits()[known_ratios])
    bits[known_ratios == NO_RATIO] = -np.inf
    evidence = np.zeros((len(new.names), len(known.names)))
    for length in _RUN_LENGTHS:
        ours, theirs, run_bits = (
            np.lib.stride_tricks.sliding_window_view(values, length).T
            for values in (new_ratios.astype(np.uint32), known_ratios.astype(np.uint32), bits)
        )
        excess_bits = run_bits.sum(axis=0) - np.log2(search_size)
        runs = np.flatnonzero(excess_bits >= _MIN_RUN_BITS)
        keys, first, counts = np.unique(row_keys(theirs[:, runs], range(length)), return_index=True, return_counts=True)
        found = find_keys(keys, row_keys(ours, range(length)))
        is_shared = (found >= 0) & (counts == 1)  # a run that recurs is a period, such as of working days
        shared = runs[first[is_shared]]
        np.maximum.at(evidence, (new_columns[found[is_shared]], known_columns[shared]), excess_bits[shared])
    pairs = best_pairs(evidence)
    return pairs if evidence[*pairs.T].sum() >= _MIN_TOTAL_BITS else pairs[:0]
