"""One trial, several runs, and multiruns."""

import json
import shlex

import numpy as np
import pytest
from scipy import stats

from support.tables import TOY, houses, predicting, rows, save, summary
from sweeps.config.compose import compose
from sweeps.config.multirun import expand
from sweeps.config.repeat import as_overrides


def shown(sweeps, *arguments):
    return json.loads(sweeps("show", *arguments, "--json").out)


@pytest.mark.parametrize("limit", ["search.trials=4", "search.seconds=4"])
def test_a_trials_command_trains_it_again_to_the_same_curve(sweeps, tmp_path, limit):
    path = save(houses().rename_columns({"sold": "it's, sold"}), tmp_path / "my houses.csv")
    data = f"data.path={path}", "data.target=it's, sold", "data.drop=[price,grade]"
    sweeps("run", *data, limit, "asha.max_epochs=9", "model.mlp.space.width=16", "seed=3", "--out", "run")
    kinds = {(row["family"], row["status"]): row["trial"] for row in rows(tmp_path / "run", "trials") if row["epochs"]}
    for trial in kinds.values():
        before = shown(sweeps, "run", "--trial", trial)
        sweeps(*shlex.split(before["command"])[1:], "--out", f"again{trial}")
        again = shown(sweeps, f"again{trial}", "--trial", 0)
        assert again["params"] == before["params"]
        np.testing.assert_allclose(again["curves"]["valid_loss"], before["curves"]["valid_loss"], rtol=1e-3)
    assert "no such trial" in sweeps("show", "run", "--trial", 10**6, status=2).err


def test_a_trial_says_why_it_stopped(sweeps, table, tmp_path):
    space = "model.toy.space.lr=choice(0.001,0.01,0.02,0.1,0.5,1e200)"
    sweeps("run", *predicting(table), *TOY, space, "model.toy.space.shape=0", "asha.max_epochs=9", "--out", "run")
    by_lr = {json.loads(row["params"])["lr"]: row["trial"] for row in rows(tmp_path / "run", "trials")}
    for lr, reason in {
        0.001: "rung at epoch 3. It is number 5 of the 5",
        0.5: "all 9 epochs",
        1e200: "diverged",
    }.items():
        assert reason in sweeps("show", "run", "--trial", by_lr[lr]).out
    assert shown(sweeps, "run", "--trial", by_lr[1e200])["curves"]["valid_loss"][0][-1] is None


@pytest.mark.parametrize(
    "arguments",
    [
        ["data=digits", "experiment=plain_mlp", "~model.mlp.space.dropout", "search=tpe", "asha.patience=null"],
        ["data.path=a b.csv", "data.target='null'", 'data.drop=["x,y",z]', "data.delimiter=;", "final.require.r2=0.5"],
        ["data=diabetes", "model=forest", "model.own._target_=sklearn.svm.SVR", "model.own.space.C=0.1,1", "cv=loo"],
        ["data=digits", "data.transform._target_=sklearn.decomposition.PCA", "data.transform.n_components=3"],
    ],
)
def test_settings_survive_being_written_as_overrides(arguments):
    settings = compose(arguments).settings
    assert compose(as_overrides(settings)).settings == settings


def test_multirun_expands_as_hydra_does_but_leaves_a_sweeps_own_lists_whole():
    own = ["model=linear,mlp", "model.mlp.space.depth=2,3", "data.decimal=,", "data.categorical=[a,b]"]
    runs = expand([*own, "data.path=a b.csv,c.csv", "seed=range(0,2)", "data.drop=[x],[y,z]"])
    assert len(runs) == 8
    assert runs[1] == ([*own, *runs[1][1]], ["data.path=a b.csv", "seed=0", "data.drop=[y,z]"])


def test_runs_on_the_same_folds_are_paired_and_others_are_not(sweeps, table, tmp_path):
    one = *predicting(table), "search.trials=1"
    sweeps("run", *one, "model=linear", "--out", "all")
    sweeps("run", *one, "model=linear", "data.drop=[sold,grade,area]", "--out", "fewer")
    sweeps("run", *one, "model=linear", "seed=1", "--out", "seeded")
    (compared,) = shown(sweeps, "all", "fewer", "seeded")["tables"]
    (pair,) = compared["comparisons"]
    gaps = np.subtract(*(summary(tmp_path / run)["chosen"]["fold_losses"] for run in ("fewer", "all")))
    t = gaps.mean() / np.sqrt((1 / 5 + 1 / 4) * gaps.var(ddof=1))
    assert (pair["better"], pair["worse"], pair["p"]) == ("all", "fewer", pytest.approx(2 * stats.t.sf(t, 4)))
    printed = sweeps("show", "all", "fewer", "seeded").out
    assert "all beats fewer by" in printed
    assert "different folds are not paired" in printed


def test_a_multirun_goes_on_after_an_error_is_resumed_and_ranks_its_families(sweeps, tmp_path):
    paths = [save(houses(seed=seed), tmp_path / f"{seed}.csv") for seed in (0, 1)]
    paths[0].rename("away")
    many = "-m", *predicting("0.csv,1.csv"), "seed=0,1", "model=[linear,tree]", "search.trials=1", "--out", "many"
    assert "open once" in sweeps("run", *many, "--final", status=2).err
    printed = sweeps("run", *many, status=2)
    assert "sweeps resume many" in printed.err
    assert "many/0 is left out: it has not begun" in printed.out
    (tmp_path / "away").rename(paths[0])
    assert "mean rank" in sweeps("resume", "many", "search.trials=2").out
    assert [summary(tmp_path / "many" / str(n))["trials"] for n in range(4)] == [4] * 4
    compared = shown(sweeps, "many")
    assert [[run["label"] for run in table["runs"]] for table in compared["tables"]][1] == [
        "data.path=1.csv seed=0",
        "data.path=1.csv seed=1",
    ]
    assert compared["mean_ranks"] == {"linear": 1, "tree": 2}
    assert compared["critical_difference"] == pytest.approx(1.96 * np.sqrt(1 / 2), abs=1e-3)
    assert "many/0" in sweeps("final", "many", status=2).err


def test_every_command_prints_json_if_asked(sweeps, table):
    def result(*arguments):
        return json.loads(sweeps(*arguments, "--json").out)

    assert result("explore", *predicting(table))["columns"]["town"]["distinct"] == 3
    chosen = result("run", *predicting(table), *TOY, "search.trials=2", "--out", "run")["chosen"]
    assert result("resume", "run")["chosen"] == result("final", "run", "--dry-run")["chosen"] == chosen
    assert result("final", "run")["test"] == result("show", "run")["test"]
    assert result("predict", "run", table, "--out", "out.csv") == {"rows": 300, "out": "out.csv"}
