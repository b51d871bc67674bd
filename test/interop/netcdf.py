"""Makes netCDF-4 files, and says what netCDF-C reads in them."""

import json
import sys

import h5py
import netCDF4
import numpy as np


def month(path, days, units="days since 2020-01-01", model="NETCDF4"):
    days = int(days)
    with netCDF4.Dataset(path, "w", format=model) as nc:
        nc.title = "month"
        for name, length in (("time", days), ("record", None), ("station", 2), ("letters", 3)):
            nc.createDimension(name, length)
        time = nc.createVariable("time", "f8", ("time",))
        time.units, time[:] = units, np.arange(days)
        nc.createVariable("t", "f4", ("time",), zlib=True)[:] = np.arange(days) + days
        nc.createVariable("station", "S1", ("station", "letters"))[:] = [list("abc"), list("def")]
        nc.createVariable("v", "i4", ("station", "time"))[:] = np.arange(2 * days).reshape(2, days)
        nc.createVariable("log", "i2", ("record",))[:] = np.arange(days - 24)
        if model == "NETCDF4":
            sky = nc.createEnumType("u1", "sky", {"clear": 0, "cloudy": 1})
            nc.createVariable("weather", sky, ("station",), fill_value=0)[:] = np.array([1, 1], "u1")
            inner = nc.createGroup("inner")
            inner.createDimension("level", days - 25)
            inner.createVariable("p", "f8", ("time", "level"))[:] = np.arange(days * (days - 25)).reshape(days, -1)


def old(path):
    """As netCDF wrote before it stored every id."""
    month(path, 30)
    with h5py.File(path, "a") as f:
        del f.attrs["_NCProperties"]
        for name in ("time", "record"):
            del f[name].attrs["_Netcdf4Dimid"]


def unattached(path):
    """As netCDF writes under NC_NODIMSCALE_ATTACH, which its Python package does not offer."""
    month(path, 27)
    with h5py.File(path, "a") as f:
        for dataset in [member for group in (f, f["inner"]) for member in group.values()]:
            for name in {"DIMENSION_LIST", "REFERENCE_LIST"} & set(dataset.attrs):
                del dataset.attrs[name]


def stock_empty(path):
    h5py.File(path, "w").close()


def scales(path):
    with h5py.File(path, "w") as f:
        f["x"], f["y"] = np.arange(5), np.arange(5) * 2
        f["x"].make_scale()
        f["y"].dims[0].attach_scale(f["x"])


def stock_copy(path, *sources):
    """libhdf5 keeps the ids as they are."""
    with h5py.File(path, "w") as f:
        for index, source in enumerate(sources):
            group = f.create_group(str(index))
            with h5py.File(source) as other:
                other.copy("t", group)
                other.copy("time", group)
            for name, attribute in (("t", "DIMENSION_LIST"), ("time", "REFERENCE_LIST")):
                del group[name].attrs[attribute]
            group["t"].dims[0].attach_scale(group["time"])


def extend(path, name="added"):
    with netCDF4.Dataset(path, "a") as nc:
        nc.createDimension(name, 4)
        nc.createVariable(name, "i4", (name,))[:] = [1, 2, 3, 4]


def describe(group):
    variables = {
        name: {"dimensions": v.dimensions, "shape": v.shape, "type": getattr(v.datatype, "name", ""), "values": v[:].astype(str).tolist()}
        for name, v in group.variables.items()
    }
    return {**variables, **{name: describe(member) for name, member in group.groups.items()}}


def read(path):
    with netCDF4.Dataset(path) as nc:
        return describe(nc)


def attributes(path):
    with netCDF4.Dataset(path) as nc:
        return nc.ncattrs()


print(json.dumps([globals()[name](*arguments) for name, *arguments in json.loads(sys.argv[1])]))
