"""The calls that change a dataset's shape."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arguments import Lengths
from ._batch import Batch, SendRows
from ._chunk_editor import ChunkEditor
from ._dataset_properties import DatasetProperties
from ._dtypes import Array
from ._errors import Raises, code_of, failure
from ._layout import shape_of
from ._link import Message
from ._selection import Shape, whole
from ._tables import is_table, records_of
from ._values import assert_rows_are_clear, cast, element_shape
from ._writing import Parcel, Writer, commit

_RESIZE_RAISES: Raises = {"OUT_OF_BOUNDS": RuntimeError, "READ_ONLY": RuntimeError}
#: How often an append filters its chunks for the place where it expects them, before it lets the engine do so.
_ALIGNED_TRIES = 2
_GATHERED_APPEND_BYTES = 8 << 10


class DatasetGrowth(DatasetProperties):
    def append(self, rows: Any) -> int | None:
        """Adds one row, or an array of rows, along the first axis. Gives the first's index, or None in a batch.

        A dataset with fields also takes a DataFrame or a dict of columns, which go to the fields by name.
        """
        self._session.assert_writable()
        self._assert_chunked()
        assert_rows_are_clear(rows, self.dtype)
        array = records_of(rows, self.dtype) if is_table(rows, self.dtype) else cast(rows, self.dtype)
        shape = element_shape(array, self.dtype)
        if len(shape) == self.ndim - 1:
            array, shape = array[np.newaxis], (1, *shape)
        if len(shape) != self.ndim or (shape[1:] != self._extent[1:] and shape[1:] != self._refresh()[1:]):
            message = f"Data of shape {np.shape(rows)} is not made of rows of shape {self._extent[1:]}"
            raise failure("SHAPE_MISMATCH", message)
        session = self._session
        batch = session.batch
        if batch and batch.last_appended is self and self._may_gather(array):
            batch.gather(self, array, shape[0], lambda: self._rows_sender(batch, shape[1:]))
            return None

        def append() -> int | None:
            start = (
                self._append_foreign(array, shape) if self._known.is_foreign else self._append(array, shape)
            )
            if not (running := session.batch):
                return start
            running.last_appended = self
            return None

        return session.run(append)

    def resize(self, size: Lengths, axis: int | None = None, *, shrink: bool = False) -> None:
        """Sets the shape, or the length of one axis.

        It fails if another writer has changed the shape since this thread was last told it.

        Args:
            size: The new shape, or with `axis` that axis's length.
            axis: The one axis to change.
            shrink: Whether it may cut off more than the rows that this thread has added.
        """
        session, place = self._session, self._place
        args: Message = {"shape": self._lengths(size, axis), "shrink": bool(shrink)}

        def resize() -> None:
            session.settle()
            history = session.history(place)
            args.update(expected=history.expected, own=history.own)
            answer = session.change("resize", place, args, None, _RESIZE_RAISES)
            seen, before, self._extent = self._extent, shape_of(answer["before"]), shape_of(answer["shape"])
            session.recorder()(place.history_key, lambda known: known.resized(before, self._extent, seen))

        session.waiting(resize)

    def grow(self, size: Lengths, axis: int | None = None) -> None:
        """Makes the shape at least this. It never cuts, whatever others have done.

        Args:
            size: A shape, or the length of one axis.
            axis: The axis that a length is for; by default the first.
        """
        lengths = self._lengths(size, 0 if axis is None and np.ndim(np.asarray(size)) == 0 else axis)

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

    def _assert_chunked(self) -> None:
        if self._known.maxshape == self._extent and not self._layout.chunks:
            raise failure(
                "TYPE_MISMATCH", f"{self._path} cannot change its shape. Create it with a maxshape."
            )

    def _lengths(self, size: Any, axis: int | None) -> list[int | None]:
        """None for an axis that stays as it is."""
        self._assert_chunked()
        if axis is None:
            lengths: list[int | None] = [operator.index(length) for length in size]
        elif 0 <= axis < self.ndim:
            lengths = [operator.index(size) if other == axis else None for other in range(self.ndim)]
        else:
            raise failure("INVALID_ARGUMENT", f"{self._path} has no axis {axis}")
        if any(length is not None and length < 0 for length in lengths):
            raise failure("VALUE_OUT_OF_RANGE", f"A length cannot be negative, as in {size}")
        if len(lengths) != self.ndim:
            raise failure("SHAPE_MISMATCH", f"The shape {tuple(lengths)} does not have {self.ndim} axes")
        return lengths

    def _growth_recorder(self) -> Callable[[Shape, Shape], None]:
        session, place = self._session, self._place
        record = session.recorder()
        # The next write does not wait for the answer, and the rows that it may meet are this thread's own.
        if session.batch and session.history(place).room:
            record(place.history_key, lambda known: known._replace(room=None))

        def note(before: Shape, after: Shape) -> None:
            self._extent = after
            record(place.history_key, lambda known: known.grown(before, after))

        return note

    def _may_gather(self, array: Array) -> bool:
        """One that can find the dataset full must not take those before it along."""
        layout = self._known
        return (
            array.nbytes <= _GATHERED_APPEND_BYTES
            and layout.maxshape[0] is None
            and not layout.dtype.hasobject
            and not layout.is_foreign
        )

    def _rows_sender(self, batch: Batch, row: Shape) -> SendRows:
        note = self._growth_recorder()

        def send(data: bytes, count: int) -> Message:
            def then(answer: Message) -> None:
                note((int(answer["start"]), *row), (int(answer["start"]) + count, *row))

            fields = {"shape": (count, *row)}
            return batch.send("append", self._place, fields, [data], _RESIZE_RAISES, None, then)

        return send

    def _append_foreign(self, array: Array, shape: Shape) -> int:
        start = ChunkEditor(self._session, self._place, self._known).append(array, shape)
        self._growth_recorder()((start, *shape[1:]), (start + shape[0], *shape[1:]))
        return start

    def _append(self, array: Array, shape: Shape, tries_left: int = _ALIGNED_TRIES) -> int | None:
        session, place, layout = self._session, self._place, self._layout_to_write(array, None)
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
            if (batch := session.batch) and batch.failed_with(error):
                raise
            writer.discard()
            self._refresh()
            return self._append(array, shape, tries_left - 1)
        return int(answer["start"]) if "start" in answer else None
