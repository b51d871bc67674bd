"""NumPy's dtypes on the wire. Strings, sequences, enumerations and opaque values have h5py's tags."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._errors import failure
from ._h5py_names import (
    check_enum_dtype,
    check_opaque_dtype,
    check_string_dtype,
    check_vlen_dtype,
    enum_dtype,
    opaque_dtype,
    string_dtype,
    vlen_dtype,
)
from ._references import RegionReference, check_ref_dtype, ref_dtype, regionref_dtype

Dtype = np.dtype[Any]
Array = np.ndarray[Any, Any]


#: With this and its own spelling, h5py tags the opaque type that holds a dtype such as a datetime.
_NUMPY_TAG = "NUMPY:"


def stored_dtype(given: DTypeLike) -> Dtype:
    """NumPy's strings of any length are stored as UTF-8."""
    dtype: Dtype = np.dtype(given)
    return string_dtype() if dtype.kind == "T" else with_opaque_times(dtype)


def with_opaque_times(dtype: Dtype) -> Dtype:
    """Dates and durations get h5py's tag, in fields and arrays too. Any other dtype is given back as it is."""
    if dtype.kind in "mM" and not check_opaque_dtype(dtype):
        if np.datetime_data(dtype)[0] == "generic":
            raise failure("TYPE_MISMATCH", f'The dtype {dtype} needs a unit, as in "{dtype}[s]"')
        return opaque_dtype(dtype)
    if dtype.subdtype:
        base = with_opaque_times(dtype.base)
        return dtype if base is dtype.base else np.dtype((base, dtype.shape))
    if not dtype.names or not dtype.fields or check_opaque_dtype(dtype):
        return dtype
    formats = [with_opaque_times(dtype[name]) for name in dtype.names]
    if all(field is dtype[name] for name, field in zip(dtype.names, formats, strict=True)):
        return dtype
    offsets = [dtype.fields[name][1] for name in dtype.names]
    return np.dtype(
        {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}
    )


def _tagged(tag: str, size: int) -> Dtype:
    """Values whose tag is not h5py's, or is wrong, are plain bytes."""
    try:
        dtype = opaque_dtype(np.dtype(tag.removeprefix(_NUMPY_TAG))) if tag.startswith(_NUMPY_TAG) else None
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    return dtype if dtype is not None and dtype.itemsize == size else np.dtype(f"V{size}")


def to_wire(dtype: Dtype) -> Any:
    if dtype.kind in "biufc" and not dtype.metadata:
        return dtype.str
    if check_opaque_dtype(dtype) or dtype.kind in "mM":
        return {"opaque": _NUMPY_TAG + dtype.str, "size": dtype.itemsize}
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
    if "opaque" in wire:
        return _tagged(wire["opaque"], wire["size"])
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
