"""Predictions of a run's saved model for new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.settings import READER_OPTIONS, Data
from ..errors import InputError
from ..evaluate.model import SavedModel
from ..evaluate.reproduction import validate_model_code
from ..prepare.columns import Columns, Typed, with_columns
from ..prepare.items import list_items
from ..prepare.missing import validate_not_blank
from ..prepare.reading import Role, notes_of
from ..prepare.source import read_table
from ..prepare.values import as_numbers, infer_amount_format
from ..report.export import Export
from ..report.final_result import independence
from ..report.progress import say
from ..report.understood import how_read
from ..store.folder import locate
from ..store.run import DEVELOPMENT_FILES, MANIFEST, TABLES, RunFolder
from .outdated_model import describe_outdated_model

_MAY_CHANGE = tuple(f"data.{key}" for key in (*READER_OPTIONS, "day_first", "time_format"))


def predict_to_file(run: RunFolder, table: str, out: str, overrides: list[str]) -> int:
    """Returns the number of rows."""
    stored, export = run.settings().data, Export(out)
    inputs = [locate(table)[1], stored.path, stored.test_path]
    if export.path in inputs or export.path in [f"{run.path}/{name}" for name in TABLES]:
        raise InputError(f"--out {out} would overwrite a table that the run or this command reads. Name another file.")
    export.write(predictions := predict(run, SavedModel.load(run), table, overrides))
    return len(predictions)


def _load_development_table(run: RunFolder) -> pa.Table:
    return run.read_table(DEVELOPMENT_FILES[0])


def predict(run: RunFolder, model: SavedModel, table: Any, overrides: list[str]) -> pa.Table:
    """`table` is a path or a table in memory. What the run was told of its own file holds, but for `overrides`."""
    settings = stored = run.settings()
    if overrides:
        from ..config.compose import amend

        settings = amend(stored, overrides, _MAY_CHANGE)
    if "refit_all" not in (run.standings() or {}):  # whose check rows are not all among the development rows
        validate_model_code(run, model, lambda: _load_development_table(run), stored.train.precision)
    data = settings.data
    if data.dataset is not None:
        rows = list_items(data.dataset, table, with_labels=False)
    else:
        like = run.read_json(MANIFEST).get("read_as", {})
        rows = read_table(data, table, "The table", _roles(model), "unused", like=like)
    for line in how_read(notes_of(rows)):
        say(line)
    features = with_columns(rows, model.columns.names, "The table")
    for column in validate_not_blank(features, model.columns):
        say(f"Column '{column}' is blank, which it never was in training. It counts as a missing value.")
    _validate_percentages(features, model)
    columns = _add_currency_formats(_with_dates_as_given(model.columns, stored.data, data), features, data.decimal)
    typed, _ = columns.read(features, strict=True)
    predictions = model.as_table(rows, model.outputs(typed))
    for column, unknown in model.unknown_levels(typed).items():
        say(f"Column '{column}': {unknown:,} of {len(rows):,} values are unknown to the model, which ignores them.")
    for column, outlier_count in _count_outliers(typed, model).items():
        say(
            f"Column '{column}': {outlier_count:,} of {len(rows):,} values are outliers, clipped to the training range."
        )
    if "test" in (summary := run.standings() or {}):
        for warning in independence(summary):
            say(warning)
    if notice := describe_outdated_model(run, model):
        say(notice)
    return predictions


def _roles(model: SavedModel) -> dict[str, Role]:
    columns = model.columns
    labels = [*columns.categorical, *(name for name, is_number in columns.transformed.items() if not is_number)]
    roles: dict[str, Role] = dict.fromkeys(columns.names, "value")
    roles.update(dict.fromkeys([*labels, *columns.dates, *filter(None, [model.id_column])], "label"))
    return roles


def _count_outliers(typed: Typed, model: SavedModel) -> dict[str, int]:
    """For each column, the values that are too far from the training range for any family to extrapolate."""
    if not (bounds := model.parts[0].encoder.extrapolation_bounds):
        return {}
    columns, (lower, upper) = model.columns, bounds
    indices = dict(
        zip([*columns.numeric, *columns.dates], [*range(len(columns.numeric)), *typed.date_indices], strict=True)
    )
    counts = {
        name: int(np.sum((typed.numbers[index] < lower[index]) | (typed.numbers[index] > upper[index])))
        for name, index in indices.items()
    }
    return {name: count for name, count in counts.items() if count}


def _add_currency_formats(columns: Columns, table: pa.Table, decimal: str | None) -> Columns:
    """For columns that had plain numbers in training. 12% stays an error there, since it could be 12 or 0.12."""
    names = [name for name in columns.numeric if name not in columns.amounts and name not in columns.lenient]
    formats = {name: infer_amount_format(name, table[name], decimal) for name in names}
    currencies = {name: found for name, found in formats.items() if found and found["unit"] != "%"}
    return replace(columns, amounts=columns.amounts | currencies)


def _validate_percentages(table: pa.Table, model: SavedModel) -> None:
    """A workbook stores 12% as 0.12, where the model learned 12."""
    for name, centre in zip(model.columns.numeric, model.parts[0].encoder.centre, strict=False):
        if name in model.columns.amounts and model.columns.amounts[name]["unit"] == "%" and abs(centre) > 1:
            values, is_text = as_numbers(table[name])
            if not is_text.any() and 0 < np.abs(np.nan_to_num(values)).max(initial=0) <= 1:
                raise InputError(
                    f"Column '{name}' had percentages in training, with a mean of {centre:.3g}%, and now has only "
                    "plain numbers up to 1, which may be fractions. Write them with a percent sign, as in 12%."
                )


def _with_dates_as_given(columns: Columns, stored: Data, given: Data) -> Columns:
    changes = {
        key: getattr(given, key) for key in ("day_first", "time_format") if getattr(given, key) != getattr(stored, key)
    }
    return replace(columns, dates={name: how | changes for name, how in columns.dates.items()})
