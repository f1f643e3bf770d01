"""A trial's flat hyperparameters as the arguments of a class that knows nothing of sweeps."""

import inspect
import re
from annotationlib import Format
from collections.abc import Collection
from typing import Any

from sweeps.config.instances import get_result_class, import_target, make
from sweeps.config.nested import unflatten
from sweeps.family import Schema
from sweeps.records import Params

_SIZES = {"in_features": "INPUTS", "out_features": "OUTPUTS"}


class Signature:
    """It holds only the class's name, so that a worker imports the class when it has the user's code."""

    def __init__(self, target: str) -> None:
        self.target = target

    @property
    def kind(self) -> Any:
        return import_target("_target_", self.target)

    @property
    def result_class(self) -> Any:
        return get_result_class(self.kind)

    @property
    def _parameters(self) -> list[inspect.Parameter]:
        # Evaluating the annotations would fail on a name that is imported only under TYPE_CHECKING.
        return list(inspect.signature(self.kind, annotation_format=Format.FORWARDREF).parameters.values())

    def names(self) -> Collection[str] | None:
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._parameters)
        return (
            None
            if takes_any
            else ["_args_", *(each.name for each in self._parameters if each.kind is not each.VAR_POSITIONAL)]
        )

    def defaults(self) -> Params:
        return {
            each.name: each.default
            for each in self._parameters
            if type(each.default) in (bool, int, float, str, type(None))
        }

    def objection(self, params: Params) -> str | None:
        given = {*unflatten(params), *_SIZES}
        for each in self._parameters if "_args_" not in given else ():
            if (
                each.default is each.empty
                and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
                and each.name not in given
            ):
                return (
                    f"{self.target} needs the argument '{each.name}'. Put it in the family's space: a value, a range "
                    "to search, or INPUTS or OUTPUTS for the number of those."
                )
        return None

    def takes(self, name: str) -> bool:
        return any(each.name == name for each in self._parameters)

    def make(self, params: Params, schema: Schema) -> Any:
        sizes = {name: mark for name, mark in _SIZES.items() if self.takes(name) and "_args_" not in unflatten(params)}
        inputs = schema.shape[0] if schema.lazy and schema.shape else schema.one_hot_width
        arguments = unflatten(sizes | params, {"INPUTS": inputs, "OUTPUTS": schema.outputs})
        for parameter in self._parameters:
            if isinstance(arguments.get(parameter.name), list) and _expects_tuple(parameter):
                arguments[parameter.name] = tuple(arguments[parameter.name])
        return make({"_target_": self.target} | arguments)


def _expects_tuple(parameter: inspect.Parameter) -> bool:
    """YAML has only lists."""
    return isinstance(parameter.default, tuple) or bool(
        re.match(r"(<class '|typing\.)?[tT]uple", str(parameter.annotation))
    )
