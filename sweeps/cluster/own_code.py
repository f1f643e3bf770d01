"""The user's own modules, which must reach workers that do not have their files."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.nested import targets
from ..config.settings import Settings
from ..errors import InputError

_MOST_FILES = 5000
_USER_CODE_MODULE = "sweeps_user_code"


def _needed(settings: Settings) -> set[str]:
    config = settings.to_config()
    return set(
        targets([config["model"], *(config["data"][key] for key in ("transform", "dataset", "collate", "augment"))])
    )


def defined_in_main(settings: Settings) -> dict[str, Any]:
    """What a notebook or a script has defined. It has no file to import, so Ray sends its code."""
    names = [target.removeprefix("__main__.") for target in _needed(settings) if target.startswith("__main__.")]
    return {name: getattr(sys.modules["__main__"], name) for name in names if hasattr(sys.modules["__main__"], name)}


def own_folders(settings: Settings) -> list[str]:
    """The folders that hold the modules which workers need and which are not installed."""
    folders = set()
    for name in {target.partition(".")[0] for target in _needed(settings)} - {
        "sweeps_models",
        "__main__",
        *sys.stdlib_module_names,
    }:
        spec = importlib.util.find_spec(name)
        for place in map(Path, spec.submodule_search_locations or [spec.origin or ""] if spec else []):
            if not {"site-packages", "dist-packages"} & set(place.parts):
                folders.add(str(place.absolute().parent))
    return sorted(folders)


def stage_user_code(directories: Sequence[str], staging_directory: Path) -> list[Path]:
    """Returns the entries for Ray's `py_modules`.

    Ray's `working_dir` is not safe: each node deletes and unpacks it again, so nodes that share a temporary directory
    remove the files that another's process is importing.
    """
    destination = staging_directory / _USER_CODE_MODULE
    for directory in directories:
        _copy_modules(directory, destination)
    return [destination] if destination.exists() else []


def add_user_code_to_path(directories: Sequence[str] = ()) -> None:
    """On a node: the copy from `stage_user_code` if there is one, then the driver's `directories`."""
    spec = importlib.util.find_spec(_USER_CODE_MODULE)
    locations = list(spec.submodule_search_locations or ()) if spec else []
    sys.path += [directory for directory in [*locations, *directories] if directory not in sys.path]


def _copy_modules(folder: str, destination: Path) -> None:
    """Only Python files, so that no table or key goes along by accident, and none of a virtual environment."""
    copied = 0
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = [
            name for name in subfolders if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        for file in (Path(parent, name) for name in files if name.endswith(".py")):
            if (copied := copied + 1) > _MOST_FILES:
                raise InputError(
                    f"{folder} has over {_MOST_FILES:,} Python files to send to the cluster. "
                    "Move your model into a folder of its own, or install it on the nodes."
                )
            copy = destination / file.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
