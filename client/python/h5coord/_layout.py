"""What never changes in a dataset's life, apart from provisional chunks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ._dtypes import Dtype, from_wire
from ._filters import IN_ENGINE, Filter, can_run
from ._link import Message
from ._selection import Shape

#: More values than this go between the process and the file, and fewer travel in messages.
DIRECT_ABOVE = 64 << 10
#: The bytes of values, and the slabs or chunks, in one message.
MESSAGE_BYTES = 8 << 20
MESSAGE_PARTS = 1024
#: What an element that holds strings or sequences is taken to weigh.
_OBJECT_BYTES = 1024


def shape_of(numbers: Iterable[Any]) -> Shape:
    """Numbers from 2**32 up arrive as floats."""
    return tuple(map(int, numbers))


@dataclass(frozen=True)
class Layout:
    dtype: Dtype
    maxshape: tuple[int | None, ...]
    chunks: Shape | None
    filters: tuple[Filter, ...]
    #: Whether a process that has the filters can make and read the stored bytes.
    plain: bool
    #: Whether it is only what the creator knows, without the chunks and filters. It serves for values in messages.
    is_draft: bool = False
    #: Whether a write may still change the chunk shape, so that no chunks can be cut ahead.
    provisional: bool = False
    is_virtual: bool = False

    @staticmethod
    def draft(dtype: Dtype, maxshape: tuple[int | None, ...]) -> "Layout":
        return Layout(dtype, maxshape, None, (), plain=False, is_draft=True)

    @staticmethod
    def from_wire(wire: Message) -> "Layout":
        return Layout(
            from_wire(wire["dtype"]),
            tuple(None if limit is None else int(limit) for limit in wire["maxShape"]),
            shape_of(wire["chunks"]) if wire["chunks"] else None,
            tuple(Filter(*entry) for entry in wire["filters"]),
            wire["plain"],
            provisional=wire["provisional"],
            is_virtual=wire.get("virtual", False),
        )

    @property
    def direct(self) -> bool:
        """Whether this process can make and read the stored bytes. A pickled copy may be in one with other filters."""
        return self.plain and can_run(self.filters)

    @cached_property
    def is_foreign(self) -> bool:
        """Whether it has a filter that the engine lacks."""
        return any(entry.id not in IN_ENGINE for entry in self.filters)

    @property
    def message_elements(self) -> int:
        return max(1, MESSAGE_BYTES // (self.dtype.itemsize + self.dtype.hasobject * _OBJECT_BYTES))
