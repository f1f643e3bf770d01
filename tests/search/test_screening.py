"""Judging the rungs on the first folds, with the real planner and made-up curves."""

import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.planning import FOLDS, drive, planner_for, results, train, wavy
from sweeps.evaluate.choice import Contest
from sweeps.evaluate.standings import curves_table, trials_table

sizes, slot_counts, seeds = st.sampled_from([1, 2, 10, 40, 170]), st.integers(1, 20), st.integers(0, 10**6)
patiences, screens = st.sampled_from([None, 2, 5]), st.sampled_from([1, 2])


def best_by(trial, folds, last, patience):
    best, best_epoch = math.inf, 0
    for epoch in range(1, last + 1):
        mean = statistics.fmean(wavy(trial, fold, epoch) for fold in range(folds))
        if math.isnan(mean):
            return math.inf
        if mean < best:
            best, best_epoch = mean, epoch
        if patience and epoch - best_epoch >= patience:
            break
    return best


@given(sizes, patiences, screens, slot_counts, seeds)
def test_those_that_pass_every_rung_on_the_first_folds_get_all_folds(trials, patience, screen, slots, seed):
    planner = planner_for(trials, patience, screen=screen)
    drive(planner, slots, seed)
    default, *alive = [curves.trial for curves in planner.curves.values()]
    for rung in (1, 3, 9, 27):
        ranked = sorted((best_by(trial, screen, rung, patience), trial.number, trial) for trial in alive)
        alive = [trial for score, _, trial in ranked[: max(1, len(ranked) // 3)] if score < math.inf]
    scores = {trial.number: best_by(trial, FOLDS, 27, patience) for trial in [default, *alive]}
    rows = trials_table(planner).to_pylist()
    assert {row["trial"] for row in rows if row["folds"] == FOLDS} == set(scores)
    with_a_mean = {row["trial"]: row["loss_mean"] for row in rows if row["loss_mean"] is not None}
    assert with_a_mean == {number: score for number, score in scores.items() if score < math.inf}
    assert {curves.trial.number for curves in Contest.of(planner.curves.values()).candidates} == set(with_a_mean)
    assert all(row["status"] in ("pruned", "diverged") for row in rows if row["trial"] not in with_a_mean)
    assert len(curves_table(planner)) == sum(row["epochs"] * row["folds"] for row in rows)
    assert not planner.held


@given(sizes, patiences, screens, slot_counts, seeds, st.integers(0, 80))
def test_a_replayed_screening_ends_as_if_nothing_had_happened(trials, patience, screen, slots, seed, packs):
    undisturbed, first = (planner_for(trials, patience, screen=screen) for _ in range(2))
    drive(undisturbed)
    drive(first, slots, seed, packs=packs)
    second = planner_for(trials, patience, screen=screen, journal=first.events + first.events)
    assert results(second) == results(first)
    drive(second, slots, seed + 1)
    assert results(second) == results(undisturbed)


@given(patiences, screens, st.sampled_from(["random", "tpe"]), slot_counts, seeds, st.integers(0, 80))
def test_an_asynchronous_screening_judges_every_trial(patience, screen, search, slots, seed, packs):
    options = {"screen": screen, "search": search}
    first = planner_for(21, patience, False, **options)
    drive(first, slots, seed, packs=packs)
    planner = planner_for(21, patience, False, journal=first.events, **options)
    drive(planner, slots, seed)
    rows = trials_table(planner).to_pylist()
    assert len(rows) == 21
    assert all(row["status"] != "unfinished" for row in rows)
    assert sum(row["folds"] == FOLDS for row in rows) >= 2
    assert all(row["folds"] == FOLDS for row in rows if row["status"] == "complete")


@pytest.mark.parametrize("in_screening", [True, False])
def test_a_trial_that_fails_in_or_after_its_screening_has_failed(in_screening):
    planner = planner_for(2, screen=1)
    while pack := planner.next_pack(["toy"], 1):
        if pack.screen and not in_screening:
            planner.record(pack, train(pack, lambda trial, fold, epoch: 1 / epoch, random.Random(0)))
        else:
            planner.lose(pack, "Died")
    assert [(row["status"], row["error"]) for row in trials_table(planner).to_pylist()] == [("failed", "Died")] * 2
    assert planner.finished
