"""The mappings of virtual datasets, from h5py's `VirtualLayout` and as its dataspaces."""

import os
from typing import Any, NamedTuple

from ._errors import failure
from ._link import Message
from ._selection import Shape

#: A serialized dataspace has three bytes, the length of its extent, the extent, and then its selection.
_EXTENT_AT = 7
_FIELDS = ("start", "stride", "count", "block")


class VDSmap(NamedTuple):
    """One mapping, as h5py gives it. The two selections are h5py's `SpaceID`s."""

    vspace: Any
    file_name: str
    dset_name: str
    src_space: Any


def _selection_of(space: Any) -> bytes:
    encoded: bytes = space.encode()
    return encoded[_EXTENT_AT + int.from_bytes(encoded[3:_EXTENT_AT], "little") :]


def encode_mappings(layout: Any, own_path: str) -> bytes:
    """As HDF5 1.10 stores them. The file's own name becomes ".", so that it can be renamed."""
    if not hasattr(layout, "dcpl"):
        raise failure(
            "TYPE_MISMATCH", f"A virtual dataset is made from an h5py.VirtualLayout, not {layout!r}"
        )
    plist, parts = layout.dcpl, []
    for index in range(plist.get_virtual_count()):
        name = plist.get_virtual_filename(index)
        parts += [
            b"." if os.path.realpath(name) == own_path else os.fsencode(name),
            b"\0" + plist.get_virtual_dsetname(index).encode() + b"\0",
            _selection_of(plist.get_virtual_srcspace(index)),
            _selection_of(plist.get_virtual_vspace(index)),
        ]
    return b"".join(parts)


def _space(region: Any, shape: Shape | None) -> Any:
    """Without a shape, it is just large enough, as libhdf5's is until it has opened the source."""
    from h5py import h5s

    slabs = [] if region == "all" else region
    if shape is None:
        ends = [
            [
                start + ((count or 1) - 1) * stride + (block or 1)
                for start, stride, count, block in zip(*(slab[field] for field in _FIELDS), strict=True)
            ]
            for slab in slabs
        ]
        shape = tuple(map(max, zip(*ends, strict=True)))
    space = h5s.create_simple(shape)
    if region != "all":
        space.select_none()
    for slab in slabs:
        start, stride, count, block = (
            tuple(h5s.UNLIMITED if number is None else number for number in slab[field]) for field in _FIELDS
        )
        space.select_hyperslab(
            start, count, stride, block, h5s.SELECT_OR if len(slabs) > 1 else h5s.SELECT_SET
        )
    return space


def decode_mapping(mapping: Message, shape: Shape) -> VDSmap:
    return VDSmap(
        _space(mapping["to"], shape), mapping["file"], mapping["path"], _space(mapping["from"], None)
    )
