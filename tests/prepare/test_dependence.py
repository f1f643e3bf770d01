"""Dependent rows stop a command before anything is sealed."""

import json
import runpy
import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import sweeps as sweeps_package
from support.tables import save, sealed, with_column
from sweeps.api.run import create, reopen
from sweeps.config.compose import amend, compose
from sweeps.config.repeat import as_overrides
from sweeps.errors import InputError
from sweeps.store.run import RunFolder

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/dependence.py"))
get_stop_message, count_stops = BENCHMARK["get_stop_message"], BENCHMARK["count_stops"]
QUICK_SEARCH = ["data.target=y", "model=linear", "search.trials=1"]


@pytest.fixture(scope="module")
def settings():
    return compose(QUICK_SEARCH).settings


def make_patients(**options):
    return BENCHMARK["make_groups"](np.random.default_rng(0), "subject#", 30, 8, **options)


def make_series(**options):
    return BENCHMARK["make_series"](np.random.default_rng(0), "date", 120, 2, **options)


def list_recorded_files(directory):
    return [path for name in ("ledger/tables", "runs", "run") for path in (directory / name).rglob("*")]


@pytest.mark.parametrize("kind", BENCHMARK["DEPENDENT_KINDS"])
def test_dependent_kinds_are_stopped_with_the_right_column(settings, kind):
    repeat_count, min_stop_count = (20, 15) if kind.startswith("short series") else (2, 2)
    assert count_stops(*BENCHMARK["DEPENDENT_KINDS"][kind], settings, repeat_count) >= min_stop_count


@pytest.mark.parametrize("kind", BENCHMARK["INDEPENDENT_KINDS"])
def test_independent_kinds_are_not_stopped(settings, kind):
    assert count_stops(BENCHMARK["INDEPENDENT_KINDS"][kind], "not independent", settings, repeat_count=4) == 0


@pytest.mark.parametrize(
    "command",
    ["run --out run", "run --final", "run -m seed=0,1", "run -m data.group=none,null data.time=none,null", "explore"],
)
@pytest.mark.parametrize(
    ("make_table", "proposal"), [(make_patients, "'data.group=subject#'"), (make_series, "data.time=date")]
)
def test_stopped_command_records_nothing(sweeps, tmp_path, command, make_table, proposal):
    path = save(make_table(), tmp_path / "table.csv")
    message = sweeps(*command.split(), f"data.path={path}", *QUICK_SEARCH, status=2).err
    assert proposal in message
    assert "drop" not in message
    assert list_recorded_files(tmp_path) == []


def test_explore_without_target_is_stopped_only_by_dependent_rows(sweeps, tmp_path):
    path = save(make_patients(), tmp_path / "patients.csv")
    assert "data.group=subject#" in sweeps("explore", f"data.path={path}", status=2).err
    counted = make_series(effect_std=0).sort_by("date").append_column("row", [np.arange(240)])
    assert "192 development rows" in sweeps("explore", f"data.path={save(counted, tmp_path / 'days.csv')}").out


def test_python_interface_is_stopped(tmp_path):
    with pytest.raises(InputError, match=r"data\.time=date"):
        sweeps_package.run(make_series().to_pandas(), "y", model="linear")
    assert list_recorded_files(tmp_path) == []


@pytest.mark.parametrize(("make_table", "column"), [(make_patients, "subject#"), (make_series, "date")])
def test_dropped_column_still_stops(settings, make_table, column):
    assert f"={column}" in get_stop_message(make_table(), settings.changed("data", drop=[column]))


@pytest.mark.parametrize("make_table", [make_patients, make_series])
def test_each_proposal_lets_the_command_proceed(settings, make_table):
    proposals = [shlex.split(line)[0] for line in get_stop_message(make_table(), settings).splitlines()[1:]]
    assert len(proposals) == 2
    for proposal in proposals:
        assert get_stop_message(make_table(), amend(settings, [proposal], ("data.",))) == ""


def test_coarsest_of_nested_groups_is_proposed(settings):
    rng, visits = np.random.default_rng(0), np.arange(600) // 3
    targets = rng.normal(size=20)[visits // 10] + rng.normal(0, 0.4, 200)[visits] + rng.normal(0, 0.2, 600)
    table = pa.table({"visit_id": visits, "patient_id": visits // 10, "x": rng.normal(size=600), "y": targets})
    assert "data.group=patient_id" in get_stop_message(table, settings)


def test_statement_about_one_key_does_not_cover_the_other(settings):
    assert "data.time=date" in get_stop_message(make_series(), amend(settings, ["data.group=none"], ("data.",)))
    assert "data.group=subject#" in get_stop_message(make_patients(), amend(settings, ["data.time=none"], ("data.",)))


def test_visit_dates_that_follow_the_patient_are_no_time_dependence(settings):
    table = make_patients()
    days = (table["subject#"].to_numpy() * 10 + np.arange(len(table)) % 8).astype("datetime64[D]")
    table = table.append_column("visit_date", pa.array(days))
    assert "data.time" not in get_stop_message(table, settings)
    assert get_stop_message(table, settings.changed("data", group="subject#")) == ""


def test_time_dependence_across_named_groups_stops(settings):
    table = make_series().append_column("shop", [np.arange(240) % 40])
    assert "data.time=date" in get_stop_message(table, settings.changed("data", group="shop"))


def test_exact_repeats_are_no_groups(settings):
    table = BENCHMARK["make_groups"](np.random.default_rng(0), "user_id", 100, 1)
    assert get_stop_message(pa.concat_tables([table] * 3), settings) == ""


def test_sealed_rows_do_not_affect_the_check(settings, tmp_path):
    table = make_patients()
    with ExitStack() as exit_stack:
        create(compose([*QUICK_SEARCH, "data.group=none"]), "run", exit_stack, table=table)
    targets = table["y"].to_numpy().copy()
    targets[sealed(tmp_path / "run")] = np.arange(48) + 100.5
    assert get_stop_message(with_column(table, "y", targets), settings) == get_stop_message(table, settings) != ""


def test_none_is_stored_and_repeated(tmp_path):
    save(make_patients(), tmp_path / "table.csv")
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/study.yaml").write_text("data: {path: table.csv, group: none}")
    with ExitStack() as exit_stack:
        run = create(compose([*QUICK_SEARCH, "data.time=none", "cv=loo"], "conf", "study"), "run", exit_stack).run
        reopen(run, ["search.trials=2"])
    stored = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]
    assert (stored["group"], stored["time"]) == ("none", "none")
    assert (run.settings().data.group, run.settings().data.time) == (None, None)
    assert {"data.group=none", "data.time=none"} <= set(as_overrides(run.settings()))
    assert compose(as_overrides(run.settings())).settings.data == run.settings().data


def test_runs_from_before_the_check_are_resumed(sweeps, tmp_path):
    arguments = [f"data.path={save(make_patients(), tmp_path / 'table.csv')}", *QUICK_SEARCH]
    planned_run = {"overrides": ["seed=0"], "config": compose(arguments).settings.to_config()}
    RunFolder("multirun").write_json("multirun.json", {"runs": [planned_run], "code_folders": []})
    sweeps("resume", "multirun")
    (tmp_path / "cut_off").mkdir()
    (tmp_path / "cut_off/config.yaml").write_bytes((tmp_path / "multirun/0/config.yaml").read_bytes())
    for run in ("multirun/0", "cut_off"):
        assert json.loads(sweeps("resume", run, "search.trials=2", "--json").out)["trials"] == 2
