"""Each complete trial's predictions, at its best epoch, for the validation rows of every fold."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from ..prepare.development import Development
from ..prepare.target import Target
from ..records import Array
from ..store.run import OUT_OF_FOLD, RunFolder


def output_columns(target: Target) -> list[str]:
    return [f"proba_{name}" for name in target.classes] or ["prediction"]


class OutOfFold:
    def __init__(self, run: RunFolder, development: Development) -> None:
        self._folder, self._development = run / OUT_OF_FOLD, development
        self._rows, self.folds = development.splits.validation
        self._columns = output_columns(development.target)
        self.targets, self.blocks = development.truth.targets[self._rows], development.blocks[self._rows]

    @cached_property
    def weights(self) -> Array:
        """Such that a mean over all rows is the mean over the folds."""
        truth, splits = self._development.truth, self._development.splits
        weights = np.ones(len(self._rows)) if truth.weights is None else truth.weights[self._rows]
        return weights if splits.valid_sizes.max() == 1 else weights / np.bincount(self.folds, weights)[self.folds]

    @cached_property
    def fold_fraction(self) -> float:
        """A fold's mean share of the distinct validation rows."""
        return float(self._development.splits.valid_sizes.mean() / np.count_nonzero(np.bincount(self._rows)))

    def write(self, trial: int, predictions: Array) -> None:
        places = {
            "trial": np.full(len(self._rows), trial),
            "fold": self.folds,
            "row": self._development.rows[self._rows],
        }
        columns = dict(zip(self._columns, predictions.T, strict=True))
        self._folder.write_table(f"{trial}.parquet", pa.table(places | columns))

    def read(self, trial: int) -> Array:
        table = self._folder.read_table(f"{trial}.parquet")
        return np.column_stack([table[name].to_numpy() for name in self._columns])

    def trials(self) -> set[int]:
        return {int(number) for name in self._folder.names() if (number := name.removesuffix(".parquet")).isdigit()}
