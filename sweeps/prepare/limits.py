"""How large a table may be. One that is larger is refused before it is read."""

from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import InputError

MOST_ROWS, MOST_COLUMNS = 100_000_000, 50_000
# Measured: the copies of a table that a run holds at its peak, and what the seal keeps for a row and a pair of columns.
_COPIES, _ROW_BYTES, _COLUMN_PAIR_BYTES = 5, 150, 16
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _usable_bytes() -> int:
    usable = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            usable = min(usable, int(Path(path).read_text()))
    return int(usable)


def refuse_too_large(name: str, rows: float, columns: int, size: float, memory_gb: float | None) -> None:
    """`size` is the table's bytes in memory, as far as they are known."""
    needed = _COPIES * max(size, 8 * rows * columns) + _ROW_BYTES * rows + _COLUMN_PAIR_BYTES * columns**2
    shape = f"some {rows:,.0f} rows of {columns:,} columns" if rows else f"{columns:,} columns"
    need = f"{name} has {shape}, for which this would need about {_gigabytes(needed)} of memory"
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(f"{need}. The limits are {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns: use a part of it.")
    if needed > (usable := memory_gb * 1e9 if memory_gb else _usable_bytes()):
        raise InputError(
            f"{need}, and there are {_gigabytes(usable)}. Use fewer rows or columns, or a larger machine. "
            "data.memory_gb sets how much there is."
        )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.2g} GB"
