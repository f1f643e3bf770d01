"""A pack's batches, with a first axis for the folds. The trials of a fold all get the same rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_map

from ..family import Context, Features, Fold
from ..records import Array
from . import schedule
from .inputs import Inputs, Layout, resident, to_device
from .schedule import Step

# Shuffled inputs are gathered this many floats at a time.
_BLOCK_FLOATS = 2**22
# Validation rows are padded to a multiple of this, so that folds of nearly equal size share a pass.
_VALID_MULTIPLE = 32
_VALID_BATCH = 256

type Arguments = tuple[Any, ...]
# A step, its inputs, and the positions of their rows among the epoch's, which a collate function may have reordered.
type _Batch = tuple[Step, Arguments, slice | list[int]]


def select_fold(arguments: Arguments, index: int) -> Arguments:
    """A copy, since a module may write to its inputs."""
    return _map_tensors(lambda part: part[index].clone(), arguments, None)


def _map_tensors(function: Callable[[Tensor], Tensor], arguments: Arguments, device: torch.device | None) -> Arguments:
    """A PackedSequence is shared whole. It keeps its batch sizes on the CPU, and no stack can take it."""

    def convert(part: Any) -> Any:
        if isinstance(part, Tensor):
            return function(part.to(device))
        return part.to(device) if device and isinstance(part, PackedSequence) else part  # type: ignore[arg-type]

    return tuple(tree_map(convert, arguments, is_leaf=lambda part: isinstance(part, PackedSequence)))


class Feed:
    """A dataset's batches may differ in shape, so its folds share no step."""

    def __init__(
        self,
        folds: Sequence[Fold],
        trials: int,
        layout: Layout,
        batch_size: int,
        context: Context,
        pads_validation: bool = True,
    ) -> None:
        self._folds, self._trials, self._context, self._width = folds, trials, context, layout.width
        self._device, lazy = torch.device(context.device), context.schema.lazy
        self._data = [resident(fold, layout, self._device) for fold in folds]
        self._steps = schedule.shared_steps([len(fold.train) for fold in folds], batch_size, apart=lazy)
        pads = pads_validation and not lazy
        padded = [len(fold.valid) + (-len(fold.valid) % _VALID_MULTIPLE if pads else 0) for fold in folds]
        self._valid_steps = schedule.shared_steps(padded, _VALID_BATCH if pads else batch_size, apart=lazy)
        self.valid_rows = max(padded)

    def training(self, epoch: int) -> Iterator[tuple[Step, Arguments, Tensor, Tensor | None]]:
        """Each step with its inputs, targets and weights."""
        orders = [schedule.row_order(self._context.seed, fold.number, epoch, len(fold.train)) for fold in self._folds]
        order = self._side_by_side(orders, max(map(len, orders)))
        targets = torch.stack([data.targets[rows] for data, rows in zip(self._data, order, strict=True)])
        weighed = [data.weights[rows] for data, rows in zip(self._data, order, strict=True) if data.weights is not None]
        weights = torch.stack(weighed) if weighed else None
        if self._context.schema.lazy:
            batches = self._read(self._steps, [fold.train for fold in self._folds], orders, epoch)
        else:
            batches = self._gathered(self._steps, [data.train for data in self._data], order)
        for step, x, rows in batches:
            batch = slice(step.first_fold, step.end_fold), rows
            yield step, x, targets[batch], None if weights is None else weights[batch]

    def validation(self) -> Iterator[_Batch]:
        orders = [np.arange(len(fold.valid)) for fold in self._folds]
        if self._context.schema.lazy:
            return self._read(self._valid_steps, [fold.valid for fold in self._folds], orders, None)
        order = self._side_by_side(orders, self.valid_rows)
        return self._gathered(self._valid_steps, [data.valid for data in self._data], order)

    def _gathered(self, steps: list[Step], inputs: list[Inputs], order: Tensor) -> Iterator[_Batch]:
        block_rows = _BLOCK_FLOATS // (len(inputs) * self._width)
        start = stop = 0
        for step in steps:
            if step.stop > stop:
                start, stop = step.start, max(step.stop, step.start + block_rows)
                block = torch.empty((*order[:, start:stop].shape, self._width), device=self._device)
                for fold, rows, out in zip(inputs, order[:, start:stop], block, strict=True):
                    fold.take(rows, out)
            self._use_threads((step.end_fold - step.first_fold) * self._trials)
            x = block[step.first_fold : step.end_fold, step.start - start : step.stop - start]
            yield step, (x,), slice(step.start, step.stop)

    def _read(
        self, steps: list[Step], sides: list[Features], orders: list[Array], epoch: int | None
    ) -> Iterator[_Batch]:
        """Items are augmented only if they are for an `epoch` of training."""
        self._use_threads(self._trials)
        for step in steps:
            items, fold = sides[step.first_fold].items, self._folds[step.first_fold].number
            assert items is not None
            seed = None if epoch is None else schedule.augmentation_seed(self._context.seed, fold, epoch, step.number)
            x, order = items.collate_batch(orders[step.first_fold][step.start : step.stop], seed)
            rows = slice(step.start, step.stop) if order is None else (step.start + order).tolist()
            yield step, _map_tensors(lambda part: part[None], x, self._device), rows

    def _use_threads(self, members: int) -> None:
        """Threads that share one member's matrix product round it differently."""
        threads = min(members, self._context.threads) if self._context.deterministic else self._context.threads
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def _side_by_side(self, orders: list[Array], length: int) -> Tensor:
        return to_device(np.stack([np.resize(order, length) for order in orders]), self._device)
