"""One call of `to_netcdf`: a transaction for the structure and the values in memory, then a task for each dask block."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from xarray.conventions import encode_dataset_coordinates

from .._dtypes import Array
from .._errors import failure
from .._file import File
from .creation import add_variables, require_group
from .definitions import ENCODING_KEYS, define, stored_attributes
from .model import Dimension, NetcdfGroup, attribute_value, attributes_of
from .packing import Packing, kind_of, with_units_of_bounded


def _invalid(message: str) -> Exception:
    return failure("INVALID_ARGUMENT", message)


def _same(stored: Array, values: Any) -> Array:
    same: Array = np.asarray(stored == values)
    return same | (np.isnan(stored) & np.isnan(values)) if stored.dtype.kind == "f" else same


def _store(dataset: Any, start: list[int], values: Array, *, replaces: bool) -> None:
    """Unless it `replaces`, it fills in what was never written, and the rest must be the same already."""
    start = start + [0] * (values.ndim - len(start))
    ends = [first + count for first, count in zip(start, values.shape, strict=True)]
    # A variable may be shorter than its unlimited dimension.
    if None in (dataset.maxshape or ()) and np.greater(ends, dataset.shape).any():
        dataset.grow(ends)
    if values.size == 0:
        return
    where = tuple(map(slice, start, ends))
    if not replaces:
        stored = np.asarray(dataset[where], values.dtype)
        differs = ~_same(stored, values)
        if not differs.any():
            return
        if (differs & ~_same(stored, dataset.fillvalue)).any():
            message = f"{dataset.name} is in the file with other values. Drop it from the dataset, or replace"
            raise failure("EXISTS", f"{message} a variable that is no coordinate by giving a region.")
    dataset[where] = values


@dataclass
class _BlockWriter:
    """The target of `dask.array.store`. Each block opens the file, so that the file is finished with the last."""

    file: dict[str, Any]
    dataset: str
    packing: Packing
    start: list[int]
    replaces: bool
    attrs: dict[str, Any]
    encoding: dict[str, Any]
    #: dask must not take two equal writes for one.
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    def __setitem__(self, where: tuple[slice, ...], block: Any) -> None:
        values = self.packing.pack(np.asarray(block), self.attrs, self.encoding)
        start = [first + span.start for first, span in zip(self.start, where, strict=True)]
        with File(mode="r+", **self.file) as file:
            _store(file[self.dataset], start, values, replaces=self.replaces)


def _reopening(path: "str | os.PathLike[str] | File") -> dict[str, Any]:
    """The arguments with which any process opens the same file."""
    if not isinstance(path, File):
        return {"name": os.path.abspath(path)}
    settings = path._session.settings
    route = settings.route
    reached = {"coordinator": ",".join(route.urls) or "local", "token": route.token} if route else {}
    return {"name": settings.path, "durability": settings.durability, **reached}


def _nothing(*_: object) -> None:
    """The task that waits for all blocks."""


def _append_later(dataset: xr.Dataset, file: dict[str, Any], *options: Any) -> None:
    request = Request(dataset, *options)
    with File(mode="a", **file) as opened:
        request.run(opened, compute=True)


class Request:
    def __init__(
        self,
        dataset: Any,
        group: str | None,
        encoding: Mapping[Any, Mapping[str, Any]],
        region: Any,
        append_dim: str | None,
        unlimited_dims: Iterable[str] | None,
    ) -> None:
        if isinstance(dataset, xr.DataArray):
            dataset = dataset.to_dataset()
        if not isinstance(dataset, xr.Dataset):
            raise failure("TYPE_MISMATCH", f"to_netcdf takes an xarray.Dataset, not {type(dataset).__name__}")
        if region is not None and append_dim is not None:
            raise _invalid("Give either region or append_dim")
        if isinstance(region, str) and region == "auto":
            region = dict.fromkeys(dataset.dims, "auto")
        if not isinstance(region, Mapping | None):
            raise failure(
                "TYPE_MISMATCH", f'region is "auto" or a dict of dimensions to slices, not {region!r}'
            )
        if unlimited_dims is not None:
            unlimited_dims = [unlimited_dims] if isinstance(unlimited_dims, str) else list(unlimited_dims)
        appended = [] if append_dim is None else [append_dim]
        for dim in (*(region or ()), *appended, *(unlimited_dims or ())):
            if dim not in dataset.dims:
                raise _invalid(f"The dataset has no dimension {dim!r}, only {list(dataset.dims)}")
        for name, settings in encoding.items():
            if name not in dataset.variables:
                raise failure("NOT_FOUND", f"encoding names {name!r}, which the dataset does not have")
            if unknown := settings.keys() - ENCODING_KEYS:
                raise _invalid(f"The encoding of {name} cannot have {sorted(unknown)}")
        self._dataset = dataset
        self._options = group, encoding, region, append_dim, unlimited_dims
        self._group, self._encoding, self._region, self._append_dim = (
            group or "/",
            encoding,
            region,
            append_dim,
        )
        if unlimited_dims is None:
            stated = set(dataset.encoding.get("unlimited_dims") or ())
            unlimited_dims = stated or [dim for dim in dataset.dims if not appended and self._is_time(dim)]
        empty = [dim for dim, size in dataset.sizes.items() if size == 0]
        self._unlimited = {*unlimited_dims, *appended, *empty}
        self._variables: dict[str, xr.Variable] = {}
        self._attrs: dict[str, Any] = {}
        #: By variable, so that a transaction that runs again need not pack again.
        self._packed: dict[str, tuple[str, Array]] = {}

    def run(self, path: "str | os.PathLike[str] | File", compute: bool) -> Any:
        again = _reopening(path)
        if self._append_dim is not None and not compute:
            import dask

            return dask.delayed(_append_later, pure=False)(self._dataset, again, *self._options)
        self._load()
        with contextlib.ExitStack() as stack:
            if not isinstance(path, File):
                path = stack.enter_context(File(path, "a" if self._region is None else "r+"))
            blocks = path.transaction(lambda file: self._write(file, again))
            if not blocks and compute:
                return None
            import dask.array

            arrays, writers = [array for array, _ in blocks], [writer for _, writer in blocks]
            stores = dask.array.store(arrays, writers, lock=False, compute=False) if blocks else None
            done = dask.delayed(_nothing, pure=False)(stores)
            return done.compute() if compute else done

    def _is_time(self, dim: str) -> bool:
        index = self._dataset.variables.get(dim)
        return dim == "time" or (index is not None and index.ndim == 1 and kind_of(index[:1].values) == "M")

    def _load(self) -> None:
        """Computes all that the transaction will write, since that may run again."""
        dataset = self._dataset.copy()
        for name, settings in self._encoding.items():
            dataset.variables[name].encoding = dict(settings)
        if self._append_dim is not None:
            dataset = dataset.compute()
        self._variables, attrs = encode_dataset_coordinates(dataset)
        self._attrs = stored_attributes(attrs)
        for variable in self._variables.values():
            if variable.chunks is None or variable.dtype.kind == "O":
                variable.load()

    def _write(self, file: File, again: dict[str, Any]) -> list[tuple[Any, _BlockWriter]]:
        """Gives the dask arrays, each with its target."""
        region, append_dim = self._region, self._append_dim
        group = NetcdfGroup(require_group(file, self._group) if region is None else file[self._group])
        new = {name: variable for name, variable in self._variables.items() if name not in group.variables}
        starts: dict[str, int] = {}
        if region is not None:
            if new:
                raise _invalid(f"A region needs variables that are in the file, unlike {list(new)}")
            starts = {dim: self._region_start(group, dim, span) for dim, span in region.items()}
        elif append_dim is not None and (dimension := group.dimension_named(append_dim)):
            starts[append_dim] = self._append_start(group, dimension, new)
        for dim, size in self._dataset.sizes.items():
            if dim not in starts and (found := group.dimension_named(dim)) and found.length != size:
                message = f"The dimension {dim} has the length {found.length} in the file, and {size} here."
                raise _invalid(f"{message} To write a part of it give region, and to add to it append_dim.")
        if new:
            dims = {dim: group.dimension_named(dim) for variable in new.values() for dim in variable.dims}
            unlimited = {
                dim
                for dim, found in dims.items()
                if (found.is_unlimited if found else dim in self._unlimited)
            }
            add_variables(group, define(new, unlimited), unlimited)
        if region is None:
            self._write_attributes(group)
        blocks = []
        for name in self._variables:
            variable, packing = self._aligned(group, name)
            dataset, start = group.variables[name].dataset, [starts.get(dim, 0) for dim in variable.dims]
            is_index = region is not None and variable.dims == (name,)
            replaces = name in new or (not is_index and any(dim in starts for dim in variable.dims))
            if variable.chunks is None:
                _store(dataset, start, self._pack(variable, packing), replaces=replaces)
            else:
                own = self._settings(name)
                blocks.append(
                    (variable.data, _BlockWriter(again, dataset.name, packing, start, replaces, *own))
                )
        return blocks

    def _aligned(self, group: NetcdfGroup, name: str) -> tuple[xr.Variable, Packing]:
        """With its axes in the file's order."""
        variable, stored = self._variables[name], group.variables[name]
        packing = Packing.of(stored, group, variable.ndim)
        dims = stored.dims if packing.width is None else stored.dims[:-1]
        if sorted(dims) != sorted(variable.dims):
            raise _invalid(f"{name} has the dimensions {dims} in the file, not {variable.dims}")
        return variable if dims == variable.dims else variable.transpose(*dims), packing

    def _settings(self, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The attributes and the encoding that tell what a variable's values mean."""
        variable = self._variables[name]
        coordinates = (self._variables[dim].attrs for dim in variable.dims if dim in self._variables)
        return with_units_of_bounded(name, variable.attrs, coordinates), variable.encoding

    def _pack(self, variable: xr.Variable, packing: Packing) -> Array:
        form = repr((packing, variable.dims))
        if self._packed.get(packing.name, ("",))[0] != form:
            self._packed[packing.name] = (
                form,
                packing.pack(variable.values, *self._settings(packing.name)),
            )
        return self._packed[packing.name][1]

    def _append_start(self, group: NetcdfGroup, dimension: Dimension, new: Mapping[str, xr.Variable]) -> int:
        dim = dimension.name
        if not dimension.is_unlimited:
            message = f"The dimension {dim} has a fixed length in the file. Create it with append_dim,"
            raise _invalid(f"{message} or name it in unlimited_dims.")
        left_out = [
            name for name, each in group.variables.items() if dim in each.dims and name not in self._variables
        ]
        if left_out:
            raise _invalid(f"An append needs all the variables along {dim}, and the dataset lacks {left_out}")
        start, size = dimension.length, self._dataset.sizes[dim]
        if start > 0 and (extra := [name for name, variable in new.items() if dim in variable.dims]):
            raise _invalid(f"The file has no earlier values of {extra}. Add them first, without append_dim.")
        if dimension.is_bare:
            dimension.scale.grow(start + size)
        dimension.length = start + size
        return start

    def _region_start(self, group: NetcdfGroup, dim: str, span: Any) -> int:
        dimension, size = group.dimension_named(dim), self._dataset.sizes[dim]
        if dimension is None:
            raise _invalid(f"The file has no dimension {dim}")
        if isinstance(span, str) and span == "auto":
            span = self._find_region(group, dim) if dim in self._variables and size else slice(None)
        if not isinstance(span, slice) or span.step not in (None, 1):
            raise failure(
                "TYPE_MISMATCH", f'The region of {dim} is "auto" or a slice with no step, not {span!r}'
            )
        indices = range(dimension.length)[span]
        if len(indices) != size or (span.stop or 0) > dimension.length:
            message = f"{dim} has the length {dimension.length} in the file, and its region {span} does not"
            raise _invalid(f"{message} select the {size} elements that the dataset has")
        return indices.start

    def _find_region(self, group: NetcdfGroup, dim: str) -> slice:
        wanted, stored = self._pack(*self._aligned(group, dim)), group.variables[dim].dataset[...]
        matches = (stored == wanted[0]).reshape(len(stored), wanted[:1].size).all(axis=1)
        spans = (slice(first, first + len(wanted)) for first in np.flatnonzero(matches).tolist())
        found = [span for span in spans if np.array_equal(stored[span], wanted)]
        if len(found) != 1:
            raise _invalid(
                f"The dataset's {dim} occurs {len(found)} times as a stretch of the file's, not once"
            )
        return found[0]

    def _write_attributes(self, group: NetcdfGroup) -> None:
        had = attributes_of(group.group)
        for name, value in self._attrs.items():
            if name == "coordinates" and isinstance(had.get(name), str) and isinstance(value, bytes):
                value = np.bytes_(" ".join(sorted({*had[name].split(), *value.decode().split()})).encode())
            if name not in had or not np.array_equal(had[name], attribute_value(name, value)):
                group.group.attrs[name] = value
