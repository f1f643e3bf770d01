"""A workbook's sheet. It is read as the CSV file that it would be saved as, so that titles and gaps are met alike."""

import csv
import io
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sweeps.errors import InputError, suggest
from sweeps.prepare.limits import refuse_too_large
from sweeps.prepare.reading import Reading, folded, with_notes

from .delimited import read_delimited
from .layout import HEAD_ROWS
from .stored import StoredFile

_PACKING = 4  # a workbook's cells take at least this many times its size


def read_sheet(file: StoredFile, reading: Reading) -> pa.Table:
    import python_calamine as calamine

    refuse_too_large(file.path, 0, 1, _PACKING * file.size, reading.memory_gb)
    try:
        with file.open() as content:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content.read()))
        shown = [each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            shown = [name for name in book.sheet_names if folded(name) == folded(reading.sheet)]
            if not shown:
                raise InputError(
                    f"data.sheet={reading.sheet}: no such sheet. {suggest(reading.sheet, book.sheet_names)}"
                )
        merges = not file.name.lower().endswith(".ods")  # calamine cannot read that format's merged cells
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in shown]
        sheet = _only_table(sheets, file.path, reading)
        refuse_too_large(file.path, sheet.height, sheet.width, 0, reading.memory_gb)
        text = io.StringIO()
        csv.writer(text).writerows(
            [_as_typed(cell, reading.given_decimal or ".") for cell in row] for row in _rows(sheet)
        )
    except calamine.CalamineError as error:
        raise InputError(f"{file.path} cannot be read ({error}). Save it again, without a password.") from error
    options = replace(reading, delimiter=",", encoding="utf-8", quotes=True)
    return with_notes(read_delimited(replace(file, content=text.getvalue().encode()), options), sheet=sheet.name)


def _only_table(sheets: list[Any], path: str, reading: Reading) -> Any:
    """Of several, the one that has most of the expected columns."""
    filled = [sheet for sheet in sheets if sheet.height > 1] or sheets[:1]
    rows = [sheet.to_python(nrows=HEAD_ROWS) for sheet in filled]
    fits = [max((len(reading.roles.keys() & map(folded, map(str, row))) for row in head), default=0) for head in rows]
    best = [sheet for sheet, fit in zip(filled, fits, strict=True) if fit == max(fits)]
    if len(best) != 1:
        names = [sheet.name for sheet in filled]
        raise InputError(f"{path} has several sheets. Name the table's with data.sheet=NAME. {suggest('', names)}")
    return best[0]


def _rows(sheet: Any) -> list[list[Any]]:
    """A cell that is merged downwards holds for each of its rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _as_typed(cell: Any, decimal: str) -> Any:
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() and abs(cell) < 1e16 else repr(cell).replace(".", decimal)
