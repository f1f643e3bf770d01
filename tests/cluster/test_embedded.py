"""Guarantee 10, and what the user sees of Ray: nothing."""

import ipaddress
import os
import pty
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.processes import UV, sweeps_command, wait_until
from support.tables import TOY, journal, predicting
from sweeps.cluster.embedded import count_usable_gpus

SLOW = "model.toy.space.epoch_seconds=0.03"


def is_loopback(address):
    ip = ipaddress.ip_address(address)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def test_ray_binds_only_loopback_calls_nobody_joins_nothing_and_leaves_nothing(
    launch, table, tmp_path, proxy, environment
):
    requests_before, listening, talking, names = len(proxy.requests), set(), set(), set()
    with socket.create_server(("127.0.0.1", 0)) as other_cluster:
        address = f"127.0.0.1:{other_cluster.getsockname()[1]}"
        arguments = "run", *predicting(table), *TOY, SLOW, "--final", "--out", tmp_path / "run"
        sweep = launch(*arguments, RAY_ADDRESS=address, no_proxy="", NO_PROXY="")
        while sweep.popen.poll() is None:
            time.sleep(0.05)
            for process in sweep.descendants():
                with suppress(psutil.Error):
                    names.add(process.name())
                    for connection in process.net_connections("inet"):
                        (talking if connection.raddr else listening).add((connection.raddr or connection.laddr).ip)
        other_cluster.setblocking(False)
        with pytest.raises(BlockingIOError):
            other_cluster.accept()
    assert sweep.wait() == 0, sweep.output
    assert {"raylet", "gcs_server"} <= names
    assert listening
    assert all(map(is_loopback, listening | talking)), (listening, talking)
    assert proxy.requests[requests_before:] == []
    assert sweep.descendants() == []
    assert os.listdir(environment["HOME"]) == []
    assert not any(word in sweep.output.replace(str(tmp_path), "") for word in ("ray", "Ray", "INFO", "WARN", "\x1b"))


def test_killing_the_driver_alone_ends_its_ray(launch, table, tmp_path, environment):
    sweep = launch("run", *predicting(table), *TOY, "model.toy.space.epoch_seconds=0.3", "--out", tmp_path / "run")
    sweep.until(lambda: journal(tmp_path / "run", "segment"))
    sweep.popen.send_signal(signal.SIGKILL)
    sweep.wait()
    assert wait_until(lambda: sweep.descendants() == [], seconds=30)
    assert not list(Path(environment["HOME"]).glob("ray*"))


def test_a_terminal_gets_a_display_that_is_redrawn_in_place(table, tmp_path, environment):
    ours, theirs = pty.openpty()
    command = sweeps_command(
        "run", *predicting(table), *TOY, "model.toy.space.epoch_seconds=0.06", "--out", tmp_path / "run"
    )
    variables = environment | {"TERM": "xterm", "COLUMNS": "150"}
    with subprocess.Popen(
        command, env=variables, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, stderr=theirs
    ) as sweep:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the terminal was closed
            while piece := os.read(ours, 4096):
                shown += piece
        results = sweep.stdout.read()
    os.close(ours)
    for part in (b"/40 trials done", b"pruned", b"best toy", b" left", b"\x1b[2K"):
        assert part in shown
    assert b"Chosen: toy" in results
    assert b"\x1b" not in results


def test_ray_keeps_to_the_affinity_mask_and_uploads_nothing_under_uv_run(start, tmp_path):
    script = """if True:
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import ray
        from sweeps.cluster.embedded import embedded_ray
        from sweeps.config.compose import compose

        with embedded_ray(compose([]).settings.cluster, []):
            print("CPUs", ray.cluster_resources()["CPU"], "runtime_env", dict(ray.get_runtime_context().runtime_env))
    """
    (tmp_path / "script.py").write_text(script)
    command = [UV, "run", "--no-project", "--python", sys.executable, "script.py"]
    assert "CPUs 1.0 runtime_env {}" in start(command, tmp_path).finish()


@pytest.mark.parametrize(
    ("torch_version", "visible_devices", "expected"),
    [("2.16.0", None, 4), ("2.16.0+cu132", "1,3", 2), ("2.16.0+cpu", None, 0), ("2.16.0+rocm7.2", None, 3)],
)
def test_only_gpus_that_torchs_build_can_use_are_counted(monkeypatch, torch_version, visible_devices, expected):
    for vendor, gpu_count in {"Nvidia": 4, "AMD": 3, "Apple": 1}.items():
        counter = f"ray._private.accelerators.{vendor}GPUAcceleratorManager.get_current_node_num_accelerators"
        monkeypatch.setattr(counter, lambda gpu_count=gpu_count: gpu_count)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible_devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert count_usable_gpus(torch_version) == expected


def test_an_unsupported_system_gets_one_line_and_no_run(start, table, tmp_path):
    script = "import sys, sweeps.cli, sweeps.api.run, sweeps.cluster.workers; sys.platform = 'win32'; "
    script += "sys.exit(sweeps.cli.main())"
    process = start([sys.executable, "-c", script, "run", *predicting(table), "model=linear", "--out", "run"], tmp_path)
    assert process.wait() == 2
    assert process.output == "Error: Training needs Linux or macOS, not win32. On Windows, use WSL 2.\n"
    assert not (tmp_path / "run").exists()
