"""What a handle knows of its object, and how a request names it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._channel import FileIdentity
from ._commits import Commit
from ._errors import failure
from ._link import Message
from ._shapes import HistoryKey, ShapeHistory

if TYPE_CHECKING:
    from ._local_file import Opened

#: Stands for the path of an object that no link leads to, and starts the paths of its members.
ANONYMOUS = "(anonymous)"


@dataclass(eq=False)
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
    #: What it has learnt of shapes, which counts only if it commits.
    shapes: dict[HistoryKey, ShapeHistory] = field(default_factory=dict)
    #: What is to be done once it has committed.
    on_commit: list[Callable[[], None]] = field(default_factory=list)


@dataclass
class Place:
    """Where an object is, and a moment at which it was there."""

    path: str
    file: FileIdentity
    address: int = 0
    mark: Message | None = None
    #: What a dataset's handle knows of it, so that its values go to no other.
    signature: int | None = None
    #: The chunk shape that the handle counts on, once that is settled.
    chunks: tuple[int, ...] | None = None
    #: The attempt that found or made it, until that has a mark.
    attempt: Attempt | None = None
    #: The change in a batch that makes it, until its answer has been looked at.
    making: Commit | None = None
    #: For an anonymous object: the mark of the session that made it, and whether it is certain to have had no link.
    maker: object = None
    is_unlinked: bool = False
    #: What `get` said of the object.
    described: Message = field(default_factory=dict)
    #: The object as h5py has it open, in mode "r".
    opened: "Opened | None" = None

    @staticmethod
    def of(path: str, answer: Message) -> "Place":
        """From the answer of a session to `get`, or to a creation."""
        place = Place(path, answer["file"], attempt=answer.get("attempt"), making=answer.get("pending"))
        if not place.making:
            place._learn(answer.get("object", answer), answer.get("mark"))
        return place

    @property
    def history_key(self) -> HistoryKey:
        if self.making and self.making.answer and self.making.answer["type"] == "ok":
            self.settled_address()
        return self.address, self.signature

    def settled_address(self) -> int:
        """That of an object whose creation is not in flight."""
        if making := self.making:
            if making.answer is None or making.answer["type"] == "error":
                message = (
                    f"The handle of {self.path} comes from a change in a batch that is not known to have"
                )
                raise failure("NOT_FOUND", f"{message} happened. Get it again.")
            self._learn(making.answer, making.answer["mark"])
            self.making = None
        return self.address

    def to_wire(self, running: Attempt | None) -> Message:
        self.settled_address()
        if self.attempt and self.attempt is not running:
            if self.attempt.mark is None:
                message = (
                    f"The handle of {self.path} comes from a transaction that did not commit. Get it again."
                )
                raise failure("IN_TRANSACTION", message)
            self.mark, self.attempt = self.attempt.mark, None
        return {
            "address": self.address,
            "path": self.path,
            "mark": self.mark,
            "signature": self.signature,
            "chunks": self.chunks,
        }

    def _learn(self, found: Message, mark: Message | None) -> None:
        self.address, self.signature, self.mark = int(found["address"]), found.get("signature"), mark
        if "kind" in found:
            self.described, self.opened = found, found.pop("opened", None)
