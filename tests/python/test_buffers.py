import gc
import weakref

import numpy as np
import pytest
import tasuki
from support import contents, eventually, filled, held_elsewhere
from tasuki import overwrites, reads, writes

PLACEMENTS = ["mirrored", "device", "mapped", "managed"]


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("shape", [(), 0, (3, 0), 5, (2, 3)])
def test_a_buffer_starts_as_zeros_and_keeps_what_is_written(rt, placement, shape):
    buffer = rt.make_buffer(shape, np.float16, placement=placement)
    assert contents(buffer) == np.zeros(shape).tolist()
    with buffer.host_write() as view:
        assert (view.shape, view.dtype, memoryview(view).format) == (np.zeros(shape).shape, np.float16, "e")
        np.asarray(view)[...] = 2.5
    assert contents(buffer) == np.full(shape, 2.5).tolist()


def test_parts_share_the_bytes_and_wait_only_where_they_overlap(rt):
    whole = filled(rt, np.arange(12).reshape(4, 3))
    assert contents(whole[-1]) == [9, 10, 11]
    assert contents(whole[1:3].reshape(-1)[2:4]) == [5, 6]
    assert contents(whole[3:1]) == []
    assert contents(whole[0][1:2].view(np.uint8)) == [1, 0, 0, 0]
    with held_elsewhere(whole[1]):
        assert contents(whole[2]) == [6, 7, 8]
        with pytest.raises(tasuki.BusyError), rt.with_(reads(whole[:2]), wait=False).lease():
            pass


def test_a_lease_gives_a_view_for_each_buffer_and_none_for_a_token(rt):
    a, b = filled(rt, [1]), filled(rt, [2])
    with rt.with_(writes(rt.make_token()), reads([a, b]), overwrites(rt.make_buffer(3))).lease() as (both, out):
        assert [each[0] for each in both] == [1, 2]
        assert len(out) == 3


def test_a_read_view_cannot_be_written(rt):
    with filled(rt, [1]).host_read() as view:
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 2
        assert memoryview(view).readonly
        assert not np.from_dlpack(view).flags.writeable


@pytest.mark.parametrize("use", [np.asarray, memoryview, np.from_dlpack, len, list, lambda view: view == 0])
def test_a_host_view_raises_after_its_block(rt, use):
    with rt.make_buffer(2).host_write() as view:
        use(view)
    with pytest.raises(tasuki.TurnEndedError):
        use(view)


@pytest.mark.parametrize("use", [np.from_dlpack, lambda view: view.address, lambda view: view.__cuda_array_interface__])
def test_a_device_view_and_its_stream_raise_after_their_block(rt, use):
    with rt.with_(writes(rt.make_buffer(2))).lease_on() as view:
        stream = view.stream
        with pytest.raises(TypeError, match="host cannot reach"):
            np.asarray(view)
    for late in (lambda: use(view), stream.__cuda_stream__):
        with pytest.raises(tasuki.TurnEndedError):
            late()


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("verb", ["lease", "on_host", "lease_on"])
def test_an_array_that_outlives_its_turn_never_shows_another_buffers_bytes(placement, verb):
    rt = tasuki.Runtime("cpu")
    request = rt.with_(reads(filled(rt, [7] * 1000, placement=placement)))
    if verb == "on_host":
        kept = np.asarray(request.on_host(memoryview).wait())
    else:
        with getattr(request, verb)() as view:
            kept = np.from_dlpack(view)
        del view
    del request
    rt.trim()
    assert all(contents(filled(rt, [9] * 1000, placement=placement))[0] == 9 for _ in range(8))
    del rt
    gc.collect()
    assert (kept == 7).all()


def test_a_lease_does_not_wait_for_ever_for_staging_that_an_array_keeps():
    with tasuki.Runtime(max_pinned_bytes=6 << 20) as rt:
        first, second = (rt.make_buffer(4 << 20, np.uint8, placement="device") for _ in range(2))
        with first.host_read() as view:
            kept = view[:1]
        with pytest.raises(tasuki.OutOfMemoryError):
            contents(second)
        del kept
        assert contents(second[:1]) == [0]
        with second.host_read() as view:
            assert view[-1] == 0


@pytest.mark.parametrize("placement", ["mirrored", "device"])
def test_checking_mode_catches_the_late_use_of_an_array(run_script, placement):
    ended = run_script(f"""
        with tasuki.Runtime(check=True).make_buffer(4, name="rows", placement={placement!r}).host_write() as view:
            kept = np.asarray(view)
        kept[0] = 1
    """)
    assert ended.returncode != 0
    assert "used after the end of lease" in ended.stderr and '"rows"' in ended.stderr


def test_an_adopted_array_is_used_in_place_and_kept_until_the_last_use(cpu):
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    watched, address = weakref.ref(array), array.ctypes.data
    buffer = cpu.adopt(array)
    del array
    with cpu.with_(writes(buffer[1])).lease_on() as view:
        assert view.address == address + 6
        np.from_dlpack(view)[:] *= 2
    assert (buffer.dtype, contents(buffer)) == (np.int16, [[0, 1, 2], [6, 8, 10]])
    assert watched() is not None
    del buffer, view
    assert eventually(lambda: watched() is None)


def test_an_array_from_before_dlpack_1_can_be_adopted(cpu):
    class Old(np.ndarray):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream=stream)

    assert contents(cpu.adopt(np.arange(3).view(Old))) == [0, 1, 2]


def test_what_cannot_be_adopted_or_written_is_refused(cpu):
    array = np.zeros((4, 4))
    for wrong, words in ((array.T, "C-contiguous"), (array[:, :2], "C-contiguous"), (np.array(["a"]), "cannot be")):
        with pytest.raises(tasuki.InvalidArgumentError, match=words):
            cpu.adopt(wrong)
    array.flags.writeable = False
    fixed = cpu.adopt(array)
    with pytest.raises(tasuki.InvalidArgumentError, match="read-only"):
        writes(fixed[0])
    with pytest.raises(tasuki.InvalidArgumentError, match="overlaps"):
        cpu.adopt(array[1])
    assert contents(fixed[0]) == [0] * 4


@pytest.mark.parametrize(
    ("mistake", "raised", "words"),
    [
        (lambda rt: rt.make_buffer(-1), tasuki.InvalidArgumentError, "length is -1"),
        (lambda rt: rt.make_buffer(2.0), TypeError, "integer"),
        (lambda rt: rt.make_buffer((2**40, 2**40)), tasuki.InvalidArgumentError, "size in bytes"),
        (lambda rt: rt.make_buffer(2**50), tasuki.OutOfMemoryError, "limits are"),
        (lambda rt: rt.make_buffer(1, object), tasuki.InvalidArgumentError, "plain data"),
        (lambda rt: rt.make_buffer(1, placement="gpu"), tasuki.InvalidArgumentError, "mirrored, device"),
        (lambda rt: rt.make_buffer(1, placement="evictable"), tasuki.UnsupportedError, "outlive"),
        (lambda rt: rt.make_buffer(4)[::2], tasuki.InvalidArgumentError, "step"),
        (lambda rt: rt.make_buffer(4)[4], IndexError, "range"),
        (lambda rt: rt.make_buffer(4).reshape(3), tasuki.InvalidArgumentError, "reshape"),
        (lambda rt: rt.make_buffer(9, np.uint8)[1:].view(np.int32), tasuki.InvalidArgumentError, "aligned"),
        (lambda rt: np.asarray(rt.make_buffer(4)), TypeError, "only in a turn"),
        (lambda rt: rt.with_(rt.make_buffer(4)), TypeError, "wrap each buffer"),
        (lambda rt: np.array(rt.make_buffer(4).host_read()), TypeError, "plain `with`"),
        (lambda rt: rt.with_().__enter__(), TypeError, "needs a verb"),
        (lambda rt: reads(np.zeros(2)), TypeError, "adopt"),
        (lambda rt: rt.with_(timeout=float("nan")), tasuki.InvalidArgumentError, "not a number"),
        (lambda rt: tasuki.Runtime(streams=2), TypeError, "no option"),
        (lambda rt: tasuki.Runtime(max_streams=0), tasuki.InvalidArgumentError, "max_streams"),
    ],
)
def test_a_mistake_gets_a_typed_error(rt, mistake, raised, words):
    with pytest.raises(raised, match=words):
        mistake(rt)
