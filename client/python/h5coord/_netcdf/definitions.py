"""What a new variable is to be in the file: its dtype, attributes, chunks and filters, from xarray's encoding."""

import re
from collections.abc import Collection, Mapping
from math import prod
from typing import Any, NamedTuple

import h5py
import numpy as np
import xarray as xr
from xarray.conventions import cf_encoder

from .._dtypes import Array, Dtype
from .._errors import failure
from .._h5py_names import string_dtype
from .model import HIDDEN
from .packing import in_resolution_of, kind_of

_NAME = re.compile(r"[\w\x80-\U0010ffff]([^/\x00-\x1f\x7f]*[^/\x00-\x20\x7f])?")
_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")
ENCODING_KEYS = frozenset(
    (
        *("dtype", "_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "_Encoding"),
        *("units", "calendar", "coordinates", "bounds", "grid_mapping", "char_dim_name"),
        *(
            "chunksizes",
            "contiguous",
            "shuffle",
            "fletcher32",
            "compression",
            "compression_opts",
            "complevel",
        ),
        *("szip_coding", "szip_pixels_per_block", "blosc_shuffle", *_COMPRESSORS),
        # These only describe where a variable came from.
        *("source", "original_shape", "preferred_chunks"),
    )
)
_BLOSC = 32001
_BLOSC_CODECS = {"blosc_lz": 0, "blosc_lz4": 1, "blosc_lz4hc": 2, "blosc_zlib": 4, "blosc_zstd": 5}
_USUAL_LEVEL = 4
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_LARGEST_CHUNK_BYTES = 8 << 20
#: What netCDF stores for values that were never written, where a variable has no `_FillValue`.
_DEFAULT_FILLS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


class Definition(NamedTuple):
    sizes: list[tuple[str, int]]
    dtype: Dtype
    attrs: dict[str, Any]
    #: For `create_dataset`.
    options: dict[str, Any]


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise failure("INVALID_ARGUMENT", f"netCDF does not allow the name {name!r}")
    return name


def _stored_attribute(name: str, value: Any) -> Any:
    """In the form that netCDF4 gives it in a file."""
    if checked_name(name) in HIDDEN:
        raise failure("INVALID_ARGUMENT", f"netCDF keeps the attribute name {name} for itself")
    array = np.atleast_1d(value)
    kind = kind_of(array) if array.size else array.dtype.kind
    if array.ndim > 1 or kind not in "iufUS" or value is None:
        message = f"The attribute {name} is text, a number or a list of either in netCDF, not {value!r}"
        raise failure("TYPE_MISMATCH", message)
    if kind in "iuf":
        dtype = _native(array.dtype)
        return array.astype(dtype) if array.size else h5py.Empty(dtype)
    texts = [item.encode() if isinstance(item, str) else item for item in array.tolist()]
    if len(texts) > 1 or (texts and kind == "U" and not texts[0].isascii()):
        return np.array(texts, string_dtype())
    return np.bytes_(texts[0]) if any(texts) else h5py.Empty("S1")


def stored_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {name: _stored_attribute(name, value) for name, value in attrs.items()}


def _native(dtype: Dtype) -> Dtype:
    return np.dtype("f4") if dtype.str[1:] == "f2" else dtype.newbyteorder("=")


def _fine_units(values: Array, kind: str, is_lazy: bool) -> str:
    """xarray would pick the coarsest units that suit the first values, and later ones might not fit."""
    if kind == "m":
        return _TIME_UNITS[np.datetime_data(values.dtype)[0]]
    # netCDF4 and cftime cannot read nanoseconds.
    needs_them = values.dtype == "M8[ns]" and (is_lazy or (values.view("i8")[~np.isnat(values)] % 1000).any())
    return f"{'nanoseconds' if needs_them else 'microseconds'} since 1970-01-01"


def _sample(variable: xr.Variable, may_grow: bool) -> xr.Variable:
    """As much of the variable as its encoding depends on."""
    encoding, is_lazy = dict(variable.encoding), variable.chunks is not None
    values = (
        np.empty(0, variable.dtype) if is_lazy or variable.dtype.kind in "biufc" else variable.values.ravel()
    )
    kind = kind_of(values)
    if kind == "O":
        values = np.array([np.nan if item is None else item for item in values])
    if kind in "Mm" and "units" not in encoding and (is_lazy or may_grow):
        encoding["units"] = _fine_units(values, kind, is_lazy)
        encoding.setdefault("dtype", np.dtype("i8"))
    if kind in "Mm" and is_lazy:
        encoding.setdefault("dtype", np.dtype("f8"))
    if values.dtype.kind == "M" and "units" in encoding:
        values = in_resolution_of(encoding["units"], values)
    return xr.Variable("values", values, dict(variable.attrs), encoding)


def _define_text(values: Array, sample: xr.Variable) -> tuple[Dtype, int | None]:
    """Gives the dtype, and the length of the strings if they are stored as characters."""
    is_text, wanted = kind_of(values) == "U", sample.encoding.pop("dtype", None)
    sample.encoding.pop("_FillValue", None)
    if wanted is str or (is_text and wanted != "S1"):
        return string_dtype(), None
    if is_text:
        sample.attrs["_Encoding"] = sample.encoding.get("_Encoding", "utf-8")
    texts = [item for item in values.tolist() if isinstance(item, str | bytes)]
    lengths = (
        len(text.encode(sample.attrs["_Encoding"]) if isinstance(text, str) else text) for text in texts
    )
    declared = {"S": values.itemsize, "U": values.itemsize // 4}.get(values.dtype.kind, 1)
    return np.dtype("S1"), max(1, declared, *lengths)


def _compression(encoding: Mapping[str, Any]) -> dict[str, Any]:
    """From netCDF4's spellings, as it takes them and as it reports them, or from h5py's."""
    flagged = next((name for name in _COMPRESSORS if encoding.get(name)), None)
    name: Any = encoding.get("compression") or flagged
    level = encoding.get("complevel", _USUAL_LEVEL)
    details = encoding[flagged] if flagged and isinstance(encoding[flagged], dict) else {}
    if name == "blosc":
        name = details.get("compressor", "blosc_lz4")
    options: Any = encoding.get("compression_opts")
    if name == "szip":
        coding = details.get("coding", encoding.get("szip_coding", "nn"))
        pixels = details.get("pixels_per_block", encoding.get("szip_pixels_per_block", 8))
        return {"compression": "szip", "compression_opts": options or (coding, pixels)}
    if name is None or (level == 0 and options is None):
        return {}
    if name in ("zlib", "gzip", "zstd", "bzip2"):
        name, options = "gzip" if name == "zlib" else name, level if options is None else options
        return {"compression": name, "compression_opts": options, "shuffle": encoding.get("shuffle", True)}
    if name in _BLOSC_CODECS:
        shuffle = details.get("shuffle", encoding.get("blosc_shuffle", 1))
        return {"compression": _BLOSC, "compression_opts": (0, 0, 0, 0, level, shuffle, _BLOSC_CODECS[name])}
    return {"compression": name, "compression_opts": options, "shuffle": encoding.get("shuffle", False)}


def _within_blocks(blocks: Any, itemsize: int) -> list[int]:
    """Chunks that divide dask's, so that each task writes whole ones."""
    chunks = [max(1, lengths[0]) for lengths in blocks]
    for axis in range(len(chunks)):
        while chunks[axis] > 1 and prod(chunks) * itemsize > _LARGEST_CHUNK_BYTES:
            chunks[axis] //= next(
                factor for factor in range(2, chunks[axis] + 1) if chunks[axis] % factor == 0
            )
    return chunks


def _storage(
    variable: xr.Variable, sizes: list[tuple[str, int]], dtype: Dtype, unlimited: Collection[str]
) -> dict[str, Any]:
    encoding = variable.encoding
    if not sizes:
        return {}
    # netCDF has no filters for strings of any length.
    options = {} if dtype.hasobject else {**_compression(encoding), "fletcher32": encoding.get("fletcher32")}
    chunks = encoding.get("chunksizes")
    if encoding.get("original_shape") is not None and len(chunks or ()) != len(sizes):
        chunks = None
    if chunks is None and encoding.get("contiguous") and not any(options.values()):
        options["chunks"] = None if any(name in unlimited for name, _ in sizes) else False
    elif chunks is None and variable.chunks:
        chunks = _within_blocks(variable.chunks, dtype.itemsize) + [
            size for _, size in sizes[variable.ndim :]
        ]
    if chunks is not None:
        if len(chunks) != len(sizes):
            raise failure(
                "INVALID_ARGUMENT", f"chunksizes {chunks} does not suit the dimensions {dict(sizes)}"
            )
        pairs = zip(chunks, sizes, strict=True)
        options["chunks"] = tuple(
            chunk if name in unlimited else min(chunk, size) for chunk, (name, size) in pairs
        )
    return options


def _fill_value(name: str, dtype: Dtype, attrs: dict[str, Any]) -> Any:
    """netCDF needs the attribute in the variable's own dtype."""
    given = attrs.pop("_FillValue", None)
    if given is None or dtype.hasobject:
        return None if dtype.metadata else _DEFAULT_FILLS.get(dtype.str[1:])
    with np.errstate(invalid="ignore"):
        fill = np.array(given).astype(dtype)
    if dtype.kind in "iu" and fill != given:
        raise failure("INVALID_ARGUMENT", f"The _FillValue {given} of {name} is no value of {dtype}")
    attrs["_FillValue"] = fill
    return fill


def define(variables: Mapping[str, xr.Variable], unlimited: Collection[str]) -> dict[str, Definition]:
    samples = {
        name: _sample(each, any(dim in unlimited for dim in each.dims)) for name, each in variables.items()
    }
    for name, variable in variables.items():
        # CF wants the bounds of times in the units of those.
        bounds = variable.attrs.get("bounds", variable.encoding.get("bounds"))
        if (
            bounds in samples
            and "units" in samples[name].encoding
            and "units" not in variables[bounds].encoding
        ):
            is_ours = "units" not in variable.encoding
            samples[bounds].encoding["units"] = samples[name].encoding["units"]
            samples[bounds].encoding["dtype"] = variables[bounds].encoding.get(
                "dtype", "i8" if is_ours else "f8"
            )
    texts = {
        name: _define_text(each.values, each)
        for name, each in samples.items()
        if kind_of(each.values) in "US"
    }
    encoded, _ = cf_encoder(samples, {})
    definitions = {}
    for name, variable in variables.items():
        dtype, width = texts.get(name, (encoded[name].dtype, None))
        if dtype.str[1:] not in (*_DEFAULT_FILLS, "f2") and name not in texts:
            raise failure("TYPE_MISMATCH", f"netCDF has no type for {name}, whose dtype is {dtype}")
        dtype = dtype if dtype.metadata else _native(dtype)
        sizes = [(checked_name(dim), size) for dim, size in zip(variable.dims, variable.shape, strict=True)]
        sizes += [(f"string{width}", width)] if width else []
        attrs = dict(encoded[name].attrs)
        fill = _fill_value(name, dtype, attrs)
        stored = stored_attributes(attrs)
        if "_FillValue" in attrs:
            stored["_FillValue"] = fill if dtype.kind == "S" else fill.reshape(1)
        options = {**_storage(variable, sizes, dtype, unlimited), "fillvalue": fill}
        definitions[checked_name(name)] = Definition(sizes, dtype, stored, options)
    return definitions
