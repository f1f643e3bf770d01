"""Guarantee 9, and search.deterministic."""

import os
import random
import shutil
import signal
import time

import pytest

from support.processes import sweeps_command
from support.tables import TOY, houses, journal, predicting, rows, save, summary, with_column
from sweeps.api.outdated_model import describe_outdated_model
from sweeps.evaluate.model import SavedModel
from sweeps.store.run import RunFolder


def recorded(run):
    return [(s["trial"], s["fold"], s["start"], s["valid_loss"]) for s in journal(run, "segment")]


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_sweep_keeps_its_results_and_goes_on(launch, sweeps, table, tmp_path, number):
    run, arguments = tmp_path / "run", [*predicting(table), *TOY, "model.toy.space.epoch_seconds=0.04"]
    sweep = launch("run", *arguments, "--out", run)
    sweep.until(lambda: recorded(run))
    os.killpg(sweep.popen.pid, number) if number == signal.SIGINT else sweep.popen.send_signal(number)
    assert sweep.wait() == 130, sweep.output
    assert f"sweeps resume {run}" in sweep.output
    assert "Traceback" not in sweep.output
    assert sweep.descendants() == []
    assert "unfinished" in {trial["status"] for trial in rows(run, "trials")}
    assert "cut off" in sweeps("show", run).out
    assert "cut off" in sweeps("final", run, status=4).err
    sweeps("resume", run)
    assert {trial["status"] for trial in rows(run, "trials")} == {"complete", "pruned"}


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_and_double_nothing(launch, sweeps, table, tmp_path, kills):
    run, rng, before = tmp_path / "run", random.Random(kills), []
    arguments = [*predicting(table), *TOY, f"search.trials={kills * 40}", "model.toy.space.epoch_seconds=0.01"]
    for _ in range(kills):
        sweep = launch("resume", run) if (run / "config.yaml").exists() else launch("run", *arguments, "--out", run)
        if rng.random() < 0.7:  # else the moment is one of the start
            sweep.until(lambda: len(recorded(run)) > len(before))  # noqa: B023
        time.sleep(rng.uniform(0, 0.6) if len(recorded(run)) > len(before) else rng.uniform(0.5, 5))
        assert sweep.popen.poll() is None, sweep.output
        sweep.kill()
        assert recorded(run)[: len(before)] == before
        before = recorded(run)
    assert before
    sweeps("resume", run)
    sweeps("run", *arguments, "--out", "undisturbed")
    assert recorded(run)[: len(before)] == before
    for name in ("trials", "curves"):
        assert rows(run, name) == rows(tmp_path / "undisturbed", name)
    assert summary(run) | {"costs": None} == summary(tmp_path / "undisturbed") | {"costs": None}
    complete = [trial["trial"] for trial in rows(run, "trials") if trial["status"] == "complete"]
    assert all(rows(run, f"out_of_fold/{n}") == rows(tmp_path / "undisturbed", f"out_of_fold/{n}") for n in complete)


def test_a_long_trial_goes_on_from_its_checkpoint_and_a_living_run_is_left_alone(launch, sweeps, table, tmp_path):
    run = tmp_path / "run"
    long_trial = "search.trials=1", "model.toy.space.epoch_seconds=0.1", "asha.patience=null", "cluster.workers=1"
    sweep = launch("run", *predicting(table), *TOY, *long_trial, "train.checkpoint_seconds=0.5", "--out", run)
    sweep.until(lambda: len(recorded(run)) >= 20)
    assert "is still running" in sweeps("show", run).out
    assert "still running" in sweeps("resume", run, status=2).err
    sweep.kill()
    before = recorded(run)
    sweeps("resume", run)
    assert (
        min(start for _, _, start, _ in recorded(run)[len(before) :])
        >= sorted({start for _, _, start, _ in before})[-2]
        > 0
    )
    assert summary(run)["chosen"]["epochs"] == 81
    assert len(rows(run, "out_of_fold/0")) == 240
    assert list(run.glob("checkpoints/*")) + list(run.glob("out_of_fold_pending/*")) == []


def test_networks_give_the_same_result_on_one_worker_and_on_four(launch, sweeps, table, tmp_path):
    arguments = (
        "run",
        *predicting(table, "sold"),
        "model=mlp",
        "search.trials=30",
        "asha.min_epochs=1",
        "asha.patience=4",
    )
    cpus = len(os.sched_getaffinity(0))
    for name, share in {"four": min(1, cpus / 4), "one": min(2, cpus)}.items():
        workers = f"cluster.workers={4 if name == 'four' else 1}"
        sweep = launch(*arguments, f"cluster.cpus={share}", workers, "cluster.gpus=0", "--out", tmp_path / name)
        assert sweep.wait() == 0, sweep.output
    for name in ("trials", "curves"):
        assert rows(tmp_path / "four", name) == rows(tmp_path / "one", name)


def test_resume_takes_more_trials_and_refuses_other_changes(sweeps, table, tmp_path):
    run = tmp_path / "run"
    sweeps("run", *predicting(table), *TOY, "search.trials=6", "--out", run)
    first = rows(run, "trials")
    for override in (
        "seed=1",
        "cv.folds=4",
        "asha.factor=2",
        "model.toy.space.lr=0.1",
        "model=mlp",
        "data.target=area",
    ):
        assert "protocol" in sweeps("resume", run, override, status=2).err
    assert "never taken back" in sweeps("resume", run, "search.trials=5", status=2).err
    save(houses(seed=1), table)
    assert "has changed" in sweeps("resume", run, "search.trials=20", status=2).err
    assert rows(run, "trials") == first

    table.unlink()
    sweeps("resume", run, "search.trials=20")
    assert [trial["params"] for trial in rows(run, "trials")[:6]] == [trial["params"] for trial in first]
    assert summary(run)["trials"] == len(rows(run, "trials")) == 20


@pytest.mark.slow
def test_a_long_final_fit_goes_on_from_its_checkpoint_in_any_folder(start, sweeps, table, tmp_path):
    run = tmp_path / "run"
    slow = "search.trials=1", "model.toy.space.lr=0.01", "model.toy.space.epoch_seconds=0.1", "asha.max_epochs=30"
    sweeps("run", *predicting(table), *TOY, *slow, "--out", run)
    undisturbed = shutil.copytree(run, tmp_path / "undisturbed")
    killed = start(sweeps_command("final", run, "train.checkpoint_seconds=0.3"), "/")
    killed.until(lambda: list(run.glob("checkpoints-of-fit/*/[0-9]*")))
    killed.kill()
    sweeps("final", run)
    sweeps("final", undisturbed, "--reopen", "to compare")
    assert rows(run, "test_predictions") == rows(undisturbed, "test_predictions")
    assert not list(run.glob("checkpoints-of-fit/*/[0-9]*"))


def test_more_trials_keep_the_fitted_model_until_a_final_job_replaces_it(sweeps, tmp_path):
    run, run_directory, quadratic = tmp_path / "run", RunFolder("run"), houses()
    table = save(with_column(quadratic, "price", (quadratic["area"].to_numpy() - 100) ** 2), tmp_path / "table.csv")
    search = (
        "model=linear",
        "model.linear.space={penalty:l2,strength:0.01}",
        "model.linear.space.degree=1,2",
        "search.trials=1",
    )
    sweeps("run", *predicting(table), *search, "seal.fraction=0", "--final", "--out", run)
    first_model = (run / "model.safetensors").read_bytes()
    sweeps("predict", run, table, "--out", "before.csv")
    assert describe_outdated_model(run_directory, SavedModel.load(run_directory)) is None

    assert "is kept" in sweeps("resume", run, "search.trials=2").err
    chosen_trial = summary(run)["chosen"]["trial"]
    assert chosen_trial != 0
    assert "estimate" not in summary(run)
    assert (run / "model.safetensors").read_bytes() == first_model
    sweeps("predict", run, table, "--out", "after.csv")
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text()
    warning = describe_outdated_model(run_directory, SavedModel.load(run_directory))
    assert "saved model is linear trial 0" in warning
    assert f"now linear trial {chosen_trial}" in warning

    sweeps("final", run)
    assert SavedModel.load(run_directory).trial.number == chosen_trial
    assert describe_outdated_model(run_directory, SavedModel.load(run_directory)) is None
