"""A run's results as lines of a job's log, which is the only way back from a Jobs server without shared storage."""

import base64
import os
import re
import zlib
from collections.abc import Callable

from .run import CURVES, MODEL, OUT_OF_FOLD, PENDING, PROGRESS, SUMMARY, TRIALS, RunFolder

_MARK = "@file "
_LINE_CHARACTERS = 48_000
# In this order, so that a copy never claims more than it holds.
FOLDERS = (OUT_OF_FOLD, PENDING, "journal")
_RESULTS = (TRIALS, CURVES, PROGRESS, SUMMARY, MODEL)
_PAGE = re.compile(rf"({'|'.join(FOLDERS)})/[\w-]+\.\w+")


class Sender:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._sent = self._stamps()

    def _stamps(self) -> dict[str, int]:
        if not self._run.is_local:
            return {}  # the submitter reads the same store
        results = {entry.base_name: entry.mtime_ns for entry in self._run.entries()}
        pages = {f"{name}/{page.base_name}": page.mtime_ns for name in FOLDERS for page in (self._run / name).entries()}
        return pages | {name: results[name] for name in _RESULTS if name in results}

    def send(self) -> None:
        """Prints the files that are new or changed."""
        for name, stamp in self._stamps().items():
            if self._sent.get(name) != stamp:
                text = base64.b64encode(zlib.compress(self._run.read(name))).decode()
                for start in range(0, len(text), _LINE_CHARACTERS):
                    piece = text[start : start + _LINE_CHARACTERS]
                    os.write(1, f"\n{_MARK}{name} {start} {len(text)} {piece}\n".encode())
                self._sent[name] = stamp


class Receiver:
    """Writes the files in a log into the run, and passes its other lines on. A log may be read again."""

    def __init__(self, run: RunFolder, other_line: Callable[[str], None]) -> None:
        self._run, self._other_line = run, other_line
        self._unended, self._pieces = "", list[str]()

    def __call__(self, text: str) -> None:
        *lines, self._unended = (self._unended + text).split("\n")
        for line in filter(None, lines):
            if line.startswith(_MARK):
                self._take(*line.removeprefix(_MARK).split(" "))
            else:
                self._other_line(line)

    def _take(self, name: str, start: str, total: str, piece: str) -> None:
        self._pieces = [piece] if start == "0" else [*self._pieces, piece]
        if sum(map(len, self._pieces)) == int(total) and (name in _RESULTS or _PAGE.fullmatch(name)):
            self._run.write(name, zlib.decompress(base64.b64decode("".join(self._pieces))))
            if name == SUMMARY:
                for spent in (PROGRESS, *(f"{PENDING}/{page}" for page in (self._run / PENDING).names())):
                    self._run.delete(spent)
