"""The development rows' splits into training and validation rows, kept small however many there are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..records import Array

Split = tuple[Array, Array]  # training rows, of which some may come several times, and validation rows


@dataclass(frozen=True, eq=False)
class Splits:
    """A *round* is a set of folds in which no row validates twice: all k of a k-fold, or one random split."""

    fold_of_row: Array  # [rounds, rows]: where the row validates, or -1
    copies: Array  # [rounds, rows]: how often the row is trained on, in the round's folds where it does not validate
    round_of_fold: Array
    # For cv=rotating: each training row's rotating fold. Else empty.
    rotation: Array

    @classmethod
    def of_partitions(cls, parts: Sequence[Array]) -> "Splits":
        """Each of `parts` numbers the rows' folds from 0."""
        count = int(parts[0].max()) + 1
        folds = np.stack([part + number * count for number, part in enumerate(parts)]).astype(np.int32)
        return cls(folds, np.ones(folds.shape, np.uint8), np.arange(len(parts)).repeat(count), np.arange(0))

    @classmethod
    def of_pairs(cls, pairs: Iterable[Split], rows: int) -> "Splits":
        folds, copies = [], []
        for number, (train, valid) in enumerate(pairs):
            folds.append(np.full(rows, -1, np.int32))
            folds[-1][valid] = number
            copies.append(np.bincount(train, minlength=rows).astype(np.uint8))
        return cls(np.stack(folds), np.stack(copies), np.arange(len(folds)), np.arange(0))

    def __len__(self) -> int:
        return len(self.round_of_fold)

    def __getitem__(self, fold: int) -> Split:
        in_round = self.round_of_fold[fold]
        validates = self.fold_of_row[in_round] == fold
        return np.arange(len(validates)).repeat(self.copies[in_round] * ~validates), np.flatnonzero(validates)

    @cached_property
    def validation(self) -> tuple[Array, Array]:
        """The validation rows of all folds, end to end, and the fold of each."""
        rounds, rows = np.nonzero(self.fold_of_row >= 0)
        order = np.argsort(self.fold_of_row[rounds, rows], kind="stable")
        return rows[order], self.fold_of_row[rounds, rows][order]

    @cached_property
    def valid_sizes(self) -> Array:
        return np.bincount(self.fold_of_row[self.fold_of_row >= 0], minlength=len(self))

    @property
    def valid_to_train(self) -> float:
        """A fold's validation rows for each of its distinct training rows, on average."""
        trained = (self.copies > 0).sum(axis=1)[self.round_of_fold].sum()
        return float(self.valid_sizes.sum() / (trained - np.sum((self.fold_of_row >= 0) & (self.copies > 0))))

    def only_fold(self) -> Array | None:
        """Where each row validates, or -1. None if some row does so in several folds."""
        return None if (self.fold_of_row >= 0).sum(axis=0).max() > 1 else np.asarray(self.fold_of_row.max(axis=0))

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Splits":
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})


class FinalSplits(Splits):
    """For the final fit, which no validation row scores. So such a row may be a training row too."""

    def __getitem__(self, fold: int) -> Split:
        rows = np.arange(self.copies.shape[1])
        return rows.repeat(self.copies[fold]), rows[self.fold_of_row[fold] == fold]
