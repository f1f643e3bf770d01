"""The base of families whose trial is one fit on each fold, as of a scikit-learn estimator."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import metrics
from ..family import Context, Family, Features, Fold, Hyperparameters, Learner, Schema
from ..prepare.estimator_files import from_bytes, seeded, to_bytes
from ..records import Array, State

_BLOCK_ROWS = 2**14
# The training loss is only shown, so it is not worth predicting more rows than this.
_TRAINING_LOSS_ROWS = 5000


class OneFitFamily[H: Hyperparameters](Family[H]):
    epochs = 1

    @abstractmethod
    def fit(self, params: H, fold: Fold, context: Context) -> Any: ...

    @abstractmethod
    def apply(self, params: H, schema: Schema, fitted: Any, features: Features) -> Array:
        """The predictions of what `fit` gave."""

    @abstractmethod
    def size(self, fitted: Any) -> int | None: ...

    def save(self, fitted: Any) -> State:
        return dict(fitted)

    def load(self, model: State) -> Any:
        return model

    def start(
        self, trials: Sequence[H], folds: Sequence[Fold], context: Context, epoch: int, states: list[list[State]] | None
    ) -> Learner:
        return _Fits(self, trials, folds, context)

    def in_blocks(self, params: H, schema: Schema, fitted: Any, features: Features) -> Array:
        blocks = (features.take(slice(start, start + _BLOCK_ROWS)) for start in range(0, len(features), _BLOCK_ROWS))
        return np.concatenate([np.empty((0, schema.outputs)), *(self.apply(params, schema, fitted, b) for b in blocks)])

    def predict(self, params: H, schema: Schema, model: State, features: Features) -> Array:
        return self.in_blocks(params, schema, self.load(model), features)


class _Fits:
    def __init__(
        self, family: OneFitFamily[Any], trials: Sequence[Any], folds: Sequence[Fold], context: Context
    ) -> None:
        self._family, self._trials, self._folds, self._context = family, trials, folds, context
        self._fitted: dict[tuple[int, int], Any] = {}

    def _predict(self, trial: int, fold: int, features: Features) -> Array:
        return self._family.in_blocks(self._trials[trial], self._context.schema, self._fitted[trial, fold], features)

    def advance(self) -> Array:
        losses = np.empty((len(self._trials), len(self._folds)))
        for trial, column in np.ndindex(losses.shape):
            fold = self._folds[column]
            self._fitted[trial, column] = self._family.fit(self._trials[trial], fold, self._context)
            rows = np.arange(0, len(fold.train), len(fold.train) // _TRAINING_LOSS_ROWS + 1)
            fitted, weights = (
                self._predict(trial, column, fold.train.take(rows)),
                metrics.relative_weights(fold.weights, rows),
            )
            losses[trial, column] = metrics.loss(fitted, fold.targets[rows], weights)
        return losses

    def predict(self) -> list[Array]:
        trials, folds = range(len(self._trials)), enumerate(self._folds)
        return [np.stack([self._predict(trial, column, fold.valid) for trial in trials]) for column, fold in folds]

    def footprint(self, trial: int, fold: int) -> tuple[int | None, None]:
        return self._family.size(self._fitted[trial, fold]), None

    def model(self, trial: int, fold: int) -> State:
        return self._family.save(self._fitted[trial, fold])

    state = model


def over_all_classes(probabilities: Array, known: Array, classes: int, rows: int) -> Array:
    """Folds by group or time may lack a class. It counts as one row, and not as impossible."""
    unseen = classes - len(known)
    spread = np.full((len(probabilities), classes), 1 / (rows + unseen))
    spread[:, known] = probabilities / (1 + unseen / rows)
    return spread


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    row_count: int
    units: tuple[float, ...]  # as in `Fold`
    classes: Array  # the class number of each of its `classes_`
    score_factor: float | None = None  # of a classifier without probabilities


class EstimatorFamily[H: Hyperparameters](OneFitFamily[H]):
    uses_weights = True
    preload = ("sklearn.ensemble",)

    @abstractmethod
    def build(self, params: H, schema: Schema) -> Any:
        """An unfitted classifier with `predict_proba`, or a regressor."""

    def pack_key(self, params: H) -> Hashable:
        return params.model_dump_json()  # trials share no work, and their costs differ widely

    def build_seeded(self, params: H, fold: Fold, context: Context) -> Any:
        return seeded(self.build(params, context.schema), context.seed + fold.number)

    def fit(self, params: H, fold: Fold, context: Context) -> FittedEstimator:
        estimator = self.build_seeded(params, fold, context)
        targets = np.array(fold.targets if fold.values is None else fold.values)
        estimator.fit(fold.train.one_hot(context.schema), targets, **get_weight_arguments(estimator, fold.weights))
        return FittedEstimator(estimator, len(targets), fold.units, _get_classes(estimator))

    def predict_probabilities(self, fitted: FittedEstimator, x: Array) -> Array:
        """Of `fitted.classes`."""
        return np.asarray(fitted.estimator.predict_proba(x))

    def apply(self, params: H, schema: Schema, fitted: FittedEstimator, features: Features) -> Array:
        (centre, scale), x = fitted.units, features.one_hot(schema)
        if not schema.classes:
            values: Array = np.asarray(fitted.estimator.predict(x), np.float64).reshape(len(x), 1)
            return np.asarray((values - centre) / scale)
        return over_all_classes(self.predict_probabilities(fitted, x), fitted.classes, schema.classes, fitted.row_count)

    def size(self, fitted: FittedEstimator) -> int | None:
        parts = getattr(fitted.estimator, "estimators_", [fitted.estimator])
        parts = parts.ravel() if isinstance(parts, np.ndarray) else parts
        sizes = [
            part.tree_.node_count if hasattr(part, "tree_") else np.size(getattr(part, "coef_", [])) for part in parts
        ]
        return int(sum(sizes)) or None

    def save(self, fitted: FittedEstimator) -> State:
        factor = {} if fitted.score_factor is None else {"score_factor": np.array(fitted.score_factor)}
        arrays = {"rows": np.array(fitted.row_count), "units": np.array(fitted.units), "classes": fitted.classes}
        return {"estimator": to_bytes(fitted.estimator)} | arrays | factor

    def load(self, model: State) -> FittedEstimator:
        estimator = from_bytes(model["estimator"])
        # In formats 1 to 3 every estimator was fitted on class numbers.
        classes = model["classes"] if "classes" in model else _get_classes(estimator)
        factor = float(model["score_factor"]) if "score_factor" in model else None
        return FittedEstimator(estimator, int(model["rows"]), tuple(model["units"]), classes, factor)


def get_weight_arguments(estimator: Any, weights: Array | None) -> dict[str, Array]:
    """For `fit`. A pipeline passes them to its last step."""
    prefix = ""
    while steps := getattr(estimator, "steps", None):
        prefix, estimator = f"{prefix}{steps[-1][0]}__", steps[-1][1]
    return {} if weights is None else {f"{prefix}sample_weight": weights}


def _get_classes(estimator: Any) -> Array:
    return np.asarray(getattr(estimator, "classes_", []), np.int64)
