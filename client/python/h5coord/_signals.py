"""Puts the program's signal handlers off while the main thread is in a call.

Python runs a handler between any two steps of the main thread. One that used a file there would cut into a message,
or join a transaction that may never commit, and what it raised would be taken for the socket's own error. Masking
the signals does not help, since the kernel then gives them to another thread and Python still runs the handler.

The default Ctrl-C handler is left in place. It makes no call, and must be able to end one that waits.
"""

import contextlib
import functools
import os
import signal
import threading

# The public `getsignal` makes an enum of each answer, which would take longer than a small call does.
from _signal import getsignal  # type: ignore[import-not-found]
from collections.abc import Callable, Iterator
from itertools import compress
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Handler = Callable[[int, FrameType | None], object]

_SIGNALS = sorted(map(int, signal.valid_signals()))

#: The handlers that are due, by signal. It is None unless the main thread is in a call.
_due: dict[int, Callable[[], object]] | None = None
#: The main thread's blocks in which the stand-ins stay, and the handlers that are running.
_watching = 0
_handling = 0


class _StandIn:
    """Takes a handler's place. Outside a call it acts as that handler, so one that is left behind does no harm."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _due is None:
            self._handle(number, frame)
        else:
            _due[number] = functools.partial(self._handle, number, frame)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        global _handling
        _handling += 1
        try:
            self.handler(number, frame)
        finally:
            _handling -= 1


def _handlers() -> list[tuple[int, Handler]]:
    numbers = compress(_SIGNALS, map(callable, map(getsignal, _SIGNALS)))
    return [(n, handler) for n in numbers if (handler := getsignal(n)) is not signal.default_int_handler]


def _install_stand_ins() -> None:
    for number, handler in _handlers():
        if not isinstance(handler, _StandIn):
            signal.signal(number, _StandIn(handler))


def _restore_handlers() -> None:
    for number, handler in () if _watching else _handlers():
        if isinstance(handler, _StandIn):
            signal.signal(number, handler.handler)


def _after_fork() -> None:
    """A child that is forked in a transaction never comes to the end of it."""
    global _due, _watching
    _due, _watching = None, 0


os.register_at_fork(after_in_child=_after_fork)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def telling_handlers_apart() -> Iterator[None]:
    """In this block handlers run between calls as ever, and `in_handler` knows them."""
    global _watching
    if not _is_main_thread():
        yield
        return
    before = _watching
    try:
        _watching += 1
        _install_stand_ins()
        yield
    finally:
        _watching = min(before, _watching)
        if _due is None:
            _restore_handlers()


def in_handler() -> bool:
    return _handling > 0 and _is_main_thread()


def defers_signals(function: Callable[P, T]) -> Callable[P, T]:
    """Handlers run when the outermost function with this decorator ends, and what they raise comes out of it."""

    @functools.wraps(function)
    def deferring(*arguments: P.args, **keywords: P.kwargs) -> T:
        global _due
        if not _is_main_thread():
            return function(*arguments, **keywords)
        outer = _due
        due = {} if outer is None else outer
        try:
            _due = due
            # Inner calls look again, since a transaction's callback may have set a handler.
            _install_stand_ins()
            return function(*arguments, **keywords)
        finally:
            # This comes before any call, where a KeyboardInterrupt could skip it.
            _due = outer
            if outer is None:
                _finish(due)

    return deferring


def _finish(due: dict[int, Callable[[], object]]) -> None:
    if not due:
        _restore_handlers()
        return
    # Each handler runs, in the order of arrival, even if an earlier one raises.
    with contextlib.ExitStack() as stack:
        for handler in reversed(due.values()):
            stack.callback(handler)
        _restore_handlers()
