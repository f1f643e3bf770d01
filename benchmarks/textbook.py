"""Leave-one-out errors of polynomials on the Auto data, beside those of An Introduction to Statistical Learning.

python benchmarks/textbook.py auto.csv
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

PUBLISHED = {1: 24.23, 2: 19.25, 3: 19.33, 4: 19.42, 5: 19.03}


def main(auto: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table, run = Path(scratch, "complete.csv"), Path(scratch, "run")
        cars = [car for car in csv.DictReader(auto.read_text().splitlines()) if car["horsepower"] not in ("", "?")]
        table.write_text("mpg,horsepower\n" + "".join(f"{car['mpg']},{car['horsepower']}\n" for car in cars))
        data = f"data.path={table}", "data.target=mpg", "seal.fraction=0", f"seal.ledger={scratch}/ledger", "cv=loo"
        space = (f"model.linear.space.{each}" for each in ("degree=range(1,6)", "penalty=l2", "strength=0"))
        command = [sys.executable, "-m", "sweeps", "run", *data, "model=linear", *space, "--out", str(run)]
        subprocess.run(command, check=True, capture_output=True)
        trials = pq.read_table(run / "trials.parquet").to_pylist()
    ours = {json.loads(trial["params"])["degree"]: trial["loss_mean"] for trial in trials}
    for degree, published in PUBLISHED.items():
        print(f"{len(cars)} cars, degree {degree}: {ours[degree]:.5f}, published {published}")
    sys.exit(any(round(ours[degree], 2) != published for degree, published in PUBLISHED.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
