"""xarray's `engine="h5coord"`, which reads a snapshot."""

import contextlib
import copy
import os
import posixpath
import uuid
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint, StoreBackendEntrypoint
from xarray.core import indexing

from .._dtypes import Array
from .._errors import failure
from .._file import File
from .._h5py_names import check_enum_dtype, check_string_dtype
from .model import NetcdfGroup, Variable, attributes_of

_moments: "weakref.WeakValueDictionary[object, _Moment]" = weakref.WeakValueDictionary()


def _state_at_rest(path: str) -> tuple[int, ...] | None:
    """None while the file is being written."""
    facts = os.stat(path)
    return None if os.path.exists(f"{path}.coord") else (facts.st_ino, facts.st_size, facts.st_ctime_ns)


@contextlib.contextmanager
def _snapshot_of(path: str, options: dict[str, Any]) -> Iterator[Any]:
    with File(path, **options) as file, file.snapshot() as snapshot:
        yield snapshot


class _Moment:
    """A snapshot. After a close, or in another process, each read takes one anew, while the file stays at rest."""

    def __init__(self, path: str, options: dict[str, Any], token: uuid.UUID, state: object) -> None:
        self.path = path
        self.snapshot: Any = None
        self._options = options
        self._token = token
        self._state = state
        self._cleanup = contextlib.ExitStack()
        _moments[os.getpid(), token] = self

    @staticmethod
    def take(path: str, options: dict[str, Any]) -> "_Moment":
        moment = _Moment(path, options, uuid.uuid4(), _state_at_rest(path))
        moment.snapshot = moment._cleanup.enter_context(_snapshot_of(path, options))
        if _state_at_rest(path) != moment._state:
            moment._state = None
        return moment

    @property
    def is_live(self) -> bool:
        return self._state is None

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_of_moment, (self.path, self._options, self._token, self._state)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Any]:
        if (kept := self.snapshot) is not None:
            yield kept
            return
        with _snapshot_of(self.path, self._options) as snapshot:
            if self._state is None or _state_at_rest(self.path) != self._state:
                raise failure(
                    "SNAPSHOT_ENDED",
                    f"{self.path} is no longer known to be as it was opened. A file that is being written can be "
                    "read only in the process that opened it, and until it is closed. Call load() first.",
                )
            yield snapshot

    def close(self) -> None:
        self.snapshot = None
        self._cleanup.close()


def _copy_of_moment(path: str, options: dict[str, Any], token: uuid.UUID, state: object) -> _Moment:
    return _moments.get((os.getpid(), token)) or _Moment(path, options, token, state)


class _Values(BackendArray):  # type: ignore[misc]
    def __init__(self, moment: _Moment, variable: Variable) -> None:
        self._moment = moment
        self._name = variable.dataset.name
        self._is_text = variable.dataset.dtype.hasobject and bool(check_string_dtype(variable.dataset.dtype))
        self.shape = tuple(dimension.length for dimension in variable.dimensions)
        self.dtype = (
            np.dtype("O", metadata={"element_type": str}) if self._is_text else variable.dataset.dtype
        )

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER_1VECTOR, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Array:
        with self._moment.reading() as snapshot:
            return self._padded(snapshot[self._name], key)

    def _padded(self, dataset: Any, key: tuple[Any, ...]) -> Array:
        source = dataset.asstr("utf-8") if self._is_text else dataset
        if dataset.shape == self.shape:
            return np.asarray(source[key], self.dtype)
        # What lies past the end of a variable that is shorter than its dimension is the fill value.
        wanted = [
            np.atleast_1d(np.arange(length)[entry]) for entry, length in zip(key, self.shape, strict=True)
        ]
        inside = [indices[indices < length] for indices, length in zip(wanted, dataset.shape, strict=True)]
        values = np.full(tuple(map(len, wanted)), "" if self._is_text else dataset.fillvalue, self.dtype)
        if all(map(len, inside)):
            box = source[tuple(slice(indices[0], indices[-1] + 1) for indices in inside)]
            values[tuple(slice(len(each)) for each in inside)] = box[
                np.ix_(*(each - each[0] for each in inside))
            ]
        return values.squeeze(
            tuple(axis for axis, entry in enumerate(key) if isinstance(entry, int | np.integer))
        )


class _LiveVariable(xr.Variable):  # type: ignore[misc]
    """xarray names dask arrays by the file's last write, which two moments of a live file may have in common."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.to_base_variable(),)

    def chunk(self, *arguments: Any, **options: Any) -> xr.Variable:
        if name := (given := options.get("from_array_kwargs") or {}).get("name"):
            options["from_array_kwargs"] = {**given, "name": f"{name}-{uuid.uuid4().hex}"}
        return self.to_base_variable().chunk(*arguments, **options)


class _Store(AbstractDataStore):  # type: ignore[misc]
    def __init__(self, moment: _Moment, group: NetcdfGroup) -> None:
        self._moment = moment
        self._group = group

    def get_variables(self) -> dict[str, xr.Variable]:
        return {name: self._lazy(variable) for name, variable in self._group.variables.items()}

    def get_attrs(self) -> dict[str, Any]:
        return attributes_of(self._group.group)

    def get_encoding(self) -> dict[str, Any]:
        used = (dimension for variable in self._group.variables.values() for dimension in variable.dimensions)
        return {"unlimited_dims": {dimension.name for dimension in used if dimension.is_unlimited}}

    def decoded(self, **decoders: Any) -> xr.Dataset:
        dataset = StoreBackendEntrypoint().open_dataset(self, **decoders)
        dataset.set_close(self._moment.close)
        for variable in dataset.variables.values():
            if self._moment.is_live and type(variable) is xr.Variable:
                variable.__class__ = _LiveVariable
        return dataset

    def _lazy(self, variable: Variable) -> xr.Variable:
        dataset, values, attrs = variable.dataset, _Values(self._moment, variable), dict(variable.attrs)
        encoding = {
            "dtype": str if values.dtype.metadata == {"element_type": str} else dataset.dtype,
            "zlib": dataset.compression == "gzip",
            "complevel": dataset.compression_opts if dataset.compression == "gzip" else 0,
            "shuffle": dataset.shuffle,
            "fletcher32": dataset.fletcher32,
            "contiguous": dataset.chunks is None,
            "chunksizes": dataset.chunks,
            "source": self._moment.path,
            "original_shape": values.shape,
        }
        if dataset.chunks:
            encoding["preferred_chunks"] = dict(zip(variable.dims, dataset.chunks, strict=True))
        if members := check_enum_dtype(dataset.dtype):
            names = (
                name for name, each in self._group.types.items() if check_enum_dtype(each.dtype) == members
            )
            metadata = {"enum": members, "enum_name": next(names, f"{variable.name}_type")}
            encoding["dtype"] = np.dtype(dataset.dtype.str, metadata=metadata)
        if "least_significant_digit" in attrs:
            encoding["least_significant_digit"] = attrs.pop("least_significant_digit")
        return xr.Variable(variable.dims, indexing.LazilyIndexedArray(values), attrs, encoding)


def _open_groups(path: Any, top: str | None, options: dict[str, Any], *, deep: bool) -> dict[str, xr.Dataset]:
    """By their paths from `top`."""
    reaching = {key: options.pop(key, None) for key in ("coordinator", "token")}
    moment = _Moment.take(os.path.realpath(os.path.expanduser(path)), reaching)
    try:
        found = moment.snapshot.get(top or "/")
        if not hasattr(found, "keys"):
            raise failure("NOT_FOUND", f"{moment.path} has no group {top}", {"NOT_FOUND": OSError})
        groups = [("/", NetcdfGroup(found))]
        for name, group in groups if deep else ():
            unseen = ((key, each) for key, each in group.subgroups.items() if not group.lies_in(each))
            groups += [(posixpath.join(name, key), NetcdfGroup(each, group)) for key, each in unseen]
        return {name: _Store(moment, group).decoded(**options) for name, group in groups}
    except BaseException:
        moment.close()
        raise


class H5coordBackend(BackendEntrypoint):  # type: ignore[misc]
    """Takes `group`, and the `coordinator` and `token` of `h5coord.File`."""

    description = "Open a netCDF-4 file as of one moment, while h5coord's writers go on"
    supports_groups = True
    open_dataset_parameters = (
        *(
            "filename_or_obj",
            "drop_variables",
            "group",
            "mask_and_scale",
            "decode_times",
            "concat_characters",
        ),
        *("decode_coords", "use_cftime", "decode_timedelta"),
    )

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        **options: Any,
    ) -> xr.Dataset:
        return _open_groups(
            filename_or_obj, group, {**options, "drop_variables": drop_variables}, deep=False
        )["/"]

    def open_groups_as_dict(
        self, filename_or_obj: Any, *, group: str | None = None, **options: Any
    ) -> dict[str, xr.Dataset]:
        return _open_groups(filename_or_obj, group, options, deep=True)

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> Any:
        groups = self.open_groups_as_dict(filename_or_obj, **options)
        tree = xr.DataTree.from_dict(groups)
        tree.set_close(groups["/"].close)
        return tree
