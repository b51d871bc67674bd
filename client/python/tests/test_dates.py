"""Dates and durations, which are stored as h5py's `opaque_dtype` stores them."""

from datetime import UTC, date, datetime, timedelta, timezone

import h5py
import numpy as np
import pytest

import h5coord

TIMES = np.array(["2024-05-17T09:30:01", "NaT"], "M8[s]")
ROWS = np.array([(TIMES[0], [1, 2], "a")], [("at", "M8[ns]"), ("waits", "m8[ms]", 2), ("name", "S3")])
GIVEN = {
    "array": (TIMES, TIMES),
    "big-endian": (TIMES.astype(">M8[s]"), TIMES.astype(">M8[s]")),
    "scalar": (TIMES[0], TIMES[0]),
    "durations": (np.array([90], "m8[s]"), np.array([90], "m8[s]")),
    "rows": (ROWS, ROWS),
    "datetime": (datetime(2024, 5, 17, 9, 30, 0, 5), np.datetime64("2024-05-17T09:30:00.000005")),
    "with a zone": (
        [datetime(2024, 5, 17, 11, tzinfo=timezone(timedelta(hours=2)))],
        np.array(["2024-05-17T09"], "M8[us]"),
    ),
    "date": (date(2024, 5, 17), np.datetime64("2024-05-17")),
    "timedelta": (timedelta(seconds=1.5), np.timedelta64(1_500_000, "us")),
}


def assert_holds_all(file):
    for name, (_, expected) in GIVEN.items():
        for found in file[name][()], file.attrs[name]:
            assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes()), name


def test_they_need_no_dtype(path):
    with h5coord.File(path, "w") as f:
        for name, (value, _) in GIVEN.items():
            f[name] = f.attrs[name] = value
        assert_holds_all(f)
    for library in h5py, h5coord:
        with library.File(path) as f:
            assert_holds_all(f)
            assert h5py.check_opaque_dtype(f["array"].dtype)


def test_a_plain_dtype_takes_any_exact_spelling_of_a_date(path):
    with h5coord.File(path, "w") as f:
        for _ in range(2):
            times = f.require_dataset("times", (0,), "M8[s]", exact=True, maxshape=(None,), fillvalue="NaT")
        log = f.create_dataset("log", (0,), [("at", "M8[s]"), ("n", "i4")], maxshape=(None,))
        for value in TIMES[0], "2024-05-17T09:30:01", datetime(2024, 5, 17, 9, 30, 1, tzinfo=UTC):
            times.append(value)
            log.append((value, 1))
        times.append([])
        times.grow(4)
        for dataset, as_row in (times, lambda value: value), (log, lambda value: (value, 1)):
            with pytest.raises(OverflowError):
                dataset.append(as_row(datetime(2024, 5, 17, 9, 30, 1, 500)))
            for wrong in 5, timedelta(1):
                with pytest.raises(TypeError):
                    dataset.append(as_row(wrong))
    with h5py.File(path) as f:
        assert f["times"][:].tolist() == [TIMES[0].item()] * 3 + [None]
        assert f["log"][:].tolist() == [(TIMES[0].item(), 1)] * 3


def test_what_would_be_guessed_or_wrapped_is_refused(path):
    with h5coord.File(path, "w") as f:
        with pytest.raises(TypeError, match=r'needs a unit, as in "datetime64\[s\]"'):
            f.create_dataset("a", (1,), "M8")
        for value in TIMES, datetime(2024, 5, 17):
            with pytest.raises(TypeError, match=r'a dtype such as "datetime64\[ns\]"'):
                f.create_dataset("a", data=value, dtype="i8")
        with pytest.raises(OverflowError):
            f["a"] = [datetime(3000, 1, 1), np.datetime64(1, "ns")]
        with pytest.raises(OverflowError):
            f["a"] = timedelta.max
        assert list(f) == []
