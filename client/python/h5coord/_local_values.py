"""Values and dtypes that h5py has read, in the form that the engine gives them."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from h5py import h5r

from ._dtypes import Array, Dtype, to_wire
from ._h5py_names import check_vlen_dtype
from ._local_file import Declined, LocalFile, address_of
from ._references import Reference, check_ref_dtype

_WORD = 0xFFFFFFFF
_REFERENCE = struct.Struct("<IQ")
_LONG_COMPLEX_BYTES = 32


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _WORD


@lru_cache
def _tag_of(path: str) -> int:
    """Bob Jenkins's lookup3, with which the engine ties a reference to its file."""
    data = path.encode()
    words = [(0xDEADBEEF + len(data)) & _WORD] * 3
    for at, block in enumerate(struct.iter_unpack("<3I", data + bytes(-len(data) % 12))):
        for step, bits in enumerate((4, 6, 8, 16, 19, 4) if at else ()):
            a, b, c = step % 3, (step + 1) % 3, (step + 2) % 3
            words[a] = (words[a] - words[c]) & _WORD ^ _rotated(words[c], bits)
            words[c] = (words[c] + words[b]) & _WORD
        words = [(word + more) & _WORD for word, more in zip(words, block, strict=True)]
    for step, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        c, b = (step + 2) % 3, (step + 1) % 3
        words[c] = ((words[c] ^ words[b]) - _rotated(words[b], bits)) & _WORD
    return words[2]


def pack_reference(file: LocalFile, address: int) -> bytes:
    return _REFERENCE.pack(_tag_of(file.path), address)


def unpack_reference(file: LocalFile, packed: bytes) -> int:
    tag, address = _REFERENCE.unpack_from(packed)
    if tag != _tag_of(file.path):
        raise Declined("The reference belongs to another file")
    return int(address)


def _is_misread(dtype: Dtype) -> bool:
    """h5py does not swap the bytes of sequences, and takes complex numbers of quadruple precision for long doubles."""
    if dtype.names:
        return any(_is_misread(dtype[name].base) for name in dtype.names)
    if isinstance(base := check_vlen_dtype(dtype), np.dtype):
        return not base.isnative or _is_misread(base.base)
    return dtype.kind == "c" and dtype.itemsize >= _LONG_COMPLEX_BYTES


def wire_dtype(file: LocalFile, datatype: Any) -> Any:
    key = datatype.encode()
    if (wire := file.wire_dtypes.get(key)) is None:
        if _is_misread(datatype.dtype.base):
            raise Declined(f"h5py misreads {datatype.dtype}")
        wire = file.wire_dtypes[key] = to_wire(datatype.dtype)
    return wire


def _own_reference(file: LocalFile, reference: Any) -> Reference:
    if isinstance(reference, h5r.RegionReference):
        raise Declined("h5py does not tell how a region is stored")
    target = h5r.dereference(reference, file.root.id)
    return Reference(b"" if target is None else pack_reference(file, address_of(target)))


def own_values(file: LocalFile, values: Array, dtype: Dtype) -> Array:
    """With our references in place of h5py's, and records that hold objects packed."""
    dtype = dtype.base
    if not dtype.hasobject:
        return values.view(dtype)
    result = np.empty(values.shape, dtype)
    if dtype.names:
        for name in dtype.names:
            result[name] = own_values(file, values[name], dtype[name])
    elif check_ref_dtype(dtype):
        result.flat[:] = [_own_reference(file, item) for item in values.flat]
    elif isinstance(base := check_vlen_dtype(dtype), np.dtype) and base.hasobject:
        for index, item in enumerate(values.flat):
            result.flat[index] = own_values(file, item, base)
    else:
        result[...] = values
    return result
