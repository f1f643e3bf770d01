"""The planner, driven by made-up curves and workers."""

import math
import random
import zlib
from functools import cache

from support.tables import TOY
from sweeps.config.compose import compose
from sweeps.evaluate.standings import curves_table, trials_table
from sweeps.records import Outcome, Segment
from sweeps.search.planner import Planner

FOLDS = 3


@cache
def composed(trials, patience=None, deterministic=True, models="[toy]", search="random", screen="all"):
    overrides = [
        f"search.trials={trials}",
        f"search.deterministic={deterministic}",
        f"model={models}",
        f"search={search}",
        f"asha.folds={screen}",
    ]
    rungs = ["asha.min_epochs=1", "asha.max_epochs=27", f"asha.patience={patience or 'null'}"]
    return compose(overrides + rungs, TOY[1])


def planner_for(*arguments, journal=(), **options):
    config = composed(*arguments, **options)
    return Planner(config.settings, config.families, FOLDS, journal, clock=lambda: 0)


def wavy(trial, fold, epoch):
    def noise(*keys):
        return zlib.crc32(repr(keys).encode()) * 2654435761 % 2**32 / 2**32

    if noise("diverges", trial.number) < 0.05 and fold == 1 and epoch >= 1 + trial.number % 5:
        return math.nan
    return noise(trial.number) + 1 / epoch + 0.3 * noise(trial.number, fold, epoch)


def train(pack, loss, rng):
    outcome = Outcome(seconds=rng.random(), capacity=2 if rng.random() < 0.02 else 30)
    stop = rng.randint(pack.start + 1, pack.stop) if rng.random() < 0.2 else pack.stop
    for trial in pack.trials[: rng.randint(1, len(pack.trials)) if rng.random() < 0.2 else None]:
        best, curves, going = pack.best[trial.number], {fold: [] for fold in pack.folds}, True
        for epoch in range(pack.start + 1, stop + 1):
            losses = [loss(trial, fold, epoch) for fold in pack.folds]
            for fold, value in zip(pack.folds, losses, strict=True):
                curves[fold].append(value)
            best = best.after(epoch, losses, losses)
            stale = len(pack.folds) == (pack.screen or FOLDS) and best.is_stale(epoch, pack.patience)
            if stale or not all(map(math.isfinite, losses)):
                going = False
                break
        outcome.segments += [
            Segment(trial.number, fold, pack.start, c, c, screening=pack.screen > 0) for fold, c in curves.items()
        ]
        outcome.states |= {(trial.number, fold): {} for fold in pack.folds if going}
    return outcome


def drive(planner, slots=1, seed=0, loss=wavy, packs=math.inf):
    """Returns the packs that were recorded."""
    rng, running, recorded = random.Random(seed), [], []
    while not planner.finished and len(recorded) < packs:
        while len(running) < slots and (pack := planner.next_pack(planner.searches, slots)):
            assert not {member for other in running for member in other.members} & set(pack.members)
            assert all(planner.held.get(member, 0) == pack.start for member in pack.members)
            running.append(pack)
        pack = running.pop(rng.randrange(len(running)))
        if rng.random() < 0.05:
            planner.lose(pack, None)
            continue
        outcome = train(pack, loss, rng)
        for _ in range(rng.choice([1, 2])):
            planner.record(pack, outcome)
        recorded.append(pack)
        if rng.random() < 0.05 and planner.held:
            planner.fall_back(rng.choice(list(planner.held))[0], {})
    return recorded


def results(planner):
    return repr((trials_table(planner).to_pylist(), curves_table(planner).to_pylist()))
