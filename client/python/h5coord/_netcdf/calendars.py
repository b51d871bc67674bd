"""CF's calendars, and dates from one in another."""

from datetime import datetime

import numpy as np

from .._dtypes import Array

#: The calendars in which NumPy's dates are encoded without cftime, which knows no nanoseconds.
NUMPY_CALENDARS = {"standard", "proleptic_gregorian"}
#: These name the same days differently. The days of a model's calendar, such as 360_day, are in no other.
REAL_CALENDARS = {*NUMPY_CALENDARS, "julian"}
_ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
#: The real calendars all agree on this day.
_COMMON_DAY = (250, 1, 1)


def calendar_name(calendar: str) -> str:
    return _ALIASES.get(calendar.lower(), calendar.lower())


def same_moments(dates: Array, calendar: str) -> Array:
    """NumPy's or cftime's dates of a real calendar as cftime's of another, to the microsecond."""
    # Only those who use such calendars need to have it installed.
    import cftime

    if dates.dtype.kind == "M":
        spans = (dates.astype("M8[us]") - np.datetime64(datetime(*_COMMON_DAY))).tolist()
    else:
        spans = [
            date - cftime.datetime(*_COMMON_DAY, calendar=date.calendar, has_year_zero=date.has_year_zero)
            for date in dates
        ]
    start = cftime.datetime(*_COMMON_DAY, calendar=calendar)
    return np.array([start + span for span in spans], object)
