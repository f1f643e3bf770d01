"""Feeding a tracker from a thread of its own, so that one that is slow or down never holds a sweep up."""

import importlib.util
import threading
import time

from ...config.settings import Track
from ...errors import InputError
from ...search.planner import Planner
from ...store.run import RunFolder
from ..progress import say
from .entries import Entry, Reached, Tracker

_UPDATE_SECONDS, _RETRY_SECONDS = 1.0, 5.0
# At the end, the tracker is waited for as long as it takes an entry this often.
_PATIENCE_SECONDS = 20.0


def refuse_if_not_installed(track: Track) -> None:
    if track.name != "none" and importlib.util.find_spec(track.name) is None:
        raise InputError(f"track={track.name} needs its extra. In a clone of sweeps: pip install '.[{track.name}]'")


def _tracker(track: Track, run: RunFolder, run_id: str) -> Tracker:
    if track.name == "mlflow":
        from .mlflow import MLflow

        return MLflow(track, run, run_id)
    from .tensorboard import TensorBoard

    return TensorBoard(track, run)


class Tracking:
    def __init__(self, track: Track, run: RunFolder, run_id: str, planner: Planner) -> None:
        self._name, self._run, self._planner, self._tracker = track.name, run, planner, _tracker(track, run, run_id)
        self._offered: dict[int, Reached] = {}
        self._waiting: dict[int, Entry] = {}
        self._changed = threading.Condition()
        self._closing, self._error = False, ""
        self._next_update, self._last_sign = 0.0, time.monotonic()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def update(self) -> None:
        if time.monotonic() < self._next_update:
            return
        entries = {}
        for search in self._planner.searches.values():
            for number, curves in search.curves.items():
                status = search.status(number)
                if self._offered.get(number, (0, "unfinished")) != (curves.epochs, status):
                    self._offered[number], entries[number] = (curves.epochs, status), Entry.of(curves, status)
        with self._changed:
            self._waiting |= entries
            self._changed.notify()
        self._next_update = time.monotonic() + _UPDATE_SECONDS

    def close(self, wait: bool) -> None:
        self._next_update = 0
        self.update()
        with self._changed:
            self._closing, self._last_sign = True, time.monotonic()
            self._changed.notify()
        patience = _PATIENCE_SECONDS if wait else 1.0
        began = time.monotonic()
        while self._thread.is_alive() and time.monotonic() - (self._last_sign if wait else began) < patience:
            self._thread.join(0.05)
        with self._changed:
            lacking, self._waiting = len(self._waiting), {}
        if lacking:
            say(f"{self._name} lacks {lacking:,} of the trials. To send them: sweeps resume {self._run.argument}")

    def _feed(self) -> None:
        while True:
            is_last_try = self._closing
            try:
                return self._send(self._tracker.connect())
            except Exception as error:
                if not self._error:
                    self._error = f"{type(error).__name__}: {str(error)[:300]}"
                    say(f"{self._name} cannot be written to ({self._error}). The sweep goes on, and keeps trying.")
            if is_last_try:
                return None
            with self._changed:
                self._changed.wait_for(lambda: self._closing, _RETRY_SECONDS)

    def _send(self, known: dict[int, Reached]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                number, entry = next(iter(self._waiting.items()))
            epochs, status = known.get(number, (None, ""))
            if epochs is None or entry.epochs > epochs or (entry.epochs == epochs and entry.status != status):
                self._tracker.write(entry, epochs)
                known[number] = entry.epochs, entry.status
            with self._changed:
                self._last_sign = time.monotonic()
                if self._waiting.get(number) is entry:
                    del self._waiting[number]
