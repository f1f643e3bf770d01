"""How a table's rows depend on one another, by repeats, groups and time."""

import math
from dataclasses import dataclass

import numpy as np

from ..records import Array

_LEAST_TIME_BLOCKS = 10


@dataclass(frozen=True)
class Structure:
    # For each row the first one that must stay on its side of every split: of its group, else of its exact repeats.
    units: Array
    grouped: bool = False
    times: Array | None = None  # each row's place among the distinct times

    def blocks(self) -> Array:
        """A label for each row, such that rows with different labels can be resampled as if independent."""
        if self.times is None or self.grouped:
            return self.units
        moments, places = np.unique(self.times, return_inverse=True)
        return np.asarray(places * max(_LEAST_TIME_BLOCKS, math.isqrt(len(moments))) // max(1, len(moments)))


def first_of_equals(values: Array) -> Array:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])
