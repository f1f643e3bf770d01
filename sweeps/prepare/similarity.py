"""Whether rows that did not match may still be a known table's rows, edited. This never assigns a row a side.

They may be if they have its columns on other scales, or if they lie closer to its rows than those do to one another.
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from ..records import Array
from .evidence import best_pairs, guess_columns, sample
from .hashes import RowHashes, Rows, pair_equal_keys, row_keys
from .matching import have_calendars
from .monotone import are_tied, correlate_columns, has_rescaled_columns, make_comparable
from .orders import PERCENTILE_SCALE, QUANTILE_LEVELS
from .spacing import pair_columns_by_spacing

_SIGNIFICANCE = 1e-7
_MIN_BITS = 12
_PROBE_COUNT = 192
_WINDOW_ROWS = 2048
_MAX_COLUMNS = 16
_BEAM_WIDTH = 128


def may_be_edited_rows(new: RowHashes, known: RowHashes, rows: Rows, matches: Rows) -> bool:
    """`rows` are the unmatched rows of `new`. `matches` has the known row of each row of `new`, or -1."""
    if not len(rows):
        return False
    is_text = ~new.is_numeric if len(new.percentiles) else np.zeros(len(new.names), bool)
    new, known = make_comparable(new, known)
    is_informative = (new.ordinal == 0)[:, None] & (known.ordinal == 0)
    is_informative &= (new.entropies > 0)[:, None] & (known.entropies > 0)
    name_merit = _compare_names(new, known)
    named, by_value = best_pairs(name_merit * is_informative), next(guess_columns(new, known))
    by_value = by_value[is_informative[*by_value.T]]
    is_tied = are_tied(new, known, matches)

    have_same_names = _have_same_names(new, known, name_merit)
    if len(rows) == len(new) == len(known) and _have_same_patterns(new, known, have_same_names):
        return True
    if not is_tied and any(has_rescaled_columns(new, known, *aligned) for aligned in _align_rows(new, known, by_value)):
        return True
    spaced_alike = named[:0] if is_tied or have_same_names else pair_columns_by_spacing(new, known)
    if not all(_is_same_scale(new, known, rows, *pair) for pair in spaced_alike):
        return True
    # Each way to pair the columns, and whether it alone shows that the tables have one source.
    candidates = [(named, have_same_names)]
    if not is_tied:
        text_pairs = by_value[~new.is_numeric[by_value[:, 0]] & ~known.is_numeric[by_value[:, 1]]]
        for pairs, agree in _propose_column_pairs(new, known):
            candidates.append((np.concatenate([pairs, text_pairs]), agree and not have_same_names))
        candidates.append((by_value, False))
    for index, (pairs, is_same_source) in enumerate(candidates):
        if any(np.array_equal(pairs, other) and flag >= is_same_source for other, flag in candidates[:index]):
            continue
        is_same_scale = np.array([_is_same_scale(new, known, rows, *pair) for pair in pairs], bool)
        if is_same_source and not is_tied:
            if not _can_identify_rows(new, known, pairs, is_same_scale, is_text[pairs[:, 0]]):
                return True
            new_keys, known_keys = row_keys(new.cells, pairs[:, 0])[rows], row_keys(known.cells, pairs[:, 1])
            if len(pairs) and (pair_equal_keys(new_keys, known_keys) >= 0).all():
                return True
        if is_same_scale.any() and _has_near_copies(new, known, rows, pairs, is_same_scale):
            return True
        if _has_near_copies(new, known, rows, pairs, np.zeros(len(pairs), bool)):
            return True
    return False


def have_same_shape(new: RowHashes, known: RowHashes) -> bool:
    """Under other column names: as many columns, or as many numeric ones, and a comparable number of rows."""
    widths = {len(known.names), int(known.is_numeric.sum())}
    is_renamed = bool(np.isin(new.names, known.names).mean() <= 0.5)
    return is_renamed and len(new.names) in widths and 1 / 4 <= len(new) / len(known) <= 2


def _compare_names(new: RowHashes, known: RowHashes) -> Array:
    """(new columns, known columns): 2 for the same name, 1 if one name extends the other, else 0."""
    merit = np.zeros((len(new.names), len(known.names)))
    for ours, theirs in zip(new.name_variants.T, known.name_variants.T, strict=True):
        merit[(ours[:, None] == known.name_variants[:, 0]) | (new.name_variants[:, :1] == theirs)] = 1
    merit[new.name_variants[:, :1] == known.name_variants[:, 0]] = 2
    return merit


def _have_same_names(new: RowHashes, known: RowHashes, name_merit: Array) -> bool:
    """Dates and counters aside, at least two names are shared, and they are most of one table's."""
    shared = name_merit[new.ordinal == 0][:, known.ordinal == 0] > 0
    return any(found.sum() > max(1, len(found) / 2) for found in (shared.any(axis=0), shared.any(axis=1)))


def _have_same_patterns(new: RowHashes, known: RowHashes, have_same_names: bool) -> bool:
    """For tables of one length: whether whole columns have the same order, or the same counts of their values."""
    is_same_order = (new.column_ranks[:, None] == known.column_ranks) & (known.column_ranks != 0)
    is_related = have_same_names | (new.names[:, None] == known.names)
    # Beside dates, a column in the same order proves nothing: it may list holidays.
    if (is_same_order & is_related).any() and not have_calendars(new, known):
        return True
    ours, theirs = _list_repeat_patterns(new), _list_repeat_patterns(known)
    shared = ours.keys() & theirs.keys()
    evidence = sum(ours[pattern] for pattern in shared)
    return len(shared) >= 2 and evidence >= max(24, min(sum(ours.values()), sum(theirs.values())) / 2)


def _list_repeat_patterns(table: RowHashes) -> dict[bytes, int]:
    """Each column's sorted counts, and how many different counts that is."""
    patterns = [
        np.sort(counts) for (_, counts), ordinal in zip(table.histograms, table.ordinal, strict=True) if not ordinal
    ]
    return {counts.tobytes(): variety for counts in patterns if (variety := len(np.unique(counts)) - 1)}


def _align_rows(new: RowHashes, known: RowHashes, shared_columns: Rows) -> Iterator[tuple[Rows, Rows]]:
    """Ways to pair rows: from the first, from the last, and by the unique values of a column that both tables have."""
    offsets = sample(min(len(new), len(known)), 1024)
    yield offsets, offsets
    yield len(new) - 1 - offsets, len(known) - 1 - offsets
    for column, other in shared_columns[np.argsort(-known.entropies[shared_columns[:, 1]])[:2]]:
        unique = [values[counts == 1] for values, counts in (new.histograms[column], known.histograms[other])]
        values = np.intersect1d(unique[0], unique[1], assume_unique=True)[:1024]
        ours, theirs = (np.flatnonzero(np.isin(cells, values)) for cells in (new.cells[column], known.cells[other]))
        yield ours[np.argsort(new.cells[column, ours])], theirs[np.argsort(known.cells[other, theirs])]


def _is_same_scale(new: RowHashes, known: RowHashes, rows: Rows, column: int, other: int) -> bool:
    """Whether the cells are values of the known column, or numbers of about its location and spread."""
    rows = rows[sample(len(rows), 256)]
    rows = rows[new.percentiles[column, rows] > 0]
    values, counts = known.histograms[other]
    cells, first = np.unique(new.cells[column, rows], return_index=True)
    is_found = values[np.searchsorted(values, cells).clip(max=len(values) - 1)] == cells
    if 2 * is_found.sum() >= min(len(cells), len(values)) and is_found.sum() >= min(len(cells), 2):
        return True
    if not (new.is_numeric[column] and known.is_numeric[other]):
        return False
    low, high = np.quantile(_decode_values(new, column, rows), [0.05, 0.95])
    known_low, known_high = np.quantile(known.quantiles[other], [0.05, 0.95])
    overlap, union = min(high, known_high) - max(low, known_low), max(high, known_high) - min(low, known_low)
    # Where the known rows repeat one another's values, new rows of that range repeat them too.
    numbers = _decode_values(new, column, rows[first])
    expected_count = np.mean(counts > 1) * np.sum((numbers >= known_low) & (numbers <= known_high))
    return bool(overlap >= union / 3 and len(values) > 16 and is_found.sum() >= expected_count / 2 - 2)


def _decode_values(table: RowHashes, column: int, rows: Rows) -> Array:
    levels = table.percentiles[column, rows] / PERCENTILE_SCALE
    return np.asarray(np.interp(levels, QUANTILE_LEVELS, table.quantiles[column]))


def _can_identify_rows(new: RowHashes, known: RowHashes, pairs: Rows, is_same_scale: Array, is_text: Array) -> bool:
    """Whether a known row would have been recognised by the `pairs` of columns that kept their scale."""
    informative = np.flatnonzero((known.ordinal == 0) & (known.entropies > 0))
    # New rows are expected to have other free text, such as names.
    is_varied = [len(known.histograms[other][0]) > len(known) / 2 for other in pairs[:, 1].tolist()]
    is_free_text: Array = is_text & np.array(is_varied, bool)
    if np.count_nonzero(is_same_scale | is_free_text) == len(informative):
        return True
    intact, rescaled = pairs[is_same_scale], pairs[~is_same_scale & ~is_free_text]
    bits = np.minimum(new.entropies[intact[:, 0]], known.entropies[intact[:, 1]]).sum()
    distinct_count, full_count = (len(np.unique(row_keys(known.cells, each))) for each in (intact[:, 1], informative))
    min_bits = max(np.log2(len(known)) + 4, known.entropies[rescaled[:, 1]].sum())
    return bool(bits >= min_bits and distinct_count >= 0.95 * full_count)


def _propose_column_pairs(new: RowHashes, known: RowHashes) -> Iterator[tuple[Rows, bool]]:
    """For renamed and rescaled numeric columns: by position, and by their rank correlations and ties."""
    columns = [
        np.flatnonzero(table.is_numeric & (table.ordinal == 0) & (table.entropies > 0)) for table in (new, known)
    ]
    if min(map(len, columns)) < 2:
        return
    count = min(map(len, columns))
    yield np.column_stack([indices[:count] for indices in columns]), False
    correlations, profiles, richest = [], [], []
    for table, indices in zip((new, known), columns, strict=True):
        cells = table.percentiles[np.ix_(indices, sample(len(table), max(1024, 400_000 // len(indices))))]
        correlations.append(correlate_columns(cells, cells))
        levels = np.where(cells > 0, cells / PERCENTILE_SCALE, np.nan)
        ordered, present = np.sort(levels, axis=1), (cells > 0).sum(axis=1, keepdims=True)
        profiles.append(np.nan_to_num(np.take_along_axis(ordered, (present * QUANTILE_LEVELS[2::4]).astype(int), 1)))
        richest.append(np.argsort(-table.entropies[indices], kind="stable")[: min(count, 12)])
    for source, target in ((0, 1), (1, 0)):
        chosen = richest[source]
        tie_costs = np.square(profiles[source][chosen, None] - profiles[target]).mean(axis=2)
        expected = correlations[source][np.ix_(chosen, chosen)]
        for assigned in _assign_columns(expected, correlations[target], tie_costs):
            pairs = np.column_stack([columns[source][chosen], columns[target][assigned]])
            pairs = pairs[:, ::-1] if source else pairs
            matrices = expected, correlations[target][np.ix_(assigned, assigned)]
            # A block of nearly equal columns repeats one correlation many times, but not its partial correlation.
            bits = min(_score_agreement(*matrices), _score_agreement(*map(_get_partial_correlations, matrices)))
            yield (
                pairs[np.argsort(pairs[:, 0])],
                bool(bits - len(chosen) * np.log2(len(columns[target]) / 2) > _MIN_BITS),
            )


def _get_partial_correlations(correlations: Array) -> Array:
    precision = np.linalg.pinv(correlations + 0.1 * np.eye(len(correlations)))
    scale = np.sqrt(np.abs(precision.diagonal())) + 1e-9
    return np.asarray(precision / scale / scale[:, None])


def _score_agreement(expected: Array, observed: Array) -> float:
    """Bits by which one correlation matrix predicts the other's entries better than their median magnitude does."""
    upper = np.triu_indices(len(expected), 1)
    spread = min(np.abs(each - np.median(each)).mean() for each in (np.abs(expected[upper]), np.abs(observed[upper])))
    error = np.abs(expected - observed)[upper].mean()
    return float(len(upper[0]) * np.log2(max(spread, 1e-9) / (error + 0.01)))


def _assign_columns(source: Array, target: Array, tie_costs: Array) -> Array:
    """Beam search for the few assignments of source to target columns whose correlation matrices agree best."""
    beam, costs = np.zeros((1, 0), np.int64), np.zeros(1)
    for column in range(len(source)):
        errors = np.abs(target[beam] - source[column, :column, None]).sum(axis=1)
        extended = costs[:, None] + errors + np.sqrt(tie_costs[column])
        np.put_along_axis(extended, beam, np.inf, axis=1)
        best = np.argsort(extended, axis=None)[:_BEAM_WIDTH]
        best = best[np.isfinite(extended.flat[best])]
        beam, costs = np.column_stack([beam[best // len(target)], best % len(target)]), extended.flat[best]
    return beam[:3]


def _map_to_known(new: RowHashes, known: RowHashes, rows: Rows, column: int, other: int, by_value: bool) -> Array:
    """The percentiles that these new cells have in the known column: by their values, or by their own percentiles."""
    percentiles, known_percentiles = new.percentiles[column, rows], known.percentiles[other]
    if not (new.is_numeric[column] and known.is_numeric[other]):
        return np.asarray(percentiles)
    levels = percentiles / PERCENTILE_SCALE
    if by_value:
        knots, inverse = np.unique(known.quantiles[other], return_inverse=True)
        knot_levels = np.bincount(inverse, QUANTILE_LEVELS) / np.bincount(inverse)
        levels = np.interp(_decode_values(new, column, rows), knots, knot_levels)
    ordered = np.sort(known_percentiles[known_percentiles > 0], kind="stable")
    mapped = ordered[(levels * (len(ordered) - 1)).round().astype(int)]
    if by_value:
        equal = np.flatnonzero(np.isin(known.cells[other], new.cells[column, rows]))
        exact = dict(zip(known.cells[other, equal].tolist(), known_percentiles[equal].tolist(), strict=True))
        mapped = np.array([exact.get(*item) for item in zip(new.cells[column, rows].tolist(), mapped, strict=True)])
    return np.asarray(np.where(percentiles > 0, mapped, 0))


def _has_near_copies(new: RowHashes, known: RowHashes, rows: Rows, pairs: Rows, by_value: Array) -> bool:
    """Whether significantly more of `rows` have one outstandingly close known row than known rows themselves do."""
    if len(pairs) < 2 or len(known) < 12:
        return False
    bits = np.minimum(new.entropies[pairs[:, 0]], known.entropies[pairs[:, 1]])
    chosen = np.lexsort((-bits, ~by_value, ~known.is_numeric[pairs[:, 1]]))[:_MAX_COLUMNS]
    rows, controls = rows[sample(len(rows), _PROBE_COUNT)], sample(len(known), _PROBE_COUNT)
    mapped = np.array(
        [_map_to_known(new, known, rows, pairs[index, 0], pairs[index, 1], by_value[index]) for index in chosen]
    )
    cells = known.percentiles[pairs[chosen, 1]]
    probes = np.concatenate([mapped, cells[:, controls]], axis=1).astype(np.uint16)
    own_rows = np.concatenate([np.full(len(rows), -1), controls])
    floors = np.maximum(2.0 ** -bits[chosen] / 2, 0.005)
    neighbours, distances, contrast = _measure_distances(probes, own_rows, cells, floors)
    is_new = own_rows < 0
    # A row of another distribution may stand out from its neighbours too, but is far from them all.
    contrast[distances > np.median(distances[~is_new])] = 0
    # Probes with the same neighbour are not independent evidence.
    independent = np.unique(2 * neighbours + is_new, return_index=True)[1]
    contrast[np.setdiff1d(np.flatnonzero(is_new), independent)] = 0
    order = np.argsort(-contrast, kind="stable")
    hits = np.cumsum(is_new[order]).tolist()
    return any(
        comb(len(rows), hits[end]) * comb(len(controls), end + 1 - hits[end])
        < _SIGNIFICANCE * comb(len(order), end + 1)
        for end in np.flatnonzero(np.diff(contrast[order])).tolist()
        if hits[end] * len(order) > (end + 1) * len(rows)
    )


def _measure_distances(probes: Array, own_rows: Rows, cells: Array, floors: Array) -> tuple[Rows, Array, Array]:
    """For each probe, its nearest other row of `cells`, the distance, and the fourth nearest's distance over that.

    The distance is a product over columns, so that one edited cell does not hide a copy.
    """
    order, width = np.argsort(cells[0], kind="stable"), min(cells.shape[1], _WINDOW_ROWS)
    centres = np.add(*(np.searchsorted(cells[0, order], probes[0], side) for side in ("left", "right"))) // 2
    window = order[(centres - width // 2).clip(0, len(order) - width)[:, None] + np.arange(width)]
    if width == len(order):
        window = window[:1]
    distances = np.where(window == own_rows[:, None], np.float32(np.inf), np.float32(1e15))
    resolution = 2.0 / len(order)  # in one column, any percentile has a row at distance 0
    for probe, column, floor in zip(probes, cells, floors, strict=True):
        ours, theirs = (
            np.where(part > 0, part / PERCENTILE_SCALE, np.nan).astype(np.float32) for part in (probe, column)
        )
        differences: Array = np.abs(theirs[window] - ours[:, None])
        differences = np.fmin(differences, 0.3)
        distances *= np.fmax(differences, resolution) + float(floor)
    nearest = np.partition(distances, 3, axis=1)[:, :4]
    neighbours = np.take_along_axis(window, distances.argmin(axis=1)[:, None], axis=1)[:, 0]
    return neighbours, nearest.min(axis=1), nearest[:, 3] / nearest.min(axis=1)
