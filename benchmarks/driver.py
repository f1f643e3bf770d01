"""How many packs a second the driver can hand out and record, on a real Ray: python benchmarks/driver.py

Every trial is a pack of its own and costs nothing to train. The workers share this machine's cores with the driver,
so the rate at which the driver alone would saturate is worked out from its own CPU time.
"""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.api.run import create
from sweeps.cluster.workers import Workers
from sweeps.config.compose import compose
from sweeps.family import Context, Family, Features, Fold, Hyperparameters, Schema
from sweeps.records import Array, Placement, State
from sweeps.store.journal import Journal


class Guess(Hyperparameters):
    value: float = 0.0


class Constant(Family[Guess]):
    hyperparameters = Guess
    epochs = 1

    def pack_key(self, params: Guess) -> float:
        return params.value

    def capacity(self, params: Guess, context: Context) -> int:
        return 5

    def start(self, trials: Sequence[Guess], folds: Sequence[Fold], context: Context, epoch: int, states: Any) -> Any:
        self._value, self._folds = trials[0].value, folds
        return self

    def advance(self) -> Array:
        return np.zeros((1, len(self._folds)))

    def predict(self, *saved: Guess | Schema | State | Features) -> Any:
        return [np.full((1, len(fold.valid), 1), self._value) for fold in self._folds]

    def model(self, trial: int, fold: int) -> State:
        return {}


def main() -> None:
    family = ["~model", "model.free._target_=driver.Constant", "model.free.space.value=interval(0,1)"]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as held:
        workers = Workers(held, print)
        for trials in (50, 3000):  # the first starts the workers
            composed = compose(["data=diabetes", *family, f"search.trials={trials}", "cluster.cpus=0.5"])
            search = create(composed, str(Path(scratch, str(trials))), held)
            began, cpu = time.perf_counter(), time.process_time()
            search.finish(workers)
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        packs = sum(isinstance(event, Placement) for event in Journal(search.run / "journal").read())
    print(f"{packs} packs at {packs / seconds:.0f} a second; {1000 * cpu / packs:.1f} ms of the driver's CPU each")
    print(f"the driver saturates at {packs / cpu:.0f} packs a second")


if __name__ == "__main__":
    main()
