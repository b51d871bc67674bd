"""What NumPy's indices select from a dataset."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import failure
from ._h5py_names import MultiBlockSlice
from ._selection import Block, Shape, Slab, counts


def _runs(indices: Array, breaks: Any = False) -> list[tuple[range, slice]]:
    """Each run of consecutive numbers, and its place in `indices`."""
    starts = np.flatnonzero((np.diff(indices) != 1) | breaks) + 1
    return [
        (range(int(indices[first]), int(indices[end - 1]) + 1), slice(first, end))
        for first, end in pairwise([0, *starts.tolist(), len(indices)])
    ]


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
        raise failure(
            "TYPE_MISMATCH",
            "A dataset cannot be indexed with None, or np.newaxis. Add the axis to the result.",
        )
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


def _blocks_along(entry: MultiBlockSlice, length: int) -> range | Array:
    start, stride, count, block = entry.indices(length)
    if block == stride or count == 1:
        return range(start, start + count * block)
    firsts = range(start, start + (count - 1) * stride + 1, stride)
    return (
        firsts
        if block == 1
        else np.add.outer(np.arange(start, firsts.stop, stride), np.arange(block)).ravel()
    )


def _along(entry: Any, length: int) -> range | Array:
    if isinstance(entry, MultiBlockSlice):
        return _blocks_along(entry, length)
    if isinstance(entry, slice):
        span = range(length)[entry]
        if span.step < 1:
            raise failure("INVALID_ARGUMENT", f"A slice's step is 1 or more, not {span.step}")
        return span if len(span) > 1 else range(span.start, span.start + len(span))
    if not _is_index(entry):
        return _index_list(entry, length)
    index = operator.index(entry)
    if not -length <= index < length:
        raise failure("OUT_OF_BOUNDS", f"Index {index} is outside an axis of length {length}")
    return range(index % length, index % length + 1)


def _is_index(entry: Any) -> bool:
    return hasattr(entry, "__index__") and np.ndim(entry) == 0


class Selection(NamedTuple):
    """Elements of a dataset: some indices along each axis, or else points."""

    axes: Sequence[range | Array]
    #: One row of indices for each.
    points: Array | None
    #: That of the values, in which an axis that one integer selects is dropped.
    shape: Shape

    @staticmethod
    def of(entries: Sequence[Any], extent: Shape) -> "Selection":
        """What the entries of `per_axis` select from a dataset of this extent."""
        if _is_mask(entries, len(extent)):
            if entries[0].shape != extent:
                raise failure("SHAPE_MISMATCH", f"A mask of shape {entries[0].shape} does not fit {extent}")
            return Selection.of_points(np.argwhere(entries[0]))
        axes = [_along(entry, length) for entry, length in zip(entries, extent, strict=True)]
        if sum(not (isinstance(entry, slice | MultiBlockSlice) or _is_index(entry)) for entry in entries) > 1:
            raise failure("TYPE_MISMATCH", "Only one axis may be indexed by a list")
        shape = tuple(len(axis) for axis, entry in zip(axes, entries, strict=True) if not _is_index(entry))
        return Selection(axes, None, shape)

    @staticmethod
    def of_axes(axes: Sequence[range | Array]) -> "Selection":
        return Selection(axes, None, tuple(map(len, axes)))

    @staticmethod
    def of_points(points: Array) -> "Selection":
        return Selection((), points, (len(points),))

    @property
    def counts(self) -> Shape:
        """The shape with no axis dropped."""
        return self.shape if self.points is not None else tuple(map(len, self.axes))

    @property
    def lists(self) -> list[Array]:
        """All indices that have to be spelled out. A slab has none."""
        return (
            [self.points]
            if self.points is not None
            else [axis for axis in self.axes if not isinstance(axis, range)]
        )

    @property
    def bounds(self) -> Slab:
        """The smallest slab that holds it, if it is not empty."""
        axes = self.axes if self.points is None else self.points.T
        return tuple(
            axis if isinstance(axis, range) else range(int(axis.min()), int(axis.max()) + 1) for axis in axes
        )

    def part(self, axis: int, cut: slice) -> "Selection":
        """`axis` counts as in `counts`."""
        if self.points is not None:
            return Selection.of_points(self.points[cut])
        return Selection.of_axes([*self.axes[:axis], self.axes[axis][cut], *self.axes[axis + 1 :]])

    def blocks(self, values: Array) -> list[Block]:
        """Cuts up values of the selection's shape. The blocks of a contiguous array are views of it."""
        inner = values.shape[len(self.shape) :]
        if prod(self.shape) == 0:
            return []
        if self.points is not None:
            return list(_point_blocks(self.points, values, inner))
        values = values.reshape(self.counts + inner)
        if len(slab := tuple(axis for axis in self.axes if isinstance(axis, range))) == len(self.axes):
            return [(slab, values)]
        runs = [[(axis, slice(None))] if isinstance(axis, range) else _runs(axis) for axis in self.axes]
        return [
            (tuple(span for span, _ in each), values[tuple(cut for _, cut in each)])
            for each in product(*runs)
        ]


def _point_blocks(points: Array, values: Array, inner: Shape) -> Iterator[Block]:
    for span, cut in _runs(points[:, -1], np.diff(points[:, :-1], axis=0).any(axis=1)):
        slab = (*(range(index, index + 1) for index in points[cut.start, :-1].tolist()), span)
        yield slab, values[cut].reshape(counts(slab) + inner)
