"""Any table in memory as an Arrow table of plain types, with clean names."""

import sys
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from .reading import notes_of, with_notes
from .values import as_text, is_unreadable


def is_pandas(table: Any) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def as_table(table: Any, name: str) -> pa.Table:
    if is_pandas(table):
        table = _from_pandas(table)
    elif not isinstance(table, pa.Table):
        try:
            table = pa.table(table.collect() if type(table).__name__ == "LazyFrame" else table)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise InputError(
                f"{name} is a {type(table).__name__} that cannot be read as a table ({str(error).splitlines()[0]}). "
                "Give a pandas, Polars or Arrow table, a dict of columns, or a path."
            ) from error
    names = [each.strip() for each in table.column_names]
    kept = [
        place
        for place, (each, column) in enumerate(zip(names, table.columns, strict=True))
        if not each.startswith("__index_level_") and (each or not _is_empty(_plain(column)))
    ]
    names = [names[place] or f"column {place + 1}" for place in kept]
    for each, times in Counter(names).items():
        if times > 1:
            raise InputError(
                f"{name} has {times} columns named '{each}'. Rename all but one; "
                "if that line is not the header, set data.skip_rows or add one."
            )
    return with_notes(pa.table([_plain(table.column(place)) for place in kept], names), **notes_of(table))


def _is_empty(column: pa.ChunkedArray) -> bool:
    return not is_unreadable(column) and bool(as_text(column).null_count == len(column))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        values = [_plain(pa.chunked_array([chunk.dictionary])).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array([chunk for part in values for chunk in part.chunks], None if values else pa.string())
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    if pa.types.is_duration(column.type):  # in seconds, whichever unit it was stored in
        return pa.chunked_array([column.to_numpy() / np.timedelta64(1, "s")], pa.float64())
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.large_binary())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def _from_pandas(frame: Any) -> pa.Table:
    """An index with a name is a column too."""
    named = [level for level in frame.index.names if level is not None and level not in frame.columns]
    columns = [(level, frame.index.get_level_values(level).to_series()) for level in named] + list(frame.items())
    return pa.table([_from_series(series) for _, series in columns], [str(name) for name, _ in columns])


def _from_series(series: Any) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
        if not isinstance(column.type, pa.BaseExtensionType) and not (
            pa.types.is_dictionary(column.type) and isinstance(column.type.value_type, pa.BaseExtensionType)
        ):
            return column
    except pa.ArrowException, TypeError, OverflowError:
        pass  # such as numbers with a '?' among them
    return pa.array(list(map(str, series)), pa.string(), mask=series.isna().to_numpy())
