"""Interpolations that outlive composition or that name a user's own keys."""

import copy
import re
from collections.abc import Iterator, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import InputError
from .grammar import is_search_expression
from .overrides import Override, resolve
from .settings import Section, Settings

_RESOLVER = re.compile(r"(?<!\\)\$\{\s*[\w.]+:")
_ABSOLUTE_INTERPOLATION = re.compile(r"\$\{\w[^${}]*\}")


def _list_leaves(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _list_leaves(child, f"{key}.{name}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _list_leaves(child, f"{key}[{index}]")
    else:
        yield key, node


def _replace_leaves(node: Any, key: str, replacements: dict[str, Any]) -> Any:
    if isinstance(node, dict):
        return {name: _replace_leaves(child, f"{key}.{name}", replacements) for name, child in node.items()}
    if isinstance(node, list):
        return [_replace_leaves(child, f"{key}[{index}]", replacements) for index, child in enumerate(node)]
    return replacements.get(key, node)


def keep_references(config: DictConfig, resolved: dict[str, Any]) -> None:
    """Where a space interpolates a searched value, `resolved` gets the text ${model.FAMILY.space.NAME} in place of a
    second search. Each trial resolves that with its own value, as in a Hydra multirun."""
    unresolved: Any = OmegaConf.to_container(config)
    for family, node in unresolved["model"].items() if isinstance(unresolved.get("model"), dict) else ():
        if not isinstance(node, dict) or "${" not in str(node.get("space")):
            continue
        prefix = f"model.{family}.space"
        written = dict(_list_leaves(node["space"], prefix))
        values = dict(_list_leaves(resolved["model"][family]["space"], prefix))
        first_keys, markers, searches = dict[str, str](), dict[str, str](), dict[str, Any]()
        for key, text in written.items():
            is_imported = bool(_ABSOLUTE_INTERPOLATION.fullmatch(str(text))) and f"{prefix}." not in text
            if (is_imported or "${" not in str(text)) and is_search_expression(key, values.get(key)):
                # A search from outside the space belongs to the first key that interpolates it.
                source = first_keys.setdefault(text, key) if is_imported else key
                markers[key], searches[source] = f"\\${{{source}}}", values[key]
        marked = copy.deepcopy(config)
        marked.model[family].space = _replace_leaves(node["space"], prefix, markers)
        space = _replace_leaves(resolve(marked.model[family])["space"], prefix, searches)
        for key, value in _list_leaves(space, prefix):
            text = str(written.get(key, ""))
            if value != values.get(key) and (_RESOLVER.search(text) or re.match(r"\s*\w+\(", text)):
                raise InputError(
                    f"{key}={text}: a searched value cannot be passed to a resolver or to a search expression. Give "
                    "this key a value or a search of its own, or compute it in the model."
                )
        resolved["model"][family]["space"] = space


def remove_helper_keys(config: DictConfig, resolved: dict[str, Any], overrides: Sequence[Override]) -> None:
    """Takes out of `resolved` the unknown keys that settings interpolate, such as `paths` for ${paths.root}."""
    unknown = [(resolved, name, name) for name in resolved if name not in (*Settings.model_fields, "hydra")]
    for section, field in Settings.model_fields.items():
        cls, node = field.annotation, resolved.get(section)
        if isinstance(cls, type) and issubclass(cls, Section) and isinstance(node, dict):
            unknown += [(node, name, f"{section}.{name}") for name in node if name not in cls.model_fields]
    for node, name, key in unknown:
        if _is_interpolated(config, key):
            del node[name]
            for override in overrides:
                if override.key.startswith(f"{key}.") and not _is_interpolated(config, override.key):
                    raise InputError(
                        f"{override.key}={override.text} would have no effect: no setting interpolates it."
                    )


def _is_interpolated(config: DictConfig, key: str) -> bool:
    """Whether some setting changes or breaks without the key."""
    without, (parent_key, _, name) = copy.deepcopy(config), key.rpartition(".")
    parent = OmegaConf.select(without, parent_key) if parent_key else without
    if not isinstance(parent, DictConfig) or name not in parent.keys():  # noqa: SIM118
        return True  # an item of a list, or a key that an override has deleted
    del parent[name]

    unresolved: Any = OmegaConf.to_container(without)
    sections = (_list_leaves(unresolved.get(section), section) for section in (*Settings.model_fields, "hydra"))
    dependents = [leaf for leaves in sections for leaf, text in leaves if "${" in str(text)]
    try:
        return any(OmegaConf.select(without, leaf) != OmegaConf.select(config, leaf) for leaf in dependents)
    except OmegaConfBaseException:
        return True
