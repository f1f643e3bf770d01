"""What kind each column is, decided on the development rows."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..records import Array
from .columns import MAX_LEVEL_COUNT, Columns, not_a_number
from .dates import LOOKS_LIKE_A_DATE, Dates, is_date_type
from .number_formats import AmountFormat
from .threads import in_threads
from .values import (
    NO_NUMBER,
    as_amounts,
    as_booleans,
    as_levels,
    as_numbers,
    as_text,
    has_leading_zeros,
    infer_amount_format,
    is_unreadable,
)

# In a column with more levels than this, those that only one row has count as unknown.
_FEW_LEVELS = 32
# Where this share of a column's filled cells are numbers or dates, the rest are slips and not categories.
_MOSTLY = 0.9
_SAMPLE_CELLS = 2000
_LEAST_ID_ROWS = 10
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|uuid|guid)$|[a-z](Id|ID)$")
_ID, _FREE_TEXT = "an id or a row number", "free text"
# Each form, how many distinct values it takes to rule out categories such as "36 months", and what to do.
_FORMATTED_NUMBERS = (
    (r"^(\x{2212}[\d.,]+|\([\d.,]+\)|[\d.,]+-)$", 20, "Write negative numbers with a plain minus sign in front."),
    (
        r"^[+-]?\d[\d.,]*,[\d.]*\d$|^[+-]?\d{1,3}(['\p{Zs}]\d{3})+([.,]\d+)?$",
        1,
        "For a decimal comma set data.decimal=, and for separated thousands data.thousands=, (or another mark).",
    ),
    (
        r"^[(+-]?(\p{Sc}\p{Zs}?-?[\d.,]+|[\d.,]+(\p{Zs}?[\p{Sc}%]|\p{Zs}[\p{L}°²³/]{1,6}))\)?$",
        20,
        "Convert the column to one unit and save it without its unit, or add it to data.drop.",
    ),
)


@dataclass(frozen=True)
class Hints:
    """What the user has said of the columns, and what else is known of them."""

    kinds: Mapping[str, str] = field(default_factory=dict)  # categorical, numeric or dates
    day_first: bool | None = None
    time_format: str | None = None
    kept: Collection[str] = ()  # numbers that are inputs even if they are constant or count the rows
    source_rows: int = 0
    decimal: str | None = None  # for amounts whose own cells do not decide


@dataclass(frozen=True)
class _Kind:
    is_number: bool = False
    is_boolean: bool = False
    has_gaps: bool = False
    levels: int = 0
    dates: dict[str, Any] | None = None
    left_out: str | None = None
    amount_format: AmountFormat | None = None


_EMPTY = _Kind(left_out="the same in every row")


def is_mostly_numbers(values: Array, is_text: Array) -> bool:
    filled = int(np.sum(~np.isnan(values) | is_text))
    return filled > 0 and bool(is_text.sum() <= (1 - _MOSTLY) * filled)


def refuse_formatted_numbers(name: str, column: pa.ChunkedArray, is_text: Array, rows: Array, otherwise: str) -> None:
    """Numbers with commas or units in them would otherwise pass for categories, or for free text."""
    distinct = pc.unique(as_text(column.filter(is_text)))[:_SAMPLE_CELLS] if is_text.any() else []
    for pattern, least_distinct, remedy in _FORMATTED_NUMBERS:
        if len(distinct) >= least_distinct and np.mean(pc.match_substring_regex(distinct, pattern)) > _MOSTLY:
            raise not_a_number(name, column, is_text, rows, f"{remedy} {otherwise}")


def infer_columns(development: pa.Table, rows: Array, features: Iterable[str], hints: Hints) -> Columns:
    """`rows` are the development rows' places in the source, for messages."""
    names = list(features)
    found = in_threads(lambda name: _kind(name, development[name], rows, hints), names, len(rows))
    kinds = dict(zip(names, found, strict=True))
    return Columns(
        numeric=tuple(name for name in names if kinds[name].is_number),
        gappy=tuple(name for name in names if kinds[name].has_gaps),
        categorical={name: kind.levels for name, kind in kinds.items() if kind.levels},
        left_out={name: kind.left_out for name, kind in kinds.items() if kind.left_out},
        merge_spellings=True,
        booleans=tuple(name for name in names if kinds[name].is_boolean),
        dates={name: kind.dates for name, kind in kinds.items() if kind.dates},
        lenient=tuple(name for name in names if hints.kinds.get(name) in ("numeric", "dates")),
        extrapolates=True,
        has_target_means=True,
        amounts={name: kind.amount_format for name, kind in kinds.items() if kind.amount_format},
    )


def _kind(name: str, column: pa.ChunkedArray, rows: Array, hints: Hints) -> _Kind:
    if is_unreadable(column):
        return _Kind(left_out="neither numbers nor text")
    said = hints.kinds.get(name)
    if said == "categorical":
        return _of_categories(column, is_said=True)
    if said == "dates" or (said is None and is_date_type(column)):
        return _of_dates(name, column, rows, hints)
    values, is_text = as_numbers(column)
    if said is None and is_text.any():
        flags, is_other = as_booleans(column)
        if not is_other.any():
            return _of_numbers(name, flags, hints, is_boolean=True)
        if _looks_like_dates(column):
            return _of_dates(name, column, rows, hints)
    if is_text.any() and (amount_format := infer_amount_format(name, column, hints.decimal)):
        kind = _infer_numeric_kind(
            name, column, *as_amounts(column, amount_format), rows, replace(hints, source_rows=0)
        )
        return replace(kind, amount_format=amount_format) if kind.is_number else kind
    return _infer_numeric_kind(name, column, values, is_text, rows, hints)


def _infer_numeric_kind(
    name: str, column: pa.ChunkedArray, values: Array, is_text: Array, rows: Array, hints: Hints
) -> _Kind:
    """Numbers, or categories if too few cells have `values`."""
    said = hints.kinds.get(name)
    otherwise = f"If the column holds categories, add it to data.categorical: 'data.categorical=[{name}]'."
    if not (said and np.sum(~np.isnan(values)) > is_text.sum()):
        refuse_formatted_numbers(name, column, is_text, rows, otherwise)
    if said:
        if np.isnan(values).all():
            raise InputError(f"data.numeric has '{name}', but no development row has a number there. Take it out.")
        return _Kind(is_number=True, has_gaps=bool(np.isnan(values).any()))
    if not (is_mostly_numbers(values, is_text) or _has_many_fractions(values)) or has_leading_zeros(column, values):
        return _of_categories(column, is_said=False) if is_text.any() or np.isfinite(values).any() else _EMPTY
    if is_text.any():
        remedy = f"Correct the cell or empty it; with 'data.numeric=[{name}]' such text counts as missing."
        raise not_a_number(name, column, is_text, rows, f"{remedy} {otherwise}")
    return _of_numbers(name, values, hints)


def _has_many_fractions(values: Array) -> bool:
    """Such a column holds measurements, however much text lies among them."""
    fractions = values[np.floor(values) < values]
    return len(fractions) > len(values) / 4 and len(np.unique(fractions[:_SAMPLE_CELLS])) >= _FEW_LEVELS


def _of_numbers(name: str, values: Array, hints: Hints, is_boolean: bool = False) -> _Kind:
    has_gaps = bool(np.isnan(values).any())
    if name not in hints.kept and not has_gaps:
        if (values == values[0]).all():
            return _EMPTY
        if _is_id(name, values, hints.source_rows):
            return _Kind(left_out=_ID)
    return _Kind(is_number=True, is_boolean=is_boolean, has_gaps=has_gaps)


def _is_id(name: str, values: Array, source_rows: int) -> bool:
    """Whole numbers without a repeat, that are called an id or are the rows' numbers in some order."""
    if len(values) < _LEAST_ID_ROWS or not (_ID_NAME.search(name) or 0 <= values.min() <= values.max() <= source_rows):
        return False
    head = values[:_SAMPLE_CELLS]
    is_likely = len(np.unique(head)) == len(head) and (values == np.rint(values)).all()
    return bool(is_likely and np.diff(np.sort(values)).all())


def _looks_like_dates(column: pa.ChunkedArray) -> bool:
    text = as_text(column).drop_null()
    text = text.take(np.arange(0, len(text), len(text) // _SAMPLE_CELLS + 1))
    text = text.filter(pc.invert(pc.match_substring_regex(text, NO_NUMBER)))
    return bool(np.mean(pc.match_substring_regex(text, LOOKS_LIKE_A_DATE)) >= _MOSTLY)


def _of_dates(name: str, column: pa.ChunkedArray, rows: Array, hints: Hints) -> _Kind:
    dates, is_said = Dates.of(name, column, rows, hints.day_first, hints.time_format), name in hints.kinds
    if not is_said and dates.is_text.any() and np.isnan(dates.seconds).all():  # codes, such as 40-50-60
        return _of_categories(column, is_said=False)
    if dates.is_text.any() and (not is_said or np.isnan(dates.seconds).all()):
        remedy = (
            "Correct the cell or empty it, or say how the dates are written, as in 'data.time_format=%d.%m.%Y %H:%M'. "
            f"With 'data.dates=[{name}]' other text counts as missing, and 'data.categorical=[{name}]' reads no dates."
        )
        raise not_a_number(name, column, dates.is_text, rows, remedy, kind="dates")
    if len(np.unique(dates.seconds)) == 1:
        return _EMPTY
    how = {
        "day_first": dates.day_first,
        "time_format": hints.time_format,
        "last_year": dates.last_year,
        "has_clock": dates.has_clock,
    }
    return _Kind(has_gaps=bool(np.isnan(dates.seconds).any()), dates=how)


def _of_categories(column: pa.ChunkedArray, is_said: bool) -> _Kind:
    levels = as_levels(column, merge_spellings=True)
    counts = np.bincount(levels.indices.to_numpy())
    if len(counts) == 1:
        return _EMPTY
    lone = int(np.sum(counts == 1))
    if not is_said and lone > len(column) / 2:
        words = np.mean(pc.count_substring_regex(levels.dictionary[:_SAMPLE_CELLS], r"\S+"))
        if lone > _MOSTLY * len(column) or words >= 5:
            return _Kind(left_out=_FREE_TEXT if words >= 2 else _ID)
    return _Kind(levels=min(max(len(counts) - lone, min(len(counts), _FEW_LEVELS)), MAX_LEVEL_COUNT))
