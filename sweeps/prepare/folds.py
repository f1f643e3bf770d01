"""The development rows as encoded folds, which is all that a worker ever gets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import metrics
from ..family import Features, Fold, Schema
from ..metrics import relative_weights
from ..records import Array
from .columns import Typed
from .encoder import Encoder, get_inlier_bounds
from .splits import FinalSplits, Splits
from .target_means import TrainingRows, fit_target_means
from .transform import FittedTransform

# A few folds are encoded once and shared, while they fit in the first. Else each worker keeps what fits in the second.
_SHARED_BYTES, _OWN_BYTES = 2 * 2**30, 2**27
_FEW_FOLDS = 20


@dataclass(frozen=True)
class Truth:
    """What predictions of the development rows are measured against."""

    targets: Array
    weights: Array | None = None
    positive: int | None = None
    metric: str = "loss"  # select.metric
    class_names: tuple[str, ...] = ()

    def validation_weights(self, splits: Splits, valid: Array) -> Array | None:
        """Where each fold is a single row, the weights tell between the folds and not within them."""
        if self.weights is not None and splits.valid_sizes.max() == 1:
            return np.asarray(self.weights[valid] / self.weights.mean())
        return relative_weights(self.weights, valid)

    def measure(self, predictions: Array, rows: Array, weights: Array | None) -> dict[str, Array]:
        """The loss and select.metric for each trial of [trials, rows, outputs], in the target's own units."""
        measured = {"loss": metrics.loss(predictions, self.targets[rows], weights)}
        if self.metric != "loss":
            scorers = (metrics.Scorer(one, self.targets[rows], self.positive) for one in predictions)
            scale = 1.0 if weights is None else weights.mean()
            measured[self.metric] = scale * np.array([scorer(self.metric, weights) for scorer in scorers])
        return measured


@dataclass(frozen=True)
class EncodedFold:
    visible: Fold
    encoder: Encoder
    valid_rows: Array
    valid_weights: Array | None
    transform: FittedTransform | None

    @property
    def loss_unit(self) -> float:
        """What a loss on standardised targets is multiplied by, to be in the target's own units."""
        return self.encoder.target_scale**2


class Folds:
    def __init__(
        self,
        typed: Typed,
        truth: Truth,
        schema: Schema,
        splits: Splits,
        transform: dict[str, Any] | None = None,
        group_ids: Array | None = None,
        is_time_ordered: bool = False,
    ) -> None:
        self._group_ids, self._is_time_ordered = group_ids, is_time_ordered
        self.truth, self._typed, self._splits, self._transform = truth, typed, splits, transform
        self._transformed: dict[int, tuple[FittedTransform, Array]] = {}
        if transform is not None:
            width = 0
            for number in range(len(splits)):
                fitted, outputs = self._fit_transform(number)
                width = max(width, len(outputs))
                self._transformed |= {number: (fitted, outputs)} if len(splits) <= _FEW_FOLDS else {}
            schema = replace(schema, numbers=schema.numbers + width)
        self.schema, self._items = schema, typed.items
        self._encoded: dict[int, EncodedFold] = {}
        fold_bytes = len(truth.targets) * (
            4 * (schema.numbers + len(schema.levels) + sum(schema.target_mean_widths)) + 24
        )
        self.at_once = max(1, _OWN_BYTES // fold_bytes, min(_FEW_FOLDS, _SHARED_BYTES // fold_bytes))
        if len(splits) <= min(self.at_once, _FEW_FOLDS):
            self._encoded = {number: self._encode(number) for number in range(len(splits))}
            self._typed = Typed(np.empty((0, 0)), [])  # no longer needed, so not sent to every node
        self._transformed = {}

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, number: int) -> EncodedFold:
        if number not in self._encoded:
            if len(self._encoded) >= self.at_once:
                del self._encoded[next(iter(self._encoded))]
            self._encoded[number] = self._encode(number)
        return self._encoded[number]

    def _encode(self, number: int) -> EncodedFold:
        (train, valid), truth = self._splits[number], self.truth
        typed, targets, transform, sides = self._typed, truth.targets, None, (train, valid)
        if self._transform is not None:
            transform, outputs = self._transformed.get(number) or self._fit_transform(number)
            both = np.concatenate(sides)
            typed, targets = typed.take(both).joined(outputs, self.schema.numbers), targets[both]
            sides = np.arange(len(train)), np.arange(len(train), len(both))
        encoder = Encoder.fit(typed, targets, self.schema, sides[0])
        targets = encoder.standardise(truth.targets[train]).astype(np.int64 if self.schema.classes else np.float32)
        weights, train_features = _training_weights(truth.weights, train), encoder.features(typed, sides[0])
        if any(self.schema.target_mean_widths):
            group_ids = train if self._group_ids is None else self._group_ids[train]
            means, cross_fitted = fit_target_means(
                TrainingRows(train_features.numbers, encoder.codes(typed, sides[0]), targets, weights, group_ids),
                self.schema,
            )
            encoder = replace(encoder, target_means=means)
            train_features = replace(train_features, target_means=cross_fitted)
        valid_features = encoder.features(typed, sides[1])
        if valid_features.excess is not None and not isinstance(self._splits, FinalSplits):
            # A trend takes many rows beyond the training range. An isolated value there must not decide the loss.
            valid_features = encoder.features(typed, sides[1], get_inlier_bounds(typed.numbers))
        values = None if self.schema.classes else truth.targets[train]
        visible = Fold(
            number,
            train_features,
            targets,
            valid_features,
            weights,
            values,
            (encoder.target_centre, encoder.target_scale),
            truth.class_names,
            None if self._group_ids is None else self._group_ids[train],
            self._is_time_ordered,
        )
        return EncodedFold(visible, encoder, valid, truth.validation_weights(self._splits, valid), transform)

    def _fit_transform(self, number: int) -> tuple[FittedTransform, Array]:
        """With its outputs for the training rows, and then for the validation rows."""
        (train, valid), raw = self._splits[number], self._typed.raw
        assert raw is not None
        assert self._transform is not None
        fitted, outputs = FittedTransform.fit(raw=raw.take(train), targets=self.truth.targets[train], **self._transform)
        return fitted, np.hstack([outputs, fitted.apply(raw.take(valid))]) if len(valid) else outputs

    @property
    def rotates(self) -> bool:
        return bool(len(self._splits.rotation))

    def rotated(self, epoch: int) -> tuple[Fold, Array]:
        """The only fold as this epoch sees it, and the rows of its rotating part, which come after the holdout's."""
        whole, rotation = self[0].visible, self._splits.rotation
        resting = rotation == (epoch - 1) % (rotation.max() + 1)
        rows = self._splits[0][0][resting]
        valid = _concatenate_features(whole.valid, whole.train.take(resting))
        valid = replace(valid, items=self._items and self._items.take(np.concatenate([self[0].valid_rows, rows])))
        return replace(whole.take_training_rows(~resting), valid=valid), rows


def _concatenate_features(valid: Features, train: Features) -> Features:
    """Without their items. Training rows have no excess."""
    numbers, codes = np.concatenate([valid.numbers, train.numbers]), np.concatenate([valid.codes, train.codes])
    target_means = [part.target_means for part in (valid, train) if part.target_means is not None]
    excess = None if valid.excess is None else np.concatenate([valid.excess, np.zeros_like(train.numbers)])
    return Features(numbers, codes, None, np.concatenate(target_means) if target_means else None, excess)


def _training_weights(weights: Array | None, rows: Array) -> Array | None:
    relative = relative_weights(weights, rows)
    return None if relative is None else relative.astype(np.float32)
