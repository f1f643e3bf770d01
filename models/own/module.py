"""Any `torch.nn.Module` as a family, with its own loss, optimiser and scheduler if it names them."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict

from sweeps.config.instances import make, make_callable
from sweeps.config.nested import unflatten
from sweeps.family import Context, Fold, Learner, Schema
from sweeps.records import Params, State
from sweeps.train.network import NetworkFamily, NetworkHyperparameters

from . import schedulers
from .arguments import Signature

if TYPE_CHECKING:
    from torch import Tensor, nn

    from sweeps.train.own_optimiser import ScheduledOptimizer

_PARTS = ("loss", "optimizer", "scheduler")


class ModuleHyperparameters(NetworkHyperparameters):
    model_config = ConfigDict(extra="allow")
    schedule: Literal["annealed", "constant"] = "constant"
    # How often the scheduler steps. None leaves it to the scheduler's class.
    scheduler_interval: Literal["epoch", "step"] | None = None
    scheduler_monitor: Literal["train_loss"] | None = None

    @property
    def arguments(self) -> Params:
        return {name: value for name, value in (self.model_extra or {}).items() if name.split(".")[0] not in _PARTS}

    def part(self, name: str) -> dict[str, Any] | None:
        node = unflatten(self.model_extra or {}).get(name)
        node = {"_target_": node} if isinstance(node, str) else node
        # Hydra's configs often mark an optimiser as partial, which it always is here.
        return node and {key: value for key, value in node.items() if key != "_partial_"}


class OwnModule(NetworkFamily[ModuleHyperparameters]):
    hyperparameters = ModuleHyperparameters
    reads_datasets = True

    def __init__(self, target: str, space: Collection[str], max_epochs: int, defaults: Mapping[str, Any]) -> None:
        """`defaults` are those of train.module_defaults."""
        self.target, self._signature = target, Signature(target)
        self._space, self._max_epochs, self._defaults = set(space), max_epochs, defaults
        # The trainer's hyperparameters that the module has arguments for, and so gets too.
        self._shared = {name for name in self.hyperparameters.model_fields if self._signature.takes(name)}
        self.uses_weights = not any(name.split(".")[0] == "loss" for name in space)

    def names(self) -> Collection[str] | None:
        own = self._signature.names()
        return None if own is None else {*own, *self.hyperparameters.model_fields, *_PARTS}

    def defaults(self) -> Params:
        return self._signature.defaults() | super().defaults() | dict(self._defaults)

    def _arguments(self, params: ModuleHyperparameters) -> Params:
        return params.arguments | {name: getattr(params, name) for name in self._shared & params.model_fields_set}

    def pack_key(self, params: ModuleHyperparameters) -> Hashable:
        return params.model_dump_json(exclude=self.per_member - self._shared)

    def get_per_member_build_inputs(self) -> set[str]:
        return set()  # those that the module takes are part of the pack's key

    def objection(self, params: ModuleHyperparameters, schema: Schema) -> str | None:
        if all(hasattr(self._signature.result_class, name) for name in ("training_step", "configure_optimizers")):
            return (
                f"{self.target} has training_step and configure_optimizers, which would not be called. Name the "
                "nn.Module inside it, and put its loss, optimizer and scheduler in the space."
            )
        return self._signature.objection(self._arguments(params)) or self._find_optimizer_problem(params)

    def _find_optimizer_problem(self, params: ModuleHyperparameters) -> str | None:
        optimizer, scheduler = params.part("optimizer"), params.part("scheduler")
        if (optimizer or scheduler) and params.schedule == "annealed" and "schedule" not in self._shared:
            return "schedule=annealed cannot be combined with an optimizer or a scheduler of your own. Remove one."
        if not optimizer and {"momentum", "optimizer"} & (self._space - self._shared) == {"momentum"}:
            return "momentum would have no effect, since the optimizer is AdamW. Add optimizer=sgd, or remove it."
        for name in self._space.intersection(optimizer or ()) & self.per_member - self._shared:
            if optimizer and optimizer[name] != getattr(params, name):
                return f"{name} would have no effect, since optimizer.{name} is set too. Remove one."
        if optimizer and (problem := schedulers.find_optimizer_problem(optimizer)):
            return problem
        if scheduler:
            return schedulers.find_scheduler_problem(
                scheduler, params.scheduler_monitor, "lr" in self._space - self._shared
            )
        for name in self._space & {"scheduler_interval", "scheduler_monitor"}:
            if not any(each.split(".")[0] == "scheduler" for each in self._space):
                return f"{name} would have no effect, since the space has no scheduler. Add one, or remove it."
        return None

    def build(self, params: ModuleHyperparameters, schema: Schema) -> nn.Module:
        from torch import nn

        module: nn.Module = self._signature.make(self._arguments(params), schema)
        if not module.training:
            module.train()  # only the eval modes of its parts are kept
        return nn.Sequential(nn.Unflatten(1, schema.shape), module) if schema.shape and not schema.lazy else module

    def start(
        self,
        trials: Sequence[ModuleHyperparameters],
        folds: Sequence[Fold],
        context: Context,
        epoch: int,
        states: list[list[State]] | None,
    ) -> Learner:
        defaults = {name: value for name, value in self._defaults.items() if name not in trials[0].model_fields_set}
        return super().start([params.model_copy(update=defaults) for params in trials], folds, context, epoch, states)

    def loss(self, params: ModuleHyperparameters) -> Callable[[Any, Tensor], Tensor] | None:
        return make_callable(node) if (node := params.part("loss")) else None

    def has_custom_optimizer(self, params: ModuleHyperparameters) -> bool:
        return bool(params.part("optimizer") or params.part("scheduler"))

    def can_batch_optimizer(self, params: ModuleHyperparameters) -> bool:
        """Others may assign to a parameter's `data`, which would detach it from the stack."""
        return (node := params.part("optimizer")) is None or node["_target_"].startswith("torch.optim.")

    def create_optimizer(
        self, params: ModuleHyperparameters, parameters: list[Tensor], steps_per_epoch: int
    ) -> ScheduledOptimizer:
        """It gets `lr`, `weight_decay` and `momentum` if the space has them, unless its own node says otherwise."""
        from sweeps.train.own_optimiser import ScheduledOptimizer

        if node := params.part("optimizer"):
            given = params.model_dump(include={"weight_decay", "momentum"} & params.model_fields_set)
            has_default_lr = "lr" in Signature(node["_target_"]).defaults() and "lr" not in params.model_fields_set
            optimizer = make(({} if has_default_lr else {"lr": params.lr}) | given | node, parameters)
        else:
            optimizer = super().create_optimizer(params, parameters, steps_per_epoch).optimizer
        if not (node := params.part("scheduler")):
            return ScheduledOptimizer(optimizer)
        return schedulers.attach_scheduler(
            optimizer, node, params.scheduler_interval, self._max_epochs, steps_per_epoch
        )
