import json
import subprocess
import sys
from unittest.mock import ANY

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import yaml
from sklearn import metrics

from support.tables import TOY, houses, predicting, rows, save, sealed, summary, with_column
from sweeps.store.folder import FORMAT

SMALL = ["search.trials=6", "asha.max_epochs=9", "model.mlp.space.batch_size=32"]


@pytest.mark.parametrize(("target", "task"), [("price", "regression"), ("sold", "binary"), ("grade", "multiclass")])
@pytest.mark.parametrize("family", ["linear", "mlp"])
def test_a_table_goes_from_run_to_predictions(sweeps, table, tmp_path, target, task, family):
    run = tmp_path / "my run"
    printed = sweeps(
        "run", *predicting(table, target), f"model={family}", *SMALL[: 2 + (family == "mlp")], "--out", run
    )
    assert f"Task     {task}" in printed.err
    assert f"sweeps final '{run}'" in printed.out
    assert sweeps("show", run).out == printed.out
    before = summary(run)
    assert (before["format"], before["task"], before["trials"]) == (FORMAT, task, 6)
    assert before["chosen"]["loss_mean"] < 0.7 * before["baseline"]["loss_mean"]

    sweeps("final", run)
    test = houses().take(sealed(run))
    sweeps("predict", run, save(test.drop_columns(target), tmp_path / "new.csv"), "--out", "new.parquet")
    predicted, result = pq.read_table("new.parquet"), summary(run)["test"]
    assert predicted.equals(pq.read_table(run / "test_predictions.parquet").drop_columns(["row", "actual"]))
    actual, guessed = test[target].to_pylist(), predicted["prediction"].to_pylist()
    assert [row["actual"] for row in rows(run, "test_predictions")] == actual
    if task == "regression":
        loss = metrics.mean_squared_error(actual, guessed)
        expected = {
            "rmse": loss**0.5,
            "mae": metrics.mean_absolute_error(actual, guessed),
            "r2": metrics.r2_score(actual, guessed),
        }
    else:
        probabilities = np.column_stack([predicted[f"proba_{label}"] for label in sorted(set(actual))])
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        loss, how = (
            metrics.log_loss(actual, probabilities),
            {"pos_label": "yes"} if task == "binary" else {"average": "macro"},
        )
        expected = {
            "accuracy": metrics.accuracy_score(actual, guessed),
            "balanced_accuracy": metrics.balanced_accuracy_score(actual, guessed),
            "precision": metrics.precision_score(actual, guessed, **how),
            "recall": metrics.recall_score(actual, guessed, **how),
            "f1": metrics.f1_score(actual, guessed, **how),
            "roc_auc": metrics.roc_auc_score(
                actual, probabilities[:, 1] if task == "binary" else probabilities, multi_class="ovr"
            ),
            "average_precision": metrics.average_precision_score(actual, probabilities[:, 1], pos_label="yes")
            if task == "binary"
            else metrics.average_precision_score(actual, probabilities),
        }
    assert result["loss"] == pytest.approx(loss, rel=1e-5)
    assert result["metrics"] == pytest.approx(expected)


def test_the_stored_tables_agree_with_each_other_and_with_the_choice(sweeps, table, tmp_path):
    run = tmp_path / "run"
    printed = sweeps("run", *predicting(table), *SMALL, "--out", run, "--final").out
    trials, stored = rows(run, "trials"), summary(run)
    curves = {(row["trial"], row["fold"], row["epoch"]): row["valid_loss"] for row in rows(run, "curves")}
    for trial in trials:
        losses = np.array([[curves[trial["trial"], fold, e + 1] for fold in range(5)] for e in range(trial["epochs"])])
        at_best = losses[losses.mean(axis=1).argmin()]
        assert trial["fold_losses"] == at_best.tolist()
        assert (trial["loss_mean"], trial["loss_std"]) == pytest.approx((at_best.mean(), at_best.std(ddof=1)))
    assert stored["epochs_trained"] == len(curves) / 5
    best = min((trial for trial in trials if trial["status"] == "complete"), key=lambda trial: trial["loss_mean"])
    assert (stored["chosen"]["trial"], stored["chosen"]["params"]) == (best["trial"], json.loads(best["params"]))
    assert stored["families"][best["family"]] == stored["chosen"] | {"loss_corrected": ANY}
    assert f"Chosen: {best['family']}, trial {best['trial']}" in printed
    assert {row["fold"] for row in rows(run, "splits")} == {None, 0, 1, 2, 3, 4}
    assert yaml.safe_load((run / "config.yaml").read_text())["search"]["trials"] == 6
    assert {path.suffix for path in run.rglob("[!.]*.*")} == {".html", ".json", ".parquet", ".safetensors", ".yaml"}


def test_the_final_fit_uses_all_development_rows_for_the_best_number_of_epochs(sweeps, table, tmp_path):
    from sweeps.evaluate.model import SavedModel
    from sweeps.store.run import RunFolder

    sweeps("run", *predicting(table), *TOY, "model.toy.space.lr=0.9", "search.trials=1", "--out", "run", "--final")
    model, best_epoch = SavedModel.load(RunFolder("run")), summary(tmp_path / "run")["chosen"]["best_epoch"]
    development = pq.read_table("run/data/development.parquet")
    x = model.parts[0].encoder.features(model.columns.read(development, strict=True)[0], np.arange(240)).numbers
    y, weights = model.target.read(development), np.zeros(x.shape[1])
    for _ in range(best_epoch):
        weights -= 0.9 * x.T @ (x @ weights - (y - y.mean()) / y.std()) / 240
    assert 1 <= best_epoch < summary(tmp_path / "run")["chosen"]["epochs"]
    np.testing.assert_allclose(model.parts[0].weights["weights"], weights, atol=1e-6)


def test_predict_takes_new_rows_as_they_come_and_never_imports_ray(sweeps, tmp_path):
    table = houses().append_column("key", pa.array([f"=k{row}" for row in range(300)]))
    path = save(table, tmp_path / "houses.csv")
    sweeps("run", *predicting(path, "sold"), "data.id=key", "model=mlp", *SMALL, "--out", "run")
    assert "sweeps final run" in sweeps("predict", "run", path, "--out", "out.csv", status=2).err
    sweeps("final", "run")
    sweeps("predict", "run", path, "--out", "all.csv")
    one = save(table.slice(5, 1).select(["garden", "key", "town", "price", "age", "area"]), tmp_path / "one.parquet")
    script = "import sys; from sweeps.cli import main; sys.exit(main(sys.argv[1:]) or 'ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, "predict", "run", one, "--out", "one.csv"], check=True)
    (alone,) = pyarrow.csv.read_csv("one.csv").to_pylist()
    assert alone == pyarrow.csv.read_csv("all.csv").to_pylist()[5]
    assert (list(alone), alone["key"]) == (["key", "prediction", "proba_no", "proba_yes"], "'=k5")

    unseen = save(with_column(table, "town", ["Zwickau"] * 300), tmp_path / "unseen.csv")
    assert "'town': 300 of 300 values are unknown" in sweeps("predict", "run", unseen, "--out", "out.csv").err
    shouted = save(table.rename_columns({"age": "AGE", "town": "Town"}), tmp_path / "shouted.csv")
    sweeps("predict", "run", shouted, "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "all.csv").read_text()
    lacking = save(table.drop_columns("age"), tmp_path / "lacking.csv")
    assert "column 'age'" in sweeps("predict", "run", lacking, "--out", "out.csv", status=2).err
    blank = save(with_column(table, "area", [None] * 300), tmp_path / "blank.csv")
    assert "'area', but all 300 rows are blank" in sweeps("predict", "run", blank, "--out", "out.csv", status=2).err
    currency = save(with_column(table, "garden", [f"${value}" for value in table["garden"]]), tmp_path / "currency.csv")
    sweeps("predict", "run", currency, "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "all.csv").read_text()
    assert "would overwrite" in sweeps("predict", "run", path, "--out", path, status=2).err


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("data.target=prize", "data.target=prize: the table has no such column. Did you mean 'price'?"),
        ("data.drop=[twon]", "Did you mean 'town'?"),
        ("data.path=nowhere.csv", "There is no file"),
        ("data.task=binary", "data.target=price has 240 classes"),
        ("cv.folds=500", "only 240 distinct development rows"),
        ("~data.target", "data.target=COLUMN"),
    ],
)
def test_bad_input_leaves_no_run_and_seals_nothing(sweeps, table, tmp_path, override, expected):
    assert expected in sweeps("run", *predicting(table), override, "--out", "run", status=2).err
    assert not (tmp_path / "run").exists()
    assert not (tmp_path / "ledger/tables").exists()


def test_a_choice_that_does_not_beat_the_baseline_is_called_so(sweeps, table):
    useless = "model.toy.space.lr=-0.01", "search.trials=1"
    assert "no better than the baseline" in sweeps("run", *predicting(table), *TOY, *useless).out
    assert "no better" not in sweeps("run", *predicting(table), *TOY, "search.trials=1", "--out", "better").out


def test_run_never_overwrites(sweeps, table, tmp_path):
    sweeps("run", *predicting(table), *TOY, "search.trials=1", "--out", "run")
    before = summary(tmp_path / "run")
    assert "sweeps resume run" in sweeps("run", *predicting(table), "--out", "run", status=2).err
    assert "already exists" in sweeps("run", *predicting(table), "--out", table, status=2).err
    assert summary(tmp_path / "run") == before
    assert "is not a run" in sweeps("show", "nowhere", status=2).err


def test_a_columns_name_cannot_steer_the_terminal(sweeps, tmp_path):
    path = save(houses().rename_columns({"price": "[red]\x1b[2J"}), tmp_path / "odd.parquet")
    printed = sweeps("run", f"data.path={path}", "data.target=[red]\x1b[2J", *TOY, "search.trials=1")
    assert all("[red]\\x1b[2J" in text and "\x1b" not in text for text in printed)


def test_a_run_of_a_later_format_is_refused(sweeps, table, tmp_path):
    sweeps("run", *predicting(table), *TOY, "search.trials=1", "--out", "run")
    (tmp_path / "run/summary.json").write_text(json.dumps(summary(tmp_path / "run") | {"format": 99}))
    assert "Upgrade sealed-sweeps" in sweeps("show", "run", status=2).err
