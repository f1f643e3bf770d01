"""Numbers, names and small tables as terminal text."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

Stored = Mapping[str, Any]
_METRIC_NAMES = {"f1": "F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With control characters spelt out, so that a column's name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def metric_name(metric: str, task: str = "") -> str:
    if metric == "loss":
        return "mean squared error" if task == "regression" else "log loss"
    return _METRIC_NAMES.get(metric, metric.replace("_", " "))


def mean_and_spread(result: Stored, key: str) -> str:
    mean, spread = result[f"{key}_mean"], result[f"{key}_std"]
    return number(mean) + ("" if spread is None else f" ± {number(spread if spread > 1e-9 * abs(mean) else 0)}")


def first_folds(folds: int) -> str:
    return "the first fold" if folds == 1 else f"the first {folds} folds"


def candidate(result: Stored, indent: int = 2) -> str:
    epoch = f", at epoch {result['best_epoch']}" if result["epochs"] > 1 else ""
    return f"{result['family']}, trial {result['trial']}{epoch}\n{' ' * indent}{parameters(result['params'])}"


def format_parameter(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def parameters(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_parameter(value)}" for name, value in params.items())


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    return (
        f"{seconds:.{int(seconds < 1)}f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
