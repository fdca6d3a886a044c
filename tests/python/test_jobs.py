import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tasuki
from support import contents, eventually, filled, held_elsewhere
from tasuki import overwrites, reads, writes


def fail(*_):
    raise KeyError("no such \udc80 frame")


def test_every_verb_from_many_threads_keeps_the_order(cpu):
    total = cpu.make_buffer(64, np.int64)
    request = cpu.with_(writes(total))

    def bump(*given):
        np.from_dlpack(given[-1])[:] += 1

    kind = cpu.make_batch_kind(lambda _, jobs: [bump(*job.views) for job in jobs])

    def produce(_):
        for _ in range(20):
            for verb in (request.launch, request.submit, request.on_host):
                verb(bump)
            request.submit(kind())
            request.launch(kind())
            for lease in (request.lease(), request.lease_on()):
                with lease as view:
                    bump(view)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(produce, range(8)))
    assert contents(total) == [8 * 20 * 7] * 64


@pytest.mark.parametrize("verb", ["submit", "on_host"])
def test_a_jobs_exception_is_its_cause_and_marks_what_it_writes(rt, verb):
    data = rt.make_buffer(1)
    job = getattr(rt.with_(writes(data), name="decode\n"), verb)(fail)
    with pytest.raises(tasuki.JobFailedError, match=r'"decode\\u000a".*KeyError.*test_jobs.py') as caught:
        job.wait()
    assert isinstance(caught.value.__cause__, KeyError)
    with pytest.raises(tasuki.DependencyFailedError, match="KeyError"):
        contents(data)
    with pytest.raises(tasuki.DependencyFailedError):
        rt.with_(after=job).on_host(list).wait()
    data.clear_error()
    assert contents(data) == [0]


@pytest.mark.parametrize("verb", ["launch", "lease", "lease_on"])
def test_an_exception_on_the_callers_thread_passes_through_and_marks_only_writes(rt, verb):
    source, out = filled(rt, [1]), rt.make_buffer(1)
    request = rt.with_(reads(source), overwrites(out))
    with pytest.raises(KeyError):
        if verb == "launch":
            request.launch(fail)
        else:
            with getattr(request, verb)():
                fail()
    assert contents(source) == [1]
    with pytest.raises(tasuki.DependencyFailedError):
        contents(out)


def test_a_function_that_would_never_run_to_its_end_fails_its_job(rt):
    async def later():
        pass

    with pytest.raises(tasuki.JobFailedError, match="async"):
        rt.with_().on_host(later).wait()


def test_a_failure_that_nobody_asks_about_is_logged(rt, caplog):
    rt.with_().submit(fail)
    rt.with_().on_host(list).then(lambda job: 1 / len(job.wait()))
    assert eventually(lambda: "KeyError" in caplog.text and "ZeroDivisionError" in caplog.text)


def test_a_deadlock_is_refused_with_both_lines(rt):
    data = rt.make_buffer(1)
    with rt.with_(writes(data)).lease_on():
        with pytest.raises(tasuki.WouldDeadlockError, match=r"(?s)test_jobs.py:\d+.*lease_on \"test_jobs.py:\d+"):
            contents(data)
        with pytest.raises(tasuki.WouldDeadlockError):
            rt.with_(reads(data)).submit(lambda *_: None).wait()
    with pytest.raises(tasuki.JobFailedError, match="WouldDeadlockError"):
        rt.with_(writes(data)).on_host(lambda _: contents(data)).wait()


def test_time_limits_cancellation_and_a_groups_limit(rt):
    data = filled(rt, [3])
    tenant = rt.make_group("a", max_pending=1)
    with held_elsewhere(data):
        with pytest.raises(tasuki.TimedOutError), rt.with_(reads(data), timeout=0.001).lease():
            pass
        with pytest.raises(tasuki.TimedOutError):
            rt.with_(reads(data), timeout=0.001).on_host(fail).wait()
        request = rt.with_(writes(data), group=tenant, wait=False, droppable=True)
        job = request.submit(fail)
        with pytest.raises(tasuki.PendingError):
            job.wait(0.001)
        with pytest.raises(tasuki.OverloadedError):
            request.submit(fail)
        assert not job.done() and job.cancel()
    with pytest.raises(tasuki.CancelledError):
        job.wait()
    assert (tenant.stats()["calls_overloaded"], contents(data)) == (1, [3])


def test_awaiting_a_job_leaves_the_loop_running(rt):
    data = filled(rt, [5])

    async def main():
        with held_elsewhere(data):
            job = rt.with_(reads(data)).on_host(lambda view: int(view[0]))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job, 0.001)
            both = asyncio.gather(job, rt.with_(after=job).submit(fail), return_exceptions=True)
        return await both

    value, error = asyncio.run(main())
    assert value == 5 and isinstance(error, tasuki.JobFailedError)


def test_awaiting_a_job_behind_a_lease_is_refused_only_for_the_task_that_holds_it(rt):
    data = filled(rt, [5])

    async def read():
        return await rt.with_(reads(data)).on_host(lambda view: view[:])

    async def main():
        with data.host_write():
            with pytest.raises(tasuki.WouldDeadlockError):
                await read()
            another = asyncio.create_task(read())
            await asyncio.sleep(0)
        return await another

    result = asyncio.run(main())
    with data.host_write() as view:
        view[0] = 6
    assert result.tolist() == [5]


def test_a_thread_of_the_library_keeps_its_locals_from_job_to_job():
    own = threading.local()
    with tasuki.Runtime(dispatchers=1) as rt:
        rt.with_().submit(lambda _: setattr(own, "handle", 7)).wait()
        assert rt.with_().submit(lambda _: own.handle).wait() == 7


def test_a_callback_may_use_the_library(rt):
    data, seen, called = filled(rt, [1]), [], threading.Event()
    job = rt.with_(writes(data)).on_host(lambda view: view.__setitem__(0, 2))
    job.then(lambda ended: (seen.append((ended, contents(data))), called.set()))
    assert called.wait(20) and seen == [(job, [2])]


def test_jobs_that_come_while_a_batch_is_being_launched_all_leave_in_the_next(cpu):
    sizes = []
    begun, may_end = threading.Event(), threading.Event()

    def note(_, jobs):
        sizes.append(len(jobs))
        begun.set()
        may_end.wait()

    kind = cpu.make_batch_kind(note)
    jobs = [cpu.with_().submit(kind())]
    begun.wait()
    jobs += [cpu.with_().submit(kind()) for _ in range(200)]
    may_end.set()
    for each in jobs:
        each.wait()
    assert sizes == [1, 200]


def test_a_batch_has_the_jobs_of_all_threads_and_fails_them_singly_or_together(cpu):
    sizes = []

    def store(_, jobs):
        sizes.append(len(jobs))
        for job in jobs:
            np.from_dlpack(job.views[0])[...] = 12 // job.value
            if job.value == 3:
                job.fail(KeyError("three"))

    kind = cpu.make_batch_kind(store, max_size=4, max_delay=3600)
    out = cpu.make_buffer(4, np.int32)
    with ThreadPoolExecutor(4) as threads:
        jobs = list(threads.map(lambda i: cpu.with_(overwrites(out[i])).submit(kind(i + 1)), range(4)))
    with pytest.raises(tasuki.JobFailedError, match="three"):
        jobs.pop(2).wait()
    assert [job.wait() for job in jobs] == [None] * 3
    assert (sizes, contents(out[:2]), contents(out[3])) == ([4], [12, 6], 3)

    for job in [cpu.with_(overwrites(out[i])).submit(kind(i)) for i in range(4)]:
        with pytest.raises(tasuki.JobFailedError, match="ZeroDivisionError"):
            job.wait()
    with pytest.raises(ZeroDivisionError):
        cpu.with_(overwrites(out)).launch(kind(0))
    with pytest.raises(TypeError, match="call the batch kind"):
        cpu.with_().submit(kind)
