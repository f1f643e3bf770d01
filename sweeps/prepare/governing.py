"""The columns that govern a source's splits: its groups, times and weights."""

from functools import cached_property

import numpy as np

from ..config.settings import Data
from ..errors import InputError
from ..records import Array
from .hashes import repeat_units, row_keys
from .items import ID
from .source import Source
from .structure import Structure, first_of_equals
from .target import has_target
from .times import time_order
from .values import as_levels, as_numbers, as_text

_TELLING_COLUMNS = 8


class Governing:
    def __init__(self, source: Source, data: Data) -> None:
        self._source, table = source, source.table
        self.unusable: dict[str, Array] = {}  # by reason
        self._groups = self._times = None
        if source.group is not None:
            self._groups = as_levels(table[source.group]).indices.to_numpy()
            self.unusable["without a group"] = as_text(table[source.group]).is_null().to_numpy()
        if source.time is not None:
            self._times = time_order(source.time, table[source.time], data.time_format, data.day_first)
            self.unusable["without a time"] = self._times < 0
        if source.weight is not None:
            self.unusable["with a weight of 0"] = _checked_weights(source, source.weight) == 0

    def repeats(self, rows: Array | None = None) -> Array:
        if self._source.is_dataset:  # an item is its id, and no repeat of one is an ordinary value
            return first_of_equals(
                as_levels(self._source.table[ID]).indices.to_numpy()[slice(None) if rows is None else rows]
            )
        if self._are_all_distinct:
            return np.arange(len(self._source.table) if rows is None else len(rows))
        return repeat_units(self._source.hashes, rows, ignored=self._source.not_in_test_file)

    @cached_property
    def _are_all_distinct(self) -> bool:
        """A few columns usually show that, which spares hashing whole rows for each side."""
        hashes, ignored = self._source.hashes, {*self._source.hashes.id_column, *self._source.not_in_test_file}
        some = [column for column in range(len(hashes.cells)) if column not in ignored][:_TELLING_COLUMNS]
        return bool(np.diff(np.sort(row_keys(hashes.cells, some))).all())

    def structure(self, rows: Array | None = None) -> Structure:
        """Of these rows, or of all. No other row has a say in it."""
        among = slice(None) if rows is None else rows
        units = self.repeats(rows) if self._groups is None else first_of_equals(self._groups[among])
        return Structure(units, self._groups is not None, None if self._times is None else self._times[among])


def _checked_weights(source: Source, name: str) -> Array:
    weights = as_numbers(source.table[name])[0]
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if source.target is not None:
        wrong &= has_target(source.table[source.target])
    if wrong.any():
        row = int(wrong.argmax())
        cell = as_text(source.table[name][row : row + 1])[0].as_py()
        raise InputError(
            f"data.weight={name}: {source.place(row)} has {repr(cell[:60]) if cell else 'no weight'}"
            ". Give every row a number, 0 or more."
        )
    return weights
