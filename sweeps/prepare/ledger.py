"""The record, across runs, of which rows are sealed, seen and opened. It holds no cell's exact value.

Its files are only ever added: a *sighting* for each table that was split, an *opening* for each final job.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import platformdirs

from ..errors import SweepsError
from ..records import Array
from ..store.folder import Folder, as_safetensors
from ..store.lock import Busy, locked
from .hashes import MISSING, RowHashes, find_keys
from .matching import match_ids, match_rows
from .monotone import has_ambiguous_rows
from .similarity import have_same_shape, may_be_edited_rows

UNPLACED, DEVELOPMENT, SEALED = range(3)
_WAIT_SECONDS = 600


def default_location() -> str:
    return os.environ.get("SWEEPS_HOME") or platformdirs.user_data_dir("sealed-sweeps")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")


@dataclass(frozen=True)
class Sighting:
    """A table's rows as one run split them."""

    hashes: RowHashes
    keys: Array  # each row's lasting name, which it keeps in every later form of the table
    sides: Array
    seen: Array  # whether a sweep had been given the row by then, this one included
    about: dict[str, Any]  # the source, the date, and the settings that governed the split

    @cached_property
    def content(self) -> bytes:
        own = {"keys": self.keys, "sides": self.sides, "seen": self.seen}
        return as_safetensors(self.hashes.to_arrays() | own, self.about)

    @classmethod
    def read(cls, folder: Folder, name: str) -> Sighting:
        arrays, about = folder.read_arrays(name)
        return cls(RowHashes.from_arrays(arrays), arrays["keys"], arrays["sides"], arrays["seen"], about)


@dataclass(frozen=True)
class KnownGroups:
    """The groups by which a table with these columns was split before. Its rows may have been other ones."""

    about: dict[str, Any]
    groups: Array  # of each row
    sides: Array  # of each row's group

    @classmethod
    def of(cls, hashes: RowHashes, sighting: Sighting) -> KnownGroups | None:
        name, known = sighting.about["split_by"].get("group"), sighting.hashes
        if name is None or np.isin(known.names, hashes.names).mean() <= 0.5:
            return None
        ours, theirs, placed = hashes.column(name), known.column(name), sighting.sides != UNPLACED
        if ours is None or theirs is None:
            return None
        found = find_keys(ours.astype(np.uint64), theirs[placed].astype(np.uint64))
        sides = np.where(found >= 0, sighting.sides[placed][found], UNPLACED)
        return cls(sighting.about, ours, sides) if sides.any() else None


@dataclass
class History:
    """What the ledger knows of a table's rows."""

    keys: Array
    sides: Array  # by the latest sighting of each row
    seen: Array
    seen_when_placed: Array
    openings: list[tuple[dict[str, Any], Array]] = field(default_factory=list)  # and which of the rows each scored
    matched: dict[str, Any] | None = None  # about the first sighting with any of the rows
    lookalike: dict[str, Any] | None = None  # about one whose rows may be among these, unmatched or mismatched
    same_shape: dict[str, Any] | None = None  # about one with other names and no matching row, but a similar size
    latest: Sighting | None = None
    groups: KnownGroups | None = None

    @classmethod
    def blank(cls, rows: int) -> History:
        keys = np.random.default_rng().integers(2**64, size=rows, dtype=np.uint64)
        return cls(keys, np.zeros(rows, np.uint8), np.zeros(rows, bool), np.zeros(rows, bool))

    @property
    def opened(self) -> Array:
        return np.asarray(np.any([np.zeros_like(self.seen), *(rows for _, rows in self.openings)], axis=0))


class Ledger:
    def __init__(self, folder: Folder) -> None:
        self.folder, self._sightings, self._openings = folder, folder / "tables", folder / "openings"

    @contextmanager
    def alone(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder, _WAIT_SECONDS))
            except Busy:
                raise SweepsError(f"Another command has held the ledger {self.folder.location} for too long.") from None
            yield

    def history(self, hashes: RowHashes) -> History:
        history, placed = History.blank(len(hashes)), np.zeros(len(hashes), bool)
        links, seen_keys, names = [], [], self._sightings.names()[::-1]
        matched_by = np.full(len(hashes), -1)  # index in `names` of the latest sighting with the row
        for index, name in enumerate(names):
            sighting = Sighting.read(self._sightings, name)
            history.groups = history.groups or KnownGroups.of(hashes, sighting)
            seen_keys.append(sighting.keys[sighting.seen])
            # An earlier form of a table that has matched can only add rows that the later form lacked.
            related = bool(np.isin(history.keys[placed], sighting.keys).any())
            history.matched = sighting.about if related else history.matched
            if related and placed.all():
                continue
            matches = match_rows(hashes, sighting.hashes)
            found = (matches >= 0) & ~(placed & related)
            if not found.any():
                history.same_shape = history.same_shape or (
                    sighting.about if have_same_shape(hashes, sighting.hashes) else None
                )
                continue
            history.matched, history.latest = sighting.about, history.latest or sighting
            links.append((np.flatnonzero(found), sighting.keys[matches[found]]))
            new = found & ~placed
            history.keys[new], history.seen_when_placed[new] = sighting.keys[matches[new]], sighting.seen[matches[new]]
            unplaced = found & (history.sides == UNPLACED)
            history.sides[unplaced] = sighting.sides[matches[unplaced]]
            placed |= found
            matched_by[new] = index
        if history.latest is None or history.latest.hashes.digest != hashes.digest:
            history.lookalike = self._find_lookalike(hashes, history.keys, names, matched_by)

        def among(keys: Array) -> Array:
            rows = np.zeros(len(hashes), bool)
            for linked, linked_keys in links:
                rows[linked] |= np.isin(linked_keys, keys)
            return rows

        if links:
            history.seen = among(np.concatenate(seen_keys))
            openings = (self._openings.read_arrays(name) for name in self._openings.names())
            history.openings = [(about, rows) for arrays, about in openings if (rows := among(arrays["keys"])).any()]
        return history

    def _find_lookalike(
        self, hashes: RowHashes, keys: Array, names: list[str], matched_by: Array
    ) -> dict[str, Any] | None:
        """The latest sighting for which a match is ambiguous, or whose rows the unmatched ones may be."""
        is_unmatched, digests = matched_by < 0, set[str]()
        for index, name in enumerate(names):
            is_unverified = is_unmatched | (matched_by == index)
            if not is_unverified.any():
                continue
            sighting = Sighting.read(self._sightings, name)
            known, matches = sighting.hashes, find_keys(keys, sighting.keys)
            if known.digest in digests or not (hashes.cells.size and known.cells.size):
                continue
            digests.add(known.digest)
            if match_ids(hashes, known) is not None:
                is_unverified &= hashes.ids == MISSING
            if has_ambiguous_rows(hashes, known, matches, is_unverified, sighting.sides) or may_be_edited_rows(
                hashes, known, np.flatnonzero(is_unverified & is_unmatched), matches
            ):
                return sighting.about
        return None

    def add_sighting(self, sighting: Sighting, history: History) -> None:
        latest = history.latest
        if (
            latest is None
            or latest.hashes.digest != sighting.hashes.digest
            or not len(latest.hashes.percentiles)
            or not (
                np.array_equal(latest.sides, sighting.sides) and np.array_equal(latest.hashes.ids, sighting.hashes.ids)
            )
        ):
            self._sightings.write(_next_name(self._sightings), sighting.content)

    def add_opening(self, keys: Array, about: dict[str, Any]) -> None:
        self._openings.write_arrays(_next_name(self._openings), {"keys": keys}, about)


def _next_name(folder: Folder) -> str:
    last = max((int(name.partition("-")[0]) for name in folder.names()), default=0)
    return f"{last + 1:06}-{uuid.uuid4().hex[:8]}.safetensors"
