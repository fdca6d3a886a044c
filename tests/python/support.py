import contextlib
import threading
import time

import numpy as np


def contents(buffer):
    with buffer.host_read() as view:
        return np.array(view).tolist()


def filled(rt, values, dtype="int32", **options):
    buffer = rt.make_buffer(np.shape(values), dtype, **options)
    with buffer.host_overwrite() as view:
        view[...] = values
    return buffer


def eventually(condition):
    end = time.monotonic() + 20
    while not condition() and time.monotonic() < end:
        time.sleep(0.001)
    return condition()


@contextlib.contextmanager
def held_elsewhere(buffer):
    """Another thread has a write lease until the block ends."""
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with buffer.host_write():
            entered.set()
            leave.wait()

    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    assert entered.wait(20)
    try:
        yield
    finally:
        leave.set()
        thread.join()
