import h5py
import netCDF4

with h5py.File("all.h5") as f:
    assert list(f["spectra"][:, 0]) == [task for task in (0, 1, 2, 2) for _ in range(10)]
    assert list(f["seed"]) == [100, 101, 102, 102]
    assert list(f["wavelength"]) == [400, 500, 600, 700]
with h5py.File("tasks.h5") as f:
    assert list(f) == ["000", "001", "002", "003"]
with netCDF4.Dataset("year.nc") as nc:
    assert str(netCDF4.num2date(nc["time"][-1], nc["time"].units)) == "2024-02-29 00:00:00"
    assert list(nc["rain"][:, 0]) == [1] * 31 + [2] * 29
