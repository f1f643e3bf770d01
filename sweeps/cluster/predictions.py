"""Validation predictions on their way from the workers to a complete trial's out-of-fold file.

Which epoch is a trial's best is known only once it has ended, and training it again would double its cost. So the
predictions of each epoch that may be the best wait in pages, which are written before the journal tells of that epoch.
"""

import uuid
from collections.abc import Callable, Iterable

import numpy as np

from ..records import Array, Predicted
from ..search.planner import Planner
from ..store.folder import Folder


class PendingPredictions:
    def __init__(self, planner: Planner, folder: Folder, sizes: Array, store: Callable[[int, Array], None]) -> None:
        """`sizes` are the folds' numbers of validation rows. `store` takes a trial's predictions for all of them."""
        self._planner, self._folder, self._sizes, self._store = planner, folder, sizes, store
        self._unwritten: list[Predicted] = []
        self._pages = {name: {(part.trial, part.epoch) for part in self._read(name)} for name in folder.names()}

    def add(self, parts: Iterable[Predicted]) -> None:
        # Copies, since a view would keep the whole outcome in Ray's object store.
        self._unwritten += (Predicted(part.trial, part.epoch, part.folds, part.values.copy()) for part in parts)

    def write(self) -> None:
        """Before the journal is written."""
        curves = self._planner.curves
        complete = {(n, curves[n].best.epoch) for n in self._planner.released if curves[n].ending == "complete"}
        parts: dict[int, list[Predicted]] = {}
        pages = (self._read(name) for name, held in self._pages.items() if not held.isdisjoint(complete))
        for part in (part for page in [*pages, self._unwritten] for part in page):
            if (part.trial, part.epoch) in complete:
                parts.setdefault(part.trial, []).append(part)
        for trial, own in parts.items():
            by_fold = {fold: values for part in own for fold, values in zip(part.folds, self._split(part), strict=True)}
            if len(by_fold) == len(self._sizes):
                self._store(trial, np.concatenate([by_fold[fold] for fold in range(len(by_fold))]))
        if waiting := [part for part in self._unwritten if self._is_wanted(part.trial, part.epoch)]:
            name, about = f"{uuid.uuid4().hex}.safetensors", [[part.trial, part.epoch, part.folds] for part in waiting]
            self._folder.write_arrays(name, {str(n): part.values for n, part in enumerate(waiting)}, {"parts": about})
            self._pages[name] = {(part.trial, part.epoch) for part in waiting}
        self._unwritten = []

    def tidy(self) -> None:
        """After the journal is written."""
        for name, held in list(self._pages.items()):
            if not any(self._is_wanted(*key) for key in held):
                self._folder.delete(name)
                del self._pages[name]

    def _is_wanted(self, trial: int, epoch: int) -> bool:
        curves = self._planner.curves.get(trial)
        if curves is None:
            return False
        return self._planner.searches[curves.trial.family].status(trial) == "unfinished" and curves.best.may_be(epoch)

    def _split(self, part: Predicted) -> list[Array]:
        return np.split(part.values, np.cumsum(self._sizes[list(part.folds)])[:-1])

    def _read(self, name: str) -> list[Predicted]:
        arrays, about = self._folder.read_arrays(name)
        parts = enumerate(about["parts"])
        return [Predicted(trial, epoch, tuple(folds), arrays[str(n)]) for n, (trial, epoch, folds) in parts]
