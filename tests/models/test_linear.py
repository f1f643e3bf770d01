"""What is particular to the linear family."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from support.tables import random_folds
from sweeps.family import Context, Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.splits import Splits
from sweeps.records import Pack, Trial
from sweeps.train.packs import run_pack
from sweeps_models.linear import Linear, LinearHyperparameters


def fit(folds, **params):
    learner = Linear().start([LinearHyperparameters(**params)], [folds[0].visible], Context(folds.schema), 0, None)
    learner.advance()
    return learner.predict()[0][0], learner.model(0, 0)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_linear_gives_scikit_learns_converged_predictions(classes):
    folds = random_folds(classes, 400)
    fold = folds[0].visible
    train, valid = (np.hstack([side.numbers, np.eye(3)[side.codes[:, 0]]]) for side in (fold.train, fold.valid))
    if classes:
        reference = LogisticRegression(alpha=0.01 * len(train), tol=1e-10, max_iter=10_000).fit(train, fold.targets)
        expected = reference.predict_proba(valid)
    else:
        expected = LinearRegression().fit(train, fold.targets).predict(valid)[:, None]
    np.testing.assert_allclose(fit(folds, strength=0.01 if classes else 0)[0], expected, atol=2e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_strong_l1_penalty_zeroes_the_useless_columns(classes):
    coefficients = fit(random_folds(classes, 400), penalty="l1", strength=0.08)[1]["coefficients"]
    assert coefficients[:, :2].any()
    assert not coefficients[:, 2:].any()


def linear_losses(folds, **params):
    pack = Pack((Trial(0, "linear", params),), tuple(range(len(folds))), 0, 1)
    outcome = run_pack(pack, Linear(), folds, Context(folds.schema), {})
    assert not outcome.failures, outcome.failures[0].error
    return np.array([segment.valid_loss[0] for segment in sorted(outcome.segments, key=lambda each: each.fold)])


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_leave_one_out_on_a_polynomial_gives_the_closed_form(degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(50, 230, 60)
    y = 5000 / x + rng.normal(size=60)
    folds = Folds(Typed(x[None], []), Truth(y), Schema(1, (), 0), Splits.of_partitions([np.arange(60)]))
    design = np.vander((x - 140) / 90, degree + 1)
    hat = design @ np.linalg.pinv(design)
    expected = np.square((y - hat @ y) / (1 - hat.diagonal()))
    assert linear_losses(folds, degree=degree, strength=0).mean() == pytest.approx(expected.mean(), rel=1e-4)


@pytest.mark.parametrize(("classes", "penalty"), [(0, "l2"), (0, "l1"), (2, "l2"), (3, "l1")])
def test_rows_of_next_to_no_weight_teach_a_linear_model_nothing(classes, penalty):
    rng = np.random.default_rng(0)
    x, is_false = rng.normal(size=600), rng.random(600) < 0.5
    y = np.digitize(x * np.where(is_false, -1, 1), [-0.5, 0.5][: classes - 1]) if classes else np.where(is_false, -x, x)
    splits, schema = Splits.of_partitions([np.arange(600) % 2]), Schema(1, (), classes)
    plain, weighted = (
        linear_losses(Folds(Typed(x[None], []), Truth(y, weights), schema, splits), penalty=penalty)
        for weights in (None, np.where(is_false, 1e-6, 1))
    )
    assert (weighted < plain / 3).all()


def test_a_class_that_a_fold_never_trained_on_is_unlikely_but_not_impossible():
    x, y = np.random.default_rng(0).normal(size=100), np.append(np.arange(99) % 2, 2)
    splits = Splits.of_pairs([(np.arange(98), np.array([99]))], 100)
    assert linear_losses(Folds(Typed(x[None], []), Truth(y), Schema(1, (), 3), splits)) == pytest.approx(np.log(99))


def test_the_strongest_l1_penalty_leaves_the_class_shares():
    x, y = np.random.default_rng(0).normal(size=400), (np.arange(400) % 20 < 2).astype(int)
    folds = Folds(Typed(x[None], []), Truth(y), Schema(1, (), 2), Splits.of_partitions([np.arange(400) % 2]))
    assert fit(folds, penalty="l1", strength=1)[0][:, 1] == pytest.approx(0.1, abs=0.005)
