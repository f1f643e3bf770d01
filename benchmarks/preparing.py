"""Reading, sealing and encoding a large CSV file, beside PyArrow's bare read and scikit-learn's encoders.

    python benchmarks/preparing.py --rows 100000 1000000 [OVERRIDE ...]

The table has 40 columns of floats, 4 of whole numbers, 5 of categories and a target. Each side runs in a process of its
own, on the same folds. Imports are not timed, and their memory is not counted.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    columns = {
        f"x{n}": pa.array(rng.normal(size=rows).round(6), mask=rng.random(rows) < 0.02 * (n < 5)) for n in range(40)
    }
    columns |= {f"n{n}": pa.array(rng.integers(10 ** (n + 1), size=rows)) for n in range(4)}
    columns |= {
        f"c{n}": pa.array([f"level {k}" for k in range(3 + 6 * n)]).take(rng.integers(3 + 6 * n, size=rows))
        for n in range(5)
    }
    a, b, c = (columns[f"x{n}"].to_numpy() for n in (5, 6, 7))
    target = a + b * c + np.sin(2 * b) + rng.normal(size=rows)
    pyarrow.csv.write_csv(pa.table(columns | {"y": target.round(4)}), path)


def ours(path: Path, overrides: list[str]) -> tuple[float, float]:
    import pandas  # noqa: F401
    import sklearn.model_selection  # noqa: F401

    from sweeps.api.run import create
    from sweeps.config.compose import compose

    composed = compose([f"data.path={path}", "data.target=y", f"seal.ledger={path.parent}/ledger", *overrides])
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    with ExitStack() as held:
        create(composed, f"{path.parent}/run", held).development.folds()
    return time.perf_counter() - began, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def bare(path: Path) -> tuple[float, float]:
    import pandas  # noqa: F401
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder, StandardScaler

    from sweeps.prepare.splits import Splits
    from sweeps.store.folder import Folder

    arrays = Folder(f"{path.parent}/run/data").read_arrays("folds.safetensors")[0]
    splits, began = Splits.from_arrays(arrays), time.perf_counter()
    table = pyarrow.csv.read_csv(path)
    frame = table.drop_columns("y").to_pandas()
    categories = [name for name in frame if name.startswith("c")]
    for fold in range(len(splits)):
        train, valid = (frame.iloc[arrays["rows"][rows]] for rows in splits[fold])
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        encoder = make_column_transformer((OrdinalEncoder(), categories), remainder=numbers)
        encoder.fit_transform(train), encoder.transform(valid)
    return time.perf_counter() - began, table.nbytes


def alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    given = parser.parse_args()
    for rows in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            alone(write_table, path := Path(folder, "table.csv"), rows)
            (seconds, peak), (bare_seconds, size) = alone(ours, path, given.overrides), alone(bare, path)
        print(
            f"{rows:>10,} rows: {seconds:.2f} s against {bare_seconds:.2f} s ({seconds / bare_seconds:.2f}x), "
            f"at most {peak / 1e6:,.0f} MB for a table of {size / 1e6:,.0f} MB ({peak / size:.1f}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
