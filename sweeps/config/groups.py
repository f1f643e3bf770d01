"""Hydra's config groups, as files. Listing them needs no Hydra, so that --help is quick."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

# In the order of merging, each with its default.
DEFAULTS: dict[str, str | list[str] | None] = {
    "data": None,
    "model": ["linear", "mlp", "gbdt"],
    "cv": "auto",
    "search": "random",
    "cluster": "local",
    "track": "none",
    "experiment": None,
}


def config_folders(config_dir: str | None) -> list[Path]:
    """The user's first, so that their files win over packaged ones of the same name."""
    packaged = Path(str(files("sweeps_conf")))
    return [packaged] if config_dir is None else [Path(config_dir).expanduser().resolve(), packaged]


def options(group: str, folders: Sequence[Path]) -> list[str]:
    found = (file.relative_to(folder / group) for folder in folders for file in (folder / group).rglob("*.yaml"))
    return sorted({file.with_suffix("").as_posix() for file in found})
