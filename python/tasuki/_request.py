from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from . import _core, _streams
from ._batch import BatchedCall, BatchKind
from ._buffer import READ, Access, Buffer
from ._errors import InvalidArgumentError
from ._job import Job, Outcome, Result, call_to_the_end, forget_holder, note_holder
from ._views import DeviceView, HostView, detached

if TYPE_CHECKING:
    from ._runtime import Runtime

Given = TypeVar("Given")


class Request:
    """Accesses and options, from `Runtime.with_`, for one of the verbs. It may be used again, and by any threads.

    A turn gives one view for each buffer, in the order of the accesses, and a list of them for a list.
    """

    __slots__ = ("_accesses", "_adopted", "_core", "_may_wait", "_runtime")

    def __init__(self, runtime: Runtime, core: _core.Call, accesses: tuple[Access, ...], may_wait: bool) -> None:
        self._runtime = runtime
        self._core = core
        self._accesses = accesses
        self._may_wait = may_wait
        buffers = (each for access in accesses for each in access.targets if isinstance(each, Buffer))
        self._adopted = [each._foreign for each in buffers if each._foreign is not None]

    def _checked(self) -> _core.Call:
        for each in self._adopted:
            each.check_in_place()
        return self._core

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a request needs a verb, as in `with rt.with_(...).lease() as view:`")

    __enter__ = __exit__ = _refuse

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
                core = self._checked().join_batch(body.kind._core, [(self, body, outcome)], False)
            else:
                core = self._checked().launch(self._bind(body, self._device_turn, outcome))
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
            core = self._checked().join_batch(body.kind._core, [(self, body, outcome)], True)
        else:
            core = self._checked().queue(self._bind(body, self._device_turn, outcome), True)
        return Job(self._runtime, core, outcome)

    def on_host(self, function: Callable[..., Result]) -> Job[Result]:
        """Queues `function(*views)` for a worker thread, where it has the host's turn. Waits only for room."""
        outcome = Outcome()
        return Job(self._runtime, self._checked().queue(self._bind(function, self._host_turn, outcome), False), outcome)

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
                    outcome.returned = detached(call_to_the_end(function, *arguments))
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


class Lease(_core.Block[Given]):
    """A turn that lasts for a `with` block. It belongs to the thread that enters it.

    An exception that leaves the block marks what it was writing as failed.
    """

    _turn: contextlib.AbstractContextManager[tuple[Any, ...]] | None = None

    def __init__(self, request: Request, stream: object) -> None:
        super().__init__()
        self._request = request
        self._stream = stream  # None for the host

    def _chosen_stream(self) -> object:
        runtime = self._request._runtime
        if self._stream is not _CURRENT:
            return self._stream
        return next(iter(_streams.current_streams(runtime.device) if runtime._is_cuda else ()), _streams.NULL)

    def _begin(self) -> object:
        request = self._request
        stream = self._kept_stream = self._chosen_stream()
        handle = None if stream is None else _streams.handle_of(stream)
        addresses = self._take(request._checked(), handle)
        note_holder(self)
        turn = request._host_turn(0, addresses) if handle is None else request._device_turn(handle, addresses)
        views = turn.__enter__()[0 if handle is None else 1 :]
        self._turn = turn
        return views[0] if len(views) == 1 else views

    def _finish(self) -> None:
        forget_holder(self)
        if self._turn is not None:
            self._turn.__exit__(None, None, None)
        self._turn = None

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("enter a lease with a plain `with`, which gives its view; in an event loop, await `on_host`")

    __array__ = __getitem__ = __aenter__ = __aexit__ = _refuse
