import os
import socket

import numpy as np
import pytest

from support.tables import TOY, predicting, rows
from sweeps.report.trackers import tracking

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
SWEEP = *TOY, "search.trials=6", "asha.min_epochs=1", "asha.max_epochs=9"


def from_tensorboard(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

    entries = {}
    for folder in (run / "tensorboard").iterdir():
        events = EventAccumulator(str(folder)).Reload()
        (start,) = events.PluginTagToContent("hparams").values()
        series = {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        entries[folder.name] = parse_session_start_info_plugin_data(start).hparams["lr"].number_value, series
    return entries


def from_mlflow(run):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.parent}/mlflow.db")
    found = client.search_runs([client.get_experiment_by_name("sweeps").experiment_id])
    assert len({each.info.run_name for each in found}) == len(found)
    return {
        each.info.run_name: (
            float(each.data.params["lr"]),
            {
                name: sorted((point.step, point.value) for point in client.get_metric_history(each.info.run_id, name))
                for name in each.data.metrics
            },
        )
        for each in found
    }


@pytest.mark.parametrize(("name", "read"), [("tensorboard", from_tensorboard), ("mlflow", from_mlflow)])
def test_each_trial_is_one_entry_with_its_curves_also_after_a_resume(sweeps, table, tmp_path, proxy, name, read):
    run, calls = tmp_path / "run", len(proxy.requests)
    sweeps("run", *predicting(table), *SWEEP, f"track={name}", "--out", run)
    sweeps("resume", run, "search.trials=12")
    entries, curves = read(run), rows(run, "curves")
    assert len(entries) == 12
    for trial in rows(run, "trials"):
        lr, series = entries[f"toy-{trial['trial']}"]
        folds = np.reshape([row["valid_loss"] for row in curves if row["trial"] == trial["trial"]], (5, -1))
        assert f'"lr": {lr}' in trial["params"]
        for key, expected in {"mean": folds.mean(axis=0), "std": folds.std(axis=0, ddof=1)}.items():
            np.testing.assert_allclose(series[f"valid_loss_{key}"], list(enumerate(expected, 1)), rtol=1e-6)
        assert ("loss_mean" in series) == (trial["status"] == "complete")
    assert len(proxy.requests) == calls


def test_entries_are_written_while_the_sweep_runs(sweeps, table, tmp_path):
    sweeps("run", *predicting(table), *SWEEP, "model.toy.space.epoch_seconds=0.3", "track=tensorboard", "--out", "run")
    written = [file.stat().st_mtime for file in tmp_path.glob("run/tensorboard/*/events.*")]
    assert min(written) < max(page.stat().st_mtime for page in tmp_path.glob("run/journal/*.json"))


@pytest.mark.parametrize("hangs", [False, True])
def test_a_tracker_that_is_down_stops_no_sweep_and_can_catch_up(sweeps, table, tmp_path, monkeypatch, hangs):
    monkeypatch.setattr(tracking, "_PATIENCE_SECONDS", 1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.listen() if hangs else None
        uri = f"track.uri=http://127.0.0.1:{server.getsockname()[1]}"
        printed = sweeps("run", *predicting(table), *SWEEP, "track=mlflow", uri, "--out", "run")
    assert "Chosen: toy" in printed.out
    assert "mlflow lacks 6 of the trials" in printed.err
    monkeypatch.setattr(tracking, "_PATIENCE_SECONDS", 60)
    sweeps("resume", "run", "track=tensorboard")
    assert len(from_tensorboard(tmp_path / "run")) == 6
