"""What `sweeps submit` runs on the cluster: the search, and if asked the final fit. It has no test row or ledger.

Run as: python -m sweeps.api.job [URI] [--fit]. Without a URI, the run is the one that was uploaded with the job.
"""

import sys
import tempfile
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path

from ..cluster.job_files import extract_files
from ..cluster.own_code import add_user_code_to_path
from ..cluster.workers import Workers
from ..config.families import load_families
from ..prepare.dataset import load_development
from ..report.exit_status import exit_status
from ..report.progress import say
from ..store.mirror import Sender
from ..store.run import MANIFEST, RunFolder
from .fitting import fit_unless_saved
from .search import Search


def run_job(location: str | None, fit: bool) -> None:
    add_user_code_to_path()
    with ExitStack() as held:
        if location is None:
            location = held.enter_context(tempfile.TemporaryDirectory())
            extract_files(Path(location))
        run = RunFolder(location)
        send = Sender(run).send
        held.enter_context(run.alone())
        stored, manifest, workers = run.settings(), run.read_json(MANIFEST), Workers(held, say)
        settings = stored.changed("cluster", name="attach", address="auto")
        if run.is_local and stored.track.uri is None:  # what it wrote here would be lost, so the submitter tracks
            settings = settings.changed("track", name="none")
        try:
            search = Search(
                run, settings, load_families(settings), manifest, load_development(run, manifest), fit, send
            )
            chosen = search.finish(workers)["chosen"]
            send()
            if fit:
                fit_unless_saved(chosen, run, manifest, settings, workers)
        finally:
            send()


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("location", nargs="?")
    parser.add_argument("--fit", action="store_true")
    sys.exit(exit_status(lambda: run_job(**vars(parser.parse_args()))))
