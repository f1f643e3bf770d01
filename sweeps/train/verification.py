"""A short trial on real batches, which tells whether a stack computes what the unmodified module does."""

import random
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..family import Context, Fold
from ..records import State
from . import schedule
from .assembly import StackOptions, create_stack
from .attributes import Attributes, format_location
from .device import autocast
from .feed import Arguments, Feed, select_fold
from .inputs import Layout
from .layers import MemberDropout
from .modules import build_for_training, create_mode_setter, export_module
from .network import NetworkFamily, NetworkHyperparameters
from .outputs import Objective, classify_output_range, extract_prediction, measure_output_range, move_loss
from .seeding import seed_generators

_STEP_COUNT, _MEMBER_COUNT = 3, 2
# Relative to a tensor's norm. Rounding gives about 1e-6.
_TOLERANCE = 1e-3
# The parameters move this much between steps, so that layers which start at zero hide no difference.
_PERTURBATION = 0.05
_MIN_TABLE_BATCH = 8


@dataclass
class Trace:
    outputs: list[Tensor] = field(default_factory=list)
    gradients: list[dict[str, Tensor]] = field(default_factory=list)
    state: State = field(default_factory=dict)
    unused_parameters: set[str] = field(default_factory=set)
    # What the module does that no stack can reproduce, even if these few steps would agree.
    obstacle: str | None = None


class _UniformDropout(TorchFunctionMode):
    """Draws torch's dropout masks as the stand-in layers do, so that both sides drop the same units."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._drop if func is nn.functional.dropout else func)(*args, **(kwargs or {}))

    @staticmethod
    def _drop(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        if not training:
            return input
        output: Tensor = MemberDropout(p).to(input.device)(input)
        return input.copy_(output) if inplace else output


class Verifier:
    """For one configuration. It works on throwaway modules, and reseeds the global generators."""

    def __init__(
        self, family: NetworkFamily[Any], params: NetworkHyperparameters, fold: Fold, context: Context
    ) -> None:
        self._family, self._params, self._fold, self._context = family, params, fold, context
        self._device, schema = torch.device(context.device), context.schema
        batch_size = params.batch_size if schema.lazy else max(params.batch_size, _MIN_TABLE_BATCH)
        # A fold of its own, so that the whole one is not shuffled or copied for these few steps.
        sample = replace(
            fold.take_training_rows(slice(_STEP_COUNT * batch_size)), valid=fold.train.take(slice(batch_size))
        )
        layout = Layout(schema, family.embeds(params))
        feed = Feed([sample], _MEMBER_COUNT, layout, batch_size, context, pads_validation=False)
        self._batches = [(x, y[0]) for _, x, y, _ in islice(cycle(feed.training(1)), _STEP_COUNT)]
        step, arguments, _ = next(feed.validation())
        self._evaluation_batch = arguments, step.stop
        self.objective = self._detect_objective()

    def build_module(self) -> nn.Module:
        seed = schedule.init_seed(self._context.seed, self._fold.number)
        module = build_for_training(self._family, self._params, self._context.schema, seed, self._fold.train)
        module.to(self._device)
        return module

    def _detect_objective(self) -> Objective:
        schema, (arguments, targets) = self._context.schema, self._batches[0]
        objective = Objective(schema, move_loss(self._family.loss(self._params), self._device))
        if schema.classes:
            kinds = [classify_output_range(*self.measure_output_range(is_training)) for is_training in (True, False)]
            objective = replace(objective, training_kind=kinds[0], evaluation_kind=kinds[1])
        if objective.user_loss is None or isinstance(output := self.build_module()(*select_fold(arguments, 0)), Tensor):
            return objective
        whole = replace(objective, loss_takes_whole_output=True)
        try:
            whole.compute_loss(output, targets, None)
        except Exception:  # the loss needs a tensor
            return objective
        return whole

    def measure_output_range(self, is_training: bool) -> tuple[float, float, bool]:
        module, (arguments, targets) = self.build_module(), self._batches[0]
        arguments, row_count = (arguments, len(targets)) if is_training else self._evaluation_batch
        create_mode_setter(module)(is_training)
        seed_generators(0, self._device)
        return measure_output_range(module, lambda: extract_prediction(module(*select_fold(arguments, 0)), row_count))

    def _perturb(self, parameters: dict[str, Tensor], seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for name in sorted(parameters):
            noise = _PERTURBATION * torch.randn(parameters[name].shape, generator=generator)
            parameters[name].detach().add_(noise.to(self._device))

    def trace_plain(self, seed: int) -> Trace:
        trace, module = Trace(), self.build_module()
        set_training, initial = create_mode_setter(module), Attributes(module).snapshot
        parameters: dict[str, Tensor] = {name: each for name, each in module.named_parameters() if each.requires_grad}
        obstacles, side_effects = [_find_hook_obstacle(module)], Counter[str]()

        def forward(arguments: Arguments, step_seed: int) -> Any:
            seed_generators(step_seed, self._device)
            before = _observe_side_effects(module)
            with _UniformDropout() if module.training else nullcontext():
                output = module(*arguments)
            after = _observe_side_effects(module)
            side_effects.update(effect for effect in before if before[effect] != after[effect])
            return output

        set_training(True)
        for number, (arguments, targets) in enumerate(self._batches):
            output = forward(select_fold(arguments, 0), seed + number)
            self.objective.compute_loss(output, targets, None).backward()
            trace.outputs.append(extract_prediction(output, len(targets)).detach())
            trace.gradients.append({name: each.grad for name, each in parameters.items() if each.grad is not None})
            module.zero_grad()
            self._perturb({name: parameters[name] for name in trace.gradients[-1]}, seed + number)
        trace.unused_parameters = parameters.keys() - trace.gradients[0].keys()

        set_training(False)
        buffers_before, (arguments, row_count) = [each.clone() for each in module.buffers()], self._evaluation_batch
        with torch.no_grad():
            trace.outputs.append(extract_prediction(forward(select_fold(arguments, 0), seed), row_count))
            if not self._context.schema.lazy:  # a stack evaluates a table in padded batches of another size
                row_count = min(row_count, max(2, row_count // 2))
                arguments = (arguments[0][:, :row_count],)
            again = extract_prediction(forward(select_fold(arguments, 0), seed + 1), row_count)
            if not _is_close(again, trace.outputs[-1][:row_count]):
                obstacles.append("its evaluation is random or depends on the batch")
        if not all(
            torch.equal(first.to_dense(), second.to_dense())
            for first, second in zip(buffers_before, module.buffers(), strict=False)
        ):
            obstacles.append("its evaluation changes its buffers")
        # Another thread may draw from Python's generator during one call.
        obstacles = [effect for effect, count in side_effects.items() if count > 1] + obstacles
        changes = Attributes(module).find_changes(initial)
        obstacles += [f"forward changes the attribute '{format_location(location)}'" for location in changes]
        trace.state = export_module(module, initial, initial)
        trace.obstacle = next(filter(None, obstacles), None)
        return trace

    def trace_stack(self, options: StackOptions, seed: int) -> Trace:
        """Of the last member."""
        trials = [self._params] * _MEMBER_COUNT
        trace, stack = Trace(), create_stack(self._family, trials, [self._fold], self._context, options)

        def forward(arguments: Arguments, row_count: int, step_seed: int) -> Tensor:
            seed_generators(step_seed, self._device)
            with _UniformDropout() if stack.module.training else nullcontext():
                return stack(tree_map_only(Tensor, _repeat_for_members, arguments), row_count).float()

        def compute_gradient(outputs: Tensor, targets: Tensor) -> Tensor:
            return stack.gradient(self.objective.compute_losses(outputs, _repeat_for_members(targets[None]), None))

        with warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            stack.set_training(True)
            for number, (arguments, targets) in enumerate(self._batches):
                outputs = forward(arguments, len(targets), seed + number)
                gradients = stack.views(compute_gradient(outputs, targets))
                trace.outputs.append(outputs[-1].detach())
                trace.gradients.append({name: gradient[-1].clone() for name, gradient in gradients.items()})
                self._perturb({name: view[-1] for name, view in stack.views(stack.weights).items()}, seed + number)
            stack.set_training(False)
            with torch.no_grad():
                trace.outputs.append(forward(*self._evaluation_batch, seed)[-1])
            trace.state = stack.export(_MEMBER_COUNT - 1)
            if self._context.precision != "fp32":  # too coarse to compare, but it must work
                stack.set_training(True)
                with autocast(self._context):
                    outputs = forward(arguments, len(targets), seed)
                compute_gradient(outputs, targets)
        return trace


def find_difference(plain: Trace, stacked: Trace) -> str | None:
    """The name of what differs by more than rounding."""
    if not all(_is_close(*pair) for pair in zip(stacked.outputs, plain.outputs, strict=True)):
        return "outputs"
    for actual, expected in zip(stacked.gradients, plain.gradients, strict=True):
        # A gradient that is zero in theory, such as that of a bias before BatchNorm, is all rounding.
        floor = 1e-2 * max(gradient.to_dense().norm().item() for gradient in expected.values())
        if actual.keys() != expected.keys() or not all(_is_close(actual[key], expected[key], floor) for key in actual):
            return "gradients"
    pairs = ((torch.from_numpy(stacked.state[key]), torch.from_numpy(plain.state[key])) for key in plain.state)
    if stacked.state.keys() != plain.state.keys() or not all(_is_close(*pair) for pair in pairs):
        return "buffers"
    return None


def _is_close(actual: Tensor, expected: Tensor, min_norm: float = 1e-3) -> bool:
    if actual.shape != expected.shape or actual.layout != expected.layout:
        return False
    if torch.equal(actual, expected):  # also with infinities, as in an attention mask
        return True
    return bool((actual.double() - expected.double()).norm() <= _TOLERANCE * max(expected.double().norm(), min_norm))


def _repeat_for_members(tensor: Tensor) -> Tensor:
    return tensor.repeat_interleave(_MEMBER_COUNT, dim=0)


def _observe_side_effects(module: nn.Module) -> dict[str, Any]:
    """Values that a call of the module changes if it does what the key says."""
    numpy_state: Any = np.random.get_state()
    return {
        "forward draws from NumPy's or Python's generator": (
            random.getstate(),
            numpy_state[1].tobytes(),
            numpy_state[2],
        ),
        "forward writes to its parameters": [
            (id(each), each._version, each.data_ptr()) for each in module.parameters()
        ],
    }


def _find_hook_obstacle(module: nn.Module) -> str | None:
    """A hook that clips gradients may not act in the first steps, so agreeing there proves nothing."""
    has_any_global_hook: Callable[[], bool] = nn.modules.module._has_any_global_hook
    if has_any_global_hook():
        return "a hook is registered for all modules"
    if any(each._backward_hooks or each._post_accumulate_grad_hooks for each in module.parameters()) or any(
        layer._backward_hooks or layer._backward_pre_hooks for layer in module.modules()
    ):
        return "it has hooks on its gradients"
    return None
