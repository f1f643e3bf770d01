"""Comparing finished runs: in pairs where they had the same folds, and by ranks where they had different data."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..metric_names import sign, stored_as
from ..metrics import Scorer
from ..prepare.dataset import load_development
from ..records import Array
from ..store.run import MANIFEST, RunFolder
from .compare import LEVEL, CandidateScores, PairedTest
from .out_of_fold import OutOfFold
from .resampling import Resamples


class ComparedRun:
    def __init__(self, run: RunFolder, summary: dict[str, Any], label: str) -> None:
        self.run, self.summary, self.label = run, summary, label
        development = load_development(run, run.read_json(MANIFEST))
        truth, self.is_by_time = development.truth, "time" in summary["split_by"]
        # Not the table's fingerprint: runs with other columns of the same rows can be paired too.
        self.data = _digest([truth.targets, *([] if truth.weights is None else [truth.weights])])
        self.folds = _digest([truth.targets, *development.splits.to_arrays().values()]) + self.data
        self.valid_to_train, self.draws, self.blocks = development.splits.valid_to_train, dict[str, Array](), 0
        if len(development.splits) == 1:  # which has no spread over folds
            own = OutOfFold(run, development)
            resamples, scorer = (
                Resamples(own.blocks, own.weights, 1),
                Scorer(own.read(summary["chosen"]["trial"]), own.targets, truth.positive),
            )
            self.draws = {name: sign(name) * resamples.drawn(scorer, name) for name in {"loss", self.metric}}
            self.blocks = resamples.blocks

    @cached_property
    def metric(self) -> str:
        return str(self.summary["select"]["metric"])

    def get_scores(self, metric: str) -> CandidateScores:
        chosen, key = self.summary["chosen"], stored_as(metric)
        folds = np.array(chosen["fold_losses" if metric == "loss" else "fold_metrics"])
        correction = _honest(chosen, metric) - chosen[f"{key}_mean"]
        return CandidateScores(sign(metric) * folds, sign(metric) * correction, self.draws.get(metric, np.empty(0)))


def _digest(arrays: Iterable[Array]) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def _honest(result: Mapping[str, Any], metric: str) -> float:
    corrected = result.get(f"{stored_as(metric)}_corrected")
    return float(result[f"{stored_as(metric)}_mean"] if corrected is None else corrected)


def _grouped(runs: Sequence[ComparedRun], key: Callable[[ComparedRun], str]) -> list[list[ComparedRun]]:
    return [[run for run in runs if key(run) == value] for value in dict.fromkeys(map(key, runs))]


def compare_runs(runs: Sequence[ComparedRun]) -> dict[str, Any]:
    tables = [_table(same) for same in _grouped(runs, lambda run: run.data)]
    return {"tables": tables} | (_ranks(tables) if len(tables) > 1 else {})


def _table(runs: list[ComparedRun]) -> dict[str, Any]:
    """Of the runs on one table. A family's score is the mean over them, since other seeds are no other tables."""
    metric = runs[0].metric if len({run.metric for run in runs}) == 1 else "loss"
    paired = [same for same in _grouped(runs, lambda run: run.folds) if len(same) > 1]
    bests = [(name, result) for run in runs for name, result in run.summary["families"].items()]
    return {key: runs[0].summary[key] for key in ("source", "target", "task")} | {
        "metric": metric,
        "runs": [
            {"run": run.run.location, "label": run.label, "corrected": _honest(run.summary["chosen"], metric)}
            | {key: run.summary.get(key) for key in ("chosen", "test", "rows")}
            for run in runs
        ],
        "same_folds": len({run.folds for run in runs}) == 1,
        "comparisons": [
            pair
            for same in paired
            for pair in PairedTest(same[0].valid_to_train, same[0].blocks, metric, same[0].is_by_time).compare_all(
                {run.run.location: run.get_scores(metric) for run in same}
            )
        ],
        "families": {
            name: float(np.mean([_honest(result, metric) for other, result in bests if other == name]))
            for name, _ in bests
        },
    }


def _ranks(tables: list[dict[str, Any]]) -> dict[str, Any]:
    """Among the families that every table has, with Nemenyi's least difference that chance would not explain."""
    from scipy.stats import rankdata, studentized_range

    shared = [name for name in tables[0]["families"] if all(name in table["families"] for table in tables)]
    if (count := len(shared)) < 2:
        return {"mean_ranks": {}, "critical_difference": None}
    scores = [[sign(table["metric"]) * table["families"][name] for name in shared] for table in tables]
    spread = math.sqrt(count * (count + 1) / (12 * len(tables)))
    return {
        "mean_ranks": dict(zip(shared, rankdata(scores, axis=1).mean(axis=0).tolist(), strict=True)),
        "critical_difference": float(studentized_range.ppf(1 - LEVEL, count, np.inf) * spread),
    }
