"""A run's trials and curves, as its tables have them."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.settings import Settings
from ..metric_names import sign
from ..records import Array
from ..search.asha import rung_epochs


@dataclass(frozen=True)
class Results:
    settings: Settings
    manifest: dict[str, Any]
    summary: dict[str, Any]
    trials_table: pa.Table
    curves_table: pa.Table

    @cached_property
    def trials(self) -> dict[int, dict[str, Any]]:
        rows = ({"folds": self.summary["folds"]} | row for row in self.trials_table.to_pylist())  # format 2 has none
        return {row["trial"]: row | {"params": json.loads(row["params"])} for row in rows}

    @cached_property
    def shared_folds(self) -> dict[str, int]:
        """How many folds all of a family's trials have. Only on those can they be compared."""
        everyones = self.summary["folds"]
        return {name: min((row["folds"] for row in rows), default=everyones) for name, rows in self.by_family.items()}

    @cached_property
    def by_family(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [row for row in self.trials.values() if row["family"] == name] for name in self.settings.model}

    @property
    def metric(self) -> str:
        return self.settings.select.metric

    @property
    def judged_column(self) -> str:
        return "valid_loss" if self.metric == "loss" else self.metric

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return {name: self.curves_table[name].to_numpy() for name in self.curves_table.column_names}

    def curves(self, trial: int, column: str) -> Array:
        """[folds, epochs], up to the last epoch that all folds have."""
        if not (epochs := self.trials[trial]["epochs"]):
            return np.empty((self.trials[trial]["folds"], 0))
        rows = slice(*np.searchsorted(self._columns["trial"], [trial, trial + 1]))
        values: Array = self._columns[column][rows][self._columns["epoch"][rows] <= epochs]
        return values.reshape(-1, epochs)

    def rungs(self, family: str) -> list[int]:
        """A family of single fits has only the one."""
        asha, trials = self.settings.asha_of(family), self.by_family[family]
        on_all_folds = (row for row in trials if row["folds"] == self.summary["folds"])
        is_one_fit = all(row["epochs"] <= 1 for row in trials) and all(
            row["status"] != "pruned" for row in on_all_folds
        )
        return [1] if is_one_fit else rung_epochs(asha.min_epochs, asha.max_epochs, asha.factor)

    def judged_curve(self, trial: int) -> Array:
        """The mean over its family's shared folds."""
        folds = self.shared_folds[self.trials[trial]["family"]]
        return np.asarray(self.curves(trial, self.judged_column)[:folds].mean(axis=0))

    def score_at(self, trial: int, epoch: int | None = None) -> float:
        """The best of that up to there, signed so that lower is better. One that has diverged is the worst."""
        means = sign(self.metric) * self.judged_curve(trial)[:epoch]
        return float(means.min(initial=np.inf)) if np.isfinite(means).all() else np.inf

    def standing_at_rung(self, trial: int) -> tuple[int, int]:
        """Its place among the trials that were judged where it stopped, and their number."""
        row = self.trials[trial]
        scores = [
            (self.score_at(other["trial"], row["epochs"]), other["trial"])
            for other in self.by_family[row["family"]]
            if other["epochs"] >= row["epochs"]
        ]
        return sorted(scores).index((self.score_at(trial, row["epochs"]), trial)) + 1, len(scores)
