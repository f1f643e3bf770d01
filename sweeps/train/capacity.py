"""How many copies of a network to train at once."""

import math
from contextlib import suppress

import torch
from torch import Tensor, nn

from ..family import Context

# A CPU gains nothing more once a step's working set is this far past its caches.
_CPU_BYTES = 64 * 2**20
# The rest of a GPU is left to the data, the validation pass and the allocator.
_GPU_SHARE = 0.4


def members_that_fit(module: nn.Module, shape: tuple[int, ...], batch_size: int, context: Context) -> int:
    floats_a_row = math.prod(shape)

    def count(layer: nn.Module, inputs: object, output: object) -> None:
        nonlocal floats_a_row
        floats_a_row += output.numel() if isinstance(output, Tensor) else 0

    for layer in module.modules():
        if not list(layer.children()):
            layer.register_forward_hook(count)
    module.eval()
    # A dataset's items may be token ids or tuples, for which this guess fails. The estimate is then too high, and a
    # pack that runs out of memory is halved.
    with torch.no_grad(), suppress(Exception):
        module(torch.zeros(1, *shape))
    parameters = [parameter for parameter in module.parameters() if not nn.parameter.is_lazy(parameter)]
    # Weights, two moments, and the gradient twice.
    floats = 5 * sum(parameter.numel() for parameter in parameters) + batch_size * floats_a_row
    return max(1, int(_device_bytes(context) / (4 * floats)))


def _device_bytes(context: Context) -> float:
    if torch.device(context.device).type != "cuda":
        return _CPU_BYTES
    return float(torch.cuda.get_device_properties(context.device).total_memory * context.device_share * _GPU_SHARE)
