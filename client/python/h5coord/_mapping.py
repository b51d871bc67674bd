"""What groups and attributes have in common as mappings."""

from collections.abc import Iterator, KeysView, MutableMapping
from typing import Any

from ._session import Session


class KeysViewHDF5(KeysView[str]):
    """The present names, which it shows when it is printed."""

    _mapping: "SessionMapping"

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._mapping)

    def __repr__(self) -> str:
        return f"<KeysViewHDF5 {list(self)}>"


class SessionMapping(MutableMapping[str, Any]):
    """A batch's failure may be a `KeyError` too. So it is raised first, where nothing catches it."""

    _session: Session

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._names())

    def keys(self) -> KeysViewHDF5:
        """The names: in the order of their creation where that is tracked, and otherwise sorted."""
        return KeysViewHDF5(self)

    def _ipython_key_completions_(self) -> list[str]:
        return sorted(self)

    def _names(self) -> list[str]:
        raise NotImplementedError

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
