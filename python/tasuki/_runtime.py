from __future__ import annotations

import atexit
import contextlib
import logging
import math
import os
import signal
import sys
import weakref
from collections.abc import Iterable
from types import TracebackType
from typing import Literal, Self, TypedDict, Unpack

from numpy.typing import DTypeLike

from . import _adoption, _arguments, _core
from ._batch import BatchFunction, BatchKind, run_batch
from ._buffer import Access, Buffer, Token
from ._errors import InvalidArgumentError, ShutDownError, UnsupportedError
from ._job import Job
from ._request import Request

Placement = Literal["mirrored", "device", "mapped", "managed"]


class Limits(TypedDict, total=False):
    """As the members of `tasuki::options`."""

    max_pending_jobs: int
    max_streams: int
    max_jobs_per_stream: int
    max_device_bytes: int
    max_pinned_bytes: int
    reserve_device_bytes: int
    reserve_pinned_bytes: int
    dispatchers: int
    urgent_multiprocessors: int


class Group:
    """A tenant or a class of work, from `Runtime.make_group`, with limits, turns and figures of its own."""

    __slots__ = ("_core",)

    def __init__(self, core: _core.Group) -> None:
        self._core = core

    def stats(self) -> dict[str, float]:
        """Counts of its jobs, its present load, and the median and p99 of its calls' waits in seconds."""
        return self._core.stats()


class _Living:
    """The runtimes that must end before the interpreter does, while their jobs can still run Python code."""

    def __init__(self) -> None:
        self.all: weakref.WeakSet[_core.Runtime] = weakref.WeakSet()
        self.process: int | None = None  # that made the first
        self.is_ending = False

    def add(self, runtime: _core.Runtime) -> None:
        self.process = os.getpid()
        self.all.add(runtime)
        if self.is_ending:
            raise ShutDownError("the Python interpreter is ending")

    def end(self) -> None:
        self.is_ending = True
        if self.process != os.getpid():  # a forked child has none of their threads
            return
        with contextlib.ExitStack() as all_of:  # even if a signal handler raises
            # A job that is running cannot be left behind, so the only way out of this wait is the process's end.
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                with contextlib.suppress(ValueError):  # not the main thread
                    all_of.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
            all_of.callback(_core.close_interpreter)
            for each in list(self.all):
                all_of.callback(each.close)


_living = _Living()
atexit.register(_living.end)


def _log_failure(text: str) -> None:
    logging.getLogger("tasuki").error("nobody asked about this failure: %s", text)


class Runtime:
    """Drives one device: its streams, memory pools and work queue. Any thread may use it.

    By default that is the first GPU, or the CPU backend where there is none. Its buffers and jobs keep it alive.
    As a context manager it is shut down at the end of the block, and after an exception without waiting.
    `Limits` has the other options.
    """

    def __init__(
        self,
        backend: Literal["automatic", "cuda", "cpu"] = "automatic",
        device: int = 0,
        *,
        check: bool = False,
        **limits: Unpack[Limits],
    ) -> None:
        options = _core.Options()
        options.backend = _arguments.choice("backend", backend, _core.Backend)
        options.device = self._device = _arguments.count("device", device, 2**31 - 1)
        options.check = bool(check)
        for name, value in limits.items():
            if name not in Limits.__annotations__:
                raise TypeError(f"Runtime has no option {name!r}")
            setattr(options, name, _arguments.count(name, value))  # type: ignore[arg-type]
        self._core = _core.Runtime(options)
        self._is_cuda = self._core.is_cuda
        self._core.on_unseen_failure(_log_failure)
        _living.add(self._core)

    @property
    def backend(self) -> Literal["cuda", "cpu"]:
        return "cuda" if self._is_cuda else "cpu"

    @property
    def device(self) -> int:
        return self._device

    @property
    def device_name(self) -> str:
        return self._core.device_name

    def make_buffer(
        self,
        shape: _arguments.ShapeLike,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        placement: Placement = "mirrored",
        timeout: float | None = None,
    ) -> Buffer:
        """A buffer of zeros. `timeout` bounds the wait for memory that dropped buffers are about to give back."""
        if str(placement) == "evictable":
            raise UnsupportedError("Python has no evictable buffers: an array could outlive its turn, and its pages")
        lengths, element = _arguments.shape(shape), _arguments.dtype(dtype)
        _arguments.count("the size in bytes", math.prod(max(each, 1) for each in lengths) * element.itemsize)
        core = self._core.make_buffer(
            math.prod(lengths) * element.itemsize,
            _arguments.name_or_caller(name),
            _arguments.choice("placement", placement, _core.Placement),
            _arguments.seconds("timeout", timeout),
        )
        return Buffer(self, core, lengths, element, None)

    def adopt(self, array: object, *, name: str | None = None) -> Buffer:
        """Tracks a C-contiguous array of another library, without a copy, from the end of its pending work.

        It keeps the array's memory until the buffer's last use has ended. Meanwhile use the array only in a turn on
        the device. PyTorch frees that memory if the tensor is resized or shared, and later calls are then refused.
        """
        found = _adoption.describe(array, self._is_cuda)
        size = math.prod(found.shape) * found.dtype.itemsize
        name = _arguments.name_or_caller(name)
        core = self._core.adopt(found.address, size, found.stream, name, found.placement, found.owner)
        return Buffer(self, core, found.shape, found.dtype, found)

    def make_token(self, name: str | None = None) -> Token:
        return Token(self, self._core.make_token(_arguments.name_or_caller(name)))

    def make_group(
        self, name: str | None = None, *, max_pending: int = sys.maxsize, max_in_flight: int | None = None
    ) -> Group:
        """`max_pending` bounds its queued jobs, and `max_in_flight` its unfinished work on the device."""
        pending = _arguments.count("max_pending", max_pending)
        in_flight = 2**64 - 1 if max_in_flight is None else _arguments.count("max_in_flight", max_in_flight)
        return Group(self._core.make_group(_arguments.name_or_caller(name), pending, in_flight))

    def make_batch_kind(
        self, function: BatchFunction, *, name: str | None = None, max_size: int = 256, max_delay: float = 0.0
    ) -> BatchKind:
        """`function(stream, jobs)` is a body for many jobs at once. It may run on several threads at a time.

        A submitted job may wait `max_delay` seconds for others.
        """
        if not callable(function):
            raise TypeError(f"a batch kind takes a function, not {type(function).__name__}")
        delay = _arguments.seconds("max_delay", max_delay) or 0.0
        if delay < 0:
            raise InvalidArgumentError("max_delay is negative")
        size = _arguments.count("max_size", max_size)
        core = _core.make_batch_kind(self._core, run_batch, _arguments.name_or_caller(name), size, delay)
        return BatchKind(core, function)

    def with_(
        self,
        *accesses: Access,
        after: Job[object] | Iterable[Job[object]] | None = None,
        timeout: float | None = None,
        wait: bool = True,
        urgent: bool = False,
        group: Group | None = None,
        name: str | None = None,
        droppable: bool = False,
        when_ready: bool = False,
    ) -> Request:
        """Begins a call with any number of `reads`, `writes` and `overwrites`.

        after: jobs that it also follows, and fails with.
        timeout: seconds that the call may wait, or a queued job may wait to begin.
        wait: if false, it raises `BusyError` or `OverloadedError` in place of any wait.
        urgent: it passes other ready jobs.
        droppable: if its function never runs, what it `writes` stays usable.
        when_ready: it stays on the host, where it can expire, until the jobs before it have ended.
        """
        if not all(isinstance(each, Access) for each in accesses):
            raise TypeError("wrap each buffer in reads(), writes() or overwrites()")
        buffers = [target._core for each in accesses for target in each.targets]
        modes = [each.mode for each in accesses for _ in each.targets]
        core = _core.Call(self._core, buffers, modes, _arguments.name_or_caller(name))
        earlier = [after] if isinstance(after, Job) else list(after or ())
        if not all(isinstance(each, Job) for each in earlier) or not isinstance(group, Group | None):
            raise TypeError("`after` takes jobs, and `group` a group from make_group")
        core.set_options(
            [each._core for each in earlier],
            group._core if group is not None else None,
            _arguments.seconds("timeout", timeout),
            bool(urgent),
            bool(droppable),
            bool(when_ready),
            bool(wait),
        )
        return Request(self, core, accesses, bool(wait))

    def shutdown(self, timeout: float | None = None) -> bool:
        """Refuses new calls and waits for the accepted ones.

        After `timeout` seconds it cancels those that have not begun, and gives False.
        """
        return self._core.shutdown(_arguments.seconds("timeout", timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.shutdown(None if kind is None else 0)

    def stats(self) -> dict[str, int]:
        """Counts since the start, and the present load."""
        return self._core.stats()

    def dump(self) -> str:
        """Who holds and who awaits each buffer, for people to read."""
        return self._core.dump()

    def is_healthy(self) -> bool:
        """Whether the device still works."""
        return self._core.is_healthy()

    def trim(self) -> int:
        """Gives the pools' idle memory back to the driver, and returns the bytes."""
        return self._core.trim()
