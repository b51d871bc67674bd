"""`engine="h5coord"`. Each test of `to_netcdf` also compares it with netCDF4."""

import pickle

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from netcdf_support import H5coordBackend, judged, ours, weather
from support import python
from xarray.testing import assert_identical

import h5coord
from h5coord._netcdf import backend

SUM = "import pickle; print(float(pickle.loads(bytes.fromhex(sys.argv[1])).sum()))"


def test_a_live_file_is_read_as_of_one_moment(write, nc):
    first = weather("2000-01-01", 3)
    with h5coord.File(nc, "w"):
        write(first)
        with ours(nc) as lazy, ours(nc, chunks={}) as chunked:
            write(first + 1, region="auto")
            write(weather("2000-02-01", 2), append_dim="time")
            elsewhere = pickle.dumps(lazy["t"])
            assert_identical(lazy.copy(deep=True), first)
            assert_identical(chunked.compute(), first)
            with ours(nc) as later:
                assert later["n"].values.tolist() == [2, 3, 4, 1, 2]
        with pytest.raises(OSError, match="Call load"):
            pickle.loads(elsewhere).load()


def test_a_file_at_rest_can_be_read_in_other_processes_and_after_the_close(write, nc):
    first = weather("2000-01-01", 3)
    write(first)
    judged(nc)
    with ours(nc) as lazy, python(SUM, pickle.dumps(lazy["t"]).hex()) as other:
        assert float(other.stdout.read()) == first["t"].sum()
    assert_identical(lazy["t"], first["t"])
    write(first + 1, region="auto")
    with pytest.raises(OSError, match="no longer known"):
        lazy["n"].load()


def test_groups_and_short_variables_are_read_as_netcdf_reads_them(nc):
    with netCDF4.Dataset(nc, "w") as stock:
        stock.createDimension("time", None)
        stock.createDimension("x", 3)
        stock.createVariable("long", "i4", ("time",))[:5] = range(5)
        inner = stock.createGroup("inner")
        inner.createVariable("short", "f4", ("time", "x"), fill_value=-1)[:2] = [[1, 2, 3], [4, 5, 6]]
        inner.createVariable("words", str, ("time",))[0] = "one"
    expected = judged(nc, group="inner")
    with ours(nc, group="inner", cache=False) as read:
        for key in (np.s_[1], np.s_[4, 0], np.s_[[3, 0, 1], ::-2], np.s_[1:4, [0, 2]]):
            assert_identical(read["short"][key], expected["short"][key])
    with xr.open_datatree(nc, engine=H5coordBackend) as tree, xr.open_datatree(nc) as theirs:
        assert_identical(tree, theirs)
    with pytest.raises(OSError, match="no group"):
        ours(nc, group="long")


def test_plain_hdf5_gets_made_up_dimensions(path):
    with h5py.File(path, "w") as stock:
        stock["a"], stock["b"] = np.eye(3), np.ones((3, 2))
    assert judged(path)["b"].dims == ("phony_dim_0", "phony_dim_2")


def test_two_moments_do_not_share_dask_keys(write, nc, monkeypatch):
    take = backend._Moment.take

    def take_and_write(*arguments):
        moment = take(*arguments)
        f["n"][0] += 1
        f.flush()
        return moment

    with h5coord.File(nc, "w") as f:
        write(weather("2000-01-01", 3))
        # xarray makes the keys from the time of the last write, which it asks for after the open.
        with monkeypatch.context() as patch:
            patch.setattr(backend._Moment, "take", take_and_write)
            before = ours(nc, chunks={})
        with before, ours(nc, chunks={}) as after:
            assert (after["n"] - before["n"]).values.tolist() == [1, 0, 0]
