"""Fitting and saving the final model."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..cluster.fit import Fit
from ..cluster.workers import Workers
from ..config.families import load_configured_family
from ..config.settings import Settings
from ..errors import InputError, SweepsError
from ..evaluate.model import Part, SavedModel
from ..evaluate.reproduction import find_reproduction_error, validate_saved_model
from ..family import Schema
from ..prepare.dataset import load_development, sealed_rows
from ..prepare.development import Development
from ..records import Trial
from ..report.progress import say
from ..report.text import count
from ..search.curves import Curves
from ..store.checkpoints import Checkpoints
from ..store.run import MODEL, REFITTED_MODEL, RunFolder

_MOST_AVERAGED = 20
_TORCH_IMPORT_SECONDS, _INTERVAL_SECONDS_A_CELL, _MOST_INTERVAL_SECONDS = 2.0, 2e-5, 3.0


def can_average(settings: Settings, folds: int) -> bool:
    """Raises if it cannot, and was asked to."""
    obstacle = None
    if settings.data.time is not None:
        obstacle = "with data.time no fold has trained on the latest rows"
    elif not 1 < folds <= _MOST_AVERAGED:
        obstacle = f"it takes 2 to {_MOST_AVERAGED} folds, and this run has {folds:,}"
    if settings.final.model == "average" and obstacle:
        raise InputError(f"final.model=average cannot be used: {obstacle}. Set final.model=refit.")
    return obstacle is None


def models_to_average(family: str, settings: Settings, manifest: dict[str, Any]) -> int:
    """1 for a refit on all development rows."""
    folds, wanted = int(manifest["cv"]["splits"]), settings.final.model
    is_usual = wanted == "auto" and manifest["rows"]["test"] and load_configured_family(family, settings).averages
    return folds if can_average(settings, folds) and (wanted == "average" or is_usual) else 1


def seconds_to_fit_and_score(winner: Curves, workers: int, settings: Settings, manifest: dict[str, Any]) -> float:
    """A forecast, from what the trial has cost so far."""
    models = models_to_average(winner.trial.family, settings, manifest)
    one_fit = winner.seconds / max(1, winner.fold_epochs) * winner.best.epoch
    share = math.ceil(models / workers) if models > 1 else 1.25
    test_rows, classes = int(manifest["rows"]["test"]), len(manifest["target"]["classes"])
    scoring = models * test_rows * (winner.row_seconds or 0) / 2
    scoring += min(_MOST_INTERVAL_SECONDS, _INTERVAL_SECONDS_A_CELL * test_rows * classes)
    if load_configured_family(winner.trial.family, settings).uses_gpu:
        share *= max(1, min(manifest["cv"]["splits"], 5) / share) ** 0.3  # a smaller batch costs more for each member
        scoring += _TORCH_IMPORT_SECONDS * ("torch" not in sys.modules)
    return float(one_fit * share + scoring)


def fit_unless_saved(
    chosen: dict[str, Any], run: RunFolder, manifest: dict[str, Any], settings: Settings, workers: Workers
) -> None:
    """Raises a SealError unless the model that is then in the run reproduces the trainer's predictions."""
    trial, epochs = Trial(chosen["trial"], chosen["family"], chosen["params"]), chosen["best_epoch"]
    models, development = models_to_average(trial.family, settings, manifest), load_development(run, manifest)
    if not _is_saved(run, trial, epochs, models):
        rows = (
            f"each of the {models} folds, to average them,"
            if models > 1
            else f"all {len(development.table):,} development rows"
        )
        checkpoints = Checkpoints(run / "checkpoints-of-fit" / f"{models}-models-{epochs}-epochs")
        parts, schema = _fit_parts(chosen, models, development, rows, checkpoints, settings, workers)
        about = settings.model[trial.family].target, development.columns, development.target, manifest["id_column"]
        SavedModel(trial, epochs, *about, schema, parts).save(run)
        _delete_checkpoints(checkpoints)
    validate_saved_model(run, development.table, settings.train.precision)


def refit_on_all_rows(
    chosen: dict[str, Any], run: RunFolder, manifest: dict[str, Any], settings: Settings, workers: Workers
) -> dict[str, Any]:
    """Only for a run that has scored its test rows. Saves REFITTED_MODEL, and returns the summary's `refit_all`."""
    tested, development = SavedModel.load(run, MODEL), load_development(run, manifest)
    test = sealed_rows(run, manifest).select(development.table.column_names)
    targets = development.target.read(test)
    test = test.filter(targets >= 0 if development.target.classes else np.isfinite(targets))
    table = pa.concat_tables([development.table, test])
    # Text among the test rows' numbers is a missing value, as it was when they were scored.
    columns = replace(development.columns, lenient=tuple(development.columns.names))
    checkpoints = Checkpoints(run / "checkpoints-of-fit" / "all-rows")
    blocks = np.append(development.blocks, np.full(len(test), development.blocks.max() + 1))
    rows = f"all {len(table):,} development and test rows"
    all_rows = replace(development, table=table, columns=columns, blocks=blocks)
    parts, schema = _fit_parts(chosen, 1, all_rows, rows, checkpoints, settings, workers)
    replace(tested, schema=schema, parts=parts).save(run, REFITTED_MODEL)
    _delete_checkpoints(checkpoints)
    if problem := find_reproduction_error(run, REFITTED_MODEL, table, settings.train.precision):
        run.delete(REFITTED_MODEL)
        raise SweepsError(f"final.refit_all=true: the refitted model {problem}, so it was discarded.")
    return {
        "rows": len(table),
        "model": REFITTED_MODEL,
        "sha256": run.sha256(REFITTED_MODEL),
        "tested_model": MODEL,
        "tested_sha256": run.sha256(MODEL),
    }


def _is_saved(run: RunFolder, trial: Trial, epochs: int, model_count: int) -> bool:
    """A model of formats 1 to 3 cannot be checked, so it is fitted again."""
    if not run.exists(MODEL):
        return False
    saved = SavedModel.load(run, MODEL)
    is_same_fit = (saved.trial, saved.epochs, len(saved.parts)) == (trial, epochs, model_count)
    return is_same_fit and saved.parts[0].check_rows is not None


def _fit_parts(
    chosen: dict[str, Any],
    models: int,
    development: Development,
    rows_text: str,
    checkpoints: Checkpoints,
    settings: Settings,
    workers: Workers,
) -> tuple[list[Part], Schema]:
    trial, epochs = Trial(chosen["trial"], chosen["family"], chosen["params"]), chosen["best_epoch"]
    folds = development.encode_final_folds(models)
    length = f" for {count(epochs, 'epoch')}" if chosen["epochs"] > 1 else ""
    say(f"Fitting {trial.family} trial {trial.number} on {rows_text}{length}".rstrip(",") + ".")
    fit = Fit(trial, epochs, models, settings.train.checkpoint_seconds, checkpoints)
    workers.do(fit, {trial.family: load_configured_family(trial.family, settings)}, folds, settings)
    parts = [
        Part(fold.encoder, fold.transform, fit.models[index], fold.valid_rows, fit.predictions[index])
        for index, fold in enumerate(folds[index] for index in range(models))
    ]
    return parts, folds.schema


def _delete_checkpoints(checkpoints: Checkpoints) -> None:
    for member in list(checkpoints.epochs):
        checkpoints.delete(member)
