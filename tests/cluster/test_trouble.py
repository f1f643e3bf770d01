"""Trials that raise, diverge, crash or hang; full disks; state that does not fit."""

import errno
import json
import os

import pytest

from support.tables import TOY, journal, predicting, rows, summary


def by_trouble(run):
    found = {}
    for trial in rows(run, "trials"):
        found.setdefault(json.loads(trial["params"])["trouble"], []).append(trial)
    return found


def test_trials_that_raise_or_diverge_are_recorded_while_the_rest_go_on(sweeps, table, tmp_path):
    printed = sweeps("run", *predicting(table), *TOY, "model.toy.space.trouble=none,raise,diverge", "--out", "run")
    trials = by_trouble(tmp_path / "run")
    assert {trial["status"] for trial in trials["none"]} == {"complete", "pruned"}
    assert {(trial["status"], trial["loss_mean"]) for trial in trials["diverge"]} == {("diverged", None)}
    assert all(trial["status"] == "failed" and "own mistake" in trial["error"] for trial in trials["raise"])
    assert "ValueError: the user's own mistake" in printed.out
    assert summary(tmp_path / "run")["chosen"]["params"]["trouble"] == "none"


def test_when_all_fail_alike_the_sweep_stops_early_with_the_users_traceback(sweeps, table, tmp_path):
    failing = "model.toy.space.trouble=raise", "model.toy.space.epoch_seconds=0.02", "search.trials=2000"
    printed = sweeps("run", *predicting(table), *TOY, *failing, "--out", "run", status=1)
    assert 'toy.py", line' in printed.err
    assert "in misbehave" in printed.err
    assert len(journal(tmp_path / "run", "failure")) < 1000
    sweeps("final", "run", status=4)


@pytest.mark.parametrize(
    ("trouble", "error"),
    [("crash", "WorkerDied"), ("hang", "train.timeout_seconds=2"), ("cuda_assert", "device-side assert")],
)
def test_a_trial_that_takes_its_worker_down_or_hangs_fails_alone(sweeps, table, tmp_path, trouble, error):
    space = f"model.toy.space.trouble=none,{trouble}", "model.toy.space.lr=0.1", "model.toy.space.shape=0"
    limit = "train.timeout_seconds=2", "train.checkpoint_seconds=0.5"
    sweeps("run", *predicting(table), *TOY, *space, *limit * (trouble == "hang"), "--out", "run")
    trials = by_trouble(tmp_path / "run")
    assert [trial["status"] for trial in trials["none"] + trials[trouble]] == ["complete", "failed"]
    assert error in trials[trouble][0]["error"]


@pytest.mark.parametrize("writes", [2, 6, 8, 9])
def test_a_full_disk_is_a_clear_error_and_the_run_resumes_once_there_is_room(
    sweeps, table, tmp_path, monkeypatch, writes
):
    arguments = "run", *predicting(table), *TOY, "model.toy.space.epoch_seconds=0.005", "search.trials=12"
    sweeps(*arguments, "--out", "undisturbed")
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        message = sweeps(*arguments, "--out", "run", status=1).err
    assert "the disk is full" in message
    assert "sweeps resume run" in message
    sweeps("resume", "run")
    assert rows(tmp_path / "run", "trials") == rows(tmp_path / "undisturbed", "trials")


@pytest.mark.parametrize("cheap_seconds", [0, 100])
def test_state_that_does_not_fit_in_memory_is_saved_or_trained_again(
    sweeps, table, tmp_path, monkeypatch, cheap_seconds
):
    sweeps("run", *predicting(table), *TOY, "--out", "roomy")
    monkeypatch.setattr("sweeps.cluster.paused.MEMORY_BYTES", 1000)
    monkeypatch.setattr("sweeps.cluster.paused._CHEAP_SECONDS", cheap_seconds)
    sweeps("run", *predicting(table), *TOY, "--out", "tight")
    assert rows(tmp_path / "tight", "curves") == rows(tmp_path / "roomy", "curves")
    trained = sum(len(segment["valid_loss"]) for segment in journal(tmp_path / "tight", "segment"))
    assert (trained > len(rows(tmp_path / "tight", "curves"))) == bool(cheap_seconds)
    assert list((tmp_path / "tight").glob("checkpoints/*")) == []


@pytest.mark.parametrize("override", ["cluster.cpus=4096", "cluster.gpus=1"])
def test_a_request_that_no_node_can_meet_is_an_error(sweeps, table, override):
    import torch

    if override == "cluster.gpus=1" and torch.cuda.is_available():
        pytest.skip("this machine can meet it")
    message = sweeps("run", *predicting(table), "model=mlp", override, "--out", "run", status=2).err
    assert override in message
    assert "no node has" in message


def test_results_do_not_pile_up_in_the_object_store(sweeps, table, tmp_path):
    import ray

    sweeps("run", *predicting(table), *TOY, "model.toy.space.shape=range(0,40)", "search.trials=60", "--out", "run")
    assert len(journal(tmp_path / "run", "placement")) > 40
    assert len(ray._private.worker.global_worker.core_worker.get_all_reference_counts()) < 25
