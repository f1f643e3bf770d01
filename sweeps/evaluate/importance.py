"""How much each hyperparameter decides how well a trial does."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..records import Array

LEAST_TRIALS = 10
_MOST_BINS = 10


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def searched_values(trials: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each trial's value of the hyperparameters that differ between them."""
    names = dict.fromkeys(name for trial in trials for name in trial["params"])
    values = {name: [trial["params"].get(name, "not used") for trial in trials] for name in names}
    return {name: own for name, own in values.items() if any(value != own[0] for value in own)}


def importance(trials: Sequence[Mapping[str, Any]], scores: Array) -> dict[str, float]:
    """The share of the variance in the trials' ranks that each explains by itself, less what chance would explain.

    The trials are ranked as ASHA did: by how far they got, and only then by `scores`, of which lower is better.
    """
    reach = [-math.inf if trial["status"] == "complete" else -trial["epochs"] for trial in trials]
    order = np.column_stack([np.isinf(scores), reach, scores])
    ranks = np.unique(order, axis=0, return_inverse=True)[1].ravel().astype(float)
    shares = {}
    for name, values in searched_values(trials).items() if len(trials) >= LEAST_TRIALS and ranks.any() else ():
        bins = _bins(values, min(_MOST_BINS, max(2, math.isqrt(len(trials)) // 2 + 1)))
        means = np.bincount(bins, ranks) / np.bincount(bins)
        residuals: Array = ranks - means[bins]
        left = float(residuals @ residuals) / (len(ranks) - len(means)) if len(means) < len(ranks) else math.inf
        shares[name] = max(0.0, float(1 - left / ranks.var(ddof=1)))
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _bins(values: list[Any], count: int) -> Array:
    numbers = [value for value in values if is_number(value)]
    if len(set(numbers)) > count:
        edges = np.quantile(numbers, np.linspace(0, 1, count + 1)[1:-1])
        values = [int(np.searchsorted(edges, value)) if is_number(value) else value for value in values]
    return np.asarray(np.unique([json.dumps(value) for value in values], return_inverse=True)[1])
