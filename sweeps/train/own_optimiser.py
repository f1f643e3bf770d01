"""Any torch optimiser and scheduler: one for a plain module, or one for each member on its rows of a stack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from ..errors import UnsupportedModelError
from ..records import Array, State
from .optimisers import Optimiser
from .serialization import NotSerializableError, deserialize, serialize
from .stack import Stack

OPTIMIZER_STATE = ".optimizer"


@dataclass(frozen=True)
class ScheduledOptimizer:
    optimizer: torch.optim.Optimizer
    scheduler: LRScheduler | None = None
    is_scheduled_per_step: bool = False  # else per epoch

    def step(self) -> None:
        self.optimizer.step()
        if self.scheduler is not None and self.is_scheduled_per_step:
            self.scheduler.step()

    def end_epoch(self, train_loss: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(train_loss)
        elif self.scheduler is not None and not self.is_scheduled_per_step:
            self.scheduler.step()

    def export(self) -> State:
        # A scheduler's functions, which its `state_dict` may include, are the same in a new one.
        entries = self.scheduler.state_dict() if self.scheduler else {}
        scheduler_state = {name: None if callable(value) else value for name, value in entries.items()}
        functions = [name for name, value in entries.items() if callable(value)]
        try:
            return serialize((self.optimizer.state_dict(), scheduler_state, functions), OPTIMIZER_STATE)
        except NotSerializableError as error:
            raise UnsupportedModelError(
                f"The state_dict of its optimizer or scheduler cannot be saved at a pause: {error}."
            ) from error

    def restore(self, state: State, device: torch.device) -> None:
        optimizer_state, scheduler_state, functions = deserialize(state, OPTIMIZER_STATE, device)
        self.optimizer.load_state_dict(optimizer_state)
        # Fused kernels pair elements by their addresses, so each moment needs its parameter's strides.
        for parameter, moments in self.optimizer.state.items():
            for name, moment in moments.items() if isinstance(parameter, Tensor) else ():
                if isinstance(moment, Tensor) and moment.dim() > 1 and moment.shape == parameter.shape:
                    moments[name] = torch.empty_like(parameter, dtype=moment.dtype).copy_(moment)
        if self.scheduler is not None:
            entries = self.scheduler.state_dict()
            self.scheduler.load_state_dict(scheduler_state | {name: entries[name] for name in functions})


class OwnOptimiser(Optimiser):
    def __init__(self, stack: Stack, factories: Sequence[Callable[[list[Tensor]], ScheduledOptimizer]]) -> None:
        self.weights = self.evaluated = stack.weights
        self.memory, self.evaluated_buffers = {}, {}
        self._gradient = torch.zeros_like(stack.weights)
        weights, gradients = stack.views(stack.weights).values(), stack.views(self._gradient).values()
        self._optimizers = []
        for member, create_optimizer in enumerate(factories):
            parameters = [view[member] for view in weights]
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient[member]
            self._optimizers.append(create_optimizer(parameters))

    def begin_epoch(self, step_counts: Array) -> None:
        pass

    def step(self, members: slice, gradient: Tensor, settings: Tensor | None) -> None:
        self._gradient[members] = gradient
        for optimizer in self._optimizers[members]:
            optimizer.step()

    def end_epoch(self, losses: Array) -> None:
        for optimizer, loss in zip(self._optimizers, losses.tolist(), strict=True):
            optimizer.end_epoch(loss)

    def state(self, member: int) -> State:
        return self._optimizers[member].export()

    def restore(self, member: int, state: State) -> None:
        self._optimizers[member].restore(state, self.weights.device)
