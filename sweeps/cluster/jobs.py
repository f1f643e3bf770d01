"""Ray's Jobs server, as a way to run a command on a cluster from outside it."""

import asyncio
import importlib
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, SweepsError
from .environment import environment
from .own_code import stage_user_code

_PACKAGES = ("sweeps", "sweeps_conf", "sweeps_data", "sweeps_models")


def stage_code(user_directories: Sequence[str], staging_directory: Path) -> list[Path]:
    """This package goes along too, so that the job is the very version that reads its results."""
    ignored = shutil.ignore_patterns("__pycache__")
    packages = [
        shutil.copytree(importlib.import_module(name).__path__[0], staging_directory / name, ignore=ignored)
        for name in _PACKAGES
    ]
    return packages + stage_user_code(user_directories, staging_directory)


class JobServer:
    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError(f"--address {address}: give the URL of the Jobs server, as in http://127.0.0.1:8265.")
        self.address = address
        # Ray prefers these variables to the address that it is given.
        with environment({"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""}), self._explaining(InputError):
            from ray.job_submission import JobSubmissionClient

            for name in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
                logging.getLogger(name).setLevel(logging.ERROR)
            self._client = JobSubmissionClient(address)

    @contextmanager
    def _explaining(self, kind: type[SweepsError]) -> Iterator[None]:
        try:
            yield
        except SweepsError:
            raise
        except Exception as error:  # Ray's client passes on whatever its HTTP libraries raise
            if "ray[default]" in str(error):
                raise InputError("Jobs need more of Ray. Install this package with its extra: [cluster].") from error
            raise kind(f"The Jobs server at {self.address} cannot be reached, or refuses: {error}") from error

    def submit(self, name: str, command: str, modules: Sequence[Path], requirements: Path | None) -> None:
        packages = {} if requirements is None else {"pip": str(requirements)}
        with self._explaining(SweepsError):
            runtime_env = {"py_modules": list(map(str, modules)), **packages}
            self._client.submit_job(entrypoint=command, submission_id=name, runtime_env=runtime_env)

    def knows(self, name: str) -> bool:
        with self._explaining(SweepsError):
            return any(job.submission_id == name for job in self._client.list_jobs())

    def ending(self, name: str) -> tuple[int, str] | None:
        """The exit status and Ray's own account, or None while the job waits or runs."""
        with self._explaining(SweepsError):
            job = self._client.get_job_info(name)
        if not job.status.is_terminal():
            return None
        return 0 if job.status == "SUCCEEDED" else job.driver_exit_code or 1, job.message or str(job.status)

    def log(self, name: str) -> str:
        with self._explaining(SweepsError):
            return str(self._client.get_job_logs(name))

    def follow(self, name: str, receive: Callable[[str], None]) -> None:
        """Passes on the whole log, in pieces, until the job has ended."""

        async def tail() -> int:
            length = 0
            async for piece in self._client.tail_job_logs(name):
                receive(piece)
                length += len(piece)
            return length

        with self._explaining(SweepsError):
            length = asyncio.run(tail())
        receive(self.log(name)[length:])  # the stream can close before the last lines
