"""The run's own record of its opening, and the refit on all rows that may follow it."""

import hashlib
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from support.tables import houses, predicting, rows, save, sealed, summary, with_column
from sweeps.prepare.ledger import Ledger

QUICK = "model=linear", "search.trials=1", "cv.folds=2"


def raise_interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "killed_in", ["sweeps.prepare.dataset.sealed_rows", "sweeps.prepare.ledger.Ledger.add_opening"]
)
def test_killed_final_job_stays_opened_for_show_and_resume_without_its_ledger(
    sweeps, table, tmp_path, monkeypatch, killed_in
):
    sweeps("run", *predicting(table), *QUICK, "--out", "run")
    with monkeypatch.context() as patch:
        patch.setattr(killed_in, raise_interrupt)
        sweeps("final", "run", status=130)
    shutil.rmtree(tmp_path / "ledger")
    monkeypatch.setenv("SWEEPS_HOME", str(tmp_path / "other ledger"))
    shown = sweeps("show", "run").out
    assert "This run opened its seal" in shown
    assert "not opened" not in shown
    assert len(json.loads(sweeps("show", "run", "--json").out)["seal"]["openings"]) == 1
    assert "has opened its seal" in sweeps("resume", "run", "search.trials=2", status=4).err
    assert "froze the choice" in sweeps("final", "run", "final.require.r2=0.1", status=4).err
    assert "opening 1" in sweeps("final", "run").out
    assert "already opened" in sweeps("run", *predicting(table), *QUICK, "--final", status=4).err

    shutil.rmtree(tmp_path / "other ledger")
    assert "stored result" in sweeps("final", "run").err
    assert "already opened" in sweeps("run", *predicting(table), *QUICK, "--final", status=4).err


def test_opening_that_never_reached_the_ledger_loses_its_number_to_another_run(sweeps, table, monkeypatch):
    sweeps("run", *predicting(table), *QUICK, "--out", "run")
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "add_opening", raise_interrupt)
        sweeps("final", "run", status=130)
    assert "opening 1" in sweeps("run", *predicting(table), *QUICK, "--final").out
    assert "already opened" in sweeps("final", "run", status=4).err
    assert "no longer independent" in sweeps("final", "run", "--reopen", "killed").out


def test_refit_on_all_rows_predicts_and_keeps_the_tested_model(sweeps, tmp_path):
    table = houses().append_column("day", [np.arange(300)])
    level_shift = 1e5 * (np.arange(300) >= 240)
    path = save(with_column(table, "price", table["price"].to_numpy() + level_shift), tmp_path / "t.csv")
    options, run = [*predicting(path), *QUICK, "data.time=day"], tmp_path / "run"
    sweeps("run", *options, "--out", run, "--final")
    tested, tested_model = summary(run)["test"], (run / "model.safetensors").read_bytes()

    assert "refitted on all 300 rows" in sweeps("final", run, "final.refit_all=true").out
    assert (summary(run)["test"], (run / "model.safetensors").read_bytes()) == (tested, tested_model)
    recorded = json.loads((run / "opening.json").read_text())["opening"]["model"]
    assert summary(run)["refit_all"]["tested_sha256"] == recorded == hashlib.sha256(tested_model).hexdigest()
    assert "refitted on all 300 rows" in sweeps("predict", run, path, "--out", "out.parquet").err
    refitted = pq.read_table("out.parquet")["prediction"].to_numpy()[sealed(run)]
    scored = np.array([row["prediction"] for row in rows(run, "test_predictions")])
    assert 2e4 < (refitted - scored).mean() < 1e5
    assert "Fitting" not in sweeps("final", run, "final.refit_all=true").err

    sweeps("run", *options, "final.refit_all=true", "seal.ledger=other", "--out", "direct", "--final")
    assert summary(tmp_path / "direct")["refit_all"]["sha256"] == summary(run)["refit_all"]["sha256"]


def test_refit_on_all_rows_requires_data_time(sweeps, table, tmp_path):
    sweeps("run", *predicting(table), *QUICK, "--out", "run")
    assert "needs data.time" in sweeps("final", "run", "final.refit_all=true", status=2).err
    assert not (tmp_path / "run" / "opening.json").exists()
