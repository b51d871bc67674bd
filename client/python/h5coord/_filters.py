"""Runs chunks through the filters that this process's h5py has, in a file that exists only in memory.

A filter sees nothing but a chunk's bytes and its stored parameters, so that file's dataset is one chunk of bytes.
libhdf5 would finish the parameters again for it. So it is created with filter ids that nobody has, which are then
replaced in the file's image: libhdf5 finishes nothing when it opens a dataset.
"""

import contextlib
import struct
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t, h5z

from ._dtypes import Dtype
from ._errors import failure
from ._h5py_lock import uses_h5py
from ._link import Buffer

#: By h5py's names, the bits in szip's first parameter.
SZIP_CODINGS = {"ec": 4, "nn": 32}
ZFP = 32013
#: The ids that the engine has too: libhdf5's own, bzip2, LZF, Blosc, LZ4, Bitshuffle, ZFP, Zstandard and Blosc2.
IN_ENGINE = frozenset((1, 2, 3, 4, 5, 6, 307, 32000, 32001, 32004, 32008, ZFP, 32015, 32026))

_BOTH_WAYS = h5z.FILTER_CONFIG_ENCODE_ENABLED | h5z.FILTER_CONFIG_DECODE_ENABLED
#: The last of the ids that The HDF Group leaves for tests.
_STAND_IN = 511
#: In a pipeline message of version 1: a filter's id, the length of its name, its flags and its count of parameters.
_FILTER_ENTRY = struct.Struct("<4H")
#: A file in memory keeps the size of its largest chunk, so only a few are kept, and no large one.
_IDLE_CODECS = 8
_IDLE_CHUNK_BYTES = 32 << 20


class Filter(NamedTuple):
    id: int
    name: str
    parameters: Sequence[int]


class StoredChunk(NamedTuple):
    #: Bit n says that the nth filter was not applied.
    filter_mask: int
    data: Buffer


@uses_h5py
def is_available(filter_id: int) -> bool:
    """It can change, as when hdf5plugin is imported."""
    return bool(h5z.filter_avail(filter_id)) and h5z.get_filter_info(filter_id) & _BOTH_WAYS == _BOTH_WAYS


def can_run(filters: Sequence[Filter]) -> bool:
    """libhdf5's scale-offset filter mangles NaN and integers that need more bits, and the engine's does not."""
    return all(entry.id != h5z.FILTER_SCALEOFFSET and is_available(entry.id) for entry in filters)


def _file_in_memory(image: bytes | None = None) -> Any:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fapl_core(backing_store=False)
    # Object headers of the earliest format have no checksum.
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)
    access.set_cache(0, 0, 0, 0)
    name = f"h5coord filters {uuid.uuid4()}".encode()
    if image is None:
        return h5f.create(name, fapl=access)
    access.set_file_image(image)
    return h5f.open(name, h5f.ACC_RDWR, access)


@uses_h5py
def finish_parameters(filter_id: int, given: Sequence[int], dtype: Dtype, chunks: Sequence[int]) -> list[int]:
    """What the filter's own plugin stores for a new dataset."""
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk(tuple(chunks))
    try:
        creation.set_filter(filter_id, h5z.FLAG_OPTIONAL, tuple(given))
        kind, space = h5t.py_create(dtype, logical=True), h5s.create_simple(tuple(chunks))
        with h5py.File(_file_in_memory()) as file:
            return list(
                h5d.create(file.id, b"chunk", kind, space, creation).get_create_plist().get_filter(0)[2]
            )
    except (ValueError, OverflowError, OSError, RuntimeError) as error:
        message = (
            f"The filter {filter_id} refuses the parameters {tuple(given)} for chunks {chunks} of {dtype}"
        )
        raise failure("INVALID_ARGUMENT", f"{message}: {error}") from None


def _open_codec(filters: Sequence[Filter], size: int) -> Any:
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((size,))
    for index, entry in enumerate(filters):
        creation.set_filter(_STAND_IN - index, h5z.FLAG_OPTIONAL, tuple(entry.parameters))
    with h5py.File(_file_in_memory()) as file:
        h5d.create(file.id, b"chunk", h5t.NATIVE_UINT8, h5s.create_simple((size,), (size,)), creation)
        file.flush()
        image = bytearray(file.id.get_file_image())
    at = 0
    for index, entry in enumerate(filters):
        at = image.index(
            _FILTER_ENTRY.pack(_STAND_IN - index, 0, h5z.FLAG_OPTIONAL, len(entry.parameters)), at
        )
        struct.pack_into("<H", image, at, entry.id)
        at += _FILTER_ENTRY.size + 4 * len(entry.parameters)
    return h5d.open(_file_in_memory(bytes(image)), b"chunk")


_idle: dict[object, Any] = {}


@contextlib.contextmanager
def _codec(filters: Sequence[Filter], size: int) -> Iterator[Any]:
    """A dataset of one chunk that is not stored. Nobody else has it meanwhile, so threads need no lock."""
    key = size, *((entry.id, *entry.parameters) for entry in filters)
    dataset = _idle.pop(key, None) or _open_codec(filters, size)
    yield dataset
    # libhdf5 would keep the filter mask of a chunk that it replaces by one of the same size.
    dataset.set_extent((0,))
    dataset.set_extent((size,))
    if size <= _IDLE_CHUNK_BYTES:
        _idle[key] = dataset
        for oldest in list(_idle)[:-_IDLE_CODECS]:
            _idle.pop(oldest, None)


@uses_h5py
def encode(data: Buffer, filters: Sequence[Filter]) -> StoredChunk:
    """As in libhdf5, a filter that cannot shrink the chunk may be skipped."""
    if not filters:
        return StoredChunk(0, data)
    with _codec(filters, len(data)) as dataset:
        dataset.write(h5s.ALL, h5s.ALL, np.frombuffer(data, np.uint8), h5t.NATIVE_UINT8)
        return StoredChunk(*dataset.read_direct_chunk((0,)))


@uses_h5py
def decode(data: Buffer, filters: Sequence[Filter], skipped: int, size: int) -> Buffer:
    """Bit n of `skipped` says that the nth filter was not applied to this chunk."""
    applied = [entry for index, entry in enumerate(filters) if not skipped >> index & 1]
    if not applied:
        if len(data) < size:
            raise failure("CORRUPT", f"A chunk holds {len(data)} bytes where {size} are due")
        return memoryview(data)[:size]
    chunk = np.empty(size, np.uint8)
    with _codec(applied, size) as dataset:
        dataset.write_direct_chunk((0,), data)
        try:
            dataset.read(h5s.ALL, h5s.ALL, chunk, h5t.NATIVE_UINT8)
        except OSError as error:
            names = ", ".join(entry.name or str(entry.id) for entry in applied)
            raise failure("CORRUPT", f"A chunk cannot be decoded by its filters ({names}): {error}") from None
    return chunk.data
