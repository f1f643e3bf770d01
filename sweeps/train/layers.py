"""Stand-ins for torch's layers inside a stack, with the same parameters and results.

On a CPU, passes over the activations cost as much as the matrix products, so these make as few as they can.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor, nn

from ..records import Array

# Far above any activation that still means something, also when multiplied by the smallest step between uniforms.
_HUGE = 2.0**100


class MemberDropout(nn.Module):
    """Dropout whose rate is a tensor. All members share one draw of uniforms, and each cuts it at its own rate."""

    replayable = True
    cut: Tensor
    scale: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        for name, value in self.buffers_for(np.array(rate)).items():
            self.register_buffer(name, value, persistent=False)

    @staticmethod
    def buffers_for(rates: Array) -> dict[str, Tensor]:
        # Just under the rate, so that a rate of 0 keeps a uniform of exactly 0 too.
        cut, scale = rates - 2.0**-30, 1 / np.where(rates < 1, 1 - rates, np.inf)
        return {"cut": torch.tensor(cut, dtype=torch.float32), "scale": torch.tensor(scale, dtype=torch.float32)}

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * (torch.rand(x.shape, device=x.device) - self.cut).ceil_().mul_(self.scale)


class MemberLinear(nn.Module):
    """Adds its bias in place, which vmap would not."""

    replayable = True

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.in_features, self.out_features = linear.in_features, linear.out_features

    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class LinearReLUDropout(MemberLinear):
    """The three in place. A dropped unit is pushed below zero, so ReLU's own gradient drops it too."""

    replayable = True

    def __init__(self, linear: nn.Linear, rate: float) -> None:
        super().__init__(linear)
        self.dropout = MemberDropout(rate)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return _linear(x, self.weight, self.bias).relu_()
        scale = self.dropout.scale
        if x.numel() <= self.in_features**2:  # the outputs are no more than the weights
            y = _linear(x, self.weight, self.bias)
            y.mul_(scale.to(y.dtype))
        else:
            y = _linear(x, self.weight * scale, None if self.bias is None else self.bias * scale)
        ceiling = torch.rand(y.shape, device=y.device).mul_(_HUGE).to(y.dtype) - (self.dropout.cut * _HUGE).to(y.dtype)
        y.detach().clamp_max_(ceiling)
        return y.relu_()


class MemberBatchNorm(nn.BatchNorm1d):
    """Under vmap, torch's kernel takes the members for more channels, and rounds each by its place among them."""

    replayable = True

    def forward(self, input: Tensor) -> Tensor:
        mean, variance, seen, rows = self.running_mean, self.running_var, self.num_batches_tracked, len(input)
        if input.dim() != 2 or rows < 2 or self.momentum is None or mean is None or variance is None or seen is None:
            return super().forward(input)
        if self.training:
            running, mean = (mean, variance), input.float().mean(0)
            variance = (input - mean).square().mean(0)
            for kept, now in zip(running, (mean.detach(), variance.detach() * (rows / (rows - 1))), strict=True):
                kept.add_((now - kept) * self.momentum)
            seen.add_(1)
        scale = (variance + self.eps).rsqrt()
        y = (input - mean) * (scale if self.weight is None else scale * self.weight)
        return y if self.bias is None else y + self.bias


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # As a product, a single output would be rounded differently in a stack of one than in a larger one.
    y = (x * weight[0]).sum(-1, keepdim=True) if len(weight) == 1 else x @ weight.mT
    return y if bias is None else y.add_(bias.to(y.dtype))


def is_replaceable[T: nn.Module](layer: nn.Module, cls: type[T]) -> TypeGuard[T]:
    """Whether the layer is exactly a `cls`, with nothing of its own that a stand-in would lose."""
    return type(layer) is cls and layer.training and "forward" not in vars(layer) and not has_hooks(layer)


def has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)


def with_member_layers(module: nn.Module) -> nn.Module:
    for chain in [layer for layer in module.modules() if type(layer) is nn.Sequential]:
        for place in range(len(chain) - 2):
            linear, relu, dropout = chain[place], chain[place + 1], chain[place + 2]
            if (
                is_replaceable(linear, nn.Linear)
                and is_replaceable(relu, nn.ReLU)
                and is_replaceable(dropout, nn.Dropout)
            ):
                chain[place] = LinearReLUDropout(linear, dropout.p)
                chain[place + 1] = chain[place + 2] = nn.Identity()
    for name, child in list(module.named_modules(remove_duplicate=False)):
        if is_replaceable(child, nn.Dropout):
            module.set_submodule(name, MemberDropout(child.p))
        elif is_replaceable(child, nn.Linear) and name:
            module.set_submodule(name, MemberLinear(child))
        elif is_replaceable(child, nn.BatchNorm1d):
            child.__class__ = MemberBatchNorm
    return module


def dropout_rates(module: nn.Module) -> list[float]:
    return [layer.p for _, layer in module.named_modules(remove_duplicate=False) if is_replaceable(layer, nn.Dropout)]


def dropout_buffers(module: nn.Module, rates: Sequence[Sequence[float]], device: torch.device) -> dict[str, Tensor]:
    """For a module `with_member_layers`, from each member's `dropout_rates`."""
    layers = [name for name, layer in module.named_modules(remove_duplicate=False) if type(layer) is MemberDropout]
    buffers = {
        f"{layer}.{name}": value
        for layer, own in zip(layers, np.array(rates, float).T, strict=True)
        for name, value in MemberDropout.buffers_for(own).items()
    }
    return {name: buffers[name].to(device) for name, _ in module.named_buffers() if name in buffers}
