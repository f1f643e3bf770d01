"""The optimistic bias of a score whose trial and epoch were selected, and whose rivals were pruned, on the same rows.

The selection among complete trials is measured by BBC-CV: it is repeated on each bootstrap sample of the out-of-fold
rows, and that sample's winner is compared with the real winner on the out-of-bag rows.

Other epochs and pruned trials have no stored predictions, so they are measured by data fission: if `noise` is drawn
from the distribution of a score's error, `score + a * noise` and `score - noise / a` are independent. The first one
selects and the second one evaluates.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..metric_names import sign
from ..metrics import Scorer
from ..records import Array
from ..search.curves import Curves
from .choice import Contest
from .resampling import Resamples

_EPOCH_SAMPLE_COUNT = 100
# The `a` of data fission. At 0.5 the selection is as noisy as one on 80% of the rows.
_EPOCH_NOISE_SCALE = 0.5
_MIN_EPOCHS_FOR_JITTER = 6
_MAX_PRUNED_PER_FAMILY = 500
_MAD_TO_STD = 1.4826


def get_signed_curves(curves: Curves) -> Array:
    """select.metric as [folds, epochs], signed so that lower is better."""
    by_fold = curves.valid_loss if curves.metric == "loss" else curves.others[curves.metric]
    return sign(curves.metric) * np.array([values[: curves.epochs] for values in by_fold], np.float64)


def _sample_curve_noise(scores: Array, fold_fraction: float) -> Array:
    """Samples of the error of the mean over the folds, as [samples, epochs], in antithetic pairs."""
    (fold_count, epoch_count), random = scores.shape, np.random.default_rng(0)
    if fold_count > 1:
        # Folds that share validation rows average out no more noise than one pass over those rows does.
        scale = math.sqrt(max(1 / fold_count, fold_fraction) / (fold_count - 1))
        noise = scale * random.normal(size=(_EPOCH_SAMPLE_COUNT, fold_count)) @ (scores - scores.mean(axis=0))
    elif epoch_count >= _MIN_EPOCHS_FOR_JITTER:
        # One split shows its noise only as jitter between epochs. The first third is dominated by the trend.
        curvature = np.diff(scores[0, epoch_count // 3 :], 2)
        deviation = float(np.median(np.abs(curvature - np.median(curvature))))
        noise = _MAD_TO_STD * deviation / math.sqrt(6) * random.normal(size=(_EPOCH_SAMPLE_COUNT, epoch_count))
    else:
        noise = np.zeros((1, epoch_count))
    return np.concatenate([noise, -noise])


def estimate_epoch_bias(scores: Array, fold_fraction: float) -> float:
    """The bias of the lowest mean of `scores` [folds, epochs]. A fold has `fold_fraction` of the validated rows."""
    scores = scores[:, np.isfinite(scores).all(axis=0)]
    if scores.shape[1] < 2:
        return 0.0
    regret: Array = scores.mean(axis=0) - scores.mean(axis=0).min()
    noise = _sample_curve_noise(scores, fold_fraction)
    noise = noise - noise[:, [regret.argmin()]]
    epochs = np.argmin(regret + _EPOCH_NOISE_SCALE * noise, axis=1)
    return float(np.mean(regret[epochs] - noise[np.arange(len(noise)), epochs] / _EPOCH_NOISE_SCALE))


def _compute_pruned_gaps(complete: Sequence[Curves], pruned: Sequence[Curves]) -> Array:
    """How far each pruned trial was behind its family's median complete trial, at equal epochs and folds."""
    complete_scores, references, gaps = list(map(get_signed_curves, complete)), dict[tuple[int, int], float](), []
    for curves in pruned:
        if (key := (curves.folds, curves.epochs)) not in references:
            bests = [scores[: curves.folds, : curves.epochs].mean(axis=0).min() for scores in complete_scores]
            references[key] = float(np.median(bests))
        gaps.append(max(0.0, curves.best.score[0] - references[key]))
    return np.sort(gaps)[:_MAX_PRUNED_PER_FAMILY]


def _evaluate_selection(samples: Array) -> float:
    """The mean held-out score of each sample's winner, for bootstrap scores as [trials, samples]."""
    winners = samples.argmin(axis=0)
    return float(np.mean(2 * samples.mean(axis=1)[winners] - samples.min(axis=0)))


class SelectionBiasEstimator:
    def __init__(
        self, get_scorer: Callable[[int], Scorer], resamples: Resamples, metric: str, fold_fraction: float
    ) -> None:
        """Trials' predictions are fetched one at a time, so that memory does not grow with their number."""
        self._get_scorer, self.resamples, self._metric = get_scorer, resamples, metric
        self._fold_fraction = fold_fraction
        self._in_bag: dict[int, Array] = {}
        self._out_of_bag: dict[tuple[object, ...], tuple[Array, Array]] = {}
        self._curve_biases: dict[tuple[object, ...], float] = {}

    def score_in_bag(self, trial: int) -> Array:
        """The trial's score on each bootstrap sample, signed so that lower is better."""
        if trial not in self._in_bag:
            self._in_bag[trial] = sign(self._metric) * self.resamples.drawn(self._get_scorer(trial), self._metric)
        return self._in_bag[trial]

    def _stack_in_bag(self, trials: Sequence[Curves]) -> Array:
        return np.array([self.score_in_bag(curves.trial.number) for curves in trials])

    def score_out_of_bag(self, contest: Contest, metric: str) -> tuple[Array, Array]:
        """`metric` on each sample's out-of-bag rows: of that sample's winner, and of the real one. NaN if undefined."""
        assert contest.winner is not None
        if (key := (metric, *contest.cache_key)) not in self._out_of_bag:
            numbers = np.array([curves.trial.number for curves in contest.candidates])
            winners = numbers[contest.winners(self._stack_in_bag(contest.candidates))]
            real = self.resamples.left_out(self._get_scorer(contest.winner.trial.number), metric)
            resampled = real.copy()
            for number in set(winners.tolist()) - {contest.winner.trial.number}:
                has_won = winners == number
                resampled[has_won] = self.resamples.left_out(self._get_scorer(number), metric, has_won)
            self._out_of_bag[key] = resampled, real
        return self._out_of_bag[key]

    def estimate_correction(self, contest: Contest, metric: str) -> float:
        """What to add to the winner's mean of `metric`."""
        resampled, real = self.score_out_of_bag(contest, metric)
        shifts = (resampled - real)[np.isfinite(resampled - real)]
        shift = float(shifts.mean()) if len(shifts) else 0.0
        if metric == self._metric and not contest.margin and sign(metric) * shift < 0:
            shift = 0.0  # selecting the best by a metric cannot bias that metric pessimistically
        if (key := contest.cache_key) not in self._curve_biases:
            self._curve_biases[key] = self._estimate_curve_bias(contest)
        return shift + self._convert_bias(sign(self._metric) * self._curve_biases[key], contest, metric)

    def _convert_bias(self, bias: float, contest: Contest, metric: str) -> float:
        """From select.metric to `metric`, by the regression of one on the other over the bootstrap samples."""
        if metric == self._metric or not bias:
            return bias
        pairs = np.array([self.score_out_of_bag(contest, name)[1] for name in (self._metric, metric)])
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        if pairs.shape[1] < 2 or not np.ptp(pairs[0]):
            return 0.0
        covariance = np.cov(pairs)
        return float(bias * covariance[0, 1] / covariance[0, 0])

    def _estimate_curve_bias(self, contest: Contest) -> float:
        """BBC-CV sees only trials that survived pruning, at their best epochs. Each sample's winner has both biases."""
        indices, counts = np.unique(contest.winners(self._stack_in_bag(contest.candidates)), return_counts=True)
        winners = [contest.candidates[index] for index in indices]
        families = {curves.trial.family for curves in winners}
        pruning_biases = {family: self._estimate_pruning_bias(contest, family) for family in families}
        biases = [
            estimate_epoch_bias(get_signed_curves(curves), self._fold_fraction) + pruning_biases[curves.trial.family]
            for curves in winners
        ]
        return float(np.average(biases, weights=counts))

    def _estimate_pruning_bias(self, contest: Contest, family: str) -> float:
        """How much the bias grows when the pruned trials compete too, as if each had kept its gap to the end."""
        complete = [curves for curves in contest.candidates if curves.trial.family == family]
        pruned = [curves for curves in contest.pruned if curves.trial.family == family]
        samples = self._stack_in_bag(complete)
        samples = samples[:, np.isfinite(samples).all(axis=0)]
        if not (pruned and len(complete) > 1 and samples.size):  # one trial does not show how trials' errors differ
            return 0.0
        errors: Array = samples - samples.mean(axis=1, keepdims=True)
        shared_error = errors.mean(axis=0)
        noise_std = np.median((errors - shared_error).std(axis=1)) * math.sqrt(len(complete) / (len(complete) - 1))
        # With asha.folds, gaps are noisier than means over all folds, and only part of the mean was selected on.
        screening_scale = math.sqrt(np.mean([curves.folds for curves in pruned]) / complete[0].folds)
        scores = np.median(samples.mean(axis=1)) + screening_scale * _compute_pruned_gaps(complete, pruned)
        noise = np.random.default_rng(0).normal(0, noise_std, (len(scores), len(shared_error)))
        pruned_samples: Array = scores[:, None] + shared_error + noise - noise.mean(axis=1, keepdims=True)
        growth = _evaluate_selection(np.concatenate([samples, pruned_samples])) - _evaluate_selection(samples)
        return screening_scale * max(0.0, growth)
