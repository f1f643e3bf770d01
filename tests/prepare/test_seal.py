"""Guarantees 1 to 3, through the commands."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from support.tables import houses, predicting, rows, save, sealed, summary, with_column

QUICK = ["model=linear", "search.trials=2"]


@pytest.fixture
def sweep(sweeps, tmp_path):
    def call(table, name, *overrides, target="price", suffix=".csv", status=0):
        path = save(table, tmp_path / f"{name}{suffix}")
        printed = sweeps("run", *predicting(path, target), *QUICK, *overrides, "--out", name, status=status)
        return printed.err if status else tmp_path / name

    return call


@pytest.mark.parametrize("same_ledger", [True, False])
def test_changing_the_test_rows_changes_no_trial_and_not_the_choice(sweep, same_ledger):
    table, other, both = houses(), houses(seed=1), ["model=[linear,mlp]", "search.trials=4", "asha.max_epochs=4"]
    first = sweep(table, "first", *both)
    is_test = np.isin(np.arange(300), sealed(first))
    for name in ("area", "age", "garden", "price"):
        table = with_column(table, name, np.where(is_test, other[name].to_numpy() * 1000, table[name].to_numpy()))
    table = with_column(table, "town", np.where(is_test, "Zwickau", table["town"].to_pylist()))
    second = sweep(table, "second", *both, *([] if same_ledger else ["seal.ledger=elsewhere"]))
    for name in ("splits", "trials", "curves"):
        assert rows(second, name) == rows(first, name)
    assert summary(second)["chosen"] == summary(first)["chosen"]


def test_a_sweep_needs_no_sealed_file_and_the_final_job_checks_it(sweep, sweeps):
    run = sweep(houses(), "run")
    assert len(rows(run, "data/development")) == 240
    content = (run / "data/sealed.parquet").read_bytes()
    (run / "data/sealed.parquet").write_bytes(content.replace(b"Bonn", b"Born"))
    sweeps("resume", run, "search.trials=3")
    assert "damaged" in sweeps("final", run, status=4).err
    (run / "data/sealed.parquet").write_bytes(content)
    assert "opening 1" in sweeps("final", run).out


def test_the_seal_is_stratified_and_no_seed_moves_it(sweep):
    table = houses()
    first = sweep(table, "first", target="grade")
    second = sweep(table, "second", "seed=5", "seal.ledger=elsewhere", target="grade")
    grades = table["grade"].to_numpy()
    assert np.bincount(grades[sealed(first)]) == pytest.approx(0.2 * np.bincount(grades), abs=1)
    assert sealed(second) == sealed(first)
    assert rows(second, "splits") != rows(first, "splits")


def test_a_sealed_row_stays_sealed_through_ordinary_work(sweep):
    table = houses()
    areas = set(table["area"].take(sealed(sweep(table, "first"))).to_pylist())
    forms = {
        "sorted": table.sort_by("price"),
        "filtered": table.slice(40),
        "widened": table.append_column("noise", pa.array(np.random.default_rng(3).random(300))),
        "renamed": table.rename_columns({"age": "years"}),
        "grown": pa.concat_tables([houses(100, seed=2), table]),
    }
    for name, form in forms.items():
        run = sweep(form, name, "seed=1", target="sold", suffix=".parquet")
        test_areas = set(form["area"].take(sealed(run)).to_pylist())
        assert test_areas & set(table["area"].to_pylist()) == areas & set(form["area"].to_pylist()), name
        assert json.loads((run / "run.json").read_text())["seal"]["matched"]["source"] == "first.csv"
    assert summary(run)["rows"]["test"] == pytest.approx(80, abs=3)


def test_the_ledger_holds_no_values(sweep, tmp_path):
    sweep(houses(), "run")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "ledger").rglob("*.safetensors"))
    assert stored
    assert b"Bonn" not in stored
    assert houses()["area"].to_numpy()[:1].tobytes() not in stored


def test_repeated_rows_stay_on_one_side(sweep):
    run = sweep(pa.concat_tables([houses(150)] * 2), "run")
    places = [(row["sealed"], row["fold"]) for row in rows(run, "splits")]
    assert places[:150] == places[150:]


def test_sealed_rows_open_once_across_runs(sweep, sweeps):
    first, second = sweep(houses(), "first"), sweep(houses().sort_by("area"), "second", "seed=1")
    assert "test" not in summary(first)
    result = sweeps("final", first).out
    model = (first / "model.safetensors").stat().st_mtime_ns
    assert sweeps("final", first).out == result
    assert (first / "model.safetensors").stat().st_mtime_ns == model
    assert "froze it" in sweeps("resume", first, "search.trials=9", status=4).err

    assert "already opened" in sweeps("resume", second).out
    assert "--reopen" in sweeps("final", second, status=4).err
    assert "already opened" in sweep(houses(), "third", "--final", status=4)
    assert "test" not in summary(second)
    outputs = [sweeps("final", second, "--reopen", "a new feature").out, sweeps("show", second).out]
    outputs.append(sweeps("predict", second, "first.csv", "--out", "out.csv").err)
    assert all("opening 2" in text and "no longer independent" in text and "a new feature" in text for text in outputs)
    assert (summary(first)["test"]["opening"], summary(second)["test"]["opening"]) == (1, 2)


def test_the_model_is_saved_and_the_opening_recorded_before_a_test_row_is_read(sweep, sweeps, monkeypatch):
    run, rival = sweep(houses(), "run"), sweep(houses(), "rival")

    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("sweeps.prepare.dataset.sealed_rows", killed)
        sweeps("final", run, status=130)
    model = (run / "model.safetensors").read_bytes()
    sweeps("final", rival, status=4)
    sweeps("resume", run, "search.trials=9", status=4)
    assert "opening 1" in sweeps("final", run).out
    assert (run / "model.safetensors").read_bytes() == model


def test_a_copy_of_a_run_cannot_search_on_and_open_again(sweep, sweeps, tmp_path):
    run = sweep(houses(), "run")
    copy = shutil.copytree(run, tmp_path / "copy")
    sweeps("final", run)
    assert "froze it" in sweeps("resume", copy, "search.trials=30", status=4).err
    assert "does not know" in sweeps("final", copy, "seal.ledger=empty", status=4).err


def test_newly_collected_rows_form_a_fresh_seal(sweep):
    opened = sealed(sweep(houses(), "first", "--final"))
    run = sweep(pa.concat_tables([houses(), houses(100, seed=2)]), "second", "--final")
    assert summary(run)["test"]["opening"] == 1
    assert min(sealed(run)) >= 300
    assert set(opened) <= {row["row"] for row in rows(run, "splits") if not row["sealed"]}


def test_rows_that_were_swept_are_sealed_only_on_request_and_then_counted(sweep):
    table = houses()
    swept = table.filter(~np.isin(np.arange(300), sealed(sweep(table, "first"))))
    assert "seal.reseal=true" in sweep(swept, "refused", status=4)
    run = sweep(swept, "second", "seal.reseal=true", "--final")
    assert summary(run)["test"]["seen_test_rows"] == summary(run)["rows"]["test"] == 48


def test_the_users_own_test_file_is_the_seal_and_its_repeats_are_not_trained_on(sweep, tmp_path):
    table, test = houses(), houses(50, seed=1)
    path = save(test.select(test.column_names[::-1]), tmp_path / "test.parquet")
    run = sweep(pa.concat_tables([table, test.slice(0, 7)]), "run", f"data.test_path={path}", "--final")
    assert summary(run)["rows"] == {"development": 300, "test": 50}
    assert [row["row"] for row in rows(run, "splits")] == list(range(300))
    assert [row["actual"] for row in rows(run, "test_predictions")] == test["price"].to_pylist()

    assert "already opened" in sweep(table, "again", f"data.test_path={path}", "--final", status=4)
    swept = save(table.slice(0, 40), tmp_path / "swept.csv")
    assert "given to earlier sweeps" in sweep(table.slice(40), "leaky", f"data.test_path={swept}", status=4)
    lacking = save(test.drop_columns("age"), tmp_path / "lacking.csv")
    assert "lacks the column 'age'" in sweep(table, "short", f"data.test_path={lacking}", status=2)


def test_a_test_file_that_could_not_be_scored_is_refused_at_the_start(sweep, tmp_path):
    test = houses(50, seed=1)
    for name, form, expected in [
        ("unlabelled", test.drop_columns("sold"), "sweeps predict"),
        ("blank", with_column(test, "sold", [""] * 50), "sweeps predict"),
        ("spelt", with_column(test, "sold", ["Yes.", "No."] * 25), "classes (no, yes)"),
    ]:
        path = save(form, tmp_path / f"{name}.csv")
        assert expected in sweep(houses(), "run", f"data.test_path={path}", target="sold", status=2)


def test_rows_without_a_target_keep_their_place_and_move_no_other(sweep):
    table = houses()
    empty = pa.table([pa.nulls(1, column.type) for column in table.columns], table.column_names)
    clean, gappy = (
        sweep(table, "clean"),
        sweep(pa.concat_tables([table[:9], empty, table[9:]]), "gappy", "seal.ledger=other"),
    )
    assert sealed(gappy) == [row + (row >= 9) for row in sealed(clean)]
    assert rows(gappy, "trials") == rows(clean, "trials")


def test_a_sample_can_be_opened_in_every_run(sweeps, tmp_path):
    for _ in range(2):
        assert "opening 1" in sweeps("run", "data=diabetes", *QUICK, "--final").out
    assert len(list((tmp_path / "runs").iterdir())) == 2
    assert not (tmp_path / "ledger").exists()
