"""A pack's stack as it is before training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..family import Context, Fold
from . import schedule
from .layers import dropout_buffers, dropout_rates, with_member_layers
from .modules import build_for_training, build_module
from .network import NetworkFamily, NetworkHyperparameters
from .seeding import BUILD_SEED
from .stack import Stack, fixed_tensors, stack_buffers, weights_row


@dataclass(frozen=True)
class StackOptions:
    uses_stand_ins: bool = True
    # Parameters that get no gradient. torch's optimisers skip them, so they are frozen, and not decayed.
    unused_parameters: Collection[str] = ()


def create_stack(
    family: NetworkFamily[Any],
    trials: Sequence[NetworkHyperparameters],
    folds: Sequence[Fold],
    context: Context,
    options: StackOptions,
) -> Stack:
    """All trials start a fold from the same weights, which also makes them easier to compare."""
    schema, device = context.schema, torch.device(context.device)
    by_fold = [
        build_for_training(family, trials[0], schema, schedule.init_seed(context.seed, fold.number), fold.train)
        for fold in folds
    ]
    templates = build_templates(family, trials, folds[0], context)
    for module in (*by_fold, templates[0]):
        for name in options.unused_parameters:
            module.get_parameter(name).requires_grad_(False)
    weights = torch.stack([weights_row(module) for module in by_fold]).to(device).repeat_interleave(len(trials), dim=0)
    fixed = stack_buffers([fixed_tensors(module) for module in by_fold], device)
    buffers = {name: tensor.repeat_interleave(len(trials), dim=0) for name, tensor in fixed.items()}
    if not options.uses_stand_ins:
        return Stack(templates[0], weights, buffers)
    rates = [dropout_rates(template) for template in templates] * len(folds)
    module = with_member_layers(templates[0])
    return Stack(module, weights, buffers | dropout_buffers(module, rates, device))


def build_templates(
    family: NetworkFamily[Any], trials: Sequence[NetworkHyperparameters], fold: Fold, context: Context
) -> list[nn.Module]:
    """A module for each trial. Building takes time, so trials share one where `build` cannot tell them apart."""
    keys = [params.model_dump_json(include=family.get_per_member_build_inputs()) for params in trials]
    distinct = dict(zip(keys, trials, strict=True))
    modules = {
        key: build_module(family, each, context.schema, BUILD_SEED, fold.train) for key, each in distinct.items()
    }
    return [modules[key] for key in keys]
