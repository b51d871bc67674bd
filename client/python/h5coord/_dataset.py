import operator
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ._batch import Batch, SendRows
from ._dtypes import Array, Dtype, Empty, check_string_dtype
from ._errors import Raises, code_of, failure
from ._layout import DIRECT_ABOVE, Layout, shape_of
from ._link import Message
from ._object import Object
from ._places import Place
from ._reading import Reader
from ._selection import Selection, Shape, is_anchored, per_axis, whole
from ._values import Decoder, assert_rows_are_clear, cast, element_shape
from ._writing import Parcel, Writer, commit, write

if TYPE_CHECKING:
    from ._file import File

T = TypeVar("T")

_RESIZE_RAISES: Raises = {"OUT_OF_BOUNDS": RuntimeError, "READ_ONLY": RuntimeError}
_NOT_COMPRESSORS = ("shuffle", "fletcher32", "nbit", "scaleoffset")
#: How often an append filters its chunks for the place where it expects them, before it lets the service do so.
_ALIGNED_TRIES = 2
_GATHERED_APPEND_BYTES = 8 << 10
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


class Converted:
    """A dataset whose values are converted as they are read."""

    def __init__(self, dataset: "Dataset", convert: Callable[[Array], Array]) -> None:
        self._dataset = dataset
        self._convert = convert

    def __getitem__(self, key: Any) -> Any:
        values = self._dataset[key]
        array = self._convert(
            np.asarray(values, None if isinstance(values, np.ndarray) else self._dataset.dtype)
        )
        return array if isinstance(values, np.ndarray) else array[()]

    def __len__(self) -> int:
        return len(self._dataset)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)


class Dataset(Object):
    """An array in a file. Others may be writing it, so its shape is asked for each time."""

    _place: Place

    def __init__(self, file: "File", place: Place, layout: Layout, shape: Shape | None) -> None:
        super().__init__(file, place)
        self._known = layout
        self._is_empty = shape is None
        #: As last seen.
        self._extent = shape or ()

    @property
    def dtype(self) -> Dtype:
        """The type of the elements."""
        return self._known.dtype

    @property
    def shape(self) -> Any:
        """The present shape: a tuple, or None for a dataset that is `Empty`."""
        return None if self._is_empty else self._tell()

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._extent)

    @property
    def size(self) -> int | None:
        """The present number of elements, or None for a dataset that is `Empty`."""
        return None if self._is_empty else prod(self._tell())

    @property
    def nbytes(self) -> int:
        """The size of all the values in memory."""
        return (self.size or 0) * self.dtype.itemsize

    @property
    def maxshape(self) -> tuple[int | None, ...] | None:
        """The greatest shape, with None for an axis without limit."""
        return None if self._is_empty else self._layout.maxshape

    @property
    def chunks(self) -> Shape | None:
        """The chunk shape, or None where the values lie in one piece."""
        return self._layout.chunks

    @property
    def compression(self) -> str | None:
        """The compressor's name, "unknown" for one that has none, or None."""
        names = [name or "unknown" for _, name, _ in self._layout.filters if name not in _NOT_COMPRESSORS]
        return names[0] if names else None

    @property
    def compression_opts(self) -> int | None:
        """The level of gzip."""
        return next((values[0] for _, name, values in self._layout.filters if name == "gzip"), None)

    @property
    def shuffle(self) -> bool:
        """Whether the elements' bytes are grouped before compression."""
        return any(entry.name == "shuffle" for entry in self._layout.filters)

    @property
    def fletcher32(self) -> bool:
        """Whether chunks have checksums."""
        return any(entry.name == "fletcher32" for entry in self._layout.filters)

    @property
    def fillvalue(self) -> Any:
        """What elements read as until they are written."""
        return Decoder(self._session.view("fill", self._place, {})["bytes"]).take((), self.dtype).copy()[()]

    def __len__(self) -> int:
        if not self._extent:
            raise failure("SHAPE_MISMATCH", f"{self.name} has no axes, and so no length")
        return self._tell()[0]

    def __iter__(self) -> Iterator[Any]:
        length = self._refresh()[0] if self._extent else len(self)
        step = max(1, _ITERATION_BYTES // max(1, prod(self._extent[1:]) * self.dtype.itemsize))
        for first in range(0, length, step):
            yield from self[first : min(first + step, length)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise failure("INVALID_ARGUMENT", "A dataset's values cannot be had without a copy")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        names, entries = self._parse(key)
        if self._is_empty:
            if entries and entries != [Ellipsis]:
                raise failure("INVALID_ARGUMENT", f"{self.name} has no elements to select")
            return Empty(self.dtype)
        values = self._pick(self._on_selection(entries, self._read), names)
        return values if values.ndim > 0 or (entries and not self._extent) else values[()]

    def __setitem__(self, key: Any, data: Any) -> None:
        names, entries = self._parse(key)
        self._session.assert_writable()
        if self._is_empty:
            raise failure("UNSUPPORTED", f"{self.name} has no elements to write")
        given = getattr(getattr(data, "dtype", None), "names", None)
        if not names and given and set(given) < set(self.dtype.names or ()):
            names = list(given)
        if names:
            self._on_selection(entries, lambda selection: self._write_fields(selection, names, data))
        else:
            array = cast(data, self.dtype)
            self._on_selection(entries, lambda selection: self._write(selection, array))

    def append(self, rows: Any) -> Any:
        """Adds one row, or an array of rows, along the first axis. Gives the first's index, or None in a batch."""
        self._session.assert_writable()
        self._assert_chunked()
        assert_rows_are_clear(rows, self.dtype)
        array = cast(rows, self.dtype)
        shape = element_shape(array, self.dtype)
        if len(shape) == self.ndim - 1:
            array, shape = array[np.newaxis], (1, *shape)
        if len(shape) != self.ndim or (shape[1:] != self._extent[1:] and shape[1:] != self._refresh()[1:]):
            message = f"Data of shape {np.shape(rows)} is not made of rows of shape {self._extent[1:]}"
            raise failure("SHAPE_MISMATCH", message)
        session = self._session
        batch = session.batch
        if batch and batch.last_appended is self and self._may_gather(array):
            session.gather(batch, self, array, shape[0], lambda: self._rows_sender(batch, shape[1:]))
            return None

        def append() -> int | None:
            start = self._append(array, shape)
            if not (running := session.batch):
                return start
            running.last_appended = self
            return None

        return session.run(append)

    def resize(self, size: Any, axis: int | None = None, *, shrink: bool = False) -> None:
        """Sets the shape, or the length of one axis.

        It fails if another writer has changed the shape since this thread was last told it. Without `shrink`, it may
        cut off only rows that this thread has added.
        """
        session, place = self._session, self._place
        args: Message = {"shape": self._lengths(size, axis), "shrink": bool(shrink)}

        def resize() -> None:
            session.settle()
            history = session.history(place)
            args.update(expected=history.expected, own=history.own)
            answer = session.change("resize", place, args, None, _RESIZE_RAISES)
            seen, before, self._extent = self._extent, shape_of(answer["before"]), shape_of(answer["shape"])
            session.recorder()(place.address, lambda known: known.resized(before, self._extent, seen))

        session.waiting(resize)

    def grow(self, size: Any, axis: int | None = None) -> None:
        """Makes the shape, or the length of one axis, at least this. It never cuts, whatever others have done."""
        lengths = self._lengths(size, 0 if axis is None and np.ndim(size) == 0 else axis)

        def grow() -> None:
            note = self._growth_recorder()
            self._session.change(
                "grow",
                self._place,
                {"shape": lengths},
                None,
                _RESIZE_RAISES,
                then=lambda answer: note(shape_of(answer["before"]), shape_of(answer["shape"])),
            )
            self._extent = tuple(
                max(had, length or 0) for had, length in zip(self._extent, lengths, strict=False)
            )

        self._session.run(grow)

    def asstr(self, encoding: str | None = None, errors: str = "strict") -> Converted:
        """The same dataset, read as `str` in place of `bytes`."""
        text = check_string_dtype(self.dtype)
        if text is None:
            raise failure("TYPE_MISMATCH", f"{self.name} holds {self.dtype}, not strings")

        def decode(values: Array) -> Array:
            strings = [item.decode(encoding or text.encoding, errors) for item in values.flat]
            return np.array(strings, object).reshape(values.shape)

        return Converted(self, decode)

    def astype(self, dtype: DTypeLike) -> Converted:
        """The same dataset, read as another dtype."""
        return Converted(self, lambda values: cast(values, np.dtype(dtype)))

    def fields(self, names: str | Sequence[str]) -> Converted:
        """The same dataset, read as one field or a list of them."""
        self._parse(names if isinstance(names, str) else tuple(names))
        return Converted(
            self, lambda values: values[names] if isinstance(names, str) else _only(values, names)
        )

    def read_direct(self, dest: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        """Reads a selection into a selection of an array."""
        values = cast(self[... if source_sel is None else source_sel], dest.dtype)
        at = ... if dest_sel is None else dest_sel
        dest[at] = _broadcast(values, dest.dtype, dest[at].shape)

    def write_direct(self, source: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        """Writes a selection of an array to a selection of the dataset."""
        self[... if dest_sel is None else dest_sel] = source[... if source_sel is None else source_sel]

    def flush(self) -> None:
        """Flushes the file."""
        self._session.flush()

    @property
    def _layout(self) -> Layout:
        if self._known.is_draft:
            self._known = Layout.from_wire(self._session.view("get", self._place, {"path": "."})["object"])
        return self._known

    def _layout_for(self, values: Array) -> Layout:
        return self._layout if values.nbytes > DIRECT_ABOVE else self._known

    def _assert_chunked(self) -> None:
        if self._known.maxshape == self._extent and not self._layout.chunks:
            raise failure("TYPE_MISMATCH", f"{self.name} cannot change its shape. Create it with a maxshape.")

    def _lengths(self, size: Any, axis: int | None) -> list[int | None]:
        """None for an axis that stays as it is."""
        self._assert_chunked()
        if axis is None:
            lengths: list[int | None] = [operator.index(length) for length in size]
        elif 0 <= axis < self.ndim:
            lengths = [operator.index(size) if other == axis else None for other in range(self.ndim)]
        else:
            raise failure("INVALID_ARGUMENT", f"{self.name} has no axis {axis}")
        if any(length is not None and length < 0 for length in lengths):
            raise failure("VALUE_OUT_OF_RANGE", f"A length cannot be negative, as in {size}")
        if len(lengths) != self.ndim:
            raise failure("SHAPE_MISMATCH", f"The shape {tuple(lengths)} does not have {self.ndim} axes")
        return lengths

    def _growth_recorder(self) -> Callable[[Shape, Shape], None]:
        record, place = self._session.recorder(), self._place

        def note(before: Shape, after: Shape) -> None:
            self._extent = after
            record(place.settled_address(), lambda known: known.grown(before, after))

        return note

    def _tell(self) -> Shape:
        """The present shape, on which the program may base a `resize`."""

        def tell() -> Shape:
            shape = self._refresh()
            self._session.recorder()(self._place.address, lambda known: known.told(shape))
            return shape

        return self._session.run(tell)

    def _refresh(self) -> Shape:
        self._extent = shape_of(self._session.view("shape", self._place, {})["shape"])
        return self._extent

    def _parse(self, key: Any) -> tuple[list[str], list[Any]]:
        """Parts the names of fields from the indices."""
        entries = key if isinstance(key, tuple) else (key,)
        names = [entry for entry in entries if isinstance(entry, str)]
        for name in names:
            if name not in (self.dtype.names or ()):
                raise failure("INVALID_ARGUMENT", f"{self.name} has no field {name!r}")
        return names, [entry for entry in entries if not isinstance(entry, str)]

    @staticmethod
    def _pick(values: Array, names: Sequence[str]) -> Array:
        if not names:
            return values
        return values[names[0]].copy() if len(names) == 1 else _only(values, names)

    def _on_selection(self, entries: Sequence[Any], use: Callable[[Selection], T]) -> T:
        """Asks for the shape only where the selection may depend on how the dataset has changed."""
        entries = per_axis(entries, self.ndim)

        def run() -> T:
            axes = zip(entries, self._extent, self._known.maxshape, strict=False)
            steady = all(length == limit or is_anchored(entry, length) for entry, length, limit in axes)
            extent = self._extent if steady and len(entries) == self.ndim else self._refresh()
            while True:
                try:
                    return use(Selection(entries, extent))
                except (IndexError, TypeError) as error:
                    stale = (
                        code_of(error) in ("OUT_OF_BOUNDS", "SHAPE_MISMATCH") and self._refresh() != extent
                    )
                    # Once the shape has been asked for, only a dataset that shrank is worth another try.
                    if not stale or not (steady or any(map(operator.lt, self._extent, extent))):
                        raise
                    extent, steady = self._extent, False

        return self._session.run(run)

    def _read(self, selection: Selection) -> Array:
        values = (np.zeros if self.dtype.base.names else np.empty)(selection.shape, self.dtype)
        Reader(self._session, self._place, self._layout_for(values), self._extent).read(
            selection.blocks(values)
        )
        return values

    def _write(self, selection: Selection, array: Array) -> None:
        session, place = self._session, self._place
        values = _broadcast(array, self.dtype, selection.shape)
        blocks = selection.blocks(values)
        history = session.history(place)
        after = history.written(self.name, (slab for slab, _ in blocks)) if history.room else None
        layout = self._layout_for(values)
        writer = Writer(session, layout, self._extent).add(blocks)
        large = values.nbytes > DIRECT_ABOVE and not self.dtype.hasobject
        if large and not (layout.chunks or writer.staged or session.attempt):
            # One commit could not hold them all.
            for parcel in writer.parcels:
                write(session, place, parcel)
        else:
            commit(
                session, writer.parcels, lambda parcel: write(session, place, parcel), lambda _: (place, 0)
            )
        if after:
            session.recorder()(place.address, lambda _: after)

    def _write_fields(self, selection: Selection, names: Sequence[str], data: Any) -> None:
        whole_records = len(names) > 1 or getattr(getattr(data, "dtype", None), "names", None) == tuple(names)
        given = cast(data, _only_dtype(self.dtype, names)) if whole_records else {names[0]: data}

        def update() -> None:
            records = self._read(selection)
            for name in names:
                field = self.dtype[name]
                records[name] = _broadcast(cast(given[name], field), field, selection.shape)
            self._write(selection, records)

        self._session.transaction(update, writes=True, users=True)

    def _may_gather(self, array: Array) -> bool:
        """One that can find the dataset full must not take those before it along."""
        layout = self._known
        return (
            array.nbytes <= _GATHERED_APPEND_BYTES
            and layout.maxshape[0] is None
            and not layout.dtype.hasobject
        )

    def _rows_sender(self, batch: Batch, row: Shape) -> SendRows:
        note = self._growth_recorder()

        def send(data: bytes, count: int) -> Message:
            def then(answer: Message) -> None:
                note((int(answer["start"]), *row), (int(answer["start"]) + count, *row))

            fields = {"shape": (count, *row)}
            return self._session.send_ahead(
                batch, "append", self._place, fields, [data], _RESIZE_RAISES, None, then
            )

        return send

    def _append(self, array: Array, shape: Shape, tries_left: int = _ALIGNED_TRIES) -> int | None:
        session, place, layout = self._session, self._place, self._layout_for(array)
        chunk_rows = layout.chunks[0] if layout.chunks else 1
        # Where the rows will start within a chunk, if others append whole chunks or nothing meanwhile.
        phase = self._extent[0] % chunk_rows
        slab = (range(phase, phase + shape[0]), *whole(shape[1:]))
        writer = Writer(session, layout, shape)
        writer.add([(slab, array)] if array.size else [], direct=tries_left > 0)
        fields: Message = {"shape": shape}

        def send(parcel: Parcel) -> Message:
            note = self._growth_recorder()

            def then(answer: Message) -> None:
                start = int(answer["start"])
                note((start, *shape[1:]), (start + shape[0], *shape[1:]))

            if writer.staged or len(writer.parcels) > 1 or len(parcel.slabs) != 1:
                fields.update(phase=phase, aligned=writer.staged, content=parcel.content())
            return session.change(
                "append", place, fields, parcel.bulk, _RESIZE_RAISES, parcel.pieces, then=then
            )

        def send_all() -> Message:
            return commit(session, writer.parcels, send, lambda first: (place, int(first["start"]) - phase))

        try:
            # Chunks of several rows may have to be cut anew, and the next change must not overtake them.
            answer = session.waiting(send_all) if writer.staged and chunk_rows > 1 else send_all()
        except TypeError as error:
            if not writer.staged or code_of(error) != "SHAPE_MISMATCH":
                raise
            writer.discard()
            self._refresh()
            return self._append(array, shape, tries_left - 1)
        return int(answer["start"]) if "start" in answer else None


def _only_dtype(dtype: Dtype, names: Sequence[str]) -> Dtype:
    return np.dtype([(name, dtype[name]) for name in names])


def _only(records: Array, names: Sequence[str]) -> Array:
    return records[list(names)].astype(_only_dtype(records.dtype, names))
