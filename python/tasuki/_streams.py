"""Orders a turn's work on every stream that a framework may put it on."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

from . import _arguments
from ._errors import TurnEndedError, UnsupportedError

if TYPE_CHECKING:
    from ._runtime import Runtime

# The legacy default stream has two handles. The array protocols allow only the second.
NULL, LEGACY = 0, 1


def handle_of(stream: Any) -> int:
    """The `cudaStream_t` of a framework's stream."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    elif hasattr(stream, "cuda_stream"):  # PyTorch
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):  # CuPy
        stream = stream.ptr
    elif type(stream).__module__.startswith("numba."):
        stream = int(stream)
    handle = _arguments.count("a stream without `__cuda_stream__`", stream)
    return NULL if handle == LEGACY else handle


def current_streams(device: int) -> list[object]:
    """Where the frameworks that are in use put this thread's work if it names no stream."""
    found: list[object] = []
    if "torch" in sys.modules:
        import torch

        found.append(torch.cuda.current_stream(device) if torch.cuda.is_initialized() else NULL)
    if "cupy" in sys.modules:
        import cupy

        found.append(cupy.cuda.get_current_stream(device))
    if "numba.cuda" in sys.modules:
        found.append(NULL)
    return found


class Stream:
    """The stream of a turn on the device, until that turn ends.

    The current streams of PyTorch and CuPy, Numba's default stream, and any that a consumer names through DLPack
    are tied to it: they follow its start, and it follows them at its end.
    """

    __slots__ = ("_handle", "_has_ended", "_runtime", "_tied")

    def __init__(self, runtime: Runtime, handle: int) -> None:
        self._runtime = runtime
        self._handle = handle
        self._tied: dict[int, object] = {}  # with their owners, which would destroy them
        self._has_ended = False

    @property
    def handle(self) -> int:
        """The `cudaStream_t`. The CPU backend has none."""
        self._check()
        if not self._runtime._is_cuda:
            raise UnsupportedError("the CPU backend has no CUDA stream")
        return self._handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def _check(self) -> None:
        if self._has_ended:
            raise TurnEndedError("the turn on the device has ended; take another with `lease_on`")

    def _is_tied(self, handle: int) -> bool:
        return handle == self._handle or handle in self._tied

    def _tie(self, other: object) -> None:
        if not self._is_tied(handle := handle_of(other)):
            self._runtime._core.order_streams(self._handle, handle)
            self._tied[handle] = other

    def _tie_consumer(self, handle: int) -> None:
        if not self._is_tied(handle):
            self._tie_current()  # its owner is probably among them
            self._tie(handle)

    def _tie_current(self) -> None:
        if self._runtime._is_cuda:
            for each in current_streams(self._runtime.device):
                self._tie(each)

    def _end(self) -> None:
        self._has_ended = True
        if not self._tied:
            return
        with contextlib.ExitStack() as all_of:  # even if one fails
            all_of.callback(self._tied.clear)
            for each in self._tied:
                all_of.callback(self._runtime._core.order_streams, each, self._handle)
