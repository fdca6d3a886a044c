from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _arguments, _core
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from ._adoption import Foreign
    from ._request import Lease
    from ._runtime import Runtime
    from ._views import HostView

READ, WRITE, OVERWRITE = range(3)


class Token:
    """A buffer without data, from `Runtime.make_token`. It orders the calls that name it, and gives no view."""

    __slots__ = ("_core", "_runtime")

    def __init__(self, runtime: Runtime, core: _core.Buffer) -> None:
        self._runtime = runtime
        self._core = core


class Buffer:
    """A C-contiguous array that knows who is using it, from `Runtime.make_buffer` or `Runtime.adopt`.

    Its elements are reached only in a turn. Any thread may use it. Dropping it never waits: jobs and leases keep
    the memory until they end.
    """

    __slots__ = ("_core", "_dtype", "_foreign", "_runtime", "_shape")

    def __init__(
        self,
        runtime: Runtime,
        core: _core.Buffer,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        foreign: Foreign | None,
    ) -> None:
        self._runtime = runtime
        self._core = core
        self._shape = shape
        self._dtype = dtype
        self._foreign = foreign  # for one that was adopted

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a buffer of no dimensions has no length")
        return self._shape[0]

    def __getitem__(self, rows: SupportsIndex | slice) -> Buffer:
        """One row, or a run of them, as a buffer. Parts that do not overlap do not wait for each other."""
        if not isinstance(rows, SupportsIndex | slice):
            raise TypeError("a buffer is indexed by one row or a slice of rows; its elements are for a lease's view")
        if not isinstance(rows, slice) and not -len(self) <= operator.index(rows) < len(self):
            raise IndexError(f"row {rows} is out of range for a buffer of {len(self)}")
        chosen = range(len(self))[rows]
        if isinstance(chosen, int):
            first, shape = chosen, self._shape[1:]
        elif chosen.step == 1:
            first, shape = chosen.start, (len(chosen), *self._shape[1:])
        else:
            raise InvalidArgumentError("a slice of a buffer is contiguous, so its step must be 1")
        row_bytes = math.prod(self._shape[1:]) * self._dtype.itemsize
        part = self._core.slice(first * row_bytes, math.prod(shape) * self._dtype.itemsize)
        return Buffer(self._runtime, part, shape, self._dtype, self._foreign)

    def reshape(self, shape: _arguments.ShapeLike) -> Buffer:
        """The same elements in another shape, in which one length may be -1."""
        wanted = [operator.index(each) for each in _arguments.lengths(shape)]
        try:
            found = np.broadcast_to(0, self._shape).reshape(wanted).shape
        except ValueError as why:
            raise InvalidArgumentError(str(why)) from None
        return Buffer(self._runtime, self._core, found, self._dtype, self._foreign)

    def view(self, dtype: DTypeLike) -> Buffer:
        """The same bytes as a flat buffer of another type."""
        wanted = _arguments.dtype(dtype)
        self._core.check_fit(wanted.itemsize, wanted.alignment)
        return Buffer(self._runtime, self._core, (self.nbytes // wanted.itemsize,), wanted, self._foreign)

    def host_read(self) -> Lease[HostView]:
        """Short for `rt.with_(reads(self)).lease()`."""
        return self._runtime.with_(reads(self)).lease()

    def host_write(self) -> Lease[HostView]:
        """Short for `rt.with_(writes(self)).lease()`."""
        return self._runtime.with_(writes(self)).lease()

    def host_overwrite(self) -> Lease[HostView]:
        """Short for `rt.with_(overwrites(self)).lease()`."""
        return self._runtime.with_(overwrites(self)).lease()

    def clear_error(self) -> None:
        """Lets later calls use these bytes although a job or a block failed to write them."""
        self._core.clear_error()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a buffer's elements are reached only in a turn, as in `with buffer.host_read() as view:`")

    __array__ = __dlpack__ = __dlpack_device__ = __setitem__ = _refuse

    def __repr__(self) -> str:
        return f"<tasuki.Buffer {self._shape} of {self._dtype}>"


Target = Buffer | Token | Iterable[Buffer | Token]


class Access(NamedTuple):
    """What `reads`, `writes` and `overwrites` give."""

    mode: int
    targets: tuple[Buffer | Token, ...]
    is_list: bool


def _access(mode: int, target: Target) -> Access:
    if isinstance(target, Buffer | Token) or not isinstance(target, Iterable):
        access = Access(mode, (target,), False)
    else:
        access = Access(mode, tuple(target), True)
    for each in access.targets:
        if not isinstance(each, Buffer | Token):
            raise TypeError(f"an access names buffers or tokens, not {type(target).__name__}; `adopt` takes an array")
        if mode != READ and isinstance(each, Buffer) and each._foreign and not each._foreign.is_writable:
            raise InvalidArgumentError("the buffer was adopted from a read-only array, and cannot be written")
    return access


def reads(target: Target) -> Access:
    """The work only reads that buffer, token, or list of them."""
    return _access(READ, target)


def writes(target: Target) -> Access:
    """The work may read and write. It has these bytes to itself, and sees their current contents."""
    return _access(WRITE, target)


def overwrites(target: Target) -> Access:
    """The work replaces the contents, so nothing is copied in and an earlier failure is forgotten."""
    return _access(OVERWRITE, target)
