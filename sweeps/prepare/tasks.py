"""Whether a target of whole numbers holds class codes or a quantity, judged by its histogram."""

import re
from typing import Literal

import numpy as np

from ..records import Array

type Task = Literal["binary", "multiclass", "regression"]
MAX_CLASS_COUNT = 1000
# Up to here, values that are numbered like codes are classes unless their histogram has a tail.
_FEW_VALUES = 10
# Beyond this, only consecutive numbers from 0 or 1 may be codes.
_MAX_SPARSE_CODE_COUNT = 30
_MAX_CODE_SPAN = 1e12
# A histogram has a tail if its last value is this much rarer than its mode.
_TAIL_RATIO = 6
_CLASS_WORDS = {"class", "label", "category", "type", "code", "cluster", "species", "digit", "letter", "segment", "id"}
_QUANTITY_WORDS = {"count", "counts", "cnt", "n", "num", "qty", "quantity", "total", "amount", "age", "price", "days"}


def infer_integer_task(values: Array, counts: Array, name: str = "") -> Task | None:
    """`values` are three or more sorted whole numbers. None if neither they nor the column's `name` decide."""
    value_count, span = len(values), values[-1] - values[0] + 1
    if value_count > min(MAX_CLASS_COUNT, counts.sum() / 2) or span > _MAX_CODE_SPAN:
        return "regression"
    is_dense = span <= 2 * value_count
    is_numbered = is_dense and values[0] in (-1, 0, 1)
    has_tail = is_dense and value_count >= 5 and _has_smooth_tail(values, counts)
    is_bell = has_tail and value_count >= 6 and counts[0] < counts.max() / 1.5
    if is_bell or (has_tail and value_count > _FEW_VALUES):
        return "regression"
    if value_count > _FEW_VALUES:
        has_rare_values = counts.min() < max(2, counts.mean() / 20)
        is_plausible = value_count <= _MAX_SPARSE_CODE_COUNT and (is_numbered or not is_dense)
        if has_rare_values or not (is_plausible or (is_numbered and span == value_count)):
            return "regression"
    if named_task := _infer_task_from_name(name):
        return named_task
    return "multiclass" if is_numbered and value_count <= _FEW_VALUES and not has_tail else None


def _has_smooth_tail(values: Array, counts: Array) -> bool:
    """Whether the histogram rises to one mode and falls off, as that of a count does. Class sizes have no order."""
    histogram = np.bincount((values - values[0]).astype(np.int64), counts)
    mode = int(histogram.argmax())
    envelope = np.concatenate(
        [np.maximum.accumulate(histogram[:mode]), np.maximum.accumulate(histogram[mode:][::-1])[::-1]]
    )
    # How far each bar lies below the smallest unimodal histogram above them all, beyond sampling noise.
    dips: Array = np.maximum(0, envelope - histogram - 3 * np.sqrt(envelope))
    return bool(counts[-1] * _TAIL_RATIO <= counts.max() and dips.sum() <= 0.1 * counts.sum())


def _infer_task_from_name(name: str) -> Task | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    is_class = bool(words) and words[-1] in _CLASS_WORDS
    is_quantity = bool(_QUANTITY_WORDS.intersection(words)) or words[:2] == ["number", "of"]
    return None if is_class == is_quantity else "multiclass" if is_class else "regression"
