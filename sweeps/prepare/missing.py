"""Columns that have no value at all in new rows, though the model learned from their values."""

import numpy as np
import pyarrow as pa

from ..errors import InputError
from .columns import Columns
from .values import as_numbers, is_unreadable

_SAMPLE_ROW_COUNT = 5000
# A column is refused if so many missing values in a row are less probable than this.
_MIN_PROBABILITY = 1e-3
# Any value may be missing now and then, so one or two rows are never refused.
_MIN_MISSING_RATE = 0.05
# Assumed for models of formats 1 to 3, which store no rates, in any column that may have had missing values.
_UNKNOWN_MISSING_RATE = 0.9


def estimate_missing_rates(table: pa.Table, names: list[str]) -> dict[str, float]:
    """Of the columns `names` that have missing values."""
    row_indices = np.sort(
        np.random.default_rng(0).choice(len(table), min(len(table), _SAMPLE_ROW_COUNT), replace=False)
    )
    rates = {name: _get_missing_rate(table[name].take(row_indices)) for name in names}
    return {name: rate for name, rate in rates.items() if rate}


def validate_not_blank(table: pa.Table, columns: Columns) -> list[str]:
    """Returns the blank columns that `table` has too few rows to refuse, but that always had a value in training."""
    rates = columns.missing_rates
    if rates is None:
        rates = dict.fromkeys([*columns.gappy, *columns.categorical, *columns.transformed], _UNKNOWN_MISSING_RATE)
    blank_names = [
        name for name in columns.names if _get_missing_rate(table[name][:100]) == 1 == _get_missing_rate(table[name])
    ]
    refused = [
        name for name in blank_names if max(rates.get(name, 0), _MIN_MISSING_RATE) ** len(table) < _MIN_PROBABILITY
    ]
    if refused:
        listed = ", ".join(f"'{name}'" for name in refused[:10]) + (" and more" if len(refused) > 10 else "")
        raise InputError(
            f"The model learned from {listed}, but all {len(table):,} rows are blank there, so the predictions would "
            "not be those that were tested. Supply the values, or train a model with such columns in data.drop."
        )
    return [name for name in blank_names if name not in rates]


def _get_missing_rate(column: pa.ChunkedArray) -> float:
    if not len(column) or is_unreadable(column):
        return 0.0
    values, is_text = as_numbers(column)
    return float(np.mean(np.isnan(values) & ~is_text))
