"""Four threads add to one buffer, with no lock. It needs only NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tasuki
from tasuki import reads, writes

rt = tasuki.Runtime()  # the first GPU, else the CPU backend
total = rt.make_buffer(1000, np.int32)  # starts as zeros


def add_squares(values: tasuki.HostView, sums: tasuki.HostView) -> None:
    sums[:] += values[:] ** 2


def produce(number: int) -> None:
    mine = rt.make_buffer(total.shape, total.dtype)
    with mine.host_overwrite() as values:  # a lease: the host's turn
        values[:] = number
    rt.with_(reads(mine), writes(total)).on_host(add_squares)  # a job, which takes its turn on both


with ThreadPoolExecutor(4) as threads:
    list(threads.map(produce, [1, 2, 3, 4]))

with total.host_read() as result:  # waits for the four jobs
    print(f"1 + 4 + 9 + 16 = {result[0]} on {rt.device_name}")
    assert (result[:] == 30).all()
