"""NumPy's dtypes on the wire. Strings, sequences and enumerations are tagged as h5py tags them."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._errors import failure
from ._references import RegionReference, check_ref_dtype, ref_dtype, regionref_dtype

Dtype = np.dtype[Any]
Array = np.ndarray[Any, Any]


class StringInfo(NamedTuple):
    encoding: str
    length: int | None


@dataclass(init=False)
class Empty:
    """The value of a dataset or attribute that has a dtype and no elements."""

    dtype: Dtype
    shape = None
    size = None

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)


def string_dtype(encoding: str = "utf-8", length: int | None = None) -> Dtype:
    """The dtype of strings in "utf-8" or "ascii": of `length` bytes, or by default of any length."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        name = encoding
    if name not in ("utf-8", "ascii"):
        raise failure("INVALID_ARGUMENT", f'A string\'s encoding is "utf-8" or "ascii", not {encoding!r}')
    if length is None:
        return np.dtype("O", metadata={"vlen": str if name == "utf-8" else bytes})
    if not isinstance(length, int):
        raise failure("TYPE_MISMATCH", f"A string's length is an integer or None, not {length!r}")
    return np.dtype(f"S{length}", metadata={"h5py_encoding": name})


def vlen_dtype(basetype: DTypeLike) -> Dtype:
    """The dtype whose elements are one-dimensional arrays of any length."""
    return np.dtype("O", metadata={"vlen": basetype if basetype in (str, bytes) else np.dtype(basetype)})


def enum_dtype(values_dict: dict[str, int], basetype: DTypeLike = np.uint8) -> Dtype:
    """The dtype of integers that have names."""
    base: Dtype = np.dtype(basetype)
    if base.kind not in "iu":
        raise failure("TYPE_MISMATCH", f"The base of an enumeration is an integer dtype, not {base}")
    return np.dtype(base, metadata={"enum": values_dict})


def _tags(dtype: Dtype) -> Mapping[str, Any]:
    return dtype.metadata or {}


def check_vlen_dtype(dt: Dtype) -> Any:
    """`str`, `bytes` or the base dtype where elements have any length, and otherwise None."""
    return _tags(dt).get("vlen")


def check_enum_dtype(dt: Dtype) -> dict[str, int] | None:
    """An enumeration's names and values, or None."""
    return _tags(dt).get("enum")


def check_string_dtype(dt: Dtype) -> StringInfo | None:
    """A string dtype's `encoding` and `length`, or None."""
    if dt.kind == "S":
        return StringInfo(_tags(dt).get("h5py_encoding", "ascii"), dt.itemsize)
    base = check_vlen_dtype(dt)
    return StringInfo("utf-8" if base is str else "ascii", None) if base is str or base is bytes else None


def to_wire(dtype: Dtype) -> Any:
    if dtype.kind in "biufc" and not dtype.metadata:
        return dtype.str
    if dtype.subdtype:
        return {"array": to_wire(dtype.base), "shape": dtype.shape}
    if dtype.names and dtype.fields:
        fields = [(name, to_wire(dtype[name]), dtype.fields[name][1]) for name in dtype.names]
        return {"fields": fields, "size": dtype.itemsize}
    if text := check_string_dtype(dtype):
        if text.length == 0:
            raise failure("INVALID_ARGUMENT", "A string of fixed length needs at least one byte")
        return {"text": text.encoding, "size": text.length}
    if (base := check_vlen_dtype(dtype)) is not None:
        return {"vlen": to_wire(np.dtype(base))}
    if kind := check_ref_dtype(dtype):
        return {"reference": "region" if kind is RegionReference else "object"}
    if members := check_enum_dtype(dtype):
        return {"enum": [(name, str(int(value))) for name, value in members.items()], "base": dtype.str}
    if dtype.kind in "biufcV" and dtype.itemsize > 0:
        return dtype.str
    advice = " Use h5coord.string_dtype() for text." if dtype.kind in "UO" else ""
    raise failure("TYPE_MISMATCH", f"HDF5 has no type for the dtype {dtype}.{advice}")


def from_wire(wire: Any) -> Dtype:
    if isinstance(wire, str):
        return np.dtype(wire)
    if "array" in wire:
        return np.dtype((from_wire(wire["array"]), tuple(wire["shape"])))
    if "text" in wire:
        return string_dtype(wire["text"], wire["size"])
    if "vlen" in wire:
        return vlen_dtype(from_wire(wire["vlen"]))
    if "enum" in wire:
        return enum_dtype({name: int(value) for name, value in wire["enum"]}, wire["base"])
    if "reference" in wire:
        return regionref_dtype if wire["reference"] == "region" else ref_dtype
    if "unsupported" in wire:
        return np.dtype("O")
    names, types, offsets = zip(*wire["fields"], strict=True)
    formats = [from_wire(field) for field in types]
    if any(field.hasobject for field in formats):
        return np.dtype(list(zip(names, formats, strict=True)))
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": wire["size"]})
