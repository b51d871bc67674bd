"""Keeps h5py's global lock and a session's mutex from waiting for each other.

A call filters and reads through h5py while it has the mutex. Another thread may want that mutex from a callback of
h5py's, such as that of `visititems`. It cannot let go of h5py's lock, so it does the first thread's work while it waits.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from h5py._objects import phil

P = ParamSpec("P")
T = TypeVar("T")

_POLL_SECONDS = 0.001

#: The work that waits for h5py's lock. Only a thread that has the lock takes any.
_waiting: "list[tuple[Future[Any], Callable[[], Any]]]" = []
os.register_at_fork(after_in_child=_waiting.clear)


def _do_waiting_work() -> None:
    with phil:
        while _waiting:
            outcome, work = _waiting.pop(0)
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            except BaseException:
                # Ctrl-C is meant for this thread, and the work is left to the next.
                _waiting.append((outcome, work))
                raise


def uses_h5py(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that is called with a mutex held, and waits for nothing but h5py. Any thread may run it."""

    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        acquired: list[bool] = []
        try:
            # Ctrl-C could come between a plain call and the assignment of its result.
            acquired += map(phil.acquire, (False,))
            if acquired[0]:
                return function(*arguments, **keywords)
        finally:
            if True in acquired:
                phil.release()
        outcome: Future[T] = Future()
        _waiting.append((outcome, functools.partial(function, *arguments, **keywords)))
        threading.Thread(target=_do_waiting_work, name="h5coord h5py", daemon=True).start()
        return outcome.result()

    return run


@contextlib.contextmanager
def _working_until_free(mutex: "threading.RLock") -> Iterator[None]:
    acquired: list[bool] = []
    try:
        acquired += map(mutex.acquire, (False,))
        while not acquired[-1]:
            _do_waiting_work()
            acquired[:] = map(mutex.acquire, (True,), (_POLL_SECONDS,))
        yield
    finally:
        if True in acquired:
            mutex.release()


def holding(mutex: "threading.RLock") -> contextlib.AbstractContextManager[object]:
    return _working_until_free(mutex) if phil._is_owned() else mutex
