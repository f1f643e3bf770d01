"""Several real Ray nodes on loopback, with logical GPUs."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import pytest
import yaml

from support.processes import sweeps_command
from support.tables import TOY, journal, predicting, rows, summary

ON_GPU = "model.toy._target_=support.toy.ToyOnGpu"
TESTS = Path(__file__).parents[1]


def attach(head):
    return "cluster=attach", f"cluster.address={head.address}"


def test_a_sweep_uses_every_gpu_once_and_outlives_its_nodes(add_node, launch, table, tmp_path):
    run, head = tmp_path / "run", add_node(0, 0)
    first, second = add_node(2, 2, head.address), add_node(2, 2, head.address)
    slow = "search.trials=150", "model.toy.space.epoch_seconds=0.15", "asha.min_epochs=1", "asha.max_epochs=9"
    sweep = launch(
        "run", *predicting(table), *TOY, ON_GPU, *slow, *attach(head), "train.checkpoint_seconds=1", "--out", run
    )

    def used():
        return {(placement["node"], *placement["gpus"]) for placement in journal(run, "placement")}

    sweep.until(lambda: used() == {(node.id, gpu) for node in (first, second) for gpu in "01"})
    first.process.kill()
    second.process.kill()
    last = add_node(1, 1, head.address)
    assert sweep.wait() == 0, sweep.output

    assert (last.id, "0") in used()
    assert "was lost. Its packs will run again." in sweep.output
    assert "raylet" not in sweep.output
    assert "A worker died" not in sweep.output
    for one, other in combinations(journal(run, "placement"), 2):
        if (one["node"], one["gpus"]) == (other["node"], other["gpus"]):
            assert one["ended"] <= other["began"]
    trials = rows(run, "trials")
    assert [trial["trial"] for trial in trials] == list(range(150))
    assert {trial["status"] for trial in trials} == {"complete", "pruned"}
    # Nothing was trained twice: the lost nodes held no paused state.
    assert sum(len(segment["valid_loss"]) for segment in journal(run, "segment")) == len(rows(run, "curves"))


@pytest.mark.slow
def test_workers_need_none_of_the_drivers_files_and_share_a_gpu_that_linear_leaves_alone(
    add_node, start, table, tmp_path
):
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs none {tmp_path} && mount -t tmpfs none {tmp_path.parent} && exec "$@"',
        "-",
    ]
    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
        pytest.skip("hiding files needs a mount namespace")
    (tmp_path / "mine.py").write_text((TESTS / "support/toy.py").read_text())
    run, head = tmp_path / "run", add_node(0, 0)
    add_node(3, 1, head.address, wrapper=hide)
    families = (
        "model=[toy,linear]",
        "model.toy._target_=mine.ToyOnGpu",
        "model.toy.space.epoch_seconds=0.1",
        "asha.max_epochs=27",
    )
    sweep = start(
        sweeps_command(
            "run", *predicting(table), *TOY, *families, *attach(head), "cluster.gpus=0.5", "--final", "--out", run
        )
    )
    assert sweep.wait() == 0, sweep.output
    assert summary(run)["test"]["opening"] == 1
    packs = journal(run, "placement")
    assert {(pack["trials"][0] % 2, tuple(pack["gpus"])) for pack in packs} == {(0, ("0",)), (1, ())}
    on_gpu = [pack for pack in packs if pack["gpus"]]
    assert max(sum(other["began"] <= pack["began"] < other["ended"] for other in on_gpu) for pack in on_gpu) == 2


@pytest.mark.slow
def test_a_sweep_makes_the_autoscaler_start_the_gpus_that_it_can(add_node, launch, table, tmp_path, free_port):
    """Ray's own autoscaler, with the provider that starts its nodes on this machine."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    module = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    provider = {
        "type": "external",
        "module": module,
        "gcs_address": f"127.0.0.1:{free_port}",
        "head_node_id": FAKE_HEAD_NODE_ID,
    }
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True)
    kinds = {
        "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 2**28}, "node_config": {}, "max_workers": 4},
    }
    config = yaml.safe_load((TESTS.parent / "cluster.yaml").read_text())
    config |= {
        "provider": provider,
        "available_node_types": kinds,
        "head_node_type": "ray.head.default",
        "file_mounts": {},
    }
    config |= {key: [] for key in config if key.endswith("_commands")} | {
        "initialization_commands": [],
        "cluster_synced_files": [],
    }
    (tmp_path / "cluster.yaml").write_text(json.dumps(config))
    variables = dict.fromkeys(["RAY_FAKE_CLUSTER", "RAY_enable_autoscaler_v2", "AUTOSCALER_UPDATE_INTERVAL_S"], "1")
    variables |= dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], FAKE_HEAD_NODE_ID)
    head = add_node(1, 0, "--port", free_port, "--autoscaling-config", tmp_path / "cluster.yaml", **variables)
    sweep = launch(
        "run", *predicting(table), *TOY, ON_GPU, *attach(head), "cluster.wait_seconds=60", "--out", tmp_path / "run"
    )
    assert sweep.wait() == 0, sweep.output
    # One node, since this is too little work to be worth starting more.
    ((node, gpu),) = {(placement["node"], *placement["gpus"]) for placement in journal(tmp_path / "run", "placement")}
    assert (node != head.id, gpu) == (True, "0")


def test_a_cluster_that_is_not_there_is_an_error(launch, table, tmp_path, free_port):
    sweep = launch(
        "run",
        *predicting(table),
        *TOY,
        "cluster=attach",
        f"cluster.address=127.0.0.1:{free_port}",
        "--out",
        tmp_path / "run",
    )
    assert sweep.wait() == 2
    assert "cannot join a Ray cluster" in sweep.output


@pytest.mark.slow
def test_a_head_without_workers_is_waited_on_but_not_for_ever(add_node, launch, table, tmp_path):
    head = add_node(0, 0)
    sweep = launch("run", *predicting(table), *TOY, *attach(head), "cluster.wait_seconds=1", "--out", tmp_path / "run")
    assert sweep.wait() == 2
    assert "Start a worker node" in sweep.output
    sweep = launch("resume", tmp_path / "run", "cluster.wait_seconds=60")
    sweep.until(lambda: "Waiting for one to join" in sweep.output)
    add_node(1, 0, head.address)
    assert sweep.wait() == 0, sweep.output
