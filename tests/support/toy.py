"""A family as a user would write it: numpy only, quick, and able to misbehave on request."""

import os
import sys
import time
from types import SimpleNamespace

import numpy as np

from sweeps.family import Family, Hyperparameters


class ToyHyperparameters(Hyperparameters):
    lr: float = 0.1
    shape: int = 0
    epoch_seconds: float = 0.0
    trouble: str = "none"
    # The most members that fit in the pretended device.
    memory: int = 1000


class Toy(Family):
    """Least squares by gradient descent."""

    hyperparameters = ToyHyperparameters

    def pack_key(self, params):
        return params.shape

    def capacity(self, params, context):
        return 20

    def start(self, trials, folds, context, epoch, states):
        return Descent(trials, folds, context.schema, epoch, states)

    def predict(self, params, schema, model, features):
        return (features.numbers * model["weights"]).sum(axis=1, keepdims=True)


class ToyOnGpu(Toy):
    uses_gpu = True


def raise_cuda_error():
    raise RuntimeError("CUDA error: device-side assert triggered")


def break_cuda_context():
    """Simulates what tests/train/test_device.py checks on a GPU: every later trial of this process fails too."""
    cuda = SimpleNamespace(is_initialized=lambda: True, synchronize=raise_cuda_error)
    sys.modules["torch"] = SimpleNamespace(cuda=cuda, is_broken=True)


class Descent:
    def __init__(self, trials, folds, schema, epoch, states):
        if len(trials) * len(folds) > min(trial.memory for trial in trials):
            raise MemoryError
        self.trials, self.folds, self.epoch = trials, folds, epoch
        self.weights = np.zeros((len(trials), len(folds), schema.numbers))
        if states:
            self.weights[:] = [[state["weights"] for state in row] for row in states]

    def advance(self):
        self.epoch += 1
        time.sleep(self.trials[0].epoch_seconds)
        losses = np.zeros(self.weights.shape[:2])
        for row, column in np.ndindex(losses.shape):
            trial, fold, weights = self.trials[row], self.folds[column], self.weights[row, column]
            self.misbehave(trial.trouble, weights)
            errors = (fold.train.numbers * weights).sum(axis=1) - fold.targets
            weights -= trial.lr * (fold.train.numbers * errors[:, None]).mean(axis=0)
            losses[row, column] = np.mean(errors**2)
        return losses

    def misbehave(self, trouble, weights):
        if trouble == "raise":
            raise ValueError("the user's own mistake")
        if trouble == "crash":
            os._exit(1)
        if trouble == "cuda_assert":
            break_cuda_context()
        if getattr(sys.modules.get("torch"), "is_broken", False):
            raise_cuda_error()
        if trouble == "hang":
            time.sleep(3600)
        if trouble == "diverge" and self.epoch == 2:
            weights[:] = np.nan

    def predict(self):
        return [
            (fold.valid.numbers * self.weights[:, column, None]).sum(axis=2, keepdims=True)
            for column, fold in enumerate(self.folds)
        ]

    def state(self, trial, fold):
        return {"weights": self.weights[trial, fold].copy()}

    model = state
