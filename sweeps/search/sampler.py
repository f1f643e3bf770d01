"""Random search, and a grid as random search on the grid's points."""

import json
import zlib
from collections.abc import Iterable

import numpy as np

from ..config.space import Space
from ..records import Params, Status
from .curves import Curves

# A space counts as used up when this many draws in a row, for each configuration known, gave nothing new.
_TRIES_A_CONFIGURATION = 30


class RandomSampler:
    """The default configuration, then draws that depend only on the seed, the family and their place in line."""

    learns = False

    def __init__(self, space: Space, family: str, seed: int) -> None:
        self._space, self._seed = space, [seed, zlib.crc32(family.encode())]
        self._given: set[str] = set()

    def remember(self, params: Params) -> bool:
        """Whether the configuration is new."""
        count = len(self._given)
        self._given.add(json.dumps(params, sort_keys=True))
        return len(self._given) > count

    def observe(self, trials: Iterable[tuple[Curves, Status]]) -> None:
        """Is told of all trials so far, before each wave of new ones."""

    def next(self) -> Params | None:
        """None once the space has nothing new."""
        if not self._given and self.remember(default := self._space.default()):
            return default
        rng = np.random.default_rng([*self._seed, len(self._given)])
        for _ in range(_TRIES_A_CONFIGURATION * (len(self._given) + 10)):
            if self.remember(params := self._space.draw(rng)):
                return params
        return None
