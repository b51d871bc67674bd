import h5py
import numpy as np
import pandas as pd
import xarray as xr

stored = xr.load_dataset("climate.nc", engine="netcdf4")
read = stored.sortby("time")
assert list(read["time"].values) == list(pd.date_range("2030-01-01", periods=48, freq="6h").values)
assert np.allclose(read["t"].sel(lat=0).T, 290 + np.arange(48) // 4)
assert np.allclose(read["anomaly"].transpose(..., "time"), np.arange(48) // 4 - 5.5)
assert read["t"].encoding["dtype"] == "i2"
with h5py.File("plain.h5") as f:
    np.testing.assert_array_equal(f["t"], stored["t"])
