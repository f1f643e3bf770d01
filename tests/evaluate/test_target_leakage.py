"""A column that all but determines the target stops the final job before the opening."""

import shlex
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest

import sweeps as sweeps_package
from support.tables import save, summary
from sweeps.api.run import create
from sweeps.config.compose import compose
from sweeps.errors import InputError
from sweeps.prepare.target_leakage import find_target_leakage

QUICK_SEARCH = ["data.target=y", "model=linear", "search.trials=1"]
X1, X2, NOISE, ERROR = np.random.default_rng(0).normal(size=(4, 300))
Y = X1 + X2 + NOISE
PATIENTS = np.arange(300) % 10


def make_table(target=Y, **columns):
    return pa.table({"x1": X1, "x2": X2, "y": target} | columns)


def find_leakage(table, *overrides):
    composed = compose([*QUICK_SEARCH, *overrides])
    with ExitStack() as exit_stack:
        development = create(composed, "run", exit_stack, table=table, check_independence=False).development
    return find_target_leakage(development, composed.settings)


@pytest.mark.parametrize("column", ["tax", "tax, in € (net)", "null", 'it\'s "net"', "a\\b"])
def test_run_with_final_is_stopped_before_sealing_and_the_printed_statement_parses(sweeps, tmp_path, column):
    path = save(make_table(**{column: 0.2 * Y}), tmp_path / "table.parquet")
    message = sweeps("run", f"data.path={path}", *QUICK_SEARCH, "--final", "--out", "run", status=2).err
    assert not (tmp_path / "run").exists()
    assert not (tmp_path / "ledger/tables").exists()
    assert compose([shlex.split(message.splitlines()[-1])[-1]]).settings.final.allow_columns == [column]


@pytest.mark.parametrize("tail_scale", [1, 2, 3])
def test_copy_of_a_heavy_tailed_target_is_a_leak(tail_scale):
    target = np.exp(tail_scale * Y)
    assert find_leakage(make_table(target, gross=1.19 * target)).columns == ["gross"]


def test_final_opens_only_once_the_column_is_allowed(sweeps, tmp_path):
    path = save(make_table(tax=0.2 * Y), tmp_path / "table.csv")
    sweeps("run", f"data.path={path}", *QUICK_SEARCH, "--out", "run")
    for arguments in ([], ["--trial", "0"], ["--dry-run"], ["final.allow_columns=[x1]"]):
        assert "data.drop=[tax]" in sweeps("final", "run", *arguments, status=2).err
    with pytest.raises(InputError, match=r"final.allow_columns=\[tax\]"):
        sweeps_package.load("run").final()
    assert not (tmp_path / "ledger/openings").exists()
    sweeps("final", "run", "final.allow_columns=[tax]")
    assert summary(tmp_path / "run")["test"]["opening"] == 1
    assert "stored result" in sweeps("final", "run", "--trial", "0").err


def test_without_test_rows_only_a_verdict_is_stopped(sweeps, tmp_path):
    path = save(make_table(tax=0.2 * Y), tmp_path / "table.csv")
    arguments = ["run", f"data.path={path}", *QUICK_SEARCH, "seal.fraction=0", "--final"]
    assert "gives the target away" in sweeps(*arguments, "final.require.r2=0.9", status=2).err
    assert "gives the target away" in sweeps(*arguments).out


@pytest.mark.parametrize(
    ("table", "overrides"),
    [
        (make_table(leak=50 * (Y + 0.3 * ERROR)), []),
        (make_table(NOISE, leak=np.exp(NOISE)), []),
        (make_table(X1 + X2, leak=X1 + X2 + 0.3 * ERROR), []),
        (make_table(leak=Y), ["data.transform=sklearn.preprocessing.StandardScaler"]),
        (make_table(Y > 0, leak=pa.array((np.arange(300) + 18000).astype("datetime64[D]"), mask=Y <= 0)), []),
    ],
    ids=["noisy", "uninformative features", "noiseless target", "transformed", "date that is blank for one class"],
)
def test_leaking_column_is_found(table, overrides):
    assert find_leakage(table, *overrides).overrides == ["data.drop=[leak]"]


def test_recoded_classes_are_leakage_and_no_groups():
    classes = Y.argsort().argsort() // 25
    table = make_table([f"class {index}" for index in classes], label_id=classes * 7 % 12)
    with ExitStack() as exit_stack, pytest.raises(InputError, match=r"data.drop=\[label_id\]"):
        create(compose(QUICK_SEARCH), "run", exit_stack, will_open=True, table=table)


@pytest.mark.parametrize(
    ("table", "overrides"),
    [
        (make_table(20 * X1 + 2 * X2 + NOISE), []),
        (make_table(np.arange(300) + NOISE, day=np.arange(300)), ["data.time=day"]),
        (make_table(10 * X1[PATIENTS] + NOISE, patient=PATIENTS), ["data.group=none"]),
    ],
    ids=["dominant input", "trend in data.time", "recurring groups"],
)
def test_legitimate_column_is_no_leak(table, overrides):
    assert find_leakage(table, *overrides) is None


def test_group_column_gets_data_group_and_never_data_drop():
    leakage = find_leakage(make_table(10 * X1[PATIENTS] + NOISE, patient=PATIENTS))
    assert leakage.overrides == ["data.group=patient"]
    assert "drop" not in leakage.message
