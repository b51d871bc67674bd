import inspect
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import h5py
import numpy as np
from numpy.typing import DTypeLike

from ._attributes import NamedDtype, prepare_attributes, text_of
from ._copying import copy
from ._creation import (
    Contents,
    Traits,
    as_tuple,
    compression_options,
    create_dataset,
    create_virtual_dataset,
    resolve_data,
    scale_offset_options,
    tracks_times,
)
from ._dataset import Dataset
from ._dtypes import Dtype, from_wire, to_wire
from ._errors import Raises, code_of, failure
from ._layout import Layout, shape_of
from ._link import Message
from ._mapping import SessionMapping
from ._object import Object
from ._places import ANONYMOUS, Place
from ._references import Reference

if TYPE_CHECKING:
    from ._file import File

T = TypeVar("T")

_GROUP_RAISES: Raises = {"READ_ONLY": ValueError}
_DATASET_RAISES: Raises = {"READ_ONLY": ValueError, "WRONG_KIND": TypeError}
_ASSIGN_RAISES: Raises = {**_DATASET_RAISES, "EXISTS": OSError}
_LINK_RAISES: Raises = {"EXISTS": OSError}
_MOVE_RAISES: Raises = {"NOT_FOUND": ValueError, "READ_ONLY": ValueError}
#: libhdf5's limit on the links in one path.
_MAX_HOPS = 16


@dataclass(frozen=True)
class HardLink:
    """What `get(name, getlink=True)` gives for an ordinary member."""


@dataclass(frozen=True)
class SoftLink:
    """A path in the same file, which is looked up on each use."""

    path: str


@dataclass(frozen=True)
class ExternalLink:
    """A path in another file."""

    filename: str
    path: str


class Datatype(Object, NamedDtype):
    """A dtype that is stored under a name of its own. Datasets and attributes take it as their `dtype`."""

    def __init__(self, file: "File", place: Place, found: Message) -> None:
        super().__init__(file, place)
        #: The type that it names.
        self.dtype: Dtype = from_wire(found["dtype"])


class Group(Object, SessionMapping):
    """A mapping of names to objects. Paths are relative to it, or start with "/"."""

    def __getitem__(self, name: str | Reference) -> Any:
        if isinstance(name, Reference):
            return self._dereference(name)
        found = self._find(text_of(name))
        if found is None:
            raise failure("NOT_FOUND", f"There is nothing at {self._path_to(name)} in {self.file.filename}")
        return found

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, Object):
            if value.file.filename != self.file.filename:
                raise failure(
                    "UNSUPPORTED", f"{value._path} belongs to another file, so it cannot be linked to"
                )
            if value._place and value._path == ANONYMOUS:
                args = {"path": text_of(name)}
                self._session.anonymous.link(
                    value._place, self._place, args, self._path_to(name), _LINK_RAISES
                )
            else:
                self._link(name, {"hard": ".", "from": self._session.name(value._place)})
        elif isinstance(value, np.dtype):
            fields = {"path": text_of(name), "dtype": to_wire(value), "attributes": []}
            self._session.change("createDatatype", self._place, fields, None, _ASSIGN_RAISES)
        elif isinstance(value, SoftLink):
            self._link(name, {"soft": text_of(value.path)})
        elif isinstance(value, ExternalLink):
            self._link(name, {"file": str(value.filename), "path": text_of(value.path)})
        else:
            contents = resolve_data(None, None, value)
            self._create_dataset(name, contents, {}, Traits(), _ASSIGN_RAISES)

    def __delitem__(self, name: str) -> None:
        self._session.change("remove", self._place, {"path": text_of(name)}, None, {"READ_ONLY": KeyError})

    def __contains__(self, name: object) -> bool:
        return bool(self) and self._link_at(text_of(name)) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._names())

    def __len__(self) -> int:
        return int(self._session.view("countMembers", self._place, {})["count"])

    def get(
        self, name: str | Reference, default: Any = None, getclass: bool = False, getlink: bool = False
    ) -> Any:
        """The object, or `default`. With `getlink` the link to it, and with `getclass` only the class."""
        if isinstance(name, Reference) and not getlink:
            try:
                return type(self[name]) if getclass else self[name]
            except KeyError:
                return default
        found = self._link_at(text_of(name)) if getlink else self._find(text_of(name))
        if found is None:
            return default
        return type(found) if getclass else found

    def items(self) -> Any:
        """Pairs of name and object. The object is None for a link that leads nowhere."""
        return [(name, self.get(name)) for name in self]

    def values(self) -> Any:
        """The objects of `items`."""
        return [member for _, member in self.items()]

    def create_group(
        self,
        name: str | None,
        track_order: bool | None = None,
        *,
        track_times: bool | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> "Group":
        """Creates a group with its attributes, and any missing parents. With no name it is anonymous."""
        attributes, bulk = prepare_attributes(attrs)
        path, full_path = self._paths_of_new(name)
        fields: Message = {"path": path, "attributes": attributes}
        fields.update(trackOrder=track_order, trackTimes=tracks_times(track_times))

        def create() -> Place:
            answer = self._session.change("createGroup", self._place, fields, bulk, _GROUP_RAISES)
            return self._made(Place.of(full_path, answer))

        return Group(self.file, self._session.run(create))

    def require_group(self, name: str) -> "Group":
        """Gives the group, creating it if it is missing. Any number of processes may do so at once."""
        group = self._require(name, lambda: self.create_group(name))
        if not isinstance(group, Group):
            raise failure("TYPE_MISMATCH", f"{group.name} exists, and is no group")
        return group

    def create_dataset(
        self,
        name: str | None,
        shape: Any = None,
        dtype: DTypeLike | None = None,
        data: Any = None,
        *,
        maxshape: Any = None,
        chunks: Any = None,
        compression: str | int | None = None,
        compression_opts: Any = None,
        scaleoffset: int | None = None,
        shuffle: bool | None = None,
        fletcher32: bool | None = None,
        fillvalue: Any = None,
        fill_time: str | None = None,
        track_times: bool | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Creates a dataset with its data and attributes, and any missing parents, all in one step.

        With no name it is anonymous: nobody else sees it until it is assigned to a name.
        """
        options = compression_options(compression, compression_opts)
        if maxshape is not None:
            options["maxShape"] = as_tuple(maxshape)
        if chunks is not None:
            options["chunks"] = chunks if isinstance(chunks, bool) else as_tuple(chunks)
        options.update({flag: True for flag, on in (("shuffle", shuffle), ("fletcher32", fletcher32)) if on})
        contents = resolve_data(shape, dtype, data)
        options.update(scale_offset_options(scaleoffset, contents[1]))
        traits = Traits(fillvalue, fill_time, track_times, attrs, dtype)
        return self._create_dataset(name, contents, options, traits, _DATASET_RAISES)

    def create_virtual_dataset(
        self, name: str, layout: Any, fillvalue: Any = None, *, attrs: Mapping[str, Any] | None = None
    ) -> Dataset:
        """Creates a dataset whose values are those of the sources in an `h5py.VirtualLayout`, which need not exist yet."""
        paths = text_of(name), self._path_to(name)
        made = create_virtual_dataset(
            self._session, self._place, *paths, layout, fillvalue, attrs, _DATASET_RAISES
        )
        return Dataset(self.file, *made)

    def require_dataset(
        self, name: str, shape: Any, dtype: DTypeLike, exact: bool = False, **kwds: Any
    ) -> Dataset:
        """Gives the dataset, creating it if it is missing. Any number of processes may do so at once.

        One that exists must have this shape or the `maxshape` given, and a dtype that holds this one.
        """
        # An unknown keyword is refused also where the dataset exists.
        inspect.signature(self.create_dataset).bind(name, shape, dtype, **kwds)
        created: list[Dataset] = []

        def create() -> Dataset:
            created.append(self.create_dataset(name, shape, dtype, **kwds))
            return created[0]

        dataset = self._require(name, create)
        if not isinstance(dataset, Dataset):
            raise failure("TYPE_MISMATCH", f"{dataset.name} exists, and is no dataset")
        if created:
            return dataset
        maxshape = kwds.get("maxshape")
        same_limits = maxshape is not None and as_tuple(maxshape) == dataset.maxshape
        if not same_limits and (found := dataset.shape) != (None if shape is None else as_tuple(shape)):
            message = f"{dataset.name} exists with the shape {found} and the maxshape {dataset.maxshape}"
            raise failure("SHAPE_MISMATCH", f"{message}, not {shape} and {maxshape}")
        if not (np.dtype(dtype) == dataset.dtype if exact else np.can_cast(dtype, dataset.dtype)):
            raise failure(
                "TYPE_MISMATCH", f"{dataset.name} exists with the dtype {dataset.dtype}, not {dtype}"
            )
        return dataset

    def move(self, source: str, dest: str) -> None:
        """Gives a link another path."""
        fields = {"from": text_of(source), "to": text_of(dest)}
        self._session.change("move", self._place, fields, None, _MOVE_RAISES)

    def copy(
        self,
        source: "str | os.PathLike[str] | Object | h5py.HLObject",
        dest: "str | Group",
        name: str | None = None,
        shallow: bool = False,
        expand_soft: bool = False,
        expand_external: bool = False,
        expand_refs: bool = False,
        without_attrs: bool = False,
        *,
        materialize: bool = False,
    ) -> None:
        """Copies an object with all below it, as of one moment. The copy appears whole or not at all.

        Chunks are copied as they are stored. References and dimension scales within the source lead into the copy.

        Args:
            source: An object of any file that h5coord or h5py has open, or the path of one from this group. A
                `pathlib.Path`, or a string that names no object, is an HDF5 file on disk, which is copied as a group.
            dest: The copy's path, or the group that gets it. With "/" or ".", a group's members and attributes
                are added to the root or to this group.
            name: The copy's name in the group `dest`; by default that of the source.
            shallow: Copies a group's members without their own members.
            expand_soft: Turns soft links into copies of what they lead to.
            expand_external: Does the same for external links.
            expand_refs: Also copies what references lead to, and links it in the root group.
            without_attrs: Leaves attributes out.
            materialize: Turns virtual datasets and external links into real data.
        """
        if not isinstance(dest, Group | str | bytes):
            raise failure("TYPE_MISMATCH", f"A copy goes to a path or an h5coord group, not to {dest!r}")
        choices = {
            "shallow": shallow,
            "expandSoft": expand_soft,
            "expandExternal": expand_external,
            "expandRefs": expand_refs,
            "withoutAttrs": without_attrs,
            "materialize": materialize,
        }
        into, path = (dest, name) if isinstance(dest, Group) else (self, dest)
        copy(self, source, into, path, {choice: bool(is_on) for choice, is_on in choices.items()})

    def visit(self, func: Callable[[str], T | None]) -> T | None:
        """Calls `func(name)` for each object below this group, until it gives something other than None."""
        return self.visititems(lambda name, _: func(name))

    def visititems(self, func: Callable[[str, Any], T | None]) -> T | None:
        """As `visit`, with `func(name, object)`."""
        results = (func(name, member) for name, member in self._walk("", {self}))
        return next((result for result in results if result is not None), None)

    def _walk(self, prefix: str, seen: set[Object]) -> Iterator[tuple[str, Object]]:
        for name in sorted(self):
            member = self._find(name) if self._link_at(name) == HardLink() else None
            if member is not None and member not in seen:
                seen.add(member)
                yield prefix + name, member
                if isinstance(member, Group):
                    yield from member._walk(f"{prefix}{name}/", seen)

    def _path_to(self, name: str) -> str:
        path = posixpath.join(self._path, text_of(name))
        return "/" * path.startswith("/") + "/".join(
            part for part in path.split("/") if part not in ("", ".")
        )

    def _paths_of_new(self, name: str | None) -> tuple[str | None, str]:
        """The path in the request, and the one that the new handle has."""
        return (None, ANONYMOUS) if name is None else (text_of(name), self._path_to(name))

    def _made(self, place: Place) -> Place:
        if place.path == ANONYMOUS:
            self._session.anonymous.add(place)
        return place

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

    def _link(self, name: str, to: Message) -> None:
        self._session.change("link", self._place, {"path": text_of(name), "to": to}, None, _LINK_RAISES)

    def _link_at(self, path: str) -> HardLink | SoftLink | ExternalLink | None:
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
            file = self.file._linked(elsewhere["file"]) if hops < _MAX_HOPS else None
            return file._find(elsewhere["path"], hops + 1) if file else None
        return self._wrap(answer) if answer.get("object") else None

    def _wrap(self, answer: Message, anonymous: Place | None = None) -> Any:
        """The handles of an anonymous object share its place, so that a link names them all."""
        found = answer["object"]
        shared = (anonymous or self._place) if found["path"] == ANONYMOUS else None
        place = shared or Place.of(found["path"], answer)
        if found["kind"] == "group":
            return Group(self.file, None if found["root"] else place)
        if found["kind"] == "datatype":
            return Datatype(self.file, place, found)
        shape = None if found["shape"] is None else shape_of(found["shape"])
        return Dataset(self.file, place, Layout.from_wire(found), shape)

    def _create_dataset(
        self,
        name: str | None,
        contents: Contents,
        options: Message,
        traits: Traits,
        raises: Raises,
    ) -> Dataset:
        session, paths = self._session, self._paths_of_new(name)

        def create() -> Dataset:
            place, layout = create_dataset(session, self._place, *paths, contents, options, traits, raises)
            return Dataset(self.file, self._made(place), layout, contents[0])

        return session.run(create)

    def _require(self, name: str, create: Callable[[], Object]) -> Object:
        while True:
            found: Object | None = self._find(text_of(name))
            if found is not None:
                return found
            try:
                return self._session.waiting(create)
            except ValueError as error:
                # Another process was quicker, unless a link that leads nowhere has the name.
                if code_of(error) != "EXISTS" or isinstance(self._link_at(name), SoftLink | ExternalLink):
                    raise
