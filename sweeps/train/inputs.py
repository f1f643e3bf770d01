"""Encoded rows as a network's input."""

import warnings
import weakref
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..family import Features, Fold, Schema
from ..records import Array

# A column with more levels than this is embedded, by the families that can.
_FEW_LEVELS = 32


def to_device(array: Array, device: torch.device) -> Tensor:
    # Arrays in Ray's shared memory are read-only, which torch warns of. Nothing here writes to them.
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array).to(device)


@dataclass(frozen=True)
class Layout:
    """A row as floats: its numbers, its categories one-hot, its target means, then the embedded categories' codes."""

    schema: Schema
    embeds: bool = False

    @property
    def is_embedded(self) -> Array:
        return np.array([self.embeds and count > _FEW_LEVELS for count in self.schema.levels], bool)

    @property
    def one_hot_levels(self) -> Array:
        return np.array(self.schema.one_hot_levels, np.int64)[~self.is_embedded]

    @property
    def dense_width(self) -> int:
        return self.schema.numbers + int(self.one_hot_levels.sum()) + sum(self.schema.target_mean_widths)

    @property
    def width(self) -> int:
        return self.dense_width + int(self.is_embedded.sum())


class Inputs:
    """Rows that stay on the device. Categories are made one-hot a few rows at a time, to save its memory."""

    def __init__(self, features: Features, layout: Layout, device: torch.device) -> None:
        embedded, levels = layout.is_embedded, layout.one_hot_levels
        self._numbers = to_device(features.numbers, device)
        self._codes = to_device(
            np.where(features.codes[:, ~embedded] < levels, features.codes[:, ~embedded], -1), device
        )
        self._offsets = to_device(np.cumsum(levels) - levels, device)
        self._level_count, self._width = int(levels.sum()), layout.width
        target_means = [] if features.target_means is None else [features.target_means]
        trailing = np.hstack([*target_means, features.codes[:, embedded]], dtype=np.float32)
        self._trailing = to_device(trailing, device) if trailing.shape[1] else None

    def take(self, rows: Tensor, out: Tensor | None = None) -> Tensor:
        out = torch.empty(len(rows), self._width, device=rows.device) if out is None else out
        numbers = self._numbers.shape[1]
        if numbers == self._width:
            return torch.index_select(self._numbers, 0, rows, out=out)
        out[:, :numbers] = self._numbers.index_select(0, rows)
        if self._level_count:
            codes, one_hot = self._codes.index_select(0, rows), out[:, numbers : numbers + self._level_count]
            one_hot.zero_().scatter_(1, codes.clamp(min=0) + self._offsets, (codes >= 0).to(out.dtype))
        if self._trailing is not None:
            out[:, numbers + self._level_count :] = self._trailing.index_select(0, rows)
        return out


@dataclass(frozen=True)
class ResidentFold:
    train: Inputs
    targets: Tensor
    valid: Inputs
    weights: Tensor | None


_resident: weakref.WeakKeyDictionary[Fold, dict[tuple[torch.device, Layout], ResidentFold]] = (
    weakref.WeakKeyDictionary()
)


def resident(fold: Fold, layout: Layout, device: torch.device) -> ResidentFold:
    """The fold on the device, where it stays from pack to pack."""
    copies = _resident.setdefault(fold, {})
    if (device, layout) not in copies:
        train, valid = Inputs(fold.train, layout, device), Inputs(fold.valid, layout, device)
        weights = None if fold.weights is None else to_device(fold.weights, device)
        copies[device, layout] = ResidentFold(train, to_device(fold.targets, device), valid, weights)
    return copies[device, layout]
