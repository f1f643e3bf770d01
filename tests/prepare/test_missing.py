"""Columns that are blank in all new rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from support.tables import houses, with_column
from sweeps.errors import InputError
from sweeps.prepare.kinds import Hints, infer_columns
from sweeps.prepare.missing import estimate_missing_rates, validate_not_blank

TABLE = (
    houses()
    .select(["area", "age", "town"])
    .append_column("date", pa.array(["2024-01-01", "2024-02-01"] * 150))
    .append_column("sparse", pa.array([1.5, *[None] * 9] * 30))
)
OLD_COLUMNS = infer_columns(TABLE, np.arange(300), TABLE.column_names, Hints())
COLUMNS = replace(OLD_COLUMNS, missing_rates=estimate_missing_rates(TABLE, TABLE.column_names))


@pytest.mark.parametrize("columns", [COLUMNS, OLD_COLUMNS])
@pytest.mark.parametrize("name", TABLE.column_names)
@pytest.mark.parametrize("cell", [None, " ", "NA"])
def test_blank_column_is_refused_by_name(columns, name, cell):
    with pytest.raises(InputError, match=f"learned from '{name}', but all 300 rows are blank"):
        validate_not_blank(with_column(TABLE, name, pa.array([cell] * 300, pa.string())), columns)


def test_missing_values_that_training_makes_plausible_are_accepted():
    assert validate_not_blank(TABLE.slice(1, 9), COLUMNS) == []
    assert validate_not_blank(TABLE.slice(0, 0), COLUMNS) == []
    assert validate_not_blank(with_column(TABLE, "area", [None] * 299 + [80.0]), COLUMNS) == []
    assert validate_not_blank(with_column(TABLE.slice(0, 1), "area", [np.nan]), COLUMNS) == ["area"]
