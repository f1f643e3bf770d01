"""A table as hashes and percentiles of its cells: enough to know a row again, without keeping its exact values.

Ledgers keep these hashes for years, so any change to how a cell is hashed forgets every seal.
"""

import contextlib
import hashlib
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .orders import (
    GAP_RATIO_COUNT,
    NO_RATIO,
    QUANTILE_LEVELS,
    counts_along,
    encode_gap_ratios,
    encode_percentiles,
    get_quantiles,
    rank,
    ranks_tell_tables_apart,
)
from .threads import in_threads
from .values import as_numbers, as_text

Rows = NDArray[np.int64]
Keys = NDArray[np.uint64]
Cells = NDArray[np.uint32]
Floats = NDArray[np.float64]

MISSING = 0
COUNTER, DATE = 1, 2
_NAME_VARIANT_COUNT = 8
_FLOAT32_EXACT = 2.0**24
_FLOAT64_EXACT = 2.0**53
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"
_DATE = r"^(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{1,4}|\d{4}-\d\d$|\d\d?:\d\d)"
_SERIAL = r"^[A-Za-z_ #-]*\d+$"


@dataclass(frozen=True, eq=False)
class RowHashes:
    cells: Cells  # (columns, rows); MISSING where blank
    names: Keys  # a column's name
    ordinal: NDArray[np.uint8]  # COUNTER or DATE for a column on which unrelated tables may well agree, else 0
    column_ranks: Keys  # a whole column, with ranks in place of its numbers; 0 where that says nothing
    row_ranks: Keys  # a row with ranks in place of its numbers; 0 where that says nothing
    id_column: Rows  # its position, or empty
    ids: Keys  # 32 bits would confuse some of a million ids; empty without an id column
    # Formats 1 to 3 lack these four, which are then empty.
    percentiles: NDArray[np.uint16]  # (columns, rows); text is ordered by its hash; 0 where blank
    quantiles: NDArray[np.float32]  # (columns, QUANTILE_LEVELS); NaN for text
    gap_ratios: NDArray[np.int16]  # (columns, GAP_RATIO_COUNT), padded with NO_RATIO
    name_variants: Keys  # (columns, variants): a name without punctuation, then without its first or last words

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.cells.shape).encode())
        digest.update(self.cells.astype("<u4", order="C", copy=False).ravel().data)
        return digest.hexdigest()

    @cached_property
    def histograms(self) -> list[tuple[Cells, Rows]]:
        """Each column's distinct hashes, sorted, and their counts."""
        return in_threads(lambda column: np.unique(column, return_counts=True), self.cells, len(self))

    @cached_property
    def entropies(self) -> Floats:
        """Each column's bits a row."""
        return np.array([counts @ np.log2(len(self) / counts) for _, counts in self.histograms]) / len(self)

    @cached_property
    def is_numeric(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.quantiles[:, 0]))

    def column(self, name: str) -> Cells | None:
        places = np.flatnonzero(self.names == _hash_names([name])[0])
        return self.cells[places[0]] if len(places) else None

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> RowHashes:
        defaults: dict[str, NDArray[Any]] = {
            "percentiles": np.zeros((0, arrays["cells"].shape[1]), np.uint16),
            "quantiles": np.zeros((0, len(QUANTILE_LEVELS)), np.float32),
            "gap_ratios": np.zeros((0, GAP_RATIO_COUNT), np.int16),
            "name_variants": np.zeros((0, _NAME_VARIANT_COUNT), np.uint64),
        }
        return cls(**{field.name: (defaults | dict(arrays))[field.name] for field in fields(cls)})

    def take(self, rows: NDArray[Any]) -> RowHashes:
        """The rows at these positions, or under this mask."""
        rows = np.arange(len(self))[rows]
        unchanged = np.array_equal(rows, np.arange(len(self)))
        return RowHashes(
            cells=self.cells.take(rows, axis=1),
            names=self.names,
            ordinal=self.ordinal,
            column_ranks=self.column_ranks if unchanged else np.zeros_like(self.column_ranks),
            row_ranks=self.row_ranks[rows],
            id_column=self.id_column,
            ids=self.ids[rows] if len(self.ids) else self.ids,
            percentiles=self.percentiles.take(rows, axis=1),
            quantiles=self.quantiles,
            gap_ratios=self.gap_ratios,
            name_variants=self.name_variants,
        )


def hash_rows(table: pa.Table, id_column: str | None = None) -> RowHashes:
    """Hash every cell, the same whatever its case, padding, number format or Arrow type."""
    id_position = [] if id_column is None else [table.column_names.index(id_column)]
    cells = np.zeros((table.num_columns, table.num_rows), np.uint32)
    ordinal = np.zeros(table.num_columns, np.uint8)
    column_ranks = np.zeros(table.num_columns, np.uint64)
    row_ranks = np.zeros(table.num_rows, np.uint64)
    ids = np.zeros(0, np.uint64)
    percentiles = np.zeros(cells.shape, np.uint16)
    quantiles = np.full((table.num_columns, len(QUANTILE_LEVELS)), np.nan, np.float32)
    gap_ratios = np.full((table.num_columns, GAP_RATIO_COUNT), NO_RATIO, np.int16)
    summing = threading.Lock()

    def add_column(position: int) -> tuple[float, Rows] | None:
        """Returns its bits a row and some of its ranks, if its order tells anything."""
        nonlocal ids
        hashes, numbers, kind = _hash_column(_plain(table.column(position)))
        cells[position] = hashes >> np.uint64(32)
        if position in id_position:
            ids, kind = hashes, kind or COUNTER
        ranks, counts, sorted_numbers = rank(cells[position] if numbers is None else numbers)
        if numbers is None:
            percentiles[position] = encode_text_percentiles(cells[position])
        else:
            percentiles[position] = encode_percentiles(ranks, counts, np.isnan(numbers))
            quantiles[position] = get_quantiles(sorted_numbers)
            gap_ratios[position] = encode_gap_ratios(sorted_numbers, counts)
            hashes = _mix(ranks.view(np.uint64) + np.uint64(table.num_rows << 32))
        with summing:
            np.add(row_ranks, hashes, out=row_ranks)
        ordinal[position] = kind
        bits = table.num_rows * np.log2(table.num_rows) - (repeats := counts[counts > 1]) @ np.log2(repeats)
        # Two tables could share the order of a poorer column by chance.
        if kind or bits < 48 or np.count_nonzero(ranks[1:] != ranks[:-1]) < min(24, table.num_rows // 2):
            return None
        column_ranks[position] = _hash_bytes([ranks.astype("<u4").tobytes()])[0]
        return bits / table.num_rows, ranks[:: table.num_rows // 2000 + 1].copy()

    orders = in_threads(add_column, range(table.num_columns if table.num_rows else 0), table.num_rows)
    if not ranks_tell_tables_apart(list(filter(None, orders))):
        row_ranks[:] = 0
    names, id_index = _hash_names(table.column_names), np.array(id_position, np.int64)
    variants = np.array([_hash_name_variants(name) for name in table.column_names], np.uint64)
    return RowHashes(
        cells, names, ordinal, column_ranks, row_ranks, id_index, ids, percentiles, quantiles, gap_ratios, variants
    )


def encode_text_percentiles(cells: Cells) -> NDArray[np.uint16]:
    """Hashes are uniform, so their top bits order text the same way in every table."""
    return np.where(cells == MISSING, 0, np.maximum(cells >> 16, 1)).astype(np.uint16)


def repeat_units(hashes: RowHashes, rows: NDArray[Any] | None = None, ignored: Iterable[int] = ()) -> Rows:
    """For each row, the first row that it repeats; itself if there is none or the repeat is an ordinary value."""
    columns = np.setdiff1d(np.arange(len(hashes.cells)), np.array([*hashes.id_column, *ignored], int))
    keys = row_keys(hashes.cells, columns)[slice(None) if rows is None else rows]
    own = np.arange(len(keys))
    if np.diff(np.sort(keys)).all():
        return own
    hashes = hashes if rows is None else hashes.take(rows)
    _, first, unit, copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(copies > 1)
    bits = np.zeros(len(repeated))
    for column in columns:
        values, counts = hashes.histograms[column]
        bits += np.log2(len(hashes) / counts[np.searchsorted(values, hashes.cells[column, first[repeated]])])
    # Ordinary: chance alone gives such a row a twin more than once in 30, or it is a sizeable part of the table.
    is_copy = np.zeros(len(first), bool)
    is_copy[repeated] = bits >= np.log2(max(len(hashes), 1)) + 5
    is_copy &= copies <= max(10, len(hashes) // 20)
    return np.where(is_copy[unit], first[unit], own)


def row_keys(cells: Cells, columns: Iterable[int]) -> Keys:
    """One hash a row, of these columns in this order."""
    keys = np.zeros(cells.shape[1], np.uint64)
    for column in columns:
        keys += cells[column]
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def find_keys(keys: Keys, among: Keys, other_than: Rows | None = None) -> Rows:
    """For each key a position in `among` that holds it, or -1."""
    order, their_order = np.argsort(keys), np.argsort(among)
    at = np.empty(len(keys), np.int64)
    at[order] = np.searchsorted(among[their_order], keys[order])  # sorted queries are many times faster
    positions = np.append(their_order, [-1, -1])
    found = positions[at] if other_than is None else positions[at + (positions[at] == other_than)]
    return np.where(among[found] == keys, found, -1)


def pair_equal_keys(keys: Keys, among: Keys) -> Rows:
    """One to one: the k-th occurrence of a key gets the position of its k-th occurrence in `among`, or -1."""
    order, their_order = np.argsort(keys, kind="stable"), np.argsort(among, kind="stable")
    ours, theirs = keys[order], among[their_order]
    at = np.searchsorted(theirs, ours) + np.arange(len(ours)) - np.searchsorted(ours, ours)
    inside = np.minimum(at, len(theirs) - 1)
    partners = np.empty(len(keys), np.int64)
    partners[order] = np.where((at == inside) & (theirs[inside] == ours), their_order[inside], -1)
    return partners


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as numbers or as strings."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # UTC
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        cells = [c.decode(errors="backslashreplace") if isinstance(c, bytes) else c for c in column.to_pylist()]
        return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())


def _hash_column(column: pa.ChunkedArray) -> tuple[Keys, Floats | None, int]:
    """The cells' hashes, their numbers unless most are text, and the column's `ordinal`."""
    if not pa.types.is_string(column.type):
        numbers, _ = as_numbers(column)
        return _hash_numbers(numbers, column), numbers, COUNTER * counts_along(numbers)
    encoded = column.fill_null("").cast(pa.large_string()).combine_chunks().dictionary_encode()
    distinct, codes = pa.chunked_array([encoded.dictionary]), encoded.indices.to_numpy()
    numbers, is_text = as_numbers(distinct)
    hashes = _hash_numbers(numbers, distinct)
    text = _canonical_times(as_text(distinct.filter(pa.array(is_text))))
    hashes[is_text] = _hash_bytes(word.casefold().encode() for word in text.to_pylist())
    for number, word in enumerate(_hash_bytes([b"false", b"true"])):
        numbers = np.where(hashes == word, number, numbers)
        hashes[hashes == word] = _hash_numbers(np.array([float(number)]), distinct)
    numbers = numbers[codes]
    is_number = ~np.isnan(numbers)
    if is_number.sum() >= (is_text[codes] & ~is_number).sum():
        return hashes[codes], numbers, COUNTER * counts_along(numbers)
    if pc.mean(pc.match_substring_regex(text[:200], _DATE)).as_py() > 0.9:
        return hashes[codes], None, DATE
    if len(distinct) > len(column) / 2:
        is_counter = len(text) == len(column) and pc.all(pc.match_substring_regex(text[:200], _SERIAL)).as_py()
    else:
        is_counter = counts_along(codes.astype(float))
    return hashes[codes], None, COUNTER * is_counter


def _canonical_times(text: pa.ChunkedArray) -> pa.Array:
    """ISO times in UTC and without trailing zeros, so that midnight is the plain date. Other text is unchanged."""
    cells = text.combine_chunks()
    is_time = pc.match_substring_regex(cells, _ISO_TIME)
    times = cells.filter(is_time)
    if not len(times):
        return cells
    zoned = pc.match_substring_regex(times, r"(Z|[+-]\d\d(:?\d\d)?)$")
    with contextlib.suppress(pa.ArrowInvalid):
        utc = times.filter(zoned).cast(pa.timestamp("ns", "UTC")).cast(pa.timestamp("ns"))
        times = pc.replace_with_mask(times, zoned, utc.cast(pa.string()))
    times = pc.utf8_replace_slice(times, 10, 11, " ")
    times = pc.replace_substring_regex(times, r"(\.\d*[1-9])0+$|( 00:00(:00)?|:00)?\.0+$", r"\1")
    times = pc.replace_substring_regex(times, r" 00:00(:00)?$|( \d\d:\d\d):00$", r"\2")
    return pc.replace_with_mask(cells, is_time, times)


def _hash_numbers(numbers: Floats, source: pa.ChunkedArray) -> Keys:
    """Hash at float32 precision, which a float32 copy keeps, but never coarser than whole numbers."""
    large = np.flatnonzero((numbers >= _FLOAT32_EXACT) | (numbers <= -_FLOAT32_EXACT))
    with np.errstate(over="ignore"):
        rounded = np.add(numbers.astype(np.float32), 0.0, dtype=np.float64)  # -0 is 0
    rounded[large] = np.rint(numbers[large])
    hashes = _mix(rounded.view(np.uint64) + np.uint64(1))
    long = large[(np.abs(numbers[large]) >= _FLOAT64_EXACT) & np.isfinite(numbers[large])]
    if len(long) and not pa.types.is_floating(source.type):
        digits = [cell.partition(".") for cell in as_text(source.take(long)).to_pylist()]
        lost = [
            (int(whole) - int(number)) % 2**64 if whole.lstrip("+-").isdigit() and not fraction.strip("0") else 0
            for (whole, _, fraction), number in zip(digits, numbers[long].tolist(), strict=True)
        ]
        hashes[long] ^= _mix(np.array(lost, np.uint64))
    hashes[np.isnan(numbers)] = MISSING
    return hashes


def _hash_names(names: Iterable[str]) -> Keys:
    return _hash_bytes(name.strip().casefold().encode() for name in names)


def _hash_name_variants(name: str) -> Keys:
    """So that `Sale Price` is found in `sale_price`, `log_sale_price` and the dummy column `Sale Price_high`."""
    words = re.findall(r"[^\W_]+", name) or [name]
    shortened = [part for cut in range(1, len(words)) for part in (words[:cut], words[cut:])]
    return np.resize(_hash_names(map("".join, [words, *shortened][:_NAME_VARIANT_COUNT])), _NAME_VARIANT_COUNT)


def _hash_bytes(items: Iterable[bytes]) -> Keys:
    digests = b"".join([hashlib.blake2b(item, digest_size=8).digest() for item in items])
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def _mix(keys: Keys) -> Keys:
    """SplitMix64's finaliser. It maps 0 to 0."""
    keys = keys ^ (keys >> np.uint64(30))
    for factor, shift in [(0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)]:
        keys *= np.uint64(factor)
        keys ^= keys >> np.uint64(shift)
    return keys
