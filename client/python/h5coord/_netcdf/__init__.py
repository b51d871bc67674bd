"""xarray's datasets as netCDF-4. Importing this package imports neither xarray nor dask."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import xarray

    from .._file import File


def to_netcdf(
    dataset: "xarray.Dataset | xarray.DataArray",
    path: "str | os.PathLike[str] | File",
    *,
    group: str | None = None,
    encoding: Mapping[Hashable, Mapping[str, Any]] | None = None,
    region: Mapping[str, slice | Literal["auto"]] | Literal["auto"] | None = None,
    append_dim: str | None = None,
    unlimited_dims: Iterable[str] | None = None,
    compute: bool = True,
) -> Any:
    """Writes an xarray dataset to a netCDF-4 file, from any number of processes at once.

    The first caller creates the file. Without `region` or `append_dim`, variables are added on the file's dimensions.
    Values are stored in the file's own units, calendar and packing, and one that these cannot hold is refused. Only
    `region` replaces values. All that is not a dask array is written in one transaction.

    Args:
        dataset: The variables and attributes. A `DataArray` needs a name.
        path: The file, or an `h5coord.File` that is open for writing.
        group: The path of the group that gets them, which is created if it is missing.
        encoding: By variable, xarray's settings such as `dtype`, `scale_factor`, `units`, `zlib` and `chunksizes`.
            They count only where this call creates the variable.
        region: By dimension, the slice of the file's variables to write. "auto" finds it from the coordinates.
        append_dim: The dimension to add to. All its variables grow in one transaction, so dask arrays are computed
            first. Appends are stored in the order in which they arrive.
        unlimited_dims: Which new dimensions can be appended to later, beside `append_dim`. By default they are those
            in the dataset's encoding, or else those that have dates or are named "time".
        compute: With False, the values of dask arrays, or a whole append, are left to the result's `compute()`.

    Returns:
        None, or with `compute=False` a `dask.delayed` object.
    """
    from .writing import Request

    return Request(dataset, group, encoding or {}, region, append_dim, unlimited_dims).run(path, compute)
