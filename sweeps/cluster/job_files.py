"""Sends a run's files with a job. The Jobs server accepts 100 MiB a request, so they travel as a tar file in parts."""

import importlib.util
import itertools
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

_PART_BYTES = 64 * 2**20
_PART_MODULE = "sweeps_run_part_{}"


def stage_files(directory: Path, names: Iterable[str], staging_directory: Path) -> list[Path]:
    """Returns the entries for Ray's `py_modules`, which it uploads one by one."""
    modules: list[Path] = []
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for name in names:
                tar.add(directory / name, name)
        archive.seek(0)
        while part := archive.read(_PART_BYTES):
            module = staging_directory / _PART_MODULE.format(len(modules))
            module.mkdir()
            # Ray identifies an upload by its files' names and contents, so equal parts need different names.
            (module / module.name).write_bytes(part)
            modules.append(module)
    return modules


def extract_files(destination: Path) -> None:
    """In the job: writes the files from `stage_files` under `destination`."""
    with tempfile.TemporaryFile() as archive:
        for name in map(_PART_MODULE.format, itertools.count()):
            spec = importlib.util.find_spec(name)
            if spec is None or not spec.submodule_search_locations:
                break
            with Path(spec.submodule_search_locations[0], name).open("rb") as part:
                shutil.copyfileobj(part, archive)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            tar.extractall(destination)
