import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.evaluate.choice import Contest
from sweeps.evaluate.compare import CandidateScores, PairedTest, corrected_t_test, holm
from sweeps.evaluate.resampling import Resamples
from sweeps.evaluate.selection_bias import SelectionBiasEstimator, estimate_epoch_bias
from sweeps.evaluate.threshold import tune_threshold
from sweeps.metrics import Scorer
from sweeps.records import Segment, Trial
from sweeps.search.curves import Curves


def complete(number, fold_losses):
    curves = Curves(Trial(number, "any", {}), len(fold_losses), [1], None, "loss")
    for fold, loss in enumerate(fold_losses):
        curves.add(Segment(number, fold, 0, [loss], [loss]))
    return curves


def test_the_corrected_t_test_reproduces_scikit_learns_example():
    from sklearn import datasets, model_selection, svm

    x, y = datasets.make_moons(noise=0.352, random_state=1, n_samples=100)
    folds = model_selection.RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    rbf, linear = (
        model_selection.cross_val_score(svm.SVC(kernel=kernel, random_state=0), x, y, scoring="roc_auc", cv=folds)
        for kernel in ("rbf", "linear")
    )
    test = corrected_t_test(rbf - linear, 10 / 90)
    assert (round(test.t, 3), round(test.p / 2, 3)) == (0.750, 0.227)


def test_the_corrected_t_test_counts_folds_and_not_rows():
    # Mean 3 and variance 2.5, so the standard error is the root of (1/5 + 1/4) * 2.5, and t is the root of 8. With four
    # degrees of freedom p is 1 - s (3 - s²) / 2, where s² = t² / (t² + 4) = 2/3.
    test = corrected_t_test(np.array([1.0, 2, 3, 4, 5]), 200 / 800)
    assert (test.t, test.p) == pytest.approx((8**0.5, 1 - (2 / 3) ** 0.5 * (3 - 2 / 3) / 2))


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]


def test_one_standard_error_takes_the_simplest_that_is_near_enough():
    trials = [complete(number, [mean - 1, mean + 1]) for number, mean in enumerate([10, 10.9, 10.5, 11.1])]
    sizes = [4, 2, 3, 1]
    assert Contest.of(trials).winner.trial.number == 0
    assert Contest.of(trials, lambda curves: (sizes[curves.trial.number],)).winner.trial.number == 1


def create_cheap_resamples():
    """The minimum of 100 bootstrap samples, over 200 rows."""
    return Resamples(np.arange(200), None, passes=10**9)


def simulate_single_fits(seed, resamples, fold_count, many_noise_std):
    """Two families of 60 and 5 trials. Each trial misses each row by independent noise, so its true loss is known."""
    rng = np.random.default_rng(seed)
    targets, noise = rng.normal(size=200), np.array([many_noise_std] * 60 + [0.5] * 5)
    predictions = noise[:, None] * rng.normal(size=(65, 200))
    losses = np.square(predictions - targets).reshape(65, fold_count, -1).mean(axis=2)
    estimator = SelectionBiasEstimator(
        lambda trial: Scorer(predictions[trial, :, None], targets), resamples, "loss", 1 / fold_count
    )
    scores, trials = {}, [complete(number, folds.tolist()) for number, folds in enumerate(losses)]
    for name, contest in {"few": Contest.of(trials[60:]), "many": Contest.of(trials[:60])}.items():
        best, correction = contest.winner.trial.number, estimator.estimate_correction(contest, "loss")
        scores[name] = CandidateScores(losses[best], correction, estimator.score_in_bag(best))
    (pair,) = PairedTest(1 / 4, resamples.blocks).compare_all(scores)
    errors = np.array([losses[best].mean(), scores["many"].corrected_mean]) - (1 + many_noise_std**2)
    return pair["better"] if pair["detectable"] else None, errors


@pytest.mark.parametrize("fold_count", [5, 1])
def test_equal_families_seldom_have_a_winner_and_the_corrected_estimate_is_nearer_the_truth(fold_count):
    resamples = create_cheap_resamples()
    winners, errors = zip(*(simulate_single_fits(seed, resamples, fold_count, 0.5) for seed in range(120)), strict=True)
    plain, corrected = np.abs(errors).mean(axis=0)
    assert winners.count(None) >= 0.95 * 120
    assert corrected < 0.6 * plain
    assert abs(np.mean(errors, axis=0)[1]) < 0.03


def test_a_clear_difference_is_found_also_against_the_family_with_more_trials():
    resamples = create_cheap_resamples()
    winners = [simulate_single_fits(seed, resamples, 5, 1.3)[0] for seed in range(50)]
    assert winners.count("few") >= 40
    assert "many" not in winners


@pytest.fixture(scope="module")
def simulation():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/false_winners.py")))


@pytest.mark.parametrize(
    "options",
    [{"epoch_share": 0.9}, {"epoch_share": 0.05}, {"fold_count": 1}, {"scale_ratio": 30}],
    ids=["epoch noise", "trial noise", "holdout", "time folds"],
)
def test_pruned_network_with_best_epoch_has_no_advantage_over_equal_linear_model(simulation, options):
    results = [simulation.simulate_sweep(simulation.Scenario(epoch_count=27, **options), seed) for seed in range(60)]
    plain_bias, corrected_bias = np.mean([(result.plain_error, result.corrected_error) for result in results], axis=0)
    assert min(result.pruned_count for result in results) >= 30
    assert sum(result.winner is not None for result in results) <= 0.05 * len(results)
    assert plain_bias < -0.15
    assert abs(corrected_bias) < 0.3 * -plain_bias


def test_epoch_bias_is_zero_without_a_choice_and_matches_the_expected_minimum_of_noise():
    decreasing = 1 / np.arange(1, 31) + np.arange(5)[:, None]
    assert estimate_epoch_bias(decreasing, 0.2) == pytest.approx(0, abs=1e-12)
    assert estimate_epoch_bias(decreasing[:1], 1) == pytest.approx(0, abs=1e-3)
    assert estimate_epoch_bias(decreasing[:, :1], 0.2) == 0
    rng = np.random.default_rng(0)
    for fold_count in (5, 1):  # the expected maximum of 30 standard normal values is 2.043
        biases = [estimate_epoch_bias(rng.normal(size=(fold_count, 30)), 1 / fold_count) for _ in range(200)]
        assert np.mean(biases) == pytest.approx(2.043 / fold_count**0.5, rel=0.15)


def compare_time_folds(first, second, metric="loss", is_by_time=True):
    scores = [CandidateScores(np.array(folds, float), 0, np.empty(0)) for folds in (first, second)]
    return PairedTest(1 / 3, 0, metric, is_by_time).compute_lead(*scores)


def test_time_folds_of_different_scale_have_a_plain_winner():
    # Mean squared errors on bike_sharing_hourly, whose demand grows from period to period.
    gbdt, linear = np.array([9130, 2910, 2501, 6612, 5005]), np.array([16795, 24888, 12609, 24422, 33562])
    baseline = np.array([33365, 24363, 14278, 38065, 61418])
    assert compare_time_folds(gbdt, baseline, is_by_time=False).p > 0.05
    lead, relative = compare_time_folds(gbdt, baseline), (baseline - gbdt) / (baseline + gbdt)
    assert lead.difference == pytest.approx(np.mean(baseline - gbdt))
    assert lead.t == pytest.approx(relative.mean() / np.sqrt((1 / 5 + 1 / 3) * relative.var(ddof=1)))
    assert lead.p < 0.001
    assert compare_time_folds(gbdt, linear).p < 0.02
    assert compare_time_folds(baseline, gbdt).t == pytest.approx(-lead.t)
    assert compare_time_folds(gbdt / baseline - 1, linear / baseline - 1, "r2").t == pytest.approx(
        compare_time_folds(gbdt, linear).t
    )


def test_time_folds_have_no_winner_when_mean_and_relative_differences_disagree_or_vanish():
    assert compare_time_folds([1] * 19 + [1100], [2] * 19 + [1000]).p > 0.3
    assert compare_time_folds([0, 0, 0], [0, 0, 0]).p == 1


@pytest.mark.parametrize("fold_count", [3, 5, 10])
def test_time_folds_of_equal_models_keep_the_false_positive_rate(fold_count):
    rng = np.random.default_rng(0)
    losses = rng.lognormal(0, 2, (1000, 1, fold_count)) * rng.lognormal(0, 0.5, (1000, 2, fold_count))
    assert np.mean([compare_time_folds(*pair).p < 0.05 for pair in losses]) < 0.05


def test_intervals_cover_the_truth_only_if_dependent_rows_are_drawn_together():
    groups, covered = np.arange(300) // 10, np.zeros(2)
    by_group, by_row = Resamples(groups, None), Resamples(np.arange(300), None)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        scorer = Scorer((rng.normal(10, 1, 30)[groups] + rng.normal(0, 0.3, 300))[:, None], np.zeros(300))
        for place, resamples in enumerate([by_group, by_row]):
            low, high = resamples.interval(resamples.drawn(scorer, "mae"), scorer, "mae")
            covered[place] += low < 10 < high
    assert 182 <= covered[0] <= 198
    assert covered[1] < 120


def test_a_perfect_score_on_few_rows_does_not_get_a_perfect_interval():
    classes, resamples = (np.arange(100) < 10).astype(int), Resamples(np.arange(100), None)
    scorer = Scorer(np.eye(2)[classes], classes, positive=1)
    lows = [resamples.interval(resamples.drawn(scorer, name), scorer, name)[0] for name in ("recall", "accuracy")]
    assert lows == pytest.approx([0.6915, 0.9638], abs=1e-4)


@given(st.integers(0, 9999), st.sampled_from(["f1", "accuracy", "balanced_accuracy"]))
def test_no_threshold_is_better_than_the_tuned_one(seed, metric):
    rng = np.random.default_rng(seed)
    probabilities, classes, weights = rng.integers(1, 20, 40) / 20, rng.permutation(40) % 2, rng.uniform(0.1, 2, 40)

    def merit(threshold):
        return Scorer(np.column_stack([1 - probabilities, probabilities]), classes, 1, threshold)(metric, weights)

    tuned = tune_threshold(probabilities, classes == 1, weights, metric)
    assert merit(tuned) == pytest.approx(max(map(merit, np.arange(21) / 20)))


def test_one_row_of_a_class_gives_no_interval():
    probabilities, resamples = np.random.default_rng(0).random(40), Resamples(np.arange(40), None)
    scorer = Scorer(np.column_stack([1 - probabilities, probabilities]), (np.arange(40) == 0).astype(int), positive=1)
    assert resamples.interval(resamples.drawn(scorer, "roc_auc"), scorer, "roc_auc") is None
    assert resamples.interval(resamples.drawn(scorer, "accuracy"), scorer, "accuracy") is not None
