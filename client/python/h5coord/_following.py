"""Gives a dataset's rows as they are appended."""

import contextlib
import operator
import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf, prod
from typing import TYPE_CHECKING

from ._channel import Again
from ._dtypes import Array
from ._errors import code_of, failure
from ._link import BEAT_SECONDS, Lost, Message
from ._session import Session

if TYPE_CHECKING:
    from ._dataset import Dataset

#: How often it looks where nobody can tell of a change: at rest, and in the sources of a virtual dataset.
_POLL_SECONDS = 0.2
#: A coordinator answers a watch within 30 s, so one that has not is gone.
_WATCH_SECONDS = 40.0


class _Watch:
    """It waits on a connection of its own, so that other threads and signal handlers can use the file meanwhile."""

    def __init__(self, dataset: "Dataset") -> None:
        self._dataset = dataset
        self._own: Session | None = None

    def wait(self, length: int, deadline: float) -> None:
        """Returns once the dataset may have another length, at the deadline, or when its file is closed."""
        dataset = self._dataset
        local = dataset._session.local
        if dataset.is_virtual or (local and local.is_at_rest()) or not self._watch(length, deadline):
            time.sleep(max(0, min(_POLL_SECONDS, deadline - time.monotonic())))

    def close(self) -> None:
        if self._own:
            self._own.close()

    def _watch(self, length: int, deadline: float) -> bool:
        """False where the file has no writers."""
        dataset, session = self._dataset, self._dataset._session
        if not self._own:
            self._own = Session(replace(session.settings, mode="r"), inherited=True)
            self._own.channel.route = session.channel.route
        answer = self._own.view_in_engine("shape", replace(dataset._place), {})
        channel, mark = self._own.channel, answer["mark"]
        if answer["shape"][0] != length:
            return True
        if not mark["life"]:
            return False
        message: Message = {"type": "watch", "member": channel.member, "object": dataset._place.address}
        message["from"] = mark["seq"]
        with contextlib.suppress(Again, Lost):
            link = channel.connected()
            frame = link.frame(message)
            link.ask(message["id"], frame)
            deadline = min(deadline, time.monotonic() + _WATCH_SECONDS)
            while (
                not link.has_answer(message["id"]) and dataset and (left := deadline - time.monotonic()) > 0
            ):
                if link.readable(min(left, BEAT_SECONDS)):
                    link.collect()
            if link.has_answer(message["id"]):
                return bool(link.answer(message["id"])["type"] == "ok")
        channel.drop()
        return True


def follow(dataset: "Dataset", start: int, timeout: float | None) -> Iterator[tuple[int, Array]]:
    """It checks its arguments at once, and not at the first row."""
    start = operator.index(start)
    if timeout is not None and not timeout >= 0:
        raise failure("INVALID_ARGUMENT", f"timeout is None or seconds from 0 up, not {timeout!r}")
    if dataset.ndim == 0:
        raise failure("SHAPE_MISMATCH", f"{dataset._path} has no axes, and so no rows to follow")
    _assert_outside_transaction(dataset)
    if start < 0:
        start = max(0, dataset._refresh()[0] + start)
    return _rows(dataset, start, inf if timeout is None else timeout)


def _assert_outside_transaction(dataset: "Dataset") -> None:
    if dataset._session.in_transaction():
        raise failure("IN_TRANSACTION", "A transaction sees no one else's rows. Call follow outside it.")


def _rows(dataset: "Dataset", start: int, timeout: float) -> Iterator[tuple[int, Array]]:
    seen, deadline = 0, time.monotonic() + timeout
    with contextlib.closing(_Watch(dataset)) as watch:
        while dataset:
            try:
                length, *row = dataset._refresh()
                # Rows that were cut off are given again when they are appended again.
                start, seen = min(start, length) if length < seen else start, length
                most = max(1, dataset._known.message_elements // max(1, prod(row)))
                rows = dataset[start : min(length, start + most)] if start < length else None
                if rows is None or len(rows) == 0:
                    if time.monotonic() >= deadline:
                        raise failure("TIMEOUT", f"{dataset._path} has had no new row for {timeout:g} s")
                    _assert_outside_transaction(dataset)
                    watch.wait(length, deadline)
                    continue
            except ValueError as error:
                if code_of(error) != "CLOSED" or dataset:
                    raise
                return
            count = len(rows)
            yield start, rows
            start, deadline = start + count, time.monotonic() + timeout
