"""Whole-process time beside a hand-written Ray Tune sweep and a hand-written Optuna one.

    python benchmarks/against_peer.py PEER.py TABLES [small medium wide] [--seeds 5]

PEER.py is the hand-written sweep, and TABLES the folder with the tables below. For each seed the sides take turns, and
the peers are given our rows and folds. `sweeps` does equal work. `shortcut` searches the same space with less.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Work(NamedTuple):
    table: str
    target: str
    trials: int
    epochs: int
    batch: int


class Timing(NamedTuple):
    seconds: float
    epochs: float
    loss: float


WORKS = {
    "small": Work("breast_cancer.csv", "target", 1000, 81, 64),
    "medium": Work("california_housing.csv", "median_house_value", 200, 27, 256),
    "wide": Work("mnist_5k.csv", "label", 100, 27, 256),
}
PEERS = ("tune", "optuna")


def timed(*arguments: object) -> tuple[float, str]:
    began = time.perf_counter()
    finished = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return time.perf_counter() - began, finished.stdout


def time_ours(work: Work, tables: Path, run: Path, *overrides: str) -> Timing:
    data = f"data.path={tables / work.table}", f"data.target={work.target}", f"seal.ledger={run}-ledger"
    size = f"asha.max_epochs={work.epochs}", f"model.mlp.space.batch_size={work.batch}"
    seconds, printed = timed(sys.executable, "-m", "sweeps", "run", *data, *size, *overrides, "--json", "--out", run)
    summary = json.loads(printed)
    return Timing(seconds, summary["epochs_trained"], summary["chosen"]["loss_mean"])


def time_peer(work: Work, tables: Path, run: Path, python: str, peer: Path, engine: str, seed: int) -> Timing:
    flags = [f"--{name}={getattr(work, name)}" for name in ("trials", "epochs", "batch")]
    flags += ["--regression"] * (json.loads((run / "summary.json").read_text())["task"] == "regression")
    flags += [f"--seed={seed}", f"--splits={run}/splits.parquet"]
    seconds, printed = timed(python, peer, engine, tables / work.table, work.target, *flags)
    result = json.loads(printed.splitlines()[-1])
    return Timing(seconds, result["epochs_trained"], result["best_loss"])


def one_round(work: Work, given: argparse.Namespace, seed: int) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        run, equal = Path(scratch, "run"), ("experiment=plain_mlp", f"search.trials={work.trials}")
        timings = {"sweeps": time_ours(work, given.tables, run, *equal, f"seed={seed}")}
        timings |= {
            engine: time_peer(work, given.tables, run, given.peer_python, given.peer, engine, seed)
            for engine in given.engines
        }
        less = "experiment=shortcut_mlp", f"seed={seed}"
        return timings | {"shortcut": time_ours(work, given.tables, Path(scratch, "less"), *less)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=", ".join(WORKS))
    parser.add_argument("--engines", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peer-python", default=sys.executable, help="one without MLflow, which Tune would import")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    for name in given.works:
        rounds = []
        for seed in range(given.seeds):
            rounds.append(one_round(WORKS[name], given, seed))
            sides = (f"{side} {own.seconds:.1f} s, {own.loss:.4g}" for side, own in rounds[-1].items())
            print(f"{name}, seed {seed}:", "; ".join(sides), file=sys.stderr, flush=True)
        for side in rounds[0]:
            own = Timing(*map(statistics.median, zip(*(each[side] for each in rounds), strict=True)))
            ratios = [
                f"{statistics.median(each[peer].seconds / each[side].seconds for each in rounds):.1f}x {peer}"
                for peer in given.engines
                if side not in PEERS
            ]
            figures = f"{own.seconds:7.1f} s{own.epochs:7.0f} epochs   best loss {own.loss:<10.4g}"
            print(f"{name:7}{side:9}{figures} {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    main()
