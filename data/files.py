"""A file of any kind that we read, as an Arrow table."""

import csv
import lzma
import zipfile
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.fs

from sweeps.errors import InputError
from sweeps.prepare.frames import as_table
from sweeps.prepare.reading import Reading

from .columnar import read_arrow, read_parquet
from .delimited import read_delimited
from .json_lines import read_json_lines
from .sheets import read_sheet
from .stored import StoredFile

_READERS: dict[tuple[str, ...], Callable[[StoredFile, Reading], pa.Table]] = {
    (".parquet", ".pq", ".parq"): read_parquet,
    (".arrow", ".arrows", ".feather", ".ipc"): read_arrow,
    (".jsonl", ".ndjson", ".json"): read_json_lines,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): read_sheet,
}


def read_table(path: str, **options: Any) -> pa.Table:
    """`options` are those of `Reading`."""
    try:
        file = StoredFile.at(path)
        by_suffix = (reader for suffixes, reader in _READERS.items() if file.name.lower().endswith(suffixes))
        reader = read_parquet if file.info.type == pyarrow.fs.FileType.Directory else next(by_suffix, read_delimited)
        return as_table(reader(file, Reading(**options)), path)
    except (OSError, EOFError, pa.ArrowException, csv.Error, zipfile.BadZipFile, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}. Check that it is whole, and what its name says.") from error
