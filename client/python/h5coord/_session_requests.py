"""A session's calls, which take turns, and the requests that they make.

1. A change has a number, and happens exactly once. Any other request is simply made again after a lost connection.
2. Only the changes of a batch are in flight together. All else waits for them first.
3. New values go only to space that was reserved on the present connection.
"""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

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
from ._places import Attempt, Place
from ._signals import defers_signals

T = TypeVar("T")

#: The request changed nothing, for certain.
_REFUSALS = ("EXISTS", "NOT_FOUND", "WRONG_KIND", "OUT_OF_BOUNDS", "SHAPE_MISMATCH", "INVALID_ARGUMENT")


class SessionRequests:
    settings: Settings
    writable: bool
    closed: bool
    channel: Channel
    local: LocalReader | None
    commits: Commits
    anonymous: AnonymousObjects
    mutex: "threading.RLock"
    #: The thread that is in a call, and so has the mutex.
    caller: int | None
    _waits: bool
    #: The batch that has gathered rows, which go before any other request.
    gathering: Batch | None
    attempt: Attempt | None
    #: Whether a transaction is being tried without the engine, on a file that does not change.
    _transacts_locally: bool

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

    def assert_open(self) -> None:
        if self.closed:
            raise failure("CLOSED", f"{self.settings.path} has been closed. Open it again.")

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
