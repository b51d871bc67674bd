"""Reads and writes by lists, masks, regions and fields. The engine finds the elements, in one operation.

A selection that is too large for one message is sent in parts, as one transaction.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from ._dtypes import Array, Dtype
from ._errors import failure
from ._indexing import Selection
from ._layout import MESSAGE_BYTES, Layout, shape_of
from ._link import Buffer, Message
from ._places import Place
from ._references import RegionReference
from ._session import Session
from ._values import Decoder, bytes_of, encode

#: One name stands for that field's values, and a list for records of those fields.
Fields = str | list[str] | None

_INDICES = np.dtype("<f8")
_MESSAGE_INDICES = 1 << 18


def dtype_of(dtype: Dtype, fields: Fields) -> Dtype:
    if fields is None:
        return dtype
    return dtype[fields] if isinstance(fields, str) else np.dtype([(name, dtype[name]) for name in fields])


def _to_wire(selection: Selection) -> tuple[Message, list[Buffer]]:
    indices: list[Buffer] = [bytes_of(part.astype(_INDICES)) for part in selection.lists]
    if selection.points is not None:
        count, rank = selection.points.shape
        return {"pattern": {"points": count, "rank": rank}}, indices
    pattern = [
        {"start": axis.start, "stop": axis.stop, "step": axis.step}
        if isinstance(axis, range)
        else {"listed": len(axis)}
        for axis in selection.axes
    ]
    return {"pattern": pattern}, indices


def _halves(selection: Selection, values: Array) -> list[tuple[Selection, Array]]:
    """A long list is cut first, since each part of another axis would repeat it."""
    counts = selection.counts
    lengths = [0 if isinstance(axis, range) else len(axis) for axis in selection.axes]
    long_lists = sum(lengths) > _MESSAGE_INDICES
    axis = (
        lengths.index(max(lengths))
        if long_lists
        else next(at for at, count in enumerate(counts) if count > 1)
    )
    cuts = slice(counts[axis] // 2), slice(counts[axis] // 2, None)
    return [(selection.part(axis, cut), values[(slice(None),) * axis + (cut,)]) for cut in cuts]


def _parts(selection: Selection, values: Array, most: int) -> Iterator[tuple[Selection, Array]]:
    if prod(selection.counts) <= most and sum(part.size for part in selection.lists) <= _MESSAGE_INDICES:
        yield selection, values
        return
    for half in _halves(selection, values):
        yield from _parts(*half, most)


class Scattered:
    def __init__(self, session: Session, place: Place, dtype: Dtype, fields: Fields) -> None:
        self._session = session
        self._place = place
        self._fields = fields
        self._dtype = dtype_of(dtype, fields)

    def read(self, selection: Selection) -> Array:
        values = (np.zeros if self._dtype.base.names else np.empty)(selection.shape, self._dtype)
        self._read_parts(self._split(selection, values))
        return values

    def write(self, selection: Selection, values: Array) -> None:
        session = self._session
        parts = self._split(selection, values)
        # Only their encoding tells how long strings and sequences are.
        if self._dtype.hasobject:
            parts = [short for part in parts for short in self._shorten(*part)]

        def send() -> None:
            for index, (part, array) in enumerate(parts):
                args, bulk = _to_wire(part)
                args.update(fields=self._fields, shape=part.counts)
                try:
                    session.change("scatter", self._place, args, bulk + encode(array, self._dtype))
                except Exception as error:
                    if index > 0 and session.attempt:
                        session.attempt.torn = error
                    raise

        if len(parts) > 1:
            session.transaction(send, writes=True)
        else:
            send()

    def _split(self, selection: Selection, values: Array) -> list[tuple[Selection, Array]]:
        if prod(selection.counts) == 0:
            return []
        most = Layout.draft(self._dtype, ()).message_elements
        return list(_parts(selection, values.reshape(selection.counts + self._dtype.shape), most))

    def _shorten(self, selection: Selection, values: Array) -> Iterator[tuple[Selection, Array]]:
        if prod(selection.counts) == 1 or sum(map(len, encode(values, self._dtype))) <= MESSAGE_BYTES:
            yield selection, values
            return
        for half in _halves(selection, values):
            yield from self._shorten(*half)

    def _read_parts(self, parts: Sequence[tuple[Selection, Array]]) -> None:
        def read_all() -> None:
            for part in parts:
                self._read_part(*part)

        if len(parts) > 1:
            self._session.transaction(read_all, writes=False)
        else:
            read_all()

    def _read_part(self, selection: Selection, out: Array) -> None:
        args, bulk = _to_wire(selection)
        answer = self._session.view("gather", self._place, {**args, "fields": self._fields}, None, bulk)
        if answer["count"] != prod(selection.counts):
            raise failure(
                "OUT_OF_BOUNDS", f"{self._place.path} has shrunk, and the selection reaches past it"
            )
        if "bytes" in answer:
            out[...] = Decoder(answer["bytes"]).take(selection.counts, self._dtype)
        elif prod(selection.counts) == 1:
            raise failure("LIMIT_EXCEEDED", f"An element of {self._place.path} is too large for a message")
        else:
            self._read_parts(_halves(selection, out))


def refer_to_region(session: Session, place: Place, selection: Selection) -> RegionReference:
    args, bulk = _to_wire(selection)
    return RegionReference(bytes(session.view("regionReference", place, args, None, bulk)["bytes"]))


def select_region(session: Session, place: Place, reference: RegionReference) -> Selection:
    packed = bytes(reference)
    answer = session.view("region", place, {"size": len(packed)}, None, [packed])
    pattern, extent = answer["pattern"], shape_of(answer["shape"])
    indices = np.frombuffer(answer.get("bytes", b""), _INDICES).astype(np.int64)
    if isinstance(pattern, dict):
        return Selection.of_points(indices.reshape(-1, len(extent)))
    axes: list[range | Array] = [] if pattern else list(map(range, extent))
    for entry in pattern:
        if "listed" in entry:
            axes.append(indices[: entry["listed"]])
            indices = indices[entry["listed"] :]
        else:
            axes.append(range(*shape_of((entry["start"], entry["stop"], entry["step"]))))
    return Selection.of_axes(axes)
