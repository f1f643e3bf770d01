"""torch.optim's AdamW and SGD for a matrix of weights whose rows each have their own settings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..records import Array, State
from .network import NetworkHyperparameters
from .schedule import compute_annealing_factor, compute_averaging_weight


class Optimiser(ABC):
    weights: Tensor
    evaluated: Tensor  # the weights that predict
    evaluated_buffers: dict[str, Tensor]  # those that differ from the buffers in training
    memory: dict[str, Tensor]  # tensors with a row for each member, which are kept across a pause

    @abstractmethod
    def begin_epoch(self, step_counts: Array) -> None:
        """`step_counts` is each fold's count at each step, [steps, folds]. Members lie fold by fold."""

    def settings(self, step: int) -> Tensor | None:
        """All that makes this step of the epoch differ from the others."""
        return None

    @abstractmethod
    def step(self, members: slice, gradient: Tensor, settings: Tensor | None) -> None:
        """Moves only `members`, and uses up their `gradient`."""

    def end_epoch(self, losses: Array) -> None:
        return

    def state(self, member: int) -> State:
        """What is to be kept besides `memory`."""
        return {}

    def restore(self, member: int, state: State) -> None:
        return


class StackedOptimiser(Optimiser):
    remembers: tuple[str, ...]

    def __init__(self, weights: Tensor, members: Sequence[NetworkHyperparameters], buffers: dict[str, Tensor]) -> None:
        """With schedule=annealed, `buffers` are averaged like the weights."""
        self.weights, self._annealed = weights, members[0].schedule == "annealed"
        self._moments = [torch.zeros_like(weights) for _ in self.remembers]
        self.evaluated = weights.clone() if self._annealed else weights
        self.memory = dict(zip(self.remembers, self._moments, strict=True))
        self.memory |= {"average": self.evaluated} if self._annealed else {}
        self._buffers = buffers if self._annealed else {}
        self.evaluated_buffers = {name: buffer.clone() for name, buffer in self._buffers.items()}
        self.memory |= {f"average.{name}": average for name, average in self.evaluated_buffers.items()}
        self._lr = np.array([member.lr for member in members])
        self.weight_decay = np.array([member.weight_decay for member in members])
        self.momentum = np.array([member.momentum for member in members])

    def begin_epoch(self, step_counts: Array) -> None:
        """Works out the epoch's coefficients at once."""
        self.trials = len(self.weights) // step_counts.shape[1]
        step_counts = step_counts.repeat(self.trials, axis=1)
        share = compute_annealing_factor(step_counts) if self._annealed else 1
        pull = compute_averaging_weight(step_counts)
        table = np.stack(np.broadcast_arrays(pull, *self.coefficients(step_counts, self._lr * share)), axis=1)
        self._table = torch.from_numpy(table.astype(np.float32)[..., None]).to(self.weights.device)

    def settings(self, step: int) -> Tensor:
        return self._table[step]

    def step(self, members: slice, gradient: Tensor, settings: Tensor | None) -> None:
        assert settings is not None
        weights, (pull, *coefficients) = self.weights[members], settings[:, members].unbind()
        self.update(weights, gradient, [matrix[members] for matrix in self._moments], coefficients)
        if self._annealed:
            average = self.evaluated[members]
            average.addcmul_(torch.sub(weights, average, out=gradient), pull)
        for name, buffer in self._buffers.items():
            self.evaluated_buffers[name][members].lerp_(buffer[members], pull.view(-1, *[1] * (buffer.dim() - 1)))

    @abstractmethod
    def coefficients(self, step_counts: Array, lr: Array) -> tuple[Array, ...]: ...

    @abstractmethod
    def update(self, weights: Tensor, gradient: Tensor, memory: list[Tensor], coefficients: Sequence[Tensor]) -> None:
        pass


class AdamW(StackedOptimiser):
    remembers = ("mean", "square")
    usual: ClassVar[dict[str, Any]] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}

    def coefficients(self, step_counts: Array, lr: Array) -> tuple[Array, ...]:
        return step_counts, lr, 1 - lr * self.weight_decay

    def update(self, weights: Tensor, gradient: Tensor, memory: list[Tensor], coefficients: Sequence[Tensor]) -> None:
        counts, lr, shrink = coefficients
        directions, means, squares = (matrix.split(self.trials) for matrix in (gradient, *memory))
        # torch's kernel takes one rate for all. With the gradient as its weights, decayed whole, it leaves there the
        # step for a rate of 1.
        steps = counts[:: self.trials, 0].unbind()
        torch._fused_adamw_(directions, directions, means, squares, [], steps, lr=1.0, weight_decay=1.0, **self.usual)
        weights.mul_(shrink).addcmul_(gradient, lr)


class SGD(StackedOptimiser):
    remembers = ("velocity",)

    def coefficients(self, step_counts: Array, lr: Array) -> tuple[Array, ...]:
        return -lr, self.weight_decay, self.momentum

    def update(self, weights: Tensor, gradient: Tensor, memory: list[Tensor], coefficients: Sequence[Tensor]) -> None:
        (velocity,), (step_size, weight_decay, momentum) = memory, coefficients
        velocity.mul_(momentum).add_(gradient.addcmul_(weights, weight_decay))
        weights.addcmul_(velocity, step_size)


OPTIMISERS: dict[str, type[StackedOptimiser]] = {"adamw": AdamW, "sgd": SGD}
