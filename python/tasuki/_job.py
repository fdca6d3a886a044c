from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import threading
import traceback
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from . import _arguments, _core
from ._errors import JobFailedError, PendingError

if TYPE_CHECKING:
    from ._runtime import Runtime

Result = TypeVar("Result", covariant=True)


# For each lease in a block, by its id: the task that entered it, or else the thread.
_holders: dict[int, object] = {}


def note_holder(lease: object) -> None:
    try:
        _holders[id(lease)] = asyncio.current_task()
    except RuntimeError:
        _holders[id(lease)] = threading.get_ident()


def forget_holder(lease: object) -> None:
    _holders.pop(id(lease), None)


def call_to_the_end(function: Callable[..., Result], *arguments: object) -> Result:
    result = function(*arguments)
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
        raise TypeError("the function must do its work before it returns, so it cannot be async or a generator")
    return result


class Outcome:
    """What a job's function returned or raised. Only the job's handle keeps it: the library gets a text."""

    __slots__ = ("raised", "returned")

    def __init__(self) -> None:
        self.returned: object = None
        self.raised: BaseException | None = None

    def failure(self) -> str | None:
        if self.raised is None:
            return None
        text = traceback.format_exception_only(self.raised)[-1].strip()
        if steps := list(traceback.walk_tb(self.raised.__traceback__)):
            frame, line = steps[-1]
            text += f" (at {os.path.basename(frame.f_code.co_filename)}:{line})"
        return _arguments.text(text)


class Job(Generic[Result]):
    """Accepted work. Wait for it, or `await` it. Any thread may use it.

    Dropping it neither waits nor cancels. A failure that nobody has asked about goes to the logger "tasuki".
    """

    __slots__ = ("_core", "_outcome", "_runtime")

    def __init__(self, runtime: Runtime, core: _core.Job, outcome: Outcome) -> None:
        self._runtime = runtime
        self._core = core
        self._outcome = outcome

    def wait(self, timeout: float | None = None) -> Result:
        """Gives what the function returned, once its work has ended, or raises the job's error.

        After `timeout` seconds it raises `PendingError`, and the job goes on.
        """
        try:
            has_ended = self._core.wait(_arguments.seconds("timeout", timeout))
        except JobFailedError as failed:
            raise failed from self._outcome.raised
        if not has_ended:
            raise PendingError(f"the job has not ended after {timeout} seconds")
        return cast(Result, self._outcome.returned)

    def __await__(self) -> Generator[Any, None, Result]:
        """As `wait`, while the event loop goes on. Cancelling the task that awaits it leaves the job alone."""
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(ended.set)

        self._core.when_ended(wake)
        holds = {threading.get_ident(), asyncio.current_task()}
        while not ended.is_set() and not holds.isdisjoint(list(_holders.values())):
            with contextlib.suppress(PendingError):
                return self.wait(0.005)  # which is refused if one of those leases is in the way
            with contextlib.suppress(TimeoutError):
                yield from asyncio.wait_for(ended.wait(), 0.1).__await__()
        yield from ended.wait().__await__()
        return self.wait()

    def done(self) -> bool:
        """Whether it has ended, well or badly."""
        return self._core.done()

    def cancel(self) -> bool:
        """True if its function will never run. It then marks what it was to write, as a failure does."""
        return self._core.cancel()

    def then(self, callback: Callable[[Job[Result]], object]) -> None:
        """Calls `callback(job)` on a worker thread when it has ended. An exception from that is logged."""
        if not callable(callback):
            raise TypeError(f"the callback must be callable, not {type(callback).__name__}")
        self._core.when_ended(lambda: call_to_the_end(callback, self))
