"""Refusing folds that could not be learned from or measured, and metrics that do not fit the task."""

import numpy as np

from .. import metric_names
from ..config.settings import Settings
from ..errors import InputError, suggest
from ..records import Array
from .splits import Splits
from .structure import Structure
from .target import Target


def refuse_unfit_metrics(settings: Settings, target: Target) -> None:
    valid, final = metric_names.names_for(len(target.classes)), settings.final
    named = {f"final.require.{name}={bound:g}": name for name, bound in final.require.items()}
    for setting, name in {f"select.metric={settings.select.metric}": settings.select.metric, **named}.items():
        if name not in valid:
            raise InputError(f"{setting}: a {target.task} task has no such metric. {suggest('', valid)}")
    if final.threshold is not None and target.task != "binary":
        raise InputError(f"final.threshold={final.threshold} needs two classes, but the task is {target.task}.")


def refuse_lone_classes(target: Target, targets: Array, structure: Structure) -> None:
    if not target.classes:
        return
    pairs = np.unique_counts(structure.units * len(target.classes) + targets).values
    for name, count in zip(target.classes, np.bincount(pairs % len(target.classes)), strict=True):
        if count < 2:
            has = (
                "occurs in only one development group" if structure.grouped else "has only one distinct development row"
            )
            raise InputError(
                f"Class '{name}' of '{target.column}' {has}, so the fold that validates on it could not learn it. "
                "Correct the label, merge the class, or remove its rows."
            )


def refuse_unsound_folds(settings: Settings, splits: Splits, target: Target, targets: Array) -> None:
    metric = settings.select.metric
    if settings.select.rule == "one_se" and len(splits) == 1:
        raise InputError(
            f"select.rule=one_se needs the spread over several folds, and cv={settings.cv.name} makes one split. "
            "Use cv=kfold or cv=shuffle."
        )
    needs_variety = metric not in (*metric_names.ROW_MEANS, "rmse")
    for fold in range(len(splits)) if target.classes or needs_variety else ():
        train, valid = (targets[rows] for rows in splits[fold])
        if target.classes and not np.ptp(train):
            raise InputError(
                f"All {len(train):,} training rows of fold {fold} are of class '{target.classes[train[0]]}', so it has "
                f"nothing to learn. {_rarest(target, targets)} Use fewer folds, or bring more rows of that class."
            )
        if needs_variety and not np.ptp(valid):
            raise InputError(
                f"select.metric={metric} cannot be measured in fold {fold} of {len(splits)}, whose {len(valid):,} "
                f"validation rows all have the same target. {_rarest(target, targets)} Use fewer folds, or "
                "select.metric=loss."
            )


def _rarest(target: Target, targets: Array) -> str:
    if not target.classes:
        return f"There are {len(targets):,} development rows."
    counts = np.bincount(targets)
    return f"Class '{target.classes[counts.argmin()]}' has {counts.min():,} of {len(targets):,} development rows."
