"""JSON Lines, or one JSON list of records.

Arrow's reader is faster, but refuses a '?' among numbers, rounds long ids and takes some text for dates.
"""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from sweeps.errors import InputError
from sweeps.prepare.limits import refuse_too_large
from sweeps.prepare.reading import Reading

from .stored import StoredFile

_BATCH_ROWS = 10_000
# Numbers stay as they were typed, as in a CSV file.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def read_json_lines(file: StoredFile, reading: Reading) -> pa.Table:
    parts, rows, size = [], 0, 0
    with file.text(file.get_encoding(reading)) as text:
        records = _records(text, file, reading)
        while batch := list(islice(records, _BATCH_ROWS)):
            names = dict.fromkeys(chain.from_iterable(batch))
            parts.append(pa.table({name: _column([record.get(name) for record in batch]) for name in names}))
            rows, size = rows + len(batch), size + parts[-1].nbytes
            whole = max(1, file.size / (size + len(batch) * len(parts) * sum(len(name) + 6 for name in names) + 1))
            refuse_too_large(file.path, rows * whole, len(names), size * whole, reading.memory_gb)
    if not parts:
        raise InputError(f"{file.path} is empty. It needs a JSON object on each line.")
    if rows == 1 and all(kind == pa.binary() for kind in parts[0].schema.types):
        raise InputError(f"{file.path} is one object of columns. Save it by rows: in pandas, with orient='records'.")
    nested = {field.name for part in parts for field in part.schema if field.type == pa.binary()}
    parts = [
        part.cast(pa.schema((f.name, pa.binary()) if f.name in nested else f for f in part.schema)) for part in parts
    ]
    return pa.concat_tables(parts, promote_options="default")


def _records(text: Any, file: StoredFile, reading: Reading) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(text, 1):
        if not (line := line.removeprefix("\ufeff")).strip():
            continue
        if is_list := line.lstrip().startswith("["):
            refuse_too_large(file.path, 0, 1, 2 * file.size, reading.memory_gb)
            line += text.read()
        try:
            found = _decode(line if is_list else line.rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{file.path}, line {number + error.lineno - 1}: this is not JSON ({error.msg}). Mend the line. "
                "The file needs an object on each line, or one list of objects."
            ) from error
        for record in found if is_list else [found]:
            if not isinstance(record, dict):
                raise InputError(f'{file.path}, line {number}: each row must be an object, as in {{"size": 3}}.')
            yield record


def _column(cells: list[Any]) -> pa.Array:
    """Text, or bytes where it has lists or records, which no model takes."""
    try:
        return pa.array(cells, pa.string())
    except pa.ArrowTypeError:
        spelt = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
        return pa.array(spelt, pa.binary() if any(isinstance(cell, list | dict) for cell in cells) else pa.string())
