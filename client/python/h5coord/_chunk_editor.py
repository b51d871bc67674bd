"""Reads and writes under a filter that the engine lacks, so that only this process can open a chunk.

A part of a chunk is read, changed and stored in one transaction, which runs again if another writer came between.
Most such filters are lossy, and would round the chunk's other values again each time. So a chunk skips the filters
until its last element is written, and also where a later change would alter its other values.
"""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _filters
from ._dtypes import Array
from ._errors import failure
from ._filters import StoredChunk
from ._indexing import Selection
from ._layout import Layout, shape_of
from ._places import Place
from ._scattered import Fields, dtype_of
from ._selection import Shape, as_slice, pieces, whole
from ._session import Session
from ._stored_chunks import read_chunk, write_chunk
from ._values import Decoder, bytes_of
from ._writing import Parcel

T = TypeVar("T")


class _Part(NamedTuple):
    """The selected elements that lie in one chunk, with NumPy's indices for them."""

    offset: Shape
    in_chunk: tuple[Any, ...]
    in_values: tuple[Any, ...]
    #: How many there are, or 0 for points, which may repeat.
    size: int


def _grouped(keys: Array) -> list[Array]:
    """The places of the rows that are equal, each group in its order."""
    _, groups, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(groups.reshape(-1), kind="stable"), sizes.cumsum()[:-1])


def _parts(selection: Selection, chunks: Shape) -> Iterator[_Part]:
    if prod(selection.counts) == 0:
        return
    if (points := selection.points) is not None:
        for places in _grouped(points // chunks):
            offset = points[places[0]] // chunks * chunks
            yield _Part(tuple(offset.tolist()), tuple((points[places] - offset).T), (places,), 0)
    elif not selection.lists:
        for offset, in_chunk, in_slab in pieces(selection.bounds, chunks):
            yield _Part(offset, tuple(map(as_slice, in_chunk)), in_slab, prod(map(len, in_chunk)))
    else:
        axes = [np.asarray(axis) for axis in selection.axes]
        for each in product(*(_grouped(axis // length) for axis, length in zip(axes, chunks, strict=True))):
            indices = [axis[places] for axis, places in zip(axes, each, strict=True)]
            starts = tuple(
                int(axis[0]) // length * length for axis, length in zip(indices, chunks, strict=True)
            )
            yield _Part(
                starts, np.ix_(*map(np.subtract, indices, starts)), np.ix_(*each), prod(map(len, each))
            )


class ChunkEditor:
    """Serves one call."""

    def __init__(self, session: Session, place: Place, layout: Layout) -> None:
        assert layout.chunks
        assert_can_run(place.path, layout)
        self._session = session
        self._place = place
        self._layout = layout
        self._chunks = layout.chunks
        self._has_changed = False
        self._fill: Array | None = None
        #: The whole chunks of an append, so that a transaction that runs again need not filter them again.
        self._encoded: dict[object, StoredChunk] = {}

    def read(self, selection: Selection, fields: Fields) -> Array:
        dtype = dtype_of(self._layout.dtype, fields)
        values = np.zeros(selection.counts, dtype)

        def read() -> None:
            self._shape_around(selection)
            for part in _parts(selection, self._chunks):
                chunk = self._decode(read_chunk(self._session, self._place, part.offset))
                values[part.in_values] = (chunk if fields is None else chunk[fields])[part.in_chunk]

        self._session.transaction(read, writes=False)
        return values.reshape(selection.shape + dtype.shape)

    def write(self, selection: Selection, fields: Fields, values: Array) -> None:
        self._atomically(lambda: self._write(selection, fields, values, self._shape_around(selection)))

    def append(self, rows: Array, shape: Shape) -> int:
        """Gives the index of the first."""

        def append() -> int:
            args = {"shape": shape, "content": Parcel().content()}
            raises = {"OUT_OF_BOUNDS": RuntimeError}
            start = int(self._session.change("append", self._place, args, None, raises)["start"])
            self._has_changed = True
            added = Selection.of_axes((range(start, start + shape[0]), *whole(shape[1:])))
            self._write(added, None, rows, (start + shape[0], *shape[1:]))
            return start

        return self._atomically(append)

    def fill_new(self, values: Array, shape: Shape) -> None:
        """In the transaction that has created the dataset."""
        self._has_changed = True
        self.write(Selection.of_axes(whole(shape)), None, values)

    def _atomically(self, change: Callable[[], T]) -> T:
        def run() -> T:
            try:
                return change()
            except Exception as error:
                if self._has_changed and self._session.attempt:
                    self._session.attempt.torn = error
                raise

        return self._session.transaction(run, writes=True)

    def _shape_around(self, selection: Selection) -> Shape:
        shape = shape_of(self._session.view("shape", self._place, {})["shape"])
        spans = zip(selection.bounds, shape, strict=True) if prod(selection.counts) else ()
        if any(span[-1] >= length for span, length in spans):
            raise failure("OUT_OF_BOUNDS", f"The selection reaches past the shape {shape}")
        return shape

    def _write(self, selection: Selection, fields: Fields, values: Array, shape: Shape) -> None:
        values = values.reshape(selection.counts + dtype_of(self._layout.dtype, fields).shape)
        for part in _parts(selection, self._chunks):
            if fields is None and part.size == prod(self._chunks):
                key = repr(part.in_values) if not selection.lists else part.offset
                if key not in self._encoded:
                    self._encoded[key] = self._encode(values[part.in_values])
                stored = self._encoded[key]
            else:
                stored = self._patch(part, fields, values[part.in_values], shape)
            write_chunk(self._session, self._place, part.offset, stored)
            self._has_changed = True

    def _patch(self, part: _Part, fields: Fields, values: Array, shape: Shape) -> StoredChunk:
        old = read_chunk(self._session, self._place, part.offset)
        chunk = self._decode(old).copy()
        (chunk if fields is None else chunk[fields])[part.in_chunk] = values
        inside = tuple(slice(length - start) for length, start in zip(shape, part.offset, strict=True))
        untouched = np.ones(self._chunks, bool)
        untouched[part.in_chunk] = False
        untouched = untouched[inside]
        exact = self._exact_mask()
        if old and old.filter_mask & exact != exact and untouched.any():
            stored = self._encode(chunk)
            is_good = self._decode(stored)[inside][untouched].tobytes() == chunk[inside][untouched].tobytes()
            return stored if is_good else self._keep_exact(chunk)
        is_growing = part.offset[0] + self._chunks[0] > shape[0] != self._layout.maxshape[0]
        return self._keep_exact(chunk) if is_growing or untouched.flat[-1] else self._encode(chunk)

    def _exact_mask(self) -> int:
        return sum(
            1 << index for index, entry in enumerate(self._layout.filters) if entry.name != "fletcher32"
        )

    def _keep_exact(self, chunk: Array) -> StoredChunk:
        checksum = [entry for entry in self._layout.filters if entry.name == "fletcher32"]
        return StoredChunk(self._exact_mask(), _filters.encode(bytes_of(chunk), checksum).data)

    def _encode(self, chunk: Array) -> StoredChunk:
        return _filters.encode(bytes_of(chunk), self._layout.filters)

    def _decode(self, stored: StoredChunk | None) -> Array:
        dtype, shape = self._layout.dtype, self._chunks + self._layout.dtype.shape
        if stored is None:
            if self._fill is None:
                self._fill = Decoder(self._session.view("fill", self._place, {})["bytes"]).take((), dtype)
            return np.broadcast_to(self._fill, shape)
        size = prod(self._chunks) * dtype.itemsize
        data = _filters.decode(stored.data, self._layout.filters, stored.filter_mask, size)
        return np.frombuffer(data, dtype.base).reshape(shape)


def assert_can_run(path: str, layout: Layout) -> None:
    if layout.direct:
        return
    lacking = [entry for entry in layout.filters if not _filters.is_available(entry.id)]
    names = ", ".join(f"{name} ({number})" if name else str(number) for number, name, _ in lacking)
    why = (
        f"The values of {path} need the filter {names}, which this h5py does not have. Import hdf5plugin, or set "
        "HDF5_PLUGIN_PATH."
        if lacking
        else f"h5coord cannot run the filters of {path} with its dtype and their parameters."
    )
    raise failure(
        "UNSUPPORTED", f"{why} id.read_direct_chunk, id.write_direct_chunk and copy need no filter."
    )
