"""Counts what the ledger makes of edited tables, of truly new rows and of unrelated tables.

Run as: python tests/count_seal_edits.py [--chains N] [--rows N] [CSV ...]
"""

import tempfile
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from support.edits import LedgerClient, apply_random_edits, make_customers, make_noise
from sweeps.config.compose import compose
from sweeps.errors import SealError


def is_refused(client, frame):
    try:
        client.split(frame, record=False)
    except SealError:
        return True
    return False


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--chains", type=int, default=100, help="for each table")
    parser.add_argument("--rows", type=int, default=3000, help="at most, of each table")
    parser.add_argument("--seed", type=int, default=0)
    arguments, settings = parser.parse_args(), compose([]).settings
    tables = {"customers": make_customers(900, arguments.seed), "noise": make_noise(450, arguments.seed)}
    tables |= {
        path.stem: pd.read_csv(path, sep=None, engine="python", na_values="?", encoding_errors="replace")
        for path in arguments.paths
    }
    tables = {
        name: table.sample(min(len(table), arguments.rows), random_state=0).sort_index()
        for name, table in tables.items()
    }
    totals = Counter()
    for name, table in tables.items():
        counts, rng = Counter(), np.random.default_rng(arguments.seed)
        for split_name, ordered in (("file order", table), ("random", table.sample(frac=1, random_state=rng))):
            known, new_rows = ordered[: len(table) * 2 // 3], ordered[len(table) * 2 // 3 :]
            with tempfile.TemporaryDirectory() as directory:
                client = LedgerClient(directory, settings)
                first = client.split(known)
                client.open_seal(first)
                for index in range(arguments.chains // 2):
                    edited, edits = apply_random_edits(
                        known,
                        new_rows,
                        np.random.default_rng([arguments.seed, index, sum(map(ord, name + split_name))]),
                    )
                    counts[outcome := client.classify_edit(known, first, edited)] += 1
                    if outcome == "leaked":
                        print(f"  leaked: {name}, {split_name}, chain {index}: {edits}", flush=True)
                forms = {"alone": new_rows, "appended": ordered, "window": ordered[len(table) // 3 :]}
                for form, frame in forms.items():
                    counts[f"new {form}"] += 1
                    counts[f"new {form} refused"] += is_refused(client, frame)
                for other, frame in tables.items() if split_name == "random" else ():
                    if other != name:
                        counts["unrelated pairs"] += 1
                        if is_refused(client, frame):
                            counts["unrelated refused"] += 1
                            print(f"  confused: {name} and {other}", flush=True)
        print(name, {key: count for key, count in (+counts).items() if "refused" in key or " " not in key}, flush=True)
        totals += counts
    print("total", dict(totals))


if __name__ == "__main__":
    main()
