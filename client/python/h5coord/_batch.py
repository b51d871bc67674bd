"""The changes that a thread sends without waiting for their answers."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ._errors import Raises, failure
from ._link import Message

#: Takes the rows' bytes and their count.
SendRows = Callable[[bytes, int], object]

#: How long rows wait for others to join them, when the program makes no further call.
_GATHERING_SECONDS = 0.01


class Batch:
    def __init__(self, settle: Callable[[], None]) -> None:
        #: Waits for the answers, and raises the first failure.
        self.settle = settle
        #: The number of its latest change. The next happens only if that has.
        self.last: int | None = None
        #: The dataset that its latest change appended to.
        self.last_appended: object = None
        self._failure: Exception | None = None
        self._was_raised = False
        self._ended = threading.Event()
        self._sender: threading.Thread | None = None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def keep_sending(self, send: Callable[[], None]) -> None:
        """Calls `send` from a thread, every few milliseconds until the batch ends."""

        def run() -> None:
            while not self._ended.wait(_GATHERING_SECONDS):
                # The batch's own thread meets the same failure at its next call.
                with contextlib.suppress(Exception):
                    send()

        if not self._sender:
            self._sender = threading.Thread(target=run, name="h5coord batch", daemon=True)
            self._sender.start()

    def end(self) -> None:
        self._ended.set()

    def note(self, answer: Message, raises: Raises | None) -> None:
        if answer["type"] == "error" and not self._failure:
            self._failure = failure(answer["code"], answer["message"], raises)
            self._failure.add_note("It was a change in a batch. Those after it have been left out.")

    def raise_failure(self) -> None:
        """Once."""
        if self._failure and not self._was_raised:
            self._was_raised = True
            raise self._failure

    def assert_unbroken(self) -> None:
        self.raise_failure()
        if self._failure:
            raise failure("ABORTED", "The change was left out, since one before it in the batch has failed")


@dataclass
class GatheredRows:
    """Small appends that follow each other in a batch, which become one change."""

    batch: Batch
    dataset: object
    send: SendRows
    #: The bytes of each, and its count of rows.
    appends: list[tuple[bytes, int]] = field(default_factory=list)
    size: int = 0

    def add(self, data: bytes, count: int) -> None:
        self.appends.append((data, count))
        self.size += len(data)


class _Open(threading.local):
    def __init__(self) -> None:
        #: By the `id` of their session.
        self.batches: dict[int, Batch] = {}


thread = _Open()


def settle_batches() -> None:
    """For all files on which this thread is in a batch. It waits for each, even if another fails."""
    failures = []
    for batch in list(thread.batches.values()):
        try:
            batch.settle()
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]
