"""The calls that find, list and visit a group's members. None of them changes the file."""

import json
import posixpath
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, overload

from ._attributes import text_of
from ._dataset import Dataset
from ._datatype import Datatype
from ._errors import failure
from ._h5py_names import ExternalLink, HardLink, SoftLink
from ._link import Message
from ._local_answers import members
from ._local_file import MAX_HOPS
from ._mapping import SessionMapping
from ._object import Object
from ._places import Place
from ._references import Reference

if TYPE_CHECKING:
    from ._group import Group

T = TypeVar("T")
Link = HardLink | SoftLink | ExternalLink
Member: TypeAlias = "Group | Dataset | Datatype"


class GroupLookup(Object, SessionMapping):
    def __getitem__(self, name: str | Reference) -> Member:
        if isinstance(name, Reference):
            target: Member = self._dereference(name)
            return target
        found: Member | None = self._find(text_of(name))
        if found is None:
            raise failure("NOT_FOUND", f"There is nothing at {self._path_to(name)} in {self.file.filename}")
        return found

    def __contains__(self, name: object) -> bool:
        return bool(self) and self._link_at(text_of(name)) is not None

    def __len__(self) -> int:
        return int(self._session.view("countMembers", self._place, {})["count"])

    @overload
    def get(self, name: str | Reference) -> "Member | None": ...
    @overload
    def get(self, name: str | Reference, default: T) -> "Member | T": ...
    @overload
    def get(self, name: str, *, getlink: Literal[True]) -> Link | None: ...
    @overload
    def get(
        self, name: str | Reference, default: Any = None, getclass: bool = False, getlink: bool = False
    ) -> Any: ...
    def get(
        self, name: str | Reference, default: Any = None, getclass: bool = False, getlink: bool = False
    ) -> Any:
        """The object that the path or reference `name` leads to, or `default`.

        With `getlink` it gives the link in place of the object, and with `getclass` only the class of either.
        """
        if isinstance(name, Reference) and not getlink:
            try:
                return type(self[name]) if getclass else self[name]
            except KeyError:
                return default
        found = self._link_at(text_of(name)) if getlink else self._find(text_of(name))
        if found is None:
            return default
        return type(found) if getclass else found

    def items(self) -> "list[tuple[str, Member | None]]":  # type: ignore[override]
        """Pairs of name and object. The object is None for a link that leads nowhere."""
        return [(name, self.get(name)) for name in self]

    def values(self) -> "list[Member | None]":  # type: ignore[override]
        """The objects of `items`."""
        return [member for _, member in self.items()]

    def visit(self, func: Callable[[str], T | None]) -> T | None:
        """Calls `func(name)` for each object below this group, until it gives something other than None."""
        if (names := self._walk_locally()) is None:
            return self.visititems(lambda name, _: func(name))
        return next((result for result in map(func, names) if result is not None), None)

    def visititems(self, func: Callable[[str, Member], T | None]) -> T | None:
        """As `visit`, with `func(name, object)`."""
        names = self._walk_locally()
        pairs = self._walk("", {self}) if names is None else ((name, self._find(name)) for name in names)
        results = (func(name, member) for name, member in pairs if member is not None)
        return next((result for result in results if result is not None), None)

    def visit_links(self, func: Callable[[str], T | None]) -> T | None:
        """As `visit`, for each link below this group. Soft and external links are not followed."""
        return self.visititems_links(lambda name, _: func(name))

    def visititems_links(self, func: Callable[[str, Link], T | None]) -> T | None:
        """As `visit_links`, with `func(name, link)`."""
        results = (func(name, link) for name, link in self._walk_links("", {self}))
        return next((result for result in results if result is not None), None)

    def _describe(self) -> str:
        name = f'"{self.name}"' if self.name else "(anonymous)"
        return f"{name} ({len(self)} members)"

    def _walk_locally(self) -> list[str] | None:
        local = self._session.local
        return local.read(self._place, members) if local else None

    def _walk_links(self, prefix: str, seen: set[Object]) -> Iterator[tuple[str, Link]]:
        for name in sorted(self):
            if (link := self._link_at(name)) is None:
                continue
            yield prefix + name, link
            member = self._find(name) if isinstance(link, HardLink) else None
            if isinstance(member, GroupLookup) and member not in seen:
                seen.add(member)
                yield from member._walk_links(f"{prefix}{name}/", seen)

    def _walk(self, prefix: str, seen: set[Object]) -> Iterator[tuple[str, Member]]:
        for name in sorted(self):
            member = self._find(name) if isinstance(self._link_at(name), HardLink) else None
            if member is not None and member not in seen:
                seen.add(member)
                yield prefix + name, member
                if isinstance(member, GroupLookup):
                    yield from member._walk(f"{prefix}{name}/", seen)

    def _path_to(self, name: str) -> str:
        path = posixpath.join(self._path, text_of(name))
        return "/" * path.startswith("/") + "/".join(
            part for part in path.split("/") if part not in ("", ".")
        )

    def _dereference(self, reference: Reference) -> Any:
        session, packed = self._session, bytes(reference)
        answer = session.view("dereference", None, {"size": len(packed)}, None, [packed])
        if "object" in answer:
            return self._wrap(answer)
        if own := session.anonymous.at(int(answer["address"])):
            return self._wrap(session.view("get", own, {"path": "."}), own)
        raise failure(
            "NOT_FOUND", f"The reference leads to no object that has a name in {self.file.filename}"
        )

    def _names(self) -> list[str]:
        names: list[str] = json.loads(bytes(self._session.view("names", self._place, {})["bytes"]))
        return names

    def _link_at(self, path: str) -> Link | None:
        answer = self._session.view("getLink", self._place, {"path": path}) if path else {}
        if elsewhere := answer.get("elsewhere"):
            file = self.file._linked(elsewhere["file"])
            return file._link_at(elsewhere["path"]) if file else None
        if (link := answer.get("link")) is None:
            return None
        if "file" in link:
            return ExternalLink(link["file"], link["path"])
        return SoftLink(link["soft"]) if "soft" in link else HardLink()

    def _find(self, path: str, hops: int = 0) -> Any:
        answer = self._session.view("get", self._place, {"path": path}) if path else {}
        if elsewhere := answer.get("elsewhere"):
            file = self.file._linked(elsewhere["file"]) if hops < MAX_HOPS else None
            return file._find(elsewhere["path"], hops + 1) if file else None
        return self._wrap(answer) if answer.get("object") else None

    def _wrap(self, answer: Message, anonymous: Place | None = None) -> Any:
        raise NotImplementedError
