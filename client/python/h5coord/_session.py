"""One process's hold on one open file: its connection, its numbered commits and its transactions.

1. One request is in flight at a time, and each that may commit has a new number.
2. After a lost connection, the number's receipt tells whether it was committed. If it was not, it never will be,
   and the whole call runs again.
3. Reserved space is used only on the connection that got it.
"""

import contextlib
import json
import os
import secrets
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ._disk import Disk, Extent
from ._errors import Raises, code_of, failure
from ._link import Buffer, Link, Lost, Message
from ._route import RECONNECT_SECONDS, Dialer, Route
from ._signals import defers_signals

T = TypeVar("T")

_OPEN_RAISES: Raises = {"NOT_FOUND": FileNotFoundError, "EXISTS": FileExistsError}
#: The request was not carried out, or its outcome is to be had from opening the file again.
_PASSING = ("NOT_ACTIVE", "CONNECTION_LOST", "OUTCOME_UNKNOWN")
#: The request changed nothing, for certain.
_REFUSALS = ("EXISTS", "NOT_FOUND", "WRONG_KIND", "OUT_OF_BOUNDS", "SHAPE_MISMATCH", "INVALID_ARGUMENT")


#: Coordinators that may end under one call before it is no longer sent, since it may be what ends them.
_COORDINATORS_PER_CALL = 5


class Again(BaseException):
    """The call, or the transaction, changed nothing and must start anew. `except Exception` lets it pass."""


@dataclass
class Attempt:
    """One run of a transaction's callback."""

    number: int
    writes: bool
    #: Whether it is a user's, in which more calls may follow.
    users: bool
    started: bool = False
    void: bool = False
    #: The moment at which it took effect, once it has.
    mark: Message | None = None
    #: Why it must not commit: a call of several requests failed half way.
    torn: Exception | None = None


@dataclass
class Place:
    """Where an object is, and a moment at which it was there."""

    address: int
    path: str
    mark: Message | None = None
    #: The attempt that found or made it, until that has a mark.
    attempt: Attempt | None = None
    #: What a dataset's handle knows of it, so that its values go to no other.
    signature: int | None = None

    @staticmethod
    def of(answer: Message) -> "Place":
        found = answer["object"]
        address, mark, attempt = int(found["address"]), answer.get("mark"), answer.get("attempt")
        return Place(address, found["path"], mark, attempt, found.get("signature"))


@dataclass(frozen=True)
class Settings:
    """All that another process needs to open the same file."""

    path: str
    mode: str
    route: Route | None
    token: str | None
    durability: str | None


class Channel:
    """What a session holds of the system. It is apart so that it can be closed after the session is collected."""

    def __init__(self) -> None:
        self.member = secrets.token_hex(16)
        self.link: Link | None = None
        self.disk: Disk | None = None

    def drop(self) -> None:
        link, disk, self.link, self.disk = self.link, self.disk, None, None
        for resource in (link, disk):
            if resource:
                resource.close()

    @defers_signals
    def abandon(self, wait: bool) -> None:
        if self.link:
            with contextlib.suppress(Lost):
                (self.link.request if wait else self.link.send)({"type": "close", "member": self.member})
        self.drop()


_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


def _after_fork() -> None:
    for session in _sessions:
        session.start_afresh(inherited=True)


os.register_at_fork(after_in_child=_after_fork)


class Session:
    def __init__(self, settings: Settings, *, inherited: bool) -> None:
        """One that is `inherited` connects when first used, to a file that is there already."""
        self.settings = settings
        self.writable = settings.mode != "r"
        self.closed = False
        self._route = settings.route or Route()
        self._channel = Channel()
        self.start_afresh(inherited=inherited)
        _sessions.add(self)
        if not inherited:
            self.run(self._connected)

    def __reduce__(self) -> tuple[Any, ...]:
        self._assert_open()
        return _inherit, (self.settings,)

    def start_afresh(self, *, inherited: bool) -> None:
        self._channel.drop()
        self._channel = Channel()
        # Waiting for a dump at the end of each of a pool's tasks would be slow, and nobody relies on it.
        weakref.finalize(self, self._channel.abandon, not inherited)
        self._mode = "r+" if inherited and self.writable else self.settings.mode
        self._mutex = threading.RLock()
        self._dialer = Dialer()
        self._number = 0
        self._life: str | None = None
        self._depth = 0
        #: Those that the call under way has connected to.
        self._coordinators: set[str] = set()
        self.attempt: Attempt | None = None

    @property
    def disk(self) -> Disk | None:
        self._connected()
        return self._channel.disk

    @defers_signals
    def run(self, call: Callable[[], T]) -> T:
        """Runs one whole call of the user's, again if need be."""
        with self._mutex:
            self._assert_open()
            if self._depth > 0:
                return call()
            self._depth = 1
            self._coordinators.clear()
            try:
                while True:
                    try:
                        return call()
                    except Again:
                        if len(self._coordinators) >= _COORDINATORS_PER_CALL:
                            message = f"The coordinator of {self.settings.path} keeps ending during one call"
                            why = "which has not happened. Its log may say why."
                            raise failure("UNREACHABLE", f"{message}, {why}") from None
                    finally:
                        if (disk := self._channel.disk) and disk.staged_count():
                            disk.reuse_staged()
            finally:
                self._depth = 0

    def view(self, kind: str, place: Place | None, fields: Message, raises: Raises | None = None) -> Message:
        """A request that changes nothing."""
        return self.run(lambda: self._exchange(kind, place, fields, None, None, raises, commits=False))

    def change(
        self,
        kind: str,
        place: Place | None,
        fields: Message,
        bulk: Sequence[Buffer] | None = None,
        raises: Raises | None = None,
        pieces: Sequence[Extent] | None = None,
    ) -> Message:
        """A request that happens exactly once. `pieces` lie in this process's reserved space."""
        self.assert_writable(raises)
        return self.run(
            lambda: self._exchange(kind, place, fields, bulk, pieces, raises, commits=not self.attempt)
        )

    def assert_writable(self, raises: Raises | None = None) -> None:
        if not self.writable:
            message = f'{self.settings.path} is open for reading. Open it with "r+" or "a".'
            raise failure("READ_ONLY", message, raises)

    def reserve(self, size: int, ahead: int) -> list[Extent]:
        fields: Message = {"type": "reserve", "kind": "raw", "size": size}
        if ahead >= size:
            fields["ahead"] = {"kind": "raw", "total": ahead, "least": size}
        answer = self._request(fields)
        return [
            (int(address), int(length)) for address, length in [(answer["address"], size), *answer["ahead"]]
        ]

    def transaction(self, callback: Callable[[], T], *, writes: bool, users: bool = False) -> T:
        """Runs the callback's requests as one. In another transaction it is simply a part of that."""
        return self.run(lambda: callback() if self.attempt else self._transact(callback, writes, users))

    def in_transaction(self) -> bool:
        return self.run(lambda: self.attempt is not None)

    def current_route(self) -> Route:
        self.run(self._connected)
        return self._route

    def flush(self) -> None:
        def flush() -> None:
            self._assert_outside_transaction("flushed")
            if self.writable:
                self._request({"type": "flush"})

        self.run(flush)

    @defers_signals
    def close(self) -> None:
        with self._mutex:
            if self.closed:
                return
            self._assert_outside_transaction("closed")
            try:
                # A writer that lost its connection comes back, to give up its space and see its commits dumped.
                if not self.writable:
                    self._channel.abandon(wait=True)
                elif self._channel.link or self._number > 0:
                    answer = self.run(lambda: self._request({"type": "close"}))
                    if not answer["flushed"]:
                        message = (
                            f"{self.settings.path} is not up to date yet. Its commits are safe, and follow."
                        )
                        warnings.warn(f"{message} {answer.get('blocker', '')}", RuntimeWarning, stacklevel=3)
            finally:
                self.closed = True
                self._channel.drop()

    def _assert_open(self) -> None:
        if self.closed:
            raise failure("CLOSED", f"{self.settings.path} has been closed. Open it again.")

    def _assert_outside_transaction(self, what: str) -> None:
        if self.attempt:
            raise failure("IN_TRANSACTION", f"A file cannot be {what} in one of its transactions")

    def _transact(self, callback: Callable[[], T], writes: bool, users: bool) -> T:
        link = self._connected()
        disk = self._channel.disk
        staged_before = disk.staged_count() if disk else 0
        self._number += 1
        number = self._number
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
                return result
            except Again:
                if self._channel.link is not link:
                    raise
                if disk:
                    disk.reuse_staged(staged_before)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._channel.drop()
                raise
            finally:
                self.attempt = None

    def _end(self, attempt: Attempt, *, commit: bool) -> None:
        if attempt.started or attempt.void:
            message = {"type": "hdf5.end", "commit": commit, "transaction": self._part_of(attempt)}
            answer = self._request(message, commits=commit and attempt.writes)
            attempt.mark = answer["mark"] if commit else None

    @staticmethod
    def _part_of(attempt: Attempt) -> Message:
        if attempt.void:
            raise Again
        attempt.started = True
        return {"number": attempt.number, "writes": attempt.writes}

    def _exchange(
        self,
        kind: str,
        place: Place | None,
        args: Message,
        bulk: Sequence[Buffer] | None,
        pieces: Sequence[Extent] | None,
        raises: Raises | None,
        *,
        commits: bool,
    ) -> Message:
        attempt = self.attempt
        fields: Message = {"type": "hdf5." + kind, "at": self.name(place), "args": args, "columns": True}
        if pieces:
            fields["pieces"] = pieces
        if attempt:
            fields["transaction"] = self._part_of(attempt)
        elif commits:
            self._number = fields["number"] = self._number + 1
        answer = self._request(fields, bulk, raises, commits=commits)
        if attempt:
            answer["attempt"] = attempt
        elif place and "mark" in answer and answer["mark"]["life"]:
            place.mark = answer["mark"]
        return answer

    def name(self, place: Place | None) -> Message | None:
        """How requests refer to an object."""
        if place is None:
            return None
        if place.attempt and place.attempt is not self.attempt:
            if place.attempt.mark is None:
                message = (
                    f"The handle of {place.path} comes from a transaction that did not commit. Get it again."
                )
                raise failure("IN_TRANSACTION", message)
            place.mark, place.attempt = place.attempt.mark, None
        return {
            "address": place.address,
            "path": place.path,
            "mark": place.mark,
            "signature": place.signature,
        }

    def _request(
        self,
        message: Message,
        bulk: Sequence[Buffer] | None = None,
        raises: Raises | None = None,
        *,
        commits: bool = False,
    ) -> Message:
        link = self._connected()
        message["member"] = self._channel.member
        disk = self._channel.disk
        staged = disk.hand_over() if commits and disk and disk.staged_count() else []
        try:
            answer = link.request(message, bulk)
            if answer["type"] == "error" and answer["code"] in (*_PASSING, "OWNED_ELSEWHERE"):
                raise Lost(answer["message"])
        except Lost:
            self._lose()
            outcome = self._outcome() if commits else None
            if outcome is None:
                if link.fault:
                    raise failure(link.fault["code"], link.fault["message"], raises) from None
                raise Again from None
            answer = outcome
        except BaseException:
            # Interrupted, perhaps in the middle of a frame. The request happens whole or not at all.
            self._lose()
            raise
        if (
            disk is self._channel.disk
            and disk
            and staged
            and (answer.get("code") in _REFUSALS or "again" in answer)
        ):
            disk.take_back(staged)
        if answer["type"] == "error":
            raise failure(answer["code"], answer["message"], raises)
        if answer.get("again"):
            if self.attempt:
                self.attempt.void = True
            raise Again
        return answer

    def _lose(self) -> None:
        self._channel.drop()
        if self.attempt:
            self.attempt.void = True

    def _outcome(self) -> Message | None:
        """The answer that was lost, as far as its receipt has it. None if the commit has not happened."""
        unknown = "The connection ended after a commit was sent, so it happened once or not at all."
        life = self._life
        while True:
            try:
                opened = self._open()
                # A later life knows the member too, if the answer to its first open there was lost.
                if not opened["resumed"] or self._life != life:
                    raise failure("CLOSED", "The file has been closed by all since.")
                receipt = self._request({"type": "receipt", "number": self._number})
                break
            except Again:
                continue
            except Exception as error:
                raise failure("OUTCOME_UNKNOWN", f"{unknown} {error}") from error
        if "at" not in receipt:
            return None
        kept: Message = json.loads(receipt.get("value", "{}"))
        if "error" in kept:
            return {"type": "error", **kept["error"]}
        return {"type": "ok", **kept, "mark": {"life": life, "seq": receipt["at"]}}

    def _connected(self) -> Link:
        link = self._channel.link
        # An idle connection that has ended is noticed before a commit is sent into it.
        try:
            while link and link.readable(0):
                link.receive()
        except Lost:
            self._lose()
            raise Again from None
        if link:
            return link
        if self.attempt:
            raise Again
        self._open()
        return self._connected()

    def _open(self) -> Message:
        settings = self.settings
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            link = self._dialer.connect(self._route)
            request = {"type": "hdf5.open", "member": self._channel.member, "path": settings.path}
            try:
                opened = link.request({**request, "mode": self._mode, "durability": settings.durability})
                if opened["type"] == "ok":
                    break
                self._refused(opened, deadline)
            except BaseException as error:
                link.close()
                if not isinstance(error, Lost):
                    raise
                if time.monotonic() > deadline:
                    raise failure("UNREACHABLE", f"{settings.path} cannot be opened: {error}") from None
                time.sleep(0.05)
        self._mode = "r+" if self.writable else "r"
        self._life = opened.get("life")
        self._coordinators.add(opened["coordinator"])
        self._channel.link, self._channel.disk = link, Disk.open(opened, self.writable)
        return opened

    def _refused(self, answer: Message, deadline: float) -> None:
        """Raises `Lost` where another try may succeed."""
        error = failure(answer["code"], answer["message"], _OPEN_RAISES)
        if (
            code_of(error) == "OWNED_ELSEWHERE"
            and self.settings.route is None
            and time.monotonic() < deadline
        ):
            owner = Route.to_owner(self.settings.path, self.settings.token)
            if owner == self._route:
                raise error
            self._route = owner
        elif code_of(error) == "PROTOCOL" and "does not know" in answer["message"]:
            message = "The coordinator is older than this h5coord package. Upgrade it, and start it again."
            raise failure("UNSUPPORTED", message)
        elif code_of(error) not in _PASSING:
            raise error
        raise Lost(answer["message"])


def _inherit(settings: Settings) -> Session:
    return Session(settings, inherited=True)
