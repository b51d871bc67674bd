"""Records from a table that is held by columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._dtypes import Array, Dtype
from ._errors import failure
from ._h5py_names import check_string_dtype, string_dtype
from ._values import cast, element_shape


def _is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "index")


def is_table(rows: Any, dtype: Dtype) -> bool:
    """A DataFrame for a dataset without fields is an array like any other."""
    return isinstance(rows, Mapping) or (dtype.names is not None and _is_frame(rows))


def _columns_of(table: Any, names: tuple[str, ...]) -> dict[Any, Any]:
    if not _is_frame(table):
        labels = [column.index for column in table.values() if hasattr(column, "iloc")]
        if not all(labels[0].equals(other) for other in labels[1:]):
            raise failure("INVALID_ARGUMENT", "The columns have different indexes. Make a DataFrame of them.")
        return dict(table)
    if not table.columns.is_unique:
        raise failure(
            "INVALID_ARGUMENT", f"The columns {list(table.columns)} do not all have names of their own"
        )
    # An index counts as a column where a field asks for it. pandas stores a single one as "index".
    levels = {name or "index": level for level, name in enumerate(table.index.names)}
    if len(levels) == 1 and "index" in names and "index" not in table.columns and not levels.keys() & names:
        levels = {"index": 0}
    # One with a name holds data, which must not be left out in silence.
    kept = {name: level for name, level in levels.items() if name in names or name in table.index.names}
    indexes = {name: table.index.get_level_values(level) for name, level in kept.items()}
    return indexes | dict(table.items())


def _column(name: str, given: Any, dtype: Dtype) -> Array:
    values = given.to_numpy() if hasattr(given, "to_numpy") else given
    if isinstance(values, np.ndarray) and values.dtype.kind == "O" and dtype.base.kind in "biufc":
        values = values.tolist()
    with np.errstate(over="ignore"):
        try:
            column = cast(values, dtype)
        except (TypeError, OverflowError) as error:
            error.args = (f"In the column {name}: {error}",)
            raise
    text = check_string_dtype(dtype.base)
    if text and text.length:
        is_whole = column == cast(values, string_dtype())
        if not np.all(is_whole):
            raise failure("VALUE_OUT_OF_RANGE", f"A string in the column {name} has over {text.length} bytes")
    if dtype.base.kind in "biu" and np.asarray(values).dtype.kind == "f" and (column != values).any():
        raise failure(
            "VALUE_OUT_OF_RANGE", f"The column {name} has fractions, and its field the dtype {dtype}"
        )
    if dtype.base.kind == "f" and (np.isinf(column) & ~np.isinf(np.asarray(values, "g"))).any():
        raise failure("VALUE_OUT_OF_RANGE", f"A value in the column {name} does not fit the dtype {dtype}")
    return column


def records_of(table: Any, dtype: Dtype) -> Array:
    """Columns go to the fields by name. Where each is a single value, they are one record."""
    names = dtype.names
    if names is None:
        raise failure("TYPE_MISMATCH", f"Columns need a dataset whose dtype has fields, not {dtype}")
    given = _columns_of(table, names)
    if set(given) != set(names):
        raise failure("TYPE_MISMATCH", f"The columns {list(given)} are not the fields {list(names)}")
    columns = {name: _column(name, given[name], dtype[name]) for name in names}
    shapes = {name: element_shape(column, dtype[name]) for name, column in columns.items()}
    if len(set(shapes.values())) > 1:
        raise failure("SHAPE_MISMATCH", f"The columns have different shapes: {shapes}")
    records = np.zeros(shapes[names[0]], dtype)
    for name, column in columns.items():
        records[name] = column
    return records
