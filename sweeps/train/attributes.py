"""What a module holds besides parameters and buffers: plain attributes, helper objects, and its hooks' closures."""

import io
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import nn
from torch.utils._pytree import tree_leaves

from .serialization import NotSerializableError, compute_digest

# The dotted path of an object, and a key in it.
type Location = tuple[str, Any]
# For data a digest of its content, and for any other object a description.
type Snapshot = dict[Location, bytes | str]

_MODULE_INTERNALS = frozenset(vars(nn.Module()))
_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_REQUIRES_GRAD: Location = ("", "requires_grad of the parameters")


def format_location(location: Location) -> str:
    return f"{location[0]}.{location[1]}".lstrip(".")


class Attributes:
    """All that can be reached from a module, as it is now."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._registered = {id(tensor) for tensor in (*module.parameters(), *module.buffers())}
        self._owners: dict[str, Any] = {}
        self.values: dict[Location, Any] = {_REQUIRES_GRAD: [each.requires_grad for each in module.parameters()]}
        self.snapshot: Snapshot = {_REQUIRES_GRAD: compute_digest(self.values[_REQUIRES_GRAD])}
        pending, visited = [("", module)], {id(module)}
        while pending:
            path, owner = pending.pop()
            self._owners[path] = owner
            for key, value in _list_children(owner):
                if id(value) in self._registered:
                    continue
                self.values[path, key], self.snapshot[path, key] = value, self._summarize(value)
                if isinstance(self.snapshot[path, key], str) and id(value) not in visited:
                    visited.add(id(value))
                    pending.append((format_location((path, key)), value))

    def _summarize(self, value: Any) -> bytes | str:
        try:
            if self._registered.isdisjoint(map(id, tree_leaves(value))):
                return compute_digest(value)
        except (NotSerializableError, RecursionError):
            pass
        return str(value) if isinstance(value, Enum) else getattr(value, "__qualname__", type(value).__name__)

    def find_changes(self, earlier: Snapshot) -> list[Location]:
        return [location for location, summary in self.snapshot.items() if earlier.get(location) != summary]

    def find_unsavable(self, initial: Snapshot) -> list[Location]:
        """Iterators, whose position cannot be read, and objects that were replaced by others of another type."""
        return [
            location
            for location, value in self.values.items()
            if (isinstance(value, Iterator) and not isinstance(value, io.IOBase))
            or (
                isinstance(initial.get(location), str)
                and isinstance(self.snapshot[location], str)
                and initial[location] != self.snapshot[location]
            )
        ]

    def export(self, baseline: Snapshot) -> list[tuple[list[Location], Any]]:
        """Each piece of data that differs from `baseline`, with all locations that refer to it."""
        by_identity: dict[int, tuple[list[Location], Any]] = {}
        for location in self.find_changes(baseline):
            if isinstance(self.snapshot[location], bytes):
                value = self.values[location]
                by_identity.setdefault(id(value), ([], value))[0].append(location)
        return list(by_identity.values())

    def restore(self, exported: Iterable[tuple[list[Location], Any]]) -> None:
        """An object that a new module lacks is skipped: `forward` makes it, as a cache of its last call."""
        for locations, value in exported:
            for path, key in locations:
                owner = self._owners.get(path)
                if (path, key) == _REQUIRES_GRAD:
                    for parameter, requires_grad in zip(self._module.parameters(), value, strict=True):
                        parameter.requires_grad_(requires_grad)
                elif isinstance(owner, CellType):
                    owner.cell_contents = value
                elif isinstance(owner, dict) or (isinstance(owner, list) and key < len(owner)):
                    owner[key] = value
                elif isinstance(owner, nn.Module) and key in (*owner._parameters, *owner._buffers):
                    (owner._parameters if key in owner._parameters else owner._buffers)[key] = value
                elif hasattr(owner, "__dict__"):
                    vars(owner)[key] = value


def _list_children(owner: Any) -> list[tuple[Any, Any]]:
    if isinstance(owner, nn.Module):
        children = [item for item in vars(owner).items() if item[0] not in _MODULE_INTERNALS]
        children += [*owner._modules.items(), *owner._parameters.items(), *owner._buffers.items()]
        # By position, since a hook's key differs from one build to the next.
        hooks = (hook for table in _HOOK_TABLES for hook in getattr(owner, table).values())
        return children + [(f"<hook {index}>", hook) for index, hook in enumerate(hooks)]
    if isinstance(owner, dict):
        return [(key, value) for key, value in owner.items() if type(key) in (str, int)]
    if isinstance(owner, list | tuple):
        return list(enumerate(owner))
    if isinstance(owner, FunctionType):
        return list(zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True))
    if isinstance(owner, CellType):
        try:
            return [("value", owner.cell_contents)]
        except ValueError:  # the variable is not assigned yet
            return []
    if isinstance(owner, MethodType):
        return [("self", owner.__self__)]
    if isinstance(owner, partial):
        return [("func", owner.func), *enumerate(owner.args), *owner.keywords.items()]
    # The standard library's other objects, such as loggers and threads, belong to the process and not to the model.
    is_standard = type(owner).__module__.partition(".")[0] in sys.stdlib_module_names
    if isinstance(owner, type | ModuleType | Enum) or (is_standard and not isinstance(owner, SimpleNamespace)):
        return []
    return list(getattr(owner, "__dict__", {}).items())
