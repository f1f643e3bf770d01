"""Which rows of a new table are rows of a table seen before, judged from their hashes alone.

Two tables are first tied, by rows that agree far beyond chance. Only then are their other rows matched.
"""

import numpy as np

from .evidence import Comparison, best_pairs, columns_that_agree, guess_columns, near_rows, sample
from .hashes import DATE, MISSING, Floats, RowHashes, Rows, find_keys, pair_equal_keys
from .monotone import is_order_preserved

# Bits beyond chance at which one exact row ties two tables.
_MARGIN = 12.0
# How many rows are compared with the whole other table, and how many of its closest rows each is judged against.
_PROBES = 64
_RIVALS = 12


def match_rows(new: RowHashes, known: RowHashes) -> Rows:
    """For each new row, the index of the known row that it is, or -1."""
    if not (new.cells.size and known.cells.size):
        return np.full(len(new), -1)
    for attempt in (match_ids, _match_whole_table, _match_ranks, _match_cells):
        if (matches := attempt(new, known)) is not None:
            return matches
    return np.full(len(new), -1)


def have_calendars(*tables: RowHashes) -> bool:
    return all(DATE in table.ordinal or np.count_nonzero(table.ordinal) > 2 for table in tables)


def match_ids(new: RowHashes, known: RowHashes) -> Rows | None:
    """Match by id, if the other cells show that an id still means the same row. `known` may predate `data.id`."""
    same_name = np.flatnonzero(np.isin(known.names, new.names[new.id_column]))
    if len(new.ids) and len(known.ids):
        new_ids, known_ids = new.ids, known.ids
    elif len(same_name):
        new_ids, known_ids = new.cells[new.id_column[0]].astype(np.uint64), known.cells[same_name[0]].astype(np.uint64)
    else:
        return None
    matches = np.where(new_ids == MISSING, -1, find_keys(new_ids, known_ids))
    paired = np.flatnonzero(matches >= 0)
    # A derived column can pass for the one that it came from, and would then count against the ids.
    comparison = _confirm(new, known, paired, matches[paired]) or _confirm(new, known, paired, matches[paired], 0.95)
    if comparison is None:
        is_unique = len(np.unique(known_ids)) == len(known_ids)
        return matches if is_unique and is_order_preserved(new, known, paired, matches[paired]) else None
    # A blank or repeated id names no one row, and the last few ids may have been renumbered.
    exact = pair_equal_keys(*comparison.keys)
    matches = np.where((exact >= 0) & (known_ids[exact] == new_ids), exact, matches)
    content = Comparison(new, known, comparison.columns[~np.isin(comparison.small_columns, new.id_column)])
    ours, theirs = content.keys
    doubtful = np.flatnonzero((ours != theirs[matches]) & ((matches >= 0) | (new_ids == MISSING)))
    twins = find_keys(ours[doubtful], theirs)
    matches[doubtful] = np.where((twins >= 0) & content.distinctive(doubtful), twins, matches[doubtful])
    return matches


def _confirm(small: RowHashes, large: RowHashes, rows: Rows, partners: Rows, share: float = 0.6) -> Comparison | None:
    """The columns that correspond, if nearly all these pairs, made without looking at the cells, agree in them."""
    if not len(rows):
        return None
    chosen = sample(len(rows), 256)
    rows, partners = rows[chosen], partners[chosen]
    comparison = Comparison(small, large, columns_that_agree(small, large, rows, partners, share))
    if comparison.ordinal.all():
        return None
    ours, theirs = comparison.cells(rows, partners)
    bits = comparison.bits(rows) * ~comparison.ordinal[:, None]
    shared = comparison.total(bits * (ours == theirs))
    agree = shared >= comparison.possible(bits, ours, theirs) / 2
    # Besides dates, unrelated tables share holidays and whatever else follows from a date.
    least = max(comparison.contradicted, comparison.doubt / 2 * have_calendars(small, large))
    return comparison if agree.mean() >= 0.95 and shared.sum() >= 2 * _MARGIN and shared.mean() >= least else None


def _match_whole_table(new: RowHashes, known: RowHashes) -> Rows | None:
    """Match the same rows in any order, however ordinary, if all the columns of one table are in the other."""
    if len(new) != len(known):
        return None
    ours, theirs = (table.cells.sum(axis=1, dtype=np.uint64) for table in (new, known))
    in_place = np.eye(len(ours), len(theirs))
    columns = best_pairs((ours[:, None] == theirs) * (1 + 2 * (new.names[:, None] == known.names) + in_place))
    comparison = Comparison(new, known, columns)
    if not len(columns) == len(ours) == len(theirs) and ((~comparison.ordinal).sum() < 2 or comparison.unexplained):
        return None
    matches = pair_equal_keys(*comparison.keys)
    return matches if (matches >= 0).all() else None


def _match_ranks(new: RowHashes, known: RowHashes) -> Rows | None:
    """Match the same rows after their numbers were rescaled."""
    if len(new) == len(known) and np.intersect1d(new.column_ranks, known.column_ranks).any():
        for table, other in ((new, known), (known, new)):
            bits = table.entropies * (table.ordinal == 0)
            in_place = (table.column_ranks != 0) & np.isin(table.column_ranks, other.column_ranks)
            if bits[in_place].sum() > max(2 / 3 * bits.sum(), 3):
                return np.arange(len(new))
    if not (new.row_ranks[0] and known.row_ranks[0]):
        return None
    fewer, more = sorted((new.row_ranks, known.row_ranks), key=len)
    if len(fewer) < 8 or not any(key in more for key in fewer[sample(len(fewer), 8)]):
        return None
    matches = pair_equal_keys(new.row_ranks, known.row_ranks)
    return matches if (matches >= 0).sum() >= len(fewer) else None


def _match_cells(new: RowHashes, known: RowHashes) -> Rows | None:
    small, large = (new, known) if len(new) <= len(known) else (known, new)
    found = _pair_in_place(small, large) or _pair_anywhere(small, large)
    if found is None:
        return None
    comparison, partners = found
    # Further copies of a distinctive row are that row.
    small_keys, large_keys = comparison.keys
    if small is new:
        copies = np.flatnonzero((partners < 0) & ((twins := find_keys(small_keys, large_keys)) >= 0))
        copies = copies[comparison.distinctive(copies)]
        partners[copies] = twins[copies]
        return partners
    matches = np.full(len(new), -1)
    matches[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    copies = np.flatnonzero((matches < 0) & ((twins := find_keys(large_keys, small_keys)) >= 0))
    copies = copies[comparison.distinctive(twins[copies])]
    matches[copies] = twins[copies]
    return matches


def _pair_in_place(small: RowHashes, large: RowHashes) -> tuple[Comparison, Rows] | None:
    """Pair rows by position, for a table that was only edited or appended to. This needs no distinctive row."""
    rows = np.arange(len(small))
    comparison = _confirm(small, large, rows, rows) if np.isin(small.names, large.names).any() else None
    if comparison is None or comparison.unexplained > 0.5:
        return None
    edited = np.flatnonzero(comparison.keys[0] != comparison.keys[1][rows])
    ours, theirs = comparison.cells(edited, edited)
    changes = ((ours != theirs) & (ours != MISSING) & (theirs != MISSING)).sum(axis=0)
    moved = (find_keys(comparison.keys[0][edited], comparison.keys[1]) >= 0) & comparison.distinctive(edited)
    rows[edited[(changes > max(len(ours) // 8, 1)) | (moved & (changes > 0))]] = -1
    return comparison, _pair_the_rest(comparison, rows)


def _pair_anywhere(small: RowHashes, large: RowHashes) -> tuple[Comparison, Rows] | None:
    guesses = [Comparison(small, large, columns) for columns in guess_columns(small, large) if len(columns)]
    if comparison := next(filter(None, map(_tie_by_many_rows, guesses)), None):
        return comparison, _pair_the_rest(comparison, np.full(len(small), -1))
    by_name = best_pairs((small.names[:, None] == large.names).astype(float))
    if not any(np.array_equal(by_name, guess.columns) for guess in guesses):
        guesses.insert(0, Comparison(small, large, by_name))
    if comparison := next(filter(None, map(_tie_by_exact_row, guesses)), None):
        partners = pair_equal_keys(*comparison.keys)
        paired = np.flatnonzero(partners >= 0)
        if len(paired) < len(small) / 2:  # a few shared rows do not make the ordinary ones shared
            partners[paired[~comparison.distinctive(paired)]] = -1
        return comparison, partners
    return None


def _tie_by_exact_row(guess: Comparison) -> Comparison | None:
    """The columns, with or without row numbers, in which the tables share a row that chance could not give."""
    small, large = guess.small, guess.large
    unique = np.array([len(large.histograms[column][0]) > 0.99 * len(large) for column in guess.large_columns], bool)
    numbering = guess.ordinal & unique
    comparisons = [guess, Comparison(small, large, guess.columns[~numbering])] if numbering.any() else [guess]
    for comparison in comparisons:
        needed = np.log2(len(small) * len(large)) + _MARGIN + comparison.doubt
        if len(comparison.columns) * (np.log2(len(large)) + 8) < needed:
            continue
        rows = np.flatnonzero(find_keys(*comparison.keys) >= 0)
        if len(rows) and comparison.total(comparison.bits(rows[sample(len(rows), 2048)])).max() >= needed:
            return comparison
    return None


def _tie_by_many_rows(guess: Comparison) -> Comparison | None:
    """The columns that really correspond, if a fair share of sampled rows have one clear partner each."""
    small, large = guess.small, guess.large
    rows = sample(len(small), _PROBES)
    if guess.total(guess.bits(rows)).max() < np.log2(len(large)) + guess.doubt / 2:
        return None
    if len(rows) < 16:  # too few to judge columns by
        return guess if _have_clear_partners(guess, rows) else None
    closest = guess.closest(rows, 1)[0]
    scores = guess.scores(guess.bits(rows), *guess.cells(rows, closest))
    for count in (len(rows), len(rows) // 4 + 4):
        best = np.argsort(-scores)[:count]
        comparison = Comparison(small, large, columns_that_agree(small, large, rows[best], closest[best]))
        if len(comparison.columns) and _have_clear_partners(comparison, rows):
            return comparison
    return None


def _have_clear_partners(comparison: Comparison, rows: Rows) -> bool:
    """Whether, for some count, that many of the rows match too well for chance. More rows need fewer bits each."""
    large = comparison.large
    bits = comparison.bits(rows)
    count = np.arange(1, len(rows) + 1)
    needed = np.log2(len(large) * len(rows) / count) + 2 + _MARGIN / count + comparison.doubt
    least = max((1 / 8 + 3 / 4 * comparison.unexplained) * len(rows), min(len(rows) / 2, 8))
    able = (comparison.total(bits)[:, None] >= needed).sum(axis=0)
    if not (able >= np.maximum(count, least)).any():
        return False
    closest = comparison.closest(rows, _RIVALS)
    ours, partners = comparison.cells(rows, closest[0])
    scores = comparison.scores(bits, ours, partners)
    # Correlated columns inflate every score, so a partner must also stand out from the next best rows.
    rival = np.full(len(rows), -np.inf)
    for others in closest[1:]:
        is_copy = (large.cells[:, others] == large.cells[:, closest[0]])[large.ordinal == 0].all(axis=0)
        score = comparison.scores(bits, *comparison.cells(rows, others))
        rival = np.where(is_copy & (score == scores), rival, np.maximum(rival, score))
    clear = (scores >= rival + 4) & (scores >= comparison.possible(bits, ours, partners) / 2)
    order = np.argsort(-scores)
    clear_count = np.cumsum(clear[order])
    tied = (scores[order] >= needed) & (clear_count >= np.maximum(0.7 * count, least))
    if not tied.any():
        return False
    # Two samples of one source are as alike as the rows within each, which some sources make nearly the same.
    by_chance = (_neighbour_scores(comparison)[:, None] >= scores[order] - 2).mean(axis=0) * len(rows)
    lower_bound: Floats = np.maximum(0.9 * able, 1.5 * by_chance)
    required_count: Floats = np.minimum(3 * by_chance + 1, lower_bound)
    return bool((tied & (clear_count >= required_count)).any())


def _neighbour_scores(comparison: Comparison) -> Floats:
    """How well sampled rows of the large table match their closest other row in it."""
    large = comparison.large
    itself = Comparison(large, large, comparison.columns[:, [1, 1]])
    rows = sample(len(large), 4 * _PROBES if large.cells.size < 2_000_000 else _PROBES)
    closest = itself.closest(rows, 2)
    neighbours = np.where(closest[0] == rows, closest[-1], closest[0])
    return itself.scores(itself.bits(rows), *itself.cells(rows, neighbours))


def _pair_the_rest(comparison: Comparison, partners: Rows) -> Rows:
    """Fill in `partners`: with equal rows first, then with rows that differ in a few cells."""
    for step in (_equal_rows, _corrected_rows, _corrected_rows, _corrected_rows):  # each leaves fewer to confuse
        rows = np.flatnonzero(partners < 0)
        others = np.flatnonzero(np.bincount(partners[partners >= 0], minlength=len(comparison.large)) == 0)
        if not len(rows):
            break
        found = step(comparison, rows, others)
        partners[rows] = np.where(found >= 0, others[found], -1)
        if step is _corrected_rows and (found < 0).all():
            break
    return partners


def _equal_rows(comparison: Comparison, rows: Rows, others: Rows) -> Rows:
    return pair_equal_keys(comparison.keys[0][rows], comparison.keys[1][others])


def _corrected_rows(comparison: Comparison, rows: Rows, others: Rows) -> Rows:
    """For each of the rows, which of the others it is but for a few cells, or -1."""
    ours, theirs = comparison.cells(rows, others)
    best, scores = near_rows(comparison, ours, theirs)
    order = np.argsort(-scores)
    order = order[np.sort(np.unique(best[order], return_index=True)[1])]
    count = np.arange(1, len(order) + 1)
    # The free rows' likeness to one another tells how many pairs of each score are mere neighbours.
    decoys = sample(len(others), 4096)
    neighbours = np.sort(-near_rows(comparison, theirs[:, decoys], theirs, themselves=decoys)[1])
    by_chance = np.searchsorted(neighbours, -scores[order], side="right") * len(rows) / len(decoys)
    gain = np.where(scores[order] >= np.log2(len(rows) * len(others) / count) + 2, count - 2.5 * by_chance, 0)
    accepted = order[: np.argmax(np.append(0, gain))]
    found = np.full(len(rows), -1)
    found[accepted] = best[accepted]
    return found
