"""Many independent processes write one standard HDF5 file. The names and the indexing are h5py's."""

from ._attributes import AttributeManager
from ._dataset import Dataset
from ._datatype import Datatype
from ._file import File
from ._group import Group
from ._h5py_names import (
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
from ._locks import Lock, lock
from ._netcdf import to_netcdf
from ._references import Reference, RegionReference, check_ref_dtype, ref_dtype, regionref_dtype
from ._spaces import Space, space
from ._virtual_source import VirtualSource

__version__ = "0.2.0"

__all__ = [
    "UNLIMITED",
    "AttributeManager",
    "Dataset",
    "Datatype",
    "Empty",
    "ExternalLink",
    "File",
    "Group",
    "HardLink",
    "Lock",
    "MultiBlockSlice",
    "Reference",
    "RegionReference",
    "SoftLink",
    "Space",
    "VirtualLayout",
    "VirtualSource",
    "check_enum_dtype",
    "check_opaque_dtype",
    "check_ref_dtype",
    "check_string_dtype",
    "check_vlen_dtype",
    "enum_dtype",
    "is_hdf5",
    "lock",
    "opaque_dtype",
    "ref_dtype",
    "regionref_dtype",
    "space",
    "string_dtype",
    "to_netcdf",
    "vlen_dtype",
]
