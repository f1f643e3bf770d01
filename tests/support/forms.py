"""One table, saved in the ways that people save it."""

import csv
import datetime
import gzip
import io
import json
from dataclasses import dataclass

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Habits:
    delimiter: str = ","
    decimal: str = "."
    thousands: str = ""
    encoding: str = "utf-8"
    line_end: str = "\n"
    gap: str = ""
    pad: str = ""
    dates: str = "%Y-%m-%d %H:%M"
    booleans: tuple = ("false", "true")
    title: bool = False
    margins: bool = False  # empty rows, and empty columns on both sides

    def cell(self, value, is_number):
        if value is None:
            return self.gap if is_number else ""
        if isinstance(value, bool):
            return self.booleans[value]
        if isinstance(value, datetime.datetime):
            return value.strftime(self.dates)
        return f"{value:,}".translate({ord(","): self.thousands, ord("."): self.decimal}) if is_number else value

    def rows(self, table, cell):
        numbers = [pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in table.schema.types]
        rows = [table.column_names, *(list(map(cell, row.values(), numbers)) for row in table.to_pylist())]
        if self.margins:
            rows = [["", *row, ""] for row in rows]
            rows = [*rows[:3], [""] * len(rows[0]), *rows[3:], [""] * len(rows[0])]
        return [["Sales, as of May"], [], *rows] if self.title else rows

    def text(self, table):
        rows = ([self.pad + cell + self.pad for cell in row] for row in self.rows(table, self.cell))
        csv.writer(text := io.StringIO(), delimiter=self.delimiter, lineterminator=self.line_end).writerows(rows)
        return text.getvalue().encode(self.encoding)


def save_as(table, path, **habits):
    habits, ending = Habits(**habits), path.suffix
    if ending == ".parquet":
        pq.write_table(table, path)
    elif ending == ".parts":
        path.mkdir()
        for number, start in enumerate(range(0, len(table), 40)):
            pq.write_table(table.slice(start, 40), path / f"part-{number:03}.parquet")
        (path / "_SUCCESS").touch()
    elif ending in (".arrow", ".arrows"):
        with (pa.ipc.new_file if ending == ".arrow" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table)
    elif ending == ".jsonl":
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))
    elif ending == ".json":
        path.write_text(json.dumps(table.to_pylist(), default=str, indent=2))
    elif ending == ".xlsx":
        book = openpyxl.Workbook()
        for row in habits.rows(table, lambda value, is_number: value):
            book.active.append(row)
        book.save(path)
    else:
        path.write_bytes((gzip.compress if ending == ".gz" else bytes)(habits.text(table)))
    return path
