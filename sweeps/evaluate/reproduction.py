"""Before the seal opens: the saved model, loaded as `predict` loads it, must give what the trainer predicted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import InputError, SealError
from ..store.run import MODEL, RunFolder
from .model import SavedModel

# Root mean square difference, in probability or in standard deviations of the target. A saved model computes in fp32.
_TOLERANCES = {"fp32": 1e-3, "bf16": 5e-2}


def find_reproduction_error(run: RunFolder, file_name: str, training_table: pa.Table, precision: str) -> str | None:
    try:
        return _compare_predictions(SavedModel.load(run, file_name), training_table, _TOLERANCES[precision])
    except Exception as error:  # the user's own code runs here
        return f"cannot predict development rows ({type(error).__name__}: {error})"


def validate_saved_model(run: RunFolder, development_table: pa.Table, precision: str) -> None:
    if problem := find_reproduction_error(run, MODEL, development_table, precision):
        raise SealError(
            f"The seal stays closed: the saved model {problem}, so it is not the model that was trained. Usually it "
            "depends on state that is not saved, such as a global variable or a class attribute, or its code has "
            f"changed since the fit. Correct that, delete {(run / MODEL).location} so that it is fitted again, and "
            f"run: sweeps final {run.argument}"
        )


def validate_model_code(run: RunFolder, model: SavedModel, load_table: Callable[[], pa.Table], precision: str) -> None:
    """Before `predict`: a user's class may have been edited since the fit. Runs store no code."""
    if model.family_target.startswith("sweeps_models.") or model.parts[0].check_rows is None:
        return
    try:
        problem = _compare_predictions(replace(model, parts=model.parts[:1]), load_table(), _TOLERANCES[precision])
    except Exception:  # the development rows or a dataset's files need not be on this machine
        return
    if problem:
        raise InputError(
            f"The model of {run.location} now {problem}, so the code of {model.family_target} has changed since the "
            "fit. Restore that code, or start another run."
        )


def _compare_predictions(model: SavedModel, development_table: pa.Table, tolerance: float) -> str | None:
    for part in model.parts:
        assert part.check_rows is not None
        assert part.check_outputs is not None
        rows = model.columns.read(development_table.take(part.check_rows), strict=False)[0]
        errors = replace(model, parts=[part]).outputs(rows) - part.check_outputs
        scale = np.maximum(part.encoder.target_scale, np.abs(part.check_outputs - part.encoder.target_centre))
        if not np.sqrt(np.square(errors / scale).mean()) <= tolerance:
            return (
                f"differs from the trainer's predictions for {len(errors):,} development rows by up to "
                f"{np.abs(errors).max():.3g}"
            )
    return None
