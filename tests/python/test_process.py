"""Signals, garbage collection, fork and exit."""

import gc
import weakref

import pytest
import tasuki
from support import eventually
from tasuki import writes

# A daemon thread keeps `data` for good, and another sends SIGNAL once the main thread sleeps.
STUCK = """
        rt = tasuki.Runtime(max_pending_jobs=1)
        data = rt.make_buffer(1)
        held = threading.Event()

        def hold():
            with data.host_write():
                held.set()
                threading.Event().wait()

        def interrupt():
            while rt.stats()["threads_blocked"] == 0:
                pass
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        request = rt.with_(reads(data))
        job = request.on_host(print)
        threading.Thread(target=interrupt, daemon=True).start()
"""


@pytest.mark.parametrize(
    "wait",
    [
        "request.lease().__enter__()",
        "request.lease_on().__enter__()",
        "request.launch(print)",
        "request.launch(rt.make_batch_kind(print)())",
        "request.submit(print)",
        "job.wait()",
        "rt.shutdown()",
    ],
)
def test_ctrl_c_ends_every_wait(run_script, wait):
    ended = run_script(f"""{STUCK}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted", job.cancel(), rt.stats()["threads_blocked"])
    """)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("interrupted True 0\n", "", 0)


def test_an_interrupt_at_any_line_of_a_blocks_two_ends_leaves_no_lease_held(run_script):
    ended = run_script("""
        import gc, itertools

        def interrupt(frame, event, _):
            if event == "line" and next(lines) == line:
                raise KeyboardInterrupt
            return interrupt

        gc.disable()  # or finalisers would come between the lines
        rt = tasuki.Runtime()
        data = rt.make_buffer(1)
        for line in itertools.count():
            lease, lines = data.host_read(), itertools.count()
            try:
                sys.settrace(interrupt)
                with lease:
                    pass
                break
            except KeyboardInterrupt:
                with data.host_write():
                    pass
        sys.settrace(None)
        print(line > 20)
    """)
    assert (ended.stdout, ended.returncode) == ("True\n", 0), ended.stderr


def test_a_handler_that_raises_nothing_leaves_the_wait_alone_and_cannot_wait_itself(run_script):
    ended = run_script(f"""{STUCK}
        def handler(*_):
            try:
                job.wait()
            except tasuki.UnsupportedError:
                print("refused", job.cancel())

        signal.signal(signal.SIGINT, handler)
        print(rt.shutdown())
    """)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("refused True\nTrue\n", "", 0)


def test_the_exit_waits_for_accepted_jobs_and_their_callbacks(run_script):
    ended = run_script("""
        import atexit

        rt = tasuki.Runtime()
        token, exiting = rt.make_token(), threading.Event()
        atexit.register(exiting.set)
        rt.with_(writes(token)).on_host(exiting.wait)
        rt.with_(writes(token)).submit(lambda _: print("job")).then(lambda _: print("callback"))
    """)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("job\ncallback\n", "", 0)


@pytest.mark.parametrize(("handler", "status"), [("signal.default_int_handler", -2), ("lambda *_: 1 / 0", 0)])
def test_a_signal_during_the_exit_ends_the_process_or_lets_it_end_cleanly(run_script, handler, status):
    ended = run_script(f"""
        def interrupt_the_exit(rt):
            while True:
                try:
                    rt.make_token()
                except tasuki.ShutDownError:
                    return os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, {handler})
        both = [tasuki.Runtime(), tasuki.Runtime()]
        for rt in both:
            rt.with_().submit(lambda _, rt=rt: interrupt_the_exit(rt))
    """)
    assert ended.returncode == status, ended.stderr


@pytest.mark.parametrize("attempt", range(5))
def test_the_exit_is_clean_while_daemon_threads_are_at_work(run_script, attempt):
    ended = run_script("""
        rt = tasuki.Runtime()
        request = rt.with_(writes(rt.make_buffer(8)))
        kind = rt.make_batch_kind(lambda *_: None)
        started = threading.Barrier(9)

        def work():
            started.wait()
            while True:
                try:
                    with request.lease_on():
                        rt.make_buffer(1)
                    request.launch(kind())
                    request.on_host(len).wait()
                except tasuki.Error:
                    pass

        for _ in range(8):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        request.submit(kind()).wait()
        sys.exit(3)
    """)
    assert ended.returncode == 3, ended.stderr


def test_a_forked_child_gets_an_error_and_ends_cleanly(run_script):
    ended = run_script("""
        rt = tasuki.Runtime()
        data = rt.make_buffer(1, placement="device")
        with data.host_write() as view, rt.with_(writes(rt.make_token())).lease_on():
            view[0] = 4
            kept = view[:]
            job = rt.with_(reads(data)).on_host(lambda later: float(later[0]))
            if os.fork() == 0:
                for call in (job.wait, tasuki.Runtime, lambda: rt.make_buffer(1), rt.with_().lease().__enter__):
                    try:
                        call()
                    except tasuki.ForkedError:
                        print("forked")
                sys.exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        print(job.wait())
    """)
    assert (ended.stdout, ended.returncode) == ("forked\n" * 4 + "7\n4.0\n", 0), ended.stderr


def test_cycles_through_a_batch_kind_and_a_failed_job_are_collected():
    class Server:
        def __init__(self):
            self.rt = tasuki.Runtime()
            self.data = self.rt.make_buffer(1)
            self.kind = self.rt.make_batch_kind(self.run)
            self.jobs = [self.rt.with_().launch(self.kind(self)), self.rt.with_(writes(self.data)).submit(self.run)]

        def run(self, _, given):
            if not isinstance(given, list):
                raise KeyError(self)

    server = Server()
    with pytest.raises(tasuki.JobFailedError):
        server.jobs[1].wait()
    watched = weakref.ref(server.rt)
    del server
    assert eventually(lambda: gc.collect() >= 0 and watched() is None)


def test_a_runtime_may_be_dropped_last_by_its_own_job(run_script):
    ended = run_script("""
        dropped, ran = threading.Event(), threading.Event()
        for _ in range(5):
            tasuki.Runtime().with_().on_host(dropped.wait).then(lambda _: ran.set())
        dropped.set()
        print(ran.wait())
    """)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("True\n", "", 0)
