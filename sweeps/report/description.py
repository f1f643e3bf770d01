"""A table's columns, described in a line each."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..prepare.values import as_amounts, as_text, infer_amount_format, is_number_type, is_unreadable
from .text import Stored, aligned, count, number

_COMMONEST = 3
_STATISTICS = ("min", "median", "max", "mean", "std")


def describe(table: pa.Table, source: str) -> dict[str, Any]:
    return {
        "source": source,
        "rows": len(table),
        "columns": {name: _column(table[name]) for name in table.column_names},
    }


def description_text(described: Stored) -> str:
    rows = [["column", "missing", "distinct", "values"]]
    for name, column in described["columns"].items():
        distinct = f"{column['distinct']:,}" if "distinct" in column else ""
        rows.append([_short(name, 40), f"{column['missing']:,}", distinct, _values(column)])
    return "\n".join([f"{count(described['rows'], 'development row')} of {described['source']}", "", *aligned(rows)])


def _short(text: str, most: int) -> str:
    return " ".join((text if len(text) <= most else text[: most - 3] + "...").splitlines())


def _values(column: Stored) -> str:
    if "commonest" in column:
        shown = ", ".join(f"{_short(value, 24)} ({rows:,})" for value, rows in column["commonest"].items())
        return f"{shown}, ..." if column["distinct"] > _COMMONEST else shown
    if "mean" not in column:
        return str(column.get("type", ""))
    low, median, high, mean, spread = (
        f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else number(value)
        for value in map(column.__getitem__, _STATISTICS)
    )
    return f"{low} to {high}, median {median}, mean {mean} ± {spread}"


def _column(column: pa.ChunkedArray) -> dict[str, Any]:
    if is_unreadable(column):
        return {"missing": column.null_count, "type": str(column.type)}
    amount_format = None
    with suppress(InputError):  # ambiguous amounts are described as text
        amount_format = infer_amount_format("", column)
    if is_number_type(column) or (amount_format and not as_amounts(column, amount_format)[1].any()):
        values = (cells := as_amounts(column, amount_format)[0])[np.isfinite(cells)]
        with np.errstate(over="ignore", invalid="ignore"):
            statistics = [*np.quantile(values, [0, 0.5, 1]), values.mean(), values.std()] if len(values) else []
        counted = {"missing": int(np.isnan(cells).sum()), "distinct": len(np.unique(values))}
        return counted | dict(zip(_STATISTICS, map(float, statistics), strict=False))
    text = as_text(column)
    counts = pc.value_counts(text.drop_null())
    commonest = counts.take(pc.array_sort_indices(counts.field("counts"), "descending")[:_COMMONEST]).to_pylist()
    return {
        "missing": text.null_count,
        "distinct": len(counts),
        "commonest": {each["values"]: each["counts"] for each in commonest},
    }
