"""A folder on a disk or behind any `pyarrow.fs` URI, whose files appear whole or not at all."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs
import safetensors.numpy

from ..errors import InputError, SweepsError
from ..records import Array

# Of everything that is stored. A reader refuses what a later version wrote.
FORMAT = 4
_LONG_ROWS = 50_000
Writer = Callable[[Any], object]


def locate(location: str) -> tuple[pyarrow.fs.FileSystem, str]:
    if "://" not in location:
        return pyarrow.fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location))
    try:
        filesystem, path = pyarrow.fs.FileSystem.from_uri(location)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{location} cannot be reached: {error}") from error
    return filesystem, path.rstrip("/")


def is_there(location: str) -> bool:
    try:
        filesystem, path = locate(location)
        return bool(filesystem.get_file_info(path).type != pyarrow.fs.FileType.NotFound)
    except InputError, OSError:
        return False


class Folder:
    def __init__(self, location: str, located: tuple[pyarrow.fs.FileSystem, str] | None = None) -> None:
        self.location = location
        self.filesystem, self.path = located or locate(location)
        self.is_local = isinstance(self.filesystem, pyarrow.fs.LocalFileSystem)

    def __truediv__(self, name: str) -> Folder:
        base, mark, query = self.location.partition("?") if "://" in self.location else (self.location, "", "")
        return Folder(f"{base.rstrip('/')}/{name}{mark}{query}", (self.filesystem, f"{self.path}/{name}"))

    @property
    def absolute(self) -> str:
        return self.path if self.is_local else self.location

    @contextmanager
    def explaining(self, doing: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = (self / name).location if name else self.location
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise SweepsError(f"Cannot {doing} {where}: the disk is full. Make room on it.") from error
            raise SweepsError(f"Cannot {doing} {where}: {error.strerror or error}.") from error

    def exists(self, name: str) -> bool:
        with self.explaining("read", name):
            return bool(self.filesystem.get_file_info(f"{self.path}/{name}").type != pyarrow.fs.FileType.NotFound)

    def entries(self) -> list[pyarrow.fs.FileInfo]:
        """In order of name, without hidden ones: locks, and what a killed writer left."""
        with self.explaining("list"):
            found = self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path, allow_not_found=True))
        return sorted((entry for entry in found if not entry.base_name.startswith(".")), key=lambda e: e.base_name)

    def names(self) -> list[str]:
        return [entry.base_name for entry in self.entries()]

    def read(self, name: str) -> bytes:
        with self.explaining("read", name), self.filesystem.open_input_stream(f"{self.path}/{name}", None) as file:
            return bytes(file.read())

    def sha256(self, name: str) -> str:
        digest = hashlib.sha256()
        with self.explaining("read", name), self.filesystem.open_input_stream(f"{self.path}/{name}", None) as file:
            while block := file.read(2**22):
                digest.update(block)
        return digest.hexdigest()

    def write(self, name: str, content: bytes | Writer) -> None:
        """`content` may be a function that writes to a file, so that a large one need not be in memory."""
        writer = (lambda file: file.write(content)) if isinstance(content, bytes) else content
        with self.explaining("write", name):
            if self.is_local:
                return _replace_file(Path(self.path, name), writer)
            writer(whole := pa.BufferOutputStream())  # an upload that stopped half-way would be shown as complete
            with self.filesystem.open_output_stream(f"{self.path}/{name}", None) as file:
                file.write(whole.getvalue())

    def delete(self, name: str) -> None:
        with self.explaining("delete", name), suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.path}/{name}")

    def delete_partial_files(self) -> None:
        """Which a killed writer left. No other may be at work here."""
        for partial in Path(self.path).glob(".*.partial") if self.is_local else ():
            self.delete(partial.name)

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, OSError, safetensors.SafetensorError) as error:
            raise SweepsError(f"{(self / name).location} is damaged ({error}). Restore it from a copy.") from error

    def _check_format(self, name: str, content: dict[str, Any]) -> dict[str, Any]:
        if content["format"] > FORMAT:
            raise InputError(
                f"{(self / name).location} has format {content['format']}, and this version reads up to {FORMAT}. "
                "Upgrade sealed-sweeps."
            )
        return content

    def read_json(self, name: str) -> dict[str, Any]:
        with self._parsing(name):
            return self._check_format(name, json.loads(self.read(name)))

    def write_json(self, name: str, content: Mapping[str, Any], indent: int | None = 2) -> None:
        self.write(name, json.dumps({"format": FORMAT, **content}, indent=indent).encode() + b"\n")

    def read_arrays(self, name: str) -> tuple[dict[str, Array], dict[str, Any]]:
        """A safetensors file's arrays, and the JSON that is stored with them."""
        with self._parsing(name):
            content = self.read(name)
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            return safetensors.numpy.load(content), self._check_format(
                name, json.loads(header["__metadata__"]["about"])
            )

    def write_arrays(self, name: str, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
        self.write(name, as_safetensors(arrays, about))

    def read_table(self, name: str) -> pa.Table:
        with self._parsing(name):
            return from_parquet(self.read(name))

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write(name, lambda file: _write_parquet(table, file))


def as_safetensors(arrays: Mapping[str, Array], about: Mapping[str, Any]) -> bytes:
    contiguous = {key: array if array.flags.c_contiguous else array.copy() for key, array in arrays.items()}
    return safetensors.numpy.save(contiguous, {"about": json.dumps({"format": FORMAT, **about})})


def _write_parquet(table: pa.Table, file: Any) -> None:
    import pyarrow.parquet as pq

    # In a long table, trying to pack floats takes most of the time and saves little.
    packed = [field.name for field in table.schema if len(table) < _LONG_ROWS or not pa.types.is_floating(field.type)]
    whole = len(packed) == table.num_columns
    options = {} if whole else {"use_dictionary": packed, "compression": dict.fromkeys(packed, "snappy")}
    pq.write_table(table, file, write_statistics=whole, **options)


def from_parquet(content: bytes) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(content)).read()


def _replace_file(path: Path, writer: Writer) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            writer(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
