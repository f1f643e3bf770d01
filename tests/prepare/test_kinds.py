import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.errors import InputError
from sweeps.prepare.kinds import Hints, infer_columns

ROWS = np.arange(40)


def infer(hints=None, **columns):
    table = pa.table(columns)
    return infer_columns(table, np.arange(len(table)), table.column_names, Hints(source_rows=50, **hints or {}))


def read(columns, strict=True, **cells):
    return columns.read(pa.table(cells), strict=strict)[0]


def test_ids_free_text_and_constants_are_left_out_and_their_lookalikes_are_not():
    columns = infer(
        row=ROWS[::-1],
        customerId=ROWS * 977 + 10**6,
        ticket=[f"T{n}" for n in ROWS],
        remark=[f"it was the {min(n, 30)}th time that this happened" for n in ROWS],
        one=np.ones(40),
        blank=pa.nulls(40, pa.float64()),
        year=ROWS + 1950,
        paid=ROWS * 977,
        shop_id=ROWS % 7,
        ticked=[1.0, None] * 20,
    )
    assert columns.numeric == ("year", "paid", "shop_id", "ticked")
    assert list(columns.left_out.values()) == [
        *["an id or a row number"] * 3,
        "free text",
        *["the same in every row"] * 2,
    ]


def test_each_guess_has_an_override():
    kinds = {"row": "numeric", "ticket": "categorical", "size": "numeric", "zip": "numeric", "day": "dates"}
    cells = {
        "row": ROWS,
        "ticket": [f"T{n}" for n in ROWS],
        "size": ["3", "4", "5", "unknown"] * 10,
        "zip": ["01067", "10115"] * 20,
        "day": 20240101 + ROWS % 20,
    }
    assert list(infer(**cells).categorical) == ["size", "zip"]
    columns = infer({"kinds": kinds, "time_format": "%Y%m%d"}, **cells)
    assert (columns.numeric, list(columns.dates), list(columns.categorical)) == (
        ("row", "size", "zip"),
        ["day"],
        ["ticket"],
    )
    np.testing.assert_array_equal(read(columns, **cells).numbers[1, :4], [3, 4, 5, np.nan])


def test_yes_and_no_are_numbers_in_any_spelling_but_none_is_a_third_answer():
    columns = infer(lift=["Yes", "no", "", "NA"], pool=["yes", "no", "None", "no"])
    assert (columns.booleans, columns.categorical) == (("lift",), {"pool": 3})
    for spelling in (["TRUE", "false"], [1, 0], [True, False]):
        assert read(columns, lift=spelling, pool=["no"] * 2).numbers[0].tolist() == [1, 0]
    with pytest.raises(InputError, match="'lift' holds yes or no, but data row 2 has 'maybe'"):
        read(columns, lift=["yes", "maybe"], pool=["no"] * 2)


def test_measurements_among_much_text_are_refused_and_not_left_out():
    with pytest.raises(InputError, match=r"data row 2 has '<0\.1'"):
        infer(dose=[cell for n in ROWS for cell in (f"{n}.5", "<0.1")])


def test_spellings_of_one_category_are_merged_but_short_codes_are_not():
    towns = ["Köln", "ko\u0308ln", "BAD\u00a0 EMS", "Bad Ems"]
    assert infer(town=towns, genes=["Aa", "AA", "aa", "AA"]).categorical == {"town": 2, "genes": 3}


def test_levels_that_one_row_has_get_no_input_among_many():
    assert infer(town=[*map("t{}".format, [*range(50), *range(50), *range(100, 130)])]).categorical == {"town": 50}


@given(st.lists(st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2100, 1, 1)), min_size=1, max_size=5))
def test_a_date_gives_its_day_weekday_and_hour(moments):
    columns = infer(at=["2024-01-01 03:00", "2024-01-02 04:00"])
    for cells in (moments, [f"{each:%B %d, %Y %H:%M:%S}" for each in moments], [f"{each}+05:30" for each in moments]):
        typed = read(columns, at=cells)
        assert typed.numbers[3].tolist() == [each.day for each in moments]
        assert [part.indices.to_pylist() for part in typed.categories] == [
            [each.weekday() for each in moments],
            [each.hour for each in moments],
        ]


def test_ambiguous_dates_need_an_option_and_new_rows_are_read_as_the_old_ones_were():
    with pytest.raises(InputError, match=r"'day': data row 2 has '01/02/2024'.*data\.day_first=true"):
        infer(day=["03/03/2024", "01/02/2024"])
    for columns in (infer({"day_first": False}, day=["03/03/2024", "01/02/2024"]), infer(day=["3/13/24", "1/2/24"])):
        assert read(columns, day=["05/06/2024", "2024-05-07"]).numbers[3].tolist() == [6, 7]
        with pytest.raises(InputError, match="holds dates, but data row 1 has '25/12/2024'"):
            read(columns, day=["25/12/2024"])
    iso = infer(day=["2024-01-01", "2024-01-02"])
    with pytest.raises(InputError, match="day first or the month first"):
        read(iso, day=["05/06/2024"])
    assert iso.read(pa.table({"day": ["05/06/2024"]}), strict=False)[1] == 1


def test_a_slip_among_dates_is_named_and_ranges_are_no_dates():
    with pytest.raises(InputError, match=r"holds dates, but data row 40 has 'soon'.*data\.dates="):
        infer(day=[f"2024-01-{n % 28 + 1:02}" for n in ROWS[1:]] + ["soon"])
    assert list(infer(age=["10-19", "20-29"] * 2, grade=["40-50-60", "70-80-90"] * 2).categorical) == ["age", "grade"]
