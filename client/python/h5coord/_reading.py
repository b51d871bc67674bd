"""Reads. The engine says where large runs of values lie, and afterwards whether they stayed there."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from . import _filters
from ._disk import Disk
from ._dtypes import Array
from ._errors import failure
from ._layout import DIRECT_ABOVE, MESSAGE_PARTS, Layout, shape_of
from ._link import Message
from ._places import Place
from ._selection import (
    Block,
    Shape,
    Slab,
    as_slice,
    counts,
    pieces,
    slab_to_wire,
    split,
    split_between_chunks,
)
from ._session import Session
from ._values import Decoder, bytes_of

#: Values that lie apart are read with what is between them, this much at a time.
_BAND_BYTES = 1 << 20
_NUMBERS = np.dtype("<f8")


class _Stored:
    """The file, with the committed bytes that no dump has written to it yet."""

    def __init__(self, disk: Disk, decoder: Decoder, patches: int) -> None:
        self._disk = disk
        table = decoder.take((patches, 2), _NUMBERS).astype(np.int64).tolist()
        self._patches = [(address, decoder.take((size,), np.dtype("u1")).data) for address, size in table]
        self._ends = [address + size for address, size in table]

    def read(self, address: int, into: memoryview) -> None:
        known = address + self._disk.read(address, into)
        end = address + len(into)
        for index in range(bisect_right(self._ends, address), len(self._patches)):
            at, patch = self._patches[index]
            if at >= end:
                break
            first, last = max(at, address), min(at + len(patch), end)
            into[first - address : last - address] = patch[first - at : last - at]
            if first <= known:
                known = max(known, last)
        if known < end:
            raise failure("CORRUPT", f"The file ends before the values at {address}")

    def gather(self, address: int, shape: Shape, slab: Slab, out: Array) -> None:
        """Reads a slab of an unfiltered block. `shape` includes the axes of an array dtype."""
        rows, row_bytes = slab[0], prod(shape[1:]) * out.itemsize
        if rows.step == 1 and out.shape[1:] == shape[1:] and out.flags.c_contiguous:
            self.read(address + rows.start * row_bytes, bytes_of(out))
        elif row_bytes > _BAND_BYTES and len(slab) > 1:
            for index, row in enumerate(rows):
                self.gather(address + row * row_bytes, shape[1:], slab[1:], out[index])
        else:
            step = max(1, _BAND_BYTES // (row_bytes * rows.step))
            for first in range(0, len(rows), step):
                wanted = rows[first : first + step]
                band = np.empty((wanted[-1] - wanted[0] + 1, *shape[1:]), out.dtype)
                self.read(address + wanted[0] * row_bytes, bytes_of(band))
                out[first : first + step] = band[(slice(None, None, rows.step), *map(as_slice, slab[1:]))]


class Reader:
    def __init__(self, session: Session, place: Place, layout: Layout, extent: Shape) -> None:
        self._session = session
        self._place = place
        self._layout = layout
        self._extent = extent

    def read(self, blocks: Sequence[Block]) -> None:
        """Fills the blocks' arrays with the values of one moment."""
        inline: list[Block] = []
        direct: list[Block] = []
        for block in blocks:
            if block[0] and self._layout.direct and block[1].nbytes > DIRECT_ABOVE and self._session.disk:
                self._part_tail(block, direct.append, inline.append)
            else:
                inline.append(block)
        requests = self._requests(inline)

        def read_all() -> None:
            for request in requests:
                self._read_inline(request)
            for block in direct:
                self._read_direct(block, last=block is direct[-1])

        if direct or len(requests) > 1:
            self._session.transaction(read_all, writes=False)
        else:
            read_all()

    def _part_tail(self, block: Block, body: Callable[[Block], None], tail: Callable[[Block], None]) -> None:
        """Appends change the last, partly filled chunks. Without those, a long read need not hold appends up."""
        slab, values = block
        chunks, length = self._layout.chunks, self._extent[0]
        settled = length - length % chunks[0] if chunks and self._layout.maxshape[0] != length else length
        count = len(range(slab[0].start, min(slab[0].stop, settled), slab[0].step))
        for take, cut in ((body, slice(count)), (tail, slice(count, None))):
            if slab[0][cut]:
                take(((slab[0][cut], *slab[1:]), values[cut]))

    def _requests(self, blocks: Sequence[Block]) -> list[list[Block]]:
        requests: list[list[Block]] = []
        most, room = self._layout.message_elements, 0
        if (chunks := self._layout.chunks) and self._layout.filters:
            # So that the engine decodes each chunk once.
            blocks = [part for block in blocks for part in split_between_chunks(block, chunks, most)]
        for block in blocks:
            for part in split(block, most):
                size = prod(counts(part[0]))
                if size > room or len(requests[-1]) == MESSAGE_PARTS:
                    requests.append([])
                    room = most
                requests[-1].append(part)
                room -= size
        return requests

    def _read_inline(self, request: Sequence[Block]) -> None:
        answer = self._session.view(
            "read", self._place, {"slabs": [slab_to_wire(slab) for slab, _ in request]}
        )
        if "bytes" in answer:
            decoder = Decoder(answer["bytes"])
            for slab, out in request:
                out[...] = decoder.take(counts(slab), self._layout.dtype)
            return
        # The strings or sequences are too long for one message.
        size = prod(counts(request[0][0]))
        if len(request) == 1 and size == 1:
            raise failure("LIMIT_EXCEEDED", f"An element of {self._place.path} is too large for a message")
        parts = request if len(request) > 1 else list(split(request[0], (size + 1) // 2))

        def read_apart() -> None:
            for part in parts:
                self._read_inline([part])

        self._session.transaction(read_apart, writes=False)

    def _read_direct(self, block: Block, *, last: bool) -> None:
        slab, out = block
        attempt, disk = self._session.attempt, self._session.disk
        fields = {"slab": slab_to_wire(slab), "last": last and not (attempt and attempt.users)}
        answer = self._session.view("locate", self._place, fields)
        if disk and "bytes" in answer:
            self._read_located(disk, answer, slab, out)
        else:
            for request in self._requests([block]):
                self._read_inline(request)

    def _read_located(self, disk: Disk, answer: Message, slab: Slab, out: Array) -> None:
        dtype, filters = self._layout.dtype, self._layout.filters
        chunks = shape_of(answer["chunks"]) if answer["chunks"] else self._extent
        decoder = Decoder(answer["bytes"])
        fill = decoder.take((), dtype)
        table = decoder.take((answer["pieces"], 3), _NUMBERS).astype(np.int64).tolist()
        stored = _Stored(disk, decoder, answer["patches"])
        for piece, (address, size, skipped) in zip(pieces(slab, chunks), table, strict=True):
            part = out[piece.in_slab]
            if size == 0:
                part[...] = fill
            elif not filters:
                stored.gather(address, chunks + dtype.shape, piece.in_chunk, part)
            else:
                data = np.empty(size, np.uint8).data
                stored.read(address, data)
                chunk = _filters.decode(data, filters, skipped, prod(chunks) * dtype.itemsize)
                values = np.frombuffer(chunk, dtype.base).reshape(chunks + dtype.shape)
                part[...] = values[tuple(map(as_slice, piece.in_chunk))]
