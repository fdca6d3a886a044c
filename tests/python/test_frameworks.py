"""PyTorch, CuPy and Numba. On a GPU a slow kernel comes first, so that a missing wait gives a wrong result."""

import contextlib
import sys
import types

import numpy as np
import pytest
import tasuki
from support import contents, filled
from tasuki import _streams, overwrites, reads, writes

SLOW = 200_000_000  # cycles


def test_pytorch_uses_a_buffer_in_place_and_its_tensor_can_be_adopted(rt):
    torch = pytest.importorskip("torch")
    source = torch.arange(6, dtype=torch.float16, device=rt.backend).reshape(2, 3)
    adopted, out = rt.adopt(source), rt.make_buffer((2, 3), np.float16)
    with rt.with_(reads(adopted), overwrites(out)).lease_on() as (given, result):
        assert torch.from_dlpack(given).data_ptr() == given.address == source.data_ptr()
        torch.mul(source, 2, out=torch.from_dlpack(result))
    rt.with_(writes(out)).submit(lambda _, view: torch.from_dlpack(view).add_(1) is None).wait()
    with out.host_read() as view:
        assert torch.from_dlpack(view).tolist() == [[1, 3, 5], [7, 9, 11]]
    for wrong, words in ((source.bfloat16(), "bfloat16"), (source.clone().requires_grad_(), "detach")):
        with pytest.raises(tasuki.InvalidArgumentError, match=words):
            rt.adopt(wrong)


def test_a_tensor_that_has_left_its_memory_is_refused(rt):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4, device=rt.backend)
    request = rt.with_(reads(rt.adopt(tensor)[:2]))
    with request.lease_on():
        tensor.resize_(1 << 20)
    with pytest.raises(tasuki.InvalidArgumentError, match="resized"):
        request.on_host(len)


@pytest.mark.parametrize("where", ["default", "current", "inner", "other"])
def test_pytorch_work_is_ordered_on_whatever_stream_it_goes(gpu, where):
    torch = pytest.importorskip("torch")
    data, own = filled(gpu, [1] * 1000), torch.cuda.Stream()

    def slowly_add(view, amount):
        tensor = torch.from_dlpack(view)
        torch.cuda._sleep(SLOW)
        tensor.mul_(10).add_(amount)

    def on_own_if(wanted):
        return torch.cuda.stream(own) if where == wanted else contextlib.nullcontext()

    gpu.with_(writes(data)).launch(lambda _, view: slowly_add(view, 2))
    lease = gpu.with_(writes(data)).lease_on(own if where == "other" else None)
    with on_own_if("current"), lease as view, on_own_if("inner"):
        slowly_add(view, 3)
    assert contents(data) == [123] * 1000


@pytest.mark.parametrize("convert", ["asarray", "from_dlpack"])
def test_cupy_work_is_ordered_and_its_array_can_be_adopted(gpu, convert):
    cupy = pytest.importorskip("cupy")
    spin = f'extern "C" __global__ void spin() {{ for (auto end = clock64() + {SLOW}; clock64() < end;); }}'
    wait, data = cupy.RawKernel(spin, "spin"), filled(gpu, [1] * 1000)
    with cupy.cuda.Stream(non_blocking=True):
        wait((1,), (1,), ())
        adopted = gpu.adopt(cupy.full(1000, 5, np.int32))
    with gpu.with_(reads(adopted), writes(data)).lease_on() as views, cupy.cuda.Stream(non_blocking=True):
        given, total = map(getattr(cupy, convert), views)
        assert total.data.ptr == views[1].address
        wait((1,), (1,), ())
        total += given
    assert contents(data) == [6] * 1000


def test_numba_takes_a_view_as_an_argument_and_its_array_can_be_adopted(gpu):
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def slowly_add(given, total):
        for _ in range(100):
            cuda.nanosleep(1_000_000)
        total[cuda.grid(1)] += given[cuda.grid(1)]

    adopted, data = gpu.adopt(cuda.to_device(np.full(32, 5, np.int32))), filled(gpu, [1] * 32)
    gpu.with_(reads(adopted), writes(data)).submit(lambda _, *views: slowly_add[1, 32](*views))
    assert contents(data) == [6] * 32


def test_a_turn_ties_each_stream_once_at_its_first_use_and_again_at_the_end(monkeypatch):
    orders = []
    core = types.SimpleNamespace(order_streams=lambda *pair: orders.append(pair))
    runtime = types.SimpleNamespace(_core=core, _is_cuda=True, device=0)
    current = types.SimpleNamespace(ptr=200)
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(get_current_stream=lambda _: current))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for name in ("torch", "numba.cuda"):
        monkeypatch.delitem(sys.modules, name, raising=False)

    stream = _streams.Stream(runtime, 100)
    view = tasuki.DeviceView(stream, tasuki.Runtime("cpu").make_buffer((2, 3)), 4096, True)
    stream._tie_current()
    for consumer in (300, 300, 100, -1, None, 1):
        view.__dlpack__(stream=consumer)
    current.ptr = 400
    facts = view.__cuda_array_interface__
    assert (facts["data"], facts["shape"], facts["typestr"], facts["stream"]) == ((4096, False), (2, 3), "<f4", 100)
    assert (view.__dlpack_device__(), view.__cuda_stream__()) == ((2, 0), (0, 100))
    assert orders == [(100, 200), (100, 300), (100, 0), (100, 400)]
    assert stream._tied[400] is current
    stream._end()
    assert sorted(orders[4:]) == [(0, 100), (200, 100), (300, 100), (400, 100)]
