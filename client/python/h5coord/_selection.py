"""NumPy indices as slabs, which are one `range` for each axis, and slabs as pieces of chunks."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import failure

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


def _runs(indices: Array, breaks: Any = False) -> list[tuple[int, int]]:
    """The places in `indices` of each run of consecutive numbers."""
    starts = np.flatnonzero((np.diff(indices) != 1) | breaks) + 1
    return list(pairwise([0, *starts.tolist(), len(indices)])) if len(indices) else []


def _is_mask(entries: Sequence[Any], rank: int) -> bool:
    first = entries[0] if len(entries) == 1 else None
    return isinstance(first, np.ndarray) and first.dtype == bool and first.ndim == rank > 1


def per_axis(entries: Sequence[Any], rank: int) -> list[Any]:
    """One entry for each axis, or one mask for all."""
    if _is_mask(entries, rank):
        return list(entries)
    ellipses = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    given = len(entries) - len(ellipses)
    if len(ellipses) > 1:
        raise failure("INVALID_ARGUMENT", "An index may have only one ellipsis")
    if any(entry is None for entry in entries):
        raise failure("TYPE_MISMATCH", "A dataset cannot be indexed with None. Add the axis to the result.")
    if given > rank:
        raise failure("INVALID_ARGUMENT", f"{given} indices are too many for {rank} axes")
    at = ellipses[0] if ellipses else given
    return [*entries[:at], *[slice(None)] * (rank - given), *entries[at + 1 :]]


def is_anchored(entry: Any, length: int) -> bool:
    """Whether the entry selects the same on any longer axis."""
    ends = (entry.start or 0, entry.stop) if isinstance(entry, slice) else (entry, entry)
    limit = length if isinstance(entry, slice) else length - 1
    return all(isinstance(end, int | np.integer) and 0 <= end <= limit for end in ends)


def _index_list(entry: Any, length: int) -> Array:
    indices = np.asarray(entry)
    if indices.ndim != 1 or (indices.dtype.kind not in "biu" and indices.size > 0):
        kinds = "an integer, a slice, or one row of integers or booleans"
        raise failure("TYPE_MISMATCH", f"An axis is indexed by {kinds}, not {entry!r}")
    if indices.dtype == bool:
        if len(indices) != length:
            raise failure("SHAPE_MISMATCH", f"{len(indices)} booleans cannot select from {length} elements")
        return np.flatnonzero(indices)
    if indices.size > 0 and not -length <= int(indices.min()) <= int(indices.max()) < length:
        raise failure("OUT_OF_BOUNDS", f"An index in the list is outside an axis of length {length}")
    indices = indices.astype(np.int64) % max(length, 1)
    if (np.diff(indices) <= 0).any():
        raise failure("TYPE_MISMATCH", "A list of indices must be in increasing order")
    return indices


class Selection:
    """What the entries of `per_axis` select from a dataset of this extent."""

    def __init__(self, entries: Sequence[Any], extent: Shape) -> None:
        self._extent = extent
        self._spans: list[range] = []
        self._listed: tuple[int, Array] | None = None
        self._points: Array | None = None
        self.shape: Shape = ()
        if _is_mask(entries, len(extent)):
            if entries[0].shape != extent:
                raise failure("SHAPE_MISMATCH", f"A mask of shape {entries[0].shape} does not fit {extent}")
            self._points = np.flatnonzero(entries[0])
            self.shape = self._points.shape
            return
        for entry, length in zip(entries, extent, strict=True):
            self._add(entry, length)

    def _add(self, entry: Any, length: int) -> None:
        if isinstance(entry, slice):
            span = range(length)[entry]
            if span.step < 1:
                raise failure("INVALID_ARGUMENT", f"A slice's step is 1 or more, not {span.step}")
        elif hasattr(entry, "__index__") and np.ndim(entry) == 0:
            index = operator.index(entry)
            if not -length <= index < length:
                raise failure("OUT_OF_BOUNDS", f"Index {index} is outside an axis of length {length}")
            self._spans.append(range(index % length, index % length + 1))
            return
        else:
            indices = _index_list(entry, length)
            if self._listed:
                raise failure("TYPE_MISMATCH", "Only one axis may be indexed by a list")
            self._listed = (len(self._spans), indices)
            span = range(len(indices))
        self._spans.append(span if len(span) > 1 else range(span.start, span.start + len(span)))
        self.shape += (len(span),)

    def blocks(self, values: Array) -> list[Block]:
        """Cuts up values of the selection's shape. The blocks of a contiguous array are views of it."""
        inner = values.shape[len(self.shape) :]
        if prod(self.shape) == 0:
            return []
        if self._points is not None:
            return list(self._point_blocks(self._points, values, inner))
        slab = tuple(self._spans)
        values = values.reshape(counts(slab) + inner)
        if not self._listed:
            return [(slab, values)]
        axis, indices = self._listed
        return [
            (
                (*slab[:axis], range(int(indices[first]), int(indices[end - 1]) + 1), *slab[axis + 1 :]),
                values[(slice(None),) * axis + (slice(first, end),)],
            )
            for first, end in _runs(indices)
        ]

    def _point_blocks(self, points: Array, values: Array, inner: Shape) -> Iterator[Block]:
        for first, end in _runs(points, points[1:] % self._extent[-1] == 0):
            *outer, last = map(int, np.unravel_index(points[first], self._extent))
            slab = (*(range(index, index + 1) for index in outer), range(last, last + end - first))
            yield slab, values[first:end].reshape(counts(slab) + inner)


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
