"""What a turn gives out."""

from __future__ import annotations

import weakref
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _dlpack, _streams
from ._buffer import Buffer
from ._errors import TurnEndedError


class _Memory:
    """The base of every array that is made from a host view."""

    def __init__(self, buffer: Buffer, address: int, is_writable: bool) -> None:
        self.kept: object = buffer._core
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not is_writable),
            "shape": (buffer.nbytes,),
            "typestr": "|u1",
        }


def detached(result: object) -> object:
    """A job's result is used after its turn, so an array on a host view's memory is copied."""
    base = result
    while isinstance(base, np.ndarray):
        base = base.base
    return np.array(result) if isinstance(base, _Memory) else result


class HostView(_core.ArrayBuffer):
    """A buffer's elements on the host, until the turn ends.

    Index it, or give it to `np.asarray`, `memoryview` or `from_dlpack`. None of those copies. An array that
    outlives the turn keeps its memory, but races with later calls: to keep the data, take `np.array(view)`.
    """

    def __init__(self, buffer: Buffer, address: int, is_writable: bool) -> None:
        super().__init__()
        self.shape = buffer.shape
        self.dtype = buffer.dtype
        memory = _Memory(buffer, address, is_writable)
        self._memory = weakref.ref(memory)
        self._buffer: Buffer | None = buffer
        raw = np.asarray(memory) if buffer.nbytes else np.empty(0, np.uint8)
        self._elements: NDArray[Any] | None = raw.view(self.dtype).reshape(self.shape)

    def _array(self) -> NDArray[Any]:
        if self._elements is None:
            raise TurnEndedError("the host's turn on this buffer has ended; take another lease")
        return self._elements

    def _end(self) -> None:
        buffer, self._buffer, self._elements = self._buffer, None, None
        if buffer is not None and (outliving := self._memory()) is not None:
            outliving.kept = buffer._core.keep_host_memory()

    def __len__(self) -> int:
        return len(self._array())

    def __getitem__(self, index: Any) -> Any:
        return self._array()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array()[index] = value

    def __eq__(self, other: object) -> Any:
        return self._array() == other

    def __ne__(self, other: object) -> Any:
        return self._array() != other

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array().__dlpack_device__()

    def __repr__(self) -> str:
        return f"<tasuki.HostView {'whose turn has ended' if self._elements is None else self._elements}>"


class DeviceView:
    """A buffer's elements on the device, until the turn ends.

    Give it to `from_dlpack`, or as a CUDA array to Numba or CuPy. None of those copies. An array that outlives
    the turn keeps its memory, but its work is no longer ordered. Do not write a view from `reads`.
    """

    __slots__ = ("_address", "_core", "_is_writable", "_stream", "dtype", "shape")

    def __init__(self, stream: _streams.Stream, buffer: Buffer, address: int, is_writable: bool) -> None:
        self.shape = buffer.shape
        self.dtype = buffer.dtype
        self._core = buffer._core  # to the last, since a consumer of a CUDA array keeps only the view
        self._address = address
        self._is_writable = is_writable
        self._stream = stream

    @property
    def stream(self) -> _streams.Stream:
        self._stream._check()
        return self._stream

    @property
    def address(self) -> int:
        self._stream._check()
        return self._address

    def __cuda_stream__(self) -> tuple[int, int]:
        return self._stream.__cuda_stream__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self.stream._runtime._is_cuda:
            raise AttributeError("the CPU backend has no CUDA arrays; use DLPack")
        self._stream._tie_current()
        return {
            "version": 3,
            "data": (self._address if all(self.shape) else 0, False),  # PyTorch refuses a read-only one
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": self._stream.handle or _streams.LEGACY,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        runtime = self.stream._runtime
        return (_dlpack.CUDA, runtime.device) if runtime._is_cuda else (_dlpack.CPU, 0)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        device = self.__dlpack_device__()
        if device[0] == _dlpack.CUDA and stream != _dlpack.NO_ORDERING:
            self._stream._tie_consumer(_streams.handle_of(stream or _streams.NULL))
        # Only DLPack 1 can say that an array is read-only.
        says_read_only = not self._is_writable and (options.get("max_version") or (0, 0))[0] >= 1
        export = _core.export_read_only if says_read_only else _core.export_writable
        array = export(self._address, self.shape, _dlpack.type_of(self.dtype), device, self._core)
        return array.__dlpack__(**options)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self._stream._check()
        raise TypeError("the host cannot reach a device view: give it to a framework's `from_dlpack`, or use `lease`")

    __array__ = __getitem__ = __setitem__ = _refuse

    def __repr__(self) -> str:
        return f"<tasuki.DeviceView {self.shape} of {self.dtype}>"
