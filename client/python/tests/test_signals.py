"""Signal handlers that use the file, as a job does when its scheduler warns it."""

import gc
import os
import signal
import socket
import sys
import threading

import h5py
import pytest
from support import assert_sound

import h5coord


@pytest.fixture
def on():
    """Sets a handler for the length of the test."""
    before = {number: signal.getsignal(number) for number in (signal.SIGUSR1, signal.SIGUSR2)}
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def signal_in(monkeypatch):
    """Has SIGUSR1 arrive in the main thread's next use of a socket method."""

    def arm(method):
        # The finalizer of an earlier test's file would use a socket first, and swallow the handler's error.
        gc.collect()
        real = getattr(socket.socket, method)

        def interrupted(*arguments):
            if threading.current_thread() is threading.main_thread():
                monkeypatch.setattr(socket.socket, method, real)
                signal.raise_signal(signal.SIGUSR1)
            return real(*arguments)

        monkeypatch.setattr(socket.socket, method, interrupted)

    return arm


def time_out(*_):
    raise TimeoutError("the alarm")


def test_a_handlers_write_outlives_the_transaction_that_it_interrupted(path, on):
    with h5coord.File(path, "w") as f:
        on(signal.SIGUSR1, lambda *_: f.attrs.create("checkpoint", 7))

        def fail(root):
            root["undone"] = 1
            signal.raise_signal(signal.SIGUSR1)
            raise LookupError

        with pytest.raises(LookupError):
            f.transaction(fail)
    with h5py.File(path) as stock:
        assert (dict(stock.attrs), list(stock)) == ({"checkpoint": 7}, [])


def test_a_handler_may_close_the_file_and_exit(path, on):
    f = h5coord.File(path, "w")

    def leave(*_):
        f["checkpoint"] = len(f)
        f.close()
        raise SystemExit(3)

    def store(root):
        root["a"] = 1
        signal.raise_signal(signal.SIGUSR1)
        root["b"] = 2

    on(signal.SIGUSR1, leave)
    with pytest.raises(SystemExit):
        f.transaction(store)
    assert_sound(path)
    with h5py.File(path) as stock:
        assert {name: stock[name][()] for name in stock} == {"a": 1, "b": 2, "checkpoint": 2}


@pytest.mark.parametrize("method", ["send", "recv"])
def test_a_handlers_call_follows_the_call_that_it_interrupted(path, on, signal_in, method):
    with h5coord.File(path, "w") as f:
        rows = f.create_dataset("rows", shape=(0,), maxshape=(None,), dtype="i4")
        places = []
        on(signal.SIGUSR1, lambda *_: places.append(rows.append(2)))
        signal_in(method)
        f.attrs["first"] = 1
        signal_in(method)
        assert (rows.append(1), places) == (1, [0, 2])
        assert list(rows) == [2, 1, 2]


@pytest.mark.parametrize("method", ["send", "recv"])
def test_a_handlers_error_reaches_the_program(path, on, signal_in, method):
    on(signal.SIGUSR1, time_out)
    with h5coord.File(path, "w") as f:
        for call in (lambda: f.create_group("made"), f.flush, lambda: h5coord.File(path), f.close):
            signal_in(method)
            with pytest.raises(TimeoutError, match="the alarm"):
                call()
    with h5py.File(path) as stock:
        assert list(stock) == ["made"]


def test_every_handler_runs_and_is_back_in_its_place(path, on):
    seen = []

    def note(number, _):
        seen.append(number)

    def store(root):
        on(signal.SIGUSR2, note)
        root["x"] = 1
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR2)
        assert seen == []

    on(signal.SIGUSR1, time_out)
    with h5coord.File(path, "w") as f, pytest.raises(TimeoutError):
        f.transaction(store)
    assert seen == [signal.SIGUSR2]
    assert (signal.getsignal(signal.SIGUSR1), signal.getsignal(signal.SIGUSR2)) == (time_out, note)


def test_a_child_that_is_forked_in_a_transaction_handles_its_signals(path, on):
    def fork(_):
        if (child := os.fork()) == 0:
            signal.raise_signal(signal.SIGUSR1)
            os._exit(1)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    on(signal.SIGUSR1, lambda *_: os._exit(0))
    with h5coord.File(path, "w") as f:
        assert f.transaction(fork) == 0


def test_a_handlers_error_ends_the_wait_for_a_lock(on, signal_in):
    on(signal.SIGUSR1, time_out)
    taken = []
    holder = threading.Thread(target=lambda: taken.append(h5coord.lock("wanted", coordinator="local")))
    holder.start()
    holder.join()
    with taken[0]:
        signal_in("send")
        with pytest.raises(TimeoutError, match="the alarm"):
            h5coord.lock("wanted", coordinator="local", timeout=2)
        alarm = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
        with pytest.raises(TimeoutError, match="the alarm"):
            alarm.start()
            h5coord.lock("wanted", coordinator="local")
    h5coord.lock("wanted", coordinator="local", timeout=30).release()


def test_ctrl_c_as_a_transaction_ends_leaves_the_file_outside_it(path):
    def interrupt(frame, event, called):
        if event == "c_return" and frame.f_code.co_name == "_transact" and called.__name__ == "clear":
            raise KeyboardInterrupt

    with h5coord.File(path, "w") as f:
        sys.setprofile(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                f.transaction(lambda _: f.create_group("a"))
        finally:
            sys.setprofile(None)
        f.create_group("b")
    with h5py.File(path) as stock:
        assert list(stock) == ["a", "b"]
