"""Small public tables that come with scikit-learn, so that trying the tool needs no download."""

import pyarrow as pa

from sweeps.errors import InputError, suggest

_TARGETS = {"breast_cancer": "diagnosis", "diabetes": "progression", "digits": "digit"}


def load(name: str) -> pa.Table:
    if name not in _TARGETS:
        raise InputError(f"data.loader.name={name}: there is no such sample. {suggest(name, _TARGETS)}")
    from sklearn import datasets

    sample = getattr(datasets, f"load_{name}")()
    target = sample.target_names[sample.target] if "target_names" in sample else sample.target
    return pa.table([*sample.data.T, target], names=[*map(str, sample.feature_names), _TARGETS[name]])
