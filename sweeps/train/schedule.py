"""The order of an epoch's batches. It follows from the seed, the fold and the epoch, never from the pack."""

from collections.abc import Sequence
from itertools import groupby, pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..records import Array

_INIT, _ORDER, _NOISE, _AUGMENTATION = range(4)
# schedule=annealed, in steps. None of these depends on the budget, so any epoch is a fair point to judge or to stop.
_WARM_UP, _SLOWING = 10, 2000
# The average reaches back over about one part in this many of the steps so far.
_AVERAGE_PARTS = 8


class Step(NamedTuple):
    """Rows `start` to `stop` of the folds `first_fold` to `end_fold`, as their `number`th batch."""

    number: int
    first_fold: int
    end_fold: int
    start: int
    stop: int


def batch_bounds(rows: int, batch_size: int) -> list[tuple[int, int]]:
    starts = list(range(0, rows, batch_size))
    if batch_size > 1 and len(starts) > 1 and rows - starts[-1] == 1:
        starts.pop()  # BatchNorm cannot train on one row, so it joins the batch before
    return list(pairwise([*starts, rows]))


def shared_steps(fold_rows: Sequence[int], batch_size: int, apart: bool = False) -> list[Step]:
    """Every batch of every fold, once and unpadded. Unless `apart`, neighbouring folds share batches that are alike."""
    steps = []
    for number, batches in enumerate(zip_longest(*(batch_bounds(rows, batch_size) for rows in fold_rows))):
        first = 0
        for bounds, alike in ((each, [each]) for each in batches) if apart else groupby(batches):
            end = first + len(list(alike))
            if bounds is not None:
                steps.append(Step(number, first, end, bounds[0], bounds[1]))
            first = end
    return steps


def compute_annealing_factor(step_count: Any) -> Any:
    """What the learning rate is multiplied by, for a count of steps from 1 or an array of them."""
    return np.minimum(1, step_count / _WARM_UP) / np.sqrt(1 + step_count / _SLOWING)


def compute_averaging_weight(step_count: Any) -> Any:
    """The weight of this step's parameters in their running average."""
    return _AVERAGE_PARTS / (step_count + _AVERAGE_PARTS - 1)


def init_seed(seed: int, fold: int) -> int:
    return int(np.random.SeedSequence([seed, _INIT, fold]).generate_state(1)[0])


def row_order(seed: int, fold: int, epoch: int, rows: int) -> Array:
    return np.random.default_rng([seed, _ORDER, fold, epoch]).permutation(rows)


def augmentation_seed(seed: int, fold: int, epoch: int, step: int) -> int:
    return int(np.random.SeedSequence([seed, _AUGMENTATION, fold, epoch, step]).generate_state(1)[0])


def noise_seed(seed: int, epoch: int) -> int:
    """The seed of dropout in the epoch's first batch; each later batch adds one."""
    return int(np.random.SeedSequence([seed, _NOISE, epoch]).generate_state(1)[0])
