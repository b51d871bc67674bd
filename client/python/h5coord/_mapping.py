"""The methods of a mapping that take a `KeyError` for a missing key."""

from collections.abc import MutableMapping
from typing import Any

from ._session import Session


class SessionMapping(MutableMapping[str, Any]):
    """A batch's failure may be a `KeyError` too. So it is raised first, where nothing catches it."""

    _session: Session

    def get(self, key: str, default: Any = None) -> Any:
        """The value, or `default`."""
        self._session.run(self._session.settle)
        return super().get(key, default)

    def pop(self, key: str, *default: Any, **named: Any) -> Any:
        """Removes the name, and gives its value, or `default`."""
        self._session.run(self._session.settle)
        return super().pop(key, *default, **named)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value, which is set to `default` if it is missing."""
        self._session.run(self._session.settle)
        return super().setdefault(key, default)

    def clear(self) -> None:
        """Removes all names."""
        self._session.run(self._session.settle)
        self._session.waiting(super().clear)
