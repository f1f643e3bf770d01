"""What a stored run has found, for the commands that only read it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..evaluate.results import Results
from ..store.run import CONFIG, CURVES, MANIFEST, MULTIRUN, SUMMARY, TRIALS, RunFolder

if TYPE_CHECKING:
    from ..config.settings import Settings
    from ..evaluate.standings import Standings


def replayed(run: RunFolder, settings: Settings, manifest: dict[str, Any]) -> Standings:
    from ..config.families import load_families
    from ..evaluate.standings import Standings
    from ..prepare.dataset import load_development
    from ..search.planner import Planner
    from ..store.journal import Journal

    families, development = load_families(settings), load_development(run, manifest)
    planner = Planner(settings, families, len(development.splits), Journal(run / "journal").read())
    return Standings(planner, settings, families, manifest, development)


def results_of(run: RunFolder) -> Results:
    """From the journal, as long as the sweep has not finished."""
    if not run.exists(MANIFEST):
        raise InputError(f"{run.location} has no result yet. If it was cut off: sweeps resume {run.argument}")
    settings, manifest = run.settings(), run.read_json(MANIFEST)
    if run.exists(SUMMARY):
        return Results(settings, manifest, run.read_json(SUMMARY), run.read_table(TRIALS), run.read_table(CURVES))
    from ..evaluate.standings import curves_table, trials_table

    standings = replayed(run, settings, manifest)
    summary = standings.summary() | {"finished": False}
    return Results(settings, manifest, summary, trials_table(standings.planner), curves_table(standings.planner))


def compare(locations: Sequence[str]) -> dict[str, Any]:
    """A multirun's folder stands for all its runs."""
    from ..evaluate.across_runs import ComparedRun, compare_runs

    listed: dict[str, tuple[RunFolder, str]] = {}
    for folder in map(RunFolder, locations):
        if not folder.exists(MULTIRUN):
            listed[folder.absolute] = RunFolder.open(folder.location), ""
            continue
        for number, planned in enumerate(folder.read_json(MULTIRUN)["runs"]):
            run = RunFolder((folder / str(number)).location)
            listed[run.absolute] = run, " ".join(planned["overrides"])
    runs, left_out = [], []
    for run, label in listed.values():
        summary = run.read_json(SUMMARY) if run.exists(SUMMARY) else None
        if summary and summary["chosen"]:
            runs.append(ComparedRun(run, summary, label))
        else:
            why = "it has not finished" if run.exists(CONFIG) else "it has not begun"
            left_out.append({"run": run.location, "why": "no trial was completed" if summary else why})
    return compare_runs(runs) | {"left_out": left_out}
