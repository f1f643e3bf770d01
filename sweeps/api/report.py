"""Writing a run's report."""

from contextlib import suppress

from ..errors import SweepsError
from ..evaluate.opening import Door
from ..evaluate.predicted import predictions_of_choice
from ..prepare.dataset import ledger_of
from ..report.page.page import render
from ..store.journal import Journal
from ..store.run import REPORT, RunFolder
from .results import results_of


def write_report(run: RunFolder, ask_ledger: bool = False) -> str:
    """Returns where it is. With `ask_ledger`, it tells what other runs have done to the test rows since."""
    results = results_of(run)
    seal = results.manifest["seal"]
    if ask_ledger and results.summary["rows"]["test"]:
        with suppress(SweepsError):  # a copy of the run may be far from its ledger
            seal |= Door(run, results.manifest, ledger_of(results.settings, run, results.manifest)).facts()
    # Without `ask_ledger` the caller is the command that holds the run's lock.
    is_running = ask_ledger and not results.summary["finished"] and run.is_alive()
    placements = Journal(run / "journal").placements()
    page = render(results, predictions_of_choice(run, results), placements, run.absolute, is_running)
    run.write(REPORT, page.encode())
    return (run / REPORT).location
