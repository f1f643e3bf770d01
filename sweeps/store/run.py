"""A run's folder."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow.fs

from ..errors import InputError, SweepsError
from .folder import Folder

if TYPE_CHECKING:
    from ..config.settings import Settings

CONFIG = "config.yaml"
# Written once the rows are split and stored: versions, the data's fingerprint, the columns, the seal.
MANIFEST = "run.json"
# The standings of a sweep that has not ended. The summary takes its place.
PROGRESS = "progress.json"
SUMMARY = "summary.json"
MODEL = "model.safetensors"
# With final.refit_all, the model for `predict`. MODEL stays the one that was tested.
REFITTED_MODEL = "model_all_rows.safetensors"
# The run's copy of its opening in the ledger, written before that one.
OPENING = "opening.json"
REPORT = "report.html"
# In a folder of numbered runs: the config of each.
MULTIRUN = "multirun.json"
# Names the Ray job that has the search, until its results are in.
JOB = "job.json"
TRIALS, CURVES, SPLITS, TEST_PREDICTIONS = (
    "trials.parquet",
    "curves.parquet",
    "splits.parquet",
    "test_predictions.parquet",
)
DEVELOPMENT_FILES = ("data/development.parquet", "data/folds.safetensors")
SEALED_FILES = ("data/sealed.parquet", "data/test_rows.safetensors", "data/rows.safetensors")
TABLES = (TRIALS, CURVES, SPLITS, TEST_PREDICTIONS, DEVELOPMENT_FILES[0], SEALED_FILES[0])
# Folders: a file of predictions for each complete trial, and pages of those whose trials have not ended.
OUT_OF_FOLD, PENDING = "out_of_fold", "out_of_fold_pending"


def final_scores(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The test's, or the estimate if nothing was sealed. Empty before the final job."""
    return dict(summary.get("test") or summary.get("estimate") or {})


class RunFolder(Folder):
    @classmethod
    def open(cls, location: str) -> RunFolder:
        """Also puts the user's own families within reach, whatever the working folder is now."""
        run = cls(location)
        if not run.exists(CONFIG):
            if run.exists(MULTIRUN):
                raise InputError(f"{location} holds several runs. Name one of them, such as {(run / '0').location}.")
            raise InputError(f"{location} is not a run: it has no {CONFIG}. Give the folder that `sweeps run` wrote.")
        if run.exists(MANIFEST):
            sys.path += [folder for folder in run.read_json(MANIFEST)["code_folders"] if folder not in sys.path]
        return run

    def refuse_if_used(self) -> None:
        with self.explaining("read"):
            is_file = self.filesystem.get_file_info(self.path).type == pyarrow.fs.FileType.File
        if is_file or self.names():
            is_run = not is_file and (self.exists(CONFIG) or self.exists(MULTIRUN))
            raise InputError(
                f"--out {self.location} already exists, and a run never overwrites anything. Name a new folder"
                + (f", or go on with that sweep: sweeps resume {self.argument}" if is_run else ".")
            )

    @property
    def argument(self) -> str:
        """The location as it is typed in a shell."""
        return shlex.quote(self.location)

    @contextmanager
    def alone(self) -> Iterator[None]:
        from .lock import LEASE_SECONDS, Busy, locked

        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self, wait_seconds=1))
            except Busy:
                expiry = "" if self.is_local else f" If its machine is gone, try again in {LEASE_SECONDS:g} s."
                raise InputError(
                    f"{self.location} is in use: another command is still running on it. Wait for it to end; "
                    f"`sweeps show` tells how far it is.{expiry}"
                ) from None
            yield

    def is_alive(self) -> bool:
        from .lock import is_locked

        return is_locked(self)

    def write_settings(self, settings: Settings) -> None:
        self.write(CONFIG, settings.to_yaml().encode())

    def settings(self) -> Settings:
        import yaml

        from ..config.validation import validate

        try:
            return validate(yaml.safe_load(self.read(CONFIG)))
        except yaml.YAMLError as error:
            raise SweepsError(f"{(self / CONFIG).location} is damaged ({error}). Restore it from a copy.") from error

    def read_opening(self) -> dict[str, Any] | None:
        return self.read_json(OPENING)["opening"] if self.exists(OPENING) else None

    def standings(self) -> dict[str, Any] | None:
        """The summary, or else the latest progress."""
        for name in (SUMMARY, PROGRESS, SUMMARY):  # the sweep may end between two looks
            try:
                if self.exists(name):
                    return self.read_json(name)
            except SweepsError:
                if self.exists(name):
                    raise
        return None
