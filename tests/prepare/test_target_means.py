"""Categories with more levels than get a one-hot input."""

import json
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from sweeps.family import Context, Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.encoder import Encoder
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.splits import Splits
from sweeps.train.inputs import Inputs, Layout
from sweeps_models.gbdt import GBDT
from sweeps_models.linear import Linear
from sweeps_models.tree import Tree

RNG = np.random.default_rng(0)
LEVELS, X, EFFECTS = RNG.integers(400, size=4000), RNG.normal(size=4000), RNG.normal(size=400)


def build_typed(levels):
    category = pa.array(levels.astype(str), pa.large_string()).dictionary_encode()
    return Typed(np.resize(X, len(levels))[None], [category])


def build_folds(targets, class_count=0, levels=LEVELS, weights=None, **options):
    schema = Schema(1, (min(10_000, int(levels.max()) + 1),), class_count, has_target_means=True)
    rows = np.arange(len(levels))
    splits = Splits.of_pairs([(rows[rows % 5 > 0], rows[::5])], len(rows))
    return Folds(build_typed(levels), Truth(targets, weights), schema, splits, **options)


def predict_validation_rows(family, folds, epochs=1, **params):
    learner = family.start([family.hyperparameters(**params)], [folds[0].visible], Context(folds.schema), 0, None)
    for _ in range(epochs):
        learner.advance()
    return folds[0].encoder.unstandardise(learner.predict()[0][0])


@pytest.mark.parametrize(("family", "epochs", "max_error"), [(Linear, 1, 0.02), (Tree, 1, 0.2), (GBDT, 60, 0.1)])
def test_every_level_keeps_its_effect(family, epochs, max_error):
    targets = EFFECTS[LEVELS] + 2 * X
    predictions = predict_validation_rows(family(), build_folds(targets), epochs)[:, 0]
    assert np.mean(np.square(predictions - targets[::5])) < max_error  # 0.65 if only 128 levels are known


@pytest.mark.parametrize("class_count", [2, 5, 24])
def test_every_level_keeps_its_class(class_count):
    targets = LEVELS % class_count
    folds = build_folds(targets, class_count)
    assert folds.schema.one_hot_width <= 1 + 128 + 16
    assert np.mean(predict_validation_rows(Linear(), folds).argmax(axis=1) == targets[::5]) > 0.98


def test_levels_without_a_code_keep_their_effect():
    levels = np.arange(12_001 * 5) % 12_001
    targets = np.sin(levels)
    valid = build_folds(targets, levels=levels)[0].visible.valid
    assert (valid.codes.min(), valid.codes.max()) == (-1, 9999)
    assert np.corrcoef(valid.target_means[:, 0], targets[::5])[0, 1] > 0.999


def test_validation_targets_reach_no_input():
    targets = EFFECTS[LEVELS]
    before, after = build_folds(targets), build_folds(np.where(np.arange(4000) % 5, targets, 99))
    assert before[0].encoder == after[0].encoder
    for side in ("train", "valid"):
        np.testing.assert_array_equal(*(getattr(f[0].visible, side).one_hot(f.schema) for f in (before, after)))


def test_training_rows_get_means_without_their_own_target_or_group():
    targets, group_ids = np.resize(X[::-1], 2000).repeat(2), np.arange(4000) // 2
    for options, min_correlation, max_correlation in [({"group_ids": group_ids}, -0.1, 0.1), ({}, 0.15, 1)]:
        fold = build_folds(targets, levels=LEVELS[:2000].repeat(2), **options)[0].visible
        has_no_input = fold.train.codes[:, 0] >= 128
        correlation = np.corrcoef(fold.train.target_means[has_no_input, 0], fold.targets[has_no_input])[0, 1]
        assert min_correlation < correlation < max_correlation


def test_rows_of_negligible_weight_do_not_move_the_means():
    is_wrong = np.arange(4000) % 2 == 0
    targets = np.where(is_wrong, -1, 1) * EFFECTS[LEVELS]
    valid = build_folds(targets, weights=np.where(is_wrong, 1e-6, 1))[0].visible.valid
    assert np.corrcoef(valid.target_means[:, 0], EFFECTS[LEVELS[::5]])[0, 1] > 0.95


def test_networks_and_stored_encoders_get_the_inputs_of_estimators():
    folds = build_folds(LEVELS % 3, 3)
    valid, schema = folds[0].visible.valid, folds.schema
    expected = valid.one_hot(schema)
    assert expected.shape[1] == schema.one_hot_width == Layout(schema).width == 1 + 128 + 3
    inputs = Inputs(valid, Layout(schema), torch.device("cpu"))
    np.testing.assert_array_equal(inputs.take(torch.arange(len(valid))), expected)
    stored = Encoder(**json.loads(json.dumps(asdict(folds[0].encoder))))
    np.testing.assert_array_equal(stored.features(build_typed(LEVELS), np.arange(4000)[::5]).one_hot(schema), expected)
    assert not stored.features(build_typed(np.array([-7])), np.arange(1)).target_means.any()
    assert replace(schema, has_target_means=False).one_hot_width == 1 + 128


def test_rotating_folds_carry_the_means():
    rows, schema = np.arange(4000), Schema(1, (400,), 0, has_target_means=True)
    splits = replace(Splits.of_pairs([(rows[:3000], rows[3000:])], 4000), rotation=rows[:3000] % 3)
    fold, _ = Folds(build_typed(LEVELS), Truth(EFFECTS[LEVELS]), schema, splits).rotated(1)
    assert fold.train.one_hot(schema).shape == fold.valid.one_hot(schema).shape == (2000, 130)
