"""The final job: decide, fit, save the model, record the opening, and only then score."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..cluster.workers import Workers
from ..config.compose import amend
from ..errors import InputError, SealError, SweepsError
from ..evaluate.model import SavedModel, model_digest
from ..evaluate.opening import Door
from ..evaluate.score import as_result, judged, score
from ..prepare import dataset
from ..prepare.soundness import refuse_unfit_metrics
from ..prepare.target import Target
from ..report.progress import say
from ..store.run import MANIFEST, MODEL, OPENING, SUMMARY, TEST_PREDICTIONS, RunFolder
from .decisions import Decider, Pick
from .fitting import fit_unless_saved, refit_on_all_rows
from .submit import take_over

# What the final job may be given: the late decisions, where the ledger lies and where it runs.
_MAY_CHANGE = ("final.", "seal.ledger", "train.checkpoint_seconds", "train.timeout_seconds", "cluster.")
_NO_PICK = Pick()


class FinalJob:
    """Making one checks everything and changes nothing. The caller holds the run's lock."""

    def __init__(
        self, run: RunFolder, overrides: Sequence[str] = (), pick: Pick = _NO_PICK, reopen: str | None = None
    ) -> None:
        if pick.family is not None and pick.trial is not None:
            raise InputError("--family and --trial each pick a candidate. Give only one.")
        if reopen is not None and not reopen.strip():
            raise InputError("--reopen needs a reason, which is kept with the result.")
        self._run, self._reopen, self._pick = run, reopen, pick
        self._stored = run.settings()
        self._settings = amend(self._stored, overrides, _MAY_CHANGE)
        take_over(run)
        if not run.exists(SUMMARY):
            raise SealError(
                f"The sweep in {run.location} was cut off, so nothing is chosen and the seal stays closed. "
                f"Finish it first: sweeps resume {run.argument}"
            )
        self.summary, self._manifest = run.read_json(SUMMARY), run.read_json(MANIFEST)
        if self.summary["chosen"] is None:
            raise SealError(f"No trial in {run.location} was completed, so there is nothing to score.")
        refuse_unfit_metrics(self._settings, Target.from_json(self._manifest["target"]))
        self._decider = Decider(run, self._settings, self._manifest, pick)
        self._door: Door | None = None
        self.opening_number: int | None = None
        self._opening: dict[str, Any] | None = None
        if "test" in self.summary:
            self.decisions = self._as_recorded(self.summary["test"] | {"chosen": self.summary["chosen"]})
        elif self._manifest["rows"]["test"]:
            dataset.verify_sealed_rows(run, self._manifest)
            self._door = self._create_door()
            self._look_at_ledger(self._door)
        else:
            self.decisions = self._decider.decide(self.summary)

    def _look_at_ledger(self, door: Door) -> None:
        opening = door.own_opening()
        if opening is not None and opening["model"] == model_digest(self._run):
            self._opening, self.decisions = opening, self._as_recorded(opening["decisions"])
            self.opening_number = opening["number"]
            return
        if opening is not None and opening["run"] == self._run.absolute and self._reopen is None:
            raise SealError(
                f"{self._run.location} opened its seal on {opening['date']} for a model that is no longer in it. "
                f"Restore {MODEL}, or open the rows again on the record: "
                f"sweeps final {self._run.argument} --reopen REASON"
            )
        self.decisions = self._decider.decide(self.summary)
        self.opening_number = door.next_number(self._reopen)  # a refusal should not wait for the fit

    def _as_recorded(self, recorded: dict[str, Any]) -> dict[str, Any]:
        """Once the seal is open, a decision may be repeated or left out, but not changed."""
        final, chosen = self._settings.final, recorded["chosen"]
        threshold = recorded["threshold_tuned_for"] or recorded["threshold"]
        if (
            (self._pick and self._decider.decide(self.summary)["chosen"]["trial"] != chosen["trial"])
            or final.require not in (self._stored.final.require, recorded["require"])
            or final.threshold not in (self._stored.final.threshold, threshold)
            or final.model not in (self._stored.final.model, "average" if recorded["models"] > 1 else "refit")
        ):
            raise SealError(
                f"{self._run.location} has opened its seal for {chosen['family']} trial {chosen['trial']}, which froze "
                "the choice and every other decision: new ones would be made with the test rows in mind. "
                f"For the result as it was decided: sweeps final {self._run.argument}"
            )
        return {key: recorded[key] for key in ("chosen", "threshold", "threshold_tuned_for", "require", "models")}

    def carry_out(self, workers: Workers) -> dict[str, Any]:
        """Returns the summary with its `test`, or its `estimate` if nothing is sealed."""
        run, summary, decisions = self._run, self.summary, self.decisions
        if "test" in summary:
            say("This run has opened its seal before. This is the stored result.")
            self._restore_opening()
            return self._refit_if_requested(workers)
        if self._opening is None:
            fit_unless_saved(decisions["chosen"], run, self._manifest, self._settings, workers)
        # Read back, so that what is scored is what `predict` will use.
        model = SavedModel.load(run, MODEL)
        if self._opening is None and model.threshold != decisions["threshold"]:
            model = replace(model, threshold=decisions["threshold"])
            model.save(run)
        if self._door is None:
            key, result = "estimate", as_result(model, **self._decider.estimates(decisions))
        else:
            key, result = "test", self._open_and_score(self._door, model)
        own_choice = summary.pop("chosen_by_sweep", summary["chosen"])
        summary |= {"chosen_by_sweep": own_choice} if "picked" in decisions["chosen"] else {}
        summary["chosen"] = decisions["chosen"]
        summary[key] = judged(result, decisions["require"]) | {
            name: decisions[name] for name in ("threshold_tuned_for", "models")
        }
        run.write_json(SUMMARY, summary)
        return self._refit_if_requested(workers)

    @property
    def will_refit(self) -> bool:
        return self._settings.final.refit_all and self._manifest["rows"]["test"] > 0 and "refit_all" not in self.summary

    def _refit_if_requested(self, workers: Workers) -> dict[str, Any]:
        run, summary = self._run, self.summary
        if self.will_refit:
            try:
                summary["refit_all"] = refit_on_all_rows(
                    summary["chosen"], run, self._manifest, self._settings, workers
                )
            except (SweepsError, KeyboardInterrupt) as error:
                error.add_note(
                    "The test result is stored, and `predict` uses the tested model. To refit: "
                    f"sweeps final {run.argument} final.refit_all=true"
                )
                raise
            run.write_json(SUMMARY, summary)
        return summary

    def _restore_opening(self) -> None:
        """If the run's ledger is gone, this machine's ledger learns that the rows were opened."""
        if opening := self._run.read_opening():
            with suppress(SweepsError):  # a stored result needs neither a ledger nor the sealed files
                self._create_door().restore_opening(opening)

    def _create_door(self) -> Door:
        ledger = dataset.ledger_of(self._settings, self._run, self._manifest)
        if self._run.exists(OPENING) and not ledger.folder.names():
            ledger = dataset.ledger_of(self._settings, self._run)
        return Door(self._run, self._manifest, ledger)

    def _open_and_score(self, door: Door, model: SavedModel) -> dict[str, Any]:
        if self._opening is not None:
            door.restore_opening(self._opening)
        opening = self._opening or door.open(self._reopen, self.decisions)
        rows = door.test_rows - self._manifest["seal"]["first_test_row"]
        result, predictions = score(model, dataset.sealed_rows(self._run, self._manifest), rows, door.blocks)
        self._run.write_table(TEST_PREDICTIONS, predictions)
        return (
            result
            | {"opening": opening["number"]}
            | {key: opening[key] for key in ("reason", "date", "seen_test_rows")}
        )
