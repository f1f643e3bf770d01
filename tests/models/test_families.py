"""What every packaged family must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from sweeps.config import groups
from sweeps.config.compose import compose
from sweeps.family import Context, Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.splits import Splits
from sweeps.records import Pack, Trial
from sweeps.store.folder import Folder
from sweeps.train.packs import run_pack

ROWS = 600
each_family = pytest.mark.parametrize("name", groups.options("model", groups.config_folders(None)))
tabular = pytest.mark.parametrize("name", ["mlp", "resnet", "tabm", "gbdt"])


@cache
def family_of(name):
    searched = compose([f"model={name}"]).families[name]
    smaller = {"forest": {"n_estimators": 20}, "tree": {"min_samples_leaf": 20}}.get(name, {})
    return searched.family, searched.space.default() | smaller


def folds_for(name, classes, flipped=False):
    """The target follows from a row's brightness. If `flipped`, half say the opposite and weigh next to nothing."""
    rng = np.random.default_rng(0)
    signal, is_false = rng.normal(size=ROWS), flipped & (rng.random(ROWS) < 0.5)
    numbers, said = signal + 0.3 * rng.normal(size=(16, ROWS)), np.where(is_false, -signal, signal)
    targets = said.argsort().argsort() * classes // ROWS if classes else 10 * said + 50
    towns = (
        []
        if name == "cnn"
        else [pa.array(rng.integers(40, size=ROWS).astype(str), pa.large_string()).dictionary_encode()]
    )
    schema = Schema(16, (), classes, (4, 4)) if name == "cnn" else Schema(16, (40,), classes)
    truth = Truth(targets, np.where(is_false, 1e-6, 1) if flipped else None)
    return Folds(Typed(numbers, towns), truth, schema, Splits.of_partitions([np.arange(ROWS) % 3]))


def train(name, folds, numbers=(0,), start=0, stop=None, states=None, others=(), **options):
    family, params = family_of(name)
    stop, keep = stop or family.epochs or (30 if name == "gbdt" else 12), options.pop("keep", "state")
    trials = tuple(Trial(number, name, params | own) for number, own in enumerate([options, *others]))
    outcome = run_pack(Pack(trials, numbers, start, stop, keep), family, folds, Context(folds.schema), states or {})
    assert not outcome.failures, outcome.failures[0].error
    return outcome


@each_family
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_default_learns_from_weighted_rows_and_its_saved_model_predicts_each_row_alone(name, classes, tmp_path):
    folds, (family, params) = folds_for(name, classes, flipped=classes != 2), family_of(name)
    outcome = train(name, folds)
    (segment,), predicted = outcome.segments, outcome.predicted[-1]
    assert min(segment.valid_loss) < 0.7 * (np.log(classes) if classes else 100)
    assert min(segment.size, segment.row_seconds, segment.seconds) > 0

    (model,) = train(name, folds, stop=predicted.epoch, keep="model").states.values()
    Folder(str(tmp_path)).write_arrays("model", model, {})
    model, valid = Folder(str(tmp_path)).read_arrays("model")[0], folds[0].visible.valid
    together, alone = (
        family.predict(family.hyperparameters(**params), folds.schema, model, rows)
        for rows in (valid, valid.take(slice(77, 78)))
    )
    np.testing.assert_allclose(folds[0].encoder.unstandardise(together), predicted.values, rtol=1e-4, atol=1e-4)
    assert np.array_equal(alone[0], together[77])


@each_family
def test_a_curve_depends_on_neither_pack_nor_pause(name):
    folds, (family, _) = folds_for(name, 3), family_of(name)
    stop, pause = (1, 1) if family.epochs else (27, 17) if name == "gbdt" else (3, 2)
    (alone,) = train(name, folds, (1,), stop=stop).segments
    others = [{"lr": 0.02, "dropout": 0.3}] if family.uses_gpu else [{}]
    outcomes = [train(name, folds, (0, 1, 2), stop=pause, others=others)]
    outcomes += [train(name, folds, (1, 2), pause, stop, outcomes[0].states)] if pause < stop else []
    curve = [
        loss for each in outcomes for one in each.segments if (one.trial, one.fold) == (0, 1) for loss in one.valid_loss
    ]
    assert curve == pytest.approx(alone.valid_loss, rel=1e-6)


@pytest.mark.parametrize("name", ["mlp", "resnet", "tabm", "cnn"])
def test_the_networks_are_batched(name):
    folds, (family, params) = folds_for(name, 3), family_of(name)
    learner = family.start([family.hyperparameters(**params)], [folds[0].visible], Context(folds.schema), 0, None)
    assert learner.describe_path() == "batched"


@tabular
def test_a_column_of_many_levels_is_learned_beyond_those_that_fit_one_hot(name):
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(400, size=9000), rng.normal(size=400)
    typed = Typed(rng.normal(size=(1, 9000)), [pa.array(levels.astype(str), pa.large_string()).dictionary_encode()])
    folds = Folds(typed, Truth(effects[levels]), Schema(1, (400,), 0), Splits.of_partitions([np.arange(9000) % 5]))
    assert train(name, folds, stop=60 if name == "gbdt" else 3).segments[0].valid_loss[-1] < 0.2


def test_numeric_embeddings_find_a_jagged_relation():
    x = np.random.default_rng(0).uniform(size=3000)
    folds = Folds(
        Typed(x[None], []), Truth(np.sin(25 * x)), Schema(1, (), 0), Splits.of_partitions([np.arange(3000) % 3])
    )
    embedded, plain = (train("mlp", folds, stop=5, bins=bins).segments[0].valid_loss[-1] for bins in (16, 0))
    assert embedded < plain / 5


def test_the_schedule_gives_a_high_learning_rate_a_steady_early_signal():
    folds = folds_for("mlp", 0)
    annealed, constant = (
        train("mlp", folds, (0, 1, 2), stop=4, lr=0.01, batch_size=32, bins=0, schedule=schedule).segments
        for schedule in ("annealed", "constant")
    )
    assert np.mean([each.valid_loss[1:] for each in annealed]) < 0.7 * np.mean(
        [each.valid_loss[1:] for each in constant]
    )


def test_boosted_trees_keep_their_rows_where_a_networks_rotate():
    rows, x = np.arange(400), np.random.default_rng(0).normal(size=400)
    rotating = replace(Splits.of_pairs([(rows[:300], rows[300:])], 400), rotation=rows[:300] % 3)
    folds = Folds(Typed(x[None], []), Truth(x), Schema(1, (), 0), rotating)
    first = train("gbdt", folds, stop=17)
    (segment,) = train("gbdt", folds, start=17, stop=40, states=first.states).segments
    assert max(segment.valid_loss[-1], segment.others["rotating_loss"][-1]) < 0.1
