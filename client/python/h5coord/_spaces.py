"""Named allocators of whole numbers. Each call has a session of its own, so threads and forks share nothing."""

import contextlib
import operator
import time
from collections.abc import Iterator

from ._errors import code_of, failure
from ._link import Link, Lost, Message
from ._route import Dialer, Route, service_route
from ._signals import defers_signals

_PAUSE_SECONDS = 0.25
#: How often a coordinator that is connected, but cannot use its journal, is asked.
_MAX_REFUSALS = 60
_LARGEST = 2**53 - 1


class _Conversation:
    """Requests that may be repeated, sent until they are answered."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._dialer = Dialer()
        self.link: Link | None = None

    def ask(self, kind: str, **fields: object) -> Message:
        refusals = 0
        while True:
            self.link = self.link or self._dialer.connect(self._route)
            try:
                answer = self.link.request({"type": "space." + kind, **fields})
            except Lost:
                self.link.close()
                self.link = None
                continue
            if answer["type"] == "ok":
                return answer
            refusals += 1
            if answer["code"] != "NOT_ACTIVE" or refusals > _MAX_REFUSALS:
                raise failure(answer["code"], answer["message"])
            time.sleep(_PAUSE_SECONDS)


@contextlib.contextmanager
def _conversation(route: Route) -> Iterator[_Conversation]:
    conversation = _Conversation(route)
    try:
        yield conversation
    finally:
        if conversation.link:
            conversation.link.close()


def _whole(what: str, value: int, least: int) -> int:
    number = operator.index(value)
    if not least <= number <= _LARGEST:
        raise failure("INVALID_ARGUMENT", f"{what} is from {least} to {_LARGEST}, not {number}")
    return number


class Space:
    """A durable allocator of whole numbers from 0 up. No range is given twice, unless it was freed."""

    def __init__(self, route: Route, name: str, number: int) -> None:
        self._route = route
        self._number = number
        self.name = name

    def __repr__(self) -> str:
        return f"<h5coord space {self.name!r}>"

    def allocate(self, size: int = 1) -> int:
        """Gives the first of `size` consecutive numbers that nobody else has."""
        return self._change("allocate", size=_whole("size", size, 1))

    def free(self, start: int, size: int) -> None:
        """Gives back `size` numbers from `start` on. It fails, and changes nothing, if any of them is free."""
        self._change("free", start=_whole("start", start, 0), size=_whole("size", size, 1))

    def get_eoa(self) -> int:
        """The end of allocated space: all that is allocated lies below it."""
        with _conversation(self._route) as conversation:
            return int(conversation.ask("eoa", space=self._number)["eoa"])

    def delete(self) -> None:
        """Removes the space for all clients. A new space of the same name starts at 0 again."""
        self._change("delete")

    @defers_signals
    def _change(self, kind: str, **fields: int) -> int:
        unknown = f"A change to the space {self.name!r} happened once or not at all"
        with _conversation(self._route) as conversation:
            registration = conversation.ask("register")["registration"]
            try:
                answer = conversation.ask(
                    kind, space=self._number, registration=registration, sequence=1, floor=1, **fields
                )
            except Exception as error:
                # With no link, it is connecting again that has failed, which says nothing about the change.
                if conversation.link and code_of(error) not in ("NOT_ACTIVE", "UNAUTHORIZED"):
                    raise
                raise failure("OUTCOME_UNKNOWN", f"{unknown} ({error})") from error
            finally:
                # Without this, the coordinator would keep the outcome for an hour.
                with contextlib.suppress(Lost):
                    if conversation.link:
                        conversation.link.request({"type": "space.forget"})
        if "start" not in answer:
            raise failure("OUTCOME_UNKNOWN", f"{unknown} (the coordinator forgot this client meanwhile)")
        return int(answer["start"])


def space(
    name: str,
    *,
    coordinator: str | None = None,
    token: str | None = None,
    alignment: int | None = None,
    max_address: int | None = None,
) -> Space:
    """Opens the space of that name, and creates it if there is none.

    `coordinator` is a URL or "local", and by default `H5COORD_URL`; `token` is by default `H5COORD_TOKEN`.
    Every range starts at a multiple of `alignment`, and none ends past `max_address`. Both are fixed when the
    space is created.
    """
    if not isinstance(name, str) or not name:
        raise failure("INVALID_ARGUMENT", f"A space's name is a string that is not empty, not {name!r}")
    fields: Message = {"name": name}
    if alignment is not None:
        fields["alignment"] = _whole("alignment", alignment, 1)
    if max_address is not None:
        fields["maxAddress"] = _whole("max_address", max_address, 0)
    route = service_route("Spaces", coordinator, token)
    with _conversation(route) as conversation:
        return Space(route, name, conversation.ask("open", **fields)["space"])
