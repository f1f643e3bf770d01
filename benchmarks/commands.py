"""Whole-process time of each command, and how a sweep's time and memory grow with its trials.

    python benchmarks/commands.py [small] [large] [families] [predict] [trials]

small: the smallest sweep beside starting Ray and importing torch, and the other commands on its run.
large: the same on 200,000 rows.
families: a short sweep of each family, on a small and a larger table.
predict: a million rows, beside reading their file with PyArrow and applying the same network with bare torch.
trials: 1,000 and 10,000 trials with each sampler, and how busy the workers were; and the larger run's report.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from preparing import write_table

from sweeps.store.folder import Folder
from sweeps.store.journal import Journal

# Ray's usual start, but for its questions to the clouds' metadata services.
BARE_START = """
from types import SimpleNamespace
from sweeps.cluster import embedded
embedded._without_agents, embedded._preloaded = lambda start: start, list
with embedded.embedded_ray(SimpleNamespace(cpus=1, gpus=0), []):
    import torch
"""
FROM_PYTHON = """
import sys, pandas, sweeps
sweeps.run(pandas.read_csv("table.csv", engine="pyarrow"), "y", sys.argv[1:])
"""
BARE_PREDICT = """
import numpy as np, pyarrow as pa, pyarrow.csv, torch
from torch import nn
table = pyarrow.csv.read_csv("large.csv")
x = np.column_stack([c.to_numpy().astype("f4") for c in table.columns if not pa.types.is_string(c.type)])
net = nn.Sequential(nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1))
with torch.no_grad():
    torch.cat([net(rows) for rows in torch.from_numpy(x).split(4096)])
"""


def measured(*arguments: str) -> tuple[float, float]:
    """A Python process's seconds, and the most memory of its own in GB."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - began, peak / 1e9


def sweeps(line: str) -> tuple[float, float]:
    return measured("-m", "sweeps", *line.split())


def each_command(rows: int, rounds: int) -> None:
    write_table(Path("table.csv"), rows)
    data, times = "data.path=table.csv data.target=y", dict[str, list[float]]()
    for n in range(rounds):
        least = "model=mlp search.trials=1 asha.max_epochs=1"
        times.setdefault("Ray and torch", []).append(measured("-c", BARE_START)[0])
        for line in (
            f"run {data} seal.ledger=ledger{n} {least} --out {n}",
            f"explore {data} seal.ledger=ledger{n}",
            *(f"{command} {n}" for command in ("show", "resume", "report", "final")),
            f"predict {n} table.csv --out out.csv",
        ):
            times.setdefault(line.split()[0], []).append(sweeps(line)[0])
        times.setdefault("sweeps.run", []).append(measured("-c", FROM_PYTHON, f"seal.ledger=own{n}", *least.split())[0])
    for name, seconds in times.items():
        print(f"{name:14}{statistics.median(seconds):5.1f} s", flush=True)


def small() -> None:
    each_command(200, rounds=3)


def large() -> None:
    each_command(200_000, rounds=1)


def families() -> None:
    for rows in (500, 10_000):
        write_table(Path("table.csv"), rows)
        for family in ("linear", "tree", "forest", "gbdt", "mlp", "resnet", "tabm"):
            data = f"data.path=table.csv data.target=y seal.ledger=ledger{rows}"
            seconds = sweeps(f"run {data} model={family} experiment=quick search.trials=20 --out {family}{rows}")[0]
            print(f"{family:7}{rows:7,} rows {seconds:6.1f} s", flush=True)


def busy_share(run: str) -> float:
    """Of the workers' time between the first pack's start and the last one's end."""
    packs = Journal(Folder(run) / "journal").placements()
    span = max(pack.ended for pack in packs) - min(pack.began for pack in packs)
    return sum(pack.ended - pack.began for pack in packs) / span / len(os.sched_getaffinity(0))


def predict() -> None:
    write_table(Path("few.csv"), 2000)
    write_table(Path("large.csv"), 1_000_000)
    one = "model=mlp model.mlp.space.bins=0 search.trials=1 asha.max_epochs=1 final.model=refit"
    sweeps(f"run data.path=few.csv data.target=y seal.ledger=ledger {one} --final --out run")
    turns = [(sweeps("predict run large.csv --out out.parquet")[0], measured("-c", BARE_PREDICT)[0]) for _ in range(3)]
    ours, bare = map(statistics.median, zip(*turns, strict=True))
    print(f"predict {ours:.1f} s against {bare:.1f} s: {ours / bare:.2f}x", flush=True)


def trials() -> None:
    for sampler in ("random", "tpe"):
        line = f"run data=breast_cancer experiment=plain_mlp asha.max_epochs=9 search={sampler}"
        (few, _), (many, peak) = (sweeps(f"{line} search.trials={n} --out {sampler}{n}") for n in (1000, 10_000))
        busy = " and ".join(f"{busy_share(f'{sampler}{n}'):.0%}" for n in (1000, 10_000))
        print(f"{sampler:7}{few:6.1f} s and {many:6.1f} s: {many / few:.1f}x, driver {peak:.2f} GB, busy {busy}")
    seconds, size = sweeps("report random10000")[0], Path("random10000/report.html").stat().st_size
    print(f"report of 10,000 trials: {seconds:.1f} s, {size / 1e6:.1f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (small, large, families, predict, trials)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            parts[name]()


if __name__ == "__main__":
    main()
