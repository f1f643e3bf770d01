"""The trials as results: their scores, each family's best, and the one that is chosen."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.families import SearchedFamily
from ..config.settings import Settings
from ..prepare.development import Development
from ..records import Array
from ..search.curves import Curves
from ..search.planner import Planner
from .choice import Contest

_TRIALS = {
    "trial": pa.int64(),
    "family": pa.string(),
    "params": pa.string(),
    "status": pa.string(),
    "epochs": pa.int64(),
    "folds": pa.int64(),
    "best_epoch": pa.int64(),
    "loss_mean": pa.float64(),
    "loss_std": pa.float64(),
    "fold_losses": pa.list_(pa.float64()),
    "error": pa.string(),
}
_METRIC = {"metric_mean": pa.float64(), "metric_std": pa.float64(), "fold_metrics": pa.list_(pa.float64())}
_MEANS = ("loss_mean", "loss_std", "metric_mean", "metric_std")


def spread(values: Mapping[str, Sequence[float]], metric: str) -> dict[str, Any]:
    """Of the folds' loss, and of select.metric if it is another. A single split has no standard deviation."""
    summary: dict[str, Any] = {}
    for name, key, plural in [("loss", "loss", "losses"), (metric, "metric", "metrics")][: 1 + (metric != "loss")]:
        folds = list(values[name])
        summary[f"{key}_mean"] = mean = math.fsum(folds) / len(folds)
        summary[f"{key}_std"] = math.dist(folds, [mean] * len(folds)) / math.sqrt(len(folds) - 1) if folds[1:] else None
        summary[f"fold_{plural}"] = folds
    return summary


def result(curves: Curves) -> dict[str, Any]:
    """A trial that diverged or failed has no score, so that nobody ranks it by accident."""
    trial, epoch = curves.trial, curves.best.epoch
    about = {"trial": trial.number, "family": trial.family, "params": trial.params, "epochs": curves.epochs}
    if epoch and curves.ending in (None, "complete"):
        values = {name: curves.fold_values(name, epoch) for name in ("loss", *curves.others)}
        about |= {"best_epoch": epoch, **spread(values, curves.metric)}
        about |= {"rotating_loss": values["rotating_loss"][0]} if "rotating_loss" in values else {}
    return about


class Standings:
    def __init__(
        self,
        planner: Planner,
        settings: Settings,
        families: Mapping[str, SearchedFamily],
        manifest: dict[str, Any],
        development: Development,
    ) -> None:
        self.planner, self.settings, self.families, self.development = planner, settings, families, development
        self.manifest = manifest
        self.guesses, self.baseline = development.baseline()

    def _footprint(self, curves: Curves) -> tuple[int | None, float | None]:
        """At its best epoch."""
        share = curves.best.epoch / curves.epochs if self.families[curves.trial.family].family.grows else 1
        return curves.size and round(curves.size * share), curves.row_seconds and curves.row_seconds * share

    def _complexity(self, curves: Curves) -> tuple[float, ...]:
        family = self.families[curves.trial.family].family
        return self._footprint(curves)[0] or math.inf, -family.restraint(family.hyperparameters(**curves.trial.params))

    def _costs(self, family: str, best: Curves | None) -> dict[str, Any]:
        size, row_seconds = self._footprint(best) if best else (None, None)
        seconds = self.planner.searches[family].seconds
        return {"seconds": seconds, "size": size, "predict_seconds_a_row": row_seconds}

    def contest(self, family: str | None = None, by_rule: bool = True) -> Contest:
        """Among one family's trials or all. Unless `by_rule`, the best wins whatever select.rule says."""
        trials = self.planner.curves if family is None else self.planner.searches[family].curves
        simplest = by_rule and self.settings.select.rule == "one_se"
        searches = [search for name, search in self.planner.searches.items() if family in (None, name)]
        pruned = [search.furthest(trial) for search in searches for trial in sorted(search.ladder.pruned)]
        pruned = [curves for curves in pruned if curves.best.epoch and not trials[curves.trial.number].ending]
        return Contest.of(trials.values(), self._complexity if simplest else None, pruned)

    def summary(self) -> dict[str, Any]:
        planner, manifest = self.planner, self.manifest
        best = {name: self.contest(name, by_rule=False).winner for name in planner.searches}
        chosen, counts, errors = self.contest().winner, {}, {}
        for name, search in planner.searches.items():
            counts[name] = Counter(map(search.status, search.curves)) + Counter(
                unfinished=search.planned - len(search.curves)
            )
            if counts[name]["failed"]:
                errors[name] = next(curves.error for curves in search.curves.values() if curves.error)
        return {
            "source": manifest["source"],
            "target": manifest["target"]["column"],
            "task": manifest["target"]["task"],
            "rows": manifest["rows"],
            "folds": planner.folds,
            "cv": manifest["cv"],
            "split_by": manifest["split_by"],
            "weight": manifest["target"]["weight_column"],
            "select": self.settings.select.model_dump(),
            "finished": planner.finished,
            "trials": sum(search.planned for search in planner.searches.values()),
            "statuses": counts,
            "errors": errors,
            "epochs_trained": sum(curves.fold_epochs for curves in planner.furthest()) / planner.folds,
            "baseline": spread(self.baseline, self.development.metric),
            "families": {name: result(curves) for name, curves in best.items() if curves},
            "costs": {name: self._costs(name, curves) for name, curves in best.items()},
            "chosen": chosen and result(chosen),
            "seal": {key: manifest["seal"][key] for key in ("seen_test_rows", "openings")},
        }


def trials_table(planner: Planner) -> pa.Table:
    """A trial that was only screened has no mean, since an easy fold would put it ahead of the complete ones."""
    rows = [
        result(curves)
        | dict.fromkeys(_MEANS if curves.folds < planner.folds else ())
        | {
            "folds": curves.folds,
            "params": json.dumps(curves.trial.params),
            "status": planner.searches[curves.trial.family].status(curves.trial.number),
            "error": planner.curves[curves.trial.number].error,
        }
        for curves in planner.furthest()
    ]
    has_metric = any(curves.metric != "loss" for curves in planner.curves.values())
    return pa.Table.from_pylist(rows, pa.schema(_TRIALS | (_METRIC if has_metric else {})))


def curves_table(planner: Planner) -> pa.Table:
    trials = [curves for curves in planner.furthest() if curves.fold_epochs]
    lengths = np.array([len(losses) for curves in trials for losses in curves.valid_loss], np.int64)
    members = [(curves.trial.number, fold) for curves in trials for fold in range(curves.folds)]
    numbers, folds = np.array(members, np.int64).reshape(-1, 2).T
    columns: dict[str, Array] = {
        "trial": numbers.repeat(lengths),
        "fold": folds.repeat(lengths),
        "epoch": np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths) + 1,
    }
    named = [{"train_loss": curves.train_loss, "valid_loss": curves.valid_loss, **curves.others} for curves in trials]
    for name in named[0] if named else ("train_loss", "valid_loss"):
        columns[name] = np.fromiter((value for own in named for fold in own[name] for value in fold), np.float64)
    return pa.table(columns)
