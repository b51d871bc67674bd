"""netCDF-C judges what `to_netcdf` writes, through netCDF4 and ncdump."""

import subprocess
import sys

import cftime
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from netcdf_support import judged, ncdump, weather
from support import assert_sound, python
from xarray.testing import assert_identical

import h5coord

PACKED = {"dtype": "i2", "scale_factor": 0.125, "add_offset": 280.0, "_FillValue": -999}


def menagerie():
    cloud = np.dtype("u1", metadata={"enum": {"clear": 0, "cloudy": 1}, "enum_name": "cloud"})
    attrs = {"empty": "", "text": "é", "texts": ["a", "b"], "one": 3, "many": np.float32([1, 2])}
    dataset = weather("2000-01-01", 2).assign(
        name=("y", ["a", "bé", ""], attrs),
        code=("y", [b"a", b"bb", b"c"]),
        chars=("y", ["é", "b", "ccc"]),
        flag=("y", [True, False, True]),
        span=("y", pd.to_timedelta([1, 2, None], "h")),
        seen=("y", pd.to_datetime(["2001-01-01", None, "2001-01-03"])),
        gaps=("y", np.float32([1, np.nan, np.inf])),
        big=("y", np.uint64([2**64 - 1, 0, 2**63 + 1])),
        sky=("y", np.uint8([0, 1, 0])),
        bounds=(("time", "side"), pd.date_range("2000-01-01", periods=4, freq="12h").values.reshape(2, 2)),
        side=("y", [1, 2, 3]),
        scalar=1.5,
        word="hello",
    )
    dataset = dataset.assign_coords(height=2.0, area=(("y", "x"), np.ones((3, 4))), site=[b"ab", b"cd"])
    dataset["time"].attrs["bounds"] = "bounds"
    dataset["time"].encoding["units"] = "hours since 1999-12-31"
    dataset["bounds"].encoding["dtype"] = np.dtype("i8")
    dataset["chars"].encoding["dtype"] = "S1"
    dataset["sky"].encoding["dtype"] = cloud
    dataset["t"].encoding = {**PACKED, "zlib": True, "chunksizes": (1, 3, 2)}
    return dataset.assign_attrs(attrs)


def test_the_file_is_the_one_that_xarray_writes(write, nc, tmp_path):
    write(menagerie())
    menagerie().to_netcdf(tmp_path / "theirs.nc", unlimited_dims=["time"])
    assert_identical(judged(nc), judged(tmp_path / "theirs.nc"))
    assert ncdump(nc) == ncdump(tmp_path / "theirs.nc")
    with netCDF4.Dataset(nc) as stock:
        assert (stock["t"].chunking(), stock["t"].filters()["zlib"]) == ([1, 3, 2], True)


@pytest.mark.parametrize("decode_cf", [True, False])
def test_what_was_opened_from_a_file_is_written_as_it_was(write, nc, tmp_path, decode_cf):
    menagerie().drop_vars(["code", "chars", "site"]).to_netcdf(
        tmp_path / "theirs.nc", unlimited_dims=["time"]
    )
    with xr.open_dataset(tmp_path / "theirs.nc", decode_cf=decode_cf) as opened:
        for step in (0, 1):
            write(opened.isel(time=[step]), append_dim="time")
    assert_identical(judged(nc), judged(tmp_path / "theirs.nc"))


def test_netcdf_and_h5coord_take_turns(write, nc):
    parts = [weather(f"2000-0{month}-01", 3) for month in (1, 2, 3)]
    write(parts[0])
    with netCDF4.Dataset(nc, "a") as stock:
        stock["time"][3] = netCDF4.date2num(pd.Timestamp("2000-01-20"), stock["time"].units)
        stock["t"][3] = 1
        stock["t"].comment = "edited"
        stock.createDimension("z", 2)
        stock.createVariable("depth", "f4", ("z", "x"))[:] = 7
        stock.createGroup("inner").createVariable("longer", "f4", ("time",))[:5] = 2
    write(parts[1], append_dim="time")
    write(xr.Dataset({"w": (("z", "k"), np.ones((2, 5)))}, {"z": [5, 6], "x": [1, 2, 3, 4]}))
    write(parts[2], group="a/b", append_dim="time")
    with netCDF4.Dataset(nc, "a") as stock:
        assert (stock["depth"].dimensions, stock["t"].dimensions) == (("z", "x"), ("time", "y", "x"))
        stock["a/b"].createVariable("last", "i1", ("x",))[:] = 1
    read = judged(nc, decode_times=False)
    assert read["n"].values.tolist() == [1, 2, 3, -32767, -32767, 1, 2, 3]
    np.testing.assert_array_equal(read["t"][5:], parts[1]["t"])
    assert (read["t"].comment, read["x"].values.tolist()) == ("edited", [1, 2, 3, 4])
    assert_identical(judged(nc, group="a/b").drop_vars("last"), parts[2])
    assert judged(nc, group="inner")["longer"].count() == 8


@pytest.mark.parametrize("format_", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_an_append_has_the_file_s_own_units_and_packing(write, nc, format_):
    first, second = weather("2000-01-01", 2), weather("2000-02-01", 3, "6h")
    second["t"][0, 0, 0] = np.nan
    encoding = {"t": PACKED, "time": {"units": "hours since 1900-01-01", "dtype": "i4"}}
    first.to_netcdf(nc, format=format_, encoding=encoding, unlimited_dims=["time"])
    second["time"].encoding["units"] = "days since 2000-02-01"
    write(second.transpose("x", "time", "y"), append_dim="time", encoding={"t": {"dtype": "f4"}})
    # The same again, as it is stored in a file of other settings.
    raw = xr.Dataset().assign(
        t=(("time", "y", "x"), np.full((1, 3, 4), 4, "i1"), {"scale_factor": 0.5, "add_offset": 300}),
        n=("time", [9.0]),
        time=("time", [1.5], {"units": "days since 2000-03-01"}),
    )
    write(raw, append_dim="time")
    read = judged(nc)
    assert_identical(read.isel(time=slice(5)), xr.concat([first, second], "time"))
    assert (read["time"][5], read["t"][5].mean()) == (np.datetime64("2000-03-02T12"), 302)
    with netCDF4.Dataset(nc) as stock:
        assert (stock.data_model, stock["t"].dtype, stock["time"][2]) == (format_, "i2", 877320)


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_an_append_keeps_the_calendar_and_the_bounds(write, nc, calendar):
    times = xr.date_range("2000-02-27", periods=7, freq="18h", calendar=calendar, use_cftime=True).values
    whole = xr.Dataset(
        {"edges": (("time", "side"), np.stack([times[:-1], times[1:]], 1))}, {"time": times[1:]}
    )
    whole["time"].attrs["bounds"] = "edges"
    for part in (slice(1), slice(1, 6)):
        write(whole.isel(time=part), append_dim="time")
    assert_identical(judged(nc), whole)


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_coarse_times_and_characters_are_appended_to_netcdf_s_own_variables(write, nc, dtype):
    whole = xr.Dataset(
        {"span": ("time", np.array([1, 2], "m8[s]")), "code": ("time", [b"ab", b"cd"])},
        {"time": np.array(["2000-01-01", "2000-01-02"], "M8[s]")},
    )
    first = whole.isel(time=[0])
    first["span"] = first["span"].astype("m8[ns]")
    first["time"] = first["time"].astype("M8[ns]")
    units = {"time": "milliseconds since 1999-01-01", "span": "milliseconds"}
    encoding = {name: {"units": unit, "dtype": dtype} for name, unit in units.items()}
    first.to_netcdf(nc, encoding=encoding, unlimited_dims=["time"])
    write(whole.isel(time=[1]), append_dim="time")
    read = judged(nc)
    for name in whole.variables:
        np.testing.assert_array_equal(read[name], whole[name])


@pytest.mark.parametrize(
    ("encoding", "filter_id"),
    [
        ({"compression": "zstd", "complevel": 3}, 32015),
        ({"compression": "bzip2", "fletcher32": True}, 307),
        ({"compression": "blosc_lz4"}, 32001),
        ({"compression": "szip", "szip_coding": "ec"}, 4),
        ({"compression": hdf5plugin.Bitshuffle()}, 32008),
    ],
)
def test_netcdf_s_names_of_filters(write, nc, encoding, filter_id):
    values = np.arange(4000) % 7
    write(column(values), encoding={"v": encoding})
    assert_sound(nc)
    with h5py.File(nc) as stock:
        assert stock["v"].id.get_create_plist().get_filter_by_id(filter_id)
        assert np.array_equal(stock["v"], values)


def column(values, **attrs):
    return xr.Dataset({"v": ("row", np.array(values), attrs)})


def dates(*texts):
    return np.array(texts, "M8[ns]")


@pytest.mark.parametrize(
    ("first", "encoding", "second", "why"),
    [
        ([280.0], PACKED, column([9000.0]), "out of range"),
        ([280.0], PACKED, column([np.inf]), "out of range"),
        ([280.0], PACKED, column([280 - 999 / 8]), "read as missing"),
        ([1], {"dtype": "i1"}, column([128]), "out of range"),
        ([1], {}, column([2.0**63]), "out of range"),
        ([1], {}, column([1.5]), "no whole number"),
        ([1], {}, column([np.nan]), "no _FillValue"),
        ([1], {}, column(["1"]), "not values of"),
        ([1], {}, column(dates("2000")), "not values of"),
        ([1.0], {"dtype": "f4"}, column([1e39]), "out of range"),
        ([1.0], {"dtype": "f4"}, column([2**24 + 1]), "rounded"),
        ([1.0], {}, column([1j]), "not values of"),
        ([1.0], {}, column([1.0], units="degC"), "units 'K'"),
        ([True], {}, column([2]), "out of range"),
        ([b"ab"], {}, column([b"abc"]), "over 2 bytes"),
        (["ab"], {}, column([1]), "holds text"),
        (
            dates("2000"),
            {"units": "days since 2000-01-01"},
            column(dates("2000-01-02T06")),
            "no whole number",
        ),
        (dates("2000"), {}, column(dates("2000-01-02T00:00:00.000000001")), "no whole number"),
        (dates("2000"), {"units": "seconds since 2000-01-01", "dtype": "i4"}, column(dates("2100")), "range"),
        (
            dates("2000"),
            {"units": "hours since 1900-01-01", "dtype": "f4"},
            column(dates("2000-01-01T00:01")),
            "rounded",
        ),
        (
            dates("2000"),
            {"units": "days since 2000-01-01", "calendar": "noleap"},
            xr.Dataset({"v": xr.Variable("row", dates("2000-02-29"), encoding={"calendar": "noleap"})}),
            "leap day",
        ),
        (dates("2000"), {}, column([5]), "not values of"),
        (np.array([1], "m8[h]"), {"units": "hours"}, column(np.array([90], "m8[m]")), "no whole number"),
    ],
)
@pytest.mark.filterwarnings("ignore:Times can't be serialized")
def test_a_value_that_the_file_cannot_hold_is_refused(nc, first, encoding, second, why):
    first = column(first, **({"units": "K"} if "units" in second["v"].attrs else {}))
    with h5coord.File(nc, "w", durability="process") as f:
        h5coord.to_netcdf(
            xr.Dataset({"a": ("row", [1]), **first}), f, append_dim="row", encoding={"v": encoding}
        )
        with pytest.raises((ValueError, TypeError), match=why):
            h5coord.to_netcdf(xr.Dataset({"a": ("row", [2]), **second}), f, append_dim="row")
        assert (len(f["a"]), len(f["v"])) == (1, 1)


def day(calendar, *fields):
    return cftime.datetime(*fields, calendar=calendar)


@pytest.mark.parametrize(
    ("calendar", "given", "stored"),
    [
        ("standard", column([day("julian", 2000, 3, 1, 5, 6, 7, 8)]), (2000, 3, 14, 5, 6, 7, 8)),
        ("standard", column([0], units="days since 2000-03-01", calendar="julian"), (2000, 3, 14)),
        ("standard", column([day("proleptic_gregorian", 1582, 10, 14)]), (1582, 10, 4)),
        ("proleptic_gregorian", column([day("standard", 1582, 10, 4)]), (1582, 10, 14)),
        ("julian", column(dates("2000-03-14T05")), (2000, 3, 1, 5)),
        ("gregorian", column(dates("2000-03-01")), (2000, 3, 1)),
        ("proleptic_gregorian", column(dates("2000-03-01")), (2000, 3, 1)),
        ("365_day", column([day("noleap", 2000, 3, 1)]), (2000, 3, 1)),
    ],
)
def test_a_date_of_another_calendar_is_stored_as_the_same_moment(nc, calendar, given, stored):
    encoding = {"v": {"calendar": calendar}}
    with h5coord.File(nc, "w", durability="process") as f:
        h5coord.to_netcdf(column([day(calendar, 2000, 1, 1)]), f, append_dim="row", encoding=encoding)
        h5coord.to_netcdf(given, f, append_dim="row")
    with netCDF4.Dataset(nc) as stock:
        v = stock["v"]
        assert netCDF4.num2date(v[1], v.units, v.calendar) == day(calendar, *stored)


@pytest.mark.parametrize(
    ("calendar", "given", "own"),
    [
        ("standard", column([day("noleap", 2000, 3, 1)]), "noleap"),
        ("noleap", column([day("noleap", 2000, 3, 1), day("360_day", 2000, 3, 2)]), "360_day"),
        ("noleap", column([0], units="days since 2000-03-01", calendar="360_day"), "360_day"),
        ("360_day", column(dates("2000-03-01")), "proleptic_gregorian"),
    ],
)
def test_dates_pass_neither_into_nor_out_of_a_model_s_calendar(nc, calendar, given, own):
    with h5coord.File(nc, "w", durability="process") as f:
        h5coord.to_netcdf(column([day(calendar, 2000, 1, 1)]), f, append_dim="row")
        with pytest.raises(ValueError, match=f"v has the calendar {calendar} in the file, not {own}"):
            h5coord.to_netcdf(given, f, append_dim="row")
        assert len(f["v"]) == 1


def test_numpy_s_dates_stand_for_those_of_the_model_s_calendar_that_the_encoding_names(nc):
    encoding = {"v": {"calendar": "noleap"}}
    with h5coord.File(nc, "w", durability="process") as f:
        for text in ("2000-02-28", "2000-03-01"):
            h5coord.to_netcdf(column(dates(text)), f, append_dim="row", encoding=encoding)
    assert list(judged(nc)["v"].values) == [day("noleap", 2000, 2, 28), day("noleap", 2000, 3, 1)]


def test_a_call_that_does_not_suit_the_file_changes_nothing(write, nc):
    first, later = weather("2000-01-01", 4), weather("2000-02-01", 2)
    write(first)
    for dataset, options, why in [
        (later.drop_vars("n"), {"append_dim": "time"}, r"lacks \['n'\]"),
        (later.assign(m=later["n"]), {"append_dim": "time"}, "no earlier values"),
        (later.assign_coords(y=[1, 2, 3]), {"append_dim": "time"}, "/y is in the file with other values"),
        (later.isel(x=[0]), {"append_dim": "time"}, "x has the length 4"),
        (later.isel(x=0), {"append_dim": "time"}, "has the dimensions"),
        (first, {"append_dim": "y"}, "fixed length"),
        (first, {"append_dim": "z"}, "no dimension 'z'"),
        (later, {}, "time has the length 4"),
        (first + 1, {}, "other values"),
        (first.assign(m=first["n"].assign_attrs(bad={})), {}, "attribute bad"),
        (first.assign({"a/b": 1}), {}, "name 'a/b'"),
        (first.assign(m=1j), {}, "no type"),
        (first, {"encoding": {"t": {"zlip": True}}}, "zlip"),
        (later, {"region": {"time": slice(2)}}, "/time is in the file with other values"),
        (later, {"region": {"time": slice(3)}}, "does not select"),
        (later, {"region": {"time": slice(2, 5)}}, "does not select"),
        (later, {"region": "auto"}, "occurs 0 times"),
        (first.assign(m=1), {"region": "auto"}, "unlike"),
    ]:
        with (
            h5coord.File(nc, "r+", durability="process") as f,
            pytest.raises((ValueError, TypeError), match=why),
        ):
            h5coord.to_netcdf(dataset, f, **options)
    assert_identical(judged(nc), first)


def test_regions_fill_a_template(write, nc):
    whole = weather("2000-01-01", 6)
    write(whole.chunk(time=2).assign(n=whole["n"] * 0), compute=False, encoding={"t": PACKED})
    assert judged(nc)["t"].isnull().all()
    write(whole.isel(time=slice(4, 6)), region="auto")
    write(whole.isel(time=slice(2)).drop_vars("time"), region={"time": slice(2)})
    write(whole.isel(time=slice(2, 4), y=[0]), region={"time": slice(2, -2), "y": "auto"})
    write(whole.isel(time=slice(2, 4), y=[1, 2]).chunk(y=1), region="auto")
    assert_identical(judged(nc), whole)


def test_dask_arrays_are_written_by_their_tasks(write, nc):
    whole = menagerie().drop_vars(["sky", "chars"])
    later = write(whole.chunk(time=1, y=2), compute=False)
    later.compute()
    assert_identical(judged(nc), whole)
    with pytest.raises(ValueError, match="other values"):
        write(whole[["gaps"]].chunk(y=2) + 1)


def test_an_append_may_wait_for_compute_and_be_on_any_axis(write, nc):
    whole = weather("2000-01-01", 2).assign(name=("x", list("abcd")))
    appends = [
        write(whole.isel(x=part).chunk(y=1), append_dim="x", compute=False) for part in ([0], [1, 2, 3])
    ]
    assert not nc.exists()
    for append in appends:
        append.compute()
    assert_identical(judged(nc), whole)


WORKER = """
import xarray as xr
worker = int(sys.argv[2])
print(flush=True), input()
for step in range(6):
    number = 6 * worker + step
    time = [np.datetime64("2000-01-01") + np.timedelta64(number * 90, "m")]
    variables = {"v": (("time", "x"), np.full((1, 20_000), number)), "name": ("time", [str(number)])}
    dataset = xr.Dataset(variables, {"time": time, "x": np.arange(20_000)})
    h5coord.to_netcdf(dataset, sys.argv[1], append_dim="time", encoding={"v": {"zlib": True}})
h5coord.to_netcdf(xr.Dataset({f"own{worker}": (("x", f"d{worker}"), np.ones((20_000, 2)))}), sys.argv[1])
"""


def test_processes_create_and_append_at_once(nc):
    with python(WORKER, nc, 0) as a, python(WORKER, nc, 1) as b, python(WORKER, nc, 2) as c:
        for worker in (a, b, c):
            worker.stdout.readline()
        for worker in (a, b, c):
            print(file=worker.stdin, flush=True)
        assert [worker.wait(180) for worker in (a, b, c)] == [0, 0, 0]
    read = judged(nc).sortby("time")
    assert (np.arange(18) == read["v"].T).all()
    assert read["name"].values.tolist() == list(map(str, range(18)))
    assert (read["time"].diff("time") == np.timedelta64(90, "m")).all()
    assert [read[f"own{n}"].dims for n in range(3)] == [("x", f"d{n}") for n in range(3)]


def test_importing_the_package_imports_none_of_these_libraries():
    code = "import sys, h5coord; print({'xarray', 'dask', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_fill_value_of_the_file_that_values_came_from_is_a_number(write, nc):
    write(xr.Dataset({"v": ("time", [1.0])}))
    later = xr.Dataset({"v": ("time", [255.0, np.nan])})
    later["v"].encoding = {"dtype": "u1", "scale_factor": 5.0, "_FillValue": 255}
    write(later, append_dim="time")
    np.testing.assert_array_equal(judged(nc)["v"], [1, 255, np.nan])


def test_bytes_that_are_no_text_are_refused_as_strings(write, nc):
    write(xr.Dataset({"v": ("time", ["a"])}))
    with pytest.raises(ValueError, match="no utf-8"):
        write(xr.Dataset({"v": ("time", [b"\xff"])}), append_dim="time")
    assert judged(nc)["v"].values.tolist() == ["a"]
