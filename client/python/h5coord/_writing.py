"""Writes. Whole chunks go straight to reserved space, and all else travels in messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from . import _filters
from ._disk import Disk, Extent
from ._dtypes import Array
from ._errors import failure
from ._layout import DIRECT_ABOVE, MESSAGE_BYTES, MESSAGE_PARTS, Layout
from ._link import Buffer, Message
from ._places import Place
from ._selection import Block, Piece, Shape, Slab, counts, pieces, slab_to_wire, split, split_between_chunks
from ._session import Session
from ._values import bytes_of, encode

_MAX_CHUNKS = 1 << 18
#: Smaller chunks travel in the commit in any case.
_STAGED_CHUNK_BYTES = 1024
_MESSAGE_RUNS = 8192
#: Shorter stretches of a contiguous dataset travel in messages.
_STAGED_RUN_BYTES = 16 << 10
_STAGED_BLOCK_BYTES = 64 << 20
#: So few values need no splitting, however they lie.
_SMALL_BYTES = _MESSAGE_RUNS


def _assert_few_chunks(blocks: Sequence[Block], chunks: Shape) -> None:
    """The engine would refuse it too, but only after all had been cut up and sent."""
    for slab, _ in blocks:
        spans = zip(slab, chunks, strict=True)
        count = prod(min(len(span), span[-1] // length - span[0] // length + 1) for span, length in spans)
        if count > _MAX_CHUNKS:
            message = f"One call may write {_MAX_CHUNKS} chunks, and this one writes {count}."
            raise failure("LIMIT_EXCEEDED", f"{message} Write in slices, or use larger chunks.")


@dataclass
class Parcel:
    """The values of one message."""

    slabs: list[list[int]] = field(default_factory=list)
    bulk: list[Buffer] = field(default_factory=list)
    size: int = 0
    #: The offsets of whole chunks, with the mask for one that has skipped a filter.
    chunks: list[Shape | Message] = field(default_factory=list)
    #: Slabs of a contiguous dataset.
    blocks: list[list[int]] = field(default_factory=list)
    #: Where the values of the chunks or the blocks lie.
    pieces: list[Extent] = field(default_factory=list)
    #: For a slab that takes several messages: the elements that went before, and these if more will follow.
    continued: dict[str, int] = field(default_factory=dict)

    def content(self, origin: int = 0) -> Message:
        content = {"slabs": self.slabs, "chunks": self.chunks, "blocks": self.blocks, "origin": origin}
        return content | self.continued


class Writer:
    """Turns blocks into parcels. `fill` is given for a new dataset, whose edge chunks nobody else has written."""

    def __init__(self, session: Session, layout: Layout, extent: Shape, fill: Array | None = None) -> None:
        self._session = session
        self._layout = layout
        self._extent = extent
        self._fill = fill
        self.parcels = [Parcel()]
        self.staged = False
        self._message_bytes = MESSAGE_BYTES
        self._disk: Disk | None = None
        self._staged_before = 0

    def add(self, blocks: Sequence[Block], *, direct: bool = True) -> "Writer":
        if len(blocks) == 1 and blocks[0][1].nbytes <= _SMALL_BYTES and not self._layout.dtype.hasobject:
            self._put(blocks[0][0], [bytes_of(blocks[0][1])], blocks[0][1].nbytes)
            return self
        if chunks := self._layout.chunks:
            _assert_few_chunks(blocks, chunks)
            direct &= prod(chunks) * self._layout.dtype.itemsize >= _STAGED_CHUNK_BYTES
        large = direct and sum(values.nbytes for _, values in blocks) > DIRECT_ABOVE and self._layout.direct
        disk = self._disk = self._session.disk if large else None
        self._staged_before = disk.staged_count() if disk else 0
        for block in blocks:
            for rest in self._stage(disk, block) if disk else (block,):
                self._inline_by_chunks(rest)
        if disk and self.staged:
            disk.sync()
        return self

    def discard(self) -> None:
        """Makes the space of parcels that were refused free for the next try."""
        if self._disk:
            self._disk.reuse_staged(self._staged_before)

    def _parcel(self, size: int) -> Parcel:
        last = self.parcels[-1]
        if len(last.slabs) + len(last.pieces) >= MESSAGE_PARTS or (
            last.size and last.size + size > self._message_bytes
        ):
            self.parcels.append(last := Parcel())
        last.size += size
        return last

    def _inline_by_chunks(self, block: Block) -> None:
        """The engine filters a chunk anew for each slab that falls on it, so a chunk's values go in one."""
        layout = self._layout
        if not layout.chunks or not layout.filters or layout.dtype.hasobject:
            self._inline(block)
            return
        most = layout.message_elements
        for part in split_between_chunks(block, layout.chunks, most):
            if prod(counts(part[0])) <= most:
                self._inline(part)
                continue
            held = 0
            for slab, values in split(part, most):
                continued = {"held": held, "hold": prod(counts(slab))}
                self.parcels.append(
                    Parcel(bulk=encode(values, layout.dtype), size=MESSAGE_BYTES, continued=continued)
                )
                held += continued["hold"]
            del self.parcels[-1].continued["hold"]
            self.parcels[-1].slabs.append(slab_to_wire(part[0]))

    def _inline(self, block: Block) -> None:
        for slab, values in split(block, self._message_elements(block[0])):
            bulk = encode(values, self._layout.dtype)
            size, count = sum(map(len, bulk)), prod(counts(slab))
            if size > MESSAGE_BYTES and count > 1:
                for half in split((slab, values), (count + 1) // 2):
                    self._inline(half)
                continue
            self._put(slab, bulk, size)

    def _put(self, slab: Slab, bulk: list[Buffer], size: int) -> None:
        parcel = self._parcel(size)
        parcel.slabs.append(slab_to_wire(slab))
        parcel.bulk += bulk

    def _message_elements(self, slab: Slab) -> int:
        """Values that lie apart in a contiguous dataset are one change each, so fewer of those go together."""
        most = self._layout.message_elements
        if self._layout.chunks or self._layout.is_draft:
            return most
        run = self._run_length(slab)
        self._message_bytes = min(self._message_bytes, run * _MESSAGE_RUNS * self._layout.dtype.itemsize)
        return min(most, run * _MESSAGE_RUNS)

    def _run_length(self, slab: Slab) -> int:
        """How many of its elements lie together in a contiguous dataset."""
        run = 1
        for span, length in zip(reversed(slab), reversed(self._extent), strict=True):
            run *= len(span) if span.step == 1 else 1
            if len(span) != length:
                break
        return run

    def _stage_contiguous(self, disk: Disk, block: Block) -> Iterator[Block]:
        size = self._layout.dtype.itemsize
        is_all = counts(block[0]) == self._extent
        # A dataset's first values become its storage only if they are one piece.
        for part in (block,) if is_all else split(block, max(1, _STAGED_BLOCK_BYTES // size)):
            if self._run_length(part[0]) * size < _STAGED_RUN_BYTES:
                yield part
                continue
            extent = self._store(disk, bytes_of(part[1]))
            parcel = self._parcel(0)
            parcel.blocks.append(slab_to_wire(part[0]))
            parcel.pieces.append(extent)

    def _covers(self, piece: Piece, chunks: Shape) -> bool:
        # The engine keeps a ZFP chunk exact while appends can add to it.
        is_final = self._fill is not None and all(entry.id != _filters.ZFP for entry in self._layout.filters)
        limits = self._extent if is_final else self._layout.maxshape
        return all(
            len(span) == (length if limit is None else min(length, limit - offset))
            for span, offset, length, limit in zip(piece.in_chunk, piece.offset, chunks, limits, strict=True)
        )

    def _store(self, disk: Disk, data: Buffer) -> Extent:
        self.staged = True
        return disk.stage(data, self._session.reserve)

    def _stage(self, disk: Disk, block: Block) -> Iterator[Block]:
        """Gives what is left to go inline."""
        slab, values = block
        dtype, chunks = self._layout.dtype, self._layout.chunks
        if chunks is None:
            yield from self._stage_contiguous(disk, block)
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
            mask, data = _filters.encode(bytes_of(part), self._layout.filters)
            extent = self._store(disk, data)
            parcel = self._parcel(0)
            parcel.chunks.append({"offset": piece.offset, "filterMask": mask} if mask else piece.offset)
            parcel.pieces.append(extent)


def write(session: Session, place: Place, parcel: Parcel, origin: int = 0) -> Message:
    return session.change(
        "writeContent", place, {"content": parcel.content(origin)}, parcel.bulk, None, parcel.pieces
    )


def commit(
    session: Session,
    parcels: Sequence[Parcel],
    first: Callable[[Parcel], Message],
    rest: Callable[[Message], tuple[Place, int]],
) -> Message:
    """Sends the parcels as one commit. From the answer to the `first`, `rest` gives the others' dataset and origin."""
    if len(parcels) == 1:
        return first(parcels[0])

    def send() -> Message:
        answer = first(parcels[0])
        place, origin = rest(answer)
        try:
            for parcel in parcels[1:]:
                write(session, place, parcel, origin)
        except Exception as error:
            answer["attempt"].torn = error
            raise
        return answer

    return session.transaction(send, writes=True)
