import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from support import assert_sound

from h5coord._netcdf.backend import H5coordBackend


def weather(start, count, step="D"):
    times = pd.date_range(start, periods=count, freq=step)
    values = 280 + np.add.outer(
        times.dayofyear.values + times.hour.values / 24, np.arange(12).reshape(3, 4) / 8
    )
    return xr.Dataset(
        {"t": (("time", "y", "x"), values, {"units": "K"}), "n": ("time", times.day.values.astype("i2"))},
        {"time": times, "y": [10.0, 20.0, 30.0]},
        {"title": "weather"},
    )


def ours(path, **options):
    return xr.open_dataset(path, engine=H5coordBackend, **options)


def judged(path, **options):
    """What netCDF-C reads, which our backend must read too."""
    assert_sound(path)
    theirs = xr.load_dataset(path, engine="netcdf4", **options)
    with ours(path, **options) as read:
        xr.testing.assert_identical(read, theirs)
        assert {name: read[name].dtype for name in read.variables} == {
            name: theirs[name].dtype for name in theirs.variables
        }
    return theirs


def ncdump(path):
    """The lines after the file's name, in no order."""
    output = subprocess.check_output([Path(sys.executable).with_name("ncdump"), path], text=True)
    return sorted(output.splitlines()[1:])
