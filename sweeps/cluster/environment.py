"""Settings that Ray takes through no argument, made for a while."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from unittest.mock import patch


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def thread_variables(cpus: float) -> dict[str, str]:
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    return dict.fromkeys(names, str(max(1, int(cpus))))


def loopback_bypassing_proxies() -> dict[str, str]:
    """Ray's processes talk HTTP to each other, and must not do so through the user's proxy."""
    return {
        name: ",".join(filter(None, [os.environ.get(name), "127.0.0.1,localhost"])) for name in ("no_proxy", "NO_PROXY")
    }


def without_ray_notices() -> AbstractContextManager[object]:
    """Around `ray.init`. Ray would print pages of its logs for each lost worker, of which we tell in a line."""
    return patch("ray._private.worker.listen_error_messages")


def disable_uv_run_hook() -> AbstractContextManager[object]:
    """Around `ray.init`. Under `uv run`, Ray would upload the working directory, tables included, and start each worker
    through uv. It reads its variable for this on import, which may have happened already."""
    return patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
