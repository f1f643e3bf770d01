"""Test loss after equal time, beside FLAML and AutoGluon, on the same train and test files.

    python benchmarks/against_automl.py PEER.py TABLES --peer-python VENV/bin/python --results results.jsonl

PEER.py splits the tables and runs the peers. TABLES has them, with a datasets.json. What is in the results file is
not run again, so a pass can be stopped and continued. A tool can be `sweeps` with overrides: 'sweeps search=random'.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def output_of(*command: object) -> str:
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return finished.stdout


def run_ours(split: Path, seconds: int, overrides: list[str]) -> dict[str, Any]:
    target, run = json.loads((split / "about.json").read_text())["target"], split / "run"
    data = f"data.path={split}/train.csv", f"data.test_path={split}/test.csv", f"data.target={target}"
    budget = f"search.seconds={seconds}", f"seal.ledger={split}/ledger"
    began = time.perf_counter()
    output_of(sys.executable, "-m", "sweeps", "run", *data, *budget, *overrides, "--final", "--out", run)
    took, summary = time.perf_counter() - began, json.loads((run / "summary.json").read_text())
    loss = summary["test"]["metrics"].get("rmse", summary["test"]["loss"])
    return {"test_loss": loss, "seconds": round(took, 1), "family": summary["chosen"]["family"]}


def measure(given: argparse.Namespace, table: str, tool: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as split:
        output_of(given.peer_python, given.peer, "split", given.tables / table, split, f"--seed={given.seed}")
        if tool.startswith("sweeps"):
            return run_ours(Path(split), given.seconds, tool.split()[1:])
        printed = output_of(given.peer_python, given.peer, tool, split, f"--seconds={given.seconds}")
        return dict(json.loads(printed.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--tools", nargs="+", default=["sweeps", "flaml", "autogluon"])
    parser.add_argument("--only", nargs="+", help="parts of the tables' names")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    listed = json.loads((given.tables / "datasets.json").read_text())
    tables = [each["file"] for each in listed if not each["group_column"] and not each["time_column"]]
    given.results.touch()
    known = {tuple(entry["key"]): entry for entry in map(json.loads, given.results.read_text().splitlines())}
    losses: dict[str, list[float]] = {tool: [] for tool in given.tools}
    for table in (name for name in tables if any(part in name for part in given.only or [""])):
        for tool in given.tools:
            if (key := (table, tool, given.seed, given.seconds)) not in known:
                known[key] = measure(given, table, tool) | {"key": key}
                with given.results.open("a") as results:
                    print(json.dumps(known[key]), file=results)
            entry = known[key]
            losses[tool].append(entry["test_loss"])
            print(
                f"{table:26}{entry['test_loss']:10.5g}{entry['seconds']:6.0f} s  {tool}  {entry.get('family', '')}",
                flush=True,
            )
    first, *others = given.tools
    for other in others:
        ratios = [ours / theirs for ours, theirs in zip(losses[first], losses[other], strict=True)]
        mean = math.exp(statistics.fmean(map(math.log, ratios)))
        print(f"{first} against {other}: lower on {sum(r < 1 for r in ratios)} of {len(ratios)}, mean ratio {mean:.3f}")


if __name__ == "__main__":
    main()
