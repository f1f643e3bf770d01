"""A run's search as a Ray job. The rows are split here and the seal is opened here, so there is only one ledger."""

import shlex
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from ..cluster.job_files import stage_files
from ..cluster.jobs import JobServer, stage_code
from ..cluster.own_code import own_folders
from ..errors import InputError, SweepsError
from ..report.progress import say
from ..report.trackers.tracking import Tracking
from ..store.mirror import FOLDERS, Receiver
from ..store.run import CONFIG, DEVELOPMENT_FILES, JOB, MANIFEST, RunFolder
from .results import replayed

# The head node holds an upload in memory, and every node downloads it.
_MAX_UPLOAD_BYTES = 480 * 2**20


def submit(run: RunFolder, server: JobServer, fit: bool, requirements: Path | None) -> None:
    folders = own_folders(run.settings())
    beside_the_code = (path for folder in folders if (path := Path(folder, "requirements.txt")).is_file())
    name = f"sweeps-{uuid.uuid4().hex[:12]}"
    with tempfile.TemporaryDirectory() as staging:
        modules = stage_code(folders, Path(staging))
        if run.is_local:
            modules += stage_files(Path(run.path), _list_files_to_upload(run), Path(staging))
        # -P, since the job starts in the node's working directory, which may hold another version of this package.
        command = ["python", "-P", "-m", "sweeps.api.job", *[run.location] * (not run.is_local), *["--fit"] * fit]
        run.write_json(JOB, {"address": server.address, "name": name})
        server.submit(name, shlex.join(command), modules, requirements or next(beside_the_code, None))
    say(f"Job      {name} at {server.address}. It goes on if this command ends.")


def _list_files_to_upload(run: RunFolder) -> list[str]:
    pages = (f"{folder}/{name}" for folder in (*FOLDERS, "checkpoints") for name in (run / folder).names())
    names = [CONFIG, MANIFEST, *DEVELOPMENT_FILES, *pages]
    if (size := sum(Path(run.path, name).stat().st_size for name in names)) > _MAX_UPLOAD_BYTES:
        raise InputError(
            f"The run has {size / 2**20:,.0f} MiB to upload, and a job can take {_MAX_UPLOAD_BYTES // 2**20} MiB. "
            "Submit it again with --out s3://BUCKET/RUN, which the cluster reads itself, or copy "
            f"{run.location} to a node and run there: sweeps resume RUN cluster=attach"
        )
    return names


def is_running(run: RunFolder, server: JobServer) -> bool:
    name = run.read_json(JOB)["name"] if run.exists(JOB) else None
    return name is not None and server.knows(name) and server.ending(name) is None


def follow(run: RunFolder, server: JobServer) -> None:
    """Streams the job's log, and with it its results, until it ends."""
    name = run.read_json(JOB)["name"]
    address = shlex.quote(server.address)
    again = f"sweeps submit --address {address} --resume {run.argument}"
    said: list[str] = []

    def tell(line: str) -> None:
        if "\tINFO " not in line and not line.startswith(("Running entrypoint for job", "What was recorded is kept")):
            said.append(line)
            say(line.replace("Error: ", "The job says: ", 1) if line.startswith("Error: ") else line)

    try:
        server.follow(name, Receiver(run, tell))
        status, account = server.ending(name) or (1, "The connection was lost.")
    except (SweepsError, KeyboardInterrupt) as error:
        error.add_note(f"The job may still be running. To follow it, or to go on if it has ended: {again}")
        error.add_note(f"To stop it: ray job stop --address {address} {name}")
        raise
    if server.ending(name):
        run.delete(JOB)
    if status:
        explained = any(line.startswith("Error: ") for line in said)
        kind = InputError if explained and status == InputError.exit_status else SweepsError
        raise kind(f"The job {name} did not finish. {'' if explained else account.strip() + ' '}To go on: {again}")
    settings = run.settings()
    if run.is_local and settings.track.name != "none" and settings.track.uri is None:
        manifest = run.read_json(MANIFEST)
        Tracking(settings.track, run, manifest["id"], replayed(run, settings, manifest).planner).close(wait=True)


def collect(run: RunFolder) -> bool:
    """Takes in what a job that nobody follows has found. Returns whether it still runs. Needs the run's lock."""
    job = run.read_json(JOB)
    with suppress(SweepsError):
        server = JobServer(job["address"])
        if server.knows(job["name"]):
            ended = server.ending(job["name"]) is not None
            Receiver(run, lambda line: None)(server.log(job["name"]))
            if ended:
                run.delete(JOB)
            return not ended
    say(f"The run's job {job['name']} cannot be found at {job['address']}. Going by what is stored here.")
    return False


def take_over(run: RunFolder) -> None:
    """Before anything else writes to a run that was given to a job."""
    if run.exists(JOB):
        if collect(run):
            address = shlex.quote(run.read_json(JOB)["address"])
            raise InputError(
                f"The job of {run.location} is still running. "
                f"To follow it: sweeps submit --address {address} --resume {run.argument}"
            )
        run.delete(JOB)
