"""Choosing among the complete trials. Nothing else ever chooses."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..records import Array
from ..search.curves import Curves

Complexity = Callable[[Curves], tuple[float, ...]]


@dataclass(frozen=True)
class Contest:
    """Candidates in the order of preference. The first one within `margin` of the lowest score wins."""

    candidates: list[Curves]
    margin: float = 0.0
    pruned: Sequence[Curves] = ()  # cannot win, but the candidates were selected over them

    @classmethod
    def of(
        cls, trials: Iterable[Curves], complexity: Complexity | None = None, pruned: Sequence[Curves] = ()
    ) -> Contest:
        """With `complexity`, the simplest within one standard error of the best wins; else the best."""
        ranked = sorted((c for c in trials if c.ending == "complete"), key=lambda c: (c.best.score, c.trial.number))
        if complexity is None or not ranked:
            return cls(ranked, pruned=pruned)
        values = ranked[0].fold_values(ranked[0].metric, ranked[0].best.epoch)
        margin = float(np.std(values, ddof=1)) / math.sqrt(len(values))
        return cls(sorted(ranked, key=complexity), margin, pruned)

    @property
    def cache_key(self) -> tuple[float, ...]:
        return self.margin, len(self.pruned), *(curves.trial.number for curves in self.candidates)

    def winners(self, scores: Array) -> Array:
        """The winner's place, for scores as [candidates, ...]."""
        return np.asarray(np.argmax(scores <= scores.min(axis=0) + self.margin, axis=0))

    @property
    def winner(self) -> Curves | None:
        scores = np.array([curves.best.score[0] for curves in self.candidates])
        return self.candidates[int(self.winners(scores))] if self.candidates else None
