"""The chosen trial's stored predictions, beside the truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..prepare.dataset import load_development, sealed_rows
from ..prepare.target import Target
from ..records import Array
from ..store.run import TEST_PREDICTIONS, RunFolder, final_scores
from .out_of_fold import OutOfFold, output_columns
from .results import Results


@dataclass(frozen=True)
class Predictions:
    side: Literal["validation", "test"]
    target: Target
    outputs: Array  # [rows, outputs]
    truth: Array  # values, or class numbers with -1 for one that the model does not know
    weights: Array
    threshold: float | None


def predictions_of_choice(run: RunFolder, results: Results) -> list[Predictions]:
    """Those of the test rows only if the final job has scored them."""
    summary, manifest, found = results.summary, results.manifest, []
    if not summary["chosen"]:
        return []
    development = load_development(run, manifest)
    target, own = development.target, OutOfFold(run, development)
    threshold = final_scores(summary).get("threshold")
    if (trial := summary["chosen"]["trial"]) in own.trials():
        weights = development.truth.weights
        weights = np.ones(len(own.targets)) if weights is None else weights[development.splits.validation[0]]
        found.append(Predictions("validation", target, own.read(trial), own.targets, weights, threshold))
    if "test" in summary:
        rows, table = sealed_rows(run, manifest), run.read_table(TEST_PREDICTIONS)
        outputs = np.column_stack([table[name].to_numpy() for name in output_columns(target)])
        truth, given = target.read(rows), target.weights(rows)
        scored, weights = np.isfinite(truth), np.ones(len(truth)) if given is None else given
        found.append(Predictions("test", target, outputs[scored], truth[scored], weights[scored], threshold))
    return found
