"""Requests that commit, from their sending until their outcome is known. Each happens exactly once, in order.

The coordinator keeps a receipt for each number. So after a lost connection they are sent again as they were, and
those that have happened are only answered.
"""

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ._channel import Again, Channel, is_interruption
from ._errors import code_of
from ._link import Buffer, Link, Lost, Message

_MAX_IN_FLIGHT = 1024
_MAX_BYTES_IN_FLIGHT = 16 << 20
_UNKNOWN = "The connection ended after a commit was sent, so it happened once or not at all."


@dataclass(eq=False)
class Commit:
    number: int
    message: Message
    bulk: Sequence[Buffer] | None = None
    on_answer: Callable[[Message], None] | None = None
    #: False for the end of a transaction, whose parts went with the connection. It is answered with `again`.
    repeatable: bool = True
    answer: Message | None = None
    #: That of its message on the present connection.
    id: int = 0
    size: int = 0


def _error(code: str, message: str) -> Message:
    return {"type": "error", "code": code, "message": message}


class Commits:
    def __init__(self, channel: Channel) -> None:
        self.last_number = 0
        self._channel = channel
        self._waiting: deque[Commit] = deque()
        self._bytes = 0
        #: The connection that those waiting were sent on, and the channel's membership then.
        self._link: Link | None = None
        self._membership = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def __contains__(self, commit: Commit) -> bool:
        return commit.answer is None and commit.message["member"] == self._channel.member

    def next_number(self) -> int:
        self.last_number += 1
        return self.last_number

    def take_answers(self) -> None:
        """Takes those that have come, and waits for more while too much is in flight."""
        while self._waiting and (
            len(self._waiting) >= _MAX_IN_FLIGHT
            or self._bytes >= _MAX_BYTES_IN_FLIGHT
            or self._link is not self._channel.link
            or (self._link and self._link.has_answer(self._waiting[0].id))
        ):
            self._await_first()

    def send(self, link: Link, commit: Commit) -> None:
        """`link` is the channel's, on which all that wait were sent."""
        waiting = self._waiting
        commit.message["member"] = self._channel.member
        commit.message["ack"] = waiting[0].number if waiting else commit.number
        commit.size = sum(map(len, commit.bulk or ()))
        frame = link.frame(commit.message, commit.bulk)
        self._link, self._membership = link, self._channel.membership
        commit.id = commit.message["id"]
        waiting.append(commit)
        self._bytes += commit.size
        try:
            link.ask(commit.id, frame)
        except BaseException as error:
            self._channel.drop()
            if not isinstance(error, Lost):
                raise

    def settle(self) -> None:
        while self._waiting:
            self._await_first()

    def give_up(self, commit: Commit) -> None:
        """For a call that was interrupted. It has happened whole, or never will."""
        if commit in self._waiting:
            self._channel.drop()
            self._waiting.remove(commit)
            self._bytes -= commit.size

    def _await_first(self) -> None:
        link = self._link
        assert link
        first = self._waiting[0]
        try:
            if link is self._channel.link or link.has_answer(first.id):
                answer = link.answer(first.id)
                if not is_interruption(answer):
                    if first.on_answer:
                        self._channel.ended.clear()
                    self._conclude(answer)
                    return
        except Lost:
            pass
        except BaseException:
            self._channel.drop()
            raise
        if link is self._channel.link:
            self._channel.drop()
        self._recover(link.fault)

    def _conclude(self, answer: Message) -> None:
        commit = self._waiting.popleft()
        self._bytes -= commit.size
        on_answer = commit.on_answer
        commit.answer, commit.bulk, commit.on_answer = answer, None, None
        if on_answer:
            on_answer(answer)

    def _recover(self, fault: Message | None) -> None:
        """`fault` is the failure for which the coordinator let go of the file, and would again."""
        channel = self._channel
        while self._waiting:
            try:
                link = channel.connected()
                if channel.membership != self._membership:
                    raise Lost("The file has been closed by all since.")
                if not fault and not channel.keeps_ending() and self._waiting[0].repeatable:
                    self._send_again(link)
                    return
                self._conclude(self._receipt(fault))
            except Again:
                continue
            except Exception as error:
                if not isinstance(error, Lost) and code_of(error) is None and not isinstance(error, OSError):
                    raise
                while self._waiting:
                    self._conclude(_error("OUTCOME_UNKNOWN", f"{_UNKNOWN} {error}"))

    def _send_again(self, link: Link) -> None:
        try:
            for commit in self._waiting:
                frame = link.frame(commit.message, commit.bulk)
                commit.id = commit.message["id"]
                self._link = link
                link.ask(commit.id, frame)
        except BaseException as error:
            self._channel.drop()
            raise Again if isinstance(error, Lost) else error from None

    def _receipt(self, fault: Message | None) -> Message:
        """The first one's answer, as far as its receipt has it."""
        first = self._waiting[0]
        receipt = self._channel.request({"type": "receipt", "number": first.number})
        if receipt["type"] == "error":
            raise Lost(receipt["message"])
        if "at" in receipt:
            kept: Message = json.loads(receipt.get("value", "{}"))
            if "error" in kept:
                return _error(**kept["error"])
            return {"type": "ok", **kept, "mark": {"life": self._channel.life, "seq": receipt["at"]}}
        if fault:
            return _error(**fault)
        if first.repeatable:
            return _error("UNREACHABLE", self._channel.keeps_ending())
        return {"type": "ok", "again": True}
