"""From a source to a run's stored rows. After this, `sealed_rows` is the only door to the test rows."""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.settings import Settings
from ..errors import InputError, SealError, SweepsError
from ..records import Array
from ..store.folder import Folder, from_parquet
from ..store.run import DEVELOPMENT_FILES, MANIFEST, SEALED_FILES, SPLITS, RunFolder
from .columns import Columns
from .development import Development
from .governing import Governing
from .inputs import decide_inputs, get_decimal_mark
from .items import ID, PLACE
from .ledger import DEVELOPMENT, History, Ledger, Sighting, default_location, now
from .schemes import Scheme, decide_scheme, make_splits
from .seal import Division, divide, find_edited_table
from .soundness import refuse_lone_classes, refuse_unfit_metrics, refuse_unsound_folds
from .source import Source
from .splits import Splits
from .target import Target, infer_target
from .threads import in_threads

_PACKAGES = ("sealed-sweeps", "ray", "torch", "numpy", "pyarrow", "scikit-learn", "hydra-core")
_DEVELOPMENT_ROWS, _FOLDS = DEVELOPMENT_FILES
_SEALED_ROWS, _TEST_PLACES, _SIGHTING = SEALED_FILES


class Divided:
    """A source's rows on their sides of the seal, which nothing records yet."""

    def __init__(self, source: Source, history: History, settings: Settings) -> None:
        self.source, self.history = source, history
        self.governing = Governing(source, settings.data)
        self.division: Division = divide(source, self.governing, history, settings)
        # After a reseal of a table whose rows no longer match, any of them may have been seen.
        self._seen_before = history.seen | (find_edited_table(source, history, settings) is not None)
        self._split_by = {role: column for role in ("group", "time") if (column := getattr(source, role))}

    def sighting(self) -> Sighting:
        sides, about = self.division.sides, {"source": self.source.name, "date": now(), "split_by": self._split_by}
        return Sighting(self.source.hashes, self.history.keys, sides, self._seen_before | (sides == DEVELOPMENT), about)

    def facts(self, ledger: str | None) -> dict[str, Any]:
        """The part of a manifest that tells of the rows and their seal."""
        source, history, test = self.source, self.history, self.division.test
        return {
            "source": source.name,
            "read_as": source.notes,
            "rows": {"development": int(self.division.development.sum()), "test": int(test.sum())},
            "rows_left_out": self.division.left_out,
            "split_by": self._split_by,
            "seal": {
                "ledger": ledger,
                "first_test_row": source.own_rows if source.given_as_test.any() else 0,
                "matched": history.matched and {key: history.matched[key] for key in ("source", "date", "split_by")},
                "groups_from": self.division.groups_from,
                "seen_test_rows": int(self._seen_before[test].sum()),
                "openings": [about for about, rows in history.openings if rows[test].any()],
            },
        }


@dataclass(frozen=True)
class Prepared:
    divided: Divided
    development: Development
    scheme: Scheme


def ledger_location(settings: Settings) -> str | None:
    """None for a toy table, whose ledger is in the run, so that a demonstration repeats."""
    return settings.seal.ledger or (None if settings.data.sample else default_location())


def ledger_of(settings: Settings, run: RunFolder, manifest: dict[str, Any] | None = None) -> Ledger:
    """A run keeps to the ledger that it began with."""
    location = settings.seal.ledger or manifest["seal"]["ledger"] if manifest else ledger_location(settings)
    return Ledger(run / "ledger" if location is None else Folder(location))


def is_in_run(ledger: Ledger, run: RunFolder) -> bool:
    return ledger.folder.path == (run / "ledger").path


def _taken(source: Source, rows: Array, *others: str | None) -> pa.Table:
    features = [ID, *PLACE] if source.is_dataset else source.features
    names = list(dict.fromkeys(filter(None, [*features, source.target, *others])))
    return pa.table(in_threads(lambda name: source.table[name].take(rows), names, len(rows)), names)


def prepare(divided: Divided, settings: Settings) -> Prepared:
    data, source, division = settings.data, divided.source, divided.division
    assert source.target is not None
    rows = np.flatnonzero(division.development)
    table = _taken(source, rows, source.weight)
    task = data.task or ("classification" if source.kinds.get(source.target) == "categorical" else None)
    target = infer_target(table, rows, source.target, task, data.positive, get_decimal_mark(source, data))
    target = replace(target, weight_column=source.weight).order_classes(source.class_names, data.positive is not None)
    if data.test_path and not target.can_score(source.table.filter(division.test)):
        kind = f"one of the classes ({', '.join(target.classes[:10])})" if target.classes else "a number"
        raise InputError(f"data.test_path={data.test_path}: no value of '{target.column}' is {kind}. Spell them alike.")
    refuse_unfit_metrics(settings, target)
    columns = decide_inputs(table, rows, source, data)

    structure, targets = divided.governing.structure(rows), target.read(table)
    classes = targets if target.classes else None
    needs_spread, timed = settings.select.rule == "one_se", settings.search.seconds is not None
    scheme = decide_scheme(settings.cv, structure, classes, needs_spread, timed)
    splits = make_splits(scheme, settings.seed, structure, classes)
    refuse_lone_classes(target, targets, structure)
    refuse_unsound_folds(settings, splits, target, targets)
    development = Development(table, columns, target, splits, rows, structure.blocks(), settings.select.metric)
    development.try_transform()
    return Prepared(divided, development, scheme)


def record(prepared: Prepared, ledger: Ledger, run: RunFolder, code_folders: list[str]) -> dict[str, Any]:
    """Writes the split into the ledger and the rows into the run. Returns the manifest."""
    divided, development = prepared.divided, prepared.development
    source, sighting, test_rows = divided.source, divided.sighting(), np.flatnonzero(divided.division.test)

    def write_sighting() -> None:
        ledger.add_sighting(sighting, divided.history)
        run.write(_SIGHTING, sighting.content)

    run.write_arrays(_TEST_PLACES, {"rows": test_rows, "blocks": divided.governing.structure(test_rows).blocks()}, {})
    large: list[Callable[[], None]] = [
        write_sighting,
        partial(run.write_table, _DEVELOPMENT_ROWS, development.table),
        partial(run.write_table, _SEALED_ROWS, _taken(source, test_rows, source.weight, source.id)),
    ]
    in_threads(lambda write: write(), large, len(source.table))
    run.write_arrays(
        _FOLDS, development.splits.to_arrays() | {"rows": development.rows, "blocks": development.blocks}, {}
    )
    run.write_table(SPLITS, _splits_table(prepared))
    files = DEVELOPMENT_FILES + SEALED_FILES
    manifest = {
        "id": uuid.uuid4().hex,
        "date": now(),
        "versions": {package: version(package) for package in _PACKAGES},
        "code_folders": code_folders,
        "fingerprint": source.hashes.digest,
        "sha256": dict(zip(files, in_threads(run.sha256, files, len(source.table)), strict=True)),
        "id_column": source.id,
        "target": asdict(development.target),
        "columns": asdict(development.columns),
        "cv": asdict(prepared.scheme) | {"splits": len(development.splits)},
        "metric": development.metric,
        **divided.facts(None if is_in_run(ledger, run) else ledger.folder.absolute),
    }
    run.write_json(MANIFEST, manifest)
    return manifest


def _splits_table(prepared: Prepared) -> pa.Table:
    division, own = prepared.divided.division, ~prepared.divided.source.given_as_test
    rows = np.flatnonzero(division.used & own)
    table = pa.table({"row": rows, "sealed": division.test[rows]})
    if (only_fold := prepared.development.splits.only_fold()) is None:
        return table
    fold = np.full(len(own), -1)
    fold[division.development] = only_fold
    return table.append_column("fold", pa.array(fold[rows], mask=fold[rows] < 0))


def _verified(run: RunFolder, manifest: dict[str, Any], name: str) -> bytes:
    content = run.read(name) if run.exists(name) else b""
    if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
        raise (SealError if name in SEALED_FILES else SweepsError)(
            f"{(run / name).location} is missing or damaged: it is not what the run stored. "
            "Restore it from a copy, or start the sweep again."
        )
    return content


def load_development(run: RunFolder, manifest: dict[str, Any]) -> Development:
    table = from_parquet(_verified(run, manifest, _DEVELOPMENT_ROWS))
    _verified(run, manifest, _FOLDS)
    arrays = run.read_arrays(_FOLDS)[0]
    columns, target = Columns.from_json(manifest["columns"]), Target.from_json(manifest["target"])
    splits = Splits.from_arrays(arrays)
    return Development(table, columns, target, splits, arrays["rows"], arrays["blocks"], manifest["metric"])


def verify_sealed_rows(run: RunFolder, manifest: dict[str, Any]) -> None:
    _verified(run, manifest, _SEALED_ROWS)


def stored_sighting(run: RunFolder, manifest: dict[str, Any]) -> tuple[Sighting, dict[str, Array]]:
    """The run's rows as the ledger knows them; and which are its test `rows`, with their `blocks`."""
    for name in (_SIGHTING, _TEST_PLACES):
        _verified(run, manifest, name)
    return Sighting.read(run, _SIGHTING), run.read_arrays(_TEST_PLACES)[0]


def sealed_rows(run: RunFolder, manifest: dict[str, Any]) -> pa.Table:
    return from_parquet(_verified(run, manifest, _SEALED_ROWS))
