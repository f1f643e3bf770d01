"""Logistic regression or least squares, fitted to convergence by scikit-learn's solvers."""

import math
import warnings
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sweeps.family import Context, Features, Fold, Hyperparameters, Schema, hedged
from sweeps.records import Array, State
from sweeps.train.estimators import OneFitFamily, over_all_classes

# Newton's method takes few steps, but each solves a system with a row for every coefficient.
_NEWTON_COEFFICIENTS = 600
_MOST_TERMS = 3000


class LinearHyperparameters(Hyperparameters):
    penalty: Literal["l2", "l1"] = "l2"
    # Weighed against the mean loss of a row, so that it means the same in a fold and in the final fit.
    strength: float = Field(1e-3, ge=0)
    degree: int = Field(1, ge=1, le=20)  # of a polynomial in the numeric inputs, with their products
    hedge: bool = False  # whether no probability is more certain than the number of training rows can justify


class Linear(OneFitFamily[LinearHyperparameters]):
    hyperparameters = LinearHyperparameters
    uses_weights = True
    preload = ("sklearn.linear_model",)

    def pack_key(self, params: LinearHyperparameters) -> tuple[str, int]:
        return params.penalty, params.degree  # their costs differ

    def restraint(self, params: LinearHyperparameters) -> float:
        return params.strength

    def fit(self, params: LinearHyperparameters, fold: Fold, context: Context) -> State:
        return _fit(params, context.schema, fold)

    def size(self, fitted: State) -> int:
        return int(np.count_nonzero(fitted["coefficients"])) + len(fitted["intercepts"])

    def apply(self, params: LinearHyperparameters, schema: Schema, fitted: State, features: Features) -> Array:
        # Not a matrix product, whose rounding depends on the number of rows.
        scores = np.einsum("rf,of->ro", _design(features, schema, params.degree), fitted["coefficients"])
        scores += fitted["intercepts"]
        if not schema.classes:
            return np.asarray(scores)
        if fitted["one_vs_rest"]:
            scores = -np.logaddexp(0, -scores)
        elif scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        probabilities = over_all_classes(probabilities, fitted["classes"], schema.classes, int(fitted["rows"]))
        return hedged(probabilities, int(fitted["rows"])) if params.hedge else probabilities


def _terms(schema: Schema, degree: int) -> int:
    return math.comb(schema.numbers + degree, degree) - 1


def _design(features: Features, schema: Schema, degree: int) -> Array:
    """The unclipped numbers, their powers and products, and the categories as in `Features.one_hot`."""
    numbers = features.numbers if features.excess is None else features.numbers + features.excess
    if degree > 1 and schema.numbers:
        from sklearn.preprocessing import PolynomialFeatures

        if _terms(schema, degree) > _MOST_TERMS:
            raise ValueError(
                f"degree={degree} gives {_terms(schema, degree):,} terms for {schema.numbers} numeric inputs, and the "
                f"limit is {_MOST_TERMS:,}. Lower the degree, or drop columns."
            )
        numbers = PolynomialFeatures(degree, include_bias=False).fit_transform(numbers.astype(np.float64))
    return replace(features, numbers=numbers).one_hot(schema)


def _regressor(params: LinearHyperparameters, rows: int) -> Any:
    from sklearn.linear_model import Lasso, LinearRegression, Ridge

    if params.strength == 0:
        return LinearRegression()
    if params.penalty == "l2":
        return Ridge(alpha=params.strength * rows)
    return Lasso(alpha=params.strength, precompute=True, max_iter=200_000)


def _classifier(params: LinearHyperparameters, rows: int, coefficients: int) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    alpha = params.strength * rows
    if params.penalty == "l2" or params.strength == 0:
        solver = "newton-cholesky" if coefficients <= _NEWTON_COEFFICIENTS else "newton-cg"
        return LogisticRegression(alpha=alpha, solver=solver, max_iter=1000)
    sparse = LogisticRegression(alpha=alpha, l1_ratio=1, max_iter=1000, tol=1e-3, random_state=0)
    return OneVsRestClassifier(sparse.set_fit_request(sample_weight=True))


def _fit(params: LinearHyperparameters, schema: Schema, fold: Fold) -> State:
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning

    x, y = _design(fold.train, schema, params.degree), fold.targets
    # High powers are large, and would escape the penalty.
    scales, powers = np.ones(x.shape[1]), slice(schema.numbers, _terms(schema, params.degree))
    scales[powers] = np.maximum(x[:, powers].std(axis=0), 1)
    x[:, powers] /= scales[powers]
    with config_context(enable_metadata_routing=True), warnings.catch_warnings(action="ignore"):
        if schema.classes:
            estimator = _classifier(params, len(x), x.shape[1] * (schema.classes if schema.classes > 2 else 1))
        else:
            estimator, y = _regressor(params, len(x)), y.astype(np.float64)
        # A fit that stopped short is a failed trial, not a score. Newton's hand-over to L-BFGS is neither.
        for message in ("Objective did not converge", "Newton solver did not", "(lbfgs|newton-cg) failed to converge"):
            warnings.filterwarnings("error", message, ConvergenceWarning)
        estimator.fit(x, y, sample_weight=fold.weights)
    parts = getattr(estimator, "estimators_", [estimator])
    return {
        "coefficients": np.vstack([part.coef_ for part in parts]) / scales,
        "intercepts": np.hstack([part.intercept_ for part in parts]),
        "classes": np.asarray(getattr(estimator, "classes_", []), np.int64),
        "one_vs_rest": np.array(len(parts) > 1),
        "rows": np.array(len(x)),
    }
