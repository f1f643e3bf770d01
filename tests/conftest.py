import importlib.util
import os
import random
import secrets
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import settings

from support import tables
from support.processes import CHECKOUT, UV, Process, sweeps_command

# As in a worker, for the tests that train in this process. More threads would only spin beside other processes.
os.environ |= {"MKL_CBWR": "AUTO,STRICT", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def proxy():
    """Every HTTP request of every process ends at this recorder, so that even a failing test sends nothing outside."""
    requests, original_environment = [], dict(os.environ)

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode(errors="replace").strip())

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_address[1]}"
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        os.environ[name] = os.environ[name.upper()] = url
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process of a job would compile its code again
    environment = {name: value for name, value in os.environ.items() if name != "MKL_CBWR"}
    yield SimpleNamespace(requests=requests, environment=environment, original_environment=original_environment)
    server.shutdown()


@pytest.fixture(scope="session", autouse=True)
def shared_compositions():
    """Hydra takes 0.1 s to merge the same unchanging files for each of a thousand commands, so it does so only once."""
    if importlib.util.find_spec("hydra") is None:
        yield
        return
    from omegaconf import OmegaConf

    from sweeps.config import compose

    merge_files, merged = compose._merge_files, {}

    def merge_files_once(directories, config_name, choices):
        if not directories[0].is_relative_to(CHECKOUT):
            return merge_files(directories, config_name, choices)
        if (key := repr((directories, config_name, choices))) not in merged:
            merged[key] = OmegaConf.to_container(merge_files(directories, config_name, choices))
            merged[key]["hydra"] = {name: merged[key]["hydra"][name] for name in ("run", "sweep")}
        return OmegaConf.create(merged[key])

    with patch.object(compose, "_merge_files", merge_files_once):
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPS_HOME", str(tmp_path / "ledger"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def workers(proxy):
    """One embedded Ray with its Tune slots, for all the commands that run inside the tests' own process."""
    # Imported here, so that tests/train runs where neither Ray nor Hydra is installed.
    from sweeps.cluster.workers import Workers
    from sweeps.report.progress import say

    with ExitStack() as held:
        # Tune's thread outlives each command here, and must not draw from the global generator during other tests.
        for module in ("event_manager", "actor_manager"):
            held.enter_context(patch(f"ray.air.execution._internal.{module}.random", random.Random()))
        yield Workers(held, say)


@pytest.fixture
def sweeps(workers, monkeypatch, capsys):
    """Runs a command in this process, and checks its exit status."""
    from sweeps.cli import main

    monkeypatch.setattr("sweeps.cluster.workers.Workers", lambda held, tell: workers)

    def call(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return call


@pytest.fixture
def environment(proxy, tmp_path):
    """For processes of their own, with a home that is theirs alone. It is short, since Ray puts sockets there."""
    home = tempfile.mkdtemp(prefix="t", dir="/tmp")
    own = {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home, "RAY_AUTH_TOKEN": secrets.token_hex(16)}
    yield proxy.environment | own | {"SWEEPS_HOME": str(tmp_path / "ledger")}
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def start(environment, tmp_path):
    """Starts any process. Whatever is left of it at the test's end is killed."""
    started = []

    def call(command, cwd=None, **variables):
        started.append(Process(command, environment | variables, tmp_path / f"{len(started)}.log", cwd))
        return started[-1]

    yield call
    for process in started:
        process.kill()


@pytest.fixture
def launch(start):
    """Starts the command from the tests' folder, where it finds the toy family as it would a user's own."""
    return lambda *arguments, **variables: start(sweeps_command(*arguments), Path(__file__).parent, **variables)


@pytest.fixture
def index_environment(proxy):
    """For installers, which must reach the package index. They use uv's cache also from another home directory."""
    cache_directory = subprocess.check_output([UV, "cache", "dir"], text=True).strip()
    return proxy.original_environment | {"UV_CACHE_DIR": cache_directory}


@pytest.fixture
def source_copy(tmp_path):
    ignored = shutil.ignore_patterns(".git", ".venv", ".uv", ".*_cache", "runs", "build", "dist", "*.egg-info", "*.pyc")
    return shutil.copytree(CHECKOUT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def table(tmp_path):
    return tables.save(tables.houses(), tmp_path / "houses.csv")
