"""What a CUDA graph is, for a CPU: the kernels of one call, to be run again on the very same tensors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Tape(TorchDispatchMode):
    """It lies beneath vmap and autograd, so a replay pays for neither. Views stay valid, and are not made again."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._kernels: list[Callable[[], object]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch would spend seconds importing its compiler

    def __torch_dispatch__(
        self, kernel: OpOverload, types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = kernel(*args, **kwargs)
        if kernel.is_view or torch.Tag.inplace_view in kernel.tags or kernel.__name__ == "_unsafe_view.default":
            return result
        # Aliases, which autograd will not take for its own and whose shapes no later call can change.
        args, kwargs, kept = _aliased((args, kwargs, result))
        if kernel._schema.is_mutable:
            self._kernels.append(partial(kernel._op, *args, **kwargs))
        elif isinstance(kept, Tensor) and (writing := _writing_form(kernel)):
            self._kernels.append(partial(writing._op, *args, **kwargs, **{writing._schema.arguments[-1].name: kept}))
        else:
            self._kernels.append(partial(_copy_into, tree_leaves(kept), partial(kernel._op, *args, **kwargs)))
        return result

    def replay(self) -> None:
        for kernel in self._kernels:
            kernel()


def _aliased(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _aliased(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_aliased(each) for each in value]
    return value.detach() if isinstance(value, Tensor) else value


@cache
def _writing_form(kernel: OpOverload) -> OpOverload | None:
    """The overload that takes the same arguments, and then the tensor to write to."""

    def signature(overload: OpOverload) -> list[tuple[str, str] | None]:
        return [None if each.is_out else (each.name, str(each.type)) for each in overload._schema.arguments]

    others = (getattr(kernel.overloadpacket, name) for name in kernel.overloadpacket.overloads())
    return next((other for other in others if signature(other) == [*signature(kernel), None]), None)


def _copy_into(kept: list[object], kernel: Callable[[], Any]) -> None:
    for own, fresh in zip(kept, tree_leaves(kernel()), strict=True):
        if isinstance(own, Tensor):
            own.copy_(fresh)
