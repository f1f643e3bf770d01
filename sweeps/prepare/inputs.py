"""What a model's inputs are: plain columns, the pixels of an image, a transformer's outputs or a dataset's items."""

import math
from dataclasses import replace

import pyarrow as pa

from ..config.settings import Data
from ..errors import InputError
from ..records import Array
from .columns import Columns, find_column
from .items import DatasetItems
from .kinds import Hints, infer_columns, is_mostly_numbers
from .missing import estimate_missing_rates
from .reading import Reading
from .source import Source
from .values import as_amounts, infer_amount_format

_KEEP = " To learn from one all the same, list it in data.numeric or data.categorical."


def get_decimal_mark(source: Source, data: Data) -> str | None:
    """As the settings give it, or as the file's plain numbers show it."""
    return Reading(decimal=data.decimal, thousands=data.thousands).given_decimal or source.notes.get("decimal")


def decide_inputs(development: pa.Table, rows: Array, source: Source, data: Data) -> Columns:
    """`rows` are the development rows' places in the source, for messages."""
    if data.dataset is not None:
        recipe = data.model_dump(include={"dataset", "collate", "augment"})
        return Columns((), (), {}, {}, DatasetItems(recipe, development).shape(), recipe=recipe)
    listed = [find_column("data.transform_columns", name, source.features) for name in data.transform_columns]
    features = [name for name in source.features if name not in listed]
    kept = set(features) if data.shape or len(source.features) == 1 else {str(source.time)}
    hints = Hints(
        source.kinds, data.day_first, data.time_format, kept, len(source.table), get_decimal_mark(source, data)
    )
    columns = infer_columns(development, rows, features, hints)
    columns = replace(columns, missing_rates=estimate_missing_rates(development, [*columns.names, *listed]))
    if not (columns.names or listed):
        reasons = "".join(f" '{name}' is {reason}." for name, reason in columns.left_out.items())
        raise InputError(f"The table has no column to learn from, besides the target.{reasons}{_KEEP * bool(reasons)}")
    if data.shape:
        return _as_image(columns, data.shape)
    if data.transform is None:
        return columns
    transform = {"node": data.transform, "fill_gaps": not listed}
    if listed:
        kinds, amounts = dict.fromkeys(listed, False), dict(columns.amounts)
        for name in (name for name in listed if source.kinds.get(name) != "categorical"):
            if amount_format := infer_amount_format(name, development[name], hints.decimal):
                amounts[name] = amount_format
            kinds[name] = is_mostly_numbers(*as_amounts(development[name], amount_format))
        return replace(columns, transformed=kinds, transform=transform, amounts=amounts)
    numbers = [name for name in columns.numeric if name not in columns.booleans]
    if not numbers:
        raise InputError("data.transform gets the numeric columns, and there are none. Set data.transform_columns.")
    return replace(columns, numeric=columns.booleans, transformed=dict.fromkeys(numbers, True), transform=transform)


def _as_image(columns: Columns, shape: list[int]) -> Columns:
    rest = [*columns.categorical, *columns.dates]
    if math.prod(shape) != len(columns.numeric) or rest:
        others = f" and {len(rest)} of other kinds ('{rest[0]}')" if rest else ""
        raise InputError(
            f"data.shape={shape} needs exactly {math.prod(shape):,} columns of numbers, but there are "
            f"{len(columns.numeric):,}{others}. Correct the shape, or list the other columns in data.drop."
        )
    return replace(columns, gappy=(), shape=tuple(shape))
