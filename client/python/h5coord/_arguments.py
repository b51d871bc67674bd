"""The types of arguments that several public calls take."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

from ._h5py_names import MultiBlockSlice
from ._references import RegionReference

#: A lone number stands for one axis.
Lengths = SupportsIndex | Sequence[SupportsIndex]
#: With None for an axis without limit.
Limits = SupportsIndex | Sequence[SupportsIndex | None]
#: What selects along one axis. A string names a field.
Entry = SupportsIndex | slice | EllipsisType | str | Sequence[int] | np.ndarray[Any, Any] | MultiBlockSlice
Index = Entry | tuple[Entry, ...] | RegionReference
