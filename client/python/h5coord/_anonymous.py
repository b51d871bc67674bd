"""The objects that one open file has made without a link. Those that have none when it is closed are freed."""

import warnings
import weakref
from typing import TYPE_CHECKING

from ._errors import Raises, code_of, failure
from ._link import Message
from ._places import ANONYMOUS, Place

if TYPE_CHECKING:
    from ._session import Session

#: After these a link is certain not to have been made.
_REFUSALS = ("EXISTS", "NOT_FOUND", "WRONG_KIND", "INVALID_ARGUMENT", "READ_ONLY")


class AnonymousObjects:
    """A forked or unpickled session starts with none. It may use another's, but neither links nor frees them."""

    def __init__(self, session: "Session") -> None:
        # A cycle would keep a file that the program has dropped open until the next collection.
        self._session: Session = weakref.proxy(session)
        #: Marks the places of this session's objects. A copy of a place has another.
        self._token = object()
        self._made: dict[int, Place] = {}

    def add(self, place: Place) -> None:
        place.maker, place.is_unlinked = self._token, True
        self._session.after_commit(lambda: self._made.update({id(place): place}))

    def holds(self, place: Place) -> bool:
        """Whether this session has made the object, which is certain to have had no link yet."""
        return place.is_unlinked and place.maker is self._token

    def at(self, address: int) -> Place | None:
        return next((place for place in self._made.values() if place.history_key[0] == address), None)

    def link(self, place: Place, group: Place | None, args: Message, path: str, raises: Raises) -> None:
        """Sends the object's first link, after which its handles have that path."""
        session = self._session
        if place.maker is not self._token:
            raise failure("INVALID_ARGUMENT", "An anonymous object can be linked only where it was made")

        def rename() -> None:
            if place.path == ANONYMOUS:
                place.path = path
            self._made.pop(id(place), None)

        def link() -> None:
            to = {"hard": ".", "from": session.name(place)}
            was_unlinked, place.is_unlinked = place.is_unlinked, False
            try:
                session.change("link", group, {**args, "to": to}, None, raises)
            except Exception as error:
                place.is_unlinked = was_unlinked and code_of(error) in _REFUSALS
                raise
            session.after_commit(rename)

        session.waiting(link)

    def discard_all(self) -> None:
        """A failure only leaves space unused."""
        while self._made:
            try:
                self._discard(self._made.popitem()[1])
            except Exception as error:
                if code_of(error) is None:
                    raise
                # One that is not found was never made, or has been linked and deleted.
                if code_of(error) != "NOT_FOUND":
                    self._made.clear()
                    message = f"The space of anonymous objects was not given back: {error}"
                    warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _discard(self, place: Place) -> None:
        self._session.waiting(lambda: self._session.change("discard", place, {}))
