"""An HDF5 group as netCDF sees it. It reads h5py's objects and ours alike."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

#: On a dimension, its id, which is unique in the file.
ID = "_Netcdf4Dimid"
#: On a variable, the ids of its dimensions.
COORDINATES = "_Netcdf4Coordinates"
PROVENANCE = "_NCProperties"
#: On the root of a file that keeps to netCDF-3's data model.
CLASSIC = "_nc3_strict"
HIDDEN = (ID, COORDINATES, PROVENANCE, CLASSIC, "CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST")
#: How the name of a scale starts that has a length and no values.
BARE_NAME = "This is a netCDF dimension but not a netCDF variable."
#: Starts the dataset's name of a variable that is named like a dimension, and is not its coordinate.
NON_COORDINATE = "_nc4_non_coord_"


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def attribute_value(name: str, value: Any) -> Any:
    """As netCDF4 gives it."""
    if getattr(value, "shape", ()) is None:
        return "" if value.dtype.kind == "S" else np.empty(0, value.dtype)
    array = np.asarray(value)
    if array.dtype.kind == "S" and name == "_FillValue":
        return array.flat[0]
    if array.dtype.kind in "SUO":
        texts = [_text(item) for item in array.ravel().tolist()]
        return texts[0] if len(texts) == 1 else texts
    return array.flat[0] if array.size == 1 else array


def attributes_of(member: Any) -> dict[str, Any]:
    attrs = member.attrs
    return {name: attribute_value(name, attrs[name]) for name in attrs if name not in HIDDEN}


@dataclass(eq=False)
class Dimension:
    name: str
    group: "NetcdfGroup"
    #: None for one that is made up for a dataset without scales.
    scale: Any
    id: int | None = None
    is_bare: bool = True
    made_up_length: int = 0

    @cached_property
    def is_unlimited(self) -> bool:
        return self.scale is not None and self.scale.maxshape[0] is None

    def attached(self) -> Iterator[tuple[Any, int]]:
        """The datasets, in any group, that have it on an axis."""
        for reference, axis in self.scale.attrs.get("REFERENCE_LIST", ()):
            try:
                yield self.scale.file[reference], int(axis)
            except (KeyError, ValueError):
                # Deleting a dataset leaves its entry.
                continue

    @cached_property
    def length(self) -> int:
        """An unlimited one is as long as its longest variable, and the others read as if they were padded."""
        if self.scale is None:
            return self.made_up_length
        if not self.is_unlimited:
            return int(self.scale.shape[0])
        users = [
            (variable.dataset, axis)
            for variable in self.group.variables.values()
            for axis, dimension in enumerate(variable.dimensions)
            if dimension is self
        ]
        if self.group.subgroups:
            users += self.attached()
        return max((int(dataset.shape[axis]) for dataset, axis in users), default=0)


@dataclass(eq=False)
class Variable:
    name: str
    dataset: Any
    dimensions: list[Dimension]

    @cached_property
    def attrs(self) -> dict[str, Any]:
        return attributes_of(self.dataset)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.dimensions)


class NetcdfGroup:
    """It keeps what it has read, so it serves for one snapshot or one run of a transaction."""

    def __init__(self, group: Any, parent: "NetcdfGroup | None" = None) -> None:
        self.group = group
        self._parent = parent
        self._made_up: list[Dimension] = []
        self._datasets: dict[str, Any] = {}
        self.subgroups: dict[str, Any] = {}
        self.types: dict[str, Any] = {}
        self.dimensions: dict[str, Dimension] = {}
        for name, member in group.items():
            if hasattr(member, "keys"):
                self.subgroups[name] = member
            elif hasattr(member, "shape"):
                self._add_dataset(name, member)
            elif member is not None:
                self.types[name] = member

    @property
    def parent(self) -> "NetcdfGroup | None":
        if self._parent is None and self.group.name != "/":
            self._parent = NetcdfGroup(self.group.file[posixpath.dirname(self.group.name)])
        return self._parent

    @cached_property
    def variables(self) -> dict[str, Variable]:
        named = ((name.removeprefix(NON_COORDINATE), dataset) for name, dataset in self._datasets.items())
        return {name: Variable(name, dataset, self._dimensions_of(dataset)) for name, dataset in named}

    def dimension_named(self, name: str) -> Dimension | None:
        """The group's own, or one from above that its variables use."""
        used = (dimension for variable in self.variables.values() for dimension in variable.dimensions)
        return self.dimensions.get(name) or next((each for each in used if each.name == name), None)

    def lies_in(self, group: Any) -> bool:
        """Links can lead in a circle."""
        return bool(self.group == group or (self.parent and self.parent.lies_in(group)))

    def visible_dimensions(self) -> Iterator[Dimension]:
        """The nearest come first."""
        yield from self.dimensions.values()
        if self.parent:
            yield from self.parent.visible_dimensions()

    def _add_dataset(self, name: str, dataset: Any) -> None:
        attrs = dataset.attrs
        if _text(attrs.get("CLASS")) == "DIMENSION_SCALE" and dataset.ndim > 0:
            is_bare = str(_text(attrs.get("NAME"))).startswith(BARE_NAME)
            number = attrs.get(ID)
            self.dimensions[name] = Dimension(
                name, self, dataset, None if number is None else int(number), is_bare
            )
            if is_bare:
                return
        if dataset.ndim > 0 or dataset.shape is not None:
            self._datasets[name] = dataset

    def _dimensions_of(self, dataset: Any) -> list[Dimension]:
        """As in netCDF, ids count before attached scales, and a dataset with neither gets made-up dimensions."""
        ids = np.atleast_1d(dataset.attrs.get(COORDINATES, ())).tolist()
        found: list[Dimension] = []
        for axis in range(dataset.ndim):
            by_id = (each for each in self.visible_dimensions() if axis < len(ids) and each.id == ids[axis])
            found.append(next(by_id, None) or self._by_scale(dataset, axis) or self._make_up(dataset, found))
        return found

    def _by_scale(self, dataset: Any, axis: int) -> Dimension | None:
        scales = dataset.dims[axis].values()[-1:] or ([dataset] if axis == 0 else [])
        return next(
            (each for scale in scales for each in self.visible_dimensions() if each.scale == scale), None
        )

    def _make_up(self, dataset: Any, before: list[Dimension]) -> Dimension:
        length = dataset.shape[len(before)]
        for dimension in self._made_up:
            if dimension.length == length and dimension not in before:
                return dimension
        self._made_up.append(Dimension(f"phony_dim_{len(self._made_up)}", self, None, made_up_length=length))
        return self._made_up[-1]
