"""scikit-learn's estimators, made repeatable and stored without a pickle."""

import zipfile
from typing import Any

import numpy as np

from ..errors import InputError
from ..records import Array


def seeded(estimator: Any, seed: int) -> Any:
    """With every `random_state` that was left open set."""
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed % 2**32))


def to_bytes(estimator: Any) -> Array:
    import skops.io

    try:
        return np.frombuffer(skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1), np.uint8)
    except Exception as error:
        raise InputError(
            f"A fitted {type(estimator).__name__} cannot be stored with skops ({type(error).__name__}: {error}). "
            "Have it keep only numbers, text, lists, dicts, arrays and estimators: for a pandas object, its "
            ".to_dict(). Name a function with {_target_: hydra.utils.get_method, path: ...}, not with _partial_."
        ) from error


def from_bytes(stored: Array) -> Any:
    """Its classes are trusted as far as the run is, whose config names code to import anyway."""
    import skops.io

    try:
        return skops.io.loads(stored.tobytes(), trusted=skops.io.get_untrusted_types(data=stored.tobytes()))
    except (AttributeError, ImportError, TypeError) as error:
        raise InputError(
            f"A fitted estimator cannot be loaded with skops ({type(error).__name__}: {error}). Its classes and "
            "functions must be importable by name, which a lambda is not."
        ) from error
