"""What one thread has seen of a dataset's shape, and done to it.

h5py appends by `n = len(d); d.resize(n + 1); d[n] = v`. With several writers those three calls race. So `resize`
names the shape that it expects, cuts only the thread's own rows, and is followed by writes that must keep clear of
the rows of others.
"""

from math import prod
from typing import NamedTuple

from ._errors import failure
from ._selection import Shape, Slab

#: A dataset's address and signature. The address alone passes to other datasets once it is deleted.
HistoryKey = tuple[int, int | None]

ADVICE = "To add rows, use append(rows). To make room for rows that are yours, use grow(size)."


class Room(NamedTuple):
    """What a resize has added, while that is not all written."""

    #: From here up to `before` lie rows that others had added unseen. So do those from `after` on.
    known: Shape
    before: Shape
    after: Shape
    unwritten: int
    is_fresh: bool


class ShapeHistory(NamedTuple):
    #: The shape that the program was told last, with its own changes since.
    expected: Shape | None = None
    #: The first that it was told since its last resize, on which it may still be counting.
    first_told: Shape | None = None
    #: From the one shape to the other, only this thread has added.
    own: tuple[Shape, Shape] | None = None
    room: Room | None = None

    @staticmethod
    def of_new(shape: Shape) -> "ShapeHistory":
        return ShapeHistory(own=((0,) * len(shape), shape))

    def told(self, shape: Shape) -> "ShapeHistory":
        return self._replace(expected=shape, first_told=self.first_told or shape)

    def grown(self, before: Shape, after: Shape) -> "ShapeHistory":
        """After `append` or `grow`."""
        expected = self.expected and tuple(
            e + a - b for e, a, b in zip(self.expected, after, before, strict=True)
        )
        return ShapeHistory(expected, None, self._own_after(before, after))

    def resized(self, before: Shape, after: Shape, seen: Shape) -> "ShapeHistory":
        """`seen` is the shape that the handle had met, which counts if the program has asked for none."""
        known = self.first_told or self.expected or seen
        room = Room(known, before, after, prod(after) - prod(map(min, before, after)), is_fresh=True)
        return ShapeHistory(self.expected and after, None, self._own_after(before, after), room)

    def written(self, name: str, bounds: Slab, count: int) -> "ShapeHistory":
        """After a write of `count` elements. Fails if their bounds meet another writer's rows."""
        room = self.room
        assert room
        unwritten = room.unwritten - count
        for span, known, before, after in zip(bounds, room.known, room.before, room.after, strict=True):
            meets = span[-1] >= after or (max(span[0], known) <= min(span[-1], before - 1))
            if meets and (room.is_fresh or span[-1] >= after - 1):
                message = f"Another writer has added rows to {name} too, and this write would replace them."
                raise failure("SHAPE_CHANGED", f"{message} {ADVICE}")
        return self._replace(
            room=room._replace(unwritten=unwritten, is_fresh=False) if unwritten > 0 else None
        )

    def _own_after(self, before: Shape, after: Shape) -> tuple[Shape, Shape]:
        start = self.own[0] if self.own and self.own[1] == before else before
        return tuple(map(min, start, after)), after
