"""How often a comparison of families names a winner where there is none, and how often it finds a real one.

    python benchmarks/false_winners.py [--simulations 1000] [--only TEXT]

A regression with unit noise is simulated row by row. Each model misses each row by an error of known variance, so
its true loss is known. The rungs, the best epoch, the correction and the test are the product's own.
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import lfilter

from sweeps.evaluate.choice import Contest
from sweeps.evaluate.compare import CandidateScores, PairedTest
from sweeps.evaluate.resampling import Resamples
from sweeps.evaluate.selection_bias import SelectionBiasEstimator
from sweeps.metrics import Scorer
from sweeps.records import Array, Segment, Trial
from sweeps.search.asha import Ladder, rung_epochs
from sweeps.search.curves import Curves

ROW_COUNT, FACTOR, PATIENCE = 200, 3, 16
ERROR_VARIANCE = 0.25
LINEAR_TRIAL_COUNT = 5


@dataclass(frozen=True)
class Scenario:
    fold_count: int = 5
    trial_count: int = 40  # of the network
    epoch_count: int = 81
    screening_fold_count: int = 0  # asha.folds
    epoch_share: float = 0.5  # of the network's error variance that changes between epochs
    autocorrelation: float = 0.7  # of that part, from one epoch to the next
    trial_spread: float = 0.0  # the mean extra loss of a network trial; with 0 all are equal, so any lead is bias
    scale_ratio: float = 1.0  # of the last fold's losses to the first's; above 1 the folds are periods
    fold_spread: float = 0.0  # the standard deviation of the log of each family's error variance between folds
    linear_excess: float = 0.0  # added to the true loss of `linear`


SCENARIOS = {
    "5 folds": Scenario(),
    "5 folds, independent epochs": Scenario(epoch_share=0.9, autocorrelation=0),
    "5 folds, only trials differ": Scenario(epoch_share=0.05),
    "5 folds, unequal trials": Scenario(trial_spread=0.3),
    "5 folds, pruning on one": Scenario(screening_fold_count=1),
    "5 folds, 200 trials": Scenario(trial_count=200),
    "10 folds": Scenario(fold_count=10),
    "holdout": Scenario(fold_count=1),
    "holdout, independent epochs": Scenario(fold_count=1, epoch_share=0.9, autocorrelation=0),
    "holdout, only trials differ": Scenario(fold_count=1, epoch_share=0.05),
    "time folds": Scenario(scale_ratio=30),
    "time folds, drifting": Scenario(scale_ratio=30, fold_spread=1),
    "5 folds, linear worse": Scenario(linear_excess=1.5),
    "holdout, linear worse": Scenario(fold_count=1, linear_excess=1.5),
    "time folds, linear worse": Scenario(scale_ratio=30, linear_excess=1.5),
}


@dataclass(frozen=True)
class Result:
    winner: str | None
    uncorrected_winner: str | None
    absolute_winner: str | None  # by the test that ignores the folds' scale
    plain_error: float  # of the network's estimate, relative to its true loss
    corrected_error: float
    pruned_count: int


@cache
def get_resamples() -> Resamples:
    return Resamples(np.arange(ROW_COUNT), None)


def sample_network_errors(scenario: Scenario, variance: float, random: np.random.Generator) -> tuple[Array, Array]:
    """One trial's errors as [epochs, rows], and their variance at each epoch, which falls to `variance`."""
    rho = scenario.autocorrelation
    shocks = random.standard_normal((scenario.epoch_count, ROW_COUNT), np.float32)
    shocks[1:] *= np.sqrt(1 - rho**2)
    errors = np.sqrt(scenario.epoch_share) * lfilter([1], [1, -rho], shocks, axis=0)
    errors += np.sqrt(1 - scenario.epoch_share) * random.standard_normal(ROW_COUNT)
    variances = variance + np.exp(-np.arange(scenario.epoch_count))
    return errors * np.sqrt(variances)[:, None], variances


def extend_curves(curves: Curves, losses: Array, epoch: int) -> Curves:
    """With `losses` [folds, epochs] up to `epoch`."""
    for fold, values in enumerate(losses[: curves.folds, :epoch].tolist()):
        curves.add(Segment(curves.trial.number, fold, 0, values, values))
    return curves


def run_asha(scenario: Scenario, losses: list[Array]) -> Contest:
    """Trial 0 is the default, which is never pruned."""
    rungs = rung_epochs(3, scenario.epoch_count, FACTOR)

    def create_curves(trial: int, fold_count: int) -> Curves:
        return Curves(Trial(trial, "network", {}), fold_count, rungs, PATIENCE, "loss")

    judged = [
        create_curves(trial, scenario.screening_fold_count or scenario.fold_count) for trial in range(len(losses))
    ]
    ladder, active = Ladder(len(rungs), FACTOR, certain=True), list(range(1, len(losses)))
    for trial in active:
        ladder.admit(trial, 0)
    for rung, epoch in enumerate(rungs[:-1]):
        for trial in active:
            score = extend_curves(judged[trial], losses[trial], epoch).score_at(rung)
            assert score is not None
            ladder.report(trial, rung, score)
        ladder.decide(0)
        active = [trial for trial in active if ladder.level[trial] > rung]
    complete = [
        extend_curves(create_curves(trial, scenario.fold_count), losses[trial], rungs[-1]) for trial in [0, *active]
    ]
    pruned = [judged[trial] for trial in sorted(ladder.pruned)]
    if not scenario.screening_fold_count:  # patience completes a trial before its rung prunes it
        complete += [curves for curves in pruned if curves.ending]
        pruned = [curves for curves in pruned if not curves.ending]
    return Contest.of(complete, pruned=pruned)


def simulate_sweep(scenario: Scenario, seed: int) -> Result:
    random, fold_count = np.random.default_rng(seed), scenario.fold_count
    fold_scales = np.geomspace(1, scenario.scale_ratio, fold_count)
    row_scales = np.sqrt(fold_scales / fold_scales.mean()).repeat(ROW_COUNT // fold_count)
    targets = row_scales * random.standard_normal(ROW_COUNT)

    log_drifts = random.normal(-(scenario.fold_spread**2) / 2, scenario.fold_spread, (2, fold_count))
    network_scales, linear_scales = row_scales * np.exp(log_drifts / 2).repeat(ROW_COUNT // fold_count, axis=1)

    def compute_losses(predictions: Array) -> Array:
        row_losses: Array = np.square(predictions - targets).reshape(len(predictions), fold_count, -1)
        return np.asarray(row_losses.mean(axis=2).T)

    variances = ERROR_VARIANCE + random.exponential(scenario.trial_spread, scenario.trial_count)
    errors, epoch_variances = zip(*(sample_network_errors(scenario, each, random) for each in variances), strict=True)
    predictions = [network_scales * trial_errors for trial_errors in errors]
    network = run_asha(scenario, list(map(compute_losses, predictions)))
    best_epochs = {curves.trial.number: curves.best.epoch - 1 for curves in network.candidates}

    # `linear` is exactly as good as the chosen network at its chosen epoch, apart from `linear_excess`.
    assert network.winner is not None
    chosen = network.winner.trial.number
    true_variance, linear_trials = epoch_variances[chosen][best_epochs[chosen]], []
    for trial in range(scenario.trial_count, scenario.trial_count + LINEAR_TRIAL_COUNT):
        predictions.append(
            linear_scales * random.normal(0, np.sqrt(true_variance + scenario.linear_excess), (1, ROW_COUNT))
        )
        curves, best_epochs[trial] = Curves(Trial(trial, "linear", {}), fold_count, [1], None, "loss"), 0
        linear_trials.append(extend_curves(curves, compute_losses(predictions[trial]), 1))

    def get_scorer(trial: int) -> Scorer:
        return Scorer(predictions[trial][best_epochs[trial], :, None], targets)

    estimator, scores = SelectionBiasEstimator(get_scorer, get_resamples(), "loss", 1 / fold_count), {}
    for name, contest in {"linear": Contest.of(linear_trials), "network": network}.items():
        assert contest.winner is not None
        folds = np.array(contest.winner.fold_values("loss", contest.winner.best.epoch))
        draws = estimator.score_in_bag(contest.winner.trial.number)
        scores[name] = CandidateScores(folds, estimator.estimate_correction(contest, "loss"), draws)

    def find_winner(candidates: dict[str, CandidateScores], is_by_time: bool) -> str | None:
        valid_to_train = 2 / (fold_count + 1) if scenario.scale_ratio > 1 else 1 / (fold_count - 1 or 4)
        (pair,) = PairedTest(valid_to_train, ROW_COUNT, "loss", is_by_time).compare_all(candidates)
        return pair["better"] if pair["detectable"] else None

    uncorrected = {name: CandidateScores(each.folds, 0, each.draws) for name, each in scores.items()}
    return Result(
        find_winner(scores, scenario.scale_ratio > 1),
        find_winner(uncorrected, scenario.scale_ratio > 1),
        find_winner(scores, False),
        scores["network"].folds.mean() - 1 - true_variance,
        scores["network"].corrected_mean - 1 - true_variance,
        len(network.pruned),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the scenarios whose names contain this")
    arguments = parser.parse_args()
    print(
        "scenario | network wins | linear wins | a winner without the correction | without scaling | bias | corrected"
    )
    for name, scenario in SCENARIOS.items():
        if arguments.only in name:
            results = [simulate_sweep(scenario, seed) for seed in range(arguments.simulations)]
            rates = [
                *(np.mean([result.winner == family for result in results]) for family in ("network", "linear")),
                np.mean([result.uncorrected_winner is not None for result in results]),
                np.mean([result.absolute_winner is not None for result in results]),
            ]
            biases = np.mean([(result.plain_error, result.corrected_error) for result in results], axis=0)
            print(name, *(f"{rate:.1%}" for rate in rates), *(f"{bias:+.3f}" for bias in biases), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
