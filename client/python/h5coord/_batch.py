"""The changes that a thread sends without waiting for their answers."""

import threading
from collections.abc import Callable

from ._errors import Raises, failure
from ._link import Message


class Batch:
    def __init__(self, settle: Callable[[], None]) -> None:
        #: Waits for the answers, and raises the first failure.
        self.settle = settle
        #: The number of its latest change. The next happens only if that has.
        self.last: int | None = None
        self._failure: Exception | None = None
        self._was_raised = False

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
