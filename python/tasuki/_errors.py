class Error(Exception):
    """What the library raises. Its text names the call, the buffer and the source line."""


class PendingError(Error, TimeoutError):
    """The time limit of `Job.wait` has passed. The job goes on."""


class BusyError(Error):
    """A call with `wait=False` would have waited for a buffer, a job or a copy."""


class TimedOutError(Error, TimeoutError):
    """A call's own time limit passed before its work began."""


class CancelledError(Error):
    """By `Job.cancel`, or by a shutdown whose time was up."""


class OverloadedError(Error):
    """A call with `wait=False` would have waited for room, a stream or memory."""


class WouldDeadlockError(Error):
    """The wait could never end. The text walks the cycle."""


class JobFailedError(Error):
    """The job's function raised `__cause__`, or the driver refused its work."""


class DependencyFailedError(Error):
    """An earlier failure left the data unusable, or a job in `after` failed."""


class DeviceLostError(Error):
    """The device faulted or cannot be started. Only a new process recovers."""


class OutOfMemoryError(Error, MemoryError):
    """The bytes do not fit the limit or the device."""


class InvalidArgumentError(Error, ValueError):
    """The call is wrong in itself."""


class UnsupportedError(Error):
    """It is not possible on this backend, or in this place."""


class ShutDownError(Error):
    """The runtime takes no more calls."""


class ForkedError(Error):
    """The process is a forked child of one that made a runtime."""


class TurnEndedError(Error):
    """A view or a stream was used after the block or the function that it was given to."""


# In the order of tasuki::errc.
BY_CODE = (
    Error,
    PendingError,
    BusyError,
    TimedOutError,
    CancelledError,
    OverloadedError,
    WouldDeadlockError,
    JobFailedError,
    DependencyFailedError,
    DeviceLostError,
    OutOfMemoryError,
    InvalidArgumentError,
    UnsupportedError,
    ShutDownError,
    ForkedError,
)
