"""The user's scikit-learn transformer, fitted on a fold's training rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.instances import make
from ..errors import InputError
from ..records import Array
from .estimator_files import seeded


@dataclass(frozen=True)
class FittedTransform:
    transformer: Any
    fills: dict[str, float]  # for the gaps in each column

    @classmethod
    def fit(
        cls, node: dict[str, Any], raw: pa.Table, targets: Array, fill_gaps: bool
    ) -> tuple["FittedTransform", Array]:
        """Also the training rows' outputs, which some transformers cross-fit."""
        frame = _frame(raw, fill_gaps)
        fills = frame.mean().fillna(0).to_dict() if fill_gaps else {}
        with _explaining():
            transformer = seeded(make(node), 0)
            outputs = transformer.fit_transform(_as_input(transformer, frame.fillna(fills)), targets)
            return cls(transformer, fills), _as_columns(outputs, len(raw))

    def apply(self, raw: pa.Table) -> Array:
        with _explaining():
            frame = _frame(raw, bool(self.fills)).fillna(self.fills)
            return _as_columns(self.transformer.transform(_as_input(self.transformer, frame)), len(raw))


def _as_input(transformer: Any, frame: Any) -> Any:
    """A text vectorizer takes one column as a Series. It would read a DataFrame's column names as its documents."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    while steps := getattr(transformer, "steps", None) or getattr(transformer, "transformer_list", None):
        transformer = steps[0][1]
    if not isinstance(transformer, BaseEstimator) or get_tags(transformer).input_tags.two_d_array:
        return frame
    if frame.shape[1] > 1:
        raise ValueError(
            f"{type(transformer).__name__} takes one column, not {frame.shape[1]}. Name one in data.transform_columns, "
            "or use a ColumnTransformer."
        )
    return frame.iloc[:, 0]


def _frame(raw: pa.Table, fill_gaps: bool) -> Any:
    """An infinity is then a gap too, since scikit-learn takes neither."""
    return raw.to_pandas().replace([np.inf, -np.inf], np.nan) if fill_gaps else raw.to_pandas()


def _as_columns(outputs: Any, rows: int) -> Array:
    dense = np.asarray(outputs.toarray() if hasattr(outputs, "toarray") else outputs, np.float64)
    if len(dense) != rows:
        raise ValueError(f"it gave {len(dense):,} rows for {rows:,}")
    return dense.reshape(rows, -1).T


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(
            f"data.transform failed: {type(error).__name__}: {error}\nIt gets a DataFrame of the numeric columns, or "
            "of data.transform_columns, and must give numbers for each row."
        ) from error
