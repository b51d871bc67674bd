"""netCDF-C judges what Python does to netCDF-4 files. It is installed beside another libhdf5, so it runs apart."""

import json
import subprocess

import h5py
import pytest
from support import PROJECT

import h5coord


def netcdf(function, path, *arguments):
    call = json.dumps([[function, str(path), *arguments]])
    command = [PROJECT / ".tools/hdf5-1.14/bin/python", PROJECT / "test/interop/netcdf.py", call]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)[0]


def test_copies_keep_their_dimensions(path):
    netcdf("month", path, 31)
    before = netcdf("read", path)
    with h5coord.File(path, "a") as f:
        f.copy("t", "t2")
        f.copy("inner", "inner2")
        f.transaction(lambda _: (f.copy("inner/p", "other/p"), f.copy("inner", "inner3")))
    # The next life must count the id that netCDF gives here.
    netcdf("extend", path)
    with h5coord.File(path, "a") as f:
        f.copy("inner", "inner4")
    subprocess.run(["h5coord", "check", path], check=True)
    after = netcdf("read", path)
    assert after.pop("added")["values"] == ["1", "2", "3", "4"]
    copies = dict.fromkeys(["inner2", "inner3", "inner4", "other"], before["inner"])
    assert after == {**before, "t2": before["t"], **copies}


def test_all_attributes_of_a_variable_and_its_dimension_can_be_read(path):
    netcdf("month", path, 31)
    with h5py.File(path) as h5:
        names = {name: list(h5[name].attrs) for name in ("t", "time")}
    for mode in ("r", "r+"):
        with h5coord.File(path, mode) as f:
            variable, dimension = dict(f["t"].attrs), dict(f["time"].attrs)
            assert {"t": list(variable), "time": list(dimension)} == names
            assert f[variable["DIMENSION_LIST"][0][0]] == f["time"]
            assert f["t"] in [f[reference] for reference, _ in dimension["REFERENCE_LIST"]]


@pytest.mark.parametrize(("track_order", "names"), [(True, ["b", "a"]), (None, ["a", "b"])])
def test_track_order_lets_netcdf_write_a_new_file(path, track_order, names):
    with h5coord.File(path, "w", track_order=track_order) as f:
        for name in ("b", "a"):
            f.create_group(name)
            f.attrs[name] = 1
    with h5coord.File(path, track_order=True) as f, h5py.File(path) as stock:
        assert list(f) == list(stock["/"]) == list(stock.attrs) == names
    if track_order:
        netcdf("extend", path)
        assert netcdf("read", path)["added"]["shape"] == [4]
