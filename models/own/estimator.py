"""Any scikit-learn estimator as a family."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ConfigDict

from sweeps.errors import InputError, suggest
from sweeps.family import Context, Fold, Hyperparameters, Schema
from sweeps.records import Array, Params
from sweeps.train.estimators import EstimatorFamily, FittedEstimator, get_weight_arguments

from .arguments import Signature
from .calibration import compute_scores, fit_score_factor, split_for_calibration
from .labels import find_class_index, list_label_parameters, parse_labels, rekey_parameters

_COLUMN_PARAMETERS = ("categorical_features", "interaction_cst", "monotonic_cst", "monotone_constraints")
# Probabilities that are calibrated separately may disagree with `predict` near the boundary.
_DECISION_MARGIN, _MAX_OVERRULED_SHARE = 0.2, 0.05


class AnyHyperparameters(Hyperparameters):
    model_config = ConfigDict(extra="allow")


def _find_column_selection_problem(estimator: Any, has_table_columns: bool) -> str | None:
    """An estimator gets an array of encoded columns, which have no names and may have other indices."""
    for name, value in estimator.get_params().items():
        if name.endswith("transformers") and isinstance(value, list):
            value = [entry[-1] for entry in value]
        elif not name.endswith(_COLUMN_PARAMETERS) or not isinstance(value, list | tuple | dict):
            continue
        elif name.endswith(("monotonic_cst", "monotone_constraints")) and not isinstance(value, dict):
            continue  # one entry for each input, so another width is an error
        if not has_table_columns or "'" in repr(value):
            return (
                f"{name} selects columns ({value}), but an estimator gets the encoded columns as an array, without "
                "names and in another order. Apply a ColumnTransformer as data.transform with data.transform_columns, "
                "which gets the table's columns by name."
            )
    return None


def _find_decision_problem(fitted: FittedEstimator, x: Array) -> str | None:
    """Decisions are made from probabilities, so a `predict` that goes by something else would be ignored."""
    if fitted.score_factor is not None or not len(x):
        return None
    probabilities, classifier = fitted.estimator.predict_proba(x), fitted.estimator
    columns = (np.asarray(classifier.predict(x)).reshape(-1, 1) == classifier.classes_).argmax(axis=1)
    is_overruled = probabilities.max(axis=1) - probabilities[np.arange(len(x)), columns] > _DECISION_MARGIN
    if is_overruled.mean() <= _MAX_OVERRULED_SHARE and "threshold" not in type(classifier).__name__.casefold():
        return None
    return (
        "Its predict does not choose the class that its predict_proba finds likeliest, and only the probabilities are "
        "used. For a threshold, name the classifier inside it and set final.threshold. For an SVC, remove probability."
    )


class OwnEstimator(EstimatorFamily[AnyHyperparameters]):
    hyperparameters = AnyHyperparameters

    def __init__(self, target: str) -> None:
        from sklearn.utils.validation import has_fit_parameter

        self.target, self._signature = target, Signature(target)
        cls = self._signature.result_class
        self.uses_weights = has_fit_parameter(cls, "sample_weight") or hasattr(cls, "named_steps")

    def names(self) -> Collection[str] | None:
        return self._signature.names()

    def defaults(self) -> Params:
        return self._signature.defaults()

    def objection(self, params: AnyHyperparameters, schema: Schema) -> str | None:
        from sklearn.base import is_classifier, is_regressor

        if missing := self._signature.objection(params.model_dump()):
            return missing
        if (is_regressor if schema.classes else is_classifier)(self.build(params, schema)):
            needed = "classifier" if schema.classes else "regressor"
            return f"The task needs a {needed}, which {self.target} is not. Name another class, or set data.task."
        return None

    def check_trainable(self, params: AnyHyperparameters, get_sample: Callable[[], tuple[Fold, Schema]]) -> str | None:
        fold, schema = get_sample()
        if problem := _find_column_selection_problem(self.build(params, schema), fold.has_table_columns):
            return problem
        for name, by_label in list_label_parameters(self.build(params, schema)).items() if schema.classes else ():
            for key in (key for key in by_label if find_class_index(key, parse_labels(fold.class_names)) is None):
                hint = suggest(str(key), fold.class_names)
                return f"{name} has the key {key!r}, which is no class of the target. {hint}"
        with warnings.catch_warnings(action="ignore"):
            try:
                fitted = self.fit(params, fold, Context(schema))
            except Exception:  # so few rows may not suit it, and a real mistake is met again in the sweep
                return None
            try:
                self.load(self.save(fitted))
            except InputError as error:
                return str(error)
            return _find_decision_problem(fitted, fold.valid.one_hot(schema)) if schema.classes else None

    def build(self, params: AnyHyperparameters, schema: Schema) -> Any:
        return self._signature.make(params.model_dump(), schema)

    def fit(self, params: AnyHyperparameters, fold: Fold, context: Context) -> FittedEstimator:
        if not context.schema.classes:
            return super().fit(params, fold, context)
        x, rows = fold.train.one_hot(context.schema), np.arange(len(fold.train))
        fitted = self._fit_classifier(params, fold, context, x, rows)
        if hasattr(fitted.estimator, "predict_proba"):
            return fitted
        held_out, blocks = [], rows if fold.blocks is None else fold.blocks
        for train, valid in split_for_calibration(fold.targets, blocks, fold.is_time_ordered):
            inner = self._fit_classifier(params, fold, context, x[train], train)
            if len(valid := valid[np.isin(fold.targets[valid], inner.classes)]):
                columns = (fold.targets[valid, None] == inner.classes).argmax(axis=1)
                weights = np.ones(len(valid)) if fold.weights is None else fold.weights[valid]
                held_out.append((compute_scores(inner.estimator, x[valid]), columns, weights))
        return replace(fitted, score_factor=fit_score_factor(held_out))

    def _fit_classifier(
        self, params: AnyHyperparameters, fold: Fold, context: Context, x: Array, rows: Array
    ) -> FittedEstimator:
        """On `x`, which are `rows` of the fold: with the user's labels, or with codes if it rejects those."""
        labels = parse_labels(fold.class_names) if fold.class_names else np.arange(context.schema.classes)
        present, codes = np.unique(fold.targets[rows], return_inverse=True)
        weights = None if fold.weights is None else fold.weights[rows]

        def fit_with(values: Array) -> FittedEstimator:
            estimator = self.build_seeded(params, fold, context)
            rekey_parameters(estimator, labels, dict(zip(present.tolist(), values.tolist(), strict=True)))
            estimator.fit(x, values[codes], **get_weight_arguments(estimator, weights))
            classes = present[[values.tolist().index(value) for value in np.asarray(estimator.classes_).tolist()]]
            return FittedEstimator(estimator, len(rows), fold.units, classes)

        try:
            return fit_with(labels[present])
        except ValueError, TypeError, IndexError:
            if labels[present].tolist() == list(range(len(present))):
                raise
        return fit_with(np.arange(len(present)))

    def predict_probabilities(self, fitted: FittedEstimator, x: Array) -> Array:
        from scipy.special import softmax

        if fitted.score_factor is None:
            return super().predict_probabilities(fitted, x)
        return np.asarray(softmax(fitted.score_factor * compute_scores(fitted.estimator, x), axis=1))
