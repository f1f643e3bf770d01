"""The real planner on many simulated workers, replaying the curves and costs of a recorded run.

    sweeps run data=breast_cancer experiment=plain_mlp asha.min_epochs=81 --out runs/curves
    python benchmarks/scaling.py runs/curves

With the first rung at the last epoch nothing is pruned, so every curve is whole. A simulated trial takes the curves
and the cost of a recorded trial of its shape, its losses scaled by a seeded factor near 1 so that no two are equal.
"""

import argparse
import heapq
from collections import defaultdict
from itertools import count

import numpy as np

from sweeps.config.families import load_families
from sweeps.config.settings import Settings
from sweeps.records import Array, Outcome, Pack, Placement, Segment, Trial
from sweeps.search.planner import Planner
from sweeps.store.journal import Journal
from sweeps.store.run import MANIFEST, RunFolder


class Recording:
    def __init__(self, run: RunFolder, slowdown: float) -> None:
        self.settings = run.settings()
        self.families = load_families(self.settings)
        events = list(Journal(run / "journal").read())
        self.folds = run.read_json(MANIFEST)["cv"]["splits"]
        recorded = Planner(self.settings, self.families, self.folds, events).curves
        self._curves: defaultdict[object, list[Array]] = defaultdict(list)
        for curves in recorded.values():
            if curves.epochs == self.settings.asha.max_epochs:
                self._curves[self._shape(curves.trial)].append(np.array(curves.valid_loss))
        seconds: defaultdict[object, float] = defaultdict(float)
        for pack in (event for event in events if isinstance(event, Placement)):
            seconds[self._shape(recorded[pack.trials[0]].trial)] += pack.ended - pack.began
        self._cost = {shape: slowdown * seconds[shape] / np.size(curves) for shape, curves in self._curves.items()}

    def _shape(self, trial: Trial) -> object:
        family = self.families[trial.family].family
        return family.pack_key(family.hyperparameters(**trial.params))

    def train(self, pack: Pack) -> Outcome:
        shape, outcome = self._shape(pack.trials[0]), Outcome(capacity=80)
        seconds_an_epoch = self._cost[shape] * len(pack.members)
        stop = min(pack.stop, pack.start + int(pack.seconds / seconds_an_epoch) + 1)
        for trial in pack.trials:
            rng = np.random.default_rng(trial.number)
            curves = self._curves[shape][rng.integers(len(self._curves[shape]))] * rng.normal(1, 0.02)
            for fold in pack.folds:
                losses = curves[fold, pack.start : stop].tolist()
                outcome.segments.append(Segment(trial.number, fold, pack.start, losses, losses))
                outcome.states[trial.number, fold] = {}
        outcome.seconds = seconds_an_epoch * (stop - pack.start)
        return outcome


def simulate(recording: Recording, settings: Settings, workers: int, handover: float) -> tuple[float, float]:
    """The share of the time that the workers trained, and the epochs. The driver takes `handover` s for each pack."""
    running: list[tuple[float, int, Pack, Outcome]] = []
    clock, busy, order = 0.0, 0.0, count()
    planner = Planner(settings, recording.families, recording.folds, clock=lambda: clock)
    while not planner.finished:
        while len(running) < workers and (pack := planner.next_pack(planner.searches, workers)):
            outcome = recording.train(pack)
            clock, busy = clock + handover, busy + outcome.seconds
            heapq.heappush(running, (clock + outcome.seconds, next(order), pack, outcome))
        ended, _, pack, outcome = heapq.heappop(running)
        clock = max(clock, ended)
        planner.record(pack, outcome)
        planner.events.clear()
    return busy / (clock * workers), sum(curves.fold_epochs for curves in planner.curves.values()) / recording.folds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--workers", type=int, nargs="+", default=[8, 64, 512])
    parser.add_argument("--trials-a-worker", type=int, default=100)
    parser.add_argument("--slowdown", type=float, default=100, help="how much more an epoch costs than it did")
    parser.add_argument("--handover", type=float, default=0.01, help="the driver's seconds for each pack")
    given = parser.parse_args()
    recording = Recording(RunFolder.open(given.run), given.slowdown)
    for workers in given.workers:
        trials = given.trials_a_worker * workers
        settings = recording.settings.changed("asha", min_epochs=1).changed(
            "search", trials=trials, deterministic=False
        )
        _, alone = simulate(recording, settings, 1, given.handover)
        for deterministic in (False, True):
            busy, epochs = simulate(
                recording, settings.changed("search", deterministic=deterministic), workers, given.handover
            )
            print(
                f"{workers:4} workers, {trials:6} trials, deterministic={deterministic!s:5}: "
                f"{busy:.0%} busy, {epochs / alone:.2f}x one worker's epochs",
                flush=True,
            )


if __name__ == "__main__":
    main()
