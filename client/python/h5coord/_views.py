"""A dataset that is read as another dtype, as text, or as some of its fields."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ._dtypes import Array, Dtype
from ._errors import failure
from ._h5py_names import Empty, check_string_dtype
from ._scattered import dtype_of
from ._selection import Shape
from ._values import cast

if TYPE_CHECKING:
    from ._dataset import Dataset


def as_array(source: "Dataset | Converted", dtype: DTypeLike | None, copy: bool | None) -> Array:
    if copy is False:
        raise failure(
            "INVALID_ARGUMENT", "Values are read from the file, so memory allocation cannot be avoided"
        )
    return np.asarray(source[...], dtype)


def decoder(
    dataset: "Dataset", encoding: str | None = None, errors: str = "strict"
) -> Callable[[Array], Array]:
    text = check_string_dtype(dataset.dtype.base)
    if text is None:
        raise failure(
            "TYPE_MISMATCH", f"{dataset._path} holds {dataset.dtype}, which is no HDF5 string datatype"
        )

    def decode(values: Array) -> Array:
        strings = [item.decode(encoding or text.encoding, errors) for item in values.flat]
        return np.array(strings, object).reshape(values.shape)

    return decode


def converter(dataset: "Dataset", dtype: Dtype) -> Callable[[Array], Array]:
    if dtype.kind == "T":
        decode = decoder(dataset, "utf-8")
        return lambda values: decode(values).astype(dtype)
    if dtype.kind == "O" and not dtype.metadata:
        return lambda values: values.astype(object, copy=False)
    return lambda values: cast(values, dtype)


class Converted:
    """A dataset whose values are converted as they are read. Index it as the dataset."""

    def __init__(self, dataset: "Dataset", dtype: Dtype, convert: Callable[[Array], Array]) -> None:
        self._dataset = dataset
        self._convert = convert
        #: That of the values that it gives.
        self.dtype = dtype

    def __getitem__(self, key: Any) -> Any:
        values = self._dataset[key]
        if isinstance(values, Empty):
            return Empty(self.dtype)
        array = self._convert(
            np.asarray(values, None if isinstance(values, np.ndarray) else self._dataset.dtype)
        )
        return array if isinstance(values, np.ndarray) else array[()]

    def __len__(self) -> int:
        return len(self._dataset)

    @property
    def shape(self) -> Shape:
        """The dataset's."""
        return self._dataset.shape

    @property
    def ndim(self) -> int:
        """The dataset's."""
        return self._dataset.ndim

    @property
    def size(self) -> int | None:
        """The dataset's."""
        return self._dataset.size

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return as_array(self, dtype, copy)


class FieldsView(Converted):
    """A dataset that is read and written as one of its fields, or as records of some."""

    def __init__(self, dataset: "Dataset", fields: str | list[str]) -> None:
        super().__init__(dataset, dtype_of(dataset.dtype, fields), lambda values: values)
        self._fields = fields

    def __getitem__(self, key: Any) -> Any:
        return self._dataset._get(key if isinstance(key, tuple) else (key,), self._fields)

    def __setitem__(self, key: Any, data: Any) -> None:
        self._dataset._set(key if isinstance(key, tuple) else (key,), self._fields, data)
