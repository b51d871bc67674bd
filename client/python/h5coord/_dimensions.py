"""The labels and dimension scales of a dataset's axes."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._attributes import text_of
from ._errors import Raises, failure
from ._object import Object

if TYPE_CHECKING:
    from ._dataset import Dataset

#: libhdf5 reports every failure of a call on scales in the same way.
SCALE_RAISES: Raises = dict.fromkeys(
    ("INVALID_ARGUMENT", "NOT_FOUND", "READ_ONLY", "SHAPE_MISMATCH", "WRONG_KIND"), RuntimeError
)


@dataclass(unsafe_hash=True)
class DimensionProxy:
    """One axis of a dataset. Its scales are indexed by their place or their name."""

    _dataset: "Dataset"
    _axis: int

    def _get_label(self) -> str:
        dataset = self._dataset
        label: str = dataset._session.view("labels", dataset._place, {})["labels"][self._axis]
        return label

    def _set_label(self, label: str) -> None:
        dataset, args = self._dataset, {"axis": self._axis, "label": text_of(label)}
        dataset._session.change("setLabel", dataset._place, args, None, SCALE_RAISES)

    label = property(_get_label, _set_label, doc="What the axis is called. It is empty until it is set.")

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.items())

    def __getitem__(self, item: int | str) -> "Dataset":
        if not isinstance(item, str | bytes):
            return self.values()[item]
        for name, scale in self.items():
            if name == text_of(item):
                return scale
        raise failure("NOT_FOUND", f"Axis {self._axis} of {self._dataset._path} has no scale {item!r}")

    def __repr__(self) -> str:
        if not self._dataset:
            return "<Dimension of closed HDF5 dataset>"
        return f'<"{self.label}" dimension {self._axis} of HDF5 dataset {self._dataset._path!r}>'

    def attach_scale(self, dset: "Dataset") -> None:
        """Attaches a scale to the axis, and first makes the dataset a scale if it is none."""
        self._change("attachScale", dset)

    def detach_scale(self, dset: "Dataset") -> None:
        """Takes a scale from the axis. It stays a scale."""
        self._change("detachScale", dset)

    def items(self) -> list[tuple[str, "Dataset"]]:
        """The name and the dataset of each scale, in the order of attachment."""
        dataset = self._dataset
        answer = dataset._session.view("scales", dataset._place, {"axis": self._axis})
        return [(scale["name"], dataset.file._wrap({**answer, **scale})) for scale in answer["scales"]]

    def keys(self) -> list[str]:
        """The names of the scales."""
        return [name for name, _ in self.items()]

    def values(self) -> list["Dataset"]:
        """The datasets of the scales."""
        return [scale for _, scale in self.items()]

    def _change(self, kind: str, scale: "Dataset") -> None:
        dataset, session = self._dataset, self._dataset._session
        if not isinstance(scale, Object) or scale._place is None:
            raise failure("TYPE_MISMATCH", f"A scale is a dataset, not {scale!r}")
        if scale.file.filename != dataset.file.filename:
            raise failure("INVALID_ARGUMENT", f"{scale._path} belongs to another file", SCALE_RAISES)

        def change() -> None:
            args = {"axis": self._axis, "scale": session.name(scale._place)}
            session.change(kind, dataset._place, args, None, SCALE_RAISES)

        session.run(change)


class DimensionManager:
    """The axes of a dataset, as a sequence."""

    def __init__(self, dataset: "Dataset") -> None:
        self._dataset = dataset

    def __getitem__(self, index: int) -> DimensionProxy:
        if not -len(self) <= operator.index(index) < len(self):
            raise failure("OUT_OF_BOUNDS", f"{self._dataset._path} has no axis {index}")
        return DimensionProxy(self._dataset, operator.index(index) % len(self))

    def __len__(self) -> int:
        return self._dataset.ndim

    def __iter__(self) -> Iterator[DimensionProxy]:
        return (self[axis] for axis in range(len(self)))

    def __repr__(self) -> str:
        if not self._dataset:
            return "<Dimensions of closed HDF5 dataset>"
        return f"<Dimensions of HDF5 dataset {self._dataset._path!r}>"
