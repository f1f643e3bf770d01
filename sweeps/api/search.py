"""A prepared run's search, from wherever its journal ends to its stored results."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..cluster.predictions import PendingPredictions
from ..cluster.sweep import Sweep
from ..cluster.workers import Workers
from ..config.families import SearchedFamily
from ..config.settings import Settings
from ..errors import SweepsError
from ..evaluate.out_of_fold import OutOfFold
from ..evaluate.review import Review
from ..evaluate.standings import Standings, curves_table, trials_table
from ..prepare.development import Development
from ..report.exit_status import command_began
from ..report.progress import Progress, progress_lines
from ..report.trackers.tracking import Tracking
from ..search.curves import Curves
from ..search.planner import Planner
from ..search.timetable import Budget
from ..store.checkpoints import Checkpoints
from ..store.journal import Journal
from ..store.run import CURVES, PENDING, PROGRESS, SUMMARY, TRIALS, RunFolder
from .fitting import seconds_to_fit_and_score

# What a command takes after its search, besides the final fit: reviewing, reporting and stopping Ray; scoring.
_CLOSING_SECONDS, _REVIEW_SECONDS_A_TRIAL, _FINAL_SECONDS = 1.5, 0.002, 1.2


class Search:
    def __init__(
        self,
        run: RunFolder,
        settings: Settings,
        families: dict[str, SearchedFamily],
        manifest: dict[str, Any],
        development: Development,
        will_fit: bool,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_progress, self._will_fit, self._manifest = on_progress, will_fit, manifest
        self.run, self._settings, self.development = run, settings, development
        self._families = {name: searched.family for name, searched in families.items()}
        journal, checkpoints = Journal(run / "journal"), Checkpoints(run / "checkpoints")
        self._planner = Planner(
            settings, families, len(development.splits), journal.read(), checkpoints.epochs, budget=self._budget
        )
        self._standings = Standings(self._planner, settings, families, manifest, development)
        self._out_of_fold = OutOfFold(run, development)
        pending = PendingPredictions(
            self._planner, run / PENDING, development.splits.valid_sizes, self._out_of_fold.write
        )
        self._sweep = Sweep(self._planner, journal, checkpoints, pending, settings, self._watch)
        self._progress = Progress()
        self._stored: dict[str, Any] = {}
        self._next_store = 0.0
        self._tracking: Tracking | None = None

    def _budget(self, seconds: float) -> Budget:
        return Budget(seconds, command_began() + seconds, self._seconds_after)

    def _seconds_after(self, winner: Curves, workers: int) -> float:
        seconds = _CLOSING_SECONDS + _REVIEW_SECONDS_A_TRIAL * len(self._planner.curves)
        if self._will_fit:
            seconds += _FINAL_SECONDS + seconds_to_fit_and_score(winner, workers, self._settings, self._manifest)
        return seconds

    @property
    def finished(self) -> bool:
        return self._planner.finished

    def finish(self, workers: Workers) -> dict[str, Any]:
        if self._settings.track.name == "none":
            return self._finish(workers)
        self._tracking = Tracking(self._settings.track, self.run, self._manifest["id"], self._planner)
        try:
            return self._finish(workers)
        finally:
            self._tracking.close(wait=self.finished)

    def _finish(self, workers: Workers) -> dict[str, Any]:
        if self.finished and "estimate" in (stored := self.run.standings() or {}):
            return stored  # with the decisions that its model was fitted by
        try:
            if not self._planner.finished:
                self.run.write_json(PROGRESS, self._standings.summary())
                with self._progress:
                    workers.do(self._sweep, self._families, self.development.folds(), self._settings)
                self._planner.close()
            summary = self._store()
        except (SweepsError, KeyboardInterrupt) as error:
            with suppress(SweepsError):  # the first error is the one to tell
                self._store()
            if not self._planner.common_error():
                error.add_note(f"What was recorded is kept. To go on: sweeps resume {self.run.argument}")
            raise
        if summary["chosen"] is None:
            errors = list(summary["errors"].values())
            reason = f"The first error:\n\n{errors[0]}" if errors else "They all diverged: try lower learning rates."
            raise SweepsError(f"No trial was completed, so nothing is chosen. {reason}")
        return summary

    def _watch(self, workers: int) -> None:
        if self._tracking:
            self._tracking.update()
        summary = self._standings.summary()
        self._progress.show(progress_lines(summary, workers, self._planner.seconds_left(self._families)))
        if summary != self._stored and time.monotonic() >= self._next_store:
            self.run.write_json(PROGRESS, summary | {"finished": False})
            self._stored, self._next_store = summary, time.monotonic() + 1
            self._on_progress()

    def _count_training_paths(self) -> dict[str, Counter[str]]:
        counts = defaultdict[str, Counter[str]](Counter)
        for curves in self._planner.furthest():
            if curves.training_path:
                counts[curves.trial.family][curves.training_path] += 1
        return dict(counts)

    def _store(self) -> dict[str, Any]:
        self._sweep.write()
        summary = self._standings.summary() | {"training_paths": self._count_training_paths()}
        self.run.write_table(TRIALS, trials_table(self._planner))
        self.run.write_table(CURVES, curves_table(self._planner))
        if summary["finished"]:
            summary |= Review(self._standings, self._out_of_fold).findings()
        self.run.write_json(SUMMARY if summary["finished"] else PROGRESS, summary)
        if summary["finished"]:
            self.run.delete(PROGRESS)
        return summary
