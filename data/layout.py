"""Where a delimited file's header is and what parts its cells, found from its first lines."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sweeps.errors import InputError
from sweeps.prepare.reading import Reading, folded

HEAD_ROWS = 200
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above: int
    names: list[str]
    merit: tuple[float, ...]


def find_layout(head: str, path: str, reading: Reading) -> Layout:
    given = {"\\t": "\t", "tab": "\t"}.get(reading.delimiter or "", reading.delimiter)
    if "\0" in head.partition("\n")[0]:
        raise InputError(
            f"{path} is not text in this encoding. If it is UTF-16, set data.encoding=utf-16-le; if it is no CSV "
            "file, give it the ending of its kind, such as .parquet or .xlsx."
        )
    layouts = [layout for delimiter in given or _DELIMITERS if (layout := _layout(head, delimiter, reading))]
    if not layouts:
        raise InputError(f"{path} is empty. It needs a line of column names, then the rows.")
    return max(layouts, key=lambda layout: layout.merit)


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _rows(head: str, delimiter: str, skipped: int) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, each with the number of lines above it."""
    reader, rows, above = csv.reader(islice(io.StringIO(head, newline=""), skipped, None), delimiter=delimiter), [], 0
    with suppress(csv.Error):  # a very long cell
        for cells in reader:
            rows += [(skipped + above, cells)] if any(cell.strip(_DELIMITERS + " ") for cell in cells) else []
            above = reader.line_num
            if len(rows) == HEAD_ROWS:
                break
    return rows


def _layout(head: str, delimiter: str, reading: Reading) -> Layout | None:
    if not (rows := _rows(head, delimiter, reading.skip_rows or 0)):
        return None
    expected = [len(reading.roles.keys() & map(folded, cells)) for _, cells in rows]
    place = 0 if reading.skip_rows is not None else _header([cells for _, cells in rows], expected)
    above, names = rows[place]
    agreeing = sum(len(cells) == len(names) for _, cells in rows[place:]) / len(rows)
    return Layout(delimiter, above, names, (expected[place], len(names) > 1, agreeing, len(names)))


def _header(rows: list[list[str]], expected: list[int]) -> int:
    """A title fills few of the table's columns. Of the other rows, the first that has most of the expected names."""
    widths = Counter(map(_filled, rows[len(rows) // 2 :]))
    usual = max(widths, key=lambda width: (widths[width], width))
    full = [place for place, cells in enumerate(rows) if _filled(cells) > usual / 2]
    if any(expected[place] for place in full):
        return max(full, key=lambda place: (expected[place], len(rows[place]) == len(rows[-1])))
    return full[0]
