"""A file's bytes, wherever it lies and however it is compressed."""

import codecs
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import chardet
import pyarrow.fs

from sweeps.errors import InputError
from sweeps.prepare.reading import Reading
from sweeps.report.text import some
from sweeps.store.folder import locate

HEAD_BYTES = 2**22
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".xz")
_USUAL_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# chardet tells these from cp1252, but not reliably from each other. So they need data.encoding.
_NON_LATIN_ENCODINGS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "koi8-r")
_NON_LATIN_WORD = re.compile(rb"[\x80-\xff]{3,}")


@dataclass
class StoredFile:
    path: str  # as the user gave it
    filesystem: pyarrow.fs.FileSystem
    info: pyarrow.fs.FileInfo
    content: bytes | None = None  # in place of what is stored

    @classmethod
    def at(cls, path: str) -> StoredFile:
        filesystem, inner = locate(path)
        if (info := filesystem.get_file_info(inner)).type == pyarrow.fs.FileType.NotFound:
            raise InputError(f"There is no file {path}. Check the path.")
        return cls(path, filesystem, info)

    @property
    def _suffix(self) -> str:
        return f".{self.info.extension.lower()}"

    @cached_property
    def _member(self) -> zipfile.ZipInfo:
        with self.filesystem.open_input_file(self.info.path) as file, zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX" not in each.filename]
        if len(members) != 1 or members[0].flag_bits & 1:
            names = some([each.filename for each in members])
            raise InputError(f"{self.path} must hold one file, without a password, and has: {names}. Unpack it.")
        return members[0]

    @property
    def name(self) -> str:
        """Of what it holds."""
        if self._suffix == ".zip":
            return self._member.filename
        return str(self.info.base_name[: -len(self._suffix)] if self._suffix in _COMPRESSED else self.info.base_name)

    @property
    def size(self) -> int:
        """At least this many bytes."""
        return self._member.file_size if self._suffix == ".zip" else int(self.info.size or 0)

    @contextmanager
    def _unpacked(self) -> Iterator[Any]:
        if self._suffix not in (".zip", ".xz"):
            with self.filesystem.open_input_stream(self.info.path) as file:
                yield file
            return
        with self.filesystem.open_input_file(self.info.path) as file:
            yield lzma.open(file) if self._suffix == ".xz" else zipfile.ZipFile(file).open(self._member)  # noqa: SIM115

    def open(self) -> AbstractContextManager[Any]:
        return self._unpacked() if self.content is None else nullcontext(io.BytesIO(self.content))

    def get_encoding(self, reading: Reading) -> str:
        if reading.encoding:
            return reading.encoding
        with self.open() as file:
            head = file.read(HEAD_BYTES)
        # A file for a model that was trained on cp1252 is read as that one was.
        is_settled = head.isascii() or b"\0" in head or reading.like.get("encoding") == "windows-1252"
        # Digits and ASCII words would drown the evidence. A repeated sign, such as £££, is none.
        runs = () if is_settled else dict.fromkeys(_NON_LATIN_WORD.findall(head))
        words = b" ".join(run for run in runs if len(set(run)) > 1)
        candidates = _USUAL_ENCODINGS + (_NON_LATIN_ENCODINGS if words else ())
        found = chardet.detect(words or head, max_bytes=HEAD_BYTES, include_encodings=candidates)
        encoding = str(found["encoding"] or "utf-8").lower().removesuffix("-sig").replace("ascii", "utf-8")
        if (codec := codecs.lookup(encoding).name) not in _USUAL_ENCODINGS:
            raise InputError(
                f"{self.path} is not UTF-8, and may be {codec} text. Save it as UTF-8, or name its encoding, as in "
                f"data.encoding={codec}. Windows uses cp1252 for Western European languages, cp1250 for Central "
                "European ones and cp1251 for Cyrillic."
            )
        return encoding

    @contextmanager
    def text(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        """Also explains a decoding error of whatever else reads the file meanwhile."""
        try:
            with self.open() as file:
                yield io.TextIOWrapper(file, encoding, newline="")
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path} is not {encoding} text ({error}). Save it as UTF-8, or name its encoding: "
                "data.encoding=cp1252 for Western Windows, data.encoding=utf-16 for Excel's Unicode text."
            ) from error
