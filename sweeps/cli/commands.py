"""Each command: call the stages, and print what comes of it."""

from argparse import Namespace
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from ..errors import InputError, NoGo, SweepsError
from ..report.final_result import dry_run
from ..report.progress import say
from ..report.text import count
from .output import output

if TYPE_CHECKING:
    from ..cluster.workers import Workers
    from ..config.compose import Composed
    from ..store.run import RunFolder


def _print_standings(arguments: Namespace, summary: dict[str, Any], run: RunFolder, running: bool = False) -> None:
    from ..report.stored_standings import format_stored_standings

    summary, text = format_stored_standings(run, summary, running)
    output(arguments.json, summary | {"run": run.location}, text)


def _open(location: str) -> RunFolder:
    from ..store.run import RunFolder

    return RunFolder.open(location)


def _multirun_at(location: str) -> RunFolder | None:
    from ..store.run import MULTIRUN, RunFolder

    return folder if (folder := RunFolder(location)).exists(MULTIRUN) else None


def _workers(held: ExitStack) -> Workers:
    from ..cluster.workers import Workers

    return Workers(held, say)


def _compose(arguments: Namespace, several: bool = False) -> list[tuple[Composed, list[str]]]:
    """Each run with the overrides that are its own. None if the config was only to be printed."""
    from ..config.compose import compose
    from ..config.multirun import expand

    overrides = arguments.overrides
    if arguments.cfg == "hydra":
        raise InputError("--cfg hydra: Hydra's own settings are not used here. For the sweep's: sweeps run --cfg")
    if arguments.cfg not in (None, "job", "all"):
        overrides = [arguments.cfg, *overrides]  # it took the override that followed it
    expanded = expand(overrides) if several else [(overrides, [])]
    runs = [(compose(each, arguments.config_dir, arguments.config_name), own) for each, own in expanded]
    if arguments.cfg:
        configs = [composed.settings for composed, _ in runs]
        stored = {"runs": [each.to_config() for each in configs]} if configs[1:] else configs[0].to_config()
        output(arguments.json, stored, "---\n".join(each.to_yaml() for each in configs).rstrip("\n"))
    return [] if arguments.cfg else runs


def _conclude(arguments: Namespace, summary: dict[str, Any], run: RunFolder, workers: Workers | None = None) -> None:
    """With `workers` the seal is opened first. The leaderboard is printed also when that fails."""
    from ..api.report import write_report

    try:
        if workers:
            from ..api.final import FinalJob

            summary = FinalJob(run).carry_out(workers)
    finally:
        _print_standings(arguments, summary, run)
        say(f"Report: {write_report(run)}")
    if workers:
        _signal_verdict(summary)


def _signal_verdict(summary: dict[str, Any]) -> None:
    from ..store.run import final_scores

    if final_scores(summary).get("verdict") == "NO-GO":
        raise NoGo


def _carry_out_multirun(arguments: Namespace, folder: RunFolder, overrides: list[str], will_open: bool) -> None:
    from ..api.multirun import carry_out

    with ExitStack() as held:
        held.enter_context(folder.alone())
        summaries = carry_out(
            folder, overrides, will_open, _workers(held), lambda: _compare(arguments, [folder.location])
        )
    for summary in summaries if will_open else ():
        _signal_verdict(summary)


def run(arguments: Namespace) -> None:
    runs = _compose(arguments, arguments.multirun)
    if len(runs) > 1:
        from ..api.multirun import plan

        _carry_out_multirun(arguments, plan(runs, arguments.out, arguments.final), [], arguments.final)
    elif runs:
        from ..api.run import create

        with ExitStack() as held:
            workers = _workers(held)
            search = create(runs[0][0], arguments.out, held, will_open=arguments.final)
            _conclude(arguments, search.finish(workers), search.run, workers if arguments.final else None)


def resume(arguments: Namespace) -> None:
    from ..api.run import reopen

    if several := _multirun_at(arguments.run):
        return _carry_out_multirun(arguments, several, arguments.overrides, will_open=False)
    folder = _open(arguments.run)
    with ExitStack() as held:
        held.enter_context(folder.alone())
        _conclude(arguments, reopen(folder, arguments.overrides).finish(_workers(held)), folder)


def submit(arguments: Namespace) -> None:
    runs = [] if arguments.resume else _compose(arguments)
    if not arguments.resume and not runs:
        return
    if arguments.requirements and not arguments.requirements.is_file():
        raise InputError(f"--requirements {arguments.requirements}: there is no such file.")
    from ..api import submit as jobs
    from ..api.run import create, reopen
    from ..cluster.jobs import JobServer

    server = JobServer(arguments.address)
    with ExitStack() as held:
        if runs:
            folder = create(runs[0][0].as_job(), arguments.out, held, will_open=arguments.final).run
            following = False
        else:
            folder = _open(arguments.resume)
            following = jobs.is_running(folder, server)
            if following and arguments.overrides:
                raise InputError(f"The job of {folder.location} is still running. Follow it without overrides first.")
            if folder.is_local or not following:
                held.enter_context(folder.alone())
            if not following:
                finished = reopen(folder, arguments.overrides, will_open=arguments.final).finished
                if finished and not arguments.final and (summary := folder.standings()) and summary["finished"]:
                    return _conclude(arguments, summary, folder)
        if not folder.is_local:
            held.close()  # the job takes the lock
        if not following:
            jobs.submit(folder, server, arguments.final, arguments.requirements)
        if arguments.no_wait:
            advice = f"To see how far it is: sweeps show {folder.argument}"
            return output(arguments.json, {"run": folder.location, "finished": False}, advice)
        jobs.follow(folder, server)
        if not folder.is_local:
            held.enter_context(folder.alone())
        _conclude(arguments, folder.standings() or {}, folder, _workers(held) if arguments.final else None)


def _compare(arguments: Namespace, locations: list[str]) -> None:
    from ..api.results import compare
    from ..report.across_runs import comparison_of_runs

    output(arguments.json, compared := compare(locations), comparison_of_runs(compared))


def show(arguments: Namespace) -> None:
    from ..store.run import JOB

    if arguments.trial is not None:
        from ..api.results import results_of
        from ..report.trial import about_trial, trial_text

        if arguments.others:
            raise InputError("--trial is of one run. Name only that run.")
        trial = about_trial(results_of(_open(arguments.run)), arguments.trial)
        return output(arguments.json, trial, trial_text(trial))
    if arguments.others or _multirun_at(arguments.run):
        return _compare(arguments, [arguments.run, *arguments.others])
    folder = _open(arguments.run)
    running = folder.is_alive()
    if not running and folder.exists(JOB):
        from ..api.submit import collect

        with suppress(SweepsError), folder.alone():
            running = collect(folder)
    if summary := folder.standings():
        _print_standings(arguments, summary, folder, running and not summary["finished"])
    else:
        state = "is starting." if running else f"was cut off. To finish it: sweeps resume {folder.argument}"
        output(
            arguments.json, {"run": folder.location, "finished": False}, f"No trial has a result yet. The sweep {state}"
        )


def report(arguments: Namespace) -> None:
    from ..api.report import write_report

    location = write_report(_open(arguments.run), ask_ledger=True)
    output(arguments.json, {"report": location}, f"Wrote {location}")


def final(arguments: Namespace) -> None:
    from ..api.decisions import Pick
    from ..api.final import FinalJob

    folder = _open(arguments.run)
    with ExitStack() as held:
        held.enter_context(folder.alone())
        job = FinalJob(folder, arguments.overrides, Pick(arguments.family, arguments.trial), arguments.reopen)
        if arguments.dry_run:
            decided = job.decisions | {"opening": job.opening_number, "rows": job.summary["rows"]}
            return output(
                arguments.json, decided, dry_run(job.summary, job.decisions, job.opening_number, job.will_refit)
            )
        summary = job.carry_out(_workers(held))
        _conclude(arguments, summary, folder)
    _signal_verdict(summary)


def explore(arguments: Namespace) -> None:
    for composed, _ in _compose(arguments):
        from ..api.explore import explore
        from ..report.description import description_text

        found = explore(composed.settings, arguments.out)
        wrote = f"Wrote {count(found['rows'], 'development row')} to {arguments.out}"
        output(arguments.json, found, wrote if arguments.out else description_text(found))


def predict(arguments: Namespace) -> None:
    from ..api.predict import predict_to_file

    rows = predict_to_file(_open(arguments.run), arguments.table, arguments.out, arguments.overrides)
    output(
        arguments.json, {"rows": rows, "out": arguments.out}, f"Wrote {count(rows, 'prediction')} to {arguments.out}"
    )
