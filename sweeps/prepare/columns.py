"""The columns that a model learns from, and reading a table by their types."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError, suggest
from ..family import Items, Schema
from ..records import Array
from .centuries import STRPTIME_LAST_YEAR
from .dates import HOURS, NUMBERS_A_DATE, WEEKDAYS, Dates
from .items import DatasetItems
from .number_formats import AmountFormat
from .threads import in_threads
from .values import as_amounts, as_booleans, as_levels, as_text

MAX_LEVEL_COUNT = 10_000  # that get a code


def find_column(key: str, name: str, names: Collection[str]) -> str:
    """The column that the setting `key` names, in whatever letter case."""
    alike = [other for other in names if other.casefold() == name.strip().casefold()]
    if name in names or len(alike) == 1:
        return name if name in names else alike[0]
    raise InputError(f"{key}={name}: the table has no such column. {suggest(name, names)}")


def with_columns(table: pa.Table, needed: list[str], subject: str) -> pa.Table:
    """The table with the needed columns under their exact names, though it may have them in another letter case."""
    present = set(table.column_names)
    spare = {name.casefold(): name for name in present - set(needed)}
    renamed = {spare.pop(name.casefold()): name for name in needed if name not in present and name.casefold() in spare}
    if missing := [name for name in needed if name not in present and name not in renamed.values()]:
        listed = ", ".join(f"'{name}'" for name in missing[:10]) + (" and more" if len(missing) > 10 else "")
        others = f" Its other columns are: {', '.join(sorted(spare.values())[:10])}." if spare else ""
        raise InputError(
            f"{subject} lacks the column{'s' * (len(missing) > 1)} {listed}, which the model needs.{others}"
        )
    return table.rename_columns(renamed)


@dataclass(frozen=True)
class Typed:
    """Rows as floats, NaN where missing, [columns, rows], and as categories, empty where missing."""

    numbers: Array
    categories: list[pa.DictionaryArray]
    raw: pa.Table | None = None  # the columns that go to data.transform
    items: Items | None = None
    date_indices: tuple[int, ...] = ()  # where each date's inputs start in `numbers`
    extrapolates: bool = True  # see `Columns`

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def take(self, rows: Array) -> "Typed":
        categories = [column.take(rows) for column in self.categories]
        raw = None if self.raw is None else self.raw.take(rows)
        return replace(self, numbers=self.numbers[:, rows], categories=categories, raw=raw, items=None)

    def joined(self, outputs: Array, width: int) -> "Typed":
        """With a transformer's outputs, and zeros where another fold's has more of them."""
        padding = np.zeros((width - len(self.numbers) - len(outputs), len(self)))
        return replace(self, numbers=np.vstack([self.numbers, outputs, padding]), raw=None, items=None)


@dataclass(frozen=True)
class Columns:
    numeric: tuple[str, ...]
    # Numbers and dates with gaps, which each get another input that marks them.
    gappy: tuple[str, ...]
    categorical: dict[str, int]  # the number of levels that each can have
    left_out: dict[str, str]  # and why
    shape: tuple[int, ...] = ()
    transformed: dict[str, bool] = field(default_factory=dict)  # by data.transform, and whether each holds numbers
    transform: dict[str, Any] | None = None  # its `node`, and whether to `fill_gaps` first
    recipe: dict[str, Any] | None = None  # of a dataset
    booleans: tuple[str, ...] = ()  # among the numeric
    dates: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # `day_first`, `time_format`, `last_year`, `has_clock`
    lenient: tuple[str, ...] = ()  # where other text counts as missing
    merge_spellings: bool = False  # of categories. Models of format 1 tell them apart
    # The defaults below are how formats 1 to 3 encode.
    extrapolates: bool = False  # whether encoders provide `Features.excess`, and omit cycles that mimic a trend
    has_target_means: bool = False
    amounts: dict[str, AmountFormat] = field(default_factory=dict)  # numbers with a currency or percent sign
    missing_rates: dict[str, float] | None = None  # in the development rows, where above 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Columns":
        fields: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in stored.items()
        }
        return cls(**fields)

    @property
    def names(self) -> list[str]:
        return [*self.numeric, *self.dates, *self.categorical, *self.transformed]

    def schema(self, classes: int) -> Schema:
        """Without the outputs of data.transform."""
        of_dates = [count for how in self.dates.values() for count in (WEEKDAYS, HOURS)[: 1 + how["has_clock"]]]
        numbers = len(self.numeric) + NUMBERS_A_DATE * len(self.dates) + len(self.gappy)
        levels = (*self.categorical.values(), *of_dates)
        return Schema(numbers, levels, classes, self.shape, self.recipe is not None, self.has_target_means)

    def read(self, table: pa.Table, *, strict: bool) -> tuple[Typed, int]:
        """The table's features, and how many numbers and dates were other text: an error if `strict`, else missing."""
        table, rows, slips = with_columns(table, self.names, "The table"), np.arange(len(table)), [0]
        numbers = np.empty((self.schema(0).numbers, len(table)))
        raw = {name: np.empty(len(table)) for name, is_number in self.transformed.items() if is_number}
        gaps = dict(zip(self.gappy, numbers[len(numbers) - len(self.gappy) :], strict=True))

        def check(name: str, values: Array, is_text: Array, kind: str, remedy: str = "") -> None:
            if is_text.any() and name not in self.lenient:
                if strict:
                    raise not_a_number(name, table[name], is_text, rows, f"Correct the cell or empty it.{remedy}", kind)
                slips.append(int(is_text.sum()))
            if name in gaps:
                gaps[name][:] = np.isnan(values)

        def fill(name: str, values: Array) -> None:
            column = table[name]
            values[:], is_text = (
                as_booleans(column) if name in self.booleans else as_amounts(column, self.amounts.get(name))
            )
            check(name, values, is_text, "yes or no" if name in self.booleans else "numbers")

        in_threads(lambda pair: fill(*pair), [*zip(self.numeric, numbers, strict=False), *raw.items()], len(table))
        categories = in_threads(lambda name: as_levels(table[name], self.merge_spellings), self.categorical, len(table))
        date_indices = tuple(len(self.numeric) + NUMBERS_A_DATE * index for index in range(len(self.dates)))
        for index, (name, how) in zip(date_indices, self.dates.items(), strict=True):
            last_year = how.get("last_year", STRPTIME_LAST_YEAR)
            dates = Dates.of(
                name, table[name], rows if strict else None, how["day_first"], how["time_format"], last_year
            )
            check(
                name, dates.seconds, dates.is_text, "dates", " For other dates set data.day_first or data.time_format."
            )
            numbers[index : index + NUMBERS_A_DATE] = dates.numbers()
            categories += dates.categories(how["has_clock"])
        given = {name: raw[name] if name in raw else as_text(table[name]).fill_null("") for name in self.transformed}
        items = None if self.recipe is None else DatasetItems(self.recipe, table)
        typed = Typed(numbers, categories, pa.table(given) if given else None, items, date_indices, self.extrapolates)
        return typed, sum(slips)


def not_a_number(
    name: str, column: pa.ChunkedArray, is_text: Array, rows: Array, remedy: str, kind: str = "numbers"
) -> InputError:
    first = int(is_text.argmax())
    others = f" (as do {is_text.sum() - 1} more rows)" if is_text.sum() > 1 else ""
    if rows[first] < 2 and is_text.sum() <= 2 and len(rows) > 2:
        remedy += " If that row holds units or a second header, remove it."
    cell = str(column[first].as_py())[:60]
    return InputError(f"Column '{name}' holds {kind}, but data row {rows[first] + 1} has {cell!r}{others}. {remedy}")
