"""Sources for `h5coord concat`, and what h5py and netCDF4 must find in its results.

    concat.py make FOLDER        makes a folder of sources for each case
    concat.py judge FOLDER CASE...  prints what is wrong with each case's out.h5, as JSON
"""

import glob
import json
import os
import sys
import traceback

import anndata
import cftime
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix

rng = np.random.default_rng(1)
MAKERS, JUDGES = {}, {}


def sources_of(*names, count=3):
    def register(make):
        for name in names or [make.__name__]:
            MAKERS[name] = (make, count)
        return make

    return register


def judges(name):
    return lambda judge: JUDGES.setdefault(name, judge)


def opened(opener=h5py.File):
    return opener("out.h5"), [opener(path) for path in sorted(glob.glob("[0-9]*.h5"))]


def assert_joined(out, sources, name, axis=0):
    assert_array_equal(out[name][...], np.concatenate([f[name][...] for f in sources], axis), name)


def assert_stacked(out, sources, name):
    assert_array_equal(out[name][...], np.stack([f[name][...] for f in sources]), name)


@sources_of()
def kinds(path, i):
    rows = [8, 5, 11][i]
    with h5py.File(path, "w", libver=["earliest", "latest", "latest"][i], userblock_size=512 * i) as f:
        f.attrs.update(title="kinds", task=i)
        values = rng.integers(0, 99, (rows, 5, 7))
        f.create_dataset("a/gzip", data=values, chunks=(4, 2, 3), compression="gzip", shuffle=True, fletcher32=True)
        f["a/gzip"].attrs["units"] = "counts"
        f["a/gzip"].attrs["actual_range"] = [i, 99]
        f.create_dataset("rechunked", data=values, chunks=(i + 1, 5, 7), compression=["lzf", "gzip", None][i])
        f["plain"] = rng.random((rows, 3))
        f["swapped"] = np.arange(rows, dtype=["<i4", ">i4", "<i4"][i])
        f.create_dataset("names", data=np.array([b"x" * (2 + 3 * i)] * rows), compression="gzip", shuffle=True)
        f["text"] = np.array([f"é{i}{n}" for n in range(rows)], h5py.string_dtype())
        fields = [("id", "i2"), ("tag", f"S{4 - i}"), ("x", "f8", (2,))]
        f["table"] = np.array([(n, b"ab", (n, i)) for n in range(rows)], np.dtype(fields, align=i == 1))
        f["flags"] = rng.random(rows) > 0.5
        f["state"] = np.ones(rows, h5py.enum_dtype(dict(list({"off": 0, "on": 1}.items())[:: (-1) ** i])))
        ragged = f.create_dataset("ragged", (rows,), h5py.vlen_dtype("i4"))
        ragged[1] = np.arange(i + 2)
        f.create_dataset("sparse", (rows, 4), "f4", chunks=(2, 4), fillvalue=-1)[rows - 1] = i
        f["found"] = [] if i == 1 else np.ones((2, 3), "u1")
        f["hits"] = np.full((2, 3), i, "i2") if i else []
        f["gain"], f["version"], f["nothing"] = 2.5, "1.0", h5py.Empty("f4")
        f["type"] = np.dtype("<u2")
        f.create_dataset("typed", data=np.arange(rows), dtype=f["type"])
        f["hard"], f["soft"] = f["plain"], h5py.SoftLink("/a/gzip")
        f["outer"] = h5py.ExternalLink("../many/0000.h5", "/task")
        f["refs"] = np.array([f["gain"].ref] * rows, h5py.ref_dtype)
        f.attrs["main"] = f["plain"].ref


@judges("kinds")
def _():
    out, sources = opened()
    assert list(out) == list(sources[0])
    for name in "a/gzip rechunked plain swapped names text flags state sparse typed soft".split():
        assert_joined(out, sources, name)
        assert out[name].maxshape[0] is None
        assert out[name].dtype == sources[2 if name == "names" else 0][name].dtype
    for name in ("a/gzip", "rechunked", "sparse"):
        for trait in ("chunks", "compression", "shuffle", "fletcher32", "fillvalue"):
            assert getattr(out[name], trait) == getattr(sources[0][name], trait), (name, trait)
    for field in ("id", "tag", "x"):
        assert_array_equal(out["table"][field], np.concatenate([f["table"][field] for f in sources]))
    assert [list(row) for row in out["ragged"]] == [list(row) for f in sources for row in f["ragged"]]
    assert h5py.check_enum_dtype(out["state"].dtype) == {"off": 0, "on": 1}
    assert out["found"].shape == (4, 3)
    assert_joined(out, sources[1:], "hits")
    assert out["hits"].dtype == "i2"
    assert (out["gain"][()], out["version"][()], out["nothing"].shape) == (2.5, b"1.0", None)
    assert out["hard"] == out["plain"] == out[out.attrs["main"]]
    assert out["typed"].id.get_type().committed() and out["outer"][0] == 0
    assert {out[ref].name for ref in out["refs"]} == {"/gain"}
    assert dict(out["a/gzip"].attrs) == {"units": "counts"}
    assert (out.attrs["title"], out.attrs["task"]) == ("kinds", 0)
    record = json.loads(out.attrs["h5coord_concat"])
    assert [source["path"] for source in record["sources"]] == ["0000.h5", "0001.h5", "0002.h5"]


@sources_of()
def stored(path, i):
    with h5py.File(path, "w") as f:
        values = rng.random((8, 6))
        f.create_dataset("x", data=values, chunks=(4, 4), compression="gzip", compression_opts=9)
        # No filter has this id, so only the stored bytes can be copied.
        odd = f.create_dataset("odd", (4,), "u1", chunks=(4,), compression=333, allow_unknown_filter=True)
        odd.id.write_direct_chunk((0,), bytes([i] * 9))
        f.create_dataset("zfp", data=values[:7], chunks=(4, 6), **hdf5plugin.Zfp(accuracy=0.01))
        f.create_dataset("scaled", data=values[:7] * (i + 1), chunks=(4, 6), scaleoffset=1, compression="gzip")
        f.create_dataset("blosc", data=values[:7], chunks=(4, 6), **hdf5plugin.Blosc2())


@judges("stored")
def _():
    out, sources = opened()
    for i, f in enumerate(sources):
        assert out["x"].id.read_direct_chunk((8 * i + 4, 4)) == f["x"].id.read_direct_chunk((4, 4))
        assert out["odd"].id.read_direct_chunk((4 * i,)) == (0, bytes([i] * 9))
    for name in ("x", "zfp", "scaled", "blosc"):
        assert_joined(out, sources, name)


@sources_of("large", "threads")
def large(path, i):
    with h5py.File(path, "w") as f:
        values = rng.integers(0, 999, (25, 200, 200), "u2")
        f.create_dataset("x", data=values, chunks=(4, 100, 200), compression="gzip", compression_opts=1)
        f["big"] = np.full((3_000_000 * (i == 1) + 1, 3), i, "u1")


@judges("large")
@judges("threads")
def _():
    for name in ("x", "big"):
        assert_joined(*opened(), name)


@sources_of("scales", "stack", "only")
def scales(path, i):
    with h5py.File(path, "w") as f:
        f["t"], f["wavelength"], f["response"] = np.arange(4) + 4 * (i * ("stack" not in os.getcwd())), [1.0, 2], [5, 6]
        f.create_dataset("spectra", data=rng.random((4, 2)), chunks=(2, 2), **hdf5plugin.Blosc2())
        f["seed"], f["mask"], f["log"] = i, [1, 0, 1], f"run {i}"
        for axis, name in enumerate(("t", "wavelength")):
            f[name].make_scale(name)
            f["spectra"].dims[axis].attach_scale(f[name])
        f["response"].dims[0].attach_scale(f["wavelength"])
        f["spectra"].dims[1].label = "colour"


@judges("scales")
def _():
    out, sources = opened()
    for name in ("t", "spectra"):
        assert_joined(out, sources, name)
    assert_stacked(out, sources, "seed")
    assert [list(out[name]) for name in ("wavelength", "response", "mask")] == [[1, 2], [5, 6], [1, 0, 1]]
    assert [axis[0].name for axis in out["spectra"].dims] == ["/t", "/wavelength"] and "log" not in out


@judges("stack")
def _():
    out, sources = opened()
    for name in ("spectra", "response", "seed", "mask", "log"):
        assert_stacked(out, sources, name)
    assert [[s.name for s in axis.values()] for axis in out["spectra"].dims] == [[], ["/t"], ["/wavelength"]]
    assert [axis.label for axis in out["spectra"].dims] == ["", "", "colour"]
    assert h5py.h5ds.is_attached(out["spectra"].id, out["t"].id, 1)


@judges("only")
def _():
    out, sources = opened()
    assert list(out) == ["spectra", "t", "wavelength"]
    assert_joined(out, sources, "spectra")


@sources_of()
def columns(path, i):
    with h5py.File(path, "w") as f:
        f["plain"], f["names"] = rng.random((3, i + 2)), [1, 2, 3]
        f.create_dataset("chunked", data=rng.random((3, 4 + i, 2)), chunks=(2, 2, 2), compression="gzip")


@judges("columns")
def _():
    out, sources = opened()
    for name in ("plain", "chunked"):
        assert_joined(out, sources, name, 1)
    assert list(out["names"]) == [1, 2, 3]


def month(path, i, model="NETCDF4", unlimited=True, calendar="standard", units=None, dtype="f8", lat=(1, 2, 3)):
    days = [31, 28, 30][i]
    with netCDF4.Dataset(path, "w", format=model) as nc:
        nc.title, nc.history = "month", f"run {i}"
        for name, length in (("unused", 5), ("time", None if unlimited else days), ("lat", 3), ("edge", 2)):
            nc.createDimension(name, length)
        time = nc.createVariable("time", dtype, ("time",), fill_value=-1)
        time.units = units or ["days since 2020-01-01", "hours since 2020-2-1 06:00 +02:00", "days since 2020-03-01"][i]
        time.calendar, time.bounds = calendar, "time_bounds"
        time[:] = np.arange(days) * (24 if "hours" in time.units else 1)
        nc.createVariable("time_bounds", dtype, ("time", "edge"))[:] = time[:][:, None] + [0, 3]
        nc.createVariable("lat", "f4", ("lat",))[:] = lat
        t = nc.createVariable("t", "i2", ("time", "lat"), zlib=True, fill_value=-99)
        t.scale_factor, t.units = 0.5, "K"
        t[:] = np.ma.masked_less(rng.integers(0, 99, (days, 3)), 20)
        nc.createVariable("height", "f4", ("lat",))[:] = [4, 5, 6]
        nc.createVariable("crs", "i4")[...] = 7
        if model == "NETCDF4":
            nc.createVariable("across", "f4", ("lat", "time"))[:] = rng.random((3, days))
            short = nc.createVariable("short", "f4", ("time",))
            short[: 2 + i] = i
            sky = nc.createEnumType("u1", "sky", {"clear": 0, "cloudy": 1})
            inner = nc.createGroup("inner")
            inner.createVariable("weather", sky, ("time",), fill_value=0)[:] = np.ones(days, "u1")
            inner.createVariable("note", str, ("time",))[1] = f"month {i}"


def dates(nc, name):
    return cftime.num2date(nc[name][:], nc["time"].units, nc["time"].calendar)


def judge_months(*names, units=None):
    out, sources = opened(netCDF4.Dataset)
    assert out.dimensions["time"].isunlimited() and out["time"].units == (units or sources[0]["time"].units)
    for name in ("time", "time_bounds"):
        assert_array_equal(dates(out, name), np.concatenate([dates(nc, name) for nc in sources]))
    for name in ("t", *names):
        axis = out[name].dimensions.index("time")
        assert out[name][:].tolist() == np.ma.concatenate([nc[name][:] for nc in sources], axis).tolist(), name
        assert out[name].dimensions == sources[0][name].dimensions
    assert list(out["lat"][:]) == [1, 2, 3] and out.title == "month"
    assert out["t"].filters()["zlib"] and out["t"].dtype == "i2"
    model = out.data_model
    variables = list(out.variables)
    out.close()
    # netCDF can go on writing it.
    with netCDF4.Dataset("out.h5", "a") as nc:
        nc["t"][len(nc["time"])] = [1, 2, 3]
    return model, variables


sources_of("months", "resumed")(month)
sources_of("classic")(lambda path, i: month(path, i, "NETCDF4_CLASSIC", calendar="noleap"))
sources_of("fixed")(
    lambda path, i: month(path, i, unlimited=False, calendar="360_day", dtype="i4", units=f"days since 200{i}-02-30")
)
sources_of("julian")(lambda path, i: month(path, i, units=f"days since {['1-1-1', '1500-03-01', '1582-10-15'][i]}"))


@judges("months")
@judges("resumed")
@judges("fixed")
@judges("julian")
def _():
    names = ["time", "time_bounds", "lat", "t", "height", "crs", "across", "short"]
    assert judge_months("across", "short", "inner/weather", "inner/note") == ("NETCDF4", names)


@judges("classic")
def _():
    assert judge_months() == ("NETCDF4_CLASSIC", ["time", "time_bounds", "lat", "t"])


sources_of("members")(lambda path, i: month(path, 0))


@judges("members")
def _():
    out, sources = opened(netCDF4.Dataset)
    for name in ("t", "crs", "height", "across", "short", "inner/weather"):
        assert out[name][:].tolist() == [nc[name][...].tolist() for nc in sources], name
        assert out[name].dimensions == ("member", *sources[0][name].dimensions)
    assert len(out.dimensions["member"]) == 3 and out["time_bounds"].dimensions == ("time", "edge")


@sources_of("steps", "coarse", count=7)
def steps(path, i):
    """xarray counts whole days from the one time that each file has, and so would not reach the next."""
    time = np.datetime64("2024-01-01", "ns") + np.timedelta64([0, 6, 12, 18, 24, 30, 36][i] * 60 + (i == 6), "m")
    xr.Dataset({"t": ("time", [i])}, {"time": [time]}).to_netcdf(path, engine="netcdf4")


@judges("steps")
def _():
    out, sources = opened(lambda path: xr.open_dataset(path, engine="netcdf4"))
    xr.testing.assert_equal(out, xr.concat(sources, "time"))
    assert out["time"].encoding["units"] == "minutes since 2024-01-01 00:00:00"


sources_of("whole-days")(lambda path, i: month(path, i, dtype="i4"))


@judges("whole-days")
def _():
    judge_months(units="hours since 2020-01-01")


def frame(i, categories="ab"):
    rows = np.arange(4) + 4 * i
    return pd.DataFrame({"n": rows, "x": rng.random(4), "kind": pd.Categorical([*categories] * 2)}, rows.astype(str))


@sources_of()
def frames(path, i):
    frame(i).assign(name="x" * (i + 1)).reset_index(drop=True).to_hdf(path, key="table", format="table", data_columns=["n"])
    frame(i).drop(columns="kind").to_hdf(path, key="fixed")
    pd.Series([i, i], pd.date_range(f"2024-{i + 1}-1", periods=2)).to_hdf(path, key="daily")


@judges("frames")
def _():
    for key in ("fixed", "table"):
        out, sources = opened(lambda path: pd.read_hdf(path, key))
        pd.testing.assert_frame_equal(out, pd.concat(sources))
    assert pd.read_hdf("out.h5", "daily").index.freq is None
    assert list(pd.read_hdf("out.h5", "table", where="n > 6")["n"]) == [7, 8, 9, 10, 11]


@sources_of()
def cells(path, i):
    anndata.AnnData(rng.random((4, 3)), frame(i), uns={"colours": [1, 2]}).write_h5ad(path)


@judges("cells")
def _():
    out, sources = opened(anndata.read_h5ad)
    joined = anndata.concat(sources)
    assert_array_equal(out.X, joined.X)
    pd.testing.assert_frame_equal(out.obs, joined.obs)
    assert list(out.var_names) == list(joined.var_names) and list(out.uns["colours"]) == [1, 2]


@sources_of(count=10)
def many(path, i):
    with h5py.File(path, "w") as f:
        f["task"] = np.full(3 + i % 2, i)
        # So many that a commit takes only a few sources.
        for n in range(255):
            f[f"more/{n}"] = [i]


@judges("many")
def _():
    for name in ("task", "more/0", "more/254"):
        assert_joined(*opened(), name)


@sources_of(count=6)
def alike(path, i):
    """They differ only in their rows, and some in an attribute of the root."""
    with h5py.File(path, "w") as f:
        f.attrs["pair"] = i // 2
        f["gain"], f["x"] = 2, rng.random(3)
        f.create_dataset("chunked", data=rng.random(4), chunks=(2,))
        f["text"] = np.array([f"task {i}"], h5py.string_dtype())


@judges("alike")
def _():
    for name in ("x", "chunked", "text"):
        assert_joined(*opened(), name)


@sources_of("killed", count=5)
def heavy(path, i):
    with h5py.File(path, "w") as f:
        f["task"] = [i]
        f.create_dataset("x", data=np.full((17, 2**20), i, "u1") + np.arange(17, dtype="u1")[:, None], chunks=(1, 2**20))


@judges("killed")
def _():
    out, sources = opened()
    count = len(json.loads(out.attrs["h5coord_concat"])["sources"])
    for name in ("task", "x"):
        assert_joined(out, sources[:count], name)


@judges("killed/merged")
def _():
    with h5py.File("out.h5") as out:
        for name, group in out.items():
            with h5py.File(f"../{name}.h5") as f:
                assert_array_equal(group["x"], f["x"])


def edited(edit):
    def make(path, i):
        month(path, i)
        if i == 1:
            with netCDF4.Dataset(path, "a") as nc:
                edit(nc)

    return make


def pair(fill):
    def make(path, i):
        with h5py.File(path, "w") as f:
            f["rows"] = [i]
            fill(f, i)

    return make


def uneven(f, i):
    f["t"] = [1, 2][: i + 1]
    f["t"].make_scale()
    f["rows"].dims[0].attach_scale(f["t"])


def virtual(f, i):
    layout = h5py.VirtualLayout((1,), "i8")
    layout[:] = h5py.VirtualSource(f["rows"])
    f.create_virtual_dataset("x", layout)


def many_chunks(path, i):
    """Many axes make each chunk's entry in the index large."""
    space = h5py.h5s.create_simple((1 + 125_000 * i, *[1] * 31))
    storage = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    storage.set_chunk((1,) * 32)
    storage.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(path, "w", libver="latest") as f:
        h5py.h5d.create(f.id, b"x", h5py.h5t.STD_U8LE, space, storage)


def with_attribute(target, name, values):
    return pair(lambda f, i: f[target].attrs.create(name, values[i]))


def with_values(*values):
    return pair(lambda f, i: values[i] is None or f.create_dataset("x", data=values[i]))


def as_dates(unit):
    return np.array([1], f"M8[{unit}]").astype(h5py.opaque_dtype(np.dtype(f"M8[{unit}]")))


REFUSED = {
    "units": edited(lambda nc: nc["t"].setncattr("units", "degC")),
    "packing": edited(lambda nc: nc["t"].setncattr("scale_factor", 0.25)),
    "offset": edited(lambda nc: nc["t"].setncattr("add_offset", 273.0)),
    "missing": edited(lambda nc: nc["t"].setncattr("missing_value", np.int16(0))),
    "calendar": edited(lambda nc: nc["time"].setncattr("calendar", "noleap")),
    "month-units": edited(lambda nc: nc["time"].setncattr("units", "months since 2020-02-01")),
    "dimensions": edited(lambda nc: nc.renameDimension("edge", "side")),
    "coordinate": lambda path, i: month(path, i, lat=(1, 2, 3 + i)),
    "categories": lambda path, i: frame(i, ["ab", "cd"][i]).to_hdf(path, key="x", format="table"),
    "pickle": lambda path, i: pd.DataFrame({"name": ["a", "b"]}).to_hdf(path, key="x"),
    "matrix": lambda path, i: anndata.AnnData(csr_matrix(np.eye(2))).write_h5ad(path),
    "float32": lambda path, i: month(path, i, dtype="f4", units=f"seconds since {1970 + 50 * i}-01-01"),
    "overflow": lambda path, i: month(path, i, dtype="i2", units=f"days since {1900 + 100 * i}-01-01"),
    "fill": pair(lambda f, i: f.create_dataset("x", (1,), "i4", fillvalue=-i)),
    "scalar": with_values(1, 2),
    "dtype": with_values([1], [1.5]),
    "shape": with_values([[1]], [[1, 2]]),
    "enum": with_values(*(np.ones(1, h5py.enum_dtype({"a": i, "b": 1 - i})) for i in (0, 1))),
    "dates": with_values(as_dates("s"), as_dates("ms")),
    "lacking": with_values([1], None),
    "extra": with_values(None, [1]),
    "attribute": with_attribute("rows", "gain", (1, 2)),
    "group-units": with_attribute("/", "units", ("m", "km")),
    "root-scale": with_attribute("/", "scale_factor", (1, 2)),
    "uneven": pair(uneven),
    "region": pair(lambda f, i: f.create_dataset("x", data=[f["rows"].regionref[:1]], dtype=h5py.regionref_dtype)),
    "virtual": pair(virtual),
    "netcdf3": lambda path, i: netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC").close(),
    "index": many_chunks,
    "external": pair(lambda f, i: f.__setitem__("x", h5py.ExternalLink(f"data{i}.h5", "/x"))),
}
sources_of("late", count=7)(with_values(1, 1, 1, 1, 1, 1, 2))
for case, maker in REFUSED.items():
    sources_of(case, count=2)(maker)

action, folder, *cases = sys.argv[1:]
faults = {}
for case in cases or MAKERS:
    os.makedirs(os.path.join(folder, case), exist_ok=True)
    os.chdir(os.path.join(folder, case))
    if action == "make":
        maker, count = MAKERS[case]
        for index in range(count):
            maker(f"{index:04}.h5", index)
        continue
    try:
        JUDGES[case]()
    except Exception:
        faults[case] = traceback.format_exc()
print(json.dumps(faults))
