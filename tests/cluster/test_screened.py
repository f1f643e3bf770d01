"""asha.folds in whole sweeps."""

from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

from support.tables import TOY, houses, predicting, rows, save, summary, with_column
from sweeps.api.run import create
from sweeps.config.compose import compose

SMALL = ["model=mlp", "model.mlp.space.width=8", "model.mlp.space.depth=1", "asha.min_epochs=1", "asha.max_epochs=3"]


def test_a_screened_sweep_ranks_only_trials_with_all_folds_and_scores_them_as_any_other(sweeps, tmp_path):
    common = [*predicting(save(houses(3200), tmp_path / "large.csv")), *SMALL, "search.trials=20"]
    assert "mlp: judged on the first fold" in sweeps("run", *common, "--out", "screened").err
    sweeps("run", *common, "asha.folds=all", "asha.min_epochs=3", "--out", "whole")
    run, whole = tmp_path / "screened", rows(tmp_path / "whole", "trials")
    complete = [row for row in rows(run, "trials") if row["status"] == "complete"]
    pruned = [row for row in rows(run, "trials") if row["status"] == "pruned"]
    assert (len(complete), len(pruned)) == (3, 17)
    assert complete == [whole[row["trial"]] for row in complete]
    assert {(row["folds"], row["loss_mean"], len(row["fold_losses"])) for row in pruned} == {(1, None, 1)}
    assert summary(run)["epochs_trained"] == pytest.approx(9 + sum(row["epochs"] for row in pruned) / 5)
    assert summary(run)["chosen"]["loss_corrected"] is not None
    assert len(pq.read_table(run / f"out_of_fold/{summary(run)['chosen']['trial']}.parquet")) == 2560

    assert "on the first fold" in sweeps("show", run, "--trial", pruned[0]["trial"]).out
    assert "On the first fold" in (run / "report.html").read_text()
    assert "pruned" in sweeps("final", run, "--trial", pruned[0]["trial"], status=2).err
    sweeps("resume", run, "search.trials=30")
    assert sum(row["folds"] == 5 for row in rows(run, "trials")) >= 4


def test_of_single_fits_only_the_slow_are_screened(sweeps, table, tmp_path):
    models = "model=[tree,forest]", "model.forest.space.n_estimators=3", "search.trials=7"
    assert "  forest: judged on" in sweeps("run", *predicting(table), *models, "asha.folds=1", "--out", "run").err
    assert summary(tmp_path / "run")["statuses"] == {"tree": {"complete": 7}, "forest": {"complete": 3, "pruned": 4}}
    pruned = next(row["trial"] for row in rows(tmp_path / "run", "trials") if row["status"] == "pruned")
    assert "one in 3 gets all folds" in sweeps("show", "run", "--trial", pruned).out


@pytest.mark.parametrize(
    ("size", "target", "overrides", "folds"),
    [
        (3200, "price", [], 1),
        (4500, "sold", [], 1),
        (3000, "price", [], "auto"),
        (4500, "rare", [], "auto"),
        (3200, "price", ["search.trials=19"], "auto"),
        (3200, "price", ["cv=holdout"], "auto"),
        (4500, "price", ["data.time=garden"], "auto"),
        (4500, "price", ["data.group=garden"], "auto"),
        (300, "price", ["asha.folds=2"], 2),
    ],
)
def test_auto_screens_only_where_one_fold_can_stand_for_all(tmp_path, size, target, overrides, folds):
    table = houses(size)
    if target == "rare":
        table, target = with_column(table, "sold", ["no" if row % 30 else "yes" for row in range(size)]), "sold"
    given = [*predicting(save(table, tmp_path / "table.csv"), target), "model=toy", "search.trials=20", *overrides]
    with ExitStack() as held:
        assert create(compose(given, TOY[1]), "run", held).run.settings().asha.folds == folds


@pytest.mark.parametrize("value", ["0", "some", "0.5"])
def test_other_values_are_refused(sweeps, value):
    assert "give a number of folds" in sweeps("run", "data=diabetes", f"asha.folds={value}", status=2).err
