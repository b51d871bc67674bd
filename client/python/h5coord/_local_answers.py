"""The engine's operations that change nothing, answered by h5py. Each gives what the engine would, or declines."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from h5py import h5, h5a, h5d, h5ds, h5g, h5l, h5o, h5p, h5s, h5t

from ._dtypes import Array, Dtype, from_wire
from ._errors import failure
from ._h5py_names import check_string_dtype
from ._link import Buffer, Message
from ._local_file import Declined, Elsewhere, LocalFile, Opened, address_of, names_in
from ._local_values import own_values, pack_reference, unpack_reference, wire_dtype
from ._values import encode

#: Takes the object, its path, the arguments and the bulk bytes.
Answer = Callable[[Opened, str, Message, Sequence[Buffer]], Message]

_FILTER_NAMES = {
    **dict(enumerate(("gzip", "shuffle", "fletcher32", "szip", "nbit", "scaleoffset"), 1)),
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}


def _filter(creation: Any, index: int) -> list[Any]:
    number, _, parameters, name = creation.get_filter(index)
    return [number, _FILTER_NAMES.get(number) or name.decode(errors="replace"), list(parameters)]


def _has_unlimited_mapping(creation: Any) -> bool:
    spaces = map(creation.get_virtual_vspace, range(creation.get_virtual_count()))
    return any(h5s.UNLIMITED in space.get_simple_extent_dims(True) for space in spaces)


def _describe_dataset(opened: Opened) -> Message:
    dataset, file = opened.id, opened.file
    found: Message = {"kind": "dataset", "chunks": None, "filters": [], "provisional": False}
    # The property list takes longer than all the rest, and plain values in one piece need none.
    opened.has_values = (dataset.get_offset() or 0) > file.user_block_bytes
    if not opened.has_values:
        creation = dataset.get_create_plist()
        layout = creation.get_layout()
        opened.has_values = layout != h5d.VIRTUAL and creation.get_external_count() == 0
        if layout == h5d.CHUNKED:
            filters = [_filter(creation, index) for index in range(creation.get_nfilters())]
            # libhdf5 does not show the mark of provisional chunks.
            found.update(chunks=creation.get_chunk(), filters=filters, provisional=True)
        elif layout == h5d.VIRTUAL:
            if _has_unlimited_mapping(creation):
                raise Declined("libhdf5 would open the sources for its shape")
            found["virtual"] = True
    space, dtype = dataset.get_space(), wire_dtype(file, dataset.get_type())
    shape, limits = space.get_simple_extent_dims(), space.get_simple_extent_dims(True) or ()
    opened.is_simple = opened.has_values and shape is not None and type(dtype) is str and "V" not in dtype
    found["maxShape"] = [None if limit == h5s.UNLIMITED else limit for limit in limits]
    found.update(dtype=dtype, shape=shape, plain=False)
    return found


def describe(file: LocalFile, identifier: Any, path: str) -> Message:
    opened, address = Opened(file, identifier), address_of(identifier)
    if type(identifier) is h5g.GroupID:
        found = {"kind": "group", "root": address == file.root_address}
    elif type(identifier) is h5d.DatasetID:
        found = _describe_dataset(opened)
    else:
        found = {"kind": "datatype", "dtype": wire_dtype(file, identifier)}
    found.update(address=address, path=path)
    opened.described = found
    return {**found, "opened": opened}


def _elsewhere(file: str, path: str) -> Message:
    return {"elsewhere": {"file": file, "path": path}}


def _get(at: Opened, base: str, args: Message, _: object) -> Message:
    path = args["path"]
    names = names_in(path)
    found = at.file.resolve(at, path, names)
    if found is None or type(found) is Elsewhere:
        return _elsewhere(*found) if found else {}
    base = "" if base == "/" or path.startswith("/") else base
    return {"object": describe(at.file, found, b"/".join([base.encode(), *names]).decode() or "/")}


def _get_link(at: Opened, _: str, args: Message, __: object) -> Message:
    if not (names := names_in(args["path"])):
        return {"link": {}}
    parent, name = at.file.resolve(at, args["path"], names[:-1]), names[-1]
    if type(parent) is Elsewhere:
        return _elsewhere(parent.file, f"{parent.path.rstrip('/')}/{name.decode()}")
    if type(parent) is not h5g.GroupID or not parent.links.exists(name):
        return {}
    kind = parent.links.get_info(name).type
    if kind == h5l.TYPE_EXTERNAL:
        file, path = parent.links.get_val(name)
        return {"link": {"file": file.decode(), "path": path.decode()}}
    return {"link": {"soft": parent.links.get_val(name).decode()} if kind == h5l.TYPE_SOFT else {}}


def _order(flags: int) -> int:
    return int(h5.INDEX_CRT_ORDER if flags & h5p.CRT_ORDER_TRACKED else h5.INDEX_NAME)


def _listed(names: list[bytes]) -> Message:
    return {"bytes": json.dumps([name.decode() for name in names]).encode()}


def _names(at: Opened, *_: object) -> Message:
    names: list[bytes] = []
    at.id.links.iterate(names.append, idx_type=_order(at.id.get_create_plist().get_link_creation_order()))
    return _listed(names)


def _attribute_names(at: Opened, *_: object) -> Message:
    names: list[bytes] = []
    if (count := h5a.get_num_attrs(at.id)) > 0:
        flags = at.id.get_create_plist().get_attr_creation_order() if count > 1 else 0
        h5a.iterate(at.id, names.append, index_type=_order(flags))
    return _listed(names)


def _attribute_name(args: Message) -> bytes:
    name: str = args["name"]
    if not name or "\0" in name:
        raise Declined(f"{name!r} is no name")
    return name.encode()


def _encoded(file: LocalFile, values: Array, dtype: Dtype) -> memoryview:
    if not dtype.hasobject:
        return memoryview(values.tobytes())
    return memoryview(b"".join(encode(own_values(file, values, dtype), dtype)))


def _get_attribute(at: Opened, path: str, args: Message, _: object) -> Message:
    if not h5a.exists(at.id, name := _attribute_name(args)):
        raise failure("NOT_FOUND", f'{path} has no attribute "{args["name"]}"')
    attribute = h5a.open(at.id, name)
    wire, shape = wire_dtype(at.file, attribute.get_type()), attribute.shape
    if shape is None:
        return {"dtype": wire, "shape": None}
    dtype = from_wire(wire)
    stored = attribute.dtype if dtype.hasobject and not (type(wire) is dict and "text" in wire) else dtype
    values = np.zeros(shape, stored)
    attribute.read(values, h5t.py_create(stored))
    return {"dtype": wire, "shape": shape, "bytes": _encoded(at.file, values, dtype)}


def _fill(at: Opened, *_: object) -> Message:
    dtype, creation = from_wire(at.described["dtype"]), at.id.get_create_plist()
    value = np.zeros(1, dtype)
    if creation.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        if dtype.hasobject or dtype.shape:
            raise Declined(f"h5py cannot read a fill value of {dtype}")
        creation.get_fill_value(value)
    elif dtype.hasobject:
        if not check_string_dtype(dtype):
            raise Declined(f"NumPy has no zero of {dtype}")
        value[0] = b""
    return {"bytes": _encoded(at.file, value, dtype)}


def _at_address(file: LocalFile, address: int) -> Message:
    path = file.path_to(address)
    return {"object": describe(file, h5o.open(file.root.id, path.encode()), path)}


def _labels(at: Opened, *_: object) -> Message:
    labels = [h5ds.get_label(at.id, axis).decode() for axis in range(len(at.described["maxShape"]))]
    name = (h5ds.get_scale_name(at.id) or b"").decode() if h5ds.is_scale(at.id) else None
    return {"labels": labels, "scaleName": name}


def _scales(at: Opened, _: str, args: Message, __: object) -> Message:
    scales: list[Any] = []
    if h5ds.get_num_scales(at.id, args["axis"]) > 0:
        h5ds.iterate(at.id, args["axis"], scales.append, 0)
    names = [(h5ds.get_scale_name(scale) or b"").decode() for scale in scales]
    pairs = zip(names, scales, strict=True)
    return {"scales": [{"name": name, **_at_address(at.file, address_of(scale))} for name, scale in pairs]}


def _read_chunk(at: Opened, _: str, args: Message, __: object) -> Message:
    axes = zip(args["offset"], at.described["chunks"], at.described["shape"], strict=True)
    if any(start % size or start >= length for start, size, length in axes):
        raise Declined("No chunk starts there")
    mask, data = at.id.read_direct_chunk(args["offset"])
    return {"size": len(data), "filterMask": mask, "bytes": memoryview(data)[args["start"] :]}


def _storage(at: Opened, *_: object) -> Message:
    if not at.has_values:
        raise Declined("Its values are in other files")
    size = at.id.get_storage_size()
    return {"size": size, "address": at.id.get_offset() if size else None}


def members(at: Opened) -> list[str]:
    """The paths of all objects below a group, as `visit` meets them."""
    names: list[bytes] = []
    h5o.visit(at.id, names.append)
    return [name.decode() for name in names]


ANSWERS: dict[str, Answer] = {
    "get": _get,
    "getLink": _get_link,
    "names": _names,
    "countMembers": lambda at, *_: {"count": len(at.id)},
    "attributeNames": _attribute_names,
    "hasAttribute": lambda at, _, args, __: {"found": h5a.exists(at.id, _attribute_name(args))},
    "getAttribute": _get_attribute,
    "shape": lambda at, *_: {"shape": at.described["shape"]},
    "measureVirtual": lambda at, *_: {"bytes": json.dumps({"shape": at.described["shape"]}).encode()},
    "fill": _fill,
    "readChunk": _read_chunk,
    "storage": _storage,
    "labels": _labels,
    "scales": _scales,
    "reference": lambda at, *_: {"bytes": pack_reference(at.file, address_of(at.id))},
    "dereference": lambda at, _, __, bulk: _at_address(at.file, unpack_reference(at.file, bytes(bulk[0]))),
}
