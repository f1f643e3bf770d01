"""Guarantees 3 and 5 through a week of ordinary work. The rows are split as a run splits them, and nothing trains."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from support.tables import houses, predicting, rows, save, with_column
from sweeps.api.run import create
from sweeps.config.compose import compose
from sweeps.errors import InputError, SealError


def sales(count=400, first=0, seed=0):
    """Ten houses a street and four a day. `key` is how the test knows a row, and is never saved without data.id."""
    keys = np.arange(first, first + count)
    table = houses(count, seed).append_column("street", pa.array([f"street {key // 10}" for key in keys]))
    days = np.datetime64("2020-01-01") + (keys // 4).astype("timedelta64[D]")
    return table.append_column("day", pa.array(days)).append_column("key", [keys])


@pytest.fixture
def split(tmp_path, capsys):
    def call(table, *overrides, target="price", suffix=".csv"):
        name = f"table{len(list(tmp_path.glob('table*')))}"
        path = save(table if "data.id=key" in overrides else table.drop_columns("key"), tmp_path / (name + suffix))
        with ExitStack() as held:
            create(compose([*predicting(path, target), "model=linear", *overrides]), f"runs/{name}", held)
        run, keys = tmp_path / "runs" / name, table["key"].to_pylist()
        sides = [{keys[row["row"]] for row in rows(run, "splits") if row["sealed"] == side} for side in (False, True)]
        manifest = json.loads((run / "run.json").read_text())
        return SimpleNamespace(dev=sides[0], test=sides[1], said=capsys.readouterr().err, manifest=manifest, run=run)

    return call


def changed(table, name, places, values):
    cells = table[name].to_pylist()
    for place, value in zip(places, values, strict=True):
        cells[place] = value
    return with_column(table, name, cells)


@pytest.mark.parametrize("settings", [[], ["data.id=key"]], ids=["without id", "with id"])
def test_a_week_of_work_never_swaps_a_rows_side(split, sweeps, settings):
    rng, table = np.random.default_rng(0), sales()
    first = split(table, *settings)
    swept, sealed = set(first.dev), set(first.test)
    steps = {
        "copied": lambda t: t,
        "re-sorted": lambda t: t.sort_by("area"),
        "filtered": lambda t: t.filter(pc.field("garden") > 100),
        "a column added": lambda t: t.append_column("rooms", [rng.integers(1, 9, len(t))]),
        "renamed and rescaled": lambda t: with_column(t, "area", t["area"].to_numpy() * 10.76).rename_columns(
            {"area": "feet"}
        ),
        "cells corrected": lambda t: changed(t, "garden", range(0, 300, 10), rng.uniform(0, 900, 30).round(2)),
        "appended": lambda t: pa.concat_tables(
            [t, sales(120, 400, seed=5).rename_columns({"area": "feet"})], promote_options="default"
        ),
    }
    for number, (step, change) in enumerate(steps.items()):
        table = change(table)
        target, suffix = ("price", "sold", "grade")[number % 3], (".csv", ".parquet")[number % 2]
        now = split(table, *settings, f"seed={number}", target=target, suffix=suffix)
        assert not now.test & swept, step
        assert not now.dev & sealed, step
        assert len(now.dev | now.test) == len(table), step
        assert "the rows of table0.csv" in now.said, step
        swept, sealed = swept | now.dev, sealed | now.test
    assert len(now.test) == pytest.approx(0.2 * len(table), abs=2)

    assert "Seal     new" in split(sales(seed=9), *settings).said
    for governing in ("data.group=street", "data.time=day"):
        with pytest.raises(SealError, match=r"seal\.reseal=true"):
            split(table, *settings, governing)
    resealed = split(table, *settings, "data.group=street", "seal.reseal=true")
    assert resealed.manifest["seal"]["seen_test_rows"] == len(resealed.test & swept) > 0
    again = split(table, *settings, "data.group=street")
    assert again.test == resealed.test
    assert f"have seen {len(resealed.test & swept)} of the {len(again.test)} test rows" in again.said


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_explore_shows_only_development_rows_and_its_export_cannot_be_sealed(split, sweeps, tmp_path, suffix):
    table = sales()
    path, out = save(table, tmp_path / "whole.csv"), tmp_path / f"seen{suffix}"
    sweeps("explore", f"data.path={path}", "--out", out)
    export = (pq.read_table if suffix == ".parquet" else pyarrow.csv.read_csv)(out)
    run = split(table, target="sold")
    assert set(export["key"].to_pylist()) == run.dev
    assert export["area"].equals(table["area"].take(sorted(run.dev)))
    with pytest.raises(SealError, match="No row is left to seal"):
        split(export)
    assert split(export, "seal.fraction=0").dev == run.dev

    wild = changed(table, "garden", [min(run.test)], [987654.0])
    described = sweeps("explore", f"data.path={save(wild, path)}", "data.target=price").out
    assert "320 development rows" in described
    assert f"to {pc.max(export['garden']).as_py():.1f}, median" in described
    assert "overwrite" in sweeps("explore", f"data.path={path}", "--out", path, status=2).err


def test_groups_are_sealed_whole_and_new_rows_follow_their_group(split):
    first = split(sales(), "data.group=street")
    assert len(first.test) == 80
    assert "street" not in first.manifest["columns"]["categorical"]
    later = with_column(sales(40, 400, seed=1), "street", [f"street {number}" for number in range(40)])
    second = split(pa.concat_tables([sales(), later]), "data.group=street")
    assert second.test == first.test | {400 + key // 10 for key in first.test}
    assert "data.group=street, which is not set now" in split(sales()).said


def test_the_latest_times_are_sealed_and_later_rows_join_them(split):
    shuffled = sales().take(np.random.default_rng(0).permutation(400))
    first = split(shuffled, "data.time=day")
    assert first.test == set(range(320, 400))
    assert "day" not in first.manifest["columns"]["categorical"]
    grown = pa.concat_tables([shuffled, sales(200, 400, seed=1), sales(20, -20, seed=2)])
    second = split(grown, "data.time=day", "cv.gap=2")
    assert (second.dev, second.test) == (set(range(-20, 312)), set(range(320, 600)))

    moved = changed(sales(), "day", [5], [np.datetime64("2021-01-01").item()])
    assert split(moved, "data.time=day").dev == first.dev - {5}


def test_groups_and_time_hold_together_or_are_refused(split):
    run = split(sales(390), "data.time=day", "data.group=street")
    assert max(run.dev) // 4 < min(run.test) // 4
    assert max(run.dev) // 10 < min(run.test) // 10
    with pytest.raises(InputError, match="cannot both be honoured"):
        split(sales(seed=1), "data.time=day", "data.group=town")


def test_rows_that_repeat_the_test_file_or_share_its_groups_are_left_out(split, tmp_path):
    table = sales()
    test = pa.concat_tables([sales(30, 385, seed=1), table.slice(0, 2)]).drop_columns(["key", "sold"])
    run = split(table, f"data.test_path={save(test, tmp_path / 'test.csv')}", "data.group=street")
    assert run.dev == set(range(10, 380))
    assert run.manifest["rows_left_out"] == {"that repeat a test row": 2, "that share a group with a test row": 28}


def test_nothing_is_sealed_on_request_but_no_seal_is_given_up_silently(split):
    assert len(split(sales(), "seal.fraction=0").dev) == 400
    with pytest.raises(SealError, match="No row is left to seal"):
        split(sales())
    split(sales(seed=1))
    with pytest.raises(SealError, match="would train on 80 sealed rows"):
        split(sales(seed=1), "seal.fraction=0")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("data.group=town cv.folds=5", r"only 2 development groups\. Set cv\.folds=2"),
        ("data.group=street cv=loo", "would split the groups"),
        ("data.time=day cv=bootstrap", "later than those it validates on"),
        ("data.time=day cv.repeats=2", "later than those it validates on"),
        ("data.time=day cv.folds=90", "only 80 distinct times"),
        ("data.time=town", "cannot be read as a date"),
        ("cv.gap=2", r"data\.time=COLUMN"),
        ("data.weight=age", "has no weight"),
        ("data.group=price", r"both data\.target and in data\.group"),
        ("select.metric=roc_auc", "a regression task has no such metric"),
        ("select.metric=rsme", "Did you mean 'rmse'"),
        ("select.metric=r2 cv=loo", "single row"),
        ("select.rule=one_se cv=holdout", "several folds"),
        ("final.threshold=f1", "needs two classes"),
        ("final.require.accuracy=90", "between 0 and 1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_leaves_no_trace(split, tmp_path, overrides, expected):
    with pytest.raises(InputError, match=expected):
        split(sales(), *overrides.split())
    assert not list(tmp_path.glob("runs/*")) + list(tmp_path.glob("ledger/tables/*"))


def test_a_rare_class_works_unless_the_metric_needs_it_in_every_fold(split):
    table = with_column(sales(), "sold", ["yes"] * 4 + ["no"] * 396)
    with pytest.raises(InputError, match=r"'yes' has 3 of 320 development rows\. Use fewer folds"):
        split(table, "select.metric=average_precision", target="sold")
    with pytest.raises(InputError, match="only one development group"):
        split(table, "data.group=street", "seal.fraction=0", target="sold")
    assert len(split(table, "select.metric=average_precision", "cv.folds=3", target="sold").dev) == 320


def test_ids_hold_when_only_the_target_and_derived_columns_are_left(split):
    rng = np.random.default_rng(0)
    rooms, annexes = rng.integers(1, 9, 400), rng.random(400) < 0.2
    table = sales().append_column("rooms", [rooms])
    first = split(table, "data.id=key", target="sold")
    derived = pa.table(
        {
            "key": table["key"],
            "sold": table["sold"],
            "all rooms": rooms + annexes,
            "price": rng.random(400),
            "grade": rng.random(400),
        }
    )
    second = split(derived.take(rng.permutation(400)[:300]), "data.id=key", target="sold")
    assert second.test <= first.test
    assert second.dev <= first.dev


def test_later_rows_of_known_groups_keep_their_sides_alone_or_with_the_group_forgotten(split):
    first = split(sales(), "data.group=street")
    later = with_column(sales(400, 400, seed=1), "street", sales()["street"][::-1])
    expected = {799 - key for key in first.test}
    alone = split(later, "data.group=street")
    assert alone.test == expected
    assert "keep the sides that those had in table0.csv" in alone.said
    grown = pa.concat_tables(
        [sales(), with_column(sales(400, 800, seed=2), "street", sales()["street"]), sales(100, 1200, seed=3)]
    )
    forgotten = split(grown)
    assert {key for key in forgotten.test if key < 1200} == first.test | {800 + key for key in first.test}
    assert split(grown, "data.group=street").test == forgotten.test
