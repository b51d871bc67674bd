"""A session's transactions, and the histories of shapes, which change only when one commits."""

import threading
from collections.abc import Callable
from typing import TypeVar

from ._channel import Again
from ._commits import Commit
from ._errors import failure
from ._places import Attempt, Place
from ._session_requests import SessionRequests
from ._shapes import HistoryKey, ShapeHistory

T = TypeVar("T")

#: The datasets whose shapes a thread keeps track of. It forgets those that it has left alone for longest.
_MAX_HISTORIES = 1 << 16
_NO_HISTORY = ShapeHistory()


class Histories(threading.local):
    def __init__(self) -> None:
        self.by_dataset: dict[HistoryKey, ShapeHistory] = {}


class SessionTransactions(SessionRequests):
    _histories: Histories

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Outside a transaction, it runs at once."""
        if self.attempt:
            self.attempt.on_commit.append(callback)
        else:
            callback()

    def history(self, place: Place) -> ShapeHistory:
        """The calling thread's."""
        key = place.history_key
        own = self.attempt.shapes.get(key) if self.attempt else None
        return own or self._histories.by_dataset.get(key, _NO_HISTORY)

    def recorder(self) -> Callable[[HistoryKey, Callable[[ShapeHistory], ShapeHistory]], None]:
        """Changes the calling thread's history of a dataset, also where another thread takes a batch's answer."""
        kept = self._histories.by_dataset
        into = self.attempt.shapes if self.attempt else kept

        def record(key: HistoryKey, update: Callable[[ShapeHistory], ShapeHistory]) -> None:
            into[key] = update(into.pop(key, kept.get(key, _NO_HISTORY)))
            if len(into) > _MAX_HISTORIES:
                for oldest in list(into)[: _MAX_HISTORIES // 2]:
                    del into[oldest]

        return record

    def transaction(self, callback: Callable[[], T], *, writes: bool, users: bool = False) -> T:
        """Runs the callback's requests as one. In another transaction it is simply a part of that."""

        def transact() -> T:
            if self._is_transacting:
                return callback()
            if self.local and (file := self.local.current()):
                try:
                    self._transacts_locally = True
                    result = callback()
                    if file.is_current():
                        return result
                except Exception:
                    if file.is_current():
                        raise
                finally:
                    self._transacts_locally = False
            return self._transact(callback, writes, users)

        return self.run(transact)

    def in_transaction(self) -> bool:
        return self.run(lambda: self._is_transacting)

    @property
    def _is_transacting(self) -> bool:
        return self.attempt is not None or self._transacts_locally

    def _assert_outside_transaction(self, what: str) -> None:
        if self._is_transacting:
            raise failure("IN_TRANSACTION", f"A file cannot be {what} in one of its transactions")

    def _transact(self, callback: Callable[[], T], writes: bool, users: bool) -> T:
        self.settle(changes=writes)
        link = self.connected()
        disk = self.channel.disk
        staged_before = disk.staged_count() if disk else 0
        number = self.commits.next_number()
        while True:
            attempt = self.attempt = Attempt(number, writes, users)
            try:
                try:
                    result = callback()
                    if attempt.torn:
                        raise attempt.torn
                except Exception:
                    # The error may come of reading a state that never was, and then the callback runs again.
                    self._end(attempt, commit=False)
                    raise
                self._end(attempt, commit=True)
                self._histories.by_dataset.update(attempt.shapes)
                for done in attempt.on_commit:
                    done()
                return result
            except Again:
                if self.channel.link is not link:
                    raise
                if disk:
                    disk.reuse_staged(staged_before)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self.channel.drop()
                raise
            finally:
                # This comes before any call, where a KeyboardInterrupt could skip it.
                self.attempt = None
                attempt.shapes.clear()
                attempt.on_commit.clear()

    def _end(self, attempt: Attempt, *, commit: bool) -> None:
        if not attempt.started and not attempt.void:
            return
        message = {"type": "hdf5.end", "commit": commit, "transaction": self._part_of(attempt)}
        if commit and attempt.writes:
            answer = self._commit(Commit(attempt.number, message, repeatable=False))
        else:
            answer = self._request(message)
        self._answered(answer)
        attempt.mark = answer["mark"] if commit else None
