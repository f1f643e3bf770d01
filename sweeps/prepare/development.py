"""The rows that a sweep may see, with all that was decided about them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..family import Fold, Schema
from ..records import Array
from .columns import Columns
from .estimator_files import from_bytes, to_bytes
from .folds import Folds, Truth
from .items import DatasetItems
from .splits import FinalSplits, Splits
from .target import Target

_SAMPLE_ROW_COUNT = 256


def _sample_rows(rows: Array) -> Array:
    if len(rows) <= _SAMPLE_ROW_COUNT:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROW_COUNT, replace=False))


@dataclass(frozen=True)
class Development:
    table: pa.Table
    columns: Columns
    target: Target
    splits: Splits
    rows: Array  # their places in the source
    blocks: Array  # rows that share one are resampled together
    metric: str = "loss"

    @property
    def schema(self) -> Schema:
        return self.columns.schema(len(self.target.classes))

    @cached_property
    def truth(self) -> Truth:
        target, table = self.target, self.table
        return Truth(target.read(table), target.weights(table), target.positive, self.metric, target.classes)

    def _is_time_ordered(self) -> bool:
        """Whether validation rows come from later blocks than training rows, as they do with data.time."""
        train, valid = self.splits[0]
        return len(valid) > 1 and bool(self.blocks[train].max() <= self.blocks[valid].min())

    def _encoded(self, splits: Splits) -> Folds:
        typed = self.columns.read(self.table, strict=True)[0]
        return Folds(
            typed, self.truth, self.schema, splits, self.columns.transform, self.blocks, self._is_time_ordered()
        )

    def folds(self) -> Folds:
        return self._encoded(self.splits)

    def try_transform(self) -> None:
        """So that a mistake in it, or in a dataset, is met before anything is recorded."""
        if self.columns.recipe:
            DatasetItems(self.columns.recipe, self.table).validate(self.table[self.target.column])
        if self.columns.transform and (
            fitted := self._encoded(Splits.of_pairs([self.splits[0]], len(self.table)))[0].transform
        ):
            from_bytes(to_bytes(fitted.transformer))

    def encode_sample(self) -> tuple[Fold, Schema]:
        """A small fold, for trying a user's model before the sweep starts."""
        train, valid = self.splits[0]
        # A transformer may need all rows, as for a minimum count of each word.
        train, valid = train if self.columns.transform else _sample_rows(train), _sample_rows(valid)
        rows = np.concatenate([train, valid])
        splits = Splits.of_pairs([(np.arange(len(train)), np.arange(len(train), len(rows)))], len(rows))
        folds = replace(self, table=self.table.take(rows), blocks=self.blocks[rows], splits=splits).folds()
        sample = folds[0].visible.take_training_rows(_sample_rows(np.arange(len(train))))
        features = [
            name for name in self.table.column_names if name not in (self.target.column, self.target.weight_column)
        ]
        return replace(sample, has_table_columns=list(self.columns.numeric) == features), folds.schema

    def encode_final_folds(self, model_count: int) -> Folds:
        """One fold of all rows, or those of the search. Their validation rows only check the saved model."""
        all_rows = np.arange(len(self.table))
        pairs = [(all_rows, all_rows)] if model_count == 1 else [self.splits[fold] for fold in range(model_count)]
        pairs = [(train, _sample_rows(valid)) for train, valid in pairs]
        return self._encoded(FinalSplits.of_pairs(pairs, len(all_rows)))

    def baseline(self) -> tuple[Array, dict[str, list[float]]]:
        """For each fold the training rows' mean, or their shares of the classes, and how well that predicts."""
        truth, guesses, measured = self.truth, [], dict[str, list[float]]()
        for fold in range(len(self.splits)):
            train, valid = self.splits[fold]
            weights = None if truth.weights is None else truth.weights[train]
            if self.target.classes:
                shares = np.bincount(truth.targets[train], weights, len(self.target.classes))
                shares = np.where(shares > 0, shares, shares.sum() / len(train))  # as if it had one row
                guesses.append(shares / shares.sum())
            else:
                guesses.append(np.average(truth.targets[train], weights=weights, keepdims=True))
            predictions = np.broadcast_to(guesses[-1], (1, len(valid), len(guesses[-1])))
            for name, values in truth.measure(predictions, valid, truth.validation_weights(self.splits, valid)).items():
                measured.setdefault(name, []).append(float(values[0]))
        return np.array(guesses), measured
