"""Runs, models and ledgers as each released format stored them. Never write these folders again."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from support.tables import predicting, rows, sealed, summary


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("[0-9]*")))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / str(request.param), tmp_path / "stored")


@pytest.mark.parametrize("name", ["opened", "second"])
def test_a_stored_run_shows_its_result_and_its_model_predicts_as_it_did(sweeps, stored, name):
    run = stored / name
    assert f"opening {summary(run)['test']['opening']}" in sweeps("final", run).out
    sweeps("predict", run, stored / "houses.csv", "--out", "out.parquet")
    expected = [row["proba_yes"] for row in rows(run, "test_predictions")]
    np.testing.assert_allclose(pq.read_table("out.parquet")["proba_yes"].take(sealed(run)), expected, atol=1e-6)


def test_a_stored_ledger_still_knows_its_rows_and_their_openings(sweeps, stored, tmp_path):
    table, ledger = predicting(stored / "houses.csv"), f"seal.ledger={stored / 'ledger'}"
    sweeps("run", *table, ledger, "model=linear", "search.trials=1", "--out", "run")
    assert sealed(tmp_path / "run") == sealed(stored / "opened")
    assert "opening 3" in sweeps("final", "run", "--reopen", "a test").out


def test_a_stored_journal_replays_to_the_stored_trials(stored):
    from sweeps.config.families import load_families
    from sweeps.evaluate.standings import trials_table
    from sweeps.search.planner import Planner
    from sweeps.store.journal import Journal
    from sweeps.store.run import RunFolder

    run = RunFolder.open(str(stored / "opened"))
    planner = Planner(run.settings(), load_families(run.settings()), 2, Journal(run / "journal").read())
    assert trials_table(planner).to_pylist() == [{"folds": 2} | row for row in rows(stored / "opened", "trials")]
