"""What the cluster has, or can scale up to, and the slots that fit in it."""

import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..config.settings import Cluster
from ..errors import InputError
from ..family import AnyFamily

# Kubernetes' autoscaler does not tell what it can start.
_UNKNOWN_ROOM = 1000
_JOINING_SECONDS = 60


@dataclass(frozen=True)
class Nodes:
    count: int
    cpus: float
    gpus: float


@dataclass(frozen=True)
class SlotKind:
    """The resources of a worker."""

    cpus: float
    gpus: float

    def fit(self, nodes: list[Nodes], beside: SlotKind | None = None) -> int:
        """How many fit, after those of another kind have taken their CPUs."""
        total = 0
        for node in nodes:
            taken = beside.fit([Nodes(1, node.cpus, node.gpus)]) * beside.cpus if beside else 0
            by_gpus = int(node.gpus) * math.floor(1 / self.gpus + 1e-9) if self.gpus else math.inf
            total += node.count * int(min(math.floor((node.cpus - taken) / self.cpus + 1e-9), by_gpus))
        return total

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")


def living_nodes() -> list[Nodes]:
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Nodes(1, resources.get("CPU", 0), resources.get("GPU", 0)) for resources in alive]


def first_nodes(cluster: Cluster, tell: Callable[[str], None]) -> list[Nodes]:
    """The living nodes, after a short wait if there is only a head without CPUs, as just after a cluster's start."""
    deadline = time.monotonic() + min(cluster.wait_seconds, _JOINING_SECONDS)
    if not any(node.cpus for node in living_nodes()):
        tell("The cluster has no worker node. Waiting for one to join.")
    while not any(node.cpus for node in living_nodes()):
        if time.monotonic() > deadline:
            raise InputError("No node of the cluster has a CPU, and none has joined. Start a worker node.")
        time.sleep(0.5)
    return living_nodes()


def probe(node: str) -> Any:
    """A task that succeeds only if the node is alive. Ray lists a lost node as living for some seconds more."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    task: Any = ray.remote(lambda: None)
    return task.options(num_cpus=0, max_retries=0, scheduling_strategy=there).remote()


def nodes_on_call(cluster: Cluster) -> list[Nodes]:
    """What the autoscaler may start. Ray's own does not report that, but its process names its config."""
    if cluster.name == "local":
        return []
    if reported := state.get_cluster_config():
        return [
            Nodes(
                _UNKNOWN_ROOM if g.max_count < 0 else g.max_count, g.resources.get("CPU", 0), g.resources.get("GPU", 0)
            )
            for g in reported.node_group_configs
        ]
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return [Nodes(_UNKNOWN_ROOM, cluster.cpus, math.ceil(cluster.gpus or 0))]
    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        paths = [argument.partition("=")[2] for argument in arguments if argument.startswith("--autoscaling-config=")]
        if paths and ours in arguments:
            with suppress(OSError):
                return node_types(Path(paths[0]).expanduser().read_text())
    return []


def node_types(autoscaling_config: str) -> list[Nodes]:
    config = yaml.safe_load(autoscaling_config)
    most = config.get("max_workers", _UNKNOWN_ROOM)
    return [
        Nodes(
            min(most, kind.get("max_workers", most)), kind["resources"].get("CPU", 0), kind["resources"].get("GPU", 0)
        )
        for name, kind in config["available_node_types"].items()
        if name != config["head_node_type"] and "resources" in kind
    ]


def slot_kinds(cluster: Cluster, families: Mapping[str, AnyFamily], nodes: list[Nodes]) -> dict[SlotKind, list[str]]:
    """The families that each kind trains. GPU slots come first, so that they are not crowded out of their nodes."""
    nodes = [node for node in nodes if node.count]
    gpus = float(any(node.gpus for node in nodes)) if cluster.gpus is None else cluster.gpus
    kinds: dict[SlotKind, list[str]] = {}
    for name, family in sorted(families.items(), key=lambda item: not item[1].uses_gpu):
        kinds.setdefault(SlotKind(cluster.cpus, gpus * family.uses_gpu), []).append(name)
    for kind, names in kinds.items():
        if not kind.fit(nodes):
            sizes = ", ".join(sorted({f"{node.cpus:g} CPU and {node.gpus:g} GPU" for node in nodes}))
            remedy = "cluster.gpus=0" if kind.gpus and not any(node.gpus for node in nodes) else "a lower cluster.cpus"
            raise InputError(
                f"A pack of {' or '.join(names)} asks for {kind} (cluster.cpus={cluster.cpus:g}, "
                f"cluster.gpus={kind.gpus:g}), which no node has: they have {sizes}. Set {remedy}, or add a node."
            )
    return kinds
