"""Lets the threads of a server share a GPU safely. Start with `Runtime`."""

from ._batch import BatchJob, BatchKind
from ._buffer import Access, Buffer, Token, overwrites, reads, writes
from ._errors import (
    BusyError,
    CancelledError,
    DependencyFailedError,
    DeviceLostError,
    Error,
    ForkedError,
    InvalidArgumentError,
    JobFailedError,
    OutOfMemoryError,
    OverloadedError,
    PendingError,
    ShutDownError,
    TimedOutError,
    TurnEndedError,
    UnsupportedError,
    WouldDeadlockError,
)
from ._job import Job
from ._request import Lease, Request
from ._runtime import Group, Limits, Runtime
from ._streams import Stream
from ._views import DeviceView, HostView

__all__ = [
    "Access",
    "BatchJob",
    "BatchKind",
    "Buffer",
    "BusyError",
    "CancelledError",
    "DependencyFailedError",
    "DeviceLostError",
    "DeviceView",
    "Error",
    "ForkedError",
    "Group",
    "HostView",
    "InvalidArgumentError",
    "Job",
    "JobFailedError",
    "Lease",
    "Limits",
    "OutOfMemoryError",
    "OverloadedError",
    "PendingError",
    "Request",
    "Runtime",
    "ShutDownError",
    "Stream",
    "TimedOutError",
    "Token",
    "TurnEndedError",
    "UnsupportedError",
    "WouldDeadlockError",
    "overwrites",
    "reads",
    "writes",
]
