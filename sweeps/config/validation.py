"""A composed config as settings, or else one message about what is wrong with it."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError, suggest
from .settings import Section, Settings


def validate(config: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(config)
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key can make others look missing, so it is the one to name.
        problem = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
        raise InputError(_explain(problem, config)) from None


def describe_problem(key: str, problem: ErrorDetails) -> str:
    """One of pydantic's complaints about a value, with the key, the value and what would be valid."""
    value = "null" if problem["input"] is None else problem["input"]
    if problem["type"] == "missing":
        return f"{key} needs a value. Set it with {key}=VALUE."
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "literal_error":
        valid = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key}={value} is not valid. {suggest(str(value), valid)}"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{key}={value}: {key} is a section. Set one of its keys, as {key}.KEY=VALUE; --cfg lists them."
    return f"{key}={value}: {problem['msg'].replace('Input should', 'the value should')}."


def _explain(problem: ErrorDetails, config: Mapping[str, Any]) -> str:
    path, value = [str(part) for part in problem["loc"]], problem["input"]
    if problem["type"] != "extra_forbidden":
        return describe_problem(".".join(path), problem)
    while isinstance(value, dict) and len(value) == 1:
        ((inner, value),) = value.items()
        path.append(inner)
    key, spaces = ".".join(path), {name: node.get("space") or {} for name, node in _family_nodes(config).items()}
    known = [*_keys(Settings), *(f"model.{name}.space.{param}" for name in spaces for param in spaces[name])]
    # A key in the wrong section is meant for the right one, however unlike the two look.
    same_name = [name for name in known if name.rpartition(".")[2] == path[-1]]
    return f"{key}={value}: there is no such key. {suggest(key, same_name or known, most=0)} --cfg lists the keys."


def _family_nodes(config: Mapping[str, Any]) -> dict[str, Any]:
    models = config.get("model")
    return {name: node for name, node in models.items() if isinstance(node, dict)} if isinstance(models, dict) else {}


def _keys(section: type[Section]) -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        inner = field.annotation
        if isinstance(inner, type) and not get_args(inner) and issubclass(inner, Section):
            keys += [f"{name}.{key}" for key in _keys(inner)]
        else:
            keys.append(name)
    return keys
