"""Two-digit years."""

import datetime
import json
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pytest

from sweeps.prepare.columns import Columns
from sweeps.prepare.kinds import Hints, infer_columns
from sweeps.prepare.times import time_order


@pytest.fixture(autouse=True)
def fix_current_year(monkeypatch):
    monkeypatch.setattr("sweeps.prepare.centuries.get_current_year", lambda: 2027)


def format_dates(years):
    return [f"15/03/{year % 100:02}" for year in years]


def infer_stored_columns(name, cells):
    columns = infer_columns(pa.table({name: cells}), np.arange(len(cells)), [name], Hints())
    return Columns.from_json(json.loads(json.dumps(asdict(columns))))


def read_dates(columns, cells):
    days = columns.read(pa.table({columns.names[0]: cells}), strict=True)[0].numbers[0]
    return [datetime.date(1970, 1, 1) + datetime.timedelta(days=day) for day in days]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("date", range(1940, 2006)),
        ("date", range(1930, 2026)),
        ("date", range(1930, 1961)),
        ("date", [1955, 1980, 1992]),
        ("date", [1955, *range(2018, 2027)]),
        ("date", range(2020, 2056)),
        ("date", range(2029, 2036)),
        ("date_of_birth", [1930, 1955, 2025]),
    ],
)
def test_two_digit_years_are_past_unless_they_run_on_into_the_future(name, years):
    dates = read_dates(infer_stored_columns(name, format_dates(years)), format_dates(years))
    assert dates == [datetime.date(year, 3, 15) for year in years]


@pytest.mark.parametrize(
    ("training_cells", "year"),
    [
        (format_dates(range(1960, 2000)), 1955),
        (format_dates(range(2020, 2051)), 2055),
        (["1950-01-01", "1990-01-01"], 1955),
        (["2030-01-01", "2050-01-01"], 2055),
    ],
)
def test_new_rows_use_the_window_of_training(training_cells, year, monkeypatch):
    columns = infer_stored_columns("date", training_cells)
    monkeypatch.setattr("sweeps.prepare.centuries.get_current_year", lambda: 2060)
    assert read_dates(columns, ["15/03/55"]) == [datetime.date(year, 3, 15)]


def test_models_of_earlier_formats_keep_their_window():
    stored_dates = {"date": {"day_first": True, "time_format": None, "has_clock": False}}
    columns = replace(infer_stored_columns("date", format_dates([1955, 1980])), dates=stored_dates)
    assert [date.year for date in read_dates(columns, format_dates([68, 69]))] == [2068, 1969]


def test_time_order_crosses_the_pivot_of_strptime():
    assert time_order("date", pa.chunked_array([format_dates(range(1965, 1975))]), None).tolist() == list(range(10))
