"""Hydra composition: the packaged config, the user's files and the command line, to validated settings."""

import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import InputError, suggest
from . import groups
from .families import SearchedFamily, load_families
from .merging import HYDRA_KEY_REMEDY, OUTPUT_KEYS, CheckingLoader
from .overrides import Override, apply, resolve, several_values, unresolved
from .references import keep_references, remove_helper_keys
from .settings import Settings
from .validation import validate

_PRIMARY = "sweeps_primary"


@dataclass(frozen=True)
class Composed:
    settings: Settings
    families: dict[str, SearchedFamily]
    out: str | None  # the run's folder, if Hydra's own key names one

    def as_job(self) -> Composed:
        """A job attaches by itself, and later commands on its run are at home on the submitter's machine."""
        settings = self.settings.changed("search", deterministic=bool(self.settings.search.deterministic))
        return replace(self, settings=settings.changed("cluster", name="local", address=None))


def compose(arguments: Sequence[str], config_dir: str | None = None, config_name: str | None = None) -> Composed:
    folders = groups.config_folders(config_dir)
    if config_dir is not None and not folders[0].is_dir():
        raise InputError(f"--config-dir {config_dir}: there is no such folder.")
    sys.path += [str(folder) for folder in folders[:-1] if str(folder) not in sys.path]  # for the modules in it
    overrides = [Override.parse(argument) for argument in arguments]
    for override in overrides:
        if override.key.startswith(("hydra.", "hydra/")) and override.key not in OUTPUT_KEYS:
            raise InputError(f"{override.key}={override.text}: {HYDRA_KEY_REMEDY}")
    choices = [o for o in overrides if o.key in groups.DEFAULTS and not o.text.startswith("{")]
    config = _merge_files(folders, config_name, {choice.key: _chosen(choice, folders) for choice in choices})
    if loose := [key for key in ("_target_", "space", "when", "asha") if key in (config.get("model") or {})]:
        raise InputError(
            f"A file in {folders[0] / 'model'} has '{loose[0]}' at its top level. Since a sweep can have several "
            "families, put the file's keys under the family's name, as in  NAME: {_target_: ..., space: ...}"
        )
    apply(config, [override for override in overrides if override not in choices])
    hydra: Any = OmegaConf.to_container(config.pop("hydra"))
    config["hydra"] = {"out": hydra["run"]["dir"] or hydra["sweep"]["dir"]}
    resolved = resolve(config)
    keep_references(config, resolved)
    remove_helper_keys(config, resolved, overrides)
    out = resolved.pop("hydra")["out"] or None
    settings = _checked(resolved)
    families = load_families(settings)
    _refuse_idle_overrides(overrides, families)
    return Composed(settings, families, out)


def amend(settings: Settings, arguments: Sequence[str], may_change: tuple[str, ...]) -> Settings:
    """A stored run's settings with more overrides, of the keys that start with one of `may_change`."""
    config, folders = unresolved(settings.to_config()), groups.config_folders(None)
    overrides = [Override.parse(argument) for argument in arguments]
    setup_globals()
    for override in overrides:
        if override.key in groups.DEFAULTS:
            chosen = _chosen(override, folders)
            if override.key not in ("cluster", "track"):
                raise InputError(f"{override.key}={override.text} would change the run's protocol. Start another run.")
            config[override.key]["address" if override.key == "cluster" else "uri"] = None
            file = folders[-1] / override.key / f"{chosen or groups.DEFAULTS[override.key]}.yaml"
            config[override.key].merge_with(OmegaConf.load(file))
    apply(config, [override for override in overrides if override.key not in groups.DEFAULTS])
    amended = _checked(resolve(config))
    before, after = _flat(settings.to_config()), _flat(amended.to_config())
    for key in before | after:
        if before.get(key) != after.get(key) and not key.startswith(may_change):
            keys = ", ".join(name + "*" * name.endswith(".") for name in may_change)
            raise InputError(
                f"{key}={after.get(key)} would change the run's protocol, which has {key}={before.get(key)}. Start "
                f"another run for that. Here these may change: {keys}."
            )
    return amended


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _checked(config: dict[str, Any]) -> Settings:
    """Validated, and with paths that mean the same from any folder."""
    for section, key in [("data", "path"), ("data", "test_path"), ("seal", "ledger"), ("track", "uri")]:
        node = config.get(section)
        if (
            isinstance(node, dict)
            and isinstance(node.get(key), str)
            and "://" not in node[key]
            and node[key] != "databricks"
        ):
            node[key] = os.path.abspath(os.path.expanduser(node[key]))
    return validate(config)


def _chosen(override: Override, folders: list[Path]) -> str | list[str] | None:
    group, valid = override.key, groups.options(override.key, folders)
    if override.action == "delete" or override.text == "null":
        return [] if group == "model" else None
    names = list(dict.fromkeys(name.removesuffix(".yaml") for name in override.names()))
    for name in names or [""]:
        if name not in valid:
            hint = f" To name a table, write data.path={name}" if group == "data" and "." in name else ""
            kind = "family" if group == "model" else f"{group} config"
            raise InputError(f"{group}={override.text}: there is no {kind} '{name}'. {suggest(name, valid)}{hint}")
    if group != "model" and len(names) > 1:
        raise several_values(group, override.text, names)
    return names if group == "model" else names[0]


def _merge_files(folders: list[Path], config_name: str | None, choices: dict[str, Any]) -> DictConfig:
    # Not hydra.compose: it would disturb the user's own Hydra application, and lets packaged files win over theirs.
    search_path = ConfigSearchPathImpl()
    search_path.append("hydra", "pkg://hydra.conf")
    for folder in folders:
        search_path.append("sweeps", f"file://{folder}")
    search_path.append("schema", "structured://")
    Plugins.instance()  # registers the kinds of config source
    setup_globals()
    selections = [f"{group}={_as_hydra(chosen)}" for group, chosen in choices.items()]
    try:
        _store_primary(folders, config_name)
        with warnings.catch_warnings(action="ignore"):
            config = CheckingLoader(search_path).load_configuration(_PRIMARY, selections, RunMode.RUN)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as error:
        reason = str(error) or str(error.__context__)
        raise InputError(
            f"The config files cannot be composed: {reason.split('Config search path')[0].strip()}"
        ) from None
    OmegaConf.set_struct(config, False)
    return config


def _as_hydra(chosen: str | list[str] | None) -> str:
    return "[]" if chosen is None else repr(chosen)


def _store_primary(folders: list[Path], config_name: str | None) -> None:
    """The primary config: our keys, then the groups, then the user's primary config, then the experiment."""
    entries: list[Any] = []
    named: set[str] = set()
    if config_name is not None:
        name = config_name.removesuffix(".yaml")
        if len(folders) == 1:
            raise InputError(f"--config-name {config_name} needs --config-dir, the folder that holds {name}.yaml.")
        if not (folders[0] / f"{name}.yaml").is_file():
            valid = [file.stem for file in folders[0].glob("*.yaml")]
            raise InputError(f"--config-name {config_name}: {folders[0]} has no such file. {suggest(name, valid)}")
        own = OmegaConf.to_container(OmegaConf.load(folders[0] / f"{name}.yaml"))
        own_defaults = own.get("defaults") or [] if isinstance(own, dict) else []
        entries = [name]
        named = {key.removeprefix("optional ").lstrip("/") for e in own_defaults if isinstance(e, dict) for key in e}
    ours = [{group: default} for group, default in groups.DEFAULTS.items() if group not in named]
    last = [entry for entry in ours if "experiment" in entry]
    defaults = ["_self_", *(entry for entry in ours if entry not in last), *entries, *last]
    base = OmegaConf.merge({"defaults": defaults}, OmegaConf.load(folders[-1] / "base.yaml"))
    ConfigStore.instance().store(_PRIMARY, base, replace=True)


def _refuse_idle_overrides(overrides: list[Override], families: dict[str, SearchedFamily]) -> None:
    given = {override.key: override.text for override in overrides if override.action == "set"}
    for family, searched in families.items():
        for name in searched.space.domains:
            key = f"model.{family}.space.{name}"
            if key in given and not searched.space.can_apply(name):
                needs = " ".join(
                    f"model.{family}.space.{other}={values[0]}"
                    for other, values in searched.space.list_conditions(name)
                )
                raise InputError(f"{key}={given[key]} would have no effect. It applies only with {needs}")
