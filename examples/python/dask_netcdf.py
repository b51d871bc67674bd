"""Three dask workers append to one netCDF file, and then add a variable by blocks. Usage: dask_netcdf.py [FILE]"""

import sys

import dask.array
import numpy as np
import xarray as xr
from dask.distributed import Client

import h5coord

DAYS = 12
GRID = {"lat": np.linspace(-88, 88, 45), "lon": np.arange(0.0, 360, 4)}
PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768, "zlib": True}


def simulate(day, path):
    times = np.datetime64("2030-01-01") + np.timedelta64(6, "h") * np.arange(4 * day, 4 * day + 4)
    kelvins = np.full((4, 45, 90), 260.0 + day) + 30 * np.cos(np.radians(GRID["lat"]))[:, None]
    result = xr.Dataset({"t": (("time", "lat", "lon"), kelvins, {"units": "K"})}, {"time": times, **GRID})
    # Whichever worker is first creates the file.
    h5coord.to_netcdf(result, path, append_dim="time", encoding={"t": PACKED})


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "climate.nc"
    with Client(n_workers=3, threads_per_worker=1, dashboard_address=None) as client:
        client.gather(client.map(simulate, range(DAYS), path=path))

        with xr.open_dataset(path, engine="h5coord") as climate:
            t = climate["t"].load()
        # Each worker writes the blocks that it computes.
        h5coord.to_netcdf((t.chunk(time=16) - t.mean("time")).rename("anomaly"), path)

        # So they do for any dask array, into a dataset of any HDF5 file.
        with h5coord.File(f"{path}.h5", "w") as file:
            noise = dask.array.random.default_rng(1).normal(size=(600, 500), chunks=(100, 500))
            stored = file.create_dataset("noise", noise.shape, "f8", chunks=(100, 500), compression="gzip")
            dask.array.store(noise, stored, lock=False)

    days = t.sortby("time").resample(time="1D").mean()
    print(f"{len(days)} days, which warm by {float(days[-1].mean() - days[0].mean()):.1f} K")
