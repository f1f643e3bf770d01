"""A user's optimiser and scheduler: how often each kind steps, and the kinds that cannot be honoured."""

import inspect
from annotationlib import Format
from typing import TYPE_CHECKING, Any

from sweeps.config.instances import import_target, make
from sweeps.errors import UnsupportedModelError

if TYPE_CHECKING:
    from torch.optim import Optimizer

    from sweeps.train.own_optimiser import ScheduledOptimizer


def _is_subclass(node: dict[str, Any], *class_names: str) -> bool:
    from torch.optim import lr_scheduler

    cls = import_target("scheduler._target_", node["_target_"])
    return isinstance(cls, type) and issubclass(cls, tuple(getattr(lr_scheduler, name) for name in class_names))


def find_optimizer_problem(node: dict[str, Any]) -> str | None:
    step = getattr(import_target("optimizer._target_", node.get("_target_", "")), "step", None)
    closure = step and inspect.signature(step, annotation_format=Format.FORWARDREF).parameters.get("closure")
    if closure and closure.default is closure.empty:
        return f"{node['_target_']} needs a closure, which the trainer does not pass. Choose another optimizer."
    return None


def find_scheduler_problem(node: dict[str, Any], monitor: str | None, has_lr: bool) -> str | None:
    if "_target_" not in node:
        return "Its scheduler needs a class. Set scheduler._target_ in the space."
    if has_lr and "max_lr" in node and _is_subclass(node, "OneCycleLR", "CyclicLR"):
        return (
            f"lr would have no effect, since {node['_target_']} sets the rate. Remove it, and search scheduler.max_lr."
        )
    if _is_subclass(node, "ReduceLROnPlateau") and monitor is None:
        return (
            f"{node['_target_']} is meant to follow the validation loss, but no weight may learn from validation rows, "
            "and the final fit has none. Choose a scheduler such as CosineAnnealingLR, or put "
            "scheduler_monitor: train_loss in the space."
        )
    return None


def attach_scheduler(
    optimizer: Optimizer, node: dict[str, Any], interval: str | None, max_epochs: int, steps_per_epoch: int
) -> ScheduledOptimizer:
    from sweeps.train.own_optimiser import ScheduledOptimizer

    is_per_step = interval == "step" if interval else _is_subclass(node, "OneCycleLR", "CyclicLR")
    if is_per_step and _is_subclass(node, "OneCycleLR"):
        node = _complete_cycle_length({"max_lr": optimizer.param_groups[0]["lr"]} | node, max_epochs, steps_per_epoch)
    return ScheduledOptimizer(
        optimizer, make(node, optimizer), is_per_step and not _is_subclass(node, "ReduceLROnPlateau")
    )


def _complete_cycle_length(node: dict[str, Any], max_epochs: int, steps_per_epoch: int) -> dict[str, Any]:
    """Folds and the final fit differ in their numbers of steps, so a fixed number suits at most one of them."""
    if fixed := [name for name in ("total_steps", "steps_per_epoch") if node.get(name) is not None]:
        raise UnsupportedModelError(
            f"OneCycleLR steps after every batch, and scheduler.{fixed[0]}={node[fixed[0]]} cannot suit both the folds "
            "and the final fit, which differ in their numbers of batches. Remove it, and it is filled in."
        )
    if (epochs := node.get("epochs") or max_epochs) < max_epochs:
        raise UnsupportedModelError(
            f"scheduler.epochs={epochs} would end OneCycleLR before asha.max_epochs={max_epochs}. Remove it, or make "
            "them equal."
        )
    return node | {"epochs": epochs, "steps_per_epoch": steps_per_epoch}
