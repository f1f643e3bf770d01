"""The reference: each trial and fold is an unmodified module with a torch optimiser, as in a plain PyTorch loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..family import Context, Fold
from ..records import Array, State
from . import schedule
from .attributes import Attributes, Snapshot
from .device import autocast
from .feed import Arguments, Feed, select_fold
from .inference import USES_PLAIN_BATCHES
from .inputs import Layout
from .learner import NetworkLearner
from .modules import build_for_training, build_module, create_mode_setter, export_module, load_module
from .network import NetworkFamily, NetworkHyperparameters
from .outputs import Objective, as_predictions, extract_prediction
from .seeding import BUILD_SEED, seed_generators
from .serialization import deserialize, serialize

_AVERAGES = ".averages"


class _PlainModel:
    def __init__(
        self,
        family: NetworkFamily[Any],
        params: NetworkHyperparameters,
        fold: Fold,
        context: Context,
        rebuilt: Snapshot,
    ) -> None:
        """`rebuilt` is of a module that was built as for `predict`."""
        seed, self._device = schedule.init_seed(context.seed, fold.number), torch.device(context.device)
        self.module = build_for_training(family, params, context.schema, seed, fold.train)
        self.module.to(self._device)
        self.set_training, self._initial = create_mode_setter(self.module), Attributes(self.module).snapshot
        self._baseline = {
            location: summary for location, summary in rebuilt.items() if self._initial.get(location) == summary
        }
        self.steps_per_epoch = len(schedule.batch_bounds(len(fold.train), params.batch_size))
        self.optimizer = family.create_optimizer(params, list(self.module.parameters()), self.steps_per_epoch)
        self._lr, self._averages = params.lr, list[Tensor]()
        if params.schedule == "annealed" and not family.has_custom_optimizer(params):
            self._averages = [tensor.detach().clone() for tensor in self._list_averaged_tensors()]

    def _list_averaged_tensors(self) -> list[Tensor]:
        """Buffers too, since BatchNorm's statistics must be those of the weights that predict."""
        return [tensor for tensor in (*self.module.parameters(), *self.module.buffers()) if tensor.is_floating_point()]

    def take_step(self, loss: Tensor, step_count: int) -> None:
        loss.backward()
        for group in self.optimizer.optimizer.param_groups if self._averages else ():
            group["lr"] = self._lr * float(schedule.compute_annealing_factor(step_count))
        self.optimizer.step()
        self.optimizer.optimizer.zero_grad()
        if self._averages:
            with torch.no_grad():
                weight = float(schedule.compute_averaging_weight(step_count))
                torch._foreach_lerp_(self._averages, self._list_averaged_tensors(), weight)

    @contextmanager
    def use_evaluation_weights(self) -> Iterator[None]:
        self._swap_with_averages()
        try:
            yield
        finally:
            self._swap_with_averages()

    def _swap_with_averages(self) -> None:
        for index, tensor in enumerate(self._list_averaged_tensors() if self._averages else ()):
            tensor.data, self._averages[index] = self._averages[index], tensor.data

    def export_module(self) -> State:
        return export_module(self.module, self._initial, self._baseline)

    def export_training_state(self) -> State:
        return self.export_module() | self.optimizer.export() | serialize(self._averages, _AVERAGES)

    def restore(self, state: State) -> None:
        load_module(self.module, state, self._device)
        self.optimizer.restore(state, self._device)
        self._averages = deserialize(state, _AVERAGES, self._device)


class PlainLearner(NetworkLearner):
    """Its members share only the batches. Each step is seeded, so that no member's noise depends on another's."""

    def __init__(
        self,
        family: NetworkFamily[Any],
        trials: Sequence[NetworkHyperparameters],
        folds: Sequence[Fold],
        context: Context,
        objective: Objective,
        description: str,
    ) -> None:
        super().__init__(trials, folds, context, objective, description)
        layout = Layout(context.schema, family.embeds(trials[0]))
        # One model's rounding depends on the number of threads, which here need not follow the pack.
        feed_context = replace(context, deterministic=False)
        self._feed = Feed(folds, len(trials), layout, trials[0].batch_size, feed_context, pads_validation=False)
        self._models = []
        for params in trials:
            rebuilt = build_module(family, params, context.schema, BUILD_SEED, folds[0].train).to(self.device)
            snapshot = Attributes(rebuilt).snapshot
            self._models.append([_PlainModel(family, params, fold, context, snapshot) for fold in folds])
        self.parameter_count = sum(parameter.numel() for parameter in self._models[0][0].module.parameters())

    def restore(self, epoch: int, states: list[list[State]]) -> bool:
        if not all(_AVERAGES in state for by_fold in states for state in by_fold):
            return False
        for trial, fold in np.ndindex(len(self.trials), len(self.folds)):
            self._models[trial][fold].restore(states[trial][fold])
        self.epoch = epoch
        return True

    def _list_members(self, step: schedule.Step) -> Iterator[tuple[int, int, _PlainModel]]:
        for fold in range(step.first_fold, step.end_fold):
            yield from ((trial, fold, by_fold[fold]) for trial, by_fold in enumerate(self._models))

    def _forward(self, model: _PlainModel, arguments: Arguments, index: int, seed: int) -> Any:
        seed_generators(seed, self.device)
        with autocast(self.context):
            return model.module(*select_fold(arguments, index))

    def _set_training(self, is_training: bool) -> None:
        for by_fold in self._models:
            for model in by_fold:
                model.set_training(is_training)

    def advance(self) -> Array:
        self.epoch += 1
        self._set_training(True)
        noise_seed = schedule.noise_seed(self.context.seed, self.epoch)
        totals = torch.zeros(len(self.trials), len(self.folds), device=self.device)
        for step, arguments, targets, weights in self._feed.training(self.epoch):
            for trial, fold, model in self._list_members(step):
                index = fold - step.first_fold
                output = self._forward(model, arguments, index, noise_seed + step.number)
                loss = self.objective.compute_loss(
                    output, targets[index].clone(), None if weights is None else weights[index]
                )
                model.take_step(loss, (self.epoch - 1) * model.steps_per_epoch + step.number + 1)
                totals[trial, fold].add_(loss.detach(), alpha=step.stop - step.start)
        losses: Array = totals.cpu().numpy() / np.array([len(fold.train) for fold in self.folds])
        for trial, fold in np.ndindex(losses.shape):
            self._models[trial][fold].optimizer.end_epoch(float(losses[trial, fold]))
        return losses

    @torch.no_grad()
    def predict_unhedged(self) -> list[Array]:
        schema, kind = self.context.schema, self.objective.evaluation_kind
        predictions = [torch.empty(len(self.trials), len(fold.valid), schema.outputs) for fold in self.folds]
        self._set_training(False)
        for step, arguments, rows in self._feed.validation():
            for trial, fold, model in self._list_members(step):
                with model.use_evaluation_weights():
                    output = self._forward(model, arguments, fold - step.first_fold, step.number)
                outputs = extract_prediction(output, step.stop - step.start).float()
                predictions[fold][trial, rows] = as_predictions(outputs, schema, kind, leading=1).cpu()
        return [by_trial.numpy() for by_trial in predictions]

    def state(self, trial: int, fold: int) -> State:
        return self._models[trial][fold].export_training_state()

    def export_weights(self, trial: int, fold: int) -> State:
        with self._models[trial][fold].use_evaluation_weights():
            return self._models[trial][fold].export_module() | {USES_PLAIN_BATCHES: np.array(True)}
