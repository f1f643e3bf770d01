"""Settings as the overrides that give them again, from any folder and without the user's config files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from ..records import Params
from . import groups
from .nested import is_searched, unflatten
from .overrides import COLUMN_LIST_KEYS, TEXT_KEYS, as_list
from .settings import Settings

# A repeat keeps the seal that the run has, and needs neither its cluster nor its tracker.
_LEFT_OUT = ("seal.reseal", "seal.new_rows", "cluster.name", "cluster.address", "cluster.workers", "track.", "model")


def _packaged(name: str) -> dict[str, Any]:
    path = groups.config_folders(None)[0] / f"{name}.yaml"
    return dict(yaml.safe_load(path.read_text())) if path.is_file() else {}


def as_overrides(settings: Settings) -> list[str]:
    config, base, choices = settings.to_config(), _packaged("base"), []
    data = config["data"]
    if data["loader"] and (sample := _packaged(f"data/{data['loader'].get('name')}")).get("loader") == data["loader"]:
        base["data"] |= sample
        choices.append(f"data={data['loader']['name']}")
    if not (data["path"] or data["loader"] or data["dataset"]):
        data["path"] = "THE_TABLE"  # it was given in memory
    if (
        settings.changed("search", deterministic=None).changed("cluster", name="local").deterministic
        == settings.deterministic
    ):
        config["search"]["deterministic"] = None
    packaged = {name: _packaged(f"model/{name}").get(name, {}) for name in config["model"]}
    ours = [name for name, node in config["model"].items() if packaged[name].get("_target_") == node["_target_"]]
    ours = ours if ours == list(config["model"])[: len(ours)] else []  # their order numbers the trials
    choices.append(f"model=[{','.join(ours)}]" if ours else "~model")
    for name, node in config["model"].items():
        node["asha"] = {key: value for key, value in node["asha"].items() if value is not None}
        choices += _family(f"model.{name}", node, packaged[name] if name in ours else {})
    changed = [(key, value) for key, value in _changes(config, base) if not key.startswith(_LEFT_OUT)]
    overrides = [
        f"{key.removesuffix('.name')}={value}" if key in ("cv.name", "search.name") else f"{key}={_text(key, value)}"
        for key, value in changed
    ]
    return sorted([*choices, *overrides], key=lambda override: not override.startswith("data"))


def of_one_trial(settings: Settings, family: str, params: Params, epochs: int, cv: Mapping[str, Any]) -> Settings:
    """`cv` is the scheme as the run decided it, which cv=auto might not do again."""
    pinned = {name: _pinned(value) for name, value in params.items()}
    asha = settings.model[family].asha
    if 1 < settings.asha_of(family).max_epochs != epochs:
        asha = asha.model_copy(update={"max_epochs": epochs})
    model = settings.model[family].model_copy(update={"space": unflatten(pinned), "asha": asha})
    alone = settings.model_copy(update={"model": {family: model}})
    alone = alone.changed("search", name="random", trials=1, seconds=None).changed("select", rule="best")
    if settings.cv.name == "auto" and (settings.search.seconds or settings.select.rule != "best"):
        shape = {"folds": cv["folds"], "repeats": cv["repeats"]} if cv["name"] == "kfold" else {}
        alone = alone.changed("cv", name=cv["name"], **shape)
    return alone


def _pinned(value: Any) -> Any:
    """Text in a space is read by the search grammar."""
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.]*", value)
    return f"choice({_literal(value)})" if isinstance(value, str) and not is_word else value


def _family(key: str, node: dict[str, Any], packaged: dict[str, Any]) -> Iterator[str]:
    if not packaged:
        yield f"{key}._target_={node['_target_']}"
    for part in ("space", "when", "asha"):
        own, usual = node[part], packaged.get(part, {})
        yield from (f"~{key}.{part}.{name}" for name in usual if name not in own)
        for name, value in own.items():
            if name not in usual or usual[name] != value:
                text = value if isinstance(value, str) and is_searched(value) else _literal(value)
                yield f"{key}.{part}.{name}={text}"


def _changes(config: dict[str, Any], base: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, node in config.items():
        if isinstance(node, dict):
            usual = base.get(section, {})
            yield from ((f"{section}.{key}", value) for key, value in node.items() if value != usual.get(key))
        elif node != base[section]:
            yield section, node


def _text(key: str, value: Any) -> str:
    if key in COLUMN_LIST_KEYS:
        return as_list(value)
    if key in TEXT_KEYS and value is not None:
        return f"'{value}'" if value == "null" or value[:1] in "'\"" else str(value)
    return _literal(value)


def _literal(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else repr(value).lower()
    if re.fullmatch(r"[A-Za-z_][\w.]*", value) and value.lower() not in ("null", "true", "false", "inf", "nan"):
        return value
    from hydra.core.override_parser.types import Quote, QuotedString

    return str(QuotedString(value, Quote.single).with_quotes())
