"""From a source's dtype to a virtual dataset's, by libhdf5's rules: what does not fit is cut to the nearest that does."""

from typing import TYPE_CHECKING

import numpy as np

from ._dtypes import Array, Dtype, to_wire
from ._errors import failure
from ._h5py_names import check_enum_dtype, check_string_dtype

if TYPE_CHECKING:
    from ._dataset_properties import DatasetProperties as Dataset


def _members(dtype: Dtype) -> dict[str, int] | None:
    return {"FALSE": 0, "TRUE": 1} if dtype.kind == "b" else check_enum_dtype(dtype)


def _integers(values: Array, dtype: Dtype) -> Array:
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values.astype(np.result_type(values, np.float64)))
    result = np.array(values).astype(dtype)
    if values.dtype.kind != "b":
        result[values <= limits.min], result[values >= limits.max] = limits.min, limits.max
    return result


def _convert(values: Array, dtype: Dtype) -> Array | None:
    given = values.dtype
    if to_wire(given) == to_wire(dtype):
        return values
    if given.hasobject or dtype.hasobject:
        are_strings = given.kind == dtype.kind and check_string_dtype(given) and check_string_dtype(dtype)
        return values if are_strings else None
    if given.names and dtype.names:
        records = np.zeros(values.shape, dtype)
        for name in set(given.names) & set(dtype.names):
            field = _convert(values[name], dtype[name].base)
            if field is None or given[name].shape != dtype[name].shape:
                return None
            records[name] = field
        return records
    if wanted := _members(dtype):
        members = _members(given)
        # Where the numbers of members differ, h5py keeps the number and libhdf5's own tools keep the name.
        return values.astype(dtype) if members and members.items() <= wanted.items() else None
    if given.kind in "biuf" and dtype.kind in "iu":
        return _integers(values, dtype)
    alike = (given.kind in "biuf" and dtype.kind == "f") or (given.kind == dtype.kind and dtype.kind in "cS")
    return values.astype(dtype) if alike else None


def converted(values: Array, dtype: Dtype, source: "Dataset") -> Array:
    """Elements that hold strings or sequences of any length must have the same dtype on both sides."""
    with np.errstate(all="ignore"):
        result = _convert(values, dtype.base) if source.dtype.shape == dtype.shape else None
    if result is None:
        message = f"The source {source.file.filename}:{source._path} holds {source.dtype}"
        raise failure("TYPE_MISMATCH", f"{message}, which cannot be read as {dtype}")
    return result
