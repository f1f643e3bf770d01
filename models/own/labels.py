"""Gives a classifier the user's own labels, or the codes 0 to k-1 if it takes only those."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweeps.records import Array

# Parameters whose dict is keyed by label, also inside a pipeline.
_KEYED_BY_LABEL = ("class_weight", "sampling_strategy")
# YAML reads these words as booleans, also where they are keys.
_BOOLEAN_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def parse_labels(names: Sequence[str]) -> Array:
    """In the type that pandas would read them in."""
    if {name.casefold() for name in names} == {"false", "true"}:
        return np.array([name.casefold() == "true" for name in names])
    try:
        numbers = np.array(names, np.float64)
    except ValueError:
        return np.array(names)
    are_integers = all(number.is_integer() for number in numbers.tolist()) and len(set(numbers)) == len(names)
    return numbers.astype(np.int64) if are_integers else np.array(names)


def find_class_index(key: Any, labels: Array) -> int | None:
    def normalize(value: Any) -> str:
        word = str(value).casefold()
        return _BOOLEAN_WORDS.get(word, word)

    values = labels.tolist()
    exact = (index for index, label in enumerate(values) if label == key or str(label) == str(key))
    similar = (index for index, label in enumerate(values) if normalize(label) == normalize(key))
    return next(exact, next(similar, None))


def list_label_parameters(estimator: Any) -> dict[str, dict[Any, Any]]:
    parameters = estimator.get_params().items()
    return {name: value for name, value in parameters if name.endswith(_KEYED_BY_LABEL) and isinstance(value, dict)}


def rekey_parameters(estimator: Any, labels: Array, targets: dict[int, Any]) -> None:
    """`targets` maps the index of each class that the training rows have to the value that `fit` gets for it."""
    for name, by_label in list_label_parameters(estimator).items():
        # Runs of formats 1 to 3 may have indices as keys. A new run's keys are checked before it starts.
        indices = {key: index if (index := find_class_index(key, labels)) is not None else key for key in by_label}
        rekeyed = {targets[index]: by_label[key] for key, index in indices.items() if index in targets}
        estimator.set_params(**{name: rekeyed})
