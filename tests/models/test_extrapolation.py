"""`linear` follows a trend beyond the training range, but not an outlier."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.tables import save, summary
from sweeps.family import Context
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.kinds import Hints, infer_columns
from sweeps.prepare.splits import FinalSplits, Splits
from sweeps_models.linear import Linear, LinearHyperparameters

NOISE = np.random.default_rng(0).normal(size=2000)


def build_folds(cells, targets, train_row_count, splits_class=Splits, **column_changes):
    table, rows = pa.table({"x": cells}), np.arange(len(targets))
    columns = replace(infer_columns(table, rows, ["x"], Hints(kept={"x"})), **column_changes)
    splits = splits_class.of_pairs([(rows[:train_row_count], rows[train_row_count:])], len(rows))
    return Folds(columns.read(table, strict=True)[0], Truth(targets), columns.schema(0), splits)


def get_errors(folds):
    learner = Linear().start([LinearHyperparameters()], [folds[0].visible], Context(folds.schema), 0, None)
    learner.advance()
    return np.abs(
        folds[0].encoder.unstandardise(learner.predict()[0][0, :, 0]) - folds.truth.targets[folds[0].valid_rows]
    )


@pytest.mark.parametrize("splits_class", [Splits, FinalSplits])
@pytest.mark.parametrize("direction", [1, -1])
def test_linear_follows_a_trend_and_other_families_get_clipped_inputs(splits_class, direction):
    x = direction * np.arange(800.0)
    folds = build_folds(x, 2 * x + NOISE[:800], 200, splits_class)
    assert get_errors(folds).mean() < 1.5
    assert np.abs(folds[0].visible.valid.one_hot(folds.schema)).max() < 3


@pytest.mark.parametrize("day_count", [28, 60, 200, 300, 900])
def test_linear_follows_a_trend_along_dates(day_count):
    days = np.arange(2 * day_count)
    folds = build_folds(np.datetime64("2021-01-01") + days.astype("m8[D]"), 2.0 * days + NOISE[: len(days)], day_count)
    assert get_errors(folds).mean() < 1 + 0.02 * day_count  # about day_count / 2 if inputs are clipped


@pytest.mark.parametrize("outlier", [300, 999, -999, 1e9, np.inf])
def test_one_outlier_costs_a_fold_no_more_than_clipping_does(outlier):
    x = np.random.default_rng(0).uniform(0, 100, 300)
    cells, targets = np.append(x[:-1], outlier), 2 * x + NOISE[:300]
    errors = get_errors(build_folds(cells, targets, 240))
    np.testing.assert_array_equal(errors, get_errors(build_folds(cells, targets, 240, extrapolates=False)))
    assert errors.max() < 250


def test_final_model_does_not_follow_a_distant_or_a_known_outlier():
    x = np.random.default_rng(0).uniform(0, 100, 300)
    cells = np.concatenate([[999], x[1:-3], [300, 999, -1e9]])
    excess = build_folds(cells, x, 297, FinalSplits)[0].visible.valid.excess
    assert (excess[:, 0] != 0).tolist() == [True, False, False]


def test_runs_of_earlier_formats_encode_as_they_did():
    days = np.arange(100)
    fold = build_folds(np.datetime64("2021-01-01") + days.astype("m8[D]"), 2.0 * days, 40, extrapolates=False)[
        0
    ].visible
    assert fold.valid.excess is None
    assert fold.train.numbers.std(axis=0) == pytest.approx(1, abs=1e-4)


def test_saved_model_forecasts_along_data_time(sweeps, tmp_path):
    days = np.arange(500)
    table = pa.table(
        {"date": (np.datetime64("2021-01-01") + days.astype("m8[D]")).astype(str), "sales": 2.0 * days + NOISE[:500]}
    )
    data = f"data.path={save(table, tmp_path / 'sales.csv')}", "data.target=sales", "data.time=date"
    sweeps("run", *data, "model=linear", "search.trials=1", "--out", "run", "--final")
    result = summary(tmp_path / "run")
    assert max(result["chosen"]["loss_mean"], result["test"]["loss"]) < 5
    future = save(pa.table({"date": ["2023-09-28", "9999-12-31"]}), tmp_path / "future.csv")
    assert "'date': 1 of 2 values are outliers" in sweeps("predict", "run", future, "--out", "out.parquet").err
    assert pq.read_table("out.parquet")["prediction"][0].as_py() == pytest.approx(2000, rel=0.005)
