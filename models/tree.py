"""One decision tree, on scikit-learn."""

from typing import Any, TypeVar

from pydantic import Field

from sweeps.family import Features, Hyperparameters, Schema
from sweeps.records import Array
from sweeps.train.estimators import EstimatorFamily


class TreeHyperparameters(Hyperparameters):
    max_depth: int | None = Field(6, ge=1)
    min_samples_leaf: int = Field(5, ge=1)
    # The share of each probability that is spread evenly, since a pure leaf is not really certain.
    smoothing: float = Field(0.02, ge=0, lt=1)


T = TypeVar("T", bound=TreeHyperparameters)


class Smoothed(EstimatorFamily[T]):
    def restraint(self, params: T) -> float:
        return params.min_samples_leaf

    def apply(self, params: T, schema: Schema, fitted: Any, features: Features) -> Array:
        predictions = super().apply(params, schema, fitted, features)
        return predictions + params.smoothing * (1 / schema.classes - predictions) if schema.classes else predictions


class Tree(Smoothed[TreeHyperparameters]):
    hyperparameters = TreeHyperparameters

    def build(self, params: TreeHyperparameters, schema: Schema) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind = DecisionTreeClassifier if schema.classes else DecisionTreeRegressor
        return kind(**params.model_dump(exclude={"smoothing"}))
