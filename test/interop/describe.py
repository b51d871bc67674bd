"""Prints, as one line of JSON for each file, all that h5py reads in it. test/api/describe.ts is its twin."""

import hashlib
import json
import sys

import h5py
import numpy as np

try:
    import hdf5plugin  # noqa: F401
except ImportError:
    pass

np.seterr(over="ignore")  # Long doubles read as the nearest double, which may be infinite.

NAMES = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


def spell(dtype):
    vlen, enum, ref = h5py.check_vlen_dtype(dtype), h5py.check_enum_dtype(dtype), h5py.check_ref_dtype(dtype)
    if dtype.subdtype:
        return {"array": spell(dtype.subdtype[0]), "shape": dtype.subdtype[1]}
    if dtype.names:
        return {"fields": {name: spell(dtype[name]) for name in dtype.names}}
    if vlen is not None:
        return "string" if vlen is str or vlen is bytes else {"vlen": spell(np.dtype(vlen))}
    if ref:
        return "regionReference" if ref is h5py.RegionReference else "reference"
    if enum:
        return {"enum": {name: str(value) for name, value in enum.items()}, "base": spell(np.dtype(dtype.str))}
    if dtype.kind in "mM":
        return dtype.str if dtype.str[0] == ">" else dtype.name
    if dtype.kind == "V" or h5py.check_opaque_dtype(dtype):
        return f"V{dtype.itemsize}"
    if dtype.kind == "S":
        return f"S{dtype.itemsize}"
    if dtype.kind == "b":
        return "bool"
    if dtype.str[0] == ">" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        return dtype.str
    return f"{NAMES[dtype.kind]}{dtype.itemsize * 8}"


def numbers(array):
    """The typed array that a read gives, as its name, its length and a digest."""
    array = np.ascontiguousarray(array).ravel()
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1).ravel()
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "f":
        size = min(max(size, 4), 8)
        array = np.where(np.isnan(array), np.nan, array)
    digest = hashlib.sha1(array.astype(f"<{kind}{size}").tobytes()).hexdigest()[:12]
    return f"{NAMES[kind]}{size * 8} x {array.size} {digest}"


def values(file, array, dtype):
    base = dtype.base
    if base.kind in "mM":
        array = np.asarray(array).astype(base.name)
        if base.kind == "M" and np.can_cast(array.dtype, "M8[ms]"):
            return [element(file, item, base) for item in array.ravel()]
        return numbers(array.view("i8"))
    if h5py.check_opaque_dtype(base):  # h5py takes any tag for a NumPy dtype, where h5coord gives the bytes.
        base = np.dtype(f"V{base.itemsize}")
        array = np.asarray(array).view(base)
    if base.kind in NAMES:
        return numbers(array)
    return [element(file, item, base) for item in np.asarray(array, dtype=base).ravel()]


def element(file, value, dtype):
    vlen = h5py.check_vlen_dtype(dtype)
    if dtype.subdtype or dtype.kind == "c":
        return values(file, value, dtype)
    if dtype.names:
        return {name: element(file, value[name], dtype[name]) for name in dtype.names}
    if isinstance(value, h5py.Reference):
        return {"address": h5py.h5o.get_info(file[value].id).addr} if value else None
    if isinstance(value, (str, bytes)):
        return (value.encode("utf8", "surrogateescape") if isinstance(value, str) else value).decode("utf8", "replace")
    if vlen is not None:
        # h5py leaves big-endian numbers in a sequence unswapped, in an array that it calls native.
        return values(file, value.view(vlen) if np.dtype(vlen).byteorder == ">" else value, np.dtype(vlen))
    if dtype.kind == "M" and np.can_cast(value.dtype, "M8[ms]"):
        return "NaN" if np.isnat(value) else str(value.astype("M8[ms]").view("i8"))
    if dtype.kind in "mM":
        return str(value.view("i8"))
    if dtype.kind == "V":
        return numbers(np.frombuffer(value.tobytes(), "u1"))
    if dtype.kind == "b":
        return bool(value)
    return numbers(np.float64(value)) if dtype.kind == "f" else str(value)


def attributes(obj):
    described = []
    for name, value in obj.attrs.items():
        shape, dtype = obj.attrs.get_id(name).shape, obj.attrs.get_id(name).dtype
        found = None if shape is None else (values if shape else element)(obj.file, value, dtype)
        described.append({"name": name, "dtype": spell(dtype), "shape": shape, "value": found})
    return described


def read(dataset):
    """h5py takes quadruple precision complex numbers for the machine's long doubles, so libhdf5 converts those."""
    if dataset.dtype != "<c32" or dataset.id.get_type().get_class() == h5py.h5t.COMPOUND:
        return dataset[...]
    array = np.empty(dataset.shape, "<c16")
    dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, array, h5py.h5t.COMPLEX_IEEE_F64LE)
    return array


def describe_object(obj):
    described = {"attrs": attributes(obj)}
    if not isinstance(obj, h5py.Group):
        described["dtype"] = spell(obj.dtype)
    if isinstance(obj, h5py.Dataset):
        described.update(shape=obj.shape, maxShape=obj.maxshape, chunks=obj.chunks)
        if obj.shape is not None:
            described["value"] = values(obj.file, read(obj), obj.dtype)
    return described


def walk(group, path, seen):
    for name in group:
        link, here = group.get(name, getlink=True), f"{path}/{name}"
        if isinstance(link, h5py.SoftLink):
            yield {"path": here, "link": {"soft": link.path}}
        elif isinstance(link, h5py.ExternalLink):
            yield {"path": here, "link": {"file": link.filename, "path": link.path}}
        elif (first := seen.setdefault(h5py.h5o.get_info(group[name].id).addr, here)) != here:
            yield {"path": here, "sameAs": first}
        else:
            yield {"path": here, **describe_object(group[name])}
            if isinstance(group[name], h5py.Group):
                yield from walk(group[name], here, seen)


def describe(path):
    with h5py.File(path, "r") as file:
        root = file["/"]
        return [{"path": "/", **describe_object(root)}, *walk(root, "", {h5py.h5o.get_info(root.id).addr: "/"})]


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(describe(argument)))
