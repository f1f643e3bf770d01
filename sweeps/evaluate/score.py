"""Scoring the saved model on the opened rows, and the verdict."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .. import metric_names, metrics
from ..errors import SweepsError
from ..records import Array
from .model import SavedModel
from .resampling import LEAST_OF_A_CLASS, Resamples

_MOST_FLAWS = 8


def score(model: SavedModel, test: pa.Table, rows: Array, blocks: Array) -> tuple[dict[str, Any], pa.Table]:
    """The result, and the predictions beside each row's place in its file and its target."""
    typed, slips = model.columns.read(test, strict=False)
    outputs, target = model.outputs(typed), model.target
    targets, weights = target.read(test), target.weights(test)
    readable = np.isfinite(targets)
    if not readable.any() or not np.isfinite(outputs).all():
        raise SweepsError("The test rows cannot be scored: their targets or the model's predictions are not numbers.")
    scorer = metrics.Scorer(outputs[readable], targets[readable], target.positive, model.threshold)
    weights, names = None if weights is None else weights[readable], metric_names.names_for(len(target.classes))
    resamples = Resamples(blocks[readable], weights, passes=4 + 2 * len(target.classes))
    flaws = {
        "cells with text among numbers or dates, taken as missing": slips,
        "rows whose target is not a number, not scored": int(np.sum(~readable)),
        "rows of a class that no development row has, scored as wrong": int(np.sum(targets < 0))
        if target.classes
        else 0,
    }
    for name, count in zip(
        target.classes,
        np.bincount(targets[targets >= 0], minlength=len(target.classes)) if target.classes else [],
        strict=True,
    ):
        if 0 < count < LEAST_OF_A_CLASS and len(flaws) < _MOST_FLAWS:
            flaws[f"of the class {name}, too few to tell how well it is predicted"] = int(count)
    result = as_result(
        model,
        values={name: scorer(name, weights) for name in names},
        intervals={name: resamples.interval(resamples.drawn(scorer, name), scorer, name) for name in names},
    )
    result |= {"blocks": len(np.unique(blocks)), "flaws": {flaw: count for flaw, count in flaws.items() if count}}
    predictions = model.as_table(test, outputs)
    return result, predictions.add_column(0, "row", pa.array(rows)).append_column("actual", target.typed(test))


def as_result(model: SavedModel, values: Mapping[str, float], intervals: Mapping[str, Any]) -> dict[str, Any]:
    target = model.target
    return {
        "loss": values["loss"],
        "metrics": {name: None if math.isnan(value) else value for name, value in values.items() if name != "loss"},
        "intervals": intervals,
        "positive": None if target.positive is None else target.classes[target.positive],
        "threshold": model.threshold,
    }


def judged(result: Mapping[str, Any], require: Mapping[str, float]) -> dict[str, Any]:
    """GO if every value is at least as good as its bound. One that is undefined is not."""
    values = {"loss": result["loss"], **result["metrics"]}
    met = {
        name: values[name] is not None and metric_names.sign(name) * (values[name] - bound) <= 1e-12 * abs(bound)
        for name, bound in require.items()
    }
    verdict = None if not met else "GO" if all(met.values()) else "NO-GO"
    return {**result, "require": dict(require), "met": met, "verdict": verdict}
