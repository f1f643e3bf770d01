"""A worker, as a Tune trainable. It lives as long as there is work, and each of its steps trains one pack.

A Tune trial for each pack would lose its actor whenever the planner had nothing to give for a moment, and the next
would import torch again.
"""

import gc
import importlib
import os
import sys
import time
import traceback
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from ..family import AnyFamily, Context
from ..prepare.folds import Folds
from ..records import Member, Outcome, Pack, State
from ..train.packs import DeviceError, run_pack
from .environment import thread_variables
from .own_code import add_user_code_to_path


@dataclass(frozen=True)
class Workload:
    """What every slot needs. Ray keeps one copy on each node, whose arrays the slots share."""

    families: dict[str, AnyFamily]
    folds: Folds
    context: Context
    main: dict[str, Any]  # what the driver's __main__ has that the config names


@dataclass(frozen=True)
class Greeting:
    handle: Any
    node: str
    gpus: list[str]


@dataclass(frozen=True)
class Prepared:
    """The slot has its data and its libraries, and its next step is the pack."""

    device: str


@dataclass(frozen=True)
class DeviceFailure:
    """The pack has broken the slot's CUDA context. This is the slot's last message."""

    error: str


type Message = Greeting | Prepared | Outcome | DeviceFailure | None


class Parcel:
    """Tune keeps each result and copies it into its snapshots. The driver takes out what it must not keep."""

    def __init__(self, content: Message) -> None:
        self._content = content

    def take(self) -> Message:
        content, self._content = self._content, None
        return content


class Slot(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        gc.freeze()  # what was imported is never garbage
        gc.enable()
        os.environ.update(thread_variables(config["cpus"]))
        self._workload: Workload | None = None
        self._workload_ref: Any = None
        self._greeted = self._retired = False
        self._assignment: tuple[Pack, dict[Member, State]] | None = None
        self._contexts: dict[str, Context] = {}
        self._idle_since = time.monotonic()

    # The driver calls these two between steps. Ray runs one caller's calls in order, so the next step sees them.
    def assign(self, pack: Pack, states: dict[Member, State], workload: list[Any], own_folders: list[str]) -> None:
        """The workload's reference comes in a list, or else Ray would fetch it for every pack."""
        self._assignment = pack, states
        if workload[0] != self._workload_ref:
            add_user_code_to_path(own_folders)
            self._workload_ref, self._workload, self._contexts = workload[0], None, {}

    def retire(self) -> None:
        self._retired = True

    def step(self) -> dict[str, Any]:
        return {"parcel": Parcel(self._next_content()), "done": self._retired}

    def _next_content(self) -> Message:
        if not self._greeted:
            self._greeted, runtime = True, ray.get_runtime_context()
            gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
            return Greeting(runtime.current_actor, runtime.get_node_id(), gpus)
        if self._assignment is None:
            # Ask again soon at first, then less often, so that many idle slots do not swamp the driver.
            time.sleep(min(0.5, 0.005 + (time.monotonic() - self._idle_since) / 10))
            return None
        pack, states = self._assignment
        workload = self._workload = self._workload or ray.get(self._workload_ref)
        vars(sys.modules["__main__"]).update(workload.main)
        family = workload.families[pack.family]
        if pack.family not in self._contexts:
            # A step of its own, so that fetching and importing do not count towards a trial's time limit.
            self._contexts[pack.family] = self._prepare(family, workload.context)
            return Prepared(self._contexts[pack.family].device)
        self._assignment = None
        try:
            outcome = run_pack(pack, family, workload.folds, self._contexts[pack.family], states)
        except DeviceError:
            self._retired = True
            return DeviceFailure(traceback.format_exc())
        self._idle_since = time.monotonic()
        return outcome

    def _prepare(self, family: AnyFamily, context: Context) -> Context:
        threads, gpus, device = max(1, int(self.config["cpus"])), self.config["gpus"], "cpu"
        for module in family.preload:
            importlib.import_module(module)
        if family.uses_gpu:
            from ..train.device import prepare_torch

            device = prepare_torch(gpus, context.deterministic)
        threadpool_limits(threads)  # of libraries that were loaded before the variables were set
        return replace(context, device=device, device_share=gpus or 1, threads=threads)
