"""A finished sweep's results, corrected for selection bias, compared and diagnosed."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from .. import metric_names
from ..metrics import Scorer
from . import diagnoses
from .choice import Contest
from .compare import LEVEL, CandidateScores, PairedTest
from .out_of_fold import OutOfFold
from .resampling import Resamples
from .selection_bias import SelectionBiasEstimator
from .standings import Standings, result
from .threshold import tune_threshold

_BASELINE = -1


class Review:
    def __init__(self, standings: Standings, out_of_fold: OutOfFold) -> None:
        self._standings, self._out_of_fold, self._development = standings, out_of_fold, standings.development
        self._metric, self._stored = self._development.metric, out_of_fold.trials()
        self._sign = metric_names.sign(self._metric)

    def _scorer(self, trial: int, threshold: float | None = None) -> Scorer:
        own = self._out_of_fold
        predictions = self._standings.guesses[own.folds] if trial == _BASELINE else own.read(trial)
        return Scorer(predictions, own.targets, self._development.target.positive, threshold)

    @cached_property
    def _bias(self) -> SelectionBiasEstimator:
        passes = 0 if self._metric in metric_names.ROW_MEANS else len(self._stored) * self._development.schema.outputs
        resamples = Resamples(self._out_of_fold.blocks, self._out_of_fold.weights, passes)
        return SelectionBiasEstimator(self._scorer, resamples, self._metric, self._out_of_fold.fold_fraction)

    def _is_stored(self, contest: Contest) -> bool:
        return all(curves.trial.number in self._stored for curves in contest.candidates)

    def corrected(self, contest: Contest) -> dict[str, Any]:
        """The winner's result. Without every candidate's predictions it has no corrected estimates."""
        assert contest.winner is not None
        plain = result(contest.winner)
        for key, name in {"loss": "loss", "metric": self._metric}.items():
            if f"{key}_mean" in plain:
                correction = self._bias.estimate_correction(contest, name) if self._is_stored(contest) else None
                plain[f"{key}_corrected"] = None if correction is None else plain[f"{key}_mean"] + correction
        return plain

    def picked(self, contest: Contest) -> dict[str, Any]:
        """The user has seen the leaderboard, so a pick is taken to be no better than the bests that it shows."""
        own, standings = self.corrected(contest), self._standings
        bounds = [own, *(self.corrected(standings.contest(among, by_rule=False)) for among in (own["family"], None))]
        for key, sign in {"loss_corrected": 1, "metric_corrected": self._sign}.items():
            if key in own:
                values = [each[key] for each in bounds]
                own[key] = None if None in values else sign * max(sign * value for value in values)
        return own

    def _get_winner_scores(self, contest: Contest) -> CandidateScores:
        assert contest.winner is not None
        folds = np.array(contest.winner.fold_values(self._metric, contest.winner.best.epoch))
        draws = self._bias.score_in_bag(contest.winner.trial.number)
        return CandidateScores(
            self._sign * folds, self._sign * self._bias.estimate_correction(contest, self._metric), draws
        )

    def findings(self) -> dict[str, Any]:
        """What the summary of a finished sweep has beyond its standings."""
        standings, overall = self._standings, self._standings.contest()
        if overall.winner is None:
            return {}
        contests = {name: standings.contest(name, by_rule=False) for name in standings.families}
        contests = {name: contest for name, contest in contests.items() if contest.winner}
        found, comparisons = list(diagnoses.of_columns(self._development, standings.settings)), []
        if self._is_stored(overall):
            is_by_time, blocks = "time" in standings.manifest["split_by"], self._bias.resamples.blocks
            test = PairedTest(self._development.splits.valid_to_train, blocks, self._metric, is_by_time)
            comparisons = test.compare_all(
                {name: self._get_winner_scores(contest) for name, contest in contests.items()}
            )
            baseline_folds = self._sign * np.array(standings.baseline[self._metric])
            baseline = CandidateScores(baseline_folds, 0.0, self._bias.score_in_bag(_BASELINE))
            lead = test.compute_lead(self._get_winner_scores(overall), baseline)
            if lead.difference <= 0 or lead.p / 2 >= LEVEL:
                found.append(diagnoses.like_baseline(overall.winner, lead.difference <= 0, standings.settings))
        for name, contest in contests.items():
            assert contest.winner is not None
            found += diagnoses.of_family(contest.winner, standings.families[name], standings.settings)
        return {
            "families": {name: self.corrected(contest) for name, contest in contests.items()},
            "chosen": self.corrected(overall),
            "comparisons": comparisons,
            "diagnoses": list(map(asdict, found)),
        }

    def threshold(self, trial: int, metric: str) -> float:
        own, positive = self._out_of_fold, self._development.target.positive
        return tune_threshold(own.read(trial)[:, positive], own.targets == positive, own.weights, metric)

    def estimates(self, contest: Contest, chosen: dict[str, Any], threshold: float | None) -> dict[str, Any]:
        """Every metric's corrected estimate and interval, for a run that has no test rows."""
        own, names = self._out_of_fold, metric_names.names_for(len(self._development.target.classes))
        resamples = Resamples(own.blocks, own.weights, len(self._stored) * self._development.schema.outputs)
        bias = SelectionBiasEstimator(
            lambda trial: self._scorer(trial, threshold), resamples, self._metric, own.fold_fraction
        )
        scorer, values, intervals = self._scorer(chosen["trial"], threshold), {}, {}
        for name in names:
            resampled, real = bias.score_out_of_bag(contest, name)
            theirs = resampled[np.isfinite(resampled - real)]
            values[name] = self._fold_mean(scorer, name) + bias.estimate_correction(contest, name)
            if name == "loss" or (name == self._metric and (threshold is None or name in metric_names.RANKING)):
                values[name] = chosen["loss_corrected" if name == "loss" else "metric_corrected"] or values[name]
            intervals[name] = (
                resamples.interval(theirs + values[name] - theirs.mean(), scorer, name) if len(theirs) else None
            )
        return {"values": values, "intervals": intervals}

    def _fold_mean(self, scorer: Scorer, metric: str) -> float:
        """Where a fold is too small to have the metric, it is measured on all folds' rows at once."""
        own, sizes = self._out_of_fold, self._development.splits.valid_sizes
        folds = [scorer(metric, own.weights * (own.folds == n)) for n in range(len(sizes) if sizes.min() > 1 else 0)]
        return float(np.mean(folds)) if folds and np.isfinite(folds).all() else scorer(metric, own.weights)
