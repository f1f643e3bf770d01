"""The first layer of the built-in networks for tables."""

import numpy as np
import torch
from torch import Tensor, nn

from ..family import Features, Schema
from .inputs import Layout

# A table with many numbers gets fewer bins for each, or none, so that the next layer stays affordable.
_MOST_BINS_IN_ALL, _LEAST_BINS = 512, 4
_QUANTILE_ROWS = 4096


class Embeddings(nn.Module):
    """Passes a row on, with each number also as a ramp across each of its quantile bins, and with each category of many
    levels as a learned vector. The ramps let the next layer learn any piecewise-linear embedding of the number."""

    replayable = True
    slopes: Tensor
    offsets: Tensor
    starts: Tensor

    def __init__(self, schema: Schema, bins: int, size: int) -> None:
        super().__init__()
        layout = Layout(schema, embeds=size > 0)
        self._numbers, self._dense = schema.numbers, layout.dense_width
        bins = min(bins, _MOST_BINS_IN_ALL // max(1, schema.numbers))
        self._bins = bins if bins >= _LEAST_BINS and schema.numbers and not schema.shape else 0
        levels = np.array(schema.levels, np.int64)[layout.is_embedded] + 1  # the first is for unknown levels
        self.width = self._dense + self._numbers * self._bins + len(levels) * size
        if self._bins:
            self.register_buffer("slopes", torch.zeros(self._numbers, self._bins))
            self.register_buffer("offsets", torch.zeros(self._numbers, self._bins))
        self.vectors = None
        if len(levels):
            self.register_buffer("starts", torch.tensor(levels.cumsum() - levels + 1), persistent=False)
            # Small, so that a level that is seldom trained on adds little noise.
            self.vectors = nn.Parameter(0.05 * torch.randn(int(levels.sum()), size))

    def learn_from(self, train: Features) -> None:
        if self._bins:
            sample = np.sort(train.numbers[:: len(train) // _QUANTILE_ROWS + 1], axis=0)
            edges = sample[np.linspace(0, len(sample) - 1, self._bins + 1).round().astype(int)].T
            widths = np.diff(edges)
            slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-6)
            self.slopes.copy_(torch.from_numpy(slopes))
            self.offsets.copy_(torch.from_numpy(-(edges[:, :-1] + widths / 2) * slopes))

    def forward(self, x: Tensor) -> Tensor:
        parts = [x[:, : self._dense]]
        if self._bins:
            ramps = (x[:, : self._numbers, None] * self.slopes).add_(self.offsets)
            parts.append(ramps.clamp_min_(-0.5).clamp_max_(0.5).flatten(1))
        if self.vectors is not None:
            parts.append(nn.functional.embedding(x[:, self._dense :].long() + self.starts, self.vectors).flatten(1))
        return torch.cat(parts, dim=1) if len(parts) > 1 else x
