"""A column's cells as text or as numbers, the same whichever format the table came in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .number_formats import AmountFormat, infer_format, is_amount, parse_amounts

# Words that stand for a missing number. Among categories they are ordinary values.
NO_NUMBER = r"(?i)^(|\?|-|--|\.|na|n/a|#n/a|nan|null|none)$"
_USUAL_GAPS = ("", "?", "NA", "N/A", "null", "NULL", "None")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_TRIED_CELLS = 100
_AMOUNT_SAMPLE_SIZE = 5000
_DAY = r"^(\d{4}-\d\d-\d\d)"
# Applied in turn, these leave one spelling of a moment: no T, no zeros after the seconds, no midnight.
_TIME_SPELLINGS = (
    (_DAY + r"[T ](\d\d:\d\d:\d\d)(?:\.0*|(\.\d*?[1-9])0*)?(Z|[+-][\d:]+)?$", r"\1 \2\3\4"),
    (_DAY + r"( [\d:.]+)\+00:?00$", r"\1\2Z"),
    (_DAY + r"( [\d:.]+[+-]\d\d):(\d\d)$", r"\1\2\3"),
    (_DAY + r" 00:00:00$", r"\1"),
)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without the spaces around them; null where blank."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def as_numbers(column: pa.ChunkedArray) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as floats, NaN where there is no number, and which of them hold some other text."""
    if is_number_type(column):
        return column.cast(pa.float64(), safe=False).to_numpy(), np.zeros(len(column), bool)
    column = column.cast(pa.string())
    if (floats := _cast(column)) is None:
        floats = _cast(pc.if_else(pc.is_in(column, pa.array(_USUAL_GAPS)), None, column))
    if floats is not None:
        return floats, np.zeros(len(column), bool)
    text, codes = _distinct(column)
    is_number = pc.match_substring_regex(text, _NUMBER)
    other_text = ~np.asarray(pc.or_(is_number, pc.match_substring_regex(text, NO_NUMBER)))
    return np.asarray(pc.if_else(is_number, text, None).cast(pa.float64()))[codes], other_text[codes]


def infer_amount_format(name: str, column: pa.ChunkedArray, decimal: str | None = None) -> AmountFormat | None:
    """The format of a column whose text is mostly amounts in one unit, such as $1,200.50 or 12%; else None."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return None
    sample = column.take(np.arange(0, len(column), len(column) // _AMOUNT_SAMPLE_SIZE + 1))
    text, codes = _distinct(sample.filter(as_numbers(sample)[1]))
    if not len(codes) or is_amount(text)[codes].mean() <= 0.5:
        return None
    return infer_format(name, text.filter(is_amount(text)), decimal)


def as_amounts(
    column: pa.ChunkedArray, amount_format: AmountFormat | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Like `as_numbers`, but text in `amount_format` is a number too."""
    numbers, is_text = as_numbers(column)
    if amount_format is None or not is_text.any():
        return numbers, is_text
    text, codes = _distinct(column)
    amounts = parse_amounts(text, amount_format)[codes]
    return np.where(np.isnan(amounts), numbers, amounts), is_text & np.isnan(amounts)


def as_numbers_or_amounts(column: pa.ChunkedArray) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For callers that need only the order of the values: an ambiguous mark counts as a decimal point."""
    return as_amounts(column, infer_amount_format("", column, decimal="."))


def _cast(text: pa.ChunkedArray) -> NDArray[np.float64] | None:
    try:
        text[:_TRIED_CELLS].cast(pa.float64())  # Arrow is slow to fail: it spells an error out for every cell
        return np.asarray(text.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _distinct(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct cells as text without the spaces around it, and which of them each row has."""
    cells = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    return pc.utf8_trim_whitespace(cells.dictionary), cells.indices.to_numpy()


def as_booleans(column: pa.ChunkedArray) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Like `as_numbers`, for yes and no. None is an answer of its own, and so is other text."""
    text, codes = _distinct(as_text(column))
    yes, no, gap, none = (
        np.asarray(pc.match_substring_regex(text, pattern))
        for pattern in (r"(?i)^(true|yes|1(\.0*)?)$", r"(?i)^(false|no|0(\.0*)?)$", NO_NUMBER, "(?i)^none$")
    )
    return np.where(yes | no, yes, np.nan)[codes], (~(yes | no | gap) | none)[codes]


def has_leading_zeros(column: pa.ChunkedArray, numbers: NDArray[np.float64]) -> bool:
    """Whether these are codes, such as 007: whole numbers, some of them written with a zero in front."""
    if is_number_type(column) or (np.floor(numbers) < numbers).any():
        return False
    text = column.cast(pa.string())
    padded = pc.or_(pc.starts_with(text, "0"), pc.starts_with(text, " "))
    candidates = pc.unique(text.filter(padded))
    return bool(pc.any(pc.match_substring_regex(candidates, r"^\s*0\d+\s*$")).as_py())


def is_number_type(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def is_unreadable(column: pa.ChunkedArray) -> bool:
    kinds = pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    return isinstance(column.type, pa.BaseExtensionType) or any(is_kind(column.type) for is_kind in kinds)


def as_levels(column: pa.ChunkedArray, merge_spellings: bool = False) -> pa.DictionaryArray:
    """The cells as categories, with the empty text where blank. Formats spell some alike: 3.0 is 3 and TRUE is true.

    `merge_spellings` also ignores Unicode's forms, runs of spaces, the decimal mark, and letter case past 2 letters.
    """
    spelt = as_text(column).fill_null("").cast(pa.large_string()).combine_chunks().dictionary_encode()
    levels = pc.replace_substring_regex(spelt.dictionary, r"^(-?\d+)\.0*$", r"\1")
    levels = pc.if_else(pc.match_substring_regex(levels, "(?i)^(true|false)$"), pc.utf8_lower(levels), levels)
    for pattern, shorter in _TIME_SPELLINGS:
        levels = pc.replace_substring_regex(levels, pattern, shorter)
    if merge_spellings:
        levels = pc.replace_substring_regex(pc.utf8_normalize(levels, "NFKD"), r"\s+", " ")
        levels = pc.if_else(pc.greater(pc.utf8_length(levels), 2), pc.utf8_lower(levels), levels)
        levels = pc.replace_substring_regex(levels, r"^(-?\d+),0$", r"\1")
        levels = pc.replace_substring_regex(levels, r"^(-?\d+),(\d+)$", r"\1.\2")
    merged = levels.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(spelt.indices), merged.dictionary)


def as_plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of text as numbers, if all its cells are and no code, such as 007, would change.

    Amounts stay text, so that the ledger recognises the rows of an export.
    """
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    numbers, is_text = as_numbers(column)
    is_code = pc.any(pc.match_substring_regex(column, r"^\s*(0\d|[+-]?\d{16,}\s*$)")).as_py()
    if is_text.any() or is_code or np.isnan(numbers).all():
        return column
    typed = pa.chunked_array([pa.array(numbers, from_pandas=True)])
    is_whole = not pc.any(pc.match_substring_regex(column.filter(typed.is_valid()), r"[^\d\s+-]")).as_py()
    return typed.cast(pa.int64()) if is_whole else typed
