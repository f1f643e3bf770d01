"""Many copies of one `nn.Module`, run as one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from ..records import State
from .layers import MemberDropout
from .modules import BUFFER_PREFIX, create_mode_setter
from .outputs import extract_prediction
from .serialization import to_array

# Rows of this many floats fill whole vector registers, so a member's arithmetic is the same wherever it lies.
_ROW_MULTIPLE = 64


class Stack:
    """The members' parameters as the rows of one matrix, `weights`, and their buffers stacked by name.

    Frozen parameters count as buffers.
    """

    def __init__(self, module: nn.Module, weights: Tensor, buffers: dict[str, Tensor]) -> None:
        self.module, self.weights, self.buffers = module, weights, buffers
        self.set_training = create_mode_setter(module)
        # Matrices lie transposed, which is how their gradients come out of a batched product.
        self._shapes = {name: _turned(value).shape for name, value in module.named_parameters() if value.requires_grad}
        self._leaves = {name: value.detach().requires_grad_() for name, value in self.views(weights).items()}
        self._gradient = torch.zeros_like(weights)
        self._gradient_views = list(self.views(self._gradient).values())
        self._has_ties = len(list(module.named_parameters(remove_duplicate=False))) > len(list(module.parameters()))

    def views(self, matrix: Tensor) -> dict[str, Tensor]:
        views, offset = {}, 0
        for name, shape in self._shapes.items():
            view = matrix[:, offset : offset + shape.numel()].view(len(matrix), *shape)
            views[name] = view.mT if len(shape) == 2 else view
            offset += shape.numel()
        return views

    def __call__(self, x: tuple[Any, ...], row_count: int) -> Tensor:
        """Each member's outputs for its own part of the module's arguments, [members, rows, ...]."""

        def call_member(tensors: dict[str, Tensor], arguments: tuple[Any, ...]) -> Tensor:
            output = functional_call(self.module, tensors, arguments, tie_weights=self._has_ties)
            return extract_prediction(output, row_count)

        # Attention's fused kernel for inference has no batching rule.
        uses_fast_path = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            outputs: Tensor = vmap(call_member, randomness="same")(self._leaves | self.buffers, x)
        finally:
            torch.backends.mha.set_fastpath_enabled(uses_fast_path)
        return outputs

    def gradient(self, losses: Tensor) -> Tensor:
        """Of each member's loss, laid out like `weights`. The next call overwrites it."""
        with torch.autograd.set_multithreading_enabled(False):  # a GPU's own thread takes longer to wake than to work
            gradients = torch.autograd.grad(losses.sum(), list(self._leaves.values()), materialize_grads=True)
        for view, gradient in zip(self._gradient_views, gradients, strict=True):
            view.copy_(gradient)
        return self._gradient

    def part(self, members: slice) -> "Stack":
        """Some of the members, sharing their memory with this stack."""
        buffers = {name: buffer[members] for name, buffer in self.buffers.items()}
        return Stack(self.module, self.weights[members], buffers)

    def export(self, member: int) -> State:
        """What `load_module` takes for an ordinary copy of the module."""
        tensors, entries = self._leaves | self.buffers, self.module.state_dict(keep_vars=True)
        entries |= {BUFFER_PREFIX + name: buffer for name, buffer in list_buffers(self.module) if name not in entries}
        first_name: dict[int, str] = {}  # tied weights have several
        return {
            key: to_array(tensors[first_name.setdefault(id(value), key.removeprefix(BUFFER_PREFIX))][member])
            for key, value in entries.items()
        }


def list_buffers(module: nn.Module) -> list[tuple[str, Tensor]]:
    """Without those of the stand-in layers."""
    return [
        (name, buffer)
        for name, buffer in module.named_buffers()
        if not isinstance(module.get_submodule(name.rpartition(".")[0]), MemberDropout)
    ]


def _turned(parameter: Tensor) -> Tensor:
    return parameter.mT if parameter.dim() == 2 else parameter


def weights_row(module: nn.Module) -> Tensor:
    """The module's parameters as a row of `Stack.weights`."""
    row = torch.cat(
        [_turned(parameter.detach()).reshape(-1) for parameter in module.parameters() if parameter.requires_grad]
    )
    return nn.functional.pad(row, (0, -len(row) % _ROW_MULTIPLE))


def fixed_tensors(module: nn.Module) -> dict[str, Tensor]:
    frozen = {name: value.detach() for name, value in module.named_parameters() if not value.requires_grad}
    return dict(module.named_buffers()) | frozen


def stack_buffers(members: Sequence[dict[str, Tensor]], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.stack([member[name] for member in members]).to(device) for name in members[0]}
