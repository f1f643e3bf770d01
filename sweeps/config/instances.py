"""The classes and functions that a config names with `_target_`."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_type_hints

from ..errors import InputError


def import_target(key: str, target: str) -> Any:
    module, _, name = target.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:
        remedy = (
            f"It comes from a notebook or a script: define {name} again, and use the run from Python there."
            if module == "__main__"
            else "Write it as module.name, for a module that is installed or lies in the working folder."
        )
        raise InputError(f"{key}={target} cannot be imported: {type(error).__name__}: {error}. {remedy}") from error


def get_result_class(target: Any) -> type | None:
    """The class itself, or the one that a function such as `torchvision.models.resnet18` returns."""
    if isinstance(target, type) or not callable(target):
        return target if isinstance(target, type) else None
    if getattr(target, "__name__", "") == "make_pipeline":  # which has no annotation
        return getattr(importlib.import_module(target.__module__), "Pipeline", None)
    try:
        result = get_type_hints(target).get("return")
    except (NameError, TypeError):
        return None
    return result if isinstance(result, type) else None


def _bound(node: Mapping[str, Any]) -> Callable[..., Any]:
    from hydra.errors import InstantiationException
    from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate

    try:
        # A config is its user's code, and may name any class. Hydra's whitelist is for configs of unknown origin.
        bound: Callable[..., Any] = instantiate(
            dict(node), _convert_="all", _partial_=True, _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS
        )
    except InstantiationException as error:
        raise (error.__cause__ or error) from None
    return bound


def make(node: Mapping[str, Any], *arguments: Any) -> Any:
    """Hydra's `instantiate`, with plain lists and dicts, and with the user's own error if there is one."""
    return _bound(node)(*arguments)


def make_callable(node: Mapping[str, Any]) -> Callable[..., Any]:
    """An instance of the class that the node names, or its function with the node's arguments."""
    bound = _bound(node)
    assert isinstance(bound, partial)
    return bound() if isinstance(bound.func, type) else bound
