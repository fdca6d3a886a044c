"""A reduction in shared memory and a tiled convolution, as Numba kernels that many threads call.

The library orders jobs, and not the threads within a kernel. Those need their own barriers and atomics.
Without a GPU, run it on Numba's simulator: NUMBA_ENABLE_CUDASIM=1 python numba_kernels.py --length 100
"""

import argparse
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tasuki
from numba import config, cuda, int32
from tasuki import overwrites, reads, writes

BLOCK = 64
RADIUS = 8
TILE = BLOCK + 2 * RADIUS


def convolve(signal: Any, taps: Any, out: Any) -> None:
    tile = cuda.shared.array(TILE, int32)
    first, own = cuda.blockIdx.x * BLOCK, cuda.threadIdx.x
    for t in range(own, TILE, BLOCK):
        i = first + t - RADIUS
        tile[t] = signal[i] if 0 <= i < signal.size else 0
    cuda.syncthreads()  # threads beyond the end load too, and so must not have left
    value = 0
    for k in range(2 * RADIUS + 1):
        value += taps[k] * tile[own + k]
    if first + own < out.size:
        out[first + own] = value


def add_up(values: Any, total: Any) -> None:
    partial = cuda.shared.array(1, int32)
    if cuda.threadIdx.x == 0:
        partial[0] = 0
    cuda.syncthreads()
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(partial, 0, values[i])
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, partial[0])


convolve_kernel, add_up_kernel = cuda.jit(convolve), cuda.jit(add_up)
one_simulation = threading.Lock()


def launch(kernel: Any, *views: tasuki.DeviceView) -> None:
    blocks = -(-views[0].shape[0] // BLOCK)
    if config.ENABLE_CUDASIM:
        *inputs, output = map(np.from_dlpack, views)
        with one_simulation:  # the simulator is not thread-safe
            kernel[blocks, BLOCK](*map(cuda.In, inputs), output)
    else:
        stream = cuda.external_stream(views[0].stream.handle)
        kernel[blocks, BLOCK, stream](*(cuda.as_cuda_array(each, sync=False) for each in views))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--length", type=int, default=100_003)
    arguments = parser.parse_args()

    rt = tasuki.Runtime("cpu" if config.ENABLE_CUDASIM else "cuda")
    weights = np.arange(2 * RADIUS + 1, dtype=np.int32)
    taps = rt.make_buffer(weights.shape, np.int32)
    total = rt.make_buffer(1, np.int64)
    with taps.host_overwrite() as view:
        view[:] = weights

    def serve(seed: int) -> int:
        samples = np.random.default_rng(seed).integers(100, size=arguments.length, dtype=np.int32)
        signal, out = rt.make_buffer(samples.shape, np.int32), rt.make_buffer(samples.shape, np.int32)
        with signal.host_overwrite() as view:
            view[:] = samples
        with rt.with_(reads(signal), reads(taps), overwrites(out)).lease_on() as views:
            launch(convolve_kernel, *views)
        with rt.with_(reads(out), writes(total)).lease_on() as views:
            launch(add_up_kernel, *views)
        expected = np.correlate(np.pad(samples, RADIUS), weights)
        with out.host_read() as view:
            np.testing.assert_array_equal(view, expected)
        return int(expected.sum())

    with ThreadPoolExecutor(arguments.threads) as threads:
        expected_total = sum(threads.map(serve, range(arguments.threads)))
    with total.host_read() as view:
        print(f"{arguments.threads} threads filtered a signal each, and the sum is {view[0]} of {expected_total}")
        assert view[0] == expected_total


if __name__ == "__main__":
    main()
