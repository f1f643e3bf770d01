import json
import secrets
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

NODE = Path(__file__).parents[1] / "support" / "node.py"


@pytest.fixture
def ray_environment(environment):
    """These settings keep a Ray node on loopback, and stop its calls to metadata services."""
    Path(environment["HOME"], "ray_bootstrap_config.yaml").write_text("{}")
    environment.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_health_check_period_ms="500",
        PATH=f"{Path(sys.executable).parent}:{environment['PATH']}",
    )
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    return environment


@pytest.fixture
def add_node(start, ray_environment):
    """Starts a real Ray node."""

    def add(*arguments, wrapper=(), **variables):
        process = start([*wrapper, sys.executable, NODE, *arguments], "/", **variables)
        process.until(lambda: "ready {" in process.output and process.output.endswith("\n"))
        return SimpleNamespace(process=process, **json.loads(process.output.split("ready ")[-1].splitlines()[0]))

    return add


@pytest.fixture
def bucket(start, environment, free_port, monkeypatch):
    """Gives the URI of a path in a bucket, on an S3 server of the test's own."""
    import pyarrow.fs

    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(8)}
    environment.update(keys)
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    server = start([sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", free_port])
    server.until(lambda: "Running on" in server.output)
    options = f"?scheme=http&endpoint_override=127.0.0.1:{free_port}&region=us-east-1"
    pyarrow.fs.FileSystem.from_uri(f"s3://tests{options}&allow_bucket_creation=true")[0].create_dir("tests")
    return lambda path: f"s3://tests/{path}{options}"
