"""xarray's values as a variable of the file stores them. What would read back as something else is refused.

xarray's encoders wrap numbers that are out of range, and change the units of times that do not fit. So they are asked
for wide numbers, which are checked before they get the file's dtype.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coding.times import decode_cf_datetime, encode_cf_datetime, encode_cf_timedelta
from xarray.conventions import encode_cf_variable

from .._dtypes import Array, Dtype
from .._errors import failure
from .._h5py_names import check_enum_dtype, check_string_dtype
from .calendars import NUMPY_CALENDARS, REAL_CALENDARS, calendar_name, same_moments
from .model import NetcdfGroup, Variable

_MISSING = ("_FillValue", "missing_value")
_PACKING = ("scale_factor", "add_offset")
_NOT_A_TIME = np.iinfo(np.int64).min


def kind_of(values: Array) -> str:
    """NumPy's, but "U" for any text, "S" for any bytes and "M" for cftime's dates too."""
    if values.dtype.kind != "O":
        return "U" if values.dtype.kind == "T" else values.dtype.kind
    present = values[~pd.isnull(values)]
    for kind, belongs in (
        ("U", lambda item: isinstance(item, str)),
        ("S", lambda item: isinstance(item, bytes)),
        ("M", lambda item: hasattr(item, "calendar")),
    ):
        if all(map(belongs, present)):
            return kind
    return "O"


def in_resolution_of(units: str, times: Array) -> Array:
    """xarray divides by zero where the units are finer than the dtype of NumPy's times."""
    unit = "ns" if units.lower().startswith("nano") else "us"
    return times.astype(np.promote_types(times.dtype, f"{times.dtype.kind}8[{unit}]"), copy=False)


def with_units_of_bounded(name: str, attrs: Any, coordinates: Iterable[Any]) -> dict[str, Any]:
    """Bounds that have no units of their own have those of their coordinate. `coordinates` are their attributes."""
    bounded = [] if "units" in attrs else [each for each in coordinates if each.get("bounds") == name]
    return {key: each[key] for each in bounded for key in ("units", "calendar") if key in each} | dict(attrs)


def _is_date_unit(units: object) -> bool:
    return isinstance(units, str) and " since " in units


def _missing_values(*settings: Any) -> list[Any]:
    given = (each.get(key) for each in settings for key in _MISSING)
    return [value for values in given if values is not None for value in np.atleast_1d(values)]


def _signedness(dtype: Dtype, attrs: Any) -> Dtype:
    """`_Unsigned` says that the bits of integers mean the other kind."""
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    return np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind in "iu" else dtype


def _is_among(values: Array, choices: list[Any]) -> Array:
    found = np.zeros(values.shape, bool)
    for choice in choices:
        found |= values == choice
    return found


@dataclass(frozen=True, eq=False)
class Packing:
    """How one variable of the file stores its values."""

    name: str
    dtype: Dtype
    attrs: dict[str, Any]
    #: For characters whose last axis makes strings of them, its length.
    width: int | None

    @staticmethod
    def of(variable: Variable, group: NetcdfGroup, rank: int) -> "Packing":
        """For values with that many axes."""
        coordinates = (group.variables[dim].attrs for dim in variable.dims if dim in group.variables)
        attrs, dtype = (
            with_units_of_bounded(variable.name, variable.attrs, coordinates),
            variable.dataset.dtype,
        )
        is_joined = dtype == "S1" and len(variable.dims) == rank + 1
        return Packing(variable.name, dtype, attrs, variable.dimensions[-1].length if is_joined else None)

    def pack(self, values: Array, attrs: Any, encoding: Any) -> Array:
        """`attrs` and `encoding` are those of the values' own variable."""
        shape, values = values.shape, values.reshape(-1)
        if check_string_dtype(self.dtype):
            packed = self._texts(values)
        elif self.dtype.kind not in "iuf":
            if values.dtype != self.dtype:
                raise self._wrong_kind(values)
            packed = values
        else:
            missing = pd.isnull(values)
            if values.dtype.kind in "iuf":
                missing |= _is_among(values, _missing_values(attrs))
                if not any(key in self.attrs for key in _PACKING):
                    # The values are decoded, so a mark of the file that they came from is a number like any other.
                    marks = _missing_values(self.attrs)
                    missing |= _is_among(
                        values, [each for each in _missing_values(encoding) if each in marks]
                    )
            present = values[~missing] if missing.any() else values
            packed = (
                self._narrow(self._numbers(present, attrs, encoding), present) if present.size else present
            )
            packed = self._with_gaps(packed, missing)
        return packed.reshape(shape + packed.shape[1:])

    def _refusal(self, value: Any, why: str) -> Exception:
        keys = ("units", "calendar", *_PACKING)
        settings = "".join(f", {key} {self.attrs[key]}" for key in keys if key in self.attrs)
        message = f"{self.name} cannot hold {value}: {why}. The file stores it as {self.dtype}{settings}."
        return failure("VALUE_OUT_OF_RANGE", message, {"VALUE_OUT_OF_RANGE": ValueError})

    def _refuse_any(self, is_wrong: Array, values: Array, why: str) -> None:
        if is_wrong.any():
            raise self._refusal(values[is_wrong.argmax()], why)

    def _wrong_kind(self, values: Array) -> Exception:
        units = f" with the units {self.attrs['units']!r}" if "units" in self.attrs else ""
        stored = "text" if check_string_dtype(self.dtype) else self.dtype
        return failure("TYPE_MISMATCH", f"{self.name} holds {stored}{units}, not values of {values.dtype}")

    def _texts(self, values: Array) -> Array:
        if kind_of(values) not in "US":
            raise self._wrong_kind(values)
        encoding = self.attrs.get("_Encoding", "utf-8") if self.dtype.kind == "S" else "utf-8"
        items = ("" if pd.isnull(item) else item for item in values.tolist())
        texts = [item.encode(encoding) if isinstance(item, str) else item for item in items]
        if self.dtype.kind == "O" or "_Encoding" in self.attrs:
            # One such string would keep netCDF4 from reading the whole variable.
            is_wrong = [text.decode(encoding, "ignore").encode(encoding) != text for text in texts]
            self._refuse_any(np.array(is_wrong), values, f"it is no {encoding}")
        if self.dtype.kind == "O":
            return np.array(texts, object)
        width = self.dtype.itemsize if self.width is None else self.width
        self._refuse_any(
            np.array([len(text) > width for text in texts]), values, f"it has over {width} bytes"
        )
        fixed = np.array(texts, f"S{width}")
        return fixed if self.width is None else fixed.view("S1").reshape(len(texts), width)

    def _numbers(self, values: Array, attrs: Any, encoding: Any) -> Array:
        """In the file's units, and not yet packed."""
        kind, units, own_units = kind_of(values), self.attrs.get("units"), attrs.get("units")
        if kind == "O":
            values = np.array(values.tolist())
            kind = values.dtype.kind
        if kind in "Mm":
            if not isinstance(units, str) or _is_date_unit(units) != (kind == "M"):
                raise self._wrong_kind(values)
            return self._times(self._in_calendar(values, encoding.get("calendar")) if kind == "M" else values)
        if kind not in "biuf":
            raise self._wrong_kind(values)
        # These settings are attributes where a dataset was opened without decoding.
        values = values.astype("u1" if kind == "b" else _signedness(values.dtype, attrs), copy=False)
        if any(key in attrs for key in _PACKING):
            values = values.astype("f8") * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)
        if _is_date_unit(units):
            if not _is_date_unit(own_units):
                raise self._wrong_kind(values)
            calendar = attrs.get("calendar", "standard")
            if (own_units, calendar) != (units, self.attrs.get("calendar", "standard")):
                return self._times(self._in_calendar(decode_cf_datetime(values, own_units, calendar)))
        elif own_units is not None and units is not None and not np.array_equal(own_units, units):
            message = (
                f"{self.name} has the units {units!r} in the file, not {own_units!r}. Convert the values."
            )
            raise failure("INVALID_ARGUMENT", message)
        return values

    def _in_calendar(self, dates: Array, declared: str | None = None) -> Array:
        """xarray would keep the year, month and day, which in the file's calendar are another moment.

        NumPy has no dates of a model's calendar, so its own stand for those where their encoding has `declared` it.
        """
        calendar = calendar_name(self.attrs.get("calendar", "standard"))
        if dates.dtype.kind == "M":
            if calendar in NUMPY_CALENDARS:
                return dates
            self._refuse_any(dates != dates.astype("M8[us]"), dates, "the calendar has no nanoseconds")
            is_declared = calendar not in REAL_CALENDARS and calendar_name(declared or "") == calendar
            own = {calendar if is_declared else "proleptic_gregorian"}
        else:
            own = {calendar_name(date.calendar) for date in dates}
        if own == {calendar}:
            return dates
        if not own | {calendar} <= REAL_CALENDARS:
            others = " and ".join(sorted(own - {calendar}))
            message = f"{self.name} has the calendar {calendar} in the file, not {others}."
            raise failure("INVALID_ARGUMENT", f"{message} Convert the dates, as with convert_calendar.")
        return same_moments(dates, calendar)

    def _times(self, values: Array) -> Array:
        units, calendar = self.attrs["units"], self.attrs.get("calendar", "standard")
        if values.dtype.kind in "Mm":
            fine = in_resolution_of(units, values)
            self._refuse_any(fine.astype(values.dtype) != values, values, "it is out of range")
            values = fine

        def encode(dtype: str) -> Array:
            if values.dtype.kind == "m":
                return np.asarray(encode_cf_timedelta(values, units, np.dtype(dtype))[0])
            return np.asarray(encode_cf_datetime(values, units, calendar, np.dtype(dtype))[0])

        numbers = encode("f8")
        if self.dtype.kind == "f" or any(key in self.attrs for key in _PACKING):
            return numbers
        why = "it is no whole number of the units"
        self._refuse_any(numbers != np.round(numbers), values, why)
        # Floats hide a small remainder, for which xarray turns to finer units.
        whole = encode("i8")
        self._refuse_any(~np.isclose(whole, numbers, rtol=1e-12, atol=0), values, why)
        return whole

    def _narrow(self, numbers: Array, shown: Array) -> Array:
        packing = {key: self.attrs[key] for key in _PACKING if key in self.attrs}
        if packing:
            wide = xr.Variable("values", numbers.astype("f8"), encoding={**packing, "_FillValue": None})
            numbers = encode_cf_variable(wide, name=self.name).values
        dtype = _signedness(self.dtype, self.attrs)
        if dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                narrow = numbers.astype(dtype, copy=False)
                if narrow is not numbers:
                    self._refuse_any(np.isinf(narrow) & ~np.isinf(numbers), shown, "it is out of range")
                is_time = kind_of(shown) in "Mm" or _is_date_unit(self.attrs.get("units"))
                if is_time or numbers.dtype.kind != "f":
                    self._refuse_any(narrow.astype(numbers.dtype) != numbers, shown, "it would be rounded")
        else:
            if packing:
                numbers = np.round(numbers)
            elif numbers.dtype.kind == "f":
                self._refuse_any(numbers != np.round(numbers), shown, "it is no whole number")
            least, most = (0, 1) if self.attrs.get("dtype") == "bool" else _limits(dtype)
            for at in (numbers.argmin(), numbers.argmax()):
                if not least <= numbers[at].item() <= most:
                    raise self._refusal(shown[at], "it is out of range")
            narrow = numbers.astype(dtype).astype(self.dtype, copy=False)
            if members := check_enum_dtype(self.dtype):
                self._refuse_any(
                    ~np.isin(narrow, list(members.values())), shown, "the enum has no such member"
                )
        self._refuse_any(_is_among(narrow, _missing_values(self.attrs)), shown, "it would read as missing")
        return narrow

    def _with_gaps(self, present: Array, missing: Array) -> Array:
        if not missing.any():
            return present if present.size else np.empty(0, self.dtype)
        is_time = _is_date_unit(self.attrs.get("units")) or str(self.attrs.get("dtype")).startswith(
            "timedelta"
        )
        marks = _missing_values(self.attrs)
        if self.dtype.kind == "f":
            marks.append(np.nan)
        elif is_time and self.dtype.kind == "i" and self.dtype.itemsize == 8:
            marks.append(_NOT_A_TIME)
        with np.errstate(invalid="ignore"):
            usable = [
                mark for mark in marks if self.dtype.kind == "f" or np.array(mark).astype(self.dtype) == mark
            ]
        if not usable:
            raise self._refusal("a missing value", "it has no _FillValue")
        packed = np.full(missing.shape, usable[0], self.dtype)
        if present.size:
            packed[~missing] = present
        return packed


def _limits(dtype: Dtype) -> tuple[int, int]:
    limits = np.iinfo(dtype.str)
    return limits.min, limits.max
