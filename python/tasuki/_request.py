from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, overload

from . import _core, _streams
from ._batch import BatchedCall, BatchKind
from ._buffer import READ, Access, Buffer
from ._errors import InvalidArgumentError, UnsupportedError
from ._job import Job, Outcome, Result, call_to_the_end
from ._views import DeviceView, HostView

if TYPE_CHECKING:
    from ._runtime import Runtime

Given = TypeVar("Given")


class Request:
    """Accesses and options, from `Runtime.with_`, for one of the verbs. It may be used again, and by any threads.

    A turn gives one view for each buffer, in the order of the accesses, and a list of them for a list.
    """

    __slots__ = ("_accesses", "_core", "_may_wait", "_runtime")

    def __init__(self, runtime: Runtime, core: _core.Call, accesses: tuple[Access, ...], may_wait: bool) -> None:
        self._runtime = runtime
        self._core = core
        self._accesses = accesses
        self._may_wait = may_wait

    def lease(self) -> Lease[Any]:
        """The host's turn, as a `with` block. It gives a `HostView`, or a tuple for several accesses."""
        return Lease(self, None)

    def lease_on(self, stream: object = None) -> Lease[Any]:
        """The device's turn, as a `with` block. It gives a `DeviceView`, or a tuple for several accesses.

        It does not wait for the GPU. `stream` is a framework's stream or a `cudaStream_t`, which must outlive the
        block. By default it is the current stream of PyTorch or CuPy, or else CUDA's default stream.
        """
        if not self._may_wait:
            raise InvalidArgumentError("lease_on takes no `wait=False`: give it a `timeout`")
        return Lease(self, _CURRENT if stream is None else stream)

    @overload
    def launch(self, body: BatchedCall) -> Job[None]: ...
    @overload
    def launch(self, body: Callable[..., Result]) -> Job[Result]: ...
    def launch(self, body: BatchedCall | Callable[..., Any]) -> Job[Any]:
        """Calls `body(stream, *views)` now, to enqueue work on the device. Raises what that raises."""
        outcome = Outcome()
        try:
            if isinstance(body, BatchedCall):
                core = self._core.join_batch(body.kind._core, [(self, body, outcome)], False)
            else:
                core = self._core.launch(self._bind(body, self._device_turn, outcome))
        except Exception:
            if outcome.raised is None:
                raise
        else:
            return Job(self._runtime, core, outcome)
        raise outcome.raised

    @overload
    def submit(self, body: BatchedCall) -> Job[None]: ...
    @overload
    def submit(self, body: Callable[..., Result]) -> Job[Result]: ...
    def submit(self, body: BatchedCall | Callable[..., Any]) -> Job[Any]:
        """Queues `body(stream, *views)` for a thread of the runtime. Waits only for room in the queue."""
        outcome = Outcome()
        if isinstance(body, BatchedCall):
            core = self._core.join_batch(body.kind._core, [(self, body, outcome)], True)
        else:
            core = self._core.queue(self._bind(body, self._device_turn, outcome), True)
        return Job(self._runtime, core, outcome)

    def on_host(self, function: Callable[..., Result]) -> Job[Result]:
        """Queues `function(*views)` for a worker thread, where it has the host's turn. Waits only for room."""
        outcome = Outcome()
        return Job(self._runtime, self._core.queue(self._bind(function, self._host_turn, outcome), False), outcome)

    @staticmethod
    def _bind(
        function: Callable[..., object],
        turn: Callable[[int, list[int]], contextlib.AbstractContextManager[tuple[Any, ...]]],
        outcome: Outcome,
    ) -> Callable[[int, list[int]], str | None]:
        if isinstance(function, BatchKind):
            raise TypeError("call the batch kind with the job's value, even if there is none: submit(kind())")
        if not callable(function):
            raise TypeError(f"the verb takes a function, not {type(function).__name__}")

        def run(handle: int, addresses: list[int]) -> str | None:
            try:
                with turn(handle, addresses) as arguments:
                    outcome.returned = call_to_the_end(function, *arguments)
            except BaseException as raised:
                outcome.raised = raised
            return outcome.failure()

        return run

    def _views(self, addresses: list[int], make: Callable[[Buffer, int, bool], object]) -> tuple[Any, ...]:
        rest = iter(addresses)
        given: list[Any] = []
        for mode, targets, is_list in self._accesses:
            pairs = zip(targets, rest, strict=False)
            views = [make(each, address, mode != READ) for each, address in pairs if isinstance(each, Buffer)]
            # A list of tokens gives nothing, as one token does.
            given += [views] if is_list and (views or not targets) else views
        return tuple(given)

    def _device_views(self, addresses: list[int], stream: _streams.Stream) -> tuple[Any, ...]:
        return self._views(addresses, functools.partial(DeviceView, stream))

    @contextlib.contextmanager
    def _device_turn(self, handle: int, addresses: list[int]) -> Iterator[tuple[Any, ...]]:
        stream = _streams.Stream(self._runtime, handle)
        try:
            stream._tie_current()
            yield stream, *self._device_views(addresses, stream)
        finally:
            stream._end()

    @contextlib.contextmanager
    def _host_turn(self, _: int, addresses: list[int]) -> Iterator[tuple[Any, ...]]:
        made: list[HostView] = []

        def make(buffer: Buffer, address: int, is_writable: bool) -> HostView:
            made.append(HostView(buffer, address, is_writable))
            return made[-1]

        try:
            yield self._views(addresses, make)
        finally:
            for each in made:
                each._end()


_CURRENT = object()


class Lease(Generic[Given]):
    """A turn that lasts for a `with` block. It belongs to the thread that enters it.

    An exception that leaves the block marks what it was writing as failed.
    """

    __slots__ = ("_held", "_request", "_stream")

    def __init__(self, request: Request, stream: object) -> None:
        self._request = request
        self._stream = stream  # None for the host
        self._held: list[tuple[_core.Lease, contextlib.AbstractContextManager[object], object] | None] = []

    def _chosen_stream(self) -> object:
        runtime = self._request._runtime
        if self._stream is not _CURRENT:
            return self._stream
        return next(iter(_streams.current_streams(runtime.device) if runtime._is_cuda else ()), _streams.NULL)

    def __enter__(self) -> Given:
        request, stream = self._request, self._chosen_stream()
        handle = None if stream is None else _streams.handle_of(stream)
        self._held.append(None)
        if len(self._held) != 1:
            self._held.pop()
            raise UnsupportedError("this lease is in use: call the verb again for each block")
        core = None
        try:
            core = request._core.lease(handle)
            if handle is not None and not request._runtime._is_cuda:
                request._runtime._core.follow_null_stream().wait(None)  # Python code does the device's work
            turn = (request._host_turn if handle is None else request._device_turn)(handle or 0, core.addresses)
            views = turn.__enter__()[0 if handle is None else 1 :]
            self._held[0] = core, turn, stream  # which must outlive the lease
        except BaseException:
            self._held.pop()
            if core is not None:
                core.end(True)
            raise
        return cast(Given, views[0] if len(views) == 1 else views)

    def __exit__(
        self, kind: type[BaseException] | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        held = self._held.pop()
        assert held is not None
        core, turn, _ = held
        failed = True
        try:
            turn.__exit__(None, None, None)
            failed = kind is not None
        finally:
            core.end(failed)
