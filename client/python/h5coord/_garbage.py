"""Pauses the garbage collector, which runs finalizers in whichever thread happens to allocate."""

import contextlib
import gc
import os
import threading
from collections.abc import Iterator

_mutex = threading.RLock()
_pauses = 0
_was_enabled = False


def _after_fork() -> None:
    global _mutex, _pauses
    if _pauses and _was_enabled:
        gc.enable()
    _mutex, _pauses = threading.RLock(), 0


os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    global _pauses, _was_enabled
    with _mutex:
        if not _pauses:
            _was_enabled = gc.isenabled()
            gc.disable()
        _pauses += 1
    try:
        yield
    finally:
        with _mutex:
            _pauses -= 1
            if not _pauses and _was_enabled:
                gc.enable()
