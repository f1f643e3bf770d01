import math
from dataclasses import replace

import numpy as np
import pytest

from support.tables import random_folds
from support.toy import Toy
from sweeps.family import Context, Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.splits import Splits
from sweeps.records import Pack, Trial
from sweeps.train.packs import run_pack
from sweeps_models.mlp import MLP

FOLDS = random_folds()


def run(params, family=None, states=None, **pack):
    trials = tuple(Trial(number, "any", one) for number, one in enumerate(params))
    whole = replace(Pack(trials, (0, 1, 2), 0, 4), **pack)
    return run_pack(whole, family or Toy(), FOLDS, Context(FOLDS.schema), states or {})


def curves(outcome, trial):
    return sorted((s.fold, s.train_loss, s.valid_loss) for s in outcome.segments if s.trial == trial)


@pytest.mark.parametrize("trouble", ["raise", "diverge"])
def test_one_members_trouble_harms_no_other(trouble):
    outcome = run([{"lr": 0.1}, {"trouble": trouble}, {"lr": 0.3}])
    calm = run([{"lr": 0.1}, {}, {"lr": 0.3}])
    assert [curves(outcome, trial) for trial in (0, 2)] == [curves(calm, trial) for trial in (0, 2)]
    assert {trial for trial, _ in outcome.states} == {0, 2}
    if trouble == "raise":
        assert [failure.trial for failure in outcome.failures] == [1]
        assert "the user's own mistake" in outcome.failures[0].error
    else:
        assert [len(valid) for _, _, valid in curves(outcome, 1)] == [2, 2, 2]


def test_a_network_that_blows_up_leaves_its_neighbours_curves_untouched():
    steady = {"optimizer": "sgd", "lr": 0.01, "batch_size": 16, "width": 16}
    outcome = run([steady, steady | {"lr": 1e12}], MLP())
    assert not math.isfinite(curves(outcome, 1)[0][2][-1])
    assert curves(outcome, 0) == curves(run([steady], MLP()), 0)


@pytest.mark.parametrize("memory", [7, 2, 1])
def test_a_pack_that_runs_out_of_memory_is_split_down_to_single_folds(memory):
    params = [{"lr": lr} for lr in (0.1, 0.2, 0.3, 0.4)]
    tight, roomy = run([one | {"memory": memory} for one in params]), run(params)
    assert tight.failures == []
    assert tight.capacity <= memory
    assert [curves(tight, trial) for trial in range(4)] == [curves(roomy, trial) for trial in range(4)]


def test_a_single_member_that_does_not_fit_has_failed():
    assert "MemoryError" in run([{"memory": 0}]).failures[0].error


def test_a_trial_ends_when_its_validation_loss_has_stopped_improving():
    outcome = run([{"lr": 0.0}, {"lr": 0.05}], stop=10, patience=3)
    assert [len(curves(outcome, trial)[0][2]) for trial in (0, 1)] == [4, 10]


def test_a_pack_that_is_out_of_time_hands_back_state_to_go_on_from():
    first = run([{}], seconds=0, keep="nothing")
    rest = run([{}], states=first.states, start=1)
    joined = [(fold, a + c, b + d) for (fold, a, b), (_, c, d) in zip(curves(first, 0), curves(rest, 0), strict=True)]
    assert [segment.stop for segment in first.segments] == [1, 1, 1]
    assert joined == curves(run([{}]), 0)


def test_losses_are_in_the_targets_own_units():
    _, train, valid = curves(run([{"lr": 0.0}], stop=1), 0)[0]
    targets = FOLDS.truth.targets
    train_rows, valid_rows = targets[np.arange(103) % 3 != 0], targets[::3]
    assert train == pytest.approx([train_rows.var()], rel=1e-5)
    assert valid == pytest.approx([np.mean((valid_rows - train_rows.mean()) ** 2)])


def test_a_rotating_model_rests_another_fold_each_epoch_and_never_trains_on_the_holdout():
    rows, trained = np.arange(40), []

    class Spy(Toy):
        def start(self, trials, folds, *others):
            trained.append(set(np.round(folds[0].targets * rows[:30].std() + rows[:30].mean()).astype(int)))
            return super().start(trials, folds, *others)

    splits = replace(Splits.of_pairs([(rows[:30], rows[30:])], 40), rotation=rows[:30] % 3)
    folds = Folds(Typed(rows[None] / 1, []), Truth(rows / 1), Schema(1, (), 0), splits)
    pack = Pack((Trial(0, "toy", {"lr": 0.0}),), (0,), 0, 4)
    (segment,) = run_pack(pack, Spy(), folds, Context(folds.schema), {}).segments
    assert trained == [{row for row in range(30) if row % 3 != resting} for resting in (0, 1, 2, 0)]
    errors = np.square(rows - rows[:30].mean())
    assert segment.valid_loss == pytest.approx([errors[30:].mean()] * 4)
    assert segment.others["rotating_loss"] == pytest.approx([errors[resting:30:3].mean() for resting in (0, 1, 2, 0)])
