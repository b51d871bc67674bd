"""Users' values to arrays of a dtype, and arrays to the bytes of messages and back.

Elements with no object in them travel as NumPy holds them. Others travel by columns: each field in turn, and
for strings, sequences and references all the lengths (32 bits, little-endian) and then all the contents.
"""

import reprlib
from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from ._dtypes import Array, Dtype, with_opaque_times
from ._errors import failure
from ._h5py_names import check_opaque_dtype, check_string_dtype, check_vlen_dtype, string_dtype
from ._link import Buffer
from ._references import Reference, RegionReference, check_ref_dtype, ref_dtype, regionref_dtype, unpack
from ._times import advice_for_numbers, kind_of_times, to_times

_LENGTHS = np.dtype("<u4")
_PLAIN = frozenset((bool, int, float, complex))


def infer(data: Any) -> tuple[Array, Dtype]:
    """Data that came with no dtype, and the one that h5py gives it. Dates and durations get its opaque one."""
    array = np.asarray(data)
    dtype = array.dtype
    native = not isinstance(data, np.ndarray | np.generic)
    if dtype.kind == "T" or (dtype.kind == "U" and native):
        return np.array(data, object), string_dtype()
    if dtype.kind == "S" and native and not _holds_numpy(data):
        return np.array(data, object), string_dtype("ascii")
    if dtype.kind == "O" and not dtype.metadata:
        kinds = set(map(type, array.flat))
        if kinds in ({str}, {bytes}):
            return array, string_dtype("utf-8" if kinds == {str} else "ascii")
        if kinds in ({Reference}, {RegionReference}):
            return array, ref_dtype if kinds == {Reference} else regionref_dtype
        if kind := kind_of_times(array):
            array = to_times(array, kind)
    return array, with_opaque_times(array.dtype)


def _holds_numpy(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_numpy, data))
    return isinstance(data, np.ndarray | np.generic)


def _mismatch(source: Dtype, dtype: Dtype) -> Exception:
    message = f"Values of the dtype {source} cannot be stored as {dtype}"
    if source.kind in "mM" and dtype.kind in "iuf":
        message += "." + advice_for_numbers(source.kind)
    return failure("TYPE_MISMATCH", message)


def _is_bytes(data: Any) -> bool:
    if isinstance(data, memoryview):
        return data.format in "Bc" and not isinstance(data.obj, np.ndarray)
    return isinstance(data, bytes | bytearray)


def _numbers(data: Any, dtype: Dtype) -> Array:
    if isinstance(data, list | tuple):
        # NumPy would wrap the values of arrays in a list, and read bytes as digits.
        plain = _PLAIN.issuperset(map(type, data))
        return np.asarray(data if plain else [_numbers(item, dtype) for item in data], dtype)
    if _is_bytes(data) and (dtype.itemsize > 1 or isinstance(data, bytes)):
        raise failure(
            "TYPE_MISMATCH",
            f"Bytes are ambiguous for the dtype {dtype}. If they are the bytes of such values, pass "
            f'np.frombuffer(data, "{dtype.str}"). If each byte is a value, pass np.frombuffer(data, "u1").',
        )
    array = np.asarray(data)
    native = not isinstance(data, np.ndarray | np.generic)
    if array.dtype.kind == "O" and (kind := kind_of_times(array)):
        raise _mismatch(to_times(array, kind).dtype, dtype)
    if native and (array.ndim == 0 or array.dtype.kind == "O"):
        return np.asarray(data, dtype)
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise _mismatch(array.dtype, dtype)
    if dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        for value in (array.min().item(), array.max().item()):
            if not limits.min - 1 < value < limits.max + 1:
                raise failure("VALUE_OUT_OF_RANGE", f"{value} does not fit the dtype {dtype}")
    return array.astype(dtype, copy=False)


def _text(value: Any, encoding: str) -> bytes:
    if isinstance(value, str):
        return value.encode(encoding, "surrogateescape")
    if not isinstance(value, bytes):
        raise failure("TYPE_MISMATCH", f"A string is str or bytes, not {type(value).__name__}")
    return bytes(value)


def _objects(values: list[Any], shape: tuple[int, ...]) -> Array:
    return np.fromiter(values, object, len(values)).reshape(shape)


def _sequences(data: Any, base: Dtype) -> Array:
    try:
        array = np.asarray(data)
    except ValueError:
        array = _objects(list(data), (-1,))
    if array.dtype.kind == "O":
        return _objects([cast(item, base).reshape(-1, *base.shape) for item in array.flat], array.shape)
    array = np.atleast_1d(cast(data, base))
    return _objects(list(array.reshape(prod(array.shape[:-1]), array.shape[-1])), array.shape[:-1])


def _references(data: Any, kind: type[Reference]) -> Array:
    array = np.asarray(data, object)
    items = [kind() if item is None else item for item in array.flat]
    for item in items:
        if not isinstance(item, Reference):
            raise failure("TYPE_MISMATCH", f"A reference is an object's ref or regionref, not {item!r}")
    return _objects(items, array.shape)


def _opaque(data: Any, dtype: Dtype) -> Array:
    """NumPy would cut a time down to a coarser unit, and take a number for a count of any."""
    given = np.asarray(data)
    is_spelled = dtype.kind in "mM" and given.dtype.kind in "OU"
    given = to_times(given, dtype.kind) if is_spelled else given
    if given.size == 0:
        return np.empty(given.shape, dtype)
    if given.dtype.kind != dtype.kind:
        raise _mismatch(given.dtype, dtype)
    array = given.astype(dtype)
    if array.astype(given.dtype).tobytes() != given.tobytes():
        raise failure(
            "VALUE_OUT_OF_RANGE", f"Not all values of the dtype {given.dtype} fit the dtype {dtype}"
        )
    return array


def _no_record(value: Any, dtype: Dtype) -> Exception:
    """NumPy would store a lone value in every field, and so make a record of each entry of a list."""
    return failure(
        "TYPE_MISMATCH",
        f"{reprlib.repr(value)} is no record of the fields {dtype.names}. Write one record as a tuple with a value "
        "for each field, and several as a list of tuples.",
    )


@lru_cache
def _has_times(dtype: Dtype) -> bool:
    return any(dtype[name].base.kind in "mM" for name in dtype.names or ())


def _as_tuples(data: Any, dtype: Dtype) -> Any:
    """Leaves nothing to NumPy that it would spread over the fields, match by position or wrap."""
    names = dtype.names or ()
    if isinstance(data, list):
        return [_as_tuples(item, dtype) for item in data]
    if hasattr(data, "__array__") and np.asarray(data).dtype.names:
        return _records(np.asarray(data), dtype)
    if len(names) == 1 and not isinstance(data, tuple):
        data = (data,)
    if not isinstance(data, tuple) or len(data) != len(names):
        raise _no_record(data, dtype)
    if _PLAIN.issuperset(map(type, data)) and not _has_times(dtype):
        return data
    return tuple(
        cast(value, dtype[name]) if dtype[name].base.names or dtype[name].base.kind in "biufcmM" else value
        for name, value in zip(names, data, strict=True)
    )


def _records(data: Any, dtype: Dtype) -> Array:
    if hasattr(data, "__array__"):
        array = np.asarray(data)
    else:
        # As in NumPy, a lone number is for every field.
        array = np.array(data if type(data) in _PLAIN else _as_tuples(data, dtype), dtype)
    if set(array.dtype.names or ()) != set(dtype.names or ()):
        raise _mismatch(array.dtype, dtype)
    result = np.zeros(array.shape, dtype)
    for name in dtype.names or ():
        result[name] = cast(array[name], dtype[name])
    return result


def cast(data: Any, dtype: Dtype) -> Array:
    """As in NumPy, the axes of an array dtype are the result's last ones."""
    base = dtype.base
    if type(data) is np.ndarray and data.dtype == base and not base.hasobject:
        return data
    if base.names:
        return _records(data, base)
    if check_opaque_dtype(base) or base.kind in "mM":
        return _opaque(data, base)
    if base.kind in "biufc":
        return _numbers(data, base)
    if text := check_string_dtype(base):
        if text.length and isinstance(data, np.ndarray) and data.dtype.kind not in "OUT":
            if data.dtype.kind != "S":
                raise _mismatch(data.dtype, base)
            return data.astype(base)
        array = np.asarray(data, object)
        strings = [_text(item, text.encoding) for item in array.flat]
        if text.length:
            return np.array(strings, base).reshape(array.shape)
        if any(b"\0" in string for string in strings):
            raise failure("INVALID_ARGUMENT", "A string of variable length cannot hold a NUL")
        return _objects(strings, array.shape)
    if kind := check_ref_dtype(base):
        return _references(data, kind)
    if (inner := check_vlen_dtype(base)) is not None:
        return _sequences(data, np.dtype(inner))
    array = np.asarray(data)
    if base.kind != "V" or array.dtype.kind not in "SV" or array.itemsize != base.itemsize:
        raise _mismatch(array.dtype, base)
    return array.view(base)


def assert_rows_are_clear(rows: Any, dtype: Dtype) -> None:
    """Refuses what `append` could take for two different numbers of rows, or spread over a record's fields."""
    if len(dtype.names or ()) > 1 and type(rows) in _PLAIN:
        raise _no_record(rows, dtype)
    sequences = check_vlen_dtype(dtype) is not None and not check_string_dtype(dtype)
    if sequences and isinstance(rows, list | tuple) and not rows:
        raise failure(
            "SHAPE_MISMATCH",
            "[] is ambiguous for a dataset of sequences. Append [[]] for one empty sequence, "
            "and skip the call for none.",
        )


def element_shape(array: Array, dtype: Dtype) -> tuple[int, ...]:
    """The array's shape, less the axes of an array dtype."""
    rank = array.ndim - len(dtype.shape)
    if rank < 0 or array.shape[rank:] != dtype.shape:
        raise failure("SHAPE_MISMATCH", f"Data of shape {array.shape} does not end in the axes of {dtype}")
    return tuple(array.shape[:rank])


def bytes_of(array: Array) -> memoryview:
    """A view, where the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def encode(array: Array, dtype: Dtype) -> list[Buffer]:
    """`array` comes from `cast`."""
    base = dtype.base
    if not base.hasobject:
        return [bytes_of(array)]
    if base.names:
        return [part for name in base.names for part in encode(array[name], base[name])]
    is_reference = check_ref_dtype(base) is not None
    items: list[Any] = list(map(bytes, array.flat) if is_reference else array.flat)
    lengths = np.fromiter(map(len, items), _LENGTHS, len(items)).tobytes()
    if is_reference or check_string_dtype(base):
        return [lengths, b"".join(items)]
    inner = np.dtype(check_vlen_dtype(base))
    return [lengths, *encode(np.concatenate(items, dtype=inner.base), inner)] if items else []


class Decoder:
    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def take(self, shape: tuple[int, ...], dtype: Dtype) -> Array:
        """The result may be a view of the message, which cannot be written to."""
        shape, base = shape + dtype.shape, dtype.base
        if not base.hasobject:
            return np.frombuffer(self._bytes(prod(shape) * base.itemsize), base).reshape(shape)
        if base.names:
            records = np.zeros(shape, base)
            for name in base.names:
                records[name] = self.take(shape, base[name])
            return records
        ends = [0, *accumulate(self.take((prod(shape),), _LENGTHS).tolist())]
        if (kind := check_ref_dtype(base)) or check_string_dtype(base):
            text = bytes(self._bytes(ends[-1]))
            parts = [text[start:end] for start, end in pairwise(ends)]
            return _objects([unpack(part, kind) for part in parts] if kind else parts, shape).view(base)
        items = self.take((ends[-1],), np.dtype(check_vlen_dtype(base)))
        return _objects([items[start:end].copy() for start, end in pairwise(ends)], shape).view(base)

    def _bytes(self, count: int) -> memoryview:
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken
