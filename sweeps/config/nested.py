"""Nested arguments as flat hyperparameters with dotted names, and back. A place in a list is named like [0]."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SEARCH = re.compile(r"\s*(choice|range|interval|int|float|tag|sort|shuffle)\s*\(|.*\$\{model\.[^.}]+\.space\.")
TUPLE = re.compile(r"\((\s*-?\d+(\.\d+)?\s*,)+\s*(-?\d+(\.\d+)?\s*)?\)")


def flatten(node: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """A list stays whole unless something in it is searched, or follows a searched value."""
    flat: dict[str, Any] = {}
    for key, value in node.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list) and is_searched(value):
            flat |= flatten({f"[{place}]": each for place, each in enumerate(value)}, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_searched(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(is_searched, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_SEARCH.match(value))


def unflatten(params: Mapping[str, Any], replacing: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Keys that are digits become numbers again, as in {0: 1, 1: 2}. With `replacing`, text that is in it is
    replaced, and text such as (3, 3) becomes a tuple."""
    tree: dict[str, Any] = {}
    for name, value in params.items():
        *path, last = name.split(".")
        node = tree
        for key in path:
            node = node.setdefault(key, {})
        node[last] = value

    def restored(node: Any) -> Any:
        if isinstance(node, dict) and "[0]" in node:
            node = [node[f"[{place}]"] for place in range(len(node))]
        if isinstance(node, dict):
            return {int(key) if str(key).isdecimal() else key: restored(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(restored, node))
        if isinstance(node, str) and replacing is not None:
            return ast.literal_eval(node) if TUPLE.fullmatch(node) else replacing.get(node, node)
        return node

    return dict(restored(tree))


def targets(node: Any) -> Iterator[str]:
    """Every `_target_` in a config, searched ones included."""
    if isinstance(node, list | dict):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            is_target = isinstance(value, str) and key in ("_target_", "loss", "scheduler")
            yield from re.findall(r"\w+(?:\.\w+)+", value) if is_target else targets(value)
