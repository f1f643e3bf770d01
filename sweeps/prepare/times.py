"""The column of data.time, as the order of its rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..records import Array
from .dates import ambiguous, is_date_type, readings
from .values import as_numbers, as_text


def time_order(name: str, column: pa.ChunkedArray, time_format: str | None, day_first: bool | None = None) -> Array:
    """Each row's place among the distinct times, from 0; -1 where it has none."""
    numbers, is_text = as_numbers(column)
    present = np.isfinite(numbers) | is_text
    order = np.full(len(column), -1)
    if is_date_type(column) or pa.types.is_integer(column.type):
        order[present] = _ranks(column.filter(present))
    elif is_text.any() or time_format:
        cells = as_text(column).filter(present).combine_chunks().dictionary_encode()
        codes = cells.indices.to_numpy()
        rows = np.flatnonzero(present)[np.unique(codes, return_index=True)[1]]
        order[present] = _order_of_text(name, cells.dictionary, rows, time_format, day_first)[codes]
    else:
        order[present] = _ranks(pa.array(numbers[present]))
    return order


def _ranks(moments: pa.Array) -> Array:
    return np.asarray(pc.rank(moments, tiebreaker="dense"), np.int64) - 1


def _order_of_text(name: str, text: pa.Array, rows: Array, time_format: str | None, day_first: bool | None) -> Array:
    for zone in (None, "UTC") if time_format is None else ():
        try:
            return _ranks(text.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
    both = [seconds for first, seconds in readings(text, time_format).items() if day_first in (None, first)]
    orders = [_ranks(pa.array(seconds)) for seconds in both if not np.isnan(seconds).any()]
    if not orders:
        first = int(min(map(np.isnan, both), key=np.sum).argmax())
        raise InputError(
            f"data.time={name}: data row {rows[first] + 1} has {text[first].as_py()[:60]!r}, which cannot be read as a "
            "date like the others. Correct the cell, or say how the dates are written, as in "
            "'data.time_format=%d.%m.%Y %H:%M'"
        )
    if not np.array_equal(orders[0], orders[-1]):
        first = int(np.argmax(orders[0] != orders[-1]))
        raise ambiguous(f"data.time={name}: data row {rows[first] + 1} has", text[first].as_py())
    return orders[0]
