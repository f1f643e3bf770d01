"""One unmodified `nn.Module`: building it, switching its mode, and saving and loading all of its state."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..errors import UnsupportedModelError
from ..family import Features, Schema
from ..records import State
from .attributes import Attributes, Snapshot, format_location
from .inputs import Inputs, Layout
from .seeding import seeded
from .serialization import NotSerializableError, deserialize, serialize, to_array

if TYPE_CHECKING:
    from .network import NetworkFamily

# Keys beside those of `state_dict`, none of which can start with a dot.
BUFFER_PREFIX, _EXTRAS = ".buffer.", ".extras"


def build_module(family: "NetworkFamily[Any]", params: Any, schema: Schema, seed: int, rows: Features) -> nn.Module:
    """On the CPU. Lazy layers take their shapes from the first of `rows`."""
    with seeded(seed):
        module = family.build(params, schema)
        if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
            sample, indices = rows.take(slice(2)), torch.arange(min(2, len(rows)))
            inputs = Inputs(sample, Layout(schema, family.embeds(params)), torch.device("cpu"))
            arguments = (
                sample.items.collate_batch(indices.numpy(), None)[0] if sample.items else (inputs.take(indices),)
            )
            set_training = create_mode_setter(module)
            set_training(False)
            with torch.no_grad():
                module(*arguments)
            set_training(True)
    return module


def build_for_training(
    family: "NetworkFamily[Any]", params: Any, schema: Schema, seed: int, train: Features
) -> nn.Module:
    module = build_module(family, params, schema, seed, train)
    for layer in module.modules():
        if learn_from := getattr(layer, "learn_from", None):
            learn_from(train)
    return module


def create_mode_setter(module: nn.Module) -> Callable[[bool], None]:
    """Like `module.train`, except that the parts which its constructor has put in eval mode stay so."""
    kept_in_eval = [layer for layer in module.modules() if not layer.training] if module.training else []

    def set_training(is_training: bool) -> None:
        module.train() if is_training else module.eval()
        for layer in kept_in_eval:
            layer.training = False

    return set_training


def export_module(module: nn.Module, initial: Snapshot, baseline: Snapshot) -> State:
    """`initial` is of this module before training. What equals `baseline` is left out, since any build has it."""
    attributes, entries = Attributes(module), module.state_dict()
    for location in attributes.find_unsavable(initial):
        raise UnsupportedModelError(
            f"Its attribute '{format_location(location)}' changes in training, but a "
            f"{type(attributes.values[location]).__name__} cannot be saved at a pause or in the final model. Keep that "
            "state in a buffer, or in an attribute that holds numbers, text, arrays, tensors or containers of those."
        )
    tensors = {name: value for name, value in entries.items() if isinstance(value, Tensor)}
    buffers = {BUFFER_PREFIX + name: buffer for name, buffer in module.named_buffers() if name not in entries}
    extras = {name: value for name, value in entries.items() if name not in tensors}, attributes.export(baseline)
    state = {name: to_array(tensor) for name, tensor in (tensors | buffers).items()}
    try:
        return state | serialize(extras, _EXTRAS) if any(extras) else state
    except NotSerializableError as error:
        raise UnsupportedModelError(f"What its get_extra_state returns cannot be saved: {error}.") from error


def load_module(module: nn.Module, state: State, device: torch.device) -> None:
    """From `export_module` or `Stack.export`. Other keys that start with a dot are ignored."""
    extra_entries, attributes = deserialize(state, _EXTRAS, device) if _EXTRAS in state else ({}, [])
    entries: Any = OrderedDict(extra_entries)
    entries._metadata = getattr(module.state_dict(), "_metadata", None)  # the layers' versions
    layers = dict(module.named_modules())
    for key in (key for key in state if key.startswith(BUFFER_PREFIX) or not key.startswith(".")):
        tensor = torch.tensor(state[key], device=device)
        path, _, name = key.removeprefix(BUFFER_PREFIX).rpartition(".")
        buffers = layers[path]._buffers if path in layers else {}
        if (existing := buffers.get(name)) is not None and existing.layout != torch.strided:
            buffers[name] = tensor = tensor.to_sparse(layout=existing.layout)
        if not key.startswith(BUFFER_PREFIX):
            entries[key] = tensor
        # Training may have replaced a buffer that was None, or had another shape.
        if name in buffers and ((buffer := buffers[name]) is None or buffer.shape != tensor.shape):
            buffers[name] = tensor
        elif name in buffers and buffer is not None and key not in entries:
            buffers[name] = tensor.to(buffer.dtype)
    module.load_state_dict(entries)
    if attributes:
        Attributes(module).restore(attributes)
