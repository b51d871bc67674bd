"""One process's hold on one open file: its calls, which take turns, its transactions and its batches.

1. A change has a number, and happens exactly once. Any other request is simply made again after a lost connection.
2. Only the changes of a batch are in flight together. All else waits for them first.
3. New values go only to space that was reserved on the present connection.
"""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _batch, _signals
from ._anonymous import AnonymousObjects
from ._batch import Batch
from ._channel import Again, Channel, Settings
from ._commits import Commit, Commits
from ._disk import Disk, Extent, Pieces
from ._errors import Raises, failure
from ._h5py_lock import holding
from ._link import Buffer, Link, Message
from ._local_reader import LocalReader
from ._origin import is_declared_remote
from ._places import Attempt, Place
from ._route import Route
from ._shapes import HistoryKey, ShapeHistory
from ._signals import defers_signals
from ._snapshot import Snapshot

T = TypeVar("T")

#: The request changed nothing, for certain.
_REFUSALS = ("EXISTS", "NOT_FOUND", "WRONG_KIND", "OUT_OF_BOUNDS", "SHAPE_MISMATCH", "INVALID_ARGUMENT")
#: The datasets whose shapes a thread keeps track of. It forgets those that it has left alone for longest.
_MAX_HISTORIES = 1 << 16
_NO_HISTORY = ShapeHistory()

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


def _after_fork() -> None:
    _batch.thread.batches.clear()
    for session in _sessions:
        if session.local:
            session.local.disown()
        session.start_afresh(inherited=True)


os.register_at_fork(after_in_child=_after_fork)


class _Histories(threading.local):
    def __init__(self) -> None:
        self.by_dataset: dict[HistoryKey, ShapeHistory] = {}


class Session:
    def __init__(self, settings: Settings, *, inherited: bool) -> None:
        """One that is `inherited` connects when first used, to a file that is there already."""
        self.settings = settings
        self.writable = settings.mode != "r"
        self.closed = False
        self.channel = Channel(settings, settings.route or Route(), settings.mode)
        self.local = None if self.writable or is_declared_remote(self.settings.route) else LocalReader(self)
        self.start_afresh(inherited=inherited)
        _sessions.add(self)
        if not inherited and not (self.local and self.local.is_at_rest()):
            self.run(self.connected)

    def __reduce__(self) -> tuple[Any, ...]:
        self.run(self.settle)
        return _inherit, (self.settings,)

    def start_afresh(self, *, inherited: bool) -> None:
        self.channel.attendance.leave()
        self.channel.drop()
        mode = "r+" if inherited and self.writable else self.settings.mode
        self.channel = Channel(self.settings, self.channel.route, mode)
        # Waiting for a dump at the end of each of a pool's tasks would be slow, and nobody relies on it.
        weakref.finalize(self, self.channel.abandon, not inherited)
        self.commits = Commits(self.channel)
        self._histories = _Histories()
        self.anonymous = AnonymousObjects(self)
        self.mutex = threading.RLock()
        #: The thread that is in a call, and so has the mutex.
        self.caller: int | None = None
        self._waits = False
        #: The batch that has gathered rows, which go before any other request.
        self.gathering: Batch | None = None
        self.attempt: Attempt | None = None
        #: Whether a transaction is being tried without the engine, on a file that does not change.
        self._transacts_locally = False
        self._snapshots: weakref.WeakSet[Snapshot] = weakref.WeakSet()

    @property
    def disk(self) -> Disk | None:
        self.connected()
        return self.channel.disk

    @property
    def batch(self) -> Batch | None:
        """The one that the present call is a part of. A signal handler's calls are ordinary ones."""
        batches = _batch.thread.batches
        return batches.get(id(self)) if batches and not self.attempt and not _signals.in_handler() else None

    def run(self, call: Callable[[], T]) -> T:
        """Runs one whole call of the user's, again if need be."""
        # A transaction's callback may have set a signal handler, which must be put off too.
        if self.caller == threading.get_ident() and not (
            self.attempt.users if self.attempt else self._transacts_locally
        ):
            return call()
        return self._run(call)

    @defers_signals
    def _run(self, call: Callable[[], T]) -> T:
        with holding(self.mutex):
            self.assert_open()
            if self.caller is not None:
                return call()
            channel = self.channel
            self.caller = threading.get_ident()
            # A batch's change outlasts the call that sent it, and so must its count.
            if not self.commits:
                channel.ended.clear()
            try:
                while True:
                    try:
                        if self.gathering:
                            self.gathering.send_gathered()
                        return call()
                    except Again:
                        if why := channel.keeps_ending():
                            raise failure("UNREACHABLE", why) from None
                    finally:
                        if channel.disk and channel.disk.staged_count():
                            channel.disk.reuse_staged()
            finally:
                self.caller = None

    def view(
        self,
        kind: str,
        place: Place | None,
        args: Message,
        raises: Raises | None = None,
        bulk: Sequence[Buffer] | None = None,
    ) -> Message:
        """A request that changes nothing."""
        if local := self.local:
            if answer := local.answer(kind, place, args, bulk):
                return answer
            local.hand_over(place)
        return self.view_in_engine(kind, place, args, raises, bulk)

    def view_in_engine(
        self,
        kind: str,
        place: Place | None,
        args: Message,
        raises: Raises | None = None,
        bulk: Sequence[Buffer] | None = None,
    ) -> Message:
        def view() -> Message:
            self.settle()
            return self._answered(self._request(self.message(kind, place, args), bulk), place, raises)

        return self.run(view)

    def progress(self) -> tuple[Message, bool]:
        """The present commit position, and whether the file, as this process sees it, holds all before that."""

        def ask() -> tuple[Message, bool]:
            mark = self.view_in_engine("get", None, {"path": "."})["mark"]
            if not mark["life"] or not ((disk := self.disk) and disk.is_coherent):
                return mark, False
            answer = self._answered(self._request({"type": "refresh", "object": 0, "asOf": mark["seq"] - 1}))
            return {**mark, "seq": answer["seq"] + 1}, answer["dumped"] == answer["seq"]

        return self.run(ask)

    def change(
        self,
        kind: str,
        place: Place | None,
        args: Message,
        bulk: Sequence[Buffer] | None = None,
        raises: Raises | None = None,
        pieces: Pieces | None = None,
        *,
        then: Callable[[Message], None] | None = None,
    ) -> Message:
        """A request that happens exactly once. `pieces` lie in this process's reserved space.

        In a batch the answer has only the `pending` commit, and `then` gets the real one.
        """
        self.assert_writable(raises)

        def change() -> Message:
            batch = self.batch
            if batch and not self._waits:
                batch.last_appended = None
                return batch.send(kind, place, args, bulk, raises, pieces, then)
            self.settle(changes=True)
            message = self.message(kind, place, args, pieces)
            if self.attempt:
                answer = self._request(message, bulk)
            else:
                message["number"] = self.commits.next_number()
                answer = self._commit(Commit(message["number"], message, bulk))
            self._answered(answer, place, raises)
            if then:
                then(answer)
            return answer

        return self.run(change)

    def waiting(self, call: Callable[[], T]) -> T:
        """For a call that needs its own answers. In a batch too, its changes wait for them."""

        def wait() -> T:
            before, self._waits = self._waits, True
            try:
                return call()
            finally:
                self._waits = before

        return self.run(wait)

    def settle(self, *, changes: bool = False) -> None:
        """Waits for all batches, and raises the failure of the caller's. After that, it `changes` no more."""
        self.commits.settle()
        if batch := self.batch:
            (batch.assert_unbroken if changes else batch.raise_failure)()

    def assert_writable(self, raises: Raises | None = None) -> None:
        if not self.writable:
            message = f'{self.settings.path} is open for reading. Open it with "r+" or "a".'
            raise failure("READ_ONLY", message, raises)

    def reserve(self, size: int, ahead: int) -> list[Extent]:
        fields: Message = {"type": "reserve", "kind": "raw", "size": size}
        if ahead >= size:
            fields["ahead"] = {"kind": "raw", "total": ahead, "least": size}
        answer = self._answered(self._request(fields))
        return [
            (int(address), int(length)) for address, length in [(answer["address"], size), *answer["ahead"]]
        ]

    def ask(
        self, message: Message, bulk: Sequence[Buffer] | None = None, raises: Raises | None = None
    ) -> Message:
        """A whole message that has no receipt, within a call."""
        return self._answered(self._request(message, bulk), None, raises)

    def plan(self, plan: Message) -> Message:
        """The chunks and filters of a dataset to come. They depend on no change, so a batch goes on meanwhile."""
        return self._answered(self._request(self.message("planDataset", None, {"plan": plan})))

    def name(self, place: Place | None) -> Message | None:
        """How requests refer to an object. For one that a batch is making, it waits."""
        if place is None:
            return None
        if place.making and place.making.answer is None:
            self.run(self.settle)
        wire = place.to_wire(self.attempt)
        return {**wire, "unlinked": True} if self.anonymous.holds(place) else wire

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

    def current_route(self) -> Route:
        self.run(self.connected)
        return self.channel.route

    def snapshot(self) -> Snapshot:
        def take() -> Snapshot:
            if self._is_transacting:
                raise failure(
                    "IN_TRANSACTION", "A snapshot cannot be taken in a transaction. Take it before."
                )
            self.settle()
            self.connected()
            snapshot = Snapshot(self.settings, self.channel)
            self._snapshots.add(snapshot)
            return snapshot

        return self.run(take)

    def flush(self) -> None:
        def flush() -> None:
            self._assert_outside_transaction("flushed")
            self.settle()
            if self.writable:
                self._answered(self._request({"type": "flush"}))

        self.run(flush)

    @defers_signals
    def close(self) -> None:
        with holding(self.mutex):
            if self.closed:
                return
            self._assert_outside_transaction("closed")
            try:
                # They would keep the file from being finished.
                for snapshot in list(self._snapshots):
                    snapshot.end()
                self.run(self.commits.settle)
                self.anonymous.discard_all()
                self.channel.attendance.leave()
                # A writer that lost its connection comes back, to give up its space and see its commits dumped.
                if not self.writable:
                    self.channel.abandon(wait=True)
                elif self.channel.link or self.commits.last_number > 0:
                    answer = self.run(lambda: self._answered(self._request({"type": "close"})))
                    if not answer["flushed"]:
                        message = (
                            f"{self.settings.path} is not up to date yet. Its commits are safe, and follow."
                        )
                        warnings.warn(f"{message} {answer.get('blocker', '')}", RuntimeWarning, stacklevel=3)
            finally:
                self.closed = True
                self.channel.attendance.leave()
                self.channel.drop()
                if self.local:
                    self.local.close()
            self.settle()

    def assert_open(self) -> None:
        if self.closed:
            raise failure("CLOSED", f"{self.settings.path} has been closed. Open it again.")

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

    @staticmethod
    def _part_of(attempt: Attempt) -> Message:
        if attempt.void:
            raise Again
        attempt.started = True
        return {"number": attempt.number, "writes": attempt.writes}

    def message(self, kind: str, place: Place | None, args: Message, pieces: Pieces | None = None) -> Message:
        channel = self.channel
        if not channel.link:
            self.connected()
        if place and place.file != channel.file and not channel.is_file(place.file):
            message = f"{self.settings.path} has been replaced since the handle of {place.path} was made"
            raise failure("NOT_FOUND", f"{message}. Get it again.")
        fields: Message = {"type": "hdf5." + kind, "at": self.name(place), "args": args, "columns": True}
        if pieces:
            fields["pieces"] = pieces
        if self.attempt:
            fields["transaction"] = self._part_of(self.attempt)
        return fields

    def connected(self) -> Link:
        if self.attempt and not self.channel.link:
            raise Again
        if self.channel.link or not self.local:
            return self.channel.connected()
        link = self.channel.connected()
        try:
            self.local.assert_not_replaced()
        except OSError:
            self.channel.drop()
            raise
        return link

    def _request(self, message: Message, bulk: Sequence[Buffer] | None = None) -> Message:
        if not self.channel.link:
            self.connected()
        return self.channel.request(message, bulk)

    def _commit(self, commit: Commit) -> Message:
        link = self.connected()
        disk = self.channel.disk
        staged = disk.hand_over() if disk and disk.staged_count() else []
        try:
            self.commits.send(link, commit)
            self.commits.settle()
        except BaseException:
            self.commits.give_up(commit)
            raise
        answer = commit.answer
        assert answer
        if (
            staged
            and disk
            and disk is self.channel.disk
            and (answer.get("code") in _REFUSALS or "again" in answer)
        ):
            disk.take_back(staged)
        return answer

    def _answered(self, answer: Message, place: Place | None = None, raises: Raises | None = None) -> Message:
        """Raises what the answer calls for, and adds what a new handle needs."""
        if answer["type"] == "error":
            raise failure(answer["code"], answer["message"], raises)
        if answer.get("again"):
            if self.attempt:
                self.attempt.void = True
            raise Again
        answer["file"] = self.channel.file
        if self.attempt:
            answer["attempt"] = self.attempt
        elif place and "mark" in answer and answer["mark"]["life"]:
            place.mark = answer["mark"]
        return answer


def _inherit(settings: Settings) -> Session:
    return Session(settings, inherited=True)
