"""Opening the seal: once, across runs, and for one saved model."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import SealError
from ..prepare.dataset import stored_sighting
from ..prepare.ledger import UNPLACED, History, Ledger, now
from ..store.run import OPENING, RunFolder
from .model import model_digest


class Door:
    """A run's test rows, as the ledger knows them now."""

    def __init__(self, run: RunFolder, manifest: dict[str, Any], ledger: Ledger) -> None:
        self._run, self._run_id, self._ledger = run, manifest["id"], ledger
        self._sighting, test = stored_sighting(run, manifest)
        self.test_rows, self.blocks = test["rows"], test["blocks"]

    def _history(self) -> History:
        history = self._ledger.history(self._sighting.hashes)
        if history.matched is None and not self._run.exists(OPENING):
            raise SealError(
                f"The ledger {self._ledger.folder.location} does not know this run's rows, so it cannot tell whether "
                "they were opened. Name the ledger that the run was started with: seal.ledger=FOLDER. If it is lost "
                "and no other run has opened these rows, `sweeps explore` on the table enters them in a new one."
            )
        return history

    def _openings(self, history: History) -> list[dict[str, Any]]:
        """Those in the ledger, and the run's own if the ledger lacks it."""
        openings, stored = self._list_recorded(history), self._run.read_opening()
        return [*openings, stored] if stored and not _contains_opening(openings, stored) else openings

    def _list_recorded(self, history: History) -> list[dict[str, Any]]:
        return [about for about, rows in history.openings if rows[self.test_rows].any()]

    def facts(self) -> dict[str, Any]:
        """What other runs have done to the test rows by now."""
        history = self._ledger.history(self._sighting.hashes)
        if history.matched is None and not self._run.exists(OPENING):
            return {}
        return {"seen_test_rows": self._seen(history), "openings": self._openings(history)}

    def _seen(self, history: History) -> int:
        return int((history.seen | self._sighting.seen)[self.test_rows].sum())

    def own_opening(self) -> dict[str, Any] | None:
        """The opening that this run has recorded, whether or not it got as far as a score."""
        openings = self._openings(history := self._ledger.history(self._sighting.hashes))
        own = [about for about in openings if about["run_id"] == self._run_id]
        recorded = self._list_recorded(history)
        # The ledger never received the run's opening, and has since given its number to another run.
        if len(recorded) < len(openings) and any(about["number"] >= own[-1]["number"] for about in recorded):
            own.pop()
        digest = model_digest(self._run) if own else None
        return next((about for about in own if about["model"] == digest), own[-1] if own else None)

    def restore_opening(self, opening: dict[str, Any]) -> None:
        """Records the run's opening in a ledger that lacks it: a new one, or one that a killed job did not reach."""
        hashes = self._sighting.hashes
        if _contains_opening(self._list_recorded(self._ledger.history(hashes)), opening):
            return
        with self._ledger.alone():
            history = self._ledger.history(hashes)
            if not _contains_opening(self._list_recorded(history), opening):
                self._record_opening(history, opening)

    def next_number(self, reopen: str | None) -> int:
        return self._number(self._openings(self._history()), reopen)

    def _number(self, earlier: list[dict[str, Any]], reopen: str | None) -> int:
        if earlier and reopen is None:
            raise SealError(
                f"These test rows were already opened, by {earlier[-1]['run']} on {earlier[-1]['date']}. A second "
                "score would not be independent of what was learned from the first. Add newly collected rows to "
                "the table for a fresh seal, or open them again on the record: "
                f"sweeps final {self._run.argument} --reopen REASON"
            )
        return max([len(earlier), *(about["number"] for about in earlier)]) + 1

    def open(self, reopen: str | None, decisions: dict[str, Any]) -> dict[str, Any]:
        """Records the opening for the model that is saved in the run, with the decisions that led to it."""
        with self._ledger.alone():
            history = self._history()
            number = self._number(self._openings(history), reopen)
            opening = {
                "number": number,
                "reason": reopen if number > 1 else None,
                "date": now(),
                "run": self._run.absolute,
                "run_id": self._run_id,
                "model": model_digest(self._run),
                "seen_test_rows": self._seen(history),
                "decisions": decisions,
            }
            self._run.write_json(OPENING, {"opening": opening})
            self._record_opening(history, opening)
        return opening

    def _record_opening(self, history: History, opening: dict[str, Any]) -> None:
        if (is_unknown := history.sides == UNPLACED)[self.test_rows].any():
            sides = np.where(is_unknown, self._sighting.sides, history.sides)
            self._ledger.add_sighting(replace(self._sighting, keys=history.keys, sides=sides), history)
        self._ledger.add_opening(history.keys[self.test_rows], opening)


def _contains_opening(openings: list[dict[str, Any]], opening: dict[str, Any]) -> bool:
    return any(all(about[key] == opening[key] for key in ("run_id", "number", "model")) for about in openings)
