"""Seeded tables, and what a run stored about them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from sweeps.family import Schema
from sweeps.prepare.columns import Typed
from sweeps.prepare.folds import Folds, Truth
from sweeps.prepare.splits import Splits

TOY = ["--config-dir", str(Path(__file__).parent / "conf"), "model=toy"]


def houses(rows=300, seed=0):
    """Numbers with gaps and a category; `price` is a value, `sold` two classes and `grade` three."""
    rng = np.random.default_rng(seed)
    area, age, noise = rng.normal(100, 30, rows), rng.uniform(0, 80, rows), rng.normal(size=rows)
    town = rng.choice(["Aachen", "Bonn", "Celle"], rows)
    worth = (area - 100) / 30 - (age - 40) / 40 + (town == "Bonn") + 0.3 * noise
    return pa.table(
        {
            "area": area.round(3),
            "age": pa.array(age.round(3), mask=rng.random(rows) < 0.05),
            "town": town,
            "garden": rng.uniform(0, 900, rows).round(2),
            "price": (300_000 + 50_000 * worth).round(),
            "sold": np.where(worth > 0.5, "yes", "no"),
            "grade": np.digitize(worth, [-0.3, 0.9]),
        }
    )


def save(table, path):
    (pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)
    return path


def predicting(path, target="price"):
    others = ",".join(name for name in ("price", "sold", "grade") if name != target)
    return [f"data.path={path}", f"data.target={target}", f"data.drop=[{others}]"]


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def summary(run):
    return json.loads((run / "summary.json").read_text())


def rows(run, name):
    return pq.read_table(run / f"{name}.parquet").to_pylist()


def sealed(run):
    return [row["row"] for row in rows(run, "splits") if row["sealed"]]


def journal(run, kind):
    pages = sorted((run / "journal").glob("*.json"))
    return [event for page in pages for event in json.loads(page.read_text())["events"] if event["kind"] == kind]


def random_folds(classes=0, count=103, folds=3, seed=0, weights=None):
    """Folds of unequal size, with five numbers and one category."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(5, count))
    signal = numbers[0] - numbers[1] + 0.3 * rng.normal(size=count)
    targets = (signal.argsort().argsort() * classes // count) if classes else 10 * signal + 50
    category = pa.array(rng.choice(["a", "b", "c"], count), pa.large_string()).dictionary_encode()
    splits = Splits.of_partitions([np.arange(count) % folds])
    return Folds(Typed(numbers, [category]), Truth(targets, weights), Schema(5, (3,), classes), splits)
