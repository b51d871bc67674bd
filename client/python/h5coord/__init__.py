"""Many independent processes write one standard HDF5 file. The names and the indexing are h5py's."""

from ._attributes import AttributeManager
from ._dataset import Dataset
from ._dtypes import (
    Empty,
    check_enum_dtype,
    check_string_dtype,
    check_vlen_dtype,
    enum_dtype,
    string_dtype,
    vlen_dtype,
)
from ._file import File
from ._group import Datatype, ExternalLink, Group, HardLink, SoftLink
from ._locks import Lock, lock
from ._references import Reference, RegionReference, check_ref_dtype, ref_dtype, regionref_dtype
from ._spaces import Space, space

__all__ = [
    "AttributeManager",
    "Dataset",
    "Datatype",
    "Empty",
    "ExternalLink",
    "File",
    "Group",
    "HardLink",
    "Lock",
    "Reference",
    "RegionReference",
    "SoftLink",
    "Space",
    "check_enum_dtype",
    "check_ref_dtype",
    "check_string_dtype",
    "check_vlen_dtype",
    "enum_dtype",
    "lock",
    "ref_dtype",
    "regionref_dtype",
    "space",
    "string_dtype",
    "vlen_dtype",
]
