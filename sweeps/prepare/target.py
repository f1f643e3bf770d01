"""The target column: the task that it sets, and its values as class numbers or floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, suggest
from ..records import Array
from .columns import not_a_number
from .items import ID, LABEL, PLACE
from .kinds import is_mostly_numbers, refuse_formatted_numbers
from .number_formats import AmountFormat
from .tasks import MAX_CLASS_COUNT, Task, infer_integer_task
from .values import (
    as_amounts,
    as_levels,
    as_numbers,
    as_numbers_or_amounts,
    as_text,
    has_leading_zeros,
    infer_amount_format,
)

_NO_CLASS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")
# Squared errors of larger values would overflow.
_LARGEST_VALUE = 1e100
# Values such as 01, 02 and 07 are class codes up to this many. Fixed-width exports pad quantities too.
_MAX_PADDED_CODE_COUNT = 10


@dataclass(frozen=True)
class Target:
    column: str
    task: Task
    classes: tuple[str, ...] = ()  # as they were first typed
    positive: int | None = None
    weight_column: str | None = None
    amount_format: AmountFormat | None = None  # of a regression target such as $1,200.50

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Target:
        return cls(
            stored["column"],
            stored["task"],
            tuple(stored["classes"]),
            stored["positive"],
            stored["weight_column"],
            stored.get("amount_format"),
        )

    def order_classes(self, order: Sequence[str], keeps_positive: bool) -> Target:
        """A pretrained head or a list of class weights goes by the dataset's own indices."""
        if not (order and self.classes and set(self.classes) <= set(order)):
            return self
        classes = tuple(sorted(self.classes, key=order.index))
        is_named = keeps_positive and self.positive is not None
        return replace(
            self,
            classes=classes,
            positive=classes.index(self.classes[self.positive or 0]) if is_named else self.positive,
        )

    def read(self, table: pa.Table) -> Array:
        """Floats, or class numbers with -1 for a class that the development rows lack."""
        if self.task == "regression":
            return as_amounts(table[self.column], self.amount_format)[0]
        return _class_numbers(table[self.column], self.classes)

    def weights(self, table: pa.Table) -> Array | None:
        return None if self.weight_column is None else as_numbers(table[self.weight_column])[0]

    def can_score(self, table: pa.Table) -> bool:
        targets = self.read(table)
        return bool(np.any(targets >= 0 if self.classes else np.isfinite(targets)))

    def typed(self, table: pa.Table) -> pa.Array:
        """The table's targets in the type of the predictions; null where they are of no known class."""
        targets = self.read(table)
        return self.labels(pa.array(targets, mask=targets < 0)) if self.classes else pa.array(targets, from_pandas=True)

    def labels(self, classes: Array | pa.Array) -> pa.Array:
        """Class numbers as the labels that they stand for."""
        names = pa.array(self.classes)
        for kind in (pa.int64(), pa.bool_()):
            try:
                if names.cast(kind).cast(pa.string()).equals(names):
                    return names.cast(kind).take(classes)
            except pa.ArrowInvalid:
                continue
        return names.take(classes)


def _class_numbers(column: pa.ChunkedArray, classes: tuple[str, ...]) -> Array:
    cells, known = as_levels(column), as_levels(pa.chunked_array([classes], pa.string())).dictionary
    return np.asarray(pc.index_in(cells.dictionary, known).fill_null(-1).take(cells.indices), np.int64)


def has_target(column: pa.ChunkedArray, every_word_is_a_class: bool = False) -> Array:
    """Among words fewer signs stand for a gap than among numbers, since a class may be called None or -."""
    if every_word_is_a_class:
        return np.asarray(as_text(column).is_valid())
    values, is_text = as_numbers_or_amounts(column)
    if is_mostly_numbers(values, is_text) or not is_text.any():
        return np.asarray(np.isfinite(values) | is_text)
    text = as_text(column)
    return np.asarray(pc.and_(text.is_valid(), pc.invert(pc.is_in(text, pa.array(_NO_CLASS)))))


def guess_task(column: pa.ChunkedArray, name: str = "") -> Task | None:
    """None if the values may be class codes as well as a quantity."""
    amount_format = infer_amount_format(name, column, decimal=".")
    values, is_text = as_amounts(column, amount_format)
    if not is_mostly_numbers(values, is_text):
        return "binary" if len(as_levels(column).dictionary) <= 2 else "multiclass"
    distinct, counts = np.unique(values[~is_text], return_counts=True)
    if len(distinct) <= 2:
        return "binary"
    if amount_format or (distinct != np.rint(distinct)).any():
        return "regression"
    if len(distinct) <= min(_MAX_PADDED_CODE_COUNT, len(values) / 2) and has_leading_zeros(column, values):
        return "multiclass"
    return infer_integer_task(distinct, counts, name)


def _are_written_as_integers(column: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.match_substring_regex(as_text(column), r"^-?\d+$")).as_py())


def _infer_task(development: pa.Table, name: str) -> str:
    column = development[name]
    is_dataset = name == LABEL and {ID, *PLACE, LABEL} == set(development.column_names)
    if is_dataset and not pa.types.is_floating(column.type) and _are_written_as_integers(column):
        return "classification"
    if task := guess_task(column, name):
        return task
    distinct = np.unique(as_numbers(column)[0])
    raise InputError(
        f"data.target={name} has {len(distinct):,} distinct whole numbers from {distinct[0]:.0f} to "
        f"{distinct[-1]:.0f}, which may be class codes or a quantity. Set data.task=classification or "
        "data.task=regression."
    )


def infer_target(
    development: pa.Table, rows: Array, name: str, task: str | None, positive: str | None, decimal: str | None = None
) -> Target:
    """`rows` are the development rows' places in the source, for messages. `decimal` decides ambiguous amounts."""
    column = development[name]
    amount_format = infer_amount_format(name, column, decimal if task in (None, "regression") else ".")
    values, is_text = as_amounts(column, amount_format)
    if task in (None, "regression"):
        otherwise = "If the column holds classes, set data.task=classification."
        refuse_formatted_numbers(name, column, is_text, rows, otherwise)
        if task and not is_mostly_numbers(values, is_text):
            example = column[int(is_text.argmax())]
            raise InputError(
                f"data.task=regression, but '{name}' holds text, such as '{example}'. Leave the setting out."
            )
        if is_text.any() and is_mostly_numbers(values, is_text):
            raise not_a_number(name, column, is_text, rows, f"Correct the cell or empty it. {otherwise}")
    if len(as_levels(column[:100]).dictionary) == 1 and len((only := as_levels(column)).dictionary) == 1:
        raise InputError(f"data.target={name}: every development row has '{only[0]}', so there is nothing to learn.")
    if (task or _infer_task(development, name)) == "regression":
        if positive is not None:
            raise InputError(f"data.positive={positive} needs two classes, but '{name}' is a regression target.")
        if (largest := np.abs(values).max()) > _LARGEST_VALUE:
            raise InputError(
                f"data.target={name} reaches {largest:.3g}, too large to square. Rescale it, or take its logarithm."
            )
        return Target(name, "regression", amount_format=amount_format)

    levels = as_levels(column)
    count = len(levels.dictionary)
    if count > MAX_CLASS_COUNT or (count > 20 and count > len(column) / 2):
        raise InputError(
            f"data.target={name} has {count:,} classes in {len(column):,} development rows: too many to learn "
            f"(at most {MAX_CLASS_COUNT:,}, with two rows a class). Check the column, or set data.task=regression."
        )
    if count > 2 and (task == "binary" or positive is not None):
        setting = "data.task=binary" if task == "binary" else f"data.positive={positive}"
        raise InputError(f"{setting} needs two classes, but '{name}' has {count}. Leave the setting out.")
    first = np.unique(levels.indices.to_numpy(), return_index=True)[1]
    spellings = as_text(column).take(first).to_pylist()
    classes = tuple(sorted(spellings) if is_text.any() else np.array(spellings)[np.argsort(values[first])].tolist())
    if count > 2:
        return Target(name, "multiclass", classes)
    number = 1 if positive is None else int(_class_numbers(pa.chunked_array([[positive]]), classes)[0])
    if positive is not None and number < 0:
        raise InputError(f"data.positive={positive}: '{name}' has no such class. {suggest(positive, classes)}")
    return Target(name, "binary", classes, number)
