"""The real planner against made-up curves, with workers that finish in any order, stop early and vanish."""

import math
import random
import statistics
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.planning import FOLDS, drive, planner_for, results, train, wavy
from support.tables import TOY
from sweeps.config.compose import compose
from sweeps.evaluate.choice import Contest
from sweeps.evaluate.standings import trials_table
from sweeps.records import Best, Segment
from sweeps.search.asha import rung_epochs
from sweeps.search.planner import Planner


def successive_halving(planner, patience):
    """Each trial's status, worked out rung by rung with none of the planner's code."""
    status, alive = {}, list(planner.curves)
    for rung in (1, 3, 9, 27):
        scores = {}
        for number in alive:
            best, best_epoch = math.inf, 0
            for epoch in range(1, rung + 1):
                mean = statistics.fmean(wavy(planner.curves[number].trial, fold, epoch) for fold in range(FOLDS))
                if math.isnan(mean):
                    status[number], best = "diverged", math.inf
                    break
                if mean < best:
                    best, best_epoch = mean, epoch
                if epoch == 27 or (patience and epoch - best_epoch >= patience):
                    status[number] = "complete"
                    break
            scores[number] = best
        top = sorted(alive, key=lambda number: (scores[number], number))[: max(1, len(alive) // 3)]
        alive = [number for number in alive if number == 0 or (number in top and math.isfinite(scores[number]))]
    return {number: status.get(number, "pruned") for number in planner.curves}


sizes, slot_counts, seeds = st.sampled_from([1, 2, 10, 40, 90]), st.integers(1, 20), st.integers(0, 10**6)
patiences = st.sampled_from([None, 2, 5])


@given(sizes, patiences, slot_counts, seeds)
def test_the_deterministic_search_is_successive_halving_whatever_the_workers_do(trials, patience, slots, seed):
    planner = planner_for(trials, patience)
    drive(planner, slots, seed)
    assert {row["trial"]: row["status"] for row in trials_table(planner).to_pylist()} == successive_halving(
        planner, patience
    )
    assert len(planner.curves) == trials
    assert not planner.held


@given(sizes, patiences, slot_counts, seeds, st.integers(0, 40))
def test_a_replayed_journal_ends_as_if_nothing_had_happened(trials, patience, slots, seed, packs):
    undisturbed, first = planner_for(trials, patience), planner_for(trials, patience)
    drive(undisturbed)
    drive(first, slots, seed, packs=packs)
    second = planner_for(trials, patience, journal=first.events + first.events)
    assert results(second) == results(first)
    drive(second, slots, seed + 1)
    assert results(second) == results(undisturbed)


@given(sizes, patiences, slot_counts, seeds, st.integers(0, 40))
def test_the_asynchronous_search_ends_with_every_trial_judged_and_the_best_third_promoted(
    trials, patience, slots, seed, packs
):
    first = planner_for(trials, patience, False)
    drive(first, slots, seed, packs=packs)
    planner = planner_for(trials, patience, False, journal=first.events)
    drive(planner, slots, seed)
    search = planner.searches["toy"]
    assert len(planner.curves) == trials
    assert "unfinished" not in map(search.status, planner.curves)
    ranked = sorted(planner.curves, key=lambda number: (planner.curves[number].score_at(0), number))
    assert all(planner.curves[n].epochs >= 3 or planner.curves[n].ending for n in ranked[: max(1, trials // 3)])


def test_the_asynchronous_search_never_waits_for_a_rung_to_fill():
    planner, rng = planner_for(90, None, False), random.Random(0)
    stuck = [planner.next_pack(["toy"], 20) for _ in range(3)]
    while pack := planner.next_pack(["toy"], 20):
        planner.record(pack, train(pack, wavy, rng))
    assert all(planner.curves[trial.number].epochs == 0 for pack in stuck for trial in pack.trials)
    assert any(curves.epochs == 27 for curves in planner.curves.values())


def test_promoted_trials_are_regrouped_into_packs_of_one_shape():
    packs = drive(planner_for(90), loss=lambda trial, fold, epoch: trial.params["lr"] + 1 / epoch)
    assert all(len({trial.params["shape"] for trial in pack.trials}) == 1 for pack in packs)
    assert max(len(pack.trials) for pack in packs if pack.start) >= 5


def test_a_last_trials_folds_are_spread_over_idle_workers():
    planner = planner_for(1)
    assert [planner.next_pack(["toy"], 3).folds for _ in range(3)] == [(0,), (1,), (2,)]


def test_a_fast_learner_cannot_knock_out_a_slow_one_and_defaults_are_never_pruned():
    def loss(trial, fold, epoch):
        handicap = 5 * (trial.number < 2) + trial.number / 1000
        return handicap + (1 if trial.family == "toy" else 10 / epoch)

    planner = planner_for(27, models="[toy,mlp]")
    first = [planner.next_pack(planner.searches, 2) for _ in range(2)]
    assert [[trial.number for trial in pack.trials] for pack in first] == [[0], [1]]
    assert first[1].trials[0].params["lr"] == 4e-3
    for pack in first:
        planner.lose(pack, None)
    drive(planner, loss=loss)
    for search in planner.searches.values():
        assert Counter(curves.epochs for curves in search.curves.values()) == {1: 17, 3: 6, 9: 2, 27: 2}
    assert [planner.curves[number].ending for number in (0, 1)] == ["complete", "complete"]
    assert Contest.of(planner.curves.values()).winner.trial.family == "mlp"


def test_a_score_is_the_mean_at_the_one_best_epoch_with_the_sample_deviation_there():
    by_fold = [[5, 1, 3], [2, 6, 3], [8, 5, 4.5]]
    planner = planner_for(1)
    drive(planner, loss=lambda trial, fold, epoch: by_fold[fold][epoch - 1] if epoch <= 3 else 9)
    (row,) = trials_table(planner).to_pylist()
    assert (row["best_epoch"], row["fold_losses"], row["loss_mean"]) == (3, [3, 3, 4.5], 3.5)
    assert row["loss_std"] == pytest.approx(0.75**0.5)
    assert planner.curves[0].best == Best((3.5, 3.5), 3, planner.curves[0].epochs)


def test_a_trial_that_lacks_a_fold_cannot_be_chosen():
    trial = planner_for(1).events[0]
    planner = planner_for(1, journal=[trial, *(Segment(0, fold, 0, [0.0] * 27, [0.0] * 27) for fold in (0, 1))])
    assert Contest.of(planner.curves.values()).winner is None
    assert planner.next_pack(["toy"], 1).folds == (2,)


def test_a_larger_budget_keeps_the_earlier_trials():
    small, straight = planner_for(10), planner_for(40)
    drive(small)
    larger = planner_for(40, journal=small.events)
    drive(larger)
    assert [c.trial for c in larger.curves.values()] == [c.trial for c in straight.curves.values()]
    assert all(larger.curves[number].epochs >= curves.epochs for number, curves in small.curves.items())


def test_only_a_trial_that_takes_its_worker_down_alone_is_blamed():
    planner, rng = planner_for(20), random.Random(0)
    while pack := planner.next_pack(["toy"], 1):
        if any(trial.number == 7 for trial in pack.trials):
            planner.lose(pack, "WorkerDied")
        else:
            planner.record(pack, train(pack, lambda trial, fold, epoch: 1 / epoch, rng))
    assert [number for number, curves in planner.curves.items() if curves.error] == [7]


def test_a_space_with_few_points_ends_when_they_are_used_up():
    config = compose(["model=toy", "model.toy.space.lr=0.1,0.2,0.3"], TOY[1])
    planner = Planner(config.settings, config.families, FOLDS)
    drive(planner)
    assert sorted(tuple(c.trial.params.values()) for c in planner.curves.values()) == [
        (lr, shape) for lr in (0.1, 0.2, 0.3) for shape in (0, 1)
    ]


def test_rungs_end_at_the_budget():
    assert rung_epochs(1, 243, 3) == [1, 3, 9, 27, 81, 243]
    assert rung_epochs(3, 20, 3) == [3, 9, 20]
    assert rung_epochs(3, 1, 3) == [1]
