import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import DTypeLike

from ._arguments import Lengths, Limits
from ._attributes import prepare_attributes, text_of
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
from ._datatype import Datatype
from ._dtypes import stored_dtype, to_wire
from ._errors import Raises, code_of, failure
from ._group_lookup import GroupLookup
from ._h5py_names import ExternalLink, SoftLink, VirtualLayout
from ._layout import Layout, shape_of
from ._likeness import options_like
from ._link import Message
from ._object import Object
from ._places import ANONYMOUS, Place

_GROUP_RAISES: Raises = {"READ_ONLY": ValueError}
_DATASET_RAISES: Raises = {"READ_ONLY": ValueError, "WRONG_KIND": TypeError}
_ASSIGN_RAISES: Raises = {**_DATASET_RAISES, "EXISTS": OSError}
_LINK_RAISES: Raises = {"EXISTS": OSError}
_MOVE_RAISES: Raises = {"NOT_FOUND": ValueError, "READ_ONLY": ValueError}


class Group(GroupLookup):
    """A mapping of names to objects. Paths are relative to it, or start with "/"."""

    _kind = "group"

    def __setitem__(self, name: str, value: object) -> None:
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
        elif isinstance(value, h5py.HLObject):
            message = f"{value!r} belongs to h5py, so it cannot be linked to. Use copy, or assign its values."
            raise failure("UNSUPPORTED", message)
        elif isinstance(value, np.dtype):
            fields = {"path": text_of(name), "dtype": to_wire(stored_dtype(value)), "attributes": []}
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

    def create_group(
        self,
        name: str | None,
        track_order: bool | None = None,
        *,
        track_times: bool | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> "Group":
        """Creates a group with its attributes, and any missing parents, all in one step.

        Args:
            name: Its path. With None it is anonymous: nobody else sees it until it is assigned to a name.
            track_order: Whether members and attributes are listed in the order of their creation. By default it
                does as its parent does.
            track_times: Whether it stores when it was created and changed.
            attrs: Its first attributes.
        """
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
        shape: Lengths | None = None,
        dtype: DTypeLike | None = None,
        data: object = None,
        *,
        maxshape: Limits | None = None,
        chunks: Lengths | bool | None = None,
        compression: str | int | None = None,
        compression_opts: int | Sequence[int | str] | None = None,
        scaleoffset: int | None = None,
        shuffle: bool | None = None,
        fletcher32: bool | None = None,
        fillvalue: object = None,
        fill_time: Literal["alloc", "ifset", "never"] | None = None,
        track_order: bool | None = None,
        rdcc_nbytes: int | None = None,
        rdcc_nslots: int | None = None,
        rdcc_w0: float | None = None,
        external: object = None,
        track_times: bool | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Creates a dataset with its data and attributes, and any missing parents, all in one step.

        Args:
            name: Its path. With None it is anonymous: nobody else sees it until it is assigned to a name.
            shape: By default that of `data`. With neither, the dataset is `Empty`.
            dtype: A dtype or a `Datatype`. By default that of `data`, or else "f4".
            data: Its first values.
            maxshape: The greatest shape, with None for an axis without limit. `append` needs room on the first.
            chunks: The shape of a chunk, True to have one chosen, or False for values that lie in one piece.
            compression: A name such as "gzip", "lzf" or "zstd", a level of gzip, a filter's id, or one of `hdf5plugin`.
            compression_opts: The compressor's level, or a tuple of its parameters.
            scaleoffset: The decimal places to keep of floats, or the bits of integers, where 0 keeps all.
            shuffle: Whether the elements' bytes are grouped, which often helps the compressor.
            fletcher32: Whether each chunk gets a checksum.
            fillvalue: What elements read as until they are written; by default zero.
            fill_time: With "never", new storage does not get the fill value.
            track_order: Whether attributes are listed in the order of their creation.
            track_times: Whether it stores when it was created and changed.
            attrs: Its first attributes.
            rdcc_nbytes, rdcc_nslots, rdcc_w0: h5py's chunk cache. They are accepted, and have no effect.
            external: Must be None, since all values are kept in the file.
        """
        if external is not None:
            message = (
                "Values in external files could not be kept safe, so h5coord stores none. Leave external out."
            )
            raise failure("UNSUPPORTED", message)
        options = compression_options(compression, compression_opts)
        if maxshape is not None:
            options["maxShape"] = as_tuple(maxshape)
        if chunks is not None:
            options["chunks"] = chunks if isinstance(chunks, bool) else as_tuple(chunks)
        options.update({flag: True for flag, on in (("shuffle", shuffle), ("fletcher32", fletcher32)) if on})
        contents = resolve_data(shape, dtype, data)
        options.update(scale_offset_options(scaleoffset, contents[1]))
        traits = Traits(fillvalue, fill_time, track_times, attrs, dtype, track_order)
        return self._create_dataset(name, contents, options, traits, _DATASET_RAISES)

    def create_dataset_like(
        self, name: str | None, other: "Dataset | h5py.Dataset", **kwupdate: Any
    ) -> Dataset:
        """Creates a dataset with the shape, dtype, chunks, filters and fill value of another.

        Args:
            name: Its path, as for `create_dataset`.
            other: A dataset of h5coord or h5py. Its values and attributes are not copied.
            **kwupdate: Arguments of `create_dataset` that are to differ.
        """
        return self.create_dataset(name, **options_like(other, kwupdate))

    @contextmanager
    def build_virtual_dataset(
        self,
        name: str,
        shape: Lengths,
        dtype: DTypeLike,
        maxshape: Limits | None = None,
        fillvalue: object = None,
    ) -> Iterator[VirtualLayout]:
        """Gives a `VirtualLayout` to fill in a `with` block, at whose end the virtual dataset is created.

        `name`, `shape`, `dtype`, `maxshape` and `fillvalue` are as for `create_dataset`.
        """
        layout = VirtualLayout(as_tuple(shape), dtype, None if maxshape is None else as_tuple(maxshape))
        yield layout
        self.create_virtual_dataset(name, layout, fillvalue)

    def create_virtual_dataset(
        self,
        name: str,
        layout: VirtualLayout,
        fillvalue: object = None,
        *,
        attrs: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Creates a dataset whose values are those of other datasets, which need not exist yet.

        Args:
            name: Its path.
            layout: A `VirtualLayout`, to parts of which `VirtualSource`s have been assigned.
            fillvalue: What an element reads as where it has no source; by default zero.
            attrs: Its first attributes.
        """
        paths = text_of(name), self._path_to(name)
        made = create_virtual_dataset(
            self._session, self._place, *paths, layout, fillvalue, attrs, _DATASET_RAISES
        )
        return Dataset(self.file, *made)

    def require_dataset(
        self, name: str, shape: Lengths | None, dtype: DTypeLike, exact: bool = False, **kwds: Any
    ) -> Dataset:
        """Gives the dataset, creating it if it is missing. Any number of processes may do so at once.

        Args:
            name: Its path.
            shape: One that exists must have this shape, or else the `maxshape` that is given.
            dtype: One that exists must have a dtype that holds all values of this one.
            exact: Whether it must have this very dtype.
            **kwds: Further arguments of `create_dataset`.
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
        wanted = stored_dtype(dtype)
        if not (wanted == dataset.dtype if exact else np.can_cast(wanted, dataset.dtype)):
            raise failure(
                "TYPE_MISMATCH", f"{dataset.name} exists with the dtype {dataset.dtype}, not {dtype}"
            )
        return dataset

    def move(self, source: str, dest: str) -> None:
        """Gives the link at `source` the path `dest`, and creates missing parents. Handles follow their objects."""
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

    def _paths_of_new(self, name: str | None) -> tuple[str | None, str]:
        """The path in the request, and the one that the new handle has."""
        return (None, ANONYMOUS) if name is None else (text_of(name), self._path_to(name))

    def _made(self, place: Place) -> Place:
        if place.path == ANONYMOUS:
            self._session.anonymous.add(place)
        return place

    def _link(self, name: str, to: Message) -> None:
        self._session.change("link", self._place, {"path": text_of(name), "to": to}, None, _LINK_RAISES)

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
