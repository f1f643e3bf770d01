"""A random forest, or extremely randomised trees, on scikit-learn."""

from typing import Any

from pydantic import Field

from sweeps.family import Schema

from .tree import Smoothed, TreeHyperparameters


class ForestHyperparameters(TreeHyperparameters):
    n_estimators: int = Field(100, ge=1)
    max_depth: int | None = Field(None, ge=1)
    min_samples_leaf: int = Field(2, ge=1)
    max_features: float = Field(0.4, gt=0, le=1)
    extra_trees: bool = False
    smoothing: float = Field(0.002, ge=0, lt=1)


class Forest(Smoothed[ForestHyperparameters]):
    hyperparameters = ForestHyperparameters
    is_slow = True

    def build(self, params: ForestHyperparameters, schema: Schema) -> Any:
        from sklearn import ensemble

        name = ("ExtraTrees" if params.extra_trees else "RandomForest") + (
            "Classifier" if schema.classes else "Regressor"
        )
        return getattr(ensemble, name)(**params.model_dump(exclude={"smoothing", "extra_trees"}))
