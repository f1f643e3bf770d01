"""Joining a running cluster, from one of its nodes."""

import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from ..errors import InputError
from .environment import disable_uv_run_hook, environment, without_ray_notices
from .own_code import stage_user_code


@contextmanager
def attached(address: str, own_folders: list[str]) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"cluster.address={address}: cluster=attach runs on one of the cluster's nodes, and takes auto or "
            "HOST:PORT. From elsewhere, use: sweeps submit --address http://HOST:8265 ..."
        )
    with (
        environment({"RAY_USAGE_STATS_ENABLED": "0"}),
        tempfile.TemporaryDirectory() as staging,
    ):
        import ray

        # A job has brought its code along already.
        modules = [] if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else stage_user_code(own_folders, Path(staging))
        runtime_env = {"py_modules": list(map(str, modules))} if modules else None

        try:
            _refuse_closed_port(address)
            # Ray puts the working directory on its workers' import path.
            with without_ray_notices(), disable_uv_run_hook(), chdir(staging):
                ray.init(address=address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            ray.shutdown()
            raise InputError(
                f"cluster.address={address}: cannot join a Ray cluster there. {str(error).rstrip('.')}. "
                "Run this on one of its nodes, or use cluster=local."
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


def _refuse_closed_port(address: str) -> None:
    """Ray itself would try for a quarter of an hour."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not port.isdigit():
            raise ValueError("An address is auto or HOST:PORT")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
