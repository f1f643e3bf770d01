import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from sweeps.prepare.hashes import RowHashes, hash_rows, repeat_units
from sweeps.prepare.orders import rank


def cells(column):
    return hash_rows(pa.table({"x": column})).cells[0].tolist()


def measurements(rows=200):
    random = np.random.default_rng(0)
    return pa.table({"id": np.arange(rows), **{name: random.normal(size=rows) for name in "abc"}})


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        (["3504.", " 3504", "3.504e3", "-0", "1e20"], pa.array([3504.0, 3504.0, 3504.0, 0.0, 1e20])),
        (["7.0", "", "NA", "?"], pa.array([7, None, None, None])),
        (["0.1", "17.99", "nan"], pa.array([0.1, 17.99, np.nan], pa.float32())),
        (["1.50"], pa.array([Decimal("1.5")])),
        (["1234567890123456789", "18446744073709551615"], pa.array([1234567890123456789, 2**64 - 1], pa.uint64())),
        (["TRUE", "False", "1"], pa.array([True, False, True])),
        ([" Straße ", "b", ""], pa.array(["STRASSE", "B", None]).dictionary_encode()),
        (["2020-03-01", "2020-03-02 00:00:00"], pa.array([dt.date(2020, 3, 1), dt.date(2020, 3, 2)])),
        (
            ["2020-03-01", "2020-03-01T10:30", "2020-03-01 10:30:20", "2020-03-01 10:30:00.5"],
            pa.array([dt.datetime(2020, 3, 1, *time) for time in [(), (10, 30), (10, 30, 20), (10, 30, 0, 500_000)]]),
        ),
        (["2020-03-01 11:00:00+01:00"], pa.array([dt.datetime(2020, 3, 1, 10)], pa.timestamp("ns", "UTC"))),
        (["", ""], pa.nulls(2)),
    ],
)
def test_a_cell_hashes_the_same_as_text_and_typed(text, typed):
    assert cells(text) == cells(typed)


@pytest.mark.parametrize(
    "column",
    [
        [str(1234567890123456789 + step) for step in range(5)],
        [1234567890123456789 + step for step in range(5)],
        [1_700_000_000.0, 1_700_000_001.0, 0.0, None, np.inf, -np.inf],
        ["2020-03-01 10:00", "2020-03-01 10:00:01", "2020-03-01", "2020-13-45 10:00Z"],
        [[1, 2], [2, 1], None],
        [{"a": 1}, {"a": 2}],
        [b"\xff", b"\xfe", b"a", None],
    ],
)
def test_different_cells_hash_differently(column):
    assert len(set(cells(column))) == len(column)


def test_a_number_hashes_the_same_in_a_column_with_text():
    assert cells(["1.50", "see note"])[0] == cells([1.5])[0]


def test_hashes_never_change_because_ledgers_keep_them():
    stored = [1032828114, 463005629, 1428507012, 3416485974, 225423539, 0]
    assert cells(["3504", "0.1", "Adelie", "1234567890123456789", "2020-03-01", ""]) == stored


def test_the_digest_follows_cells_and_their_order_but_not_their_type():
    table = measurements()
    as_strings = table.cast(pa.schema([(name, pa.string()) for name in table.column_names]))
    assert hash_rows(table).digest == hash_rows(as_strings, "id").digest
    assert hash_rows(table).digest != hash_rows(table[::-1]).digest


@pytest.mark.parametrize("id_column", [None, "id"])
@pytest.mark.parametrize("rows", [0, 200])
def test_hashes_survive_safetensors(id_column, rows):
    hashes = hash_rows(measurements(rows), id_column)
    restored = RowHashes.from_arrays(load(save(hashes.to_arrays())))
    assert len(restored) == rows
    np.testing.assert_equal(restored.to_arrays(), hashes.to_arrays())


def test_taking_hashes_is_hashing_the_taken_rows():
    table, rows = measurements(), np.array([7, 3, 3, 150])
    taken, expected = hash_rows(table, "id").take(rows), hash_rows(table.take(rows), "id")
    assert taken.digest == expected.digest
    assert taken.ids.tolist() == expected.ids.tolist()


def test_repeats_share_a_unit_whatever_their_id():
    table = measurements().take([*range(200), 5, 5, 9]).set_column(0, "id", pa.array(range(203)))
    assert repeat_units(hash_rows(table, "id")).tolist() == [*range(200), 5, 5, 9]
    assert repeat_units(hash_rows(table)).tolist() == list(range(203))


def test_units_are_positions_within_the_selection():
    hashes = hash_rows(measurements().take([*range(200), 5, 150]))
    assert repeat_units(hashes, np.arange(100, 202)).tolist() == [*range(101), 50]


def test_a_row_that_fills_much_of_the_table_is_an_ordinary_value():
    wide = pa.table({f"x{i}": column for i, column in enumerate(np.random.default_rng(0).normal(size=(30, 200)))})
    units = repeat_units(hash_rows(wide.take([*range(200), *[0] * 80, 1])))
    assert units.tolist() == [*range(280), 1]


def test_rows_that_repeat_by_chance_are_their_own_units():
    random = np.random.default_rng(0)
    table = pa.table({"a": random.integers(0, 30, 2000), "b": random.integers(0, 30, 2000)})
    assert repeat_units(hash_rows(table)).tolist() == list(range(2000))


@given(st.lists(st.floats() | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52, 1 - 2**-53, 5e-324]), min_size=1))
def test_ranks_count_the_numbers_below_however_close(numbers):
    keys = np.where(np.isnan(numbers), np.inf, numbers)
    assert rank(np.array(numbers))[0].tolist() == (keys[:, None] > keys).sum(axis=1).tolist()
