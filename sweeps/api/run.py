"""Making a run ready for its search: a new one, or one that goes on."""

import math
import time
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow

from ..cluster.own_code import own_folders
from ..config.compose import Composed, amend
from ..config.families import SearchedFamily, load_families, validate_families
from ..config.settings import Settings
from ..errors import InputError, SealError, SweepsError
from ..evaluate.opening import Door
from ..prepare import dataset
from ..prepare.columns import find_column
from ..prepare.dataset_identity import choose_namespace, record_dataset
from ..prepare.development import Development
from ..prepare.independence import validate_independence
from ..prepare.ledger import History
from ..prepare.screening import with_screening_decided
from ..prepare.source import read_source, source_name
from ..prepare.target_leakage import validate_no_target_leakage
from ..report.progress import say
from ..report.trackers.tracking import refuse_if_not_installed
from ..report.understood import understood
from ..search.family_search import screening_folds
from ..store.folder import is_there
from ..store.run import MANIFEST, MODEL, REPORT, SUMMARY, RunFolder
from .fitting import can_average
from .search import Search
from .submit import take_over

# What may differ when a run is resumed: the budget, where things lie and where it runs.
_MAY_CHANGE = (
    "search.trials",
    "search.seconds",
    "data.path",
    "data.test_path",
    "seal.ledger",
    "final.allow_columns",
    "train.checkpoint_seconds",
    "train.timeout_seconds",
    "cluster.",
    "track.",
)


def create(
    composed: Composed,
    out: str | None,
    held: ExitStack,
    will_open: bool = False,
    table: Any = None,
    check_independence: bool = True,
) -> Search:
    """Splits and stores the rows, those of `table` if there is one. Bad input leaves no trace.

    The run stays locked as long as `held`.
    """
    settings = composed.settings
    if table is not None and (settings.data.path or settings.data.loader or settings.data.dataset):
        raise InputError("A table was given, but the config names data too. Give only one.")
    run = RunFolder(out or composed.out or unused_name(source_name(settings.data).partition(".")[0]))
    run.refuse_if_used()
    refuse_if_not_installed(settings.track)
    settings, manifest, development = _split(
        settings, composed.families, run, held, will_open, table, check_independence
    )
    pyarrow.default_memory_pool().release_unused()  # the source's, which NumPy's folds could not use otherwise
    return Search(run, settings, composed.families, manifest, development, will_open)


def unused_name(subject: str) -> str:
    stem = f"runs/{subject}-{time.strftime('%Y%m%d-%H%M%S')}"
    return next(name for name in [stem, *(f"{stem}-{n}" for n in range(2, 1000))] if not is_there(name))


def _split(
    settings: Settings,
    families: dict[str, SearchedFamily],
    run: RunFolder,
    held: ExitStack | None,
    will_open: bool = False,
    table: Any = None,
    check_independence: bool = False,
) -> tuple[Settings, dict[str, Any], Development]:
    """Without `held`, the run is one that was cut off here before, and is already locked."""
    source = read_source(settings.data, table)
    ledger = dataset.ledger_of(settings, run)
    if source.is_dataset:
        source = replace(source, namespace=choose_namespace(ledger.folder, source, settings))
    hashes = source.hashes
    in_run = dataset.is_in_run(ledger, run)
    with nullcontext() if in_run else ledger.alone():
        history = History.blank(len(hashes)) if in_run and held else ledger.history(hashes)
        prepared = dataset.prepare(dataset.Divided(source, history, settings), settings)
        if check_independence:
            validate_independence(prepared.divided, settings.data)
        for name in settings.final.allow_columns:
            find_column("final.allow_columns", name, source.table.column_names)
        if will_open:  # now, so that the refusal does not wait for the sweep
            validate_no_target_leakage(prepared.development, settings, bool(prepared.divided.division.test.any()))
        validate_families(families, prepared.development.schema, cache(prepared.development.encode_sample))
        can_average(settings, len(prepared.development.splits))
        settings = with_screening_decided(settings, prepared.development)
        if will_open and (history.opened & prepared.divided.division.test).any():
            earlier = history.openings[-1][0]
            raise SealError(
                f"--final would be refused: these test rows were already opened, by {earlier['run']} on "
                f"{earlier['date']}. Run without --final; `sweeps final RUN --reopen REASON` can follow."
            )
        if held is not None:
            held.enter_context(run.alone())
            run.refuse_if_used()
            # Stored as decided, so that resuming on another cluster keeps the protocol.
            run.write_settings(settings.changed("search", deterministic=settings.deterministic))
        try:
            if source.is_dataset:
                record_dataset(ledger.folder, source, settings, prepared.development.rows)
            manifest = dataset.record(prepared, ledger, run, own_folders(settings))
        except SweepsError as error:
            error.add_note(f"To go on: sweeps resume {run.argument}")
            raise
    folds = len(prepared.development.splits)
    screened = {name: screening_folds(settings.asha_of(name), each.family, folds) for name, each in families.items()}
    say(f"{understood(manifest, screened)}\nRun      {run.location}")
    return settings, manifest, prepared.development


def amend_for_resume(stored: Settings, overrides: list[str]) -> Settings:
    settings = amend(stored, overrides, _MAY_CHANGE)
    refuse_if_not_installed(settings.track)
    return settings


def reopen(run: RunFolder, overrides: list[str], will_open: bool = False) -> Search:
    """The caller holds the run's lock."""
    stored = run.settings()
    settings = amend_for_resume(stored, overrides)
    trials, seconds = (
        [each.most_trials for each in (stored.search, settings.search)],
        [each.seconds or math.inf for each in (stored.search, settings.search)],
    )
    if trials[1] < trials[0]:
        raise InputError(
            f"search.trials={trials[1]} is below the run's {trials[0]}, and trials are never taken back. Leave it out, "
            "or raise it."
        )
    if seconds[1] < seconds[0] or math.isinf(seconds[0]) != math.isinf(seconds[1]):
        raise InputError("search.seconds can only be raised, and only for a run that was started with it.")
    families = load_families(settings)
    take_over(run)
    if run.exists(MANIFEST):
        manifest = run.read_json(MANIFEST)
        _check_seal(run, manifest, settings, will_open)
        _refuse_changed_data(manifest, settings, moved=settings.data != stored.data)
        development = dataset.load_development(run, manifest)
        if will_open:
            validate_no_target_leakage(development, settings, manifest["rows"]["test"] > 0)
    else:
        settings, manifest, development = _split(settings, families, run, None, will_open)
    if trials[1] > trials[0] or seconds[1] > seconds[0]:
        run.delete(SUMMARY)  # first, so that a kill cannot leave a finished run with trials to do
        run.delete(REPORT)
        if run.exists(MODEL):
            say(f"The saved model, of the earlier choice, is kept until `sweeps final {run.argument}` replaces it.")
    run.write_settings(settings)
    return Search(run, settings, families, manifest, development, will_open)


def _check_seal(run: RunFolder, manifest: dict[str, Any], settings: Settings, will_open: bool) -> None:
    """Also brings the manifest up to date with the ledger."""
    door = Door(run, manifest, dataset.ledger_of(settings, run, manifest))
    facts = door.facts()
    if "test" in (run.standings() or {}) or any(each["run_id"] == manifest["id"] for each in facts.get("openings", [])):
        raise SealError(
            f"{run.location} has opened its seal, which froze it: more trials would be chosen with the test result in "
            f"mind. `sweeps final {run.argument}` prints that result; start another run to search on."
        )
    if will_open:
        door.next_number(reopen=None)
    manifest["seal"] |= facts
    run.write_json(MANIFEST, manifest)


def _refuse_changed_data(manifest: dict[str, Any], settings: Settings, moved: bool) -> None:
    """The run has its own copy of the rows, so a source that is out of reach is no obstacle."""
    paths = [path for path in (settings.data.path, settings.data.test_path) if path]
    was_in_memory = not (settings.data.path or settings.data.loader or settings.data.dataset)
    if was_in_memory or (not moved and not all(map(is_there, paths))):
        return
    source = replace(read_source(settings.data), namespace=manifest.get("namespace", ""))
    if source.hashes.digest != manifest["fingerprint"]:
        raise InputError(
            f"{' or '.join(paths) or manifest['source']} has changed since the run began, so old and new trials could "
            "not be compared. Restore it, name the original with data.path, or start another run."
        )
