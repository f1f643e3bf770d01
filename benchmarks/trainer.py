"""Model-steps a second of the trainer, beside a plain PyTorch loop that trains one model at a time.

    python benchmarks/trainer.py [--device cuda] [--families mlp resnet tabm cnn own] [--tables small medium wide]

It needs torch, NumPy and pydantic, and neither Ray nor Hydra nor an install. The plain loop is a skilled user's: data
on the device, no DataLoader, fused AdamW, nothing that waits for the device. On a CPU both sides get one thread.
"""

import argparse
import importlib
import sys
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

sys.path.insert(0, str(Path(__file__).parents[1]))

from sweeps.family import Context, Features, Fold, Schema
from sweeps.train.device import prepare_torch
from sweeps.train.network import NetworkFamily, NetworkHyperparameters

FOLDS = 5


class Table(NamedTuple):
    rows: int  # that a fold trains on
    columns: int
    classes: int
    batch: int


TABLES = {"small": Table(364, 30, 2, 64), "medium": Table(13_210, 13, 0, 256), "wide": Table(3200, 784, 10, 256)}
PLAIN = {"width": 64, "bins": 0, "schedule": "constant"}


class Own(NetworkFamily[NetworkHyperparameters]):
    """Layers that the trainer has no stand-ins for."""

    hyperparameters = NetworkHyperparameters

    def build(self, params: NetworkHyperparameters, schema: Schema) -> nn.Module:
        hidden = nn.Linear(schema.numbers, 32), nn.BatchNorm1d(32), nn.GELU()
        return nn.Sequential(*hidden, nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, schema.outputs))


def family_named(name: str) -> NetworkFamily[Any]:
    kinds = {"mlp": "MLP", "resnet": "ResNet", "tabm": "TabM", "cnn": "CNN"}
    return Own() if name == "own" else getattr(importlib.import_module(f"models.{name}"), kinds[name])()


def random_fold(table: Table, number: int) -> Fold:
    rng = np.random.default_rng(number)
    rows = Features(
        rng.normal(size=(table.rows, table.columns)).astype(np.float32), np.empty((table.rows, 0), np.int32)
    )
    targets = rng.integers(table.classes, size=table.rows) if table.classes else rows.numbers[:, 0].copy()
    return Fold(number, rows, targets, rows.take(slice(32)))


def plain_epoch(module: nn.Module, fold: Fold, table: Table, device: str) -> Callable[[], object]:
    module = module.to(device)
    optimiser = torch.optim.AdamW(module.parameters(), fused=True)
    x, y = (torch.tensor(side, device=device) for side in (fold.train.numbers, fold.targets))

    def epoch() -> None:
        for rows in torch.randperm(len(x), device=device).split(table.batch):
            optimiser.zero_grad()
            outputs = module(x[rows])
            outputs = outputs.mean(1) if outputs.dim() == 3 else outputs
            loss = nn.functional.cross_entropy if table.classes else nn.functional.mse_loss
            loss(outputs.squeeze(1), y[rows]).backward()
            optimiser.step()

    return epoch


def epochs_a_second(epoch: Callable[[], object], device: str, seconds: float) -> float:
    began, count = time.perf_counter(), 0
    while not count or time.perf_counter() - began < seconds:
        epoch()
        count += 1
    if device == "cuda":
        torch.cuda.synchronize()
    return count / (time.perf_counter() - began)


def compare(
    name: str, table: Table, most_trials: int, device: str, seconds: float, plain: bool
) -> tuple[int, float, float]:
    """The members of a pack, and the model-steps a second of both sides: medians of turns."""
    side = int(table.columns**0.5)
    schema = Schema(table.columns, (), table.classes, (side, side) if name == "cnn" else ())
    family, context = family_named(name), Context(schema, device=device, deterministic=True)
    shape = {key: value for key, value in PLAIN.items() if plain and key in family.hyperparameters.model_fields}
    params = family.hyperparameters(batch_size=table.batch, **shape)
    capacity = family.capacity(params, context)
    trials = min(most_trials, max(1, capacity // FOLDS))
    folds = [random_fold(table, n) for n in range(min(FOLDS, capacity))]
    pack = family.start([params] * trials, folds, context, 0, None)
    sides = pack.advance, plain_epoch(family.build(params, schema), folds[0], table, device)
    turns = [[epochs_a_second(epoch, device, each) for epoch in sides] for each in [0] * 6 + [seconds / 6] * 3]
    batched, alone = np.median(turns[6:], axis=0) * -(-table.rows // table.batch)
    return trials * len(folds), batched * trials * len(folds), alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--families", nargs="+", default=["mlp", "resnet", "tabm", "cnn", "own"])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--trials", nargs="+", type=int, default=[200], help="in a pack, if so many fit")
    parser.add_argument("--seconds", type=float, default=2, help="for each family and table")
    parser.add_argument("--defaults", action="store_true", help="with embeddings and averaging, not 64 plain units")
    given = parser.parse_args()
    prepare_torch(gpu_share=given.device == "cuda")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name() if given.device == 'cuda' else 'One CPU thread'}, torch {torch.__version__}")
    for table, name, trials in product(given.tables, given.families, given.trials):
        if name != "cnn" or table == "wide":
            members, batched, alone = compare(
                name, TABLES[table], trials, given.device, given.seconds, not given.defaults
            )
            rates = f"{batched:9,.0f} against {alone:6,.0f} a second"
            print(f"{table:7}{name:7}{members:5} members {rates}: {batched / alone:.1f}x", flush=True)


if __name__ == "__main__":
    main()
