"""The late decisions, and guarantee 2 under races and kills."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pyarrow.parquet as pq
import pytest

from support.tables import houses, predicting, rows, save, summary
from sweeps.api.decisions import Pick
from sweeps.api.final import FinalJob
from sweeps.errors import SealError
from sweeps.evaluate.opening import Door
from sweeps.store.folder import Folder
from sweeps.store.run import RunFolder


@pytest.fixture
def sweep(sweeps, table, tmp_path):
    def call(name, *overrides, status=0):
        quick = "model=linear", "search.trials=3", "asha.min_epochs=1", "asha.max_epochs=3"
        sweeps("run", *predicting(table, "sold"), *quick, *overrides, "--out", name, status=status)
        return tmp_path / name

    return call


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_another_candidate_can_be_picked_until_the_seal_opens(sweep, sweeps, tmp_path):
    run = sweep("run", "model=[linear,mlp]", "search.trials=6")
    before, best = files(tmp_path), summary(run)["families"]["mlp"]["trial"]
    pruned = next(trial["trial"] for trial in rows(run, "trials") if trial["status"] == "pruned")
    printed = sweeps("final", run, "--dry-run", "--family", "mlp", "final.require.f1=0.1").out
    assert all(text in printed for text in (f"mlp, trial {best}", "60 sealed rows, as opening 1", "F1 at least 0.1"))
    assert "that trial is pruned" in sweeps("final", run, "--trial", pruned, status=2).err
    assert "Did you mean 'mlp'" in sweeps("final", run, "--family", "mpl", status=2).err
    assert "no such metric" in sweeps("final", run, "final.require.rmse=3", status=2).err
    assert files(tmp_path) == before

    printed = sweeps("final", run, "--family", "mlp").out
    assert f"Chosen: mlp, trial {best}" in printed
    assert sweeps("show", run).out == sweeps("final", run, "--trial", best).out == printed
    assert (summary(run)["chosen"]["trial"], summary(run)["chosen_by_sweep"]["family"]) == (best, "linear")
    for late in (["--family", "linear"], ["final.require.f1=0.1"], ["final.threshold=0.3"]):
        assert "froze the choice" in sweeps("final", run, *late, status=4).err


def test_requirements_give_the_verdict_and_the_exit_status(sweep, sweeps):
    go = sweep("go", "final.require.accuracy=0.7", "final.require.loss=0.6", "--final")
    test = summary(go)["test"]
    assert test["verdict"] == "GO"
    assert all(low < test["metrics"].get(name, test["loss"]) <= high for name, (low, high) in test["intervals"].items())
    run = sweep("no-go", "final.require.accuracy=0.7", "seal.ledger=other")
    assert "NO-GO" in sweeps("final", run, "final.require.loss=0.01", status=3).out
    assert summary(run)["test"]["met"] == {"accuracy": True, "loss": False}
    assert "NO-GO" in sweeps("final", run, status=3).out


def test_a_threshold_is_tuned_on_out_of_fold_predictions_and_used_by_predict(sweep, sweeps, table):
    run = sweep("run", "model.linear.space.strength=1", "model.linear.space.penalty=l2", "data.positive=no")
    sweeps("final", run, "final.threshold=f1")
    threshold, stored = summary(run)["test"]["threshold"], pq.read_table(run / "out_of_fold")
    actual, probabilities = houses()["sold"].to_numpy()[stored["row"]] == "no", stored["proba_no"].to_numpy()

    def f1(cut):
        return 2 * np.sum(actual & (probabilities >= cut)) / (actual.sum() + np.sum(probabilities >= cut))

    assert f1(threshold) == max(map(f1, probabilities)) > f1(0.5)
    sweeps("predict", run, table, "--out", "out.parquet")
    predicted = pq.read_table("out.parquet").to_pylist() + rows(run, "test_predictions")
    assert all((row["prediction"] == "no") == (row["proba_no"] >= threshold) for row in predicted)


def test_with_nothing_sealed_the_final_job_reports_the_corrected_estimate(sweep, sweeps, table):
    run = sweep("run", "seal.fraction=0")
    assert "not a test result" in sweeps("final", run, "final.require.accuracy=0.999", status=3).out
    result = summary(run)
    assert ("test" not in result, result["rows"]) == (True, {"development": 300, "test": 0})
    assert result["estimate"]["loss"] == result["chosen"]["loss_corrected"] > result["chosen"]["loss_mean"]
    assert "Wrote 300" in sweeps("predict", run, table, "--out", "out.csv").out


def test_test_intervals_resample_whole_groups(sweeps, tmp_path):
    table, streets = houses(400), np.arange(400) // 10
    prices = table["price"].to_numpy() + np.random.default_rng(0).normal(0, 1e5, 40)[streets]
    path = save(
        table.drop_columns("price").append_column("price", [prices]).append_column("street", [streets]),
        tmp_path / "t.csv",
    )
    printed = sweeps(
        "run", *predicting(path), "data.group=street", "model=linear", "search.trials=1", "--out", "run", "--final"
    ).out
    errors = [abs(row["prediction"] - row["actual"]) for row in rows(tmp_path / "run", "test_predictions")]
    assert "resample 8 groups of street" in printed
    assert np.ptp(summary(tmp_path / "run")["test"]["intervals"]["mae"]) > 2 * 4 * np.std(errors) / 80**0.5


def test_of_two_racing_runs_one_opens_the_seal(sweep, sweeps, workers, tmp_path, monkeypatch):
    runs = [sweep(name) for name in ("first", "second")]
    with monkeypatch.context() as patch:  # fits both models, which the one shared Ray cannot do at once
        patch.setattr(Door, "open", lambda *arguments: (_ for _ in ()).throw(KeyboardInterrupt))
        for run in runs:
            sweeps("final", run, status=130)
    jobs, together = [FinalJob(RunFolder(str(run)), [], Pick()) for run in runs], Barrier(2)

    def race(job):
        together.wait()
        return job.carry_out(workers)

    with ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(race, job) for job in jobs]]
    assert {type(error) for error in errors} == {type(None), SealError}
    assert sum("test" in summary(run) for run in runs) == len(list(tmp_path.glob("ledger/openings/*"))) == 1


def test_killed_at_any_write_the_final_job_goes_on_for_the_same_model_and_no_other(
    sweep, sweeps, tmp_path, monkeypatch
):
    run, ledger, write = sweep("run"), tmp_path / "ledger", Folder.write
    decisions = "--trial", 1, "final.threshold=0.3", "final.require.accuracy=0.5"
    shutil.copytree(run, "run-before"), shutil.copytree(ledger, "ledger-before")
    results, opened = [], []
    for fatal in range(6):
        for folder in (run, ledger):
            shutil.rmtree(folder)
            shutil.copytree(f"{folder.name}-before", folder)
        count = itertools.count()

        def write_or_die(self, name, content, fatal=fatal, count=count):
            if next(count) == fatal:
                raise KeyboardInterrupt
            write(self, name, content)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", write_or_die)
            sweeps("final", run, *decisions, status=130)
        opened.append((run / "opening.json").exists())
        if opened[-1]:
            sweeps("final", run, "--trial", 2, status=4)
            model = (run / "model.safetensors").rename(tmp_path / "model")
            assert "no longer in it" in sweeps("final", run, status=4).err
            model.rename(run / "model.safetensors")
        sweeps("final", run, *([] if opened[-1] else decisions))
        assert len(list(ledger.glob("openings/*"))) == 1
        results.append(json.dumps([summary(run)["chosen"], summary(run)["test"] | {"date": None}]))
    assert opened == [False, False, False, True, True, True]
    assert len(set(results)) == 1


@pytest.mark.parametrize("name", ["sealed.parquet", "test_rows.safetensors", "rows.safetensors"])
def test_one_changed_byte_among_the_sealed_files_is_detected(sweep, sweeps, tmp_path, name):
    path = sweep("run") / "data" / name
    path.write_bytes(path.read_bytes()[:-20] + bytes([path.read_bytes()[-20] ^ 1]) + path.read_bytes()[-19:])
    assert "damaged" in sweeps("final", "run", status=4).err
    assert not (tmp_path / "ledger" / "openings").exists()


def test_the_average_is_of_the_very_fold_models_and_time_ordered_data_is_refitted(sweeps, table, tmp_path):
    from sweeps.evaluate.model import SavedModel

    options = *predicting(table), "model=mlp", "search.trials=1", "asha.max_epochs=3", "--final"
    sweeps("run", *options, "--out", "run")
    model, stored = SavedModel.load(RunFolder("run")), pq.read_table("run/out_of_fold")
    typed = model.columns.read(houses(), strict=True)[0]
    alone = np.array([replace(model, parts=[part]).outputs(typed)[:, 0] for part in model.parts])
    np.testing.assert_allclose(alone[stored["fold"], stored["row"]], stored["prediction"], rtol=1e-5)
    np.testing.assert_allclose(model.outputs(typed)[:, 0], alone.mean(axis=0))

    in_time = *options, "data.time=garden", "seal.ledger=other"
    assert "latest rows" in sweeps("run", *in_time, "final.model=average", "--out", "refused", status=2).err
    assert "on all 240 development rows" in sweeps("run", *in_time, "--out", "timed").err
    assert not (tmp_path / "refused").exists()
