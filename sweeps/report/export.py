"""A table for the user, as CSV or Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import InputError
from ..prepare.values import as_numbers
from ..store.folder import Folder, locate
from .progress import say
from .text import count

_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
# After =, anything is a formula. After +, - or @, a lone word such as -ve or @bob computes nothing.
_COMPUTATION = "|".join(
    [
        r"[(|\[{]",  # a function call, DDE, another workbook or an array
        r"[!=].",  # another sheet, or a comparison
        r'[\w"%]\s*[+*/^&<>]\s*[\w$."]',  # an operator between operands
        r"\d\s*-\s*[A-Z$]*\d",  # a subtraction; other hyphens join words
    ]
)
_FORMULA = rf"(?s)^[\s\p{{Z}}]*(=.|[+@-].*({_COMPUTATION}))"


class Export:
    def __init__(self, location: str) -> None:
        filesystem, path = locate(location)
        parent, _, self._name = path.rpartition("/")
        if not self._name.lower().endswith(_SUFFIXES):
            raise InputError(f"--out {location}: the name must end in .csv, .tsv or .parquet.")
        self.path, self._folder = path, Folder(location.rpartition("/")[0] or ".", (filesystem, parent))

    def write(self, table: pa.Table) -> None:
        if self._name.lower().endswith((".parquet", ".pq")):
            return self._folder.write_table(self._name, table)
        header = pa.chunked_array([table.column_names], pa.string())
        (names, *columns), escaped_counts = zip(*map(_escape_formulas, [header, *table.columns]), strict=True)
        safe = pa.table(columns, names.to_pylist())
        options = pyarrow.csv.WriteOptions(delimiter="\t" if self._name.lower().endswith(".tsv") else ",")
        self._folder.write(self._name, lambda file: pyarrow.csv.write_csv(safe, file, options))
        if escaped_count := sum(escaped_counts):
            say(
                f"Escaped {count(escaped_count, 'cell')} in {self._name} with a leading apostrophe, since a "
                "spreadsheet would run such text as a formula. A .parquet file keeps all text unchanged."
            )


def _escape_formulas(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """The column with an apostrophe in front of each formula, and the number of those."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column, 0
    is_formula = np.asarray(pc.match_substring_regex(column, _FORMULA).fill_null(False))
    if not is_formula.any():
        return column, 0
    is_formula = is_formula & as_numbers(column)[1]  # -1e+5 is a number
    escaped = pc.if_else(is_formula, pc.replace_substring_regex(column, "(?s)^(.)", r"'\1"), column)
    return escaped, int(is_formula.sum())
