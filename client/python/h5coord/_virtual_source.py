"""h5py's `VirtualSource`, which takes the datasets of h5coord too."""

import os
from collections.abc import Sequence

import h5py
from numpy.typing import DTypeLike

from ._dataset import Dataset
from ._errors import failure


class VirtualSource(h5py.VirtualSource):  # type: ignore[misc]
    """A dataset, or after slicing a part of one, to assign to a part of a `VirtualLayout`.

    Args:
        path_or_dataset: A dataset of h5coord or h5py, with no other argument. Or the path of a file, which need not exist yet.
        name: The dataset's path in that file.
        shape: Its shape.
        dtype: Its dtype.
        maxshape: Its greatest shape, with None for an axis without limit.
    """

    def __init__(
        self,
        path_or_dataset: "str | os.PathLike[str] | Dataset | h5py.Dataset",
        name: str | None = None,
        shape: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        maxshape: int | Sequence[int | None] | None = None,
    ) -> None:
        if not isinstance(source := path_or_dataset, Dataset):
            super().__init__(source, name, shape, dtype, maxshape)
        elif all(argument is None for argument in (name, shape, dtype, maxshape)):
            super().__init__(source.file.filename, source.name, source.shape, source.dtype, source.maxshape)
        else:
            raise failure("TYPE_MISMATCH", "A VirtualSource of a dataset takes no other argument")
