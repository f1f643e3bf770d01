"""The page as a reader uses it: the first screen, a phone, the filter, the charts' scales and the commands."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.tables import TOY, houses, predicting, rows, save, summary
from sweeps.cli import main
from sweeps.report.page.charts import fit_axis
from sweeps.report.terminal import format_training_paths
from sweeps.report.text import number
from sweeps.store.run import RunFolder


@pytest.fixture(scope="module")
def regression_run(workers, tmp_path_factory):
    """Two families, with complete, pruned and failed trials, and a NO-GO. Tests may read it but not change it."""
    directory = tmp_path_factory.mktemp("regression")
    run = directory / "it's a run"
    arguments = [
        *predicting(save(houses(), directory / "my houses.csv")),
        *TOY,
        "model=[linear,toy]",
        "model.toy.space.shape=choice(2,25)",
        "model.toy.space.trouble=choice(none,nothing,raise)",
        "search.trials=10",
        "asha.max_epochs=9",
        f"seal.ledger={directory / 'ledger'}",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweeps.cluster.workers.Workers", lambda *arguments: workers)
        assert main(["run", *arguments, "--out", str(run)]) == 0
        assert main(["final", str(run), "final.require.r2=0.9999"]) == 3
    return run


def get_trial_numbers(page):
    return list(map(int, page.locator("#trials tbody td:nth-child(2)").all_inner_texts()))


def get_chart(page, title):
    return page.locator(f'.plot[aria-label="{title}"]').first


def test_first_sentence_has_the_margin_and_the_winner_has_one_corrected_score(regression_run, open_report, sweeps):
    page, stored = open_report(regression_run, scripts=False), summary(regression_run)
    (pair,), chosen = stored["comparisons"], stored["chosen"]
    margin, scores = page.locator("#answer p").first.inner_text().split(". ")
    assert margin == (
        f"The choice is {pair['better']}, trial {chosen['trial']}, ahead of {pair['worse']} by "
        f"{number(pair['difference'])} ± {number(pair['standard_error'])} in corrected mean squared error"
    )
    corrected = number(stored["families"][chosen["family"]]["loss_corrected"])
    assert f"{corrected} when corrected" in scores
    assert page.locator('#families td[data-label="corrected"]').first.inner_text() == corrected
    assert page.locator("#answer strong").inner_text() == "NO-GO"
    assert re.search(r"its R² is .* had to be at least 0.9999: NO-GO", page.locator("#answer").inner_text())
    assert page.locator('.plot[aria-label="Residuals"]').count() == 2

    assert page.locator("#next samp").inner_text() == "ValueError: the user's own mistake"

    # The estimate for the whole sweep is not shown as a second score, however much it differs.
    shutil.copytree(regression_run, "copy")
    stored["chosen"]["loss_corrected"] = 4321.0
    stored["training_paths"] = {"toy": {"batched": 9, "plain loop, since <b>\x1b[2J": 1}}
    Path("copy/summary.json").write_text(json.dumps(stored))
    sweeps("report", "copy")
    page, printed = open_report("copy", scripts=False), sweeps("show", "copy").out
    assert printed.count(corrected) == 2
    assert "4,321" not in printed + page.locator("#answer").inner_text() + page.locator("#families").inner_text()
    expected_line = r"toy trained: batched (9 trials); plain loop, since <b>\x1b[2J (1 trial)"
    assert page.locator("#families .training-path").all_inner_texts() == [expected_line]
    assert expected_line in printed.splitlines()


def test_training_paths_share_a_line_if_only_batched_and_have_counts_if_several():
    paths = {"a": {"batched": 3}, "b": {"plain loop,\nsince x": 2}, "c": {"batched": 1}, "d": {}}
    assert format_training_paths({"training_paths": paths}) == [
        "a, c trained: batched",
        "b trained: plain loop, since x",
    ]
    assert format_training_paths({}) == format_training_paths({"training_paths": {}}) == []


def test_phone_shows_the_margin_on_the_first_screen_and_cuts_no_table_cell(regression_run, open_report):
    page = open_report(regression_run, width=360)
    box = page.locator("#answer p").first.bounding_box()
    assert box["y"] + box["height"] < 560
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for width in (360, 768):
        page.set_viewport_size({"width": width, "height": 640})
        overflows = page.locator(".scroll").evaluate_all("all => all.map(box => box.scrollWidth - box.clientWidth)")
        assert overflows == [0, 0, 0]


def test_filter_matches_whole_values_and_survives_back_and_rank_restores_the_order(regression_run, open_report):
    page, trials = open_report(regression_run, charts=False), rows(regression_run, "trials")
    field, initial_order = page.get_by_label("Filter the trials"), get_trial_numbers(page)
    for name in ("parameters", "trial", "trial", "rank"):
        page.locator("#trials th", has_text=name).click()
        assert (get_trial_numbers(page) == initial_order) == (name == "rank")

    def select_trials(**expected):
        return {row["trial"] for row in trials if expected.items() <= (row | json.loads(row["params"])).items()}

    assert all(select_trials(shape=shape) for shape in (2, 25))
    field.fill("status=failed")
    assert page.locator("#trials td", has_text="own mistake").count() == len(select_trials(status="failed")) > 0
    for text, expected_trials in {
        "shape=2": select_trials(shape=2),
        "Shape = 2.5e1": select_trials(shape=25),
        "trial=1": {1},
        "family=to": set(),
        "lin": select_trials(family="linear"),
        "family=toy status=pruned": select_trials(family="toy", status="pruned"),
    }.items():
        field.fill(text)
        assert set(get_trial_numbers(page)) == expected_trials, text
    page.goto("about:blank")
    page.go_back()
    page.locator("#trials output", has_text=f"of {len(expected_trials)}").wait_for(timeout=10_000)
    assert (field.input_value(), set(get_trial_numbers(page))) == (text, expected_trials)


def test_commands_run_as_copied_from_another_directory(regression_run, open_report, sweeps, tmp_path):
    page, stored = open_report(regression_run, scripts=False), summary(regression_run)

    def run_copied(command, status=0):
        program, *arguments = shlex.split(command)
        assert program == "sweeps"
        return sweeps(*arguments, status=status).out

    assert f"Trial {stored['chosen']['trial']}," in run_copied(page.locator("#trials code").inner_text())
    sweep_command, final_command, trial_command = page.locator("#record pre").all_inner_texts()
    run_copied(trial_command)
    (single,) = (tmp_path / "runs").iterdir()
    assert (summary(single)["trials"], summary(single)["chosen"]["params"]) == (1, stored["chosen"]["params"])
    assert summary(single)["chosen"]["fold_losses"] == pytest.approx(stored["chosen"]["fold_losses"])
    run_copied(sweep_command)
    run_copied(final_command, status=3)
    repeated = summary(Path(f"{regression_run}-repeat"))["test"]
    assert (repeated["opening"], repeated["loss"]) == (2, pytest.approx(stored["test"]["loss"]))

    diagnosis_command, *_, predict_command = page.locator("#next pre").all_inner_texts()
    assert "Chosen:" in run_copied(diagnosis_command)
    save(houses(7, seed=1), tmp_path / "NEW_ROWS.csv")
    assert "Wrote 7 predictions" in run_copied(predict_command)


def test_running_sweep_has_a_margin_so_far_and_is_not_called_cut_off(regression_run, open_report, sweeps):
    shutil.copytree(regression_run, "running", ignore=shutil.ignore_patterns("summary.json"))
    with RunFolder("running").alone():
        sweeps("report", "running")
    page = open_report("running", scripts=False)
    assert re.match(r"The sweep has not finished; .* ahead of \w+ by \d", page.locator("#answer p").first.inner_text())
    assert "still running" in page.locator("#next").inner_text()
    sweeps(*shlex.split(page.locator("#next pre").inner_text())[1:])
    assert "cut off" in open_report("running", scripts=False).locator("#next").inner_text()


def test_rise_after_the_best_epoch_is_visible_despite_a_high_first_epoch(regression_run, open_report, sweeps):
    shutil.copytree(regression_run, "copy")
    curves, stored = pq.read_table("copy/curves.parquet"), summary(regression_run)
    epoch_indices = curves["epoch"].to_numpy() - 1
    valid, train = np.array([70, 20, 11, 10, 10.3, 10.6, 11, 11.1, 11.1]), np.geomspace(80, 0.1, 9)
    for name, losses in {"valid_loss": valid, "train_loss": train}.items():
        curves = curves.set_column(curves.column_names.index(name), name, pa.array(losses[epoch_indices]))
    pq.write_table(curves, "copy/curves.parquet")
    sweeps("report", "copy")
    page = open_report("copy", scripts=False)
    index = get_chart(page, f"toy, trial {stored['families']['toy']['trial']}").get_attribute("data-figure")
    low, high = json.loads(page.locator("#figures").text_content())[int(index)]["layout"]["yaxis"]["range"]
    assert low < train[-1] < valid[-1] < high
    assert (11.1 - 10) / (high - low) > 0.06


@pytest.mark.parametrize(("low", "high"), [(0.0905, 0.69), (0.24, 1.4), (0.11, 95), (3100, 9e6)])
def test_log_axis_has_a_label_at_the_best_score(low, high):
    axis = fit_axis(low, high, is_log=True)
    start, stop = axis["range"]
    positions = (np.log10([low, *axis["tickvals"]]) - start) / (stop - start)
    assert abs(positions[1] - positions[0]) < 0.05
    assert 0 < positions.min() < positions.max() < 1


def test_confusion_matrix_marks_errors_and_names_classes_and_roc_has_every_class(sweeps, open_report, tmp_path):
    names = np.array(["ash", "beech", "cedar", "elm", "fir", "oak", "<i>yew"])
    table = houses(280)
    labels = names[table["price"].to_numpy().argsort().argsort() // 40]
    path = save(table.drop_columns(["price", "sold", "grade"]).append_column("tree", [labels]), tmp_path / "trees.csv")
    sweeps("run", f"data.path={path}", "data.target=tree", "model=linear", "search.trials=1", "--out", "run")
    page, stored = open_report("run"), summary(tmp_path / "run")
    margin = number(stored["baseline"]["loss_mean"] - stored["chosen"]["loss_corrected"])
    assert f"ahead of the baseline by {margin} in" in page.locator("#answer p").first.inner_text()
    assert set(get_chart(page, "ROC").locator(".legendtext").all_text_contents()) == set(names)

    chart = get_chart(page, "Confusion matrix")
    cells = chart.evaluate("plot => plot.data[0]")
    counts, shades, is_error = np.array(cells["text"], int), np.array(cells["z"]), ~np.eye(7, dtype=bool)
    assert shades[is_error & (counts > 0)].max() < -0.2 < 0.2 < shades.diagonal().min()
    assert set(shades[counts == 0]) == {0}
    chart.evaluate("plot => Plotly.Fx.hover(plot, {xval: 1, yval: 0})")
    assert chart.locator(".hovertext").text_content().startswith(f"actual: <i>yewpredicted: ash{counts[0, 1]} (")
