"""What a reader is told about a file, and what it tells of how it read it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

# A `label` is kept as it was typed. `text` too, but for the style of its numbers. A `value` may come back as a float,
# as may an `unused` column, which has no say in the file's style.
type Role = Literal["label", "text", "value", "unused"]
_NOTES = b"sweeps"


@dataclass(frozen=True)
class Reading:
    """What is None is found from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    quotes: bool | None = None
    sheet: str | None = None
    memory_gb: float | None = None
    roles: Mapping[str, Role] = field(default_factory=dict)  # of the columns that are expected, by `folded` name
    others: Role = "text"
    like: Mapping[str, Any] = field(default_factory=dict)  # the notes on the file that the model learned from

    @property
    def given_decimal(self) -> str | None:
        return self.decimal or (self.thousands and ("," if self.thousands == "." else "."))

    def role(self, name: str) -> Role:
        return self.roles.get(folded(name), self.others)


def folded(name: str) -> str:
    return name.strip().casefold()


def with_notes(table: pa.Table, **notes: Any) -> pa.Table:
    return table.replace_schema_metadata({_NOTES: json.dumps(notes_of(table) | notes)})


def notes_of(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads((table.schema.metadata or {}).get(_NOTES, "{}")))
