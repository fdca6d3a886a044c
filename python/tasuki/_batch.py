from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._errors import JobFailedError, TurnEndedError
from ._job import Outcome, call_to_the_end
from ._streams import Stream

if TYPE_CHECKING:
    from ._request import Request


class BatchJob:
    """One job of a batch, until the kind's function returns."""

    __slots__ = ("_addresses", "_outcome", "_request", "_stream", "value")

    def __init__(self, request: Request, value: Any, outcome: Outcome, addresses: list[int], stream: Stream) -> None:
        self.value = value
        """What the kind was called with."""
        self._request = request
        self._outcome = outcome
        self._addresses = addresses
        self._stream = stream

    @property
    def views(self) -> tuple[Any, ...]:
        """What a body would get after its stream."""
        return self._request._device_views(self._addresses, self._stream)

    def fail(self, cause: BaseException) -> None:
        """Ends just this job, as if its body had raised that."""
        if self._stream._has_ended:
            raise TurnEndedError("the job's batch has left")
        if not isinstance(cause, BaseException):
            raise TypeError(f"the cause must be an exception, not {type(cause).__name__}")
        self._outcome.raised = cause


BatchFunction = Callable[[Stream, list[BatchJob]], object]


class BatchKind:
    """A kind of job whose ready instances, from all threads, leave in one call. From `Runtime.make_batch_kind`."""

    __slots__ = ("_core", "_function")

    def __init__(self, core: _core.BatchKind, function: BatchFunction) -> None:
        self._core = core
        self._function = function

    def __call__(self, value: Any = None, /) -> BatchedCall:
        """One job with that value, to give to `submit` or `launch`."""
        return BatchedCall(self, value)


class BatchedCall(NamedTuple):
    kind: BatchKind
    value: Any


def run_batch(
    handle: int, given: list[tuple[list[tuple[Request, BatchedCall, Outcome]], list[int]]]
) -> list[str | None]:
    """Every kind's function for the library. Jobs bring the user's, so that the collector sees who keeps it.

    Each record comes in a list, which is emptied because the library may keep it as long as the job's handle.
    """
    records = [(*holder.pop(), addresses) for holder, addresses in given]
    first, (kind, _), *_ = records[0]
    stream = Stream(first._runtime, handle)
    jobs = [BatchJob(request, call.value, outcome, addresses, stream) for request, call, outcome, addresses in records]
    try:
        try:
            stream._tie_current()
            call_to_the_end(kind._function, stream, list(jobs))
        finally:
            stream._end()
    except BaseException as raised:
        # In a launch the first job is this thread's, and a KeyboardInterrupt is not for the others.
        for_others = raised if isinstance(raised, Exception) else JobFailedError(f"its batch was ended by {raised!r}")
        for each in jobs:
            each._outcome.raised = each._outcome.raised or (raised if each is jobs[0] else for_others)
    return [each._outcome.failure() for each in jobs]
