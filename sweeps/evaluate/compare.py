"""Whether one family's best trial is really better than another's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ..metric_names import sign
from ..records import Array

LEVEL = 0.05
# One split cannot show how a trial's errors persist between epochs, so its correction has this relative error.
_CORRECTION_UNCERTAINTY = 0.5


@dataclass(frozen=True)
class Difference:
    difference: float
    standard_error: float
    degrees_of_freedom: int

    @property
    def t(self) -> float:
        if self.standard_error:
            return self.difference / self.standard_error
        return math.copysign(math.inf, self.difference) if self.difference else 0.0

    @property
    def p(self) -> float:
        """Two-sided."""
        from scipy.special import stdtr

        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.t))) if self.degrees_of_freedom else 1.0


def corrected_t_test(fold_differences: Array, valid_to_train: float) -> Difference:
    """Nadeau and Bengio's: folds share training rows, so their differences are more alike than independent ones."""
    folds = len(fold_differences)
    variance = (1 / folds + valid_to_train) * np.var(fold_differences, ddof=1)
    return Difference(float(np.mean(fold_differences)), math.sqrt(variance), folds - 1)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, value) for value in adjusted[np.argsort(order)].tolist()]


@dataclass(frozen=True)
class CandidateScores:
    """Signed so that lower is better."""

    folds: Array
    correction: float  # for selection bias, of the mean over the folds
    draws: Array  # on bootstrap draws of the validation rows

    @property
    def corrected_mean(self) -> float:
        return float(self.folds.mean()) + self.correction

    def compute_errors(self, perfect_score: float) -> Array:
        """Each fold's distance from `perfect_score`, with the correction shared out in proportion to it."""
        errors = np.maximum(self.folds - perfect_score, 0)
        return np.maximum(errors + self.correction * (errors / errors.mean() if errors.any() else 1), 0)


@dataclass(frozen=True)
class PairedTest:
    valid_to_train: float
    blocks: int  # that the draws are made of
    metric: str = "loss"
    is_by_time: bool = False

    def compute_lead(self, first: CandidateScores, second: CandidateScores) -> Difference:
        """By how much `first` is better. A single split has no spread over folds, so there its rows are resampled."""
        differences = second.folds + second.correction - first.folds - first.correction
        if len(differences) == 1:
            spread = float(np.nanstd(second.draws - first.draws)) * math.sqrt(self.blocks / max(1, self.blocks - 1))
            correction_error = _CORRECTION_UNCERTAINTY * math.hypot(first.correction, second.correction)
            return Difference(float(differences[0]), math.hypot(spread, correction_error), self.blocks - 1)
        absolute = corrected_t_test(differences, self.valid_to_train)
        return self._test_relative(first, second, absolute) if self.is_by_time else absolute

    def _test_relative(self, first: CandidateScores, second: CandidateScores, absolute: Difference) -> Difference:
        """Periods differ in scale, so each fold's difference is divided by the sum of the two errors there.

        That is symmetric in the two candidates, so its mean is 0 if they are equally good. The result keeps the
        metric's unit, with the standard error that gives the relative t.
        """
        perfect_score = min(0, sign(self.metric))
        first_errors, second_errors = first.compute_errors(perfect_score), second.compute_errors(perfect_score)
        totals = first_errors + second_errors
        relative = corrected_t_test((second_errors - first_errors) / np.where(totals, totals, 1), self.valid_to_train)
        size = abs(absolute.difference)
        if size and relative.t * math.copysign(1, absolute.difference) > 1:
            return replace(absolute, standard_error=size / abs(relative.t))
        # The relative t is near 0 or of the other sign: no evidence, and `size / t` would be meaningless.
        return replace(absolute, standard_error=max(size, absolute.standard_error))

    def compare_all(self, candidates: Mapping[str, CandidateScores]) -> list[dict[str, Any]]:
        """Every pair, from the best down."""
        pairs = list(combinations(sorted(candidates, key=lambda name: candidates[name].corrected_mean), 2))
        leads = [self.compute_lead(candidates[better], candidates[worse]) for better, worse in pairs]
        return [
            {"better": better, "worse": worse, **asdict(lead), "p": lead.p, "p_holm": p, "detectable": p < LEVEL}
            for (better, worse), lead, p in zip(pairs, leads, holm([lead.p for lead in leads]), strict=True)
        ]
