"""Guarantee 5 for every scheme."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.config.settings import CV
from sweeps.errors import InputError
from sweeps.family import Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.schemes import decide_scheme, make_splits
from sweeps.prepare.structure import Structure, first_of_equals
from sweeps.prepare.times import time_order

SEEDS, SIZES = st.integers(0, 9999), st.integers(60, 200)


def splits_of(structure, classes=None, seed=0, **cv):
    return make_splits(decide_scheme(CV(**cv), structure, classes, needs_spread=False), seed, structure, classes)


@pytest.mark.parametrize(
    ("cv", "count"),
    [
        ({"name": "kfold", "folds": 4, "repeats": 2}, 8),
        ({"name": "holdout"}, 1),
        ({"name": "shuffle", "repeats": 3}, 3),
        ({"name": "bootstrap", "folds": 3}, 3),
        ({"name": "rotating", "folds": 3}, 1),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
@given(SEEDS, SIZES, st.booleans(), st.booleans())
def test_the_sides_are_disjoint_lose_no_row_and_keep_units_whole(cv, count, seed, size, grouped, has_classes):
    rng = np.random.default_rng(seed)
    units = first_of_equals(rng.integers(0, 12 if grouped else 4 * size, size))
    structure, classes = Structure(units, grouped), rng.integers(0, 3, size) if has_classes else None
    splits = splits_of(structure, classes, seed, **cv)
    assert len(splits) == count
    for fold in range(count):
        train, valid = splits[fold]
        assert min(len(train), len(valid)) > 0
        assert not set(units[train]) & set(units[valid])
        assert set(train) | set(valid) == set(range(size))
        assert np.array_equal(valid, splits.validation[0][splits.validation[1] == fold])
        assert np.array_equal(train, splits_of(structure, classes, seed, **cv)[fold][0]) or fold
    if cv["name"] == "kfold":
        assert (np.bincount(splits.validation[0]) == 2).all()
        assert splits.valid_to_train == pytest.approx(1 / 3)
    if cv["name"] == "rotating":
        assert len(set(zip(units[train], splits.rotation, strict=True))) == len(set(units[train]))


@given(SEEDS, SIZES, st.integers(2, 6))
def test_folds_are_stratified_and_repeats_differ(seed, size, count):
    classes = np.arange(size) % 4 // 3
    first, second = splits_of(
        Structure(np.arange(size)), classes, seed, name="kfold", folds=count, repeats=2
    ).fold_of_row
    assert all(np.ptp(np.bincount(first[classes == label], minlength=count)) <= 1 for label in (0, 1))
    assert not np.array_equal(first, second - count)


@pytest.mark.parametrize("name", ["kfold", "holdout", "shuffle", "bootstrap"])
@given(SEEDS)
def test_a_class_of_two_rows_is_trained_on_in_every_fold(name, seed):
    classes = (np.arange(50) < 2).astype(int)
    splits = splits_of(Structure(np.arange(50)), classes, seed, name=name, folds=3)
    assert all(classes[splits[fold][0]].any() for fold in range(len(splits)))


def test_a_bootstrap_draws_as_many_rows_as_there_are_and_validates_on_the_rest():
    splits = splits_of(Structure(np.arange(5000)), name="bootstrap")
    assert [len(splits[fold][0]) for fold in range(20)] == [5000] * 20
    assert splits.valid_sizes.mean() == pytest.approx(5000 / np.e, rel=0.02)


@pytest.mark.parametrize("name", ["kfold", "holdout"])
@given(SEEDS, SIZES, st.integers(0, 3), st.booleans())
def test_every_fold_validates_on_later_times_and_new_groups(name, seed, size, gap, grouped):
    rng = np.random.default_rng(seed)
    times = rng.permutation(size) // 2
    units = first_of_equals((times + rng.integers(0, 2, size)) // 2) if grouped else np.arange(size)
    splits = splits_of(Structure(units, grouped, times), name=name, folds=3, gap=gap)
    for fold in range(len(splits)):
        train, valid = splits[fold]
        assert set(train) == set(np.flatnonzero(times <= times[train].max()))
        assert times[valid].min() > times[train].max() + gap
        assert not set(units[train]) & set(units[valid])
        assert grouped or set(valid) == set(np.flatnonzero(np.isin(times, times[valid])))
    assert times[valid].max() == times.max()


def test_thousands_of_folds_leave_out_single_rows_in_little_memory():
    splits_of(Structure(np.arange(10)), name="loo")  # its imports are not to be counted
    tracemalloc.start()
    splits = splits_of(Structure(np.arange(5000) // 2), name="loo")
    numbers = np.random.default_rng(0).normal(size=(4, 5000))
    folds = Folds(Typed(numbers, []), Truth(numbers[0]), Schema(4, (), 0), splits)
    assert [folds[fold].valid_rows.tolist() for fold in range(1500)] == [[row] for row in range(1500)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 130 * 2**20
    with pytest.raises(InputError, match=r"20,001 times.*cv=kfold"):
        splits_of(Structure(np.arange(20_001)), name="loo")


@pytest.mark.parametrize(
    ("rows", "rare", "cv", "expected"),
    [
        (120, 50, {}, ("kfold", 5, 3)),
        (120, 50, {"folds": 3}, ("kfold", 3, 1)),
        (5000, 50, {}, ("kfold", 5, 1)),
        (100_000, 5000, {}, ("holdout", 5, 1)),
        (100_000, 50, {}, ("kfold", 5, 1)),
    ],
)
def test_auto_goes_by_the_size_of_the_table_and_of_its_rarest_class(rows, rare, cv, expected):
    classes = (np.arange(rows) < rare).astype(int)
    scheme = decide_scheme(CV(name="auto", **cv), Structure(np.arange(rows)), classes, needs_spread=False)
    assert (scheme.name, scheme.folds, scheme.repeats) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["12/31/99", "1/2/00", "1/13/00", "2/1/00"],
        ["31.12.2011", "2.1.2012", "2.1.2012 08:30", "1.2.2012"],
        ["2011-12-31", "2012-01-02 00:00:00", "2012-01-02T08:30:00.5", "2012-02-01"],
        ["2012-01-02T03:00:00+05:00", "2012-01-01T23:00:00Z", "2012-01-02T00:00:00Z", "2012-01-02T00:00:00-01:00"],
        ["2011/9/30", "2011/10/1", "2011/10/2", "2012/1/1"],
        ["2011-09", "2011-10", "2011-11", "2012-01"],
        ["1/13/2012 11:00 AM", "1/13/2012 1:00 PM", "1/14/2012", "2/1/2012"],
        ["30-Sep-11", "1-Oct-11", "1-Apr-12", "2-Apr-12"],
        ["Sep 30, 2011", "October 1, 2011", "Apr 1, 2012", "Apr 2, 2012"],
        ["2", "10", "10.5", "1e2"],
        [2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3],
    ],
    ids=lambda cells: str(cells[1]),
)
def test_times_are_ordered_as_times_and_not_as_text(cells):
    column = pa.chunked_array([[cells[2], None, *cells]])
    assert time_order("day", column, None).tolist() == [2, -1, 0, 1, 2, 3]


def test_dates_whose_order_is_ambiguous_or_unreadable_get_a_message():
    column = pa.chunked_array([["1/2/2012", "2/1/2012"]])
    with pytest.raises(InputError, match=r"day first.*data\.time_format"):
        time_order("day", column, None)
    assert time_order("day", column, "%d/%m/%Y").tolist() == [1, 0]
    with pytest.raises(InputError, match="data row 3 has 'soon'"):
        time_order("day", pa.chunked_array([["2012-01-01", "2012-01-01", "soon"]]), None)
