"""A look at the development rows, which the ledger records as it would a sweep."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.settings import Settings
from ..errors import InputError
from ..prepare.dataset import Divided, ledger_location
from ..prepare.independence import validate_independence
from ..prepare.ledger import History, Ledger
from ..prepare.source import Source, read_source
from ..prepare.values import as_plain_type
from ..records import Array
from ..report.description import describe
from ..report.export import Export
from ..report.progress import say
from ..report.understood import how_read, rows_and_seal
from ..store.folder import Folder


def explore(settings: Settings, out: str | None) -> dict[str, Any]:
    """Returns their description, or with `out` writes them there."""
    export = None if out is None else Export(out)
    if export and export.path in (settings.data.path, settings.data.test_path):
        raise InputError(f"--out {out} would overwrite the table itself. Name another file.")
    source, location = read_source(settings.data, exploring=True), ledger_location(settings)
    ledger, hashes = None if location is None else Ledger(Folder(location)), source.hashes
    with ledger.alone() if ledger else nullcontext():
        divided = Divided(source, ledger.history(hashes) if ledger else History.blank(len(hashes)), settings)
        validate_independence(divided, settings.data)
        if ledger:
            ledger.add_sighting(divided.sighting(), divided.history)
    say("\n".join(how_read(source.notes) + rows_and_seal(divided.facts(ledger.folder.absolute if ledger else None))))
    table = _typed(source, np.flatnonzero(divided.division.development))
    if export is None:
        return describe(table, source.name)
    export.write(table)
    return {"rows": len(table), "out": out}


def _typed(source: Source, rows: Array) -> pa.Table:
    table, as_typed = (
        source.table.take(rows),
        {source.id, source.group, *(n for n in source.kinds if source.kinds[n] == "categorical")},
    )
    columns = [table[name] if name in as_typed else as_plain_type(table[name]) for name in table.column_names]
    return pa.table(columns, table.column_names)
