"""Everything that a sweep has learned, in order: the one source of its tables and of a resumed planner."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..records import Event, Failure, Placement, Segment, TimeUp, Trial
from .folder import Folder

_KINDS: dict[str, type[Event]] = {
    "trial": Trial,
    "segment": Segment,
    "failure": Failure,
    "placement": Placement,
    "time_up": TimeUp,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


class Journal:
    """Numbered pages, each written once and whole, since object stores cannot append."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._pages = folder.names()
        self._unwritten: list[Event] = []

    def _stored(self) -> Iterator[dict[str, Any]]:
        return (fields for page in self._pages for fields in self._folder.read_json(page)["events"])

    def read(self) -> Iterator[Event]:
        return map(_from_json, self._stored())

    def placements(self) -> list[Placement]:
        events = (_from_json(fields) for fields in self._stored() if fields["kind"] == _NAMES[Placement])
        return [event for event in events if isinstance(event, Placement)]

    def add(self, events: Iterable[Event]) -> None:
        self._unwritten += events

    def flush(self) -> None:
        if self._unwritten:
            # The random part keeps a driver that has lost its lease from overwriting its successor's pages.
            page = f"{len(self._pages):08}-{uuid.uuid4().hex[:8]}.json"
            self._folder.write_json(page, {"events": [_to_json(event) for event in self._unwritten]}, indent=None)
            self._pages.append(page)
            self._unwritten = []


def _to_json(event: Event) -> dict[str, Any]:
    fields = {"kind": _NAMES[type(event)], **vars(event)}
    is_segment = isinstance(event, Segment)
    return _with_values(fields, lambda value: value if math.isfinite(value) else None) if is_segment else fields


def _from_json(fields: dict[str, Any]) -> Event:
    kind = _KINDS[fields.pop("kind")]
    return kind(
        **_with_values(fields, lambda value: math.nan if value is None else value) if kind is Segment else fields
    )


def _with_values(fields: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A segment's fields with each value of its curves changed, since JSON has no NaN."""
    losses = {key: list(map(change, fields[key])) for key in ("train_loss", "valid_loss")}
    return fields | losses | {"others": {name: list(map(change, values)) for name, values in fields["others"].items()}}
