import numpy as np
import pyarrow as pa
import pytest

from support.tables import houses, with_column
from sweeps.errors import InputError
from sweeps.prepare.development import Development
from sweeps.prepare.kinds import Hints, infer_columns
from sweeps.prepare.splits import Splits
from sweeps.prepare.target import Target, has_target, infer_target
from sweeps.prepare.values import as_levels

FEATURES = ["area", "age", "town", "garden"]


def columns_of(categorical=(), **cells):
    table = pa.table(cells)
    return infer_columns(
        table, np.arange(len(table)), table.column_names, Hints(dict.fromkeys(categorical, "categorical"))
    )


def target_of(cells, task=None, positive=None):
    return infer_target(pa.table({"y": cells}), np.arange(len(cells)), "y", task, positive)


def folds_of(table, columns=None):
    columns = columns or infer_columns(table, np.arange(len(table)), FEATURES, Hints())
    rows = np.arange(len(table))
    return Development(
        table, columns, Target("price", "regression"), Splits.of_partitions([rows % 3]), rows, rows
    ).folds()


def test_no_encoder_learns_from_its_folds_validation_rows():
    table, other = houses(), houses(seed=1)
    valid = np.arange(300) % 3 == 0
    changed = table
    for name in ("area", "age", "price"):
        changed = with_column(changed, name, np.where(valid, other[name].to_numpy() * 50, table[name].to_numpy()))
    changed = with_column(changed, "town", np.where(valid, "Celle", table["town"].to_pylist()))
    before, after = folds_of(table), folds_of(changed)
    assert after[0].encoder == before[0].encoder
    assert np.array_equal(after[0].visible.train.numbers, before[0].visible.train.numbers)
    assert np.array_equal(after[0].visible.targets, before[0].visible.targets)
    assert after[1].encoder != before[1].encoder


@pytest.mark.parametrize("training", [np.zeros(300), np.r_[np.zeros(299), 1e-3], np.r_[np.arange(299.0), 1e200]])
@pytest.mark.parametrize("outlier", [255, -1e300, np.inf])
def test_a_constant_column_or_an_outlier_gives_no_huge_input(training, outlier):
    fold = folds_of(with_column(houses(), "area", np.r_[outlier, training[1:]]))[0].visible
    assert max(np.abs(side.numbers).max() for side in (fold.train, fold.valid)) <= 25


def test_one_gross_training_value_does_not_flatten_the_others():
    table = houses()
    fold = folds_of(with_column(table, "area", np.r_[table["area"].to_numpy()[:-1], 1e9]))[0].visible
    assert fold.train.numbers[:-1, 0].std() == pytest.approx(1, abs=0.1)


def test_gaps_are_filled_and_marked_and_an_unseen_level_has_no_code():
    table = with_column(houses(), "town", ["Dachau", *houses()["town"].to_pylist()[1:]])
    fold = folds_of(table)[0].visible
    missing = np.isnan(table["age"].to_numpy()[::3])
    assert missing.any()
    assert (fold.valid.numbers[missing, 1] == 0).all()
    assert np.array_equal(fold.valid.numbers[:, 3] > 0, missing)
    assert np.flatnonzero(fold.valid.codes[:, 0] == -1).tolist() == [0]


def test_folds_that_do_not_all_fit_in_memory_are_encoded_alike_on_demand(monkeypatch):
    shared = folds_of(houses())
    monkeypatch.setattr("sweeps.prepare.folds._SHARED_BYTES", 1)
    monkeypatch.setattr("sweeps.prepare.folds._OWN_BYTES", 1)
    on_demand = folds_of(houses())
    assert on_demand.at_once == 1
    assert all(
        np.array_equal(on_demand[n].visible.valid.numbers, shared[n].visible.valid.numbers) for n in (0, 2, 1, 0)
    )


def test_columns_are_typed_by_their_cells():
    columns = columns_of(
        ["zip"],
        number=[" 1", "2.", "?", "NA", "", "1e3"] * 4,
        word=["None", "a", "", " a ", "None", "a"] * 4,
        zip=[1, 2, 3] * 8,
        name=[f"n{row}" for row in range(24)],
        same=["x"] * 24,
        term=["36 months", "60 months"] * 12,
    )
    assert (columns.numeric, columns.gappy, columns.categorical) == (
        ("number",),
        ("number",),
        {"word": 3, "zip": 3, "term": 2},
    )
    assert list(columns.left_out) == ["name", "same"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([*map(str, range(30)), "12o"], "data row 31 has '12o'.*data.categorical"),
        (["1,5", "2,25", "3"] * 5, "data row 1 has '1,5'.*data.decimal=,"),
        ([f"{n} 500" for n in range(1, 9)], "data.thousands"),
        ([f"{'$€'[n % 2]}{n}.50" for n in range(30)], "one unit"),
        ([*(f"${n}.50" for n in range(30)), "$12o"], r"data row 31 has '\$12o'"),
        ([f"{n} kg" for n in range(30)], "without its unit"),
        (["size", *map(str, range(30))], "units or a second header"),
    ],
)
def test_text_among_numbers_is_named_and_never_taken_for_categories(cells, expected):
    with pytest.raises(InputError, match=expected):
        columns_of(size=cells)


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["no", " yes"] * 9, "binary", ("no", "yes")),
        (["1.0", "0", "1"] * 9, "binary", ("0", "1.0")),
        ([True, False] * 9, "binary", ("false", "true")),
        (list(range(10)) * 3, "multiclass", tuple(map(str, range(10)))),
        (["None", "Some", "All"] * 9, "multiclass", ("All", "None", "Some")),
        ([3, 4.5, 5, 6] * 9, "regression", ()),
        (list(range(20)), "regression", ()),
    ],
)
def test_the_task_follows_from_the_target(cells, task, classes):
    target = target_of(cells)
    assert (target.task, target.classes) == (task, classes)


def test_labels_come_back_as_they_were_typed():
    for cells in (["007", "8"], [3, 10], [False, True], ["a", "b"]):
        assert target_of(cells * 9).labels(np.array([0, 1])).to_pylist() == cells
    assert target_of(["no", "yes"] * 9, positive="no").positive == 0
    assert has_target(pa.chunked_array([["1", "NA", "", "2"]])).tolist() == [True, False, False, True]


def test_na_is_no_class_unless_the_user_says_so():
    column = pa.chunked_array([["EU", "NA", "", "None"]])
    assert has_target(column).tolist() == [True, False, False, True]
    assert has_target(column, every_word_is_a_class=True).tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("cells", "task", "expected"),
    [([1e200, 2, 3], None, "Rescale"), (["a", "b"], "regression", "holds text"), (["a"], None, "nothing to learn")],
)
def test_a_target_that_cannot_be_learned_is_refused(cells, task, expected):
    with pytest.raises(InputError, match=expected):
        target_of(cells * 9, task)


@pytest.mark.parametrize(("zone", "suffix"), [(None, ""), ("UTC", "+00:00")])
def test_a_moment_is_the_same_level_in_parquet_and_in_csv(zone, suffix):
    spelt = [moment + suffix for moment in ("2020-01-04T00:00:00", "2020-01-04 10:30:00", "2020-01-04 10:30:00.250")]
    text = pa.chunked_array([spelt])
    assert as_levels(text.cast(pa.timestamp("us", zone))).to_pylist() == as_levels(text).to_pylist()
    assert len(as_levels(text).dictionary) == 3
