"""A user's estimator gives what a plain scikit-learn call gives."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from support.tables import houses, predicting, random_folds, save, summary
from sweeps.config.instances import make
from sweeps.config.nested import flatten
from sweeps.family import Context, Features, Fold, Schema
from sweeps_models.own.calibration import split_for_calibration
from sweeps_models.own.estimator import OwnEstimator


class Recording(RidgeClassifier):
    def fit(self, x, y):
        Recording.calls.append((x[:, 0].astype(int), y))
        return super().fit(x, y)


class WithLambda(GaussianNB):
    def fit(self, x, y):
        self.link_ = lambda value: value
        return super().fit(x, y)


@pytest.fixture(autouse=True)
def importable_classes(monkeypatch):
    monkeypatch.setattr("sklearn.Recording", Recording, raising=False)
    monkeypatch.setattr("sklearn.WithLambda", WithLambda, raising=False)
    monkeypatch.setattr(Recording, "calls", [], raising=False)


def predict(target, arguments, fold, schema):
    """The validation rows' predictions, which the saved model must repeat."""
    family = OwnEstimator(target)
    params = family.hyperparameters(**flatten(arguments))
    learner = family.start([params], [fold], Context(schema), 0, None)
    learner.advance()
    predictions = learner.predict()[0][0]
    np.testing.assert_allclose(family.predict(params, schema, learner.model(0, 0), fold.valid), predictions, atol=1e-6)
    return predictions


def create_fold(class_names, shares, row_count=400, **fields):
    rng = np.random.default_rng(0)
    targets = rng.choice(len(shares), row_count, p=shares)
    numbers = (rng.normal(size=(row_count, 3)) + np.eye(3)[targets]).astype(np.float32)
    features = Features(numbers, np.empty((row_count, 0), np.int32))
    return Fold(0, features, targets, features, class_names=class_names, **fields), Schema(3, (), len(shares))


def node(target, *positional, **arguments):
    return {"_target_": target, **arguments} | ({"_args_": list(positional)} if positional else {})


SCALER, LOGISTIC = node("sklearn.preprocessing.MinMaxScaler"), node("sklearn.linear_model.LogisticRegression")
ESTIMATORS = {
    "xgboost_classifier": (3, node("xgboost.XGBClassifier", n_estimators=5, n_jobs=1, random_state=1)),
    "xgboost_regressor": (0, node("xgboost.XGBRegressor", n_estimators=5, n_jobs=1, random_state=1)),
    "make_pipeline": (
        3,
        node("sklearn.pipeline.make_pipeline", SCALER, node("sklearn.decomposition.PCA", 3), LOGISTIC),
    ),
    "pipeline": (0, node("sklearn.pipeline.Pipeline", steps=[["scale", SCALER], ["fit", node("sklearn.svm.SVR")]])),
    "stacking": (2, node("sklearn.ensemble.StackingClassifier", estimators=[["linear", LOGISTIC]], cv=2)),
    "lightgbm": (2, node("lightgbm.LGBMClassifier", n_estimators=5, verbose=-1, n_jobs=1, random_state=1)),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_predicts_what_its_plain_call_does(name):
    class_count, config = ESTIMATORS[name]
    folds = random_folds(class_count)
    fold, schema = replace(folds[0].visible, class_names=("ash", "elm", "yew")[:class_count]), folds.schema
    arguments = {key: value for key, value in config.items() if key != "_target_"}
    predictions = predict(config["_target_"], arguments, fold, schema)
    train, valid = (side.one_hot(schema) for side in (fold.train, fold.valid))
    if class_count:
        np.testing.assert_allclose(predictions, make(config).fit(train, fold.targets).predict_proba(valid), atol=1e-6)
    else:
        expected = make(config).fit(train, fold.values).predict(valid)
        np.testing.assert_allclose(folds[0].encoder.unstandardise(predictions[:, 0]), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("class_names", "key", "index"),
    [(("1", "2", "3"), 1, 0), (("-1", "0", "1"), -1, 0), (("10", "9", "x"), 9, 1), (("maybe", "no", "yes"), True, 2)],
)
def test_class_weight_is_keyed_by_the_users_labels_also_inside_a_pipeline(class_names, key, index):
    fold, schema = create_fold(class_names, [0.2, 0.4, 0.4])
    arguments = {"_args_": [node(LOGISTIC["_target_"], class_weight={key: 20})]}
    reference = make(LOGISTIC).set_params(class_weight={index: 20}).fit(fold.train.numbers, fold.targets)
    predictions = predict("sklearn.pipeline.make_pipeline", arguments, fold, schema)
    np.testing.assert_allclose(predictions, reference.predict_proba(fold.train.numbers), atol=2e-3)


def test_a_pipeline_passes_row_weights_to_its_last_step():
    weights = np.random.default_rng(1).uniform(0, 2, 400).astype(np.float32) ** 3
    fold, schema = create_fold(("a", "b"), [0.5, 0.5], weights=weights)
    expected = (
        make(LOGISTIC).fit(fold.train.one_hot(schema), fold.targets, weights).predict_proba(fold.train.one_hot(schema))
    )
    np.testing.assert_allclose(
        predict("sklearn.pipeline.make_pipeline", {"_args_": [LOGISTIC]}, fold, schema), expected
    )


def test_any_parameter_can_name_a_label():
    fold, schema = create_fold(("ash", "elm", "yew"), [0.4, 0.2, 0.4])
    predictions = predict("sklearn.dummy.DummyClassifier", {"strategy": "constant", "constant": "elm"}, fold, schema)
    assert (predictions[:, 1] == 1).all()


def test_a_class_that_the_training_rows_lack_leaves_no_gap_in_the_codes():
    fold, schema = create_fold(("0", "1", "2"), [0.5, 0, 0.5])
    predictions = predict("xgboost.XGBClassifier", {"n_estimators": 9, "n_jobs": 1}, fold, schema)
    np.testing.assert_allclose(predictions[:, 1], 1 / 401)
    assert (predictions.argmax(axis=1) == fold.targets).mean() > 0.8


@pytest.mark.parametrize("shares", [[0.94, 0.06], [0.5, 0.495, 0.005]])
def test_calibration_keeps_the_classifiers_own_predictions_also_with_a_rare_class(shares):
    fold, schema = create_fold(("a", "b", "c")[: len(shares)], shares)
    reference = SVC(kernel="linear", class_weight="balanced", break_ties=True)
    predictions = predict("sklearn.svm.SVC", {"kernel": "linear", "class_weight": "balanced"}, fold, schema)
    expected = clone(reference).fit(fold.train.one_hot(schema), fold.targets).predict(fold.train.one_hot(schema))
    assert np.array_equal(predictions.argmax(axis=1), expected)
    # As confident as it is right.
    assert predictions.max(axis=1).mean() == pytest.approx((expected == fold.targets).mean(), abs=0.08)


@pytest.mark.parametrize("is_time_ordered", [False, True])
def test_calibration_splits_follow_groups_and_time(is_time_ordered):
    blocks = np.random.default_rng(1).integers(20, size=400)
    fold, schema = create_fold(("a", "b"), [0.5, 0.5], blocks=blocks, is_time_ordered=is_time_ordered)
    fold.train.numbers[:, 0] = blocks
    OwnEstimator("sklearn.Recording").fit(OwnEstimator.hyperparameters(), fold, Context(schema))
    splits = list(split_for_calibration(fold.targets, blocks, is_time_ordered))
    assert [seen.tolist() for seen, _ in Recording.calls[1:]] == [blocks[train].tolist() for train, _ in splits]
    assert len(splits) == 3
    for train, valid in splits:
        assert set(blocks[train]).isdisjoint(blocks[valid])
        assert not is_time_ordered or blocks[train].max() < blocks[valid].min()


@pytest.mark.parametrize(
    ("target", "arguments", "expected"),
    [
        (LOGISTIC["_target_"], {"class_weight": {0: 1, 1: 5}}, "the key 0"),
        ("sklearn.WithLambda", {}, "skops"),
        (
            "sklearn.model_selection.FixedThresholdClassifier",
            {"estimator": LOGISTIC, "threshold": 0.1},
            "final.threshold",
        ),
        (
            "sklearn.pipeline.make_pipeline",
            {"_args_": [node("sklearn.compose.ColumnTransformer", [["some", "passthrough", [0, 2]]]), LOGISTIC]},
            "selects columns",
        ),
    ],
)
def test_what_would_fail_or_mislead_later_is_named_at_once(target, arguments, expected):
    family = OwnEstimator(target)
    assert expected in family.check_trainable(
        family.hyperparameters(**flatten(arguments)), lambda: create_fold(("1", "2"), [0.5, 0.5])
    )


def test_a_vectorizer_gets_its_column_and_a_classifier_its_labels_and_times(sweeps, tmp_path):
    table = houses()
    notes = [f"{'lovely' if sold == 'yes' else 'damp'} house" for sold in table["sold"].to_pylist()]
    path = save(
        table.append_column("notes", [notes]).append_column("week", pa.array(np.arange(300) // 5)), tmp_path / "t.csv"
    )
    transform = "data.transform=sklearn.feature_extraction.text.TfidfVectorizer", "data.transform_columns=[notes]"
    model = "~model", "model.svm._target_=sklearn.svm.LinearSVC", "model.svm.space.class_weight={yes:2}"
    sweeps(
        "run",
        *predicting(path, "sold"),
        "data.time=week",
        *transform,
        *model,
        "final.allow_columns=[notes]",
        "--final",
        "--out",
        "run",
    )
    assert summary(tmp_path / "run")["test"]["metrics"]["accuracy"] == 1
