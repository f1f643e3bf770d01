"""What a model family implements, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
from pydantic import BaseModel, ConfigDict

from .records import Array, Params, State

# Of a categorical column's levels, the commonest this many get an input of their own.
MOST_ONE_HOT = 128
# A column with more levels also gets this many inputs at most for the mean target of its level.
_MAX_TARGET_MEAN_WIDTH = 16


@dataclass(frozen=True)
class Schema:
    """The shapes of an encoded table, which are the same in every fold."""

    numbers: int
    levels: tuple[int, ...]  # of each categorical column
    classes: int  # 0 for regression
    shape: tuple[int, ...] = ()  # of a row that is an image, or of a dataset's item
    lazy: bool = False  # whether the rows are the items of a dataset
    has_target_means: bool = False  # False in formats 1 to 3

    @property
    def one_hot_levels(self) -> tuple[int, ...]:
        return tuple(min(count, MOST_ONE_HOT) for count in self.levels)

    @property
    def target_mean_widths(self) -> tuple[int, ...]:
        """The width of `Features.target_means` for each categorical column; 0 if one-hot inputs cover its levels."""
        width = min(self.classes, _MAX_TARGET_MEAN_WIDTH) if self.classes > 2 else 1
        return tuple(width if self.has_target_means and count > MOST_ONE_HOT else 0 for count in self.levels)

    @property
    def one_hot_width(self) -> int:
        return self.numbers + sum(self.one_hot_levels) + sum(self.target_mean_widths)

    @property
    def outputs(self) -> int:
        return self.classes or 1


class Items(Protocol):
    """Some items of a dataset, which are read only when they are asked for."""

    def take(self, rows: Array) -> "Items": ...

    def batch(self, rows: Array, seed: int | None) -> tuple[Any, ...]:
        """The collated inputs, without their labels. With a `seed` they are augmented."""

    def collate_batch(self, rows: Array, seed: int | None) -> tuple[tuple[Any, ...], Array | None]:
        """Also for a collate function that reorders: the inputs, and then the position in `rows` of each."""


@dataclass(frozen=True)
class Features:
    """Encoded rows: finite, scaled float32 `numbers`, and int32 category `codes`, the commonest level first and -1 for
    an unknown one. A dataset has `items` instead."""

    numbers: Array
    codes: Array
    items: Items | None = None
    # For columns of over MOST_ONE_HOT levels: the mean target of the row's level, among other training rows.
    target_means: Array | None = None
    # What clipping subtracted from `numbers`, for a family that extrapolates; 0 for an outlier. None if all are 0.
    excess: Array | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> "Features":
        items = self.items and self.items.take(np.arange(len(self))[rows])
        target_means, excess = (None if array is None else array[rows] for array in (self.target_means, self.excess))
        return Features(self.numbers[rows], self.codes[rows], items, target_means, excess)

    def one_hot(self, schema: Schema) -> Array:
        """The numbers, one-hot categories and target means as float64, [rows, schema.one_hot_width]."""
        levels = [codes[:, None] == np.arange(n) for codes, n in zip(self.codes.T, schema.one_hot_levels, strict=True)]
        target_means = [] if self.target_means is None else [self.target_means]
        return np.hstack([self.numbers, *levels, *target_means], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Fold:
    """All that a learner sees of a fold: the validation rows come without their targets."""

    number: int
    train: Features
    targets: Array  # class numbers, or standardised values
    valid: Features
    weights: Array | None = None  # of the training rows, with a mean of 1
    # Of a regression: the training targets in their own units, and the centre and scale that standardise them.
    values: Array | None = None
    units: tuple[float, float] = (0.0, 1.0)
    class_names: tuple[str, ...] = ()  # by class number
    # For a family that splits its training rows again: rows with equal values belong on one side.
    blocks: Array | None = None
    is_time_ordered: bool = False  # whether a higher block is later
    has_table_columns: bool = False  # of a sample: whether the inputs are the table's feature columns, in their order

    def take_training_rows(self, rows: Array | slice) -> "Fold":
        weights, values, blocks = (
            None if each is None else each[rows] for each in (self.weights, self.values, self.blocks)
        )
        weights = None if weights is None else weights / (weights.mean() or 1)
        return replace(
            self, train=self.train.take(rows), targets=self.targets[rows], weights=weights, values=values, blocks=blocks
        )


@dataclass(frozen=True)
class Context:
    """What is the same for every member of a pack."""

    schema: Schema
    seed: int = 0
    device: str = "cpu"
    device_share: float = 1.0
    precision: Literal["fp32", "bf16"] = "fp32"
    threads: int = 1
    # Whether a member's arithmetic must be the same to the last bit in any pack.
    deterministic: bool = False
    # Whether this is the final fit, the only one whose `Learner.model` is saved.
    is_final: bool = False


def hedged(probabilities: Array, rows: int) -> Array:
    """As if two more rows had been of any class. So many training rows cannot justify more certainty than that."""
    return np.asarray(probabilities + (1 / probabilities.shape[-1] - probabilities) * (2 / (int(rows) + 2)))


class Hyperparameters(BaseModel):
    """A family's hyperparameters with their valid values. The defaults are the family's first trial."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Learner(Protocol):
    """Some trials in training on some folds, both counted from 0 in the order given to `Family.start`."""

    def advance(self) -> Array:
        """Train for one epoch. Returns the training losses, [trials, folds]."""

    def predict(self) -> list[Array]:
        """For each fold, its validation rows' class probabilities or values, [trials, rows, outputs]."""

    def state(self, trial: int, fold: int) -> State:
        """All that `Family.start` needs to go on from this epoch."""

    def model(self, trial: int, fold: int) -> State:
        """All that `Family.predict` needs."""


@runtime_checkable
class Measured(Protocol):
    """A learner whose size is not that of its `model`, or whose `predict` does not take what predicting would."""

    def footprint(self, trial: int, fold: int) -> tuple[int | None, float | None]:
        """Its number of parameters or tree nodes, if known, and its seconds a row, unless `predict` shows them."""


class Family[H: Hyperparameters](ABC):
    """A kind of model. The driver imports it too, so heavy libraries are imported inside the methods that train."""

    hyperparameters: type[H]
    uses_gpu: ClassVar[bool] = False  # through torch
    uses_weights: bool = False  # whether its learner heeds `Fold.weights`
    reads_datasets: ClassVar[bool] = False  # whether it heeds `Features.items`
    # Whether the average of its fold models is a better final model than one fit to all rows.
    averages: ClassVar[bool] = False
    grows: ClassVar[bool] = False  # whether each epoch adds to the model's size
    # Modules that workers import while the driver is still starting.
    preload: ClassVar[tuple[str, ...]] = ()
    # A budget that no setting changes. None leaves it to `asha.max_epochs`.
    epochs: ClassVar[int | None] = None
    # Whether trials are worth screening on one fold even if there is no rung before their end.
    is_slow: ClassVar[bool] = False

    def names(self) -> Collection[str] | None:
        """Of the hyperparameters; None if any name is taken."""
        return self.hyperparameters.model_fields.keys()

    def defaults(self) -> Params:
        fields = self.hyperparameters.model_fields
        return {name: field.get_default() for name, field in fields.items() if not field.is_required()}

    def objection(self, params: H, schema: Schema) -> str | None:
        """Why the family cannot learn from such a table, and the remedy. It is asked before anything trains."""
        return None

    def check_trainable(self, params: H, get_sample: Callable[[], tuple[Fold, Schema]]) -> str | None:
        """Like `objection`, for a family that must try a few development rows, which `get_sample` encodes."""
        return None

    def pack_key(self, params: H) -> Hashable:
        """Trials with equal keys may be started together."""
        return None

    def capacity(self, params: H, context: Context) -> int:
        """How many (trial, fold) pairs with this key are best trained at once."""
        return 1

    def restraint(self, params: H) -> float:
        """Of trials of the same size, select.rule=one_se takes the one with the most."""
        return 0.0

    def against_overfitting(self, params: H) -> dict[str, str]:
        """Search spaces, by hyperparameter, to suggest when this trial has overfitted."""
        return {}

    @abstractmethod
    def start(
        self, trials: Sequence[H], folds: Sequence[Fold], context: Context, epoch: int, states: list[list[State]] | None
    ) -> Learner:
        """A learner that has trained for `epoch` epochs: a fresh one, or else from `states[trial][fold]`."""

    @abstractmethod
    def predict(self, params: H, schema: Schema, model: State, features: Features) -> Array:
        """Class probabilities or standardised values, [rows, outputs]. A row's result depends on no other row."""


AnyFamily = Family[Any]
