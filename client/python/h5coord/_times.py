"""Python's and pandas' dates and durations as NumPy's."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from ._dtypes import Array
from ._errors import failure


def kind_of_times(objects: Array) -> str | None:
    """NumPy's letter for an array of objects that are all dates, or all durations."""
    for kind, classes in (("M", date | np.datetime64), ("m", timedelta | np.timedelta64)):
        if objects.size and all(isinstance(item, classes) for item in objects.flat):
            return kind
    return None


def _scalar(item: Any, kind: str) -> Any:
    # pandas' values have nanoseconds, which NumPy would drop. Its NaT is both a date and a duration.
    if hasattr(item, "to_datetime64") or hasattr(item, "to_timedelta64"):
        value = item.to_numpy()
        return "NaT" if np.isnat(value) else value
    if isinstance(item, datetime) and item.utcoffset() is not None:
        return item.astimezone(UTC).replace(tzinfo=None)
    if isinstance(item, timedelta) and kind == "m":
        # Unlike the conversion of the object itself, this fails where the count passes 64 bits.
        return np.timedelta64(item // timedelta(microseconds=1), "us")
    classes = date | np.datetime64 if kind == "M" else timedelta | np.timedelta64
    if item is None or isinstance(item, classes | str):
        return item
    raise failure("TYPE_MISMATCH", f"{item!r} is no {'date' if kind == 'M' else 'duration'}")


def to_times(values: Array, kind: str) -> Array:
    """Objects or text, in a unit that holds them all. A date with a time zone becomes one in UTC."""
    if values.dtype.kind == "O":
        items = [_scalar(item, kind) for item in values.flat]
        values = np.array(items, object).reshape(values.shape)
    times = values.astype(kind + "8")
    # NumPy wraps what is too far from 1970 for the finest unit among the values.
    if kind == "M" and times.astype("M8[Y]").tobytes() != values.astype("M8[Y]").tobytes():
        raise failure("VALUE_OUT_OF_RANGE", f"Not all of the dates fit the dtype {times.dtype}")
    return times


def advice_for_numbers(kind: str) -> str:
    """A bare count would depend on the unit that NumPy or pandas happened to choose."""
    name = "datetime64" if kind == "M" else "timedelta64"
    return (
        f' Create the dataset or field with a dtype such as "{name}[ns]", or count in a unit of your choice, as'
        f' with np.array(values, "{name}[s]").astype("int64").'
    )
