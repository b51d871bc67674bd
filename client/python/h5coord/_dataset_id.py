"""The part of h5py's low-level interface that tells how a dataset is stored."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from h5py.h5d import StoreInfo

from ._errors import failure
from ._filters import StoredChunk
from ._link import Message
from ._selection import Shape
from ._stored_chunks import read_chunk, write_chunk

if TYPE_CHECKING:
    from ._dataset_properties import DatasetProperties

T = TypeVar("T")

_ALL_FILTERS = 2**32 - 1
_NOT_STORED = StoreInfo(None, 0, None, 0)


def _bytes_in(buffer: Any) -> memoryview:
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise failure("INVALID_ARGUMENT", "A chunk's bytes must lie together in memory, in C order")
    return np.frombuffer(view, np.uint8).data


class DatasetID:
    """A dataset's `id`: its chunks as the file holds them, past the filters.

    An `offset` is the index of a chunk's first element on each axis. Bit n of a filter mask says that the nth filter
    was not applied to the chunk.
    """

    def __init__(self, dataset: "DatasetProperties") -> None:
        self._dataset = dataset
        self._session = dataset._session
        self._place = dataset._place

    def flush(self) -> None:
        """As `Dataset.flush`."""
        self._dataset.flush()

    def refresh(self) -> None:
        """As `Dataset.refresh`."""
        self._dataset.refresh()

    def write_direct_chunk(self, offsets: Sequence[int], data: Any, filter_mask: int = 0) -> None:
        """Stores bytes that have passed the filters already, atomically. Only their length is checked.

        The chunk must start inside the present shape, so `grow` the dataset first.
        """
        if not 0 <= operator.index(filter_mask) <= _ALL_FILTERS:
            raise failure("VALUE_OUT_OF_RANGE", f"A filter mask has 32 bits, unlike {filter_mask}")
        chunk = StoredChunk(operator.index(filter_mask), _bytes_in(data))
        if not chunk.data:
            raise failure("INVALID_ARGUMENT", "A chunk has at least one byte")
        write_chunk(self._session, self._place, self._checked(offsets), chunk)

    def read_direct_chunk(self, offsets: Sequence[int], *, out: Any = None) -> tuple[int, Any]:
        """Gives the filter mask and the stored bytes: as `bytes`, or as a view of the buffer `out`."""
        into = None if out is None else _bytes_in(out)
        if into is not None and into.readonly:
            raise BufferError("out is read-only")
        chunk = read_chunk(self._session, self._place, offset := self._checked(offsets))
        if chunk is None:
            message = f"The chunk at {offset} of {self._place.path} has not been written"
            raise failure("NOT_FOUND", message, {"NOT_FOUND": RuntimeError})
        if into is None:
            return chunk.filter_mask, bytes(chunk.data)
        if len(into) < len(chunk.data):
            raise failure("INVALID_ARGUMENT", f"out has {len(into)} bytes, and the chunk {len(chunk.data)}")
        into[: len(chunk.data)] = chunk.data
        return chunk.filter_mask, into[: len(chunk.data)]

    def get_num_chunks(self) -> int:
        """The number of chunks that have been written."""
        return int(self._list(first=0, most=0)[0])

    def get_chunk_info(self, index: int) -> StoreInfo:
        """The `chunk_offset`, `filter_mask`, `byte_offset` and `size` of the nth chunk that is stored.

        The bytes are at `byte_offset` after a `flush()`, until the chunk is written again or the file is closed.
        """
        count, found = self._list(first=max(0, operator.index(index)), most=1)
        if not 0 <= index < count:
            message = f"{self._place.path} has {count} stored chunks, and so none with the index {index}"
            raise failure("OUT_OF_BOUNDS", message, {"OUT_OF_BOUNDS": RuntimeError})
        return found[0]

    def get_chunk_info_by_coord(self, chunk_offset: Sequence[int]) -> StoreInfo:
        """As `get_chunk_info`, for the chunk at that offset. One that was never written has the size 0."""
        return next(iter(self._list(first=0, offset=self._checked(chunk_offset))[1]), _NOT_STORED)

    def chunk_iter(self, func: Callable[[StoreInfo], T | None]) -> T | None:
        """Calls `func(info)` for each chunk that is stored now, until it gives something other than None."""

        def list_all() -> list[StoreInfo]:
            count, found = self._list(first=0)
            while len(found) < count:
                found += self._list(first=len(found))[1]
            return found

        results = map(func, self._session.transaction(list_all, writes=False))
        return next((result for result in results if result is not None), None)

    def get_storage_size(self) -> int:
        """The bytes that the values take in the file."""
        return int(self._session.view("storage", self._place, {})["size"])

    def get_offset(self) -> int | None:
        """Where the values of a contiguous dataset start in the file, or None for any other."""
        address = self._session.view("storage", self._place, {}).get("address")
        return None if address is None else int(address)

    def _checked(self, offsets: Sequence[int]) -> Shape:
        offset = tuple(map(operator.index, offsets))
        if len(offset) != self._dataset.ndim:
            message = f"The offset {offset} does not have the {self._dataset.ndim} axes of {self._place.path}"
            raise failure("SHAPE_MISMATCH", message)
        if min(offset, default=0) < 0:
            raise failure("VALUE_OUT_OF_RANGE", f"A chunk's offset cannot be negative, as in {offset}")
        return offset

    def _list(self, **args: Any) -> tuple[int, list[StoreInfo]]:
        answer: Message = self._session.view("listChunks", self._place, args)
        table = np.frombuffer(answer.get("bytes", b""), "<f8").astype(np.int64)
        rows = table.reshape(-1, self._dataset.ndim + 3).tolist()
        return int(answer["count"]), [StoreInfo(tuple(row[:-3]), *row[-3:]) for row in rows]
