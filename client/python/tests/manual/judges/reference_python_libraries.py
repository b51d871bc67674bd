import h5py
import netCDF4
import pandas as pd

with netCDF4.Dataset("climate.nc") as climate:
    assert climate["t"][:].tolist() == [280, 282]
with h5py.File("run.h5") as f:
    assert f["x"][:].sum() == 2_000_000
with h5py.File("atlas.h5") as f:
    assert f["runs/17/X"][:].trace() == 3
assert pd.read_hdf("tables.h5", "run17/log")["x"].tolist() == [1.5, 1.5]
