"""A small convolutional network for images: strided convolutions, then one hidden layer."""

import math
from typing import TYPE_CHECKING

from pydantic import Field

from sweeps.family import Schema
from sweeps.train.network import NetworkFamily, NetworkHyperparameters, verified_by_tests

if TYPE_CHECKING:
    from torch import nn

# Larger feature maps are pooled to this many cells a side, so that the hidden layer's size is bounded.
_MOST_CELLS = 7


class CNNHyperparameters(NetworkHyperparameters):
    channels: int = Field(16, ge=1)  # of the first convolution; each later one has twice as many
    depth: int = Field(2, ge=1)
    width: int = Field(64, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    shift: float = Field(0.07, ge=0, lt=0.5)  # the most that a training batch is moved, as a share of the image
    batch_size: int = Field(64, ge=1)
    hedge: bool = True


class CNN(NetworkFamily[CNNHyperparameters]):
    hyperparameters = CNNHyperparameters
    per_member = NetworkFamily.per_member | {"dropout"}
    reads_datasets = True

    def objection(self, params: CNNHyperparameters, schema: Schema) -> str | None:
        if len(schema.shape) in (2, 3):
            return None
        if schema.lazy:
            return f"It needs items of shape [height, width] or [channels, height, width], not {list(schema.shape)}."
        side = math.isqrt(schema.numbers)
        return f"It needs the images' shape, as in 'data.shape=[{side},{side}]', or with the channels first."

    @verified_by_tests
    def build(self, params: CNNHyperparameters, schema: Schema) -> "nn.Module":
        import torch
        from torch import Tensor, nn

        inputs, *sides = shape = (1, *schema.shape)[-3:]

        class Image(nn.Module):
            replayable = True

            def forward(self, x: Tensor) -> Tensor:
                x = x.reshape(-1, *shape).float()
                for axis in (2, 3) if self.training else ():
                    side, most = x.shape[axis], round(params.shift * x.shape[axis])
                    places = torch.arange(side, device=x.device) + torch.randint(-most, most + 1, (), device=x.device)
                    x = x.index_select(axis, places.clamp(0, side - 1))
                return x

        layers: list[nn.Module] = [Image()]
        for level in range(params.depth):
            kernel, outputs = 3 if level else 5, params.channels * 2**level
            layers += [nn.Conv2d(inputs, outputs, kernel, stride=2, padding=kernel // 2), nn.ReLU()]
            inputs, sides = outputs, [math.ceil(side / 2) for side in sides]
        if max(sides) > _MOST_CELLS:
            sides = [min(side, _MOST_CELLS) for side in sides]
            layers.append(nn.AdaptiveAvgPool2d((sides[0], sides[1])))
        hidden = nn.Linear(inputs * math.prod(sides), params.width), nn.ReLU(), nn.Dropout(params.dropout)
        return nn.Sequential(*layers, nn.Flatten(), *hidden, nn.Linear(params.width, schema.outputs))
