"""The decisions that come late: which trial to fit, at what threshold, and what counts as a GO."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..config.settings import Settings
from ..errors import InputError, suggest
from ..evaluate.choice import Contest
from ..evaluate.out_of_fold import OutOfFold
from ..evaluate.review import Review
from ..evaluate.standings import Standings
from ..prepare.dataset import load_development
from ..prepare.target_leakage import validate_no_target_leakage
from ..store.run import RunFolder, final_scores
from .fitting import models_to_average
from .results import replayed


@dataclass(frozen=True)
class Pick:
    """A candidate in place of the sweep's own choice."""

    family: str | None = None
    trial: int | None = None

    def __bool__(self) -> bool:
        return self.family is not None or self.trial is not None

    def __str__(self) -> str:
        return f"--family {self.family}" if self.trial is None else f"--trial {self.trial}"


class Decider:
    """It reads the sweep's journal and predictions only if a decision needs them."""

    def __init__(self, run: RunFolder, settings: Settings, manifest: dict[str, Any], pick: Pick) -> None:
        self._run, self._settings, self._manifest, self._pick = run, settings, manifest, pick

    @cached_property
    def _standings(self) -> Standings:
        return replayed(self._run, self._settings, self._manifest)

    @cached_property
    def _review(self) -> Review:
        return Review(self._standings, OutOfFold(self._run, self._standings.development))

    def _contest(self) -> Contest:
        pick, planner = self._pick, self._standings.planner
        if pick.trial is not None:
            curves = planner.curves.get(pick.trial)
            if curves is None or curves.ending != "complete":
                state = f"that trial is {planner.searches[curves.trial.family].status(pick.trial)}" if curves else ""
                complete = [str(each.trial.number) for each in self._standings.contest(by_rule=False).candidates]
                raise InputError(
                    f"{pick}: {state or 'the run has no such trial'}. Only a complete one can be chosen. "
                    f"From the best down: {', '.join(complete[:20])}{' and more' * (len(complete) > 20)}."
                )
            return Contest([curves])
        if pick.family is not None and pick.family not in planner.searches:
            raise InputError(f"{pick}: the run has no such family. {suggest(pick.family, planner.searches)}")
        if not (contest := self._standings.contest(pick.family)).candidates:
            raise InputError(f"{pick}: none of its trials was completed. Pick another family.")
        return contest

    def decide(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        pick, final = self._pick, self._settings.final
        if not final_scores(summary):
            development = load_development(self._run, self._manifest)
            validate_no_target_leakage(development, self._settings, self._manifest["rows"]["test"] > 0)
        if pick:
            chosen: dict[str, Any] = self._review.picked(self._contest()) | {"picked": str(pick)}
        else:
            chosen = summary.get("chosen_by_sweep", summary["chosen"])
        tuned_for = final.threshold if isinstance(final.threshold, str) else None
        threshold = self._review.threshold(chosen["trial"], tuned_for) if tuned_for else final.threshold
        models = models_to_average(chosen["family"], self._settings, self._manifest)
        return {
            "chosen": chosen,
            "models": models,
            "threshold": threshold,
            "threshold_tuned_for": tuned_for,
            "require": final.require,
        }

    def estimates(self, decisions: Mapping[str, Any]) -> dict[str, Any]:
        return self._review.estimates(self._contest(), decisions["chosen"], decisions["threshold"])
