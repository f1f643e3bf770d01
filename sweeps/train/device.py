"""Setting torch up in a worker."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from ..family import Context


def prepare_torch(gpu_share: float, deterministic: bool = False) -> str:
    """Returns the device to train on. `gpu_share` is the fraction of a GPU that is reserved for this process."""
    # Or else MKL's rounding depends on where in memory a member lies. It reads this at its first call.
    os.environ.setdefault("MKL_CBWR", "AUTO,STRICT")
    # A dead unit's moments decay into denormal numbers, on which a CPU is many times slower.
    torch.set_flush_denormal(True)
    if not gpu_share or not (torch.cuda.is_available() or os.path.exists("/dev/nvidiactl")):
        return "cpu"
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is repeatable only with a fixed workspace
    try:
        # `is_available` is also true for a card that is too old for this build's kernels.
        torch.ones(1, device="cuda").add_(1).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the latter
        raise RuntimeError(
            f"A GPU is reserved, but torch {torch.__version__} on that node cannot use it, so it would lie idle. "
            "Install a CUDA build of torch that suits the card and its driver, or set cluster.gpus=0."
        ) from error
    # Without a limit, one worker's cache would keep the memory that another worker on this GPU needs.
    torch.cuda.set_per_process_memory_fraction(float(gpu_share))
    # By default cuDNN rounds float32 inputs to TF32, which has 10 bits of mantissa.
    torch.backends.cudnn.allow_tf32 = False
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # Not `use_deterministic_algorithms`, which spends seconds importing torch's compiler.
    torch.set_deterministic_debug_mode("warn" if deterministic else "default")
    return "cuda"


@contextmanager
def use_deterministic_kernels(device: torch.device) -> Iterator[None]:
    """So that two runs of a step can be compared bit for bit. A CPU's kernels are repeatable as they are."""
    previous_mode = torch.get_deterministic_debug_mode()
    if device.type == "cuda" and not previous_mode:
        torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)


def autocast(context: Context) -> AbstractContextManager[object]:
    if context.precision == "fp32":
        return nullcontext()
    return torch.autocast(torch.device(context.device).type, torch.bfloat16, cache_enabled=False)


def get_default_generator(device: torch.device) -> torch.Generator:
    if device.type != "cuda":
        return torch.default_generator
    return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]
