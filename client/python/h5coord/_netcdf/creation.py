"""Adds groups, dimensions and variables in the form that netCDF-C gives them. It all runs in a transaction."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._dtypes import Dtype
from .._errors import failure
from .._file import File
from .._h5py_names import check_enum_dtype
from .definitions import Definition, checked_name
from .model import (
    BARE_NAME,
    CLASSIC,
    COORDINATES,
    ID,
    NON_COORDINATE,
    PROVENANCE,
    Dimension,
    NetcdfGroup,
    Variable,
)

_CLASSIC_TYPES = ("i1", "i2", "i4", "f4", "f8", "S1")


def _leave_classic_model(file: File) -> None:
    if CLASSIC in file.attrs:
        del file.attrs[CLASSIC]


def require_group(file: File, path: str) -> Any:
    file._session.change("trackOrder", None, {})
    # By this mark the engine gives each new scale an id.
    if PROVENANCE not in file.attrs:
        file.attrs[PROVENANCE] = np.bytes_("version=2,h5coord=1")
    group: Any = file
    for name in filter(None, path.split("/")):
        if name not in group:
            _leave_classic_model(file)
        group = group.require_group(checked_name(name))
    return group


def _add_dimension(group: NetcdfGroup, name: str, size: int, is_unlimited: bool) -> Dimension:
    if name in group.variables:
        group.group.move(name, NON_COORDINATE + name)
        group.variables[name].dataset = group.group[NON_COORDINATE + name]
    scale = group.group.create_dataset(
        name,
        (size,),
        ">f4",
        maxshape=(None,) if is_unlimited else None,
        chunks=None if is_unlimited else False,
    )
    scale.make_scale(f"{BARE_NAME}{size:10}")
    group.dimensions[name] = Dimension(name, group, scale, int(scale.attrs[ID]))
    return group.dimensions[name]


def _named_type(group: NetcdfGroup, dtype: Dtype) -> Any:
    """netCDF knows an enum only by a name of its own."""
    members = check_enum_dtype(dtype)
    if not members:
        return dtype
    tags: Mapping[str, Any] = dtype.metadata or {}
    name = checked_name(tags.get("enum_name"))
    if name not in group.types:
        group.group[name] = dtype
        group.types[name] = group.group[name]
    if check_enum_dtype(group.types[name].dtype) != members:
        raise failure("EXISTS", f"The file's enum {name} has other members than {members}")
    return group.types[name]


def _add_variable(group: NetcdfGroup, name: str, definition: Definition, unlimited: Collection[str]) -> None:
    sizes, dtype, attrs, options = definition
    is_coordinate = bool(sizes) and sizes[0][0] == name
    # A coordinate variable is the scale of its dimension, and takes the place of one that has no values.
    bare = group.dimensions.get(name) if is_coordinate else None
    if is_coordinate and not bare and group.dimension_named(name):
        raise failure("EXISTS", f"The dimension {name} belongs to a group above, and so does its coordinate")
    others = [
        group.dimension_named(dim) or _add_dimension(group, dim, size, dim in unlimited)
        for dim, size in sizes[is_coordinate:]
    ]
    if any(dimension.scale is None for dimension in others):
        raise failure("UNSUPPORTED", f"{name} would be on an axis that has no netCDF dimension")
    users = list(bare.attached()) if bare else []
    if bare:
        for dataset, axis in users:
            dataset.dims[axis].detach_scale(bare.scale)
        del group.group[name]
    maxshape = tuple(None if dim in unlimited else size for dim, size in sizes)
    # Scales that an old release of netCDF made have no ids, and are only attached.
    ids = [0] * is_coordinate + [dimension.id for dimension in others]
    dataset = group.group.create_dataset(
        NON_COORDINATE + name if name in group.dimensions and not is_coordinate else name,
        tuple(size for _, size in sizes),
        _named_type(group, dtype),
        maxshape=maxshape if None in maxshape else None,
        attrs={**attrs, COORDINATES: np.array(ids, "i4")} if ids and None not in ids else attrs,
        track_order=True,
        **options,
    )
    if is_coordinate:
        dataset.make_scale(name)
        if bare and bare.id is not None:
            dataset.attrs[ID] = np.int32(bare.id)
            dataset.attrs[COORDINATES] = np.array([bare.id, *ids[1:]], "i4")
        own = group.dimensions.setdefault(name, Dimension(name, group, dataset))
        own.scale, own.id, own.is_bare = dataset, int(dataset.attrs[ID]), False
        others.insert(0, own)
    else:
        users = []
        for axis, dimension in enumerate(others):
            dataset.dims[axis].attach_scale(dimension.scale)
    for user, axis in users:
        user.dims[axis].attach_scale(dataset)
    group.variables[name] = Variable(name, dataset, others)


def add_variables(
    group: NetcdfGroup, definitions: Mapping[str, Definition], unlimited: Collection[str]
) -> None:
    """`unlimited` has the file's own unlimited dimensions too."""
    had_unlimited = {name for name, dimension in group.dimensions.items() if dimension.is_unlimited}
    for name in sorted(definitions, key=lambda name: name not in dict(definitions[name].sizes[:1])):
        sizes, dtype, _, _ = definitions[name]
        for dim, size in sizes:
            if (found := group.dimension_named(dim)) and found.length != size:
                message = (
                    f"The dimension {dim} has the length {found.length} in the file, and {size} in {name}."
                )
                raise failure("INVALID_ARGUMENT", f"{message} Give append_dim to add to it.")
        growing = [(axis, dim) for axis, (dim, _) in enumerate(sizes) if dim in unlimited]
        if dtype.str[1:] not in _CLASSIC_TYPES or any(
            axis > 0 or dim not in had_unlimited for axis, dim in growing
        ):
            _leave_classic_model(group.group.file)
        _add_variable(group, name, definitions[name], unlimited)
