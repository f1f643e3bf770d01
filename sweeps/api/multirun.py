"""A multirun: a folder of numbered runs, which share one Ray. Its plan is stored first, so that it can be resumed."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from ..cluster.own_code import own_folders
from ..cluster.workers import Workers
from ..config.compose import Composed
from ..config.families import load_families
from ..config.settings import Settings
from ..config.validation import validate
from ..errors import InputError, SweepsError
from ..prepare.dataset import Divided, ledger_location
from ..prepare.independence import validate_independence
from ..prepare.ledger import History, Ledger
from ..prepare.source import read_source
from ..report.exit_status import begin_command
from ..report.progress import say
from ..store.folder import Folder
from ..store.run import CONFIG, MULTIRUN, SUMMARY, RunFolder
from .final import FinalJob
from .report import write_report
from .run import amend_for_resume, create, reopen, unused_name


def plan(runs: Sequence[tuple[Composed, list[str]]], out: str | None, will_open: bool) -> RunFolder:
    """Each run comes with the overrides that tell it from the others."""
    everyone = [composed.settings for composed, _ in runs]
    if len({(each.cluster.name, each.cluster.address) for each in everyone}) > 1:
        raise InputError("The runs of -m share one Ray. Give cluster and cluster.address one value each.")
    tables = [(each.data.path, each.data.test_path, each.seal.ledger, repr(each.data.loader)) for each in everyone]
    sealed = [
        table for table, each in zip(tables, everyone, strict=True) if each.seal.fraction and not each.data.sample
    ]
    if will_open and len(set(sealed)) < len(sealed):
        raise InputError(
            "--final would open the same test rows for several of these runs, and they open once. Leave it out, "
            "compare the runs, and give the one that you choose to `sweeps final`."
        )
    folder = RunFolder(out or runs[0][0].out or unused_name("multirun"))
    folder.refuse_if_used()
    _validate_independence_of_runs(everyone)
    stored = [
        {"overrides": own, "config": composed.settings.to_config(), "check_independence": True}
        for composed, own in runs
    ]
    folder.write_json(MULTIRUN, {"runs": stored, "code_folders": sorted({f for s in everyone for f in own_folders(s)})})
    return folder


def _validate_independence_of_runs(all_settings: Sequence[Settings]) -> None:
    """Before any run draws a seal, and before a plan is stored that `resume` could not amend."""
    for settings in {repr((each.data.model_dump(), each.seal)): each for each in all_settings}.values():
        try:
            source, location = read_source(settings.data), ledger_location(settings)
            history = Ledger(Folder(location)).history(source.hashes) if location else History.blank(len(source.table))
            divided = Divided(source, history, settings)
        except SweepsError:
            continue  # the run itself reports it, and stops no other
        validate_independence(divided, settings.data)


def carry_out(
    folder: RunFolder, overrides: list[str], will_open: bool, workers: Workers, show: Callable[[], None]
) -> list[dict[str, Any]]:
    """Returns the runs' summaries. One run's error stops no other: the first is raised at the end, after `show`."""
    stored, errors, summaries = folder.read_json(MULTIRUN), [], []
    sys.path += stored["code_folders"]
    for number, planned in enumerate(stored["runs"]):
        name = f"Run {number} ({' '.join(planned['overrides'])})"
        say(f"\n{name}, with {len(stored['runs']) - number - 1} more to come")
        try:
            run = RunFolder((folder / str(number)).location)
            _finish(run, planned, overrides, will_open, workers)
            summaries.append(run.read_json(SUMMARY))
        except SweepsError as error:
            say(f"{name} stopped: {error}")
            errors.append(type(error)(f"{name} stopped: {error}"))
        except KeyboardInterrupt:
            interrupt = KeyboardInterrupt()
            interrupt.add_note(f"What was recorded is kept. To go on: sweeps resume {folder.argument}")
            raise interrupt from None
    show()
    for first in errors[:1]:
        first.add_note(f"{len(errors)} of the runs stopped. To try them again: sweeps resume {folder.argument}")
        raise first
    return summaries


def _finish(run: RunFolder, planned: dict[str, Any], overrides: list[str], will_open: bool, workers: Workers) -> None:
    begin_command()  # search.seconds is for each run
    with ExitStack() as held:
        if run.exists(CONFIG):
            if "test" in (run.standings() or {}):
                return say("It has opened its seal, and stays as it is.")
            held.enter_context(run.alone())
            search = reopen(run, overrides)
        else:
            settings = amend_for_resume(validate(planned["config"]), overrides)
            composed = Composed(settings, load_families(settings), None)
            # Plans of formats 1 to 3 lack the key, and go on as they were started.
            check_independence = planned.get("check_independence", False)
            search = create(composed, run.location, held, will_open, check_independence=check_independence)
        search.finish(workers)
        if will_open:
            FinalJob(run).carry_out(workers)
        write_report(run)
