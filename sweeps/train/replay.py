"""Recording a step and replaying it. In a small pack, launching the kernels takes longer than running them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor, nn

from .device import get_default_generator, use_deterministic_kernels
from .layers import has_hooks
from .tape import Tape

# Recording costs as much as several calls, and the first ones load what may not be loaded while recording.
_RECORDED_CALL = 4
# Two, with different batches and seeds, so that a value which was recorded as a constant is noticed.
_VERIFIED_CALLS = 2
# Of a process. torch never frees the memory of a capture that has failed.
_MAX_FAILED_CAPTURES = 8


def is_replayable(module: nn.Module) -> bool:
    """A replay runs no Python, so a layer that counts its calls or draws from NumPy would silently stop doing so."""
    return all(
        (type(layer).__module__.startswith("torch.nn.") or vars(type(layer)).get("replayable", False))
        and not (has_hooks(layer) or "forward" in vars(layer))
        for layer in module.modules()
    )


class Replay:
    """Calls of one function with tensors of the same shapes. Its result must be used before any other replay.

    The first replays are compared with plain calls, bit for bit. After a difference or a failed capture, all calls
    are plain.
    """

    # All CUDA graphs share one pool of memory, which lasts only while one of them does.
    _latest: ClassVar["torch.cuda.CUDAGraph | None"] = None
    _failed_capture_count: ClassVar[int] = 0
    _inputs: list[Tensor | None]
    _result: Tensor

    def __init__(self, device: torch.device, state: Sequence[Tensor]) -> None:
        """`state` has every tensor that the function modifies and that a later call reads."""
        self._device, self._state, self._call_count = device, state, 0
        self.recording: torch.cuda.CUDAGraph | Tape | None = None

    @property
    def has_failed(self) -> bool:
        return self._call_count >= _RECORDED_CALL and self.recording is None

    def __call__(self, function: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
        """The function is not kept, since its owner's memory would then wait for the garbage collector."""
        self._call_count += 1
        if self.recording is not None and self._call_count > _RECORDED_CALL + _VERIFIED_CALLS:
            return self._replay(tensors)
        with use_deterministic_kernels(self._device):
            if self._call_count == _RECORDED_CALL:
                return self._record(function, tensors)
            return function(*tensors) if self.recording is None else self._verify(function, tensors)

    def _replay(self, tensors: Sequence[Tensor | None]) -> Tensor:
        assert self.recording is not None
        for recorded, given in zip(self._inputs, tensors, strict=True):
            if recorded is not None and given is not None:
                recorded.copy_(given)
        self.recording.replay()
        return self._result

    def _verify(self, function: Callable[..., Tensor], tensors: Sequence[Tensor | None]) -> Tensor:
        """Runs the step both ways from the same state, and keeps the plain one's effects."""
        generator = get_default_generator(self._device)
        random_state, initial_state = generator.get_state(), [tensor.clone() for tensor in self._state]
        replayed = [tensor.clone() for tensor in (self._replay(tensors), *self._state)]
        generator.set_state(random_state)
        for tensor, initial in zip(self._state, initial_state, strict=True):
            tensor.copy_(initial)
        result = function(*tensors)
        if not all(_are_identical(*pair) for pair in zip(replayed, (result, *self._state), strict=True)):
            self.recording = None
        return result

    def _record(self, function: Callable[..., Tensor], tensors: Sequence[Tensor | None]) -> Tensor:
        self._inputs = [None if tensor is None else tensor.clone() for tensor in tensors]
        if self._device.type != "cuda":
            with Tape() as self.recording:
                self._result = function(*self._inputs)
            return self._result
        if Replay._failed_capture_count < _MAX_FAILED_CAPTURES:
            try:
                self.recording = Replay._latest = self._capture_graph(function)
            except RuntimeError:
                Replay._latest, Replay._failed_capture_count = None, Replay._failed_capture_count + 1
                # In torch 2.11 the random generator is unusable until some capture has succeeded.
                self._capture_graph(lambda *_: torch.zeros(1, device=self._device))
        return function(*tensors)  # a capture runs no kernel

    def _capture_graph(self, function: Callable[..., Tensor]) -> "torch.cuda.CUDAGraph":
        # Not torch.cuda.graph, which waits for the device and empties the allocator's cache each time.
        graph, pool = torch.cuda.CUDAGraph(), Replay._latest.pool() if Replay._latest else None
        # Beginning a capture resets the seed that all graphs read, so it must not overtake replays or fall behind them.
        _recording_stream().wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(_recording_stream()):
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    self._result = function(*self._inputs)
                finally:
                    graph.capture_end()
        finally:
            torch.cuda.current_stream().wait_stream(_recording_stream())
        return graph


def _are_identical(first: Tensor, second: Tensor) -> bool:
    """A member that has diverged has NaN on both sides."""
    return torch.equal(first, second) or torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)


@cache
def _recording_stream() -> "torch.cuda.Stream":
    return torch.cuda.Stream()
