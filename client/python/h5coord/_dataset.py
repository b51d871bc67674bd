import operator
from collections.abc import Callable, Iterator, Sequence
from math import prod
from types import SimpleNamespace
from typing import Any, TypeVar, overload

import h5py
import numpy as np
from numpy.typing import DTypeLike

from ._arguments import Index
from ._attributes import text_of
from ._chunk_editor import ChunkEditor
from ._dataset_growth import DatasetGrowth
from ._dimensions import SCALE_RAISES, DimensionManager
from ._dtypes import Array, Dtype
from ._errors import code_of, failure
from ._following import follow
from ._h5py_names import Empty
from ._indexing import Selection, is_anchored, per_axis
from ._layout import DIRECT_ABOVE
from ._local_selections import read_index
from ._reading import Reader
from ._references import RegionReference
from ._scattered import Fields, Scattered, dtype_of, refer_to_region, select_region
from ._selection import Shape
from ._values import cast, element_shape
from ._views import Converted, FieldsView, as_array, converter, decoder
from ._virtual_reading import read_virtual
from ._writing import Writer, commit, write

T = TypeVar("T")

_ITERATION_BYTES = 1 << 20


def _broadcast(array: Array, dtype: Dtype, shape: Shape) -> Array:
    given = element_shape(array, dtype)
    if given == shape:
        return array
    while len(given) > len(shape) and given[0] == 1:
        given = given[1:]
    try:
        return np.broadcast_to(array.reshape(given + dtype.shape), shape + dtype.shape)
    except ValueError:
        raise failure("SHAPE_MISMATCH", f"Data of shape {given} cannot be broadcast to {shape}") from None


class Dataset(DatasetGrowth):
    """An array in a file. Others may be writing it, so its shape is asked for each time."""

    def __iter__(self) -> Iterator[Any]:
        length = self._refresh()[0] if self._extent else len(self)
        step = max(1, _ITERATION_BYTES // max(1, prod(self._extent[1:]) * self.dtype.itemsize))
        for first in range(0, length, step):
            yield from self[first : min(first + step, length)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return as_array(self, dtype, copy)

    @overload
    def __getitem__(self, key: slice) -> Array: ...
    @overload
    def __getitem__(self, key: Index) -> Any: ...
    def __getitem__(self, key: Index) -> Any:
        local = self._session.local
        if local and (values := local.read(self._place, read_index, key)) is not None:
            return values
        names, entries = self._parse(key)
        return self._get(entries, names[0] if len(names) == 1 else names or None)

    def __setitem__(self, key: Index, data: object) -> None:
        names, entries = self._parse(key)
        given = getattr(getattr(data, "dtype", None), "names", None)
        if not names and given and set(given) < set(self.dtype.names or ()):
            names = list(given)
        self._set(entries, names[0] if len(names) == 1 else names or None, data)

    @property
    def dims(self) -> DimensionManager:
        """The axes, each with its label and its dimension scales."""
        return DimensionManager(self)

    @property
    def is_scale(self) -> bool:
        """Whether the dataset is a dimension scale."""
        return self._session.view("labels", self._place, {})["scaleName"] is not None

    def make_scale(self, name: str = "") -> None:
        """Makes the dataset a dimension scale of that name, which `dims[axis].attach_scale` then takes."""
        self._session.change("makeScale", self._place, {"name": text_of(name)}, None, SCALE_RAISES)

    def asstr(self, encoding: str | None = None, errors: str = "strict") -> Converted:
        """The same dataset, read as `str` in place of `bytes`.

        Args:
            encoding: By default the dataset's own, which is "utf-8" or "ascii".
            errors: What becomes of bytes that are not in the encoding, as for `bytes.decode`.
        """
        return Converted(self, np.dtype(object), decoder(self, encoding, errors))

    def astype(self, dtype: DTypeLike) -> Converted:
        """The same dataset, read as another dtype: `ds.astype("f4")[:10]`. With "T", text comes as NumPy's strings."""
        return Converted(self, np.dtype(dtype), converter(self, np.dtype(dtype)))

    def iter_chunks(
        self, sel: slice | int | Sequence[slice | int] | None = None
    ) -> Iterator[tuple[slice, ...]]:
        """Gives an index for each chunk of the present shape, written or not.

        Args:
            sel: A slice or an integer for each axis. Only what the chunks have of that region is given.
        """
        # h5py holds its global lock meanwhile, under which nothing may wait for the coordinator.
        known = SimpleNamespace(shape=self.shape or (), chunks=self.chunks)
        if known.chunks and sel is None and 0 in known.shape:
            return iter(())
        indices: Iterator[tuple[slice, ...]] = h5py.Dataset.iter_chunks(known, sel)
        return indices

    def fields(self, names: str | Sequence[str]) -> FieldsView:
        """The same dataset, read and written as one field or a list of them."""
        self._parse(names if isinstance(names, str) else tuple(names))
        return FieldsView(self, names if isinstance(names, str) else list(names))

    def read_direct(self, dest: Array, source_sel: Index | None = None, dest_sel: Any = None) -> None:
        """Reads into an array that exists.

        Args:
            dest: The array, to whose dtype the values are converted.
            source_sel: An index into the dataset, such as `np.s_[:10]`; by default all of it.
            dest_sel: An index into `dest`; by default all of it.
        """
        self._assert_has_elements()
        values = converter(self, dest.dtype)(np.asarray(self[... if source_sel is None else source_sel]))
        at = ... if dest_sel is None else dest_sel
        dest[at] = _broadcast(values, dest.dtype, dest[at].shape)

    def write_direct(self, source: Array, source_sel: Any = None, dest_sel: Index | None = None) -> None:
        """The same as `self[dest_sel] = source[source_sel]`. Each index is by default all."""
        self._assert_has_elements()
        self[... if dest_sel is None else dest_sel] = source[... if source_sel is None else source_sel]

    def follow(self, start: int = 0, timeout: float | None = None) -> Iterator[tuple[int, Array]]:
        """Yields `(start, rows)` for the rows that are there, and then for those that anybody appends.

        It ends when the file is closed. Rows that are cut off are given again when they are appended again.

        Args:
            start: The first row to give. A negative one counts back from the present end.
            timeout: Seconds to wait for each new row, before `TimeoutError`; by default for ever.
        """
        return follow(self, start, timeout)

    def _assert_has_elements(self) -> None:
        if self._is_empty:
            raise failure(
                "TYPE_MISMATCH", f"{self._path} is Empty, so it has no values that an array could hold"
            )

    def _get(self, entries: Sequence[Any], fields: Fields) -> Any:
        if self._is_empty:
            if entries and list(entries) != [Ellipsis]:
                raise failure("INVALID_ARGUMENT", f"{self._path} has no elements to select")
            return Empty(self.dtype)
        values = self._on_selection(entries, lambda selection: self._read(selection, fields))
        return values if values.ndim > 0 or (entries and not self._extent) else values[()]

    def _set(self, entries: Sequence[Any], fields: Fields, data: Any) -> None:
        self._session.assert_writable()
        if self._is_empty:
            raise failure("UNSUPPORTED", f"{self._path} has no elements to write")
        # As in h5py, records give the named fields, whichever others they have.
        given = getattr(getattr(data, "dtype", None), "names", None) or ()
        names = [fields] if isinstance(fields, str) else fields
        if names and set(names) <= set(given) <= set(self.dtype.names or ()):
            data = np.asarray(data)[fields]
        array = cast(data, dtype_of(self.dtype, fields))
        self._on_selection(entries, lambda selection: self._write(selection, fields, array))

    def _parse(self, key: Any) -> tuple[list[str], list[Any]]:
        """Parts the names of fields from the indices."""
        entries = key if isinstance(key, tuple) else (key,)
        names = [entry for entry in entries if isinstance(entry, str)]
        for name in names:
            if name not in (self.dtype.names or ()):
                raise failure("INVALID_ARGUMENT", f"{self._path} has no field {name!r}")
        return names, [entry for entry in entries if not isinstance(entry, str)]

    def _refer_to(self, key: Any) -> RegionReference:
        entries = key if isinstance(key, tuple) else (key,)
        return self._on_selection(entries, lambda found: refer_to_region(self._session, self._place, found))

    def _select_region(self, reference: RegionReference) -> Selection:
        return select_region(self._session, self._place, reference)

    def _on_selection(self, entries: Sequence[Any], use: Callable[[Selection], T]) -> T:
        """Asks for the shape only where the selection may depend on how the dataset has changed."""
        if len(entries) == 1 and isinstance(reference := entries[0], RegionReference):
            return self._session.run(lambda: use(self._select_region(reference)))
        entries = per_axis(entries, self.ndim)

        def run() -> T:
            axes = zip(entries, self._extent, self._known.maxshape, strict=False)
            is_fixed = self._extent == self._known.maxshape
            steady = all(length == limit or is_anchored(entry, length) for entry, length, limit in axes)
            extent = self._extent if steady and (len(entries) == self.ndim or is_fixed) else self._refresh()
            while True:
                try:
                    return use(Selection.of(entries, extent))
                except (IndexError, TypeError) as error:
                    if (batch := self._session.batch) and batch.failed_with(error):
                        raise
                    stale = (
                        code_of(error) in ("OUT_OF_BOUNDS", "SHAPE_MISMATCH") and self._refresh() != extent
                    )
                    # Once the shape has been asked for, only a dataset that shrank is worth another try.
                    if not stale or not (steady or any(map(operator.lt, self._extent, extent))):
                        raise
                    extent, steady = self._extent, False

        return self._session.run(run)

    def _goes_by_slabs(self, selection: Selection, fields: Fields) -> bool:
        """A list of large rows is bulk, which passes between this process and the file as a slice does."""
        if fields is not None or not selection.lists:
            return fields is None
        rows, *others = selection.axes or [range(0)]
        if isinstance(rows, range) or len(selection.lists) > 1:
            return False
        if prod(map(len, others)) * self.dtype.itemsize <= DIRECT_ABOVE:
            return False
        return self._layout.direct and (self._layout.chunks or (1,))[0] == 1

    def _read(self, selection: Selection, fields: Fields) -> Array:
        if self.is_virtual:
            return read_virtual(self, selection, fields)
        if (values := self._read_locally(selection, fields)) is not None:
            return values
        if self._known.is_foreign:
            return ChunkEditor(self._session, self._place, self._known).read(selection, fields)
        if not self._goes_by_slabs(selection, fields):
            return Scattered(self._session, self._place, self.dtype, fields).read(selection)
        values = (np.zeros if self.dtype.base.names else np.empty)(selection.shape, self.dtype)
        Reader(self._session, self._place, self._layout_for(values), self._extent).read(
            selection.blocks(values)
        )
        return values

    def _write(self, selection: Selection, fields: Fields, array: Array) -> None:
        session, place = self._session, self._place
        values = _broadcast(array, dtype_of(self.dtype, fields), selection.shape)
        history, count = session.history(place), prod(selection.shape)
        after = history.written(self._path, selection.bounds, count) if history.room and count else None
        if self._known.is_foreign:
            ChunkEditor(session, place, self._known).write(selection, fields, values)
        elif self._goes_by_slabs(selection, fields):
            blocks = selection.blocks(values)
            layout = self._layout_to_write(values, blocks[0][0] if blocks else None)
            writer = Writer(session, layout, self._extent).add(blocks)
            commit(
                session, writer.parcels, lambda parcel: write(session, place, parcel), lambda _: (place, 0)
            )
        else:
            Scattered(session, place, self.dtype, fields).write(selection, values)
        if after:
            session.recorder()(place.history_key, lambda _: after)
