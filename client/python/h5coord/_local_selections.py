"""A dataset's shape and values, read by h5py."""

from typing import Any

import numpy as np
from h5py import h5s, h5t

from ._dtypes import Array, from_wire
from ._errors import failure
from ._indexing import Selection
from ._local_file import Declined, Opened
from ._local_values import own_values
from ._scattered import Fields, dtype_of
from ._selection import Shape, as_slice


def shape_in_file(opened: Opened) -> Shape:
    shape: Shape = opened.described["shape"]
    return shape


def read_index(opened: Opened, key: Any) -> Any:
    """None unless h5py can take the user's index as it is."""
    return opened.dataset()[key] if opened.is_simple else None


def read_selection(opened: Opened, selection: Selection, fields: Fields) -> Array:
    if not opened.has_values:
        raise Declined("Its values are in other files")
    dataset, dtype = opened.dataset(), dtype_of(from_wire(opened.described["dtype"]), fields)
    if 0 in selection.counts:
        return np.zeros(selection.shape, dtype)
    if any(span[-1] >= length for span, length in zip(selection.bounds, dataset.shape, strict=True)):
        raise failure("OUT_OF_BOUNDS", f"The selection is outside the shape {dataset.shape}")
    if selection.points is None:
        source = dataset if fields is None else dataset.fields(fields)
        values = source[(*(as_slice(a) if isinstance(a, range) else a for a in selection.axes), ...)]
    else:
        values, space = np.zeros(selection.counts, dataset.dtype), opened.id.get_space()
        space.select_elements(selection.points)
        opened.id.read(h5s.create_simple(selection.counts), space, values, h5t.py_create(dataset.dtype))
        values = values if fields is None else values[fields]
    if fields is not None and not dtype.hasobject:
        values = values.astype(dtype.base)
    return own_values(opened.file, values, dtype).reshape(selection.shape + dtype.shape)
