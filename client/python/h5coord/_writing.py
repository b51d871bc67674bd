"""Writes. Whole chunks go straight to reserved space, and all else rides in messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from . import _filters
from ._disk import Disk, Extent
from ._dtypes import Array
from ._layout import DIRECT_ABOVE, MESSAGE_BYTES, MESSAGE_PARTS, Layout
from ._link import Buffer, Message
from ._selection import Block, Piece, Shape, counts, pieces, slab_to_wire, split
from ._session import Place, Session
from ._values import bytes_of, encode


@dataclass
class Batch:
    """The values of one message."""

    slabs: list[list[int]] = field(default_factory=list)
    bulk: list[Buffer] = field(default_factory=list)
    size: int = 0
    #: The offsets of whole chunks.
    chunks: list[tuple[int, ...]] = field(default_factory=list)
    #: Where those lie, or else all the values of a contiguous dataset.
    pieces: list[Extent] = field(default_factory=list)

    def content(self, origin: int = 0) -> Message:
        block = bool(self.pieces) and not self.chunks
        return {"slabs": self.slabs, "chunks": self.chunks, "block": block, "origin": origin}


class Writer:
    """Turns blocks into batches. `fill` is given for a new dataset, whose edge chunks nobody else has written."""

    def __init__(self, session: Session, layout: Layout, extent: Shape, fill: Array | None = None) -> None:
        self._session = session
        self._layout = layout
        self._extent = extent
        self._fill = fill
        self.batches = [Batch()]
        self.staged = False
        self._disk: Disk | None = None
        self._staged_before = 0

    def add(self, blocks: Sequence[Block], *, direct: bool = True) -> "Writer":
        large = direct and self._layout.direct and sum(values.nbytes for _, values in blocks) > DIRECT_ABOVE
        disk = self._disk = self._session.disk if large else None
        self._staged_before = disk.staged_count() if disk else 0
        for block in blocks:
            for rest in self._stage(disk, block) if disk else (block,):
                self._ride(rest)
        if disk and self.staged:
            disk.sync()
        return self

    def discard(self) -> None:
        """Makes the space of batches that were refused free for the next try."""
        if self._disk:
            self._disk.reuse_staged(self._staged_before)

    def _batch(self, size: int) -> Batch:
        last = self.batches[-1]
        if len(last.slabs) + len(last.chunks) >= MESSAGE_PARTS or (
            last.size and last.size + size > MESSAGE_BYTES
        ):
            self.batches.append(last := Batch())
        last.size += size
        return last

    def _ride(self, block: Block) -> None:
        for slab, values in split(block, self._layout.message_elements):
            bulk = encode(values, self._layout.dtype)
            size, count = sum(map(len, bulk)), prod(counts(slab))
            if size > MESSAGE_BYTES and count > 1:
                for half in split((slab, values), (count + 1) // 2):
                    self._ride(half)
                continue
            batch = self._batch(size)
            batch.slabs.append(slab_to_wire(slab))
            batch.bulk += bulk

    def _covers(self, piece: Piece, chunks: Shape) -> bool:
        limits = self._layout.maxshape if self._fill is None else self._extent
        return all(
            len(span) == (length if limit is None else min(length, limit - offset))
            for span, offset, length, limit in zip(piece.in_chunk, piece.offset, chunks, limits, strict=True)
        )

    def _store(self, disk: Disk, data: Buffer) -> Extent:
        self.staged = True
        return disk.stage(data, self._session.reserve)

    def _stage(self, disk: Disk, block: Block) -> Iterator[Block]:
        """Gives what is left to ride."""
        slab, values = block
        dtype, chunks = self._layout.dtype, self._layout.chunks
        if chunks is None:
            if counts(slab) == self._extent:
                self._batch(0).pieces.append(self._store(disk, bytes_of(values)))
            else:
                yield block
            return
        cut = [(piece, self._covers(piece, chunks)) for piece in pieces(slab, chunks)]
        if not any(covers for _, covers in cut):
            yield block
            return
        for piece, covers in cut:
            part = values[piece.in_slab]
            if not covers:
                yield tuple(span[within] for span, within in zip(slab, piece.in_slab, strict=True)), part
                continue
            if counts(piece.in_chunk) != chunks:
                padded = np.zeros(chunks, dtype)
                if self._fill is not None:
                    padded[...] = self._fill
                padded[tuple(map(slice, counts(piece.in_chunk)))] = part
                part = padded
            extent = self._store(disk, _filters.encode(bytes_of(part), self._layout.filters))
            batch = self._batch(0)
            batch.chunks.append(tuple(piece.offset))
            batch.pieces.append(extent)


def write(session: Session, place: Place, batch: Batch, origin: int = 0) -> Message:
    return session.change(
        "writeContent", place, {"content": batch.content(origin)}, batch.bulk, None, batch.pieces
    )


def commit(
    session: Session,
    batches: Sequence[Batch],
    first: Callable[[Batch], Message],
    rest: Callable[[Message], tuple[Place, int]],
) -> Message:
    """Sends the batches as one commit. From the answer to the `first`, `rest` gives the others' dataset and origin."""
    if len(batches) == 1:
        return first(batches[0])

    def send() -> Message:
        answer = first(batches[0])
        place, origin = rest(answer)
        try:
            for batch in batches[1:]:
                write(session, place, batch, origin)
        except Exception as error:
            answer["attempt"].torn = error
            raise
        return answer

    return session.transaction(send, writes=True)
