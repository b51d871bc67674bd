"""The changes that a thread sends without waiting for their answers."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._channel import Again
from ._commits import Commit
from ._disk import Pieces
from ._dtypes import Array
from ._errors import Raises, failure
from ._h5py_lock import holding
from ._link import Buffer, Message
from ._places import Place
from ._signals import defers_signals, telling_handlers_apart

if TYPE_CHECKING:
    from ._session import Session

#: Takes the rows' bytes and their count.
SendRows = Callable[[bytes, int], object]

#: Rows wait for others to join them until the next call, or until they come to this, or have waited so long.
_GATHERED_BYTES = 32 << 10
_GATHERING_SECONDS = 0.01


@dataclass
class _GatheredRows:
    """Small appends that follow each other, which become one change."""

    dataset: object
    send: SendRows
    #: The bytes of each, and its count of rows.
    appends: list[tuple[bytes, int]] = field(default_factory=list)
    size: int = 0


def _nothing() -> None:
    """As a call, it only has the gathered rows sent."""


class Batch:
    def __init__(self, session: "Session") -> None:
        #: The dataset that its latest change appended to.
        self.last_appended: object = None
        self._session = session
        #: The number of its latest change. The next happens only if that has.
        self._last: int | None = None
        self._failure: Exception | None = None
        self._was_raised = False
        self._gathered: _GatheredRows | None = None
        self._sender: threading.Thread | None = None
        self._ended = threading.Event()

    def send(
        self,
        kind: str,
        place: Place | None,
        args: Message,
        bulk: Sequence[Buffer] | None,
        raises: Raises | None,
        pieces: Pieces | None,
        then: Callable[[Message], None] | None,
    ) -> Message:
        """As `Session.change`, within a call."""
        session = self._session
        commits, channel = session.commits, session.channel
        link = session.connected()
        if not self._gathered:
            commits.take_answers()
            self.assert_unbroken()
        if link is not channel.link:
            raise Again
        making = place.making if place and place.making and place.making in commits else None
        message = session.message(kind, None if making else place, args, pieces)
        if place and making:
            message["at"] = {"made": making.number, "path": place.path}
        message["number"] = commits.next_number()
        if self._last is not None:
            message["after"] = self._last

        def on_answer(answer: Message) -> None:
            if answer["type"] == "error" and not self._failure:
                self._failure = failure(answer["code"], answer["message"], raises)
                self._failure.add_note("It was a change in a batch. Those after it have been left out.")
            elif answer["type"] == "ok" and then:
                then(answer)

        # The copy is for a resend, since the program may change its array meanwhile.
        commit = Commit(message["number"], message, [b"".join(bulk)] if bulk else None, on_answer)
        if channel.disk and pieces:
            channel.disk.hand_over()
        try:
            commits.send(link, commit)
        finally:
            if commit.id:
                self._last = commit.number
        return {"pending": commit, "file": channel.file}

    @defers_signals
    def gather(self, dataset: object, rows: Array, count: int, sender: Callable[[], SendRows]) -> None:
        """A whole call: an append that waits for more."""
        session = self._session
        with holding(session.mutex):
            gathered = self._gathered
            if not gathered or gathered.dataset is not dataset or gathered.size >= _GATHERED_BYTES:
                session.run(self.assert_unbroken)
                gathered = _GatheredRows(dataset, sender())
            gathered.appends.append((rows.tobytes(), count))
            gathered.size += rows.nbytes
            session.gathering, self._gathered = self, gathered
            if not self._sender:
                self._sender = threading.Thread(target=self._keep_sending, name="h5coord batch", daemon=True)
                self._sender.start()

    def send_gathered(self) -> None:
        """Within a call, of any thread."""
        session, gathered, before = self._session, self._gathered, self._last
        try:
            session.connected()
            session.commits.take_answers()
            if gathered and not self._failure:
                parts, counts = zip(*gathered.appends, strict=True)
                gathered.send(b"".join(parts), sum(counts))
        finally:
            # After an interruption they are either in flight or still here.
            if self._failure or self._last != before or not gathered:
                session.gathering = self._gathered = None

    @defers_signals
    def settle(self) -> None:
        """Waits for the answers, and raises the first failure."""
        session = self._session
        with holding(session.mutex):
            if not session.closed:
                session.run(session.commits.settle)
            self.raise_failure()

    def raise_failure(self, *, again: bool = False) -> None:
        if self._failure and (again or not self._was_raised):
            self._was_raised = True
            raise self._failure

    def failed_with(self, error: Exception) -> bool:
        """Such an error says nothing of the call that it comes out of, which must pass it on."""
        return error is self._failure

    def assert_unbroken(self) -> None:
        self.raise_failure()
        if self._failure:
            raise failure("ABORTED", "The change was left out, since one before it in the batch has failed")

    def end(self) -> None:
        self._ended.set()
        with holding(self._session.mutex):
            if self._session.gathering is self:
                self._session.gathering = self._gathered = None
        if self._sender:
            self._sender.join()

    def _keep_sending(self) -> None:
        while not self._ended.wait(_GATHERING_SECONDS):
            # The batch's own thread meets the same failure at its next call.
            with contextlib.suppress(Exception):
                if (
                    self._gathered
                    and not self._session.closed
                    and self._session.mutex.acquire(blocking=False)
                ):
                    try:
                        self._session.run(_nothing)
                    finally:
                        self._session.mutex.release()


class _Open(threading.local):
    def __init__(self) -> None:
        #: By the `id` of their session.
        self.batches: dict[int, Batch] = {}


thread = _Open()


@contextlib.contextmanager
def batching(session: "Session") -> Iterator[None]:
    """One within another is a part of that, and also waits at its own end."""
    session.assert_open()
    batches, pid = thread.batches, os.getpid()
    is_outermost = id(session) not in batches
    batch = batches.setdefault(id(session), Batch(session))
    with telling_handlers_apart():
        try:
            yield
        finally:
            try:
                # A child that was forked in the block has no part in it.
                if id(session) in batches:
                    batch.settle()
            finally:
                if is_outermost and id(session) in batches:
                    del batches[id(session)]
                    batch.end()
    # Reached only if the block itself raised nothing. It must not end as if all had happened.
    if is_outermost and os.getpid() == pid:
        batch.raise_failure(again=True)


def settle_batches() -> None:
    """For all files on which this thread is in a batch. It waits for each, even if another fails."""
    with contextlib.ExitStack() as stack:
        for batch in thread.batches.values():
            stack.callback(batch.settle)
