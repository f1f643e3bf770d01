"""Chooses how a pack of networks trains: in a stack where that is shown to give the same result, or else plainly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..family import Context, Fold
from ..records import State
from .assembly import StackOptions, build_templates
from .attributes import Attributes
from .batched import BatchedLearner
from .layers import is_replaceable
from .learner import NetworkLearner
from .modules import build_module
from .network import NetworkFamily, NetworkHyperparameters
from .outputs import Objective, move_loss
from .plain import PlainLearner
from .seeding import BUILD_SEED
from .serialization import compute_digest
from .verification import Verifier, find_difference

# Convolutions that fill a CPU's pack with fewer members than this are slower in groups than one after another.
_MIN_CONVOLUTION_MEMBERS = 20
# Rounding may flip a ReLU and so change a gradient, but hardly in two trials.
_VERIFICATION_SEEDS = (0, 100)


@dataclass(frozen=True)
class TrainingPath:
    objective: Objective
    description: str
    stack_options: StackOptions | None = None  # None for the plain loop


_paths = WeakKeyDictionary[NetworkFamily[Any], dict[Hashable, TrainingPath]]()


def start_learner(
    family: NetworkFamily[Any],
    trials: Sequence[NetworkHyperparameters],
    folds: Sequence[Fold],
    context: Context,
    epoch: int,
    states: list[list[State]] | None,
) -> NetworkLearner:
    path = _get_path(family, trials, folds[0], context)
    learner: NetworkLearner
    if path.stack_options is None:
        learner = PlainLearner(family, trials, folds, context, path.objective, path.description)
    else:
        learner = BatchedLearner(family, trials, folds, context, path.objective, path.description, path.stack_options)
    if states is not None and not learner.restore(epoch, states):
        for _ in range(epoch):  # all randomness is seeded, so this arrives at the same state
            learner.advance()
    return learner


def _get_path(
    family: NetworkFamily[Any], trials: Sequence[NetworkHyperparameters], fold: Fold, context: Context
) -> TrainingPath:
    """A path is chosen once for each shape in a process."""
    templates = []
    if family.get_per_member_build_inputs() and not family.is_verified_by_tests:
        templates = list(dict.fromkeys(build_templates(family, trials, fold, context)))
    structures = {_describe_structure(module) for module in templates}
    key = family.pack_key(trials[0]), frozenset(structures), context
    paths = _paths.setdefault(family, {})
    # Raising makes `run_pack` start each trial alone.
    if len(structures) > 1:
        raise ValueError("These trials build different modules, so they cannot share a stack.")
    if key not in paths:
        paths[key] = choose_path(family, trials[0], fold, context)
    path = paths[key]
    if path.stack_options and not path.stack_options.uses_stand_ins and len(set(map(repr, templates))) > 1:
        raise ValueError("These trials have different dropout rates, which only stand-in layers can hold.")
    return path


def _describe_structure(module: nn.Module) -> Hashable:
    """All that `build` has decided, but for the rates of `nn.Dropout`, which may differ within a stack."""
    rates = {(name, "p") for name, layer in module.named_modules() if is_replaceable(layer, nn.Dropout)}
    attributes = frozenset(item for item in Attributes(module).snapshot.items() if item[0] not in rates)
    return attributes, compute_digest([*module.parameters(), *module.buffers()])


def choose_path(
    family: NetworkFamily[Any], params: NetworkHyperparameters, fold: Fold, context: Context
) -> TrainingPath:
    if family.is_verified_by_tests:
        objective = Objective(context.schema, move_loss(family.loss(params), torch.device(context.device)))
        reason = _find_cost_obstacle(family, params, fold, context)
        return _create_plain_path(objective, reason) if reason else TrainingPath(objective, "batched", StackOptions())
    verifier = Verifier(family, params, fold, context)
    objective, trace_plain = verifier.objective, cache(verifier.trace_plain)
    if objective.loss_takes_whole_output:
        return _create_plain_path(objective, "its loss takes the module's whole output")
    if not family.can_batch_optimizer(params):
        return _create_plain_path(objective, "its optimizer is not one of torch.optim")
    if reason := _find_cost_obstacle(family, params, fold, context) or trace_plain(_VERIFICATION_SEEDS[0]).obstacle:
        return _create_plain_path(objective, reason)
    for uses_stand_ins, description in [(True, "batched"), (False, "batched without stand-in layers")]:
        for seed in _VERIFICATION_SEEDS:
            plain = trace_plain(seed)
            options = StackOptions(uses_stand_ins, plain.unused_parameters)
            try:
                difference = find_difference(plain, verifier.trace_stack(options, seed))
            except torch.OutOfMemoryError:
                raise
            except Exception:
                reason = "torch.func.vmap cannot run it"
                break
            if difference is None:
                return TrainingPath(objective, description, options)
            reason = f"batching changes its {difference}"
    return _create_plain_path(objective, str(reason))


def _create_plain_path(objective: Objective, reason: str) -> TrainingPath:
    return TrainingPath(objective, f"plain loop, since {reason}")


def _find_cost_obstacle(
    family: NetworkFamily[Any], params: NetworkHyperparameters, fold: Fold, context: Context
) -> str | None:
    capacity = family.capacity(params, context)
    if capacity < 2 and not family.is_verified_by_tests:
        return "it is too large to gain from batching"
    if context.device == "cpu" and capacity < _MIN_CONVOLUTION_MEMBERS:
        module = build_module(family, params, context.schema, BUILD_SEED, fold.train)
        if any(isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) for layer in module.modules()):
            return "its convolutions are faster unbatched on a CPU"
    return None
