"""What h5py does well enough to be used as it is. It ships no types, so they are given here."""

# mypy: disable-error-code=empty-body

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

if not TYPE_CHECKING:
    from h5py import (  # noqa: F401
        UNLIMITED,
        Empty,
        ExternalLink,
        HardLink,
        MultiBlockSlice,
        SoftLink,
        VirtualLayout,
        check_enum_dtype,
        check_opaque_dtype,
        check_string_dtype,
        check_vlen_dtype,
        enum_dtype,
        is_hdf5,
        opaque_dtype,
        string_dtype,
        vlen_dtype,
    )
else:
    from collections.abc import Sequence
    from os import PathLike

    from ._virtual_source import VirtualSource

    UNLIMITED: int

    class StringInfo(NamedTuple):
        encoding: str
        length: int | None

    class Empty:
        dtype: np.dtype[Any]
        shape: None
        size: None

        def __init__(self, dtype: DTypeLike) -> None: ...

    class HardLink: ...

    class SoftLink:
        path: str

        def __init__(self, path: str) -> None: ...

    class ExternalLink:
        filename: str
        path: str

        def __init__(self, filename: str | PathLike[str], path: str) -> None: ...

    class MultiBlockSlice:
        def __init__(
            self, start: int = 0, stride: int = 1, count: int | None = None, block: int = 1
        ) -> None: ...
        def indices(self, length: int) -> tuple[int, int, int, int]: ...

    class VirtualLayout:
        shape: tuple[int, ...]
        dtype: DTypeLike
        maxshape: tuple[int | None, ...] | None

        def __init__(
            self,
            shape: int | Sequence[int],
            dtype: DTypeLike,
            maxshape: int | Sequence[int | None] | None = None,
            filename: str | None = None,
        ) -> None: ...
        def __setitem__(self, key: object, source: "VirtualSource") -> None: ...

    def string_dtype(encoding: str = "utf-8", length: int | None = None) -> np.dtype[Any]: ...
    def vlen_dtype(basetype: DTypeLike) -> np.dtype[Any]: ...
    def enum_dtype(values_dict: dict[str, int], basetype: DTypeLike = np.uint8) -> np.dtype[Any]: ...
    def opaque_dtype(np_dtype: DTypeLike) -> np.dtype[Any]: ...
    def check_string_dtype(dt: np.dtype[Any]) -> StringInfo | None: ...
    def check_vlen_dtype(dt: np.dtype[Any]) -> Any: ...
    def check_enum_dtype(dt: np.dtype[Any]) -> dict[str, int] | None: ...
    def check_opaque_dtype(dt: np.dtype[Any]) -> bool: ...
    def is_hdf5(fname: str | PathLike[str]) -> bool: ...
