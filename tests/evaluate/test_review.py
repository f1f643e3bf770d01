"""Schemes, metrics, out-of-fold predictions and diagnoses, through the commands."""

import shlex

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

from support.tables import TOY, houses, predicting, rows, save, summary, with_column
from sweeps.config.compose import compose

SMALL = ["model=[linear,mlp]", "search.trials=4", "asha.min_epochs=2", "asha.max_epochs=6", "model.mlp.space.width=16"]


def out_of_fold(run):
    """For each trial, each fold's rows and their predictions."""
    table, trials = pq.read_table(run / "out_of_fold").to_pydict(), {}
    keys, places = np.column_stack([table["trial"], table["fold"]]), np.array(table["row"])
    values = np.array(table.get("prediction") or table["proba_yes"])
    for trial, fold in np.unique(keys, axis=0):
        own = (keys == (trial, fold)).all(axis=1)
        trials.setdefault(trial, []).append((places[own], values[own]))
    return trials


@pytest.mark.parametrize(
    ("scheme", "folds"),
    [
        ("cv=kfold cv.folds=3 cv.repeats=2", 6),
        ("cv=holdout", 1),
        ("cv=shuffle", 10),
        ("cv=bootstrap cv.repeats=3", 3),
        ("cv=rotating", 1),
        ("cv=loo", 48),
    ],
)
def test_every_scheme_stores_the_predictions_that_its_scores_came_from(sweeps, tmp_path, scheme, folds):
    table, run = houses(60), tmp_path / "run"
    weights, prices = np.random.default_rng(0).uniform(0.5, 4, 60), table["price"].to_numpy()
    path = save(table.append_column("size", [weights]), tmp_path / "houses.csv")
    printed = sweeps("run", *predicting(path), *SMALL, *scheme.split(), "data.weight=size", "--out", run, "--final").out
    complete = {trial["trial"]: trial for trial in rows(run, "trials") if trial["status"] == "complete"}
    stored, result = out_of_fold(run), summary(run)
    assert stored.keys() == complete.keys()
    assert {trial["family"] for trial in complete.values()} == {"linear", "mlp"}
    for number, trial in complete.items():
        losses = [np.average((values - prices[at]) ** 2, weights=weights[at]) for at, values in stored[number]]
        fold_weights = [weights[at[0]] for at, _ in stored[number]] if scheme == "cv=loo" else None
        assert (len(losses), trial["loss_mean"]) == (folds, pytest.approx(np.average(losses, weights=fold_weights)))
        assert (trial["loss_std"] is None) == (folds == 1)
    assert not list(run.glob("out_of_fold_pending/*"))
    assert result["chosen"]["loss_corrected"] >= result["chosen"]["loss_mean"]
    assert "linear beats mlp by" in printed or "no detectable difference" in printed
    assert (
        ("rotating_loss" in rows(run, "curves")[0]) == ("on the rotating fold" in printed) == (scheme == "cv=rotating")
    )
    test = pq.read_table(run / "test_predictions.parquet").to_pydict()
    expected = metrics.mean_squared_error(test["actual"], test["prediction"], sample_weight=weights[test["row"]])
    assert result["test"]["loss"] == pytest.approx(expected)


def test_asha_and_the_choice_go_by_the_selected_metric(sweeps, table, tmp_path):
    run, is_sold = tmp_path / "run", houses()["sold"].to_numpy() == "yes"
    options = *SMALL, "model=mlp", "search.trials=12", "select.metric=average_precision", "data.positive=no"
    assert "average precision" in sweeps("run", *predicting(table, "sold"), *options, "--out", run).out
    trials, curves = rows(run, "trials"), {}
    for row in rows(run, "curves"):
        curves.setdefault(row["trial"], {}).setdefault(row["epoch"], []).append(row["average_precision"])
    means = {trial: [np.mean(folds) for folds in epochs.values()] for trial, epochs in curves.items()}
    assert [trial["metric_mean"] for trial in trials] == pytest.approx([max(means[n]) for n in range(12)])
    promoted = {0, *sorted(means, key=lambda trial: -max(means[trial][:2]))[:4]}
    assert {trial["trial"] for trial in trials if trial["status"] == "complete"} == promoted
    chosen = summary(run)["chosen"]
    assert chosen["trial"] == max(promoted, key=lambda trial: max(means[trial]))
    areas = [
        metrics.average_precision_score(~is_sold[at], 1 - values) for at, values in out_of_fold(run)[chosen["trial"]]
    ]
    assert chosen["metric_corrected"] <= chosen["metric_mean"] == pytest.approx(np.mean(areas))


def test_one_se_prefers_the_lower_degree_and_a_real_difference_is_said_plainly(sweeps, tmp_path):
    table = houses()
    curved = (table["garden"].to_numpy() - 450) ** 2 + np.random.default_rng(1).normal(0, 30_000, 300)
    path = save(
        with_column(table, "price", curved).select(["garden", "price", "sold", "grade"]), tmp_path / "curved.csv"
    )
    space = [f"model.linear.space.{each}" for each in ("degree=1,2,3,4,5", "penalty=l2", "strength=1e-2")]
    both = *TOY, "model=[linear,toy]", "search.trials=5", "asha.max_epochs=9"
    printed = sweeps("run", *predicting(path), *both, *space, "select.rule=one_se", "--out", "run").out
    result = summary(tmp_path / "run")
    assert result["chosen"]["params"]["degree"] == 2
    assert "simplest trial within one standard error" in printed
    assert "linear beats toy by" in printed
    (pair,), best = result["comparisons"], result["families"]
    differences = np.subtract(best["toy"]["fold_losses"], best["linear"]["fold_losses"])
    assert pair["difference"] == pytest.approx(best["toy"]["loss_corrected"] - best["linear"]["loss_corrected"])
    assert pair["standard_error"] == pytest.approx(1.5 * differences.std(ddof=1) / 5**0.5)


@pytest.mark.parametrize(
    ("kind", "overrides", "remedy"),
    [
        (None, "model=linear model.linear.space.strength=1e-3", None),
        (
            "overfitting",
            "model=mlp search.trials=1 model.mlp.space.lr=0.03 model.mlp.space.dropout=0",
            "dropout=interval",
        ),
        (
            "still_improving",
            "model=mlp search.trials=1 model.mlp.space.lr=3e-4 asha.max_epochs=9",
            "asha.max_epochs=27",
        ),
        (
            "edge_of_range",
            "model=linear model.linear.space.strength=tag(log,interval(1,100))",
            "tag(log,interval(0.1,10))",
        ),
        ("baseline", "model=linear data.target=garden", "search.trials=12"),
        ("giveaway", "model=linear data.drop=[garden] data.target=grade", "data.drop=[garden,price]"),
    ],
)
def test_a_diagnosis_comes_with_an_override_that_works(sweeps, table, tmp_path, kind, overrides, remedy):
    arguments = [*predicting(table), "search.trials=4", *overrides.split()]
    printed = sweeps("run", *arguments, "--out", "run").out
    found = {each["kind"]: each for each in summary(tmp_path / "run")["diagnoses"]}
    if kind is None:
        assert not found
        return
    assert remedy in found[kind]["overrides"][0]
    assert f"Try: {shlex.join(found[kind]['overrides'])}" in printed
    assert compose([*arguments, *found[kind]["overrides"]]).settings != compose(arguments).settings
