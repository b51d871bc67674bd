"""References to objects and regions. Each is bytes that only the coordinator looks into."""

from typing import Any

import numpy as np

#: A region's selection follows this many bytes, which name the file and the object.
_OBJECT_BYTES = 12


class Reference:
    """Points to an object of one file, in which `file[reference]` follows it. With no argument it is null."""

    __slots__ = ("_packed",)

    def __init__(self, packed: bytes = b"", /) -> None:
        self._packed = packed

    def __bool__(self) -> bool:
        return bool(self._packed)

    def __bytes__(self) -> bytes:
        return self._packed

    def __eq__(self, other: object) -> bool:
        return self._packed == other._packed if isinstance(other, Reference) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._packed)

    def __repr__(self) -> str:
        kind = "region" if isinstance(self, RegionReference) else "object"
        return f"<HDF5 {kind} reference{'' if self else ' (null)'}>"


class RegionReference(Reference):
    """Points to some elements of a dataset, which `dataset[reference]` selects."""

    __slots__ = ()


ref_dtype: np.dtype[Any] = np.dtype("O", metadata={"ref": Reference})
regionref_dtype: np.dtype[Any] = np.dtype("O", metadata={"ref": RegionReference})


def check_ref_dtype(dt: np.dtype[Any]) -> type[Reference] | None:
    """`Reference` or `RegionReference` for a dtype of references, and otherwise None."""
    tag = dt.metadata.get("ref") if dt.metadata else None
    if tag is None:
        return None
    # h5py's dtypes are tagged with its own classes of these names.
    return RegionReference if tag.__name__ == "RegionReference" else Reference


def unpack(packed: bytes, kind: type[Reference]) -> Reference:
    """A reference of HDF5 1.12 may be to a region, whatever its dtype says."""
    return (RegionReference if len(packed) > _OBJECT_BYTES else kind)(packed)
