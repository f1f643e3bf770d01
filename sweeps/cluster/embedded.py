"""A Ray of our own, on this machine: loopback only, no calls outside, and gone when the command ends.

Ray has no public switch for some of this, hence the patches and the narrow version range in pyproject.toml.
"""

import importlib
import logging
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

from ..config.settings import Cluster
from . import guardian
from .environment import (
    disable_uv_run_hook,
    environment,
    loopback_bypassing_proxies,
    thread_variables,
    without_ray_notices,
)

_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on 127.0.0.1 on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without these glibc returns each step's tensors to the system, and pays to get them back.
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}
# Ray keeps a process's first token for good, so there is one for all of its starts.
_TOKEN = secrets.token_hex(32)
# Ray's sockets lie under its folder, and a socket's path can have about 104 characters.
_LONGEST_TEMP = 20


@contextmanager
def embedded_ray(cluster: Cluster, preload: Collection[str]) -> Iterator[None]:
    """Workers import the `preload` modules as they start."""
    with environment(_VARIABLES | loopback_bypassing_proxies() | _token()), _guarded_folder() as folder:
        # Ray puts the working folder first on its workers' import path, where a random.py would hide the real one.
        with environment(thread_variables(cluster.cpus)), chdir(folder):
            _start(folder, cluster, preload)
        yield


def _token() -> dict[str, str]:
    """Other users of this machine can reach loopback too. Without a token Ray would write one into the home folder."""
    is_given = "RAY_AUTH_TOKEN" in os.environ or "RAY_AUTH_TOKEN_PATH" in os.environ
    return {} if is_given or os.path.exists(os.path.expanduser("~/.ray/auth_token")) else {"RAY_AUTH_TOKEN": _TOKEN}


def _start(folder: str, cluster: Cluster, preload: Collection[str]) -> None:
    import ray
    from ray._private.node import Node

    with ExitStack() as patches:
        # The API server asks three clouds' metadata services where it runs, whatever the settings.
        for unwanted in ("start_api_server", "start_monitor", "start_log_monitor"):
            patches.enter_context(patch.object(Node, unwanted))
        # Or else Ray would import the dashboard's libraries, to see whether they are there.
        patches.enter_context(patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()))
        # Ray reads that variable on import, which may have come before ours was set.
        patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # Asks a metadata service on machines with TPUs, which we cannot use.
        patches.enter_context(
            patch("ray._private.accelerators.TPUAcceleratorManager.get_current_node_num_accelerators", return_value=0)
        )
        patches.enter_context(without_ray_notices())
        patches.enter_context(disable_uv_run_hook())
        patches.enter_context(patch.object(Node, "start_raylet", _without_agents(Node.start_raylet)))
        ray.init(
            address="local",
            num_cpus=_count_usable_cpus(),
            num_gpus=0 if cluster.gpus == 0 else count_usable_gpus(version("torch")),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
            _system_config={
                "preload_python_modules": _preloaded(preload),
                "enable_metrics_collection": False,
                "enable_pipe_based_agent_to_parent_health_check": True,
            },
        )


def _count_usable_cpus() -> int:
    """Ray knows the cgroup's quota, but not the affinity mask that Slurm or `taskset` sets."""
    from ray._private.utils import get_num_cpus

    return max(1, min(int(get_num_cpus(override_docker_cpu_warning=True)), os.process_cpu_count() or 1))


def count_usable_gpus(torch_version: str) -> int:
    """Ray would count any vendor's GPUs, such as Apple's. Networks would then queue for one and train on a CPU."""
    from ray._private.accelerators import AMDGPUAcceleratorManager, NvidiaGPUAcceleratorManager

    build = torch_version.partition("+")[2]
    if build in ("cpu", "xpu"):
        return 0
    manager = AMDGPUAcceleratorManager if build.startswith("rocm") else NvidiaGPUAcceleratorManager
    gpu_count = manager.get_current_node_num_accelerators()
    visible_ids = manager.get_current_process_visible_accelerator_ids()
    return gpu_count if visible_ids is None else min(gpu_count, len(visible_ids))


def _preloaded(modules: Collection[str]) -> list[str]:
    return [f"{__package__}.quick_imports", f"{__package__}.slot", *modules]


def _without_agents(start_raylet: Callable[..., None]) -> Callable[..., None]:
    """A raylet waits two seconds for its agents, which serve metrics, jobs and runtime environments. None of that is
    used here, so it gets idle processes in their place, and is told that they have no ports."""
    from ray._private import services

    raylet = importlib.import_module("ray._raylet")
    usual = services._build_python_executable_command_memory_profileable

    def command(component: str, *arguments: Any, **options: Any) -> Any:
        idle = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
        return idle if component.endswith("_agent") else usual(component, *arguments, **options)

    def start(node: Any, *arguments: Any, **options: Any) -> None:
        for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT"):
            raylet.persist_port(node.get_session_dir_path(), node.node_id, getattr(raylet, f"{port}_PORT_NAME"), -1)
        with patch.object(services, usual.__name__, command):
            start_raylet(node, *arguments, **options)

    return start


@contextmanager
def _guarded_folder() -> Iterator[str]:
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP else "/tmp"
    folder = os.path.realpath(tempfile.mkdtemp(prefix="ray", dir=parent))
    command = [sys.executable, "-P", guardian.__file__, folder, str(os.getpid())]
    # In a process group of its own, since Ray ends the driver's.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0):
        try:
            yield folder
        finally:
            if "ray" in sys.modules:
                sys.modules["ray"].shutdown()
