import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import confusion_matrix

from support.tables import TOY, houses, predicting, rows, save, summary
from sweeps.evaluate.importance import importance
from sweeps.report.text import number

NETWORK = "model=[linear,mlp]", "search.trials=12", "asha.min_epochs=1", "asha.max_epochs=9", "model.mlp.space.width=16"


def chart(page, title, nth=0):
    return page.locator(f'.plot[aria-label="{title}"]').nth(nth).evaluate("plot => plot.data")


def column(page, place):
    return page.locator(f"#trials tbody td:nth-child({place + 1})").all_inner_texts()


def test_a_classification_is_answered_before_and_after_its_seal_opens(sweeps, table, open_report, tmp_path):
    sweeps("run", *predicting(table, "sold"), *NETWORK, "--out", "run")
    page, stored = open_report("run"), summary(tmp_path / "run")
    chosen, (choice, rivals, seal) = stored["chosen"], page.locator("#answer p").all_inner_texts()
    assert f"{chosen['family']}, trial {chosen['trial']}" in choice
    assert "the baseline" in rivals.partition("but")[0].partition("really beats")[2]
    assert ("not detectably" in rivals) != stored["comparisons"][0]["detectable"]
    assert "still closed" in seal
    assert page.locator('.plot[aria-label="ROC"]').count() == 1
    assert chart(page, "Each family's best trial")[0]["x"] == pytest.approx(chosen["fold_losses"], rel=1e-5)

    complete = sum(counts["complete"] for counts in stored["statuses"].values())
    assert column(page, 0)[: complete + 1] == [*map(str, range(1, complete + 1)), ""]
    for _ in ("ascending", "descending"):
        page.get_by_role("button", name="log loss").click()
        assert set(column(page, 3)[:complete]) == {"complete"}
    scores = list(map(float, column(page, 5)[:complete]))
    assert scores == sorted(scores, reverse=True)
    page.get_by_label("Filter the trials").fill("mlp pruned")
    assert len(column(page, 0)) == stored["statuses"]["mlp"]["pruned"]

    sweeps("final", "run", "final.require.recall=1", "final.threshold=0.9", status=3)
    page, scored = open_report("run", width=375), rows(tmp_path / "run", "test_predictions")
    recall = summary(tmp_path / "run")["test"]["metrics"]["recall"]
    assert f"recall is {number(recall)} (95% interval" in page.locator("#answer p").nth(2).inner_text()
    assert "had to be at least 1: NO-GO" in page.locator("#answer").inner_text()
    assert "final.threshold=0.9 final.require.recall=1" in page.locator("#record pre").nth(1).inner_text()
    assert page.locator("#answer strong").inner_text() == "NO-GO"
    expected = confusion_matrix(*([row[key] for row in scored] for key in ("actual", "prediction")))
    assert chart(page, "Confusion matrix", 1)[0]["text"] == expected.astype(str).tolist()
    assert "Opening 1 of the test rows, by this run" in page.locator("#record").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_regression_and_what_other_runs_did_to_its_seal(sweeps, table, open_report, tmp_path):
    sweeps("run", *predicting(table), *TOY, "cv=holdout", "--out", "run")
    sweeps("run", *predicting(table), "model=linear", "search.trials=1", "--final", "--out", "other")
    assert "Wrote run/report.html" in sweeps("report", "run").out
    page = open_report("run")
    assert "were opened on" in page.locator("#answer p").nth(2).inner_text()
    assert f"by {tmp_path / 'other'}" in page.locator("#record").inner_text()
    predicted = rows(tmp_path / "run", f"out_of_fold/{summary(tmp_path / 'run')['chosen']['trial']}")
    points = chart(page, "Predicted against actual")[0]
    assert sorted(points["y"]) == sorted(houses()["price"].take([row["row"] for row in predicted]).to_pylist())

    (tmp_path / "run/summary.json").unlink()  # as if it had been killed at the last moment
    sweeps("report", "run")
    assert "has not finished" in open_report("run").locator("#answer").inner_text()


def test_the_command_in_the_report_repeats_the_run(sweeps, table, open_report, tmp_path):
    sweeps("run", *predicting(table), *TOY, "search.trials=7", "cv=shuffle", "cv.repeats=2", "seed=5", "--out", "run")
    sweeps(
        *shlex.split(open_report("run", scripts=False).locator("#record pre").first.inner_text())[1:], "--out", "again"
    )
    assert (tmp_path / "again/config.yaml").read_text() == (tmp_path / "run/config.yaml").read_text()


def test_a_sweep_without_a_result_says_why(sweeps, table, open_report):
    sweeps("run", *predicting(table), *TOY, "model.toy.space.lr=1e200", "--out", "run", status=1)
    sweeps("report", "run")
    page = open_report("run")
    assert "(2 diverged)" in page.locator("#answer").inner_text()
    assert "lower learning rates" in page.locator("#next").inner_text()


def test_hostile_names_stay_text(sweeps, open_report, tmp_path):
    names = ["<script>", "</script><img src=x onerror=alert(1)>", "{{7*7}}", "[red]", "<b>%{x}</b>"]
    table = houses().drop_columns(["price", "sold", "grade"]).rename_columns({"town": names[1], "age": names[2]})
    labels = np.array(names)[table["area"].to_numpy().argsort().argsort() // 60]
    path = save(table.append_column("<script>[red]", pa.array(labels)), tmp_path / "<i>.csv")
    overrides = [f"data.path={path}", "data.target=<script>[red]", "model=tree", "final.allow_columns=[area]"]
    printed = sweeps("run", *overrides, "--final", "--out", "run")
    assert all(name in printed.err for name in names)
    page = open_report("run")
    assert page.locator("h1").inner_text() == "Predicting <script>[red] in <i>.csv"
    assert all(name in page.locator("#record").inner_text() for name in names)
    drawn = page.locator('.plot[aria-label="ROC"] .legendtext').all_text_contents()
    assert {name[:20] for name in drawn} == {name[:20] for name in names}
    assert "<b>%{x}</b>" in page.locator('.plot[aria-label="Confusion matrix"] .xtick').all_text_contents()
    assert (page.locator("script").count(), page.locator("img").count()) == (4, 0)


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parents[1].glob("formats/*/opened")), ids=lambda run: run.parent.name
)
def test_a_run_of_each_stored_format_has_a_report(sweeps, open_report, stored):
    shutil.copytree(stored, "run")
    assert json.loads(sweeps("report", "run", "--json").out) == {"report": "run/report.html"}
    assert "On the 12 sealed rows" in open_report("run").locator("#answer").inner_text()


def test_importance_finds_what_matters_and_never_takes_a_pruned_score_for_a_final_one():
    rng = np.random.default_rng(0)
    params = [
        {"lr": rng.random(), "noise": rng.random(), "kind": str(rng.integers(3)), "pinned": 1} for _ in range(300)
    ]
    trials = [{"params": each, "status": "complete", "epochs": 9} for each in params]
    shares = importance(trials, np.array([abs(each["lr"] - 0.5) for each in params]))
    assert shares == pytest.approx({"lr": 1, "noise": 0, "kind": 0}, abs=0.08)
    stopped = [each | {"status": "pruned", "epochs": 1} if each["params"]["kind"] == "0" else each for each in trials]
    assert importance(stopped, rng.random(300))["kind"] > 0.6
