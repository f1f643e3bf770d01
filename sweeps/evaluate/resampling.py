"""The bootstrap, over blocks of rows that may depend on one another."""

import math

import numpy as np

from ..metric_names import CLASSIFICATION, ROW_MEANS
from ..metrics import Scorer
from ..records import Array

_MOST_DRAWS, _LEAST_DRAWS = 1000, 100
# More blocks than this are merged at random. That leaves a mean's variance as it is, and bounds the cost.
_MOST_BLOCKS = 1000
# A metric that is no mean takes a pass over the rows for each draw. This many rows in all take a few seconds.
_ROW_BUDGET = 300_000_000
_TAIL = 0.025
# Draws cannot show how the rows of a class vary if there are fewer than this.
LEAST_OF_A_CLASS = 5


class Resamples:
    """The same draws for every model, so that their differences are paired."""

    def __init__(self, blocks: Array, weights: Array | None, passes: int = 0) -> None:
        """`passes` is how often each draw will be measured by a metric that is no mean over the rows."""
        random = np.random.default_rng(0)
        labels, self._unmerged = np.unique(blocks, return_inverse=True)
        self.blocks = min(len(labels), _MOST_BLOCKS)
        self._block_of_row = (random.permutation(len(labels)) % self.blocks)[self._unmerged]
        self._weights = np.ones(len(blocks)) if weights is None else weights
        self.draws = int(np.clip(_ROW_BUDGET // max(1, passes * len(blocks)), _LEAST_DRAWS, _MOST_DRAWS))
        drawn = random.integers(self.blocks, size=(self.draws, self.blocks))
        self._copies = np.array([np.bincount(draw, minlength=self.blocks) for draw in drawn], np.float64)
        self._block_weights = np.bincount(self._block_of_row, self._weights)

    def drawn(self, scorer: Scorer, metric: str) -> Array:
        """The metric on each draw's rows; NaN where it is undefined."""
        return self._measure(scorer, metric, self._copies)

    def left_out(self, scorer: Scorer, metric: str, draws: Array | slice = slice(None)) -> Array:
        """The metric on the rows that each of these draws has missed."""
        return self._measure(scorer, metric, (self._copies[draws] == 0).astype(np.float64))

    def _measure(self, scorer: Scorer, metric: str, copies: Array) -> Array:
        if metric not in ROW_MEANS:
            return np.array([scorer(metric, self._weights * each[self._block_of_row]) for each in copies])
        sums = np.bincount(self._block_of_row, scorer.row_values(metric) * self._weights)
        totals = copies @ np.column_stack([sums, self._block_weights])
        with np.errstate(invalid="ignore"):
            return np.asarray(totals[:, 0] / totals[:, 1])

    def interval(self, values: Array, scorer: Scorer, metric: str) -> list[float] | None:
        """For 95%. Plain percentiles are too narrow with few blocks, so they are widened as Student's t is."""
        from scipy.special import ndtr, stdtrit

        values = values[np.isfinite(values)]
        if self.blocks < 2 or len(values) < self.draws / 2:
            return None
        tail = ndtr(math.sqrt(self.blocks / (self.blocks - 1)) * stdtrit(self.blocks - 1, _TAIL))
        low, high = map(float, np.quantile(values, [tail, 1 - tail]))
        if metric in CLASSIFICATION and (low > 1 - 1e-9 or high < 1e-9):
            # Rows without a mistake give draws without one, yet prove little. This is Clopper and Pearson's bound.
            trials = len(np.unique(self._unmerged[scorer.scarcest_rows(metric)]))
            bound = _TAIL ** (1 / trials) if trials else 0.0
            return [bound, 1.0] if low > 0.5 else [0.0, 1 - bound]
        if metric in CLASSIFICATION and scorer.scarcest_rows(metric).sum() < LEAST_OF_A_CLASS:
            return None
        return [low, high]
