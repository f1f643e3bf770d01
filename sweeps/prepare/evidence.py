"""Which columns of two hashed tables correspond, and how much it means when their cells agree.

Evidence is counted in bits: a value that one row in 2**b holds is worth b bits when two rows share it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .hashes import COUNTER, MISSING, Cells, Floats, Keys, RowHashes, Rows, find_keys, row_keys

# What a differing cell costs: about one cell in 16 may have been corrected.
_CORRECTION_BITS = 4.0
_SAMPLE_ROWS = 256


class Comparison:
    """Two tables, cut down to the columns that correspond. Frequencies come from the large one."""

    def __init__(self, small: RowHashes, large: RowHashes, columns: Rows) -> None:
        self.small, self.large, self.columns = small, large, columns
        self.small_columns, self.large_columns = columns.T
        self.ordinal = (small.ordinal[self.small_columns] | large.ordinal[self.large_columns]).astype(bool)

    @cached_property
    def keys(self) -> tuple[Keys, Keys]:
        return row_keys(self.small.cells, self.small_columns), row_keys(self.large.cells, self.large_columns)

    def cells(self, small_rows: Rows, large_rows: Rows) -> tuple[Cells, Cells]:
        return (
            self.small.cells[np.ix_(self.small_columns, small_rows)],
            self.large.cells[np.ix_(self.large_columns, large_rows)],
        )

    def bits(self, small_rows: Rows) -> Floats:
        """What each cell of these rows is worth, as (columns, rows)."""
        return self.bits_of(self.small.cells[np.ix_(self.small_columns, small_rows)])

    def bits_of(self, cells: Cells) -> Floats:
        return surprisal(self.large, self.large_columns, cells) * self.novelty[:, None]

    def total(self, bits: Floats) -> Floats:
        """Sum over columns. Counters and dates follow from one another: together they can only name a row."""
        ordinal = np.minimum(bits[self.ordinal].sum(axis=0), np.log2(len(self.large)))
        return np.asarray(bits[~self.ordinal].sum(axis=0) + ordinal)

    def distinctive(self, small_rows: Rows) -> NDArray[np.bool_]:
        """Whether chance is unlikely to have put each of these rows in the large table."""
        return np.asarray(self.total(self.bits(small_rows)) >= np.log2(len(self.large)) + 5)

    def scores(self, bits: Floats, ours: Cells, theirs: Cells) -> Floats:
        """Evidence that paired rows are the same row. A blank on one side is no evidence either way."""
        agree = ours == theirs
        differ = ~agree & (ours != MISSING) & (theirs != MISSING)
        return np.asarray(self.total(bits * agree) - _CORRECTION_BITS * differ.sum(axis=0))

    def possible(self, bits: Floats, ours: Cells, theirs: Cells) -> Floats:
        """The score that paired rows would have if no cell differed."""
        return self.total(bits * ((ours == theirs) | ((ours != MISSING) & (theirs != MISSING))))

    def closest(self, small_rows: Rows, count: int) -> Rows:
        """For each row, the `count` rows of the large table that share most bits with it, as (count, rows)."""
        bits = (self.bits(small_rows) + _CORRECTION_BITS).astype(np.float32)
        cells = self.small.cells[np.ix_(self.small_columns, small_rows)]
        theirs = self.large.cells[self.large_columns]
        count = min(count, len(self.large))
        closest = np.empty((count, len(small_rows)), np.int64)
        for row in range(len(small_rows)):
            shared = np.einsum("c,cr->r", bits[:, row], theirs == cells[:, row, None])
            for place in range(count):
                closest[place, row] = shared.argmax()
                shared[closest[place, row]] = -1
        return closest

    @cached_property
    def novelty(self) -> Floats:
        """The share of each column's bits that no richer column implies, as a date implies its month."""
        rows = sample(len(self.large), min(4096, 400_000 // max(len(self.large_columns), 1)))
        cells = self.large.cells[np.ix_(self.large_columns, rows)]
        cells = cells[:, np.unique(row_keys(cells, range(len(cells))), return_index=True)[1]]
        chance = np.array([collision_rate(self.large.histograms[column][1]) for column in self.large_columns])
        novelty = np.ones(len(cells))
        richest = np.argsort(chance, kind="stable")
        for place, column in enumerate(richest[:24]):
            order = np.argsort(cells[column], kind="stable")
            tied = np.flatnonzero(np.diff(cells[column, order]) == 0)
            if len(tied) >= 16:
                poorer = richest[place + 1 :]
                agree = (cells[:, order[tied]] == cells[:, order[tied + 1]]).mean(axis=1)[poorer]
                implied = np.log(np.maximum(agree, 1e-9)) / np.log(np.minimum(chance[poorer], 1 - 1e-9))
                novelty[poorer] = np.minimum(novelty[poorer], np.where(agree > 0.5, implied, 1))
        return novelty

    @cached_property
    def unexplained(self) -> float:
        """The share of bits that both tables hold outside these columns: rescaled, or a sign of different tables."""
        shares = []
        for table, columns in ((self.small, self.small_columns), (self.large, self.large_columns)):
            bits = table.entropies * (table.ordinal == 0)
            shares.append(np.delete(bits, columns).sum() / max(bits.sum(), 1e-9))
        return float(min(shares))

    @cached_property
    def contradicted(self) -> float:
        """Bits a row in columns that were left out although their names and values are the same.

        This rejects rows that are paired by a lag feature, which repeats another row's cell.
        """
        probe = self.small.cells[:, sample(len(self.small), _SAMPLE_ROWS)]
        return sum(
            float(self.large.entropies[other])
            for column, other in np.argwhere(self.small.names[:, None] == self.large.names)
            if (column not in self.small_columns or other not in self.large_columns)
            and self.large.ordinal[other] != COUNTER
            and _share_found(probe[column], self.large.histograms[other][0]) > 0.5
        )

    @property
    def doubt(self) -> float:
        """Extra bits to ask of a row, the more of the tables is unexplained."""
        return 20 * self.unexplained**2


def near_rows(
    comparison: Comparison, ours: Cells, theirs: Cells, themselves: Rows | None = None
) -> tuple[Rows, Floats]:
    """For each of our rows the most similar of theirs and its score, found by joining on subsets of the columns."""
    bits = comparison.bits_of(ours)
    worth = comparison.large.entropies[comparison.large_columns] * comparison.novelty
    best, best_score = np.full(ours.shape[1], -1), np.full(ours.shape[1], -np.inf)
    random = np.random.default_rng(0)
    for attempt in range(48):
        order = np.argsort(random.random(len(worth)))
        enough = np.log2(theirs.shape[1]) + 2 + 4 * (attempt % 4)
        subset = order[: min(np.searchsorted(np.cumsum(worth[order]), enough) + 1, max(len(order) - 1, 1))]
        found = find_keys(row_keys(ours, subset), row_keys(theirs, subset), other_than=themselves)
        at = np.flatnonzero((found >= 0) & (found != best))
        mine, candidates = ours[:, at], theirs[:, found[at]]
        score = comparison.scores(bits[:, at], mine, candidates)
        better = (score > best_score[at]) & (score >= comparison.possible(bits[:, at], mine, candidates) / 3)
        if themselves is not None:  # a copy of a row is not its neighbour
            better &= ((mine != candidates) & (mine != MISSING) & (candidates != MISSING)).any(axis=0)
        best[at[better]], best_score[at[better]] = found[at[better]], score[better]
    return best, best_score


def guess_columns(small: RowHashes, large: RowHashes) -> Iterator[Rows]:
    """Likely pairs (small column, large column): by name and shared values, then by position."""
    ours, theirs = (table.cells[:, sample(len(table), 2048)] for table in (small, large))
    named = small.names[:, None] == large.names
    overlap = np.zeros(named.shape)
    probe = small.cells[:, sample(len(small), _SAMPLE_ROWS)]
    for column, other in zip(*np.nonzero(named), strict=True):
        overlap[column, other] = 3 * (_share_found(probe[column], large.histograms[other][0]) >= 0.1)
    kept = overlap > 0
    rest, others = np.flatnonzero(~kept.any(axis=1)), np.flatnonzero(~kept.any(axis=0))
    if len(rest) and len(others):
        few = small.cells[np.ix_(rest, sample(len(small), 48))]
        found = np.array([_share_found(few, large.histograms[other][0]) for other in others]).T
        alike = _histogram_overlap(ours[rest], theirs[others])
        renamed = ~(named.any(axis=1)[rest, None] & named.any(axis=0)[others])
        overlap[np.ix_(rest, others)] = (found + alike) * (found >= 0.5) * renamed
    columns = best_pairs(overlap)
    yield columns
    if len(ours) == len(theirs) and not named.diagonal().all():
        found_in_place = [_share_found(*pair) for pair in zip(probe, (v for v, _ in large.histograms), strict=True)]
        in_place = best_pairs(np.diag(np.array(found_in_place) >= 0.1).astype(float))
        if not np.array_equal(in_place, columns):
            yield in_place


def columns_that_agree(
    small: RowHashes, large: RowHashes, small_rows: Rows, large_rows: Rows, least: float = 0.6
) -> Rows:
    """Pairs of columns that hold the same cells in over this share of these paired rows, whatever their names."""
    ours, theirs = small.cells[:, small_rows], large.cells[:, large_rows]
    bits = surprisal(large, np.arange(len(theirs)), theirs) * (theirs != MISSING)
    present = (ours != MISSING).astype(float)
    agreeing = np.array([((cells == theirs) * bits).sum(axis=1) for cells in ours])
    share = agreeing / np.maximum(present @ bits.T, 1e-9)
    named = small.names[:, None] == large.names
    # Among many pairs of columns, some agree by chance on a few rare values.
    plausible = (share > least) & (named | (agreeing > 24))
    return best_pairs((share + 0.2 * named) * plausible)


def best_pairs(merit: Floats) -> Rows:
    """Greedy one-to-one pairs of positive merit, as (pairs, 2) in the order of the first index."""
    merit = merit.copy()
    pairs = []
    for row in np.argsort(-merit.max(axis=1, initial=0), kind="stable"):
        if merit[row].max(initial=0) > 0:
            pairs.append((row, merit[row].argmax()))
            merit[:, pairs[-1][1]] = 0
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def surprisal(table: RowHashes, columns: Rows, cells: Cells) -> Floats:
    """How rare each of the cells is in its column of the table."""
    seen = np.ones(cells.shape)
    for place, column in enumerate(columns):
        values, counts = table.histograms[column]
        at = np.minimum(np.searchsorted(values, cells[place]), len(values) - 1)
        count = np.where(values[at] == cells[place], counts[at], 1)
        # Good-Turing: where hardly any value repeats, one seen once is rarer than one in the table's length.
        once = (2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1)
        seen[place] = np.where(count == 1, min(max(once, 1 / 256), 1), count)
    return np.log2(len(table) / seen)


def collision_rate(counts: Rows) -> float:
    return float(np.square(counts / counts.sum()).sum())


def sample(length: int, count: int) -> Rows:
    """The same sorted positions at every call. Not evenly spaced, since tables have periods."""
    if length <= count:
        return np.arange(length)
    return np.sort(np.random.default_rng(0).choice(length, count, replace=False))


def _share_found(cells: Cells, values: Cells) -> Floats:
    """The share of cells, blanks aside, that are among the sorted values."""
    present: NDArray[np.bool_] = cells != MISSING
    found = values[np.minimum(np.searchsorted(values, cells), len(values) - 1)] == cells
    return np.asarray((found & present).sum(axis=-1) / np.maximum(present.sum(axis=-1), 1))


def _histogram_overlap(ours: Cells, theirs: Cells) -> Floats:
    """The Bhattacharyya coefficient of each pair of columns, with the hashes folded into buckets."""
    buckets = 2048
    left, right = (
        np.sqrt(np.array([np.bincount(column % buckets, minlength=buckets) for column in cells]) / cells.shape[1])
        for cells in (ours, theirs)
    )
    return np.asarray(left @ right.T)
