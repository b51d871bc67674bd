"""pandas' dates in the columns of a table."""

import h5py
import numpy as np
import pandas as pd
import pytest

import h5coord

TEXTS = ["2024-05-17T09:30:00.123456789", "NaT"]


def frame():
    times = pd.to_datetime(TEXTS)
    zoned = times.tz_localize("UTC").tz_convert("Asia/Tokyo")
    return pd.DataFrame({"zoned": zoned, "wait": pd.to_timedelta([1, None], "ns")}, times.rename("at"))


def test_columns_keep_their_nanoseconds_and_zones_become_utc(path):
    with h5coord.File(path, "w") as f:
        dtype = [("at", "M8[ns]"), ("zoned", "M8[ns]"), ("wait", "m8[ns]")]
        f.create_dataset("log", (0,), dtype, maxshape=(None,)).append(frame())
        f.attrs["first"] = frame()["zoned"].iloc[0]
    with h5py.File(path) as f:
        rows = f["log"][:]
        assert list(map(str, rows["at"])) == list(map(str, rows["zoned"])) == TEXTS
        assert list(map(str, rows["wait"])) == ["1 nanoseconds", "NaT"]
        assert f.attrs["first"] == np.datetime64(TEXTS[0])


@pytest.mark.parametrize("name", ["at", "zoned"])
def test_a_field_of_integers_says_what_to_do(path, name):
    column = frame().reset_index()[[name]]
    with h5coord.File(path, "w") as f:
        log = f.create_dataset("log", (0,), [(name, "i8")], maxshape=(None,))
        with pytest.raises(TypeError, match=rf'column {name}: .* "datetime64\[ns\]"') as refusal:
            log.append(column)
        advised = str(refusal.value).rpartition(" as with ")[2].rstrip(".")
        log.append({name: eval(advised, {"np": np, "values": column[name][:1]})})
        assert log[name].tolist() == [1715938200]
