"""Nested Python data, tensors and random generators as JSON and arrays, without a pickle."""

import hashlib
import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..records import Array, State

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {cls.__name__: cls for cls in (list, tuple, set, frozenset, torch.Size)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict, Counter)}
_DEFAULT_FACTORIES = {cls.__name__: cls for cls in (int, float, list, dict, set)}


class NotSerializableError(TypeError):
    pass


def to_array(tensor: Tensor) -> Array:
    """A copy on the host. NumPy has no bfloat16, and float32 holds its values exactly."""
    dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    return tensor.detach().to_dense().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format).numpy()


def serialize(value: Any, prefix: str) -> State:
    """Arrays whose names start with `prefix`."""
    arrays: list[Array] = []
    text = json.dumps(_encode(value, arrays))
    numbered = {f"{prefix}.{index}": array for index, array in enumerate(arrays)}
    return {prefix: np.frombuffer(text.encode(), np.uint8)} | numbered


def deserialize(state: State, prefix: str, device: torch.device) -> Any:
    """Tensors that were on an accelerator are put on `device`."""
    return _decode(json.loads(state[prefix].tobytes()), state, prefix, device)


def compute_digest(value: Any) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for array in serialize(value, "").values():
        digest.update(str(array.shape).encode() + array.tobytes())
    return digest.digest()


def _encode(value: Any, arrays: list[Array]) -> Any:
    """A scalar as itself, and anything else as [tag, content, ...]."""
    cls = type(value)
    if cls in _SCALARS:
        return value
    if isinstance(value, Tensor):
        arrays.append(to_array(value))
        return ["tensor", len(arrays) - 1, str(value.dtype).removeprefix("torch."), value.is_cpu]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays.append(np.array(value, order="C"))
        return ["array" if isinstance(value, np.ndarray) else "scalar", len(arrays) - 1]
    if cls in _SEQUENCES.values() or cls is deque:
        return [cls.__name__, [_encode(item, arrays) for item in value], getattr(value, "maxlen", None)]
    if cls in _MAPPINGS.values() or (cls is defaultdict and value.default_factory in _DEFAULT_FACTORIES.values()):
        items = [_encode(item, arrays) for item in value.items()]
        return [cls.__name__, items, value.default_factory.__name__ if cls is defaultdict else None]
    if cls is torch.Generator and value.device.type == "cpu":
        return ["torch_generator", _encode(value.get_state(), arrays)]
    if cls is np.random.Generator:
        return ["numpy_generator", _encode(value.bit_generator.state, arrays)]
    if cls is np.random.RandomState:
        return ["random_state", _encode(value.get_state(), arrays)]
    if cls is random.Random:
        return ["python_generator", _encode(value.getstate(), arrays)]
    raise NotSerializableError(f"a {cls.__name__} is not a number, text, array, tensor, or container of those")


def _decode(encoded: Any, state: State, prefix: str, device: torch.device) -> Any:
    if not isinstance(encoded, list):
        return encoded
    tag, content, *options = encoded
    if tag in ("tensor", "array", "scalar"):
        array = state[f"{prefix}.{content}"].copy()
        if tag == "tensor":
            return torch.from_numpy(array).to("cpu" if options[1] else device, getattr(torch, options[0]))
        return array if tag == "array" else array.reshape(())[()]
    if not tag.endswith(("_generator", "random_state")):
        items = [_decode(item, state, prefix, device) for item in content]
        if tag == "defaultdict":
            return defaultdict(_DEFAULT_FACTORIES[options[0]], items)
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(items))
        return deque(items, options[0]) if tag == "deque" else _SEQUENCES[tag](items)
    return _create_generator(tag, _decode(content, state, prefix, device))


def _create_generator(tag: str, generator_state: Any) -> Any:
    if tag == "numpy_generator":
        bit_generator = getattr(np.random, generator_state["bit_generator"])()
        bit_generator.state = generator_state
        return np.random.Generator(bit_generator)
    generator: Any = {"torch_generator": torch.Generator, "random_state": np.random.RandomState}.get(
        tag, random.Random
    )()
    (generator.setstate if tag == "python_generator" else generator.set_state)(generator_state)
    return generator
