import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs

from sweeps.metrics import Scorer

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(2, 4), st.booleans())
@pytest.mark.filterwarnings("ignore")
def test_class_metrics_are_scikit_learns_with_weights_and_ties(seed, classes, weighted):
    rng = np.random.default_rng(seed)
    actual, odds = rng.permutation(30) % classes, rng.integers(1, 4, (30, classes))
    probabilities, weights = odds / odds.sum(axis=1, keepdims=True), rng.uniform(0.1, 3, 30) if weighted else None
    positive = seed % 2 if classes == 2 else None
    labels, called = range(classes) if positive is None else [positive], probabilities.argmax(axis=1)
    expected = {
        "loss": theirs.log_loss(actual, probabilities, sample_weight=weights),
        "accuracy": theirs.accuracy_score(actual, called, sample_weight=weights),
        "balanced_accuracy": theirs.balanced_accuracy_score(actual, called, sample_weight=weights),
    }
    for name in ("precision", "recall", "f1"):
        expected[name] = getattr(theirs, f"{name}_score")(
            actual, called, labels=labels, average="macro", sample_weight=weights
        )
    for name in ("roc_auc", "average_precision"):
        area = getattr(theirs, f"{name}_score")
        expected[name] = np.mean([area(actual == n, probabilities[:, n], sample_weight=weights) for n in labels])
    scorer = Scorer(probabilities, actual, positive)
    assert {name: scorer(name, weights) for name in expected} == pytest.approx(expected)


@given(SEEDS)
def test_whole_weights_are_copies_of_rows_and_regression_metrics_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    actual, predicted, copies = rng.normal(size=30), rng.normal(size=30), rng.integers(0, 3, 30)
    functions = {"rmse": theirs.root_mean_squared_error, "mae": theirs.mean_absolute_error, "r2": theirs.r2_score}
    for name, function in functions.items():
        expected = function(actual.repeat(copies), predicted.repeat(copies))
        assert Scorer(predicted[:, None], actual)(name, copies / 1) == pytest.approx(expected)


def test_a_metric_that_the_rows_cannot_give_is_nan():
    only_negatives = Scorer(np.array([[0.6, 0.4], [0.3, 0.7]]), np.array([0, 0]), positive=1)
    assert np.isnan([only_negatives(name) for name in ("roc_auc", "average_precision", "recall")]).all()
    assert np.isnan(Scorer(np.array([[1.0], [2.0]]), np.array([3.0, 3.0]))("r2"))
