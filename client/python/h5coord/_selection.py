"""Slabs, which are one `range` for each axis, and slabs as pieces of chunks."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from ._dtypes import Array

Shape = tuple[int, ...]
Slab = tuple[range, ...]
#: A slab with its values, which have one axis for each of its own and then those of an array dtype.
Block = tuple[Slab, Array]


def counts(slab: Slab) -> Shape:
    return tuple(map(len, slab))


def whole(shape: Shape) -> Slab:
    return tuple(map(range, shape))


def slab_to_wire(slab: Slab) -> list[int]:
    return [number for span in slab for number in (span.start, len(span), span.step)]


def as_slice(span: range) -> slice:
    return slice(span.start, span.stop, span.step)


class Piece(NamedTuple):
    """The part of a slab that lies in one chunk."""

    offset: Shape
    in_chunk: Slab
    in_slab: tuple[slice, ...]


def _cuts(span: range, length: int) -> Iterator[tuple[int, range, slice]]:
    done = 0
    while done < len(span):
        within = span[done] % length
        part = range(within, length, span.step)[: len(span) - done]
        yield span[done] - within, part, slice(done, done + len(part))
        done += len(part)


def pieces(slab: Slab, chunks: Shape) -> Iterator[Piece]:
    """In C order."""
    for cuts in product(*map(_cuts, slab, chunks)):
        yield Piece(*zip(*cuts, strict=True))


def split(block: Block, max_elements: int) -> Iterator[Block]:
    slab, values = block
    size = prod(counts(slab))
    if size <= max_elements:
        yield block
        return
    axis = next(axis for axis, span in enumerate(slab) if len(span) > 1)
    step = max(1, max_elements // (size // len(slab[axis])))
    for first in range(0, len(slab[axis]), step):
        cut = slice(first, first + step)
        part = (*slab[:axis], slab[axis][cut], *slab[axis + 1 :])
        yield from split((part, values[(slice(None),) * axis + (cut,)]), max_elements)


def split_between_chunks(block: Block, chunks: Shape, max_elements: int) -> Iterator[Block]:
    """Cuts no chunk, so a part is larger than `max_elements` where a chunk's share is."""
    slab, values = block
    if prod(counts(slab)) <= max_elements:
        yield block
        return
    cell = list(chunks)
    held = [min(len(span), -(-length // span.step)) for span, length in zip(slab, chunks, strict=True)]
    for axis in reversed(range(len(slab))):
        multiple = max(1, max_elements // prod(held))
        cell[axis] *= multiple
        held[axis] = min(len(slab[axis]), held[axis] * multiple)
    for piece in pieces(slab, tuple(cell)):
        yield (
            tuple(span[within] for span, within in zip(slab, piece.in_slab, strict=True)),
            values[piece.in_slab],
        )
