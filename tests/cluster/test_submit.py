"""`sweeps submit`, through a real Jobs server."""

import socket
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from support.processes import sweeps_command
from support.tables import TOY, journal, predicting, rows, save, summary
from sweeps.api.submit import submit
from sweeps.cluster import job_files
from sweeps.errors import InputError
from sweeps.store.run import RunFolder

TOY_CODE = (Path(__file__).parents[1] / "support/toy.py").read_text()


@pytest.fixture
def jobs_server(add_node):
    def new():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        return add_node(2, 0, "--jobs", port), f"http://127.0.0.1:{port}"

    return new


@pytest.fixture
def command(start, tmp_path):
    (tmp_path / "mine.py").write_text(TOY_CODE)

    def call(*arguments, status=0):
        process = start(sweeps_command(*arguments), tmp_path)
        assert status is None or process.wait() == status, process.output
        return process

    return call


def own_sweep(table):
    return *predicting(table), *TOY, "model.toy._target_=mine.Toy", "search.trials=12"


def test_a_job_outlives_its_submitter_and_the_seal_opens_once(jobs_server, command, sweeps, table, tmp_path):
    (head, address), run = jobs_server(), tmp_path / "run"
    slow = "model.toy.space.epoch_seconds=0.3", "asha.max_epochs=27", "train.checkpoint_seconds=1"
    laptop = command("submit", "--address", address, *own_sweep(table), *slow, "--out", run, status=None)
    laptop.until(lambda: journal(run, "segment"))
    laptop.kill()
    assert "still running" in command("resume", run, status=2).output
    followed = command("submit", "--address", address, "--resume", run, "--final").output
    assert "trials done" in followed
    assert "Test result on 60 sealed rows, opening 1" in followed
    assert {placement["node"] for placement in journal(run, "placement")} == {head.id}
    assert len(rows(run, "trials")) == 12
    assert len(rows(run, "out_of_fold/0")) == 240
    head.process.kill()

    command("predict", run, table, "--out", "predictions.csv")
    assert "already opened" in sweeps("run", *predicting(table), *TOY, "--final", status=4).err


@pytest.mark.slow
def test_a_run_on_s3_is_reachable_after_its_job(bucket, jobs_server, command, table):
    _, address = jobs_server()
    command("submit", "--address", address, *own_sweep(table), "--out", bucket("run"), "--no-wait")
    assert "cut off" not in command("show", bucket("run")).output
    assert "Chosen: toy" in command("submit", "--address", address, "--resume", bucket("run")).output
    assert "opening 1" in command("submit", "--address", address, "--resume", bucket("run"), "--final").output


@pytest.mark.slow
def test_the_users_requirements_are_installed_for_the_job(jobs_server, command, table, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "only_there-1-py3-none-any.whl", "w") as archive:
        archive.writestr("only_there.py", "")
        archive.writestr("only_there-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: only-there\nVersion: 1\n")
        archive.writestr(
            "only_there-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("only_there-1.dist-info/RECORD", "")
    (tmp_path / "mine.py").write_text(TOY_CODE.replace("self.epoch += 1", "self.epoch += 1; import only_there"))
    _, address = jobs_server()
    failed = command("submit", "--address", address, *own_sweep(table), "--out", "without", status=1)
    assert "No module named 'only_there'" in failed.output
    (tmp_path / "requirements.txt").write_text(f"--no-index\n{wheel}\n")
    command("submit", "--address", address, *own_sweep(table), "--out", "with")
    assert summary(tmp_path / "with")["errors"] == {}


def test_a_server_that_is_not_there_costs_no_run(command, table, tmp_path, free_port):
    refused = command(
        "submit", "--address", f"http://127.0.0.1:{free_port}", *own_sweep(table), "--out", "run", status=2
    )
    assert "cannot be reached" in refused.output
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_table_above_the_servers_request_limit_gets_through(jobs_server, command, tmp_path):
    columns = {f"x{index}": values for index, values in enumerate(np.random.default_rng(0).normal(size=(100, 170_000)))}
    save(pa.table(columns | {"y": columns["x0"] + columns["x1"]}), tmp_path / "large.parquet")
    sweep = "data.path=large.parquet", "data.target=y", "model=linear", "search.trials=1"
    command("submit", "--address", jobs_server()[1], *sweep, "--out", "run")
    assert (tmp_path / "run/data/development.parquet").stat().st_size > 100 * 2**20
    assert summary(tmp_path / "run")["chosen"]["loss_mean"] < 1e-3


def test_files_are_reassembled_from_parts(tmp_path, monkeypatch):
    files = {"empty": b"", "zeros": bytes(5000), "data/random": np.random.default_rng(0).bytes(3001)}
    for directory in ("run/data", "staging"):
        (tmp_path / directory).mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "run" / name).write_bytes(content)
    monkeypatch.setattr(job_files, "_PART_BYTES", 1000)
    modules = job_files.stage_files(tmp_path / "run", files, tmp_path / "staging")
    assert {file.stat().st_size <= 1000 for module in modules for file in module.iterdir()} == {True}
    monkeypatch.syspath_prepend(tmp_path / "staging")
    job_files.extract_files(tmp_path / "copy")
    assert {name: (tmp_path / "copy" / name).read_bytes() for name in files} == files


def test_a_run_above_the_upload_limit_is_refused_before_the_server_is_used(sweeps, table, monkeypatch):
    sweeps("run", *predicting(table), *TOY, "search.trials=1", "--out", "run")
    monkeypatch.setattr("sweeps.api.submit._MAX_UPLOAD_BYTES", 1000)
    with pytest.raises(InputError, match="--out s3://"):
        submit(RunFolder.open("run"), server=None, fit=False, requirements=None)
