"""Mistakes in a delimited file that leave it well-formed, so that Arrow lets them pass."""

import pyarrow as pa
import pyarrow.compute as pc


def swallowing_cell(cells: pa.Array, delimiter: str, columns: int) -> int:
    """The first cell that a stray quote has run on over whole rows, or -1.

    Each line break in such a cell comes with a row's worth of delimiters. Real text does that only now and then.
    """
    broken = pc.indices_nonzero(pc.match_substring(cells, "\n"))
    if not len(broken) or columns < 2:
        return -1
    breaks, delimiters = (pc.count_substring(cells.take(broken), each) for each in ("\n", delimiter))
    swallowing = broken.filter(pc.equal(delimiters, pc.multiply(breaks, columns - 1)))
    return int(swallowing[0].as_py()) if len(swallowing) > len(broken) / 2 else -1


def repeated_header(batch: pa.RecordBatch, names: list[str]) -> int:
    """The first row that has the columns' names, as where files were joined, or -1."""
    rows = pc.indices_nonzero(pc.equal(batch.columns[-1], names[-1]))
    for column, name in zip(batch.columns[1:], names[1:], strict=True) if len(rows) else ():
        rows = rows.filter(pc.equal(column.take(rows), name))
    first = pc.replace_substring(batch.columns[0].take(rows), "\ufeff", "")
    rows = rows.filter(pc.equal(first, names[0]))
    return int(rows[0].as_py()) if len(rows) else -1
