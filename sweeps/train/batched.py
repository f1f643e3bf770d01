"""The fast path: every trial and fold of a pack advances in one forward and backward pass."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from ..family import Context, Fold
from ..records import Array, State
from . import schedule
from .assembly import StackOptions, create_stack
from .device import autocast, get_default_generator
from .embeddings import Embeddings
from .feed import Arguments, Feed
from .inputs import Layout
from .learner import NetworkLearner
from .network import NetworkFamily, NetworkHyperparameters
from .optimisers import OPTIMISERS, Optimiser, StackedOptimiser
from .outputs import Objective, as_predictions
from .own_optimiser import OPTIMIZER_STATE, OwnOptimiser
from .replay import Replay, is_replayable
from .schedule import Step
from .serialization import to_array
from .stack import Stack, list_buffers

# Of a device's capacity. A recording holds memory of its own, and a larger step gains little from one.
_REPLAYED_SHARE = {"cuda": 1 / 8, "cpu": 1.0}


class BatchedLearner(NetworkLearner):
    """Members lie fold by fold, the folds in order of size, so those that share a step are one slice."""

    def __init__(
        self,
        family: NetworkFamily[Any],
        trials: Sequence[NetworkHyperparameters],
        folds: Sequence[Fold],
        context: Context,
        objective: Objective,
        description: str,
        options: StackOptions,
    ) -> None:
        super().__init__(trials, folds, context, objective, description)
        self._by_size = sorted(range(len(folds)), key=lambda fold: len(folds[fold].train))
        self._place, sorted_folds = np.argsort(self._by_size), [folds[fold] for fold in self._by_size]
        self._rows, batch_size = [len(fold.train) for fold in sorted_folds], trials[0].batch_size
        layout = Layout(context.schema, family.embeds(trials[0]))
        self._feed = Feed(sorted_folds, len(trials), layout, batch_size, context)
        self._steps_an_epoch = np.array([len(schedule.batch_bounds(n, batch_size)) for n in self._rows])

        self._stack = stack = create_stack(family, trials, sorted_folds, context, options)
        # Other modules may write to their inputs, so each member needs a copy.
        self._spares_inputs = family.is_verified_by_tests and isinstance(next(stack.module.children()), Embeddings)
        self.parameter_count = sum(parameter.numel() for parameter in stack.module.parameters())
        self._totals = torch.zeros(len(stack.weights), device=self.device)
        # No step changes a frozen parameter, or a built-in network's buffers. A new stack has the same ones.
        names = [] if family.is_verified_by_tests else [name for name, _ in list_buffers(stack.module)]
        buffers = {name: stack.buffers[name] for name in names}
        self._optimiser = self._create_optimiser(family, buffers)
        self._evaluated = stack
        if self._optimiser.evaluated is not stack.weights:
            evaluated_buffers = stack.buffers | self._optimiser.evaluated_buffers
            self._evaluated = Stack(stack.module, self._optimiser.evaluated, evaluated_buffers)
        self._parts = {(each, 0, len(folds)): each for each in (stack, self._evaluated)}
        self._kept = {"weights": stack.weights, **self._optimiser.memory}
        self._kept |= {f"buffer.{name}": buffer for name, buffer in buffers.items()}
        self._on_host: State | None = None
        self._replays = defaultdict[Hashable, Replay](
            partial(Replay, self.device, [self._totals, *self._kept.values()])
        )
        self._replayed_rows = 0.0  # of a step, over all members; larger steps are not replayed
        if self._can_replay():
            share = _REPLAYED_SHARE.get(self.device.type, 0)
            self._replayed_rows = share * family.capacity(trials[0], context) * batch_size

    def _create_optimiser(self, family: NetworkFamily[Any], buffers: dict[str, Tensor]) -> Optimiser:
        if not family.has_custom_optimizer(self.trials[0]):
            averaged = {name: buffer for name, buffer in buffers.items() if buffer.dtype == torch.float32}
            members = list(self.trials) * len(self.folds)
            return OPTIMISERS[self.trials[0].optimizer](self._stack.weights, members, averaged)
        factories = [
            partial(family.create_optimizer, params, steps_per_epoch=step_count)
            for step_count in self._steps_an_epoch.tolist()
            for params in self.trials
        ]
        return OwnOptimiser(self._stack, factories)

    def _can_replay(self) -> bool:
        is_ours = self.objective.user_loss is None and isinstance(self._optimiser, StackedOptimiser)
        return is_ours and not self.context.schema.lazy and is_replayable(self._stack.module)

    def describe_path(self) -> str:
        has_failed = any(replay.has_failed for replay in self._replays.values())
        return super().describe_path() + ", with some replays rejected" * has_failed

    def restore(self, epoch: int, states: list[list[State]]) -> bool:
        paused = [by_fold[fold] for fold in self._by_size for by_fold in states]
        needed = {*self._kept, *[OPTIMIZER_STATE] * isinstance(self._optimiser, OwnOptimiser)}
        if not all(
            needed <= state.keys() and state["weights"].shape == self._stack.weights.shape[1:] for state in paused
        ):
            return False
        for name, tensor in self._kept.items():
            tensor.copy_(torch.from_numpy(np.stack([state[name] for state in paused])))
        for member, state in enumerate(paused):
            self._optimiser.restore(member, state)
        self.epoch = epoch
        return True

    def _members(self, step: Step) -> slice:
        return slice(step.first_fold * len(self.trials), step.end_fold * len(self.trials))

    def _part(self, stack: Stack, step: Step) -> Stack:
        key = stack, step.first_fold, step.end_fold
        if key not in self._parts:
            self._parts[key] = stack.part(self._members(step))
        return self._parts[key]

    def _forward(self, stack: Stack, step: Step, x: Arguments) -> Tensor:
        part, x = self._part(stack, step), tuple(tree_map(self._for_each_trial, x))
        with autocast(self.context):
            return part(x, step.stop - step.start).float()

    def _for_each_trial(self, by_fold: Tensor) -> Tensor:
        by_member = by_fold.unsqueeze(1).expand(-1, len(self.trials), *by_fold.shape[1:]).flatten(0, 1)
        return by_member if self._spares_inputs else by_member.contiguous()

    def _run(self, function: Callable[..., Tensor], step: Step, *tensors: Any) -> Tensor:
        """The function may go by the step's folds and size, but not by its place in the epoch."""
        if (step.stop - step.start) * len(self._totals) >= self._replayed_rows:
            return function(step, *tensors)
        key = function.__name__, step.first_fold, step.end_fold, step.stop - step.start
        return self._replays[key](partial(function, step), *tensors)

    def train_epoch(self) -> Tensor:
        """The members' summed training losses, left on the device: nothing in an epoch waits for it."""
        steps_so_far = self.epoch * self._steps_an_epoch
        self._optimiser.begin_epoch(steps_so_far + np.arange(1, self._steps_an_epoch.max() + 1)[:, None])
        self.epoch, self._on_host = self.epoch + 1, None
        generator = get_default_generator(self.device)
        noise_seed = schedule.noise_seed(self.context.seed, self.epoch)
        self._totals.zero_()
        self._stack.set_training(True)
        for step, x, y, weights in self._feed.training(self.epoch):
            generator.manual_seed(noise_seed + step.number)
            self._run(self._train, step, self._optimiser.settings(step.number), y, weights, *x)
        return self._totals

    def _train(self, step: Step, settings: Tensor | None, y: Tensor, weights: Tensor | None, *x: Any) -> Tensor:
        outputs, members = self._forward(self._stack, step, x), self._members(step)
        losses = self.objective.compute_losses(
            outputs, self._for_each_trial(y), None if weights is None else self._for_each_trial(weights)
        )
        self._optimiser.step(members, self._part(self._stack, step).gradient(losses), settings)
        return self._totals[members].add_(losses.detach() * (step.stop - step.start))

    def advance(self) -> Array:
        losses = self.train_epoch().cpu().numpy().reshape(len(self.folds), -1) / np.array(self._rows)[:, None]
        self._optimiser.end_epoch(losses.ravel())
        return np.asarray(losses)[self._place].T

    @torch.no_grad()
    def validation_outputs(self) -> Tensor:
        """[members, padded rows, outputs], on the device."""
        schema = self.context.schema
        outputs = torch.empty(len(self._stack.weights), self._feed.valid_rows, schema.outputs, device=self.device)
        self._stack.set_training(False)
        for step, x, rows in self._feed.validation():
            outputs[self._members(step), rows] = self._run(self._validate, step, *x)
        return outputs

    def _validate(self, step: Step, *x: Any) -> Tensor:
        outputs = self._forward(self._evaluated, step, x)
        return as_predictions(outputs, self.context.schema, self.objective.evaluation_kind, leading=2)

    def predict_unhedged(self) -> list[Array]:
        by_size = np.split(self.validation_outputs().cpu().numpy(), len(self.folds))
        return [by_size[place][:, : len(fold.valid)] for place, fold in zip(self._place, self.folds, strict=True)]

    def _member(self, trial: int, fold: int) -> int:
        return int(self._place[fold]) * len(self.trials) + trial

    def state(self, trial: int, fold: int) -> State:
        member = self._member(trial, fold)
        # All members' at once, since each copy waits for the device.
        self._on_host = self._on_host or {name: to_array(tensor) for name, tensor in self._kept.items()}
        return {name: array[member, ...] for name, array in self._on_host.items()} | self._optimiser.state(member)

    def export_weights(self, trial: int, fold: int) -> State:
        return self._evaluated.export(self._member(trial, fold))
