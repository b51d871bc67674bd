"""The chunk filters that need only NumPy and zlib. The service runs all others."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._errors import failure
from ._link import Buffer

KNOWN = ("gzip", "shuffle", "fletcher32")
#: By h5py's names, the bits in szip's first parameter.
SZIP_CODINGS = {"ec": 4, "nn": 32}
_MODULUS = 65535
#: Weighted sums over this many words fit 64 bits.
_BLOCK_WORDS = 1 << 20


class Filter(NamedTuple):
    id: int
    name: str
    parameters: Sequence[int]


def _shuffle(data: Buffer, size: int, *, undo: bool) -> Buffer:
    source = np.frombuffer(data, np.uint8)
    result = np.empty_like(source)
    count = len(source) // size
    end = count * size
    planes, elements = (source, result) if undo else (result, source)
    for byte in range(size):
        plane, column = planes[byte * count : (byte + 1) * count], elements[byte:end:size]
        np.copyto(*((column, plane) if undo else (plane, column)))
    result[end:] = source[end:]
    return result.data


def _fletcher32(data: Buffer) -> bytes:
    words = np.frombuffer(bytes(data) + b"\0" if len(data) % 2 else data, ">u2")
    first = second = 0
    for start in range(0, len(words), _BLOCK_WORDS):
        sums = words[start : start + _BLOCK_WORDS].cumsum(dtype=np.uint64)
        second += first * len(sums) + int(sums.sum())
        first += int(sums[-1])
    # In ones' complement, a sum is 0 only for data that is all zero.
    low, high = ((total - 1) % _MODULUS + 1 if total else 0 for total in (first, second))
    return (high << 16 | low).to_bytes(4, "little")


def encode(data: Buffer, filters: Sequence[Filter]) -> Buffer:
    for _, name, parameters in filters:
        if name == "gzip":
            data = zlib.compress(data, parameters[0])
        elif name == "shuffle":
            data = _shuffle(data, parameters[0], undo=False)
        else:
            data = b"".join((data, _fletcher32(data)))
    return data


def decode(data: Buffer, filters: Sequence[Filter], skipped: int, size: int) -> Buffer:
    """Bit n of `skipped` says that the nth filter was not applied to this chunk."""
    for index, (_, name, parameters) in reversed(list(enumerate(filters))):
        if skipped >> index & 1:
            continue
        if name == "gzip":
            inflater = zlib.decompressobj()
            try:
                data = inflater.decompress(data, size + size // 8 + 1024)
            except zlib.error as error:
                raise failure("CORRUPT", f"A chunk cannot be inflated: {error}") from None
            if not inflater.eof:
                raise failure("CORRUPT", "A chunk's deflate stream does not end where it should")
        elif name == "shuffle":
            data = _shuffle(data, parameters[0], undo=True)
        else:
            data, stored = memoryview(data)[:-4], bytes(data[-4:])
            # Before release 1.6.3, libhdf5 stored each half with its bytes swapped.
            if _fletcher32(data) not in (stored, stored[1::-1] + stored[:1:-1]):
                raise failure("CORRUPT", "A chunk's checksum is wrong")
    if len(data) < size:
        raise failure("CORRUPT", f"A chunk holds {len(data)} bytes where {size} are due")
    return memoryview(data)[:size]
