"""search.seconds, on a simulated clock."""

import math
from collections import Counter

import pytest

from support.planning import FOLDS, results
from support.tables import TOY, predicting, rows, summary
from sweeps.config.compose import compose
from sweeps.evaluate.choice import Contest
from sweeps.records import Outcome, Segment
from sweeps.search.planner import Planner
from sweeps.search.timetable import Budget

FIT_SECONDS = 5


def timed(seconds, losses, epoch_seconds=0.05, journal=()):
    """Two workers. Returns the planner, the time at which the search ended, and what each family got."""
    config = compose(
        [f"model=[{','.join(losses)}]", "search=random", f"search.seconds={seconds}", "asha.patience=null"], TOY[1]
    )
    now, running, spent = 0.0, [], Counter()
    planner = Planner(
        config.settings,
        config.families,
        FOLDS,
        journal,
        clock=lambda: now,
        budget=lambda left: Budget(left, left, lambda *_: FIT_SECONDS),
    )
    while planner.demand(losses):
        while len(running) < 2 and (pack := planner.next_pack(losses, 2)):
            each = epoch_seconds * len(pack.members)
            epochs = range(pack.start + 1, min(pack.stop, pack.start + 1 + int(pack.seconds / each)) + 1)
            outcome = Outcome(states={member: {} for member in pack.members}, seconds=each * len(epochs), capacity=6)
            for trial, fold in pack.members:
                curve = [losses[pack.family](epoch) + 0.001 * ((trial * 7 + fold * trial) % 5) for epoch in epochs]
                outcome.segments.append(Segment(trial, fold, pack.start, curve, curve))
            running.append((now + outcome.seconds, pack, outcome))
        if running:
            now, pack, outcome = running.pop(min(range(len(running)), key=lambda place: running[place][0]))
            spent[pack.family] += outcome.seconds
            planner.record(pack, outcome)
    planner.close()
    return planner, now, spent


def test_every_family_is_tried_and_then_time_goes_to_those_that_can_win():
    losses = {
        "toy": lambda epoch: 1 + 1 / epoch,
        "mlp": lambda epoch: 3 + 1 / epoch,
        "resnet": lambda epoch: 0.5 + 30 / epoch,
    }
    planner, ended, spent = timed(200, losses)
    assert ended + FIT_SECONDS == pytest.approx(200, rel=0.03)
    assert 0.02 < spent["mlp"] / spent.total() < 0.08
    assert spent["resnet"] > 2 * spent["toy"]
    assert Contest.of(planner.curves.values()).winner.trial.family == "resnet"


def test_a_trial_that_outlasts_the_time_is_chosen_where_it_stands_and_can_go_on_later():
    losses = {"toy": lambda epoch: 1 / epoch}
    planner, ended, _ = timed(30, losses, epoch_seconds=0.3)
    winner = Contest.of(planner.curves.values()).winner
    assert (planner.finished, 10 < winner.epochs < 81, ended < 27) == (True, True, True)

    again, ended, _ = timed(30, losses, journal=planner.events)
    assert (results(again), ended) == (results(planner), 0)
    longer, ended, _ = timed(200, losses, epoch_seconds=0.3, journal=planner.events)
    assert ended == pytest.approx(170 - FIT_SECONDS, rel=0.03)
    assert Contest.of(longer.curves.values()).winner.epochs == 81


def test_too_little_time_still_gives_a_choice_and_only_diverging_trials_still_end():
    assert Contest.of(timed(0.01, {"toy": lambda epoch: 1.0})[0].curves.values()).winner
    assert timed(10, {"toy": lambda epoch: math.nan})[0].finished


def test_a_timed_command_chooses_a_trial_that_it_had_to_cut_short_and_tells_what_each_family_got(
    sweeps, table, tmp_path
):
    slow = "model.toy.space.epoch_seconds=0.2", "asha.max_epochs=5000", "asha.patience=null", "model=[toy,tree]"
    printed = sweeps("run", *predicting(table), *TOY, *slow, "search.seconds=5", "--final", "--out", "run").out
    result = summary(tmp_path / "run")
    assert result["chosen"]["loss_corrected"] < result["baseline"]["loss_mean"]
    assert result["families"]["toy"]["epochs"] < 100
    assert result["trials"] == len(rows(tmp_path / "run", "trials"))
    assert (result["costs"]["toy"]["size"], result["costs"]["toy"]["seconds"] > 0, "µs" in printed) == (4, True, True)
    assert "rules out" in sweeps("run", "search.seconds=5", "search.deterministic=true", status=2).err
