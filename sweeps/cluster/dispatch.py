"""Keeps Tune's slots supplied with packs, and asks for as many slots as the work and the cluster allow."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

import ray

from ..config.settings import Settings
from ..errors import SweepsError
from ..records import Member, Outcome, Pack, Placement, State
from . import resources
from .own_code import own_folders
from .resources import SlotKind
from .slot import Greeting, Workload

# An idle slot is given back after this long, so that the autoscaler can release its node.
_IDLE_SECONDS = 60.0
# A node takes minutes to start, so a slot that needs a new one is asked for only with this much work for it.
_WORTH_A_NODE_SECONDS = 180.0
_FAILED_STARTS_A_NODE = 5


class Work(Protocol):
    def next_pack(self, families: Collection[str], slots: int) -> tuple[Pack, dict[Member, State]] | None: ...

    def record(self, pack: Pack, outcome: Outcome, placement: Placement) -> None: ...

    def lose(self, pack: Pack, error: str | None) -> None:
        """The pack's worker is gone, and `error` says how if the pack may be to blame."""

    def demand(self, families: Collection[str]) -> int:
        """How many slots these families could use now; 0 when their work is over."""

    def seconds_left(self, families: Collection[str]) -> float | None: ...

    def tick(self, workers: int) -> None:
        """Called several times a second. May raise to end the work."""


@dataclass
class SlotState:
    kind: SlotKind
    greeting: Greeting | None = None
    pack: Pack | None = None
    since: float = field(default_factory=time.time)  # of the pack, or of having none
    leaving: bool = False
    prepared_for: set[tuple[str, str]] = field(default_factory=set)  # workloads' families


class Dispatcher:
    """For one piece of work. `slots`, by Tune's name for each, outlive it and serve the next."""

    def __init__(
        self,
        work: Work,
        workload: Workload,
        settings: Settings,
        slots: dict[str, SlotState],
        tell: Callable[[str], None],
    ) -> None:
        self._tell, self._told = tell, set[str]()
        self._work, self._cluster, self._timeout = work, settings.cluster, settings.train.timeout_seconds
        self._on_call = resources.nodes_on_call(settings.cluster)
        self._nodes = resources.living_nodes() if self._on_call else resources.first_nodes(settings.cluster, tell)
        self._families = resources.slot_kinds(settings.cluster, workload.families, self._nodes + self._on_call)
        self._workload, self._own_folders = ray.put(workload), own_folders(settings)
        self._slots = slots
        self._wanted = self._count_wanted()
        self._looked = self._had_worker = time.time()
        self._failed_starts = 0
        self._inquests: dict[Any, tuple[Pack, str]] = {}  # by the probe of the node

    @property
    def finished(self) -> bool:
        return not any(map(self._work.demand, self._families.values()))

    def _count_wanted(self) -> dict[SlotKind, int]:
        wanted: dict[SlotKind, int] = {}
        for kind, families in self._families.items():
            beside = next((other for other, count in wanted.items() if count), None)
            room = kind.fit(self._nodes, beside)
            if self._on_call:
                worthwhile = int((self._work.seconds_left(families) or 0) / _WORTH_A_NODE_SECONDS)
                room = max(room, min(worthwhile, kind.fit(self._on_call, beside)))
            count = min(self._work.demand(families), max(1, room))
            wanted[kind] = min(count, self._cluster.workers - sum(wanted.values())) if self._cluster.workers else count
        return wanted

    def _count(self, kind: SlotKind, working: bool = False) -> int:
        slots = (slot for slot in self._slots.values() if slot.kind == kind and not slot.leaving)
        return sum(1 for slot in slots if slot.greeting or not working)

    def new_slot(self, name: str) -> SlotKind | None:
        if not self._slots:  # Tune would wait for a slot without calling `tick`
            self._wanted = self._count_wanted()
        for kind, wanted in self._wanted.items():
            if self._count(kind) < wanted:
                self._slots[name] = SlotState(kind)
                return kind
        return None

    def begin(self, slot: SlotState, device: str) -> None:
        assert slot.pack is not None
        slot.since = time.time()
        slot.prepared_for.add((self._workload.hex(), slot.pack.family))
        if slot.kind.gpus and device == "cpu":
            self._tell_once(f"{slot.pack.family} trains on a CPU on a node where torch finds none of Ray's GPUs.")
        elif slot.kind.gpus:
            self._tell_once(f"{slot.pack.family} trains on GPUs.")

    def _tell_once(self, news: str) -> None:
        if news not in self._told:
            self._told.add(news)
            self._tell(news)

    def record(self, slot: SlotState, outcome: Outcome) -> None:
        assert slot.greeting is not None
        assert slot.pack is not None
        trials = [trial.number for trial in slot.pack.trials]
        placement = Placement(trials, slot.greeting.node, slot.greeting.gpus, slot.since, time.time())
        pack, slot.pack, slot.since, self._failed_starts = slot.pack, None, time.time(), 0
        self._work.record(pack, outcome, placement)

    def record_failure(self, slot: SlotState, error: str) -> None:
        """As after a crash, each of the pack's trials runs again alone, which finds the one that is to blame."""
        assert slot.pack is not None
        pack, slot.pack = slot.pack, None
        self._tell("A CUDA error ended a worker. The trials of its pack will run again, each alone.")
        self._work.lose(pack, error)

    def supply(self, slot: SlotState) -> None:
        """Gives an idle slot its next pack, or lets it go if it is in the way."""
        assert slot.greeting is not None
        families = self._families.get(slot.kind, ())
        # Slots that fit but are still starting will take their share too.
        slots = max(self._count(slot.kind, working=True), min(self._count(slot.kind), slot.kind.fit(self._nodes)))
        if assignment := families and self._work.next_pack(families, slots):
            slot.pack, slot.since = assignment[0], time.time()
            slot.greeting.handle.assign.remote(*assignment, [self._workload], self._own_folders)
        elif not self.finished and (not self._work.demand(families) or time.time() - slot.since > _IDLE_SECONDS):
            slot.leaving, self._wanted = True, self._count_wanted()
            slot.greeting.handle.retire.remote()

    def lost(self, slot: SlotState, error: Exception) -> None:
        if isinstance(error, ray.exceptions.RayTaskError):
            raise SweepsError(f"A worker could not do its work:\n{error}")
        if slot.greeting is None:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS_A_NODE * max(1, len(self._nodes)):
                raise SweepsError(f"Workers fail to start. Is sealed-sweeps installed on every node?\n{error}")
        elif slot.pack is not None:
            self._inquests[resources.probe(slot.greeting.node)] = slot.pack, slot.greeting.node

    def _close_inquests(self) -> None:
        """A dead worker's pack is blamed only if its node lives on."""
        for answered in ray.wait(list(self._inquests), timeout=0)[0] if self._inquests else ():
            pack, node = self._inquests.pop(answered)
            try:
                ray.get(answered)
            except ray.exceptions.RayError:
                self._tell_once(f"Node {node[:8]} was lost. Its packs will run again.")
                self._work.lose(pack, None)
            else:
                self._tell("A worker died. The trials of its pack will run again, each alone.")
                self._work.lose(
                    pack, "WorkerDied: the trial took its worker down (a crash, an exit, or too little memory)."
                )

    def tick(self) -> None:
        now, working = time.time(), sum(self._count(kind, working=True) for kind in self._families)
        self._close_inquests()
        if now - self._looked > 0.5:
            self._nodes, self._looked = resources.living_nodes(), now
            self._wanted = self._count_wanted()
            self._end_hung_packs(now)
        self._had_worker = now if working else self._had_worker
        if now - self._had_worker > self._cluster.wait_seconds:
            asked = " or ".join(str(kind) for kind, count in self._wanted.items() if count)
            raise SweepsError(
                f"The cluster has had no room for a worker with {asked} for {self._cluster.wait_seconds:g} s. "
                "Add or free a node, or raise cluster.wait_seconds."
            )
        self._work.tick(working)

    def _end_hung_packs(self, now: float) -> None:
        for slot in self._slots.values():
            training = slot.pack and (self._workload.hex(), slot.pack.family) in slot.prepared_for
            if slot.pack and training and now - slot.since > slot.pack.seconds + self._timeout:
                pack = abandon(slot)
                self._work.lose(pack, f"Timeout: an epoch took more than train.timeout_seconds={self._timeout:g}.")


def abandon(slot: SlotState) -> Pack:
    """Ends a slot in the middle of its pack, for which Tune would wait."""
    assert slot.greeting is not None
    assert slot.pack is not None
    pack, slot.pack, slot.leaving = slot.pack, None, True
    ray.kill(slot.greeting.handle)
    return pack
