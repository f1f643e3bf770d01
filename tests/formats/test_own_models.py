"""A user's module and estimator, as format 3 stored them."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from support.tables import rows, sealed, summary


@pytest.fixture
def stored(tmp_path):
    shutil.copy(Path(__file__).parent / "3/houses.csv", tmp_path)
    return shutil.copytree(Path(__file__).parent / "own_models_3", tmp_path / "stored")


@pytest.mark.parametrize("name", ["module", "estimator"])
def test_a_stored_model_predicts_as_it_did(sweeps, stored, name):
    sweeps("predict", stored / name, "houses.csv", "--out", "out.parquet")
    expected = [row["proba_yes"] for row in rows(stored / name, "test_predictions")]
    actual = pq.read_table("out.parquet")["proba_yes"].take(sealed(stored / name))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_an_unopened_run_still_fits_and_scores_its_module(sweeps, stored):
    ledger = f"seal.ledger={stored / 'ledger'}"
    sweeps("final", stored / "unopened", "--family", "net", "--reopen", "a test", ledger)
    result = summary(stored / "unopened")
    assert result["test"]["opening"] == 3
    assert result["test"]["loss"] < result["baseline"]["loss_mean"]
