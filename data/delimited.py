"""CSV and its kin. A column stays text unless floats say all that it says: types are decided on development rows."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sweeps.errors import InputError
from sweeps.prepare.limits import refuse_too_large
from sweeps.prepare.number_formats import Style, with_plain_signs
from sweeps.prepare.reading import Reading, with_notes
from sweeps.prepare.threads import ahead, in_threads
from sweeps.prepare.values import as_numbers, has_leading_zeros
from sweeps.report.text import count

from .layout import Layout, find_layout
from .number_styles import find_style, holds_numbers
from .slips import repeated_header, swallowing_cell
from .stored import HEAD_BYTES, StoredFile

# Arrow parses small blocks several times as fast, but no row may be longer than one. They are converted in larger ones.
_PARSED_BYTES, _BLOCK_BYTES = 2**21, 2**23
_FLOAT_EXACT = 2.0**53


def read_delimited(file: StoredFile, reading: Reading) -> pa.Table:
    encoding = file.get_encoding(reading)
    with file.text(encoding) as text:
        layout = find_layout(text.read(HEAD_BYTES).removeprefix("\ufeff"), file.path, reading)
        refuse_too_large(file.path, 0, len(layout.names), 0, reading.memory_gb)
        rows = _Rows(file, encoding, layout, reading)
        while (table := rows.read()) is None:
            pass
    style = rows.style
    notes = {"decimal": style.decimal} if "," in style.decimal + style.thousands else {}
    return with_notes(table, encoding=encoding, delimiter=layout.delimiter, lines_above=layout.lines_above, **notes)


class _Rows:
    def __init__(self, file: StoredFile, encoding: str, layout: Layout, reading: Reading) -> None:
        self._file, self._encoding, self._layout, self._reading = file, encoding, layout, reading
        self._roles = [reading.role(name) if name.strip() else "text" for name in layout.names]
        self._as_text = {place for place, role in enumerate(self._roles) if role in ("label", "text")}
        self._numeric: dict[int, bool] = {}

    def read(self) -> pa.Table | None:
        """None if a column of numbers had text further down. The next reading keeps it as text."""
        with closing(self._batches()) as batches:
            first = next(batches)
            names, head = [column[0].as_py().removeprefix("\ufeff") for column in first.columns], first.slice(1)
            self.style: Style = find_style(
                list(zip(names, head.columns, strict=True)), self._layout.delimiter, self._file.path, self._reading
            )
            parts, rows, filled, size, read = [], 0, 0, 0, 0
            for batch in chain([head], batches):
                parts.append(in_threads(lambda p: self._converted(*p), enumerate(batch.columns), len(batch)))
                self._refuse_slips(batch, parts[-1], names, rows)
                filled = rows + last if (last := _rows_before_empty_ones(batch)) else filled
                rows, size = rows + len(batch), size + sum(column.nbytes for column in parts[-1])
                read += batch.nbytes - 3 * len(batch) * len(names)  # a delimiter in place of each cell's offset
                whole = max(1, self._file.size / read) if read > _PARSED_BYTES else 1
                refuse_too_large(self._file.path, rows * whole, len(names), size * whole, self._reading.memory_gb)
        if len(batch):
            self._refuse_open_quote(batch.columns[-1][-1].as_py(), rows)
        columns = list(zip(*parts, strict=True))
        if any(chunks[0].type != chunks[-1].type for chunks in columns):
            return None
        return pa.table([pa.chunked_array(chunks) for chunks in columns], names).slice(0, filled)

    def _refuse_slips(self, batch: pa.RecordBatch, converted: list[pa.Array], names: list[str], before: int) -> None:
        if (row := repeated_header(batch, names)) >= 0:
            raise InputError(
                f"{self._file.path}, data row {before + row + 1}: the header comes again. Remove the line."
            )
        for name, cells in zip(names, converted, strict=True) if self._reading.quotes is None else ():
            if cells.type == pa.string() and (row := swallowing_cell(cells, self._layout.delimiter, len(names))) >= 0:
                raise InputError(
                    f"{self._file.path}, data row {before + row + 1}: a quote in column '{name}' seems to run on over "
                    f"the next rows: {cells[row].as_py()[:60]!r}. Mend the cell. If quotes in this file are ordinary "
                    "characters, set data.quotes=false; if the cell is meant so, data.quotes=true."
                )

    def _converted(self, place: int, cells: pa.Array) -> pa.Array:
        style = self.style
        if style.is_given:
            cells = style.plain(cells)
        elif self._roles[place] == "label":
            return cells
        elif style.decimal == "." and (floats := self._as_floats(place, cells)) is not None:
            return floats
        elif self._holds_numbers(place, cells):
            cells = style.plain(with_plain_signs(cells))
        if (floats := self._as_floats(place, cells)) is None:
            self._as_text.add(place)
        return cells if floats is None else floats

    def _holds_numbers(self, place: int, cells: pa.Array) -> bool:
        self._numeric[place] = self._numeric.get(place, True) and holds_numbers(cells)
        return self._numeric[place]

    def _as_floats(self, place: int, cells: pa.Array) -> pa.Array | None:
        if place in self._as_text:
            return None
        numbers, is_text = as_numbers(column := pa.chunked_array([cells]))
        size = np.abs(numbers)
        if is_text.any() or ((size >= _FLOAT_EXACT) & (size < np.inf)).any() or has_leading_zeros(column, numbers):
            return None
        return pa.array(numbers)

    def _batches(self) -> Generator[pa.RecordBatch]:
        """The header is the first row."""
        layout, ragged = self._layout, list[pyarrow.csv.InvalidRow]()
        numbered = [str(place) for place in range(len(layout.names))]

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(layout.delimiter + " \t\x1a"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            with self._file.open() as content:
                blocks = pyarrow.csv.open_csv(
                    content,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=min(_BLOCK_BYTES, max(_PARSED_BYTES, 2**10 * len(numbered))),
                        skip_rows=layout.lines_above,
                        column_names=numbered,
                        encoding=self._encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=layout.delimiter,
                        quote_char=self._reading.quotes is not False and '"',
                        newlines_in_values=True,
                        ignore_empty_lines=len(numbered) > 1,
                        invalid_row_handler=on_ragged,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
                )
                yield from ahead(_joined(blocks))
        except pa.ArrowInvalid as error:
            start = ragged[0].text.splitlines(keepends=True)[0] if ragged else None
            line = self._line_of(start)  # which also meets any bytes that are not of the encoding
            if not ragged and "straddl" in str(error):
                raise InputError(
                    f"{self._file.path} has a row of over {_PARSED_BYTES // 2**20} MB, or an unclosed quote. "
                    "Mend it, or save the table as Parquet."
                ) from error
            if not ragged:
                raise
            raise InputError(
                f"{self._file.path}, line {line}: {count(ragged[0].actual_columns, 'cell')} where the header has "
                f"{len(numbered)}: {ragged[0].text[:80]!r}. Mend or remove the line. If the header is not on line "
                f"{layout.lines_above + 1}, set data.skip_rows; if the cells are not parted by {layout.delimiter!r}, "
                "set data.delimiter."
            ) from error

    def _line_of(self, start: str | None) -> int | None:
        with self._file.text(self._encoding) as text:
            lines = ((n, line) for n, line in enumerate(text, 1) if n > self._layout.lines_above + 1)
            return next((n for n, line in lines if start and line.rstrip("\r\n") == start.rstrip("\r\n")), None)

    def _refuse_open_quote(self, last_cell: str, row: int) -> None:
        """A quote that is never closed takes the rest of the file for one cell, which Arrow accepts."""
        if "\n" in last_cell.strip():
            with self._file.text(self._encoding) as text:
                if not deque(filter(str.strip, text), maxlen=1)[0].rstrip().endswith('"'):
                    raise InputError(
                        f"{self._file.path}, data row {row}: a quote is never closed: {last_cell[:40]!r}. Mend it, "
                        "or set data.quotes=false if quotes in this file are ordinary characters."
                    )


def _joined(blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    for block in blocks:
        held.append(block)
        if sum(each.get_total_buffer_size() for each in held) >= _BLOCK_BYTES:
            yield pa.concat_batches(held)
            held = []
    if held:
        yield pa.concat_batches(held)


def _rows_before_empty_ones(batch: pa.RecordBatch) -> int:
    """Empty rows further up stay, so that every row keeps its place."""
    rows = 0
    for column in batch.columns:
        if rows < len(batch):
            filled = pc.indices_nonzero(pc.not_equal(pc.utf8_trim_whitespace(column[rows:]), ""))
            rows += filled[-1].as_py() + 1 if len(filled) else 0
    return rows
