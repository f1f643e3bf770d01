import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.planning import FOLDS, drive, planner_for, results
from support.tables import TOY
from sweeps.config.compose import compose
from sweeps.search.planner import Planner


def planner_with(*overrides):
    config = compose(["model=toy", "asha.min_epochs=1", "asha.max_epochs=9", *overrides], TOY[1])
    return Planner(config.settings, config.families, FOLDS, clock=lambda: 0)


def bowl(trial, fold, epoch):
    return abs(math.log10(trial.params["lr"]) + 2.2) + trial.params["shape"] + 1 / epoch


@settings(max_examples=12)
@given(st.sampled_from([None, 2]), st.integers(1, 6), st.integers(0, 99), st.integers(0, 60))
def test_deterministic_tpe_is_the_same_whatever_the_workers_and_the_crashes(patience, slots, seed, packs):
    alone, first = (planner_for(35, patience, search="tpe") for _ in range(2))
    drive(alone)
    drive(first, slots, seed, packs=packs)
    resumed = planner_for(35, patience, search="tpe", journal=first.events)
    drive(resumed, slots, seed)
    assert len(alone.curves) == 35
    assert results(resumed) == results(alone)


@pytest.mark.parametrize("deterministic", [True, False])
def test_tpe_closes_in_on_the_best_with_full_packs_and_many_workers(deterministic):
    later = {}
    for search in ("tpe", "random"):
        planner = planner_with(f"search={search}", "search.trials=90", f"search.deterministic={deterministic}")
        packs = drive(planner, slots=4, loss=bowl)
        later[search] = np.median([bowl(planner.curves[number].trial, 0, math.inf) for number in range(45, 90)])
        assert max(len(pack.trials) for pack in packs) >= 3
        assert len({json.dumps(curves.trial.params) for curves in planner.curves.values()}) == 90
    assert later["tpe"] < later["random"] / 2


def test_the_study_is_told_how_each_trial_stands():
    planner = planner_with("search=tpe", "search.trials=99", "search.deterministic=false")
    drive(planner, packs=30)
    for _ in range(2):
        planner.lose(pack := planner.next_pack(["toy"], 1000), "it crashed")
    search = planner.searches["toy"]
    search.curves[pack.trials[0].number].fail("it crashed")
    search.begin_wave(1)
    states = {
        "complete": "COMPLETE",
        "pruned": "PRUNED",
        "diverged": "PRUNED",
        "failed": "FAIL",
        "unfinished": "RUNNING",
    }
    assert {search.status(number) for number in search.curves} == states.keys()
    for told, (number, curves) in zip(search._sampler.study.trials, search.curves.items(), strict=True):
        assert (told.state.name, told.params["lr"]) == (states[search.status(number)], curves.trial.params["lr"])
        if search.status(number) == "pruned":
            assert told.intermediate_values == {curves.epochs: curves.best.score[0]}


@pytest.mark.parametrize("search", ["tpe", "random", "grid"])
def test_a_small_space_is_used_up_exactly_once(search):
    lr = "tag(log,interval(0.001,0.1))" if search == "grid" else "0.001,0.01,0.1"
    space = f"model.toy.space.lr={lr}", "model.toy.space.shape=range(0,5)", "model.toy.space.memory=50,60"
    planner = planner_with(
        f"search={search}", *space, "+model.toy.when.memory.shape=0", *["search.trials=50"] * (search != "grid")
    )
    drive(planner, slots=3, loss=bowl)
    expected = [
        (lr, shape, memory)
        for lr, shape in itertools.product([0.001, 0.01, 0.1], range(5))
        for memory in ([None] if shape else [50, 60])
    ]
    tried = [tuple(map(curves.trial.params.get, ("lr", "shape", "memory"))) for curves in planner.curves.values()]
    assert Counter(tried) == Counter(expected)
    assert "unfinished" not in map(planner.searches["toy"].status, planner.curves)
