"""Libraries that know only h5py or a path write into a shared file, and read it back themselves."""

import datetime
import os

import h5py
import numpy as np
import pandas as pd
import pynwb
import pytest
from support import assert_sound

import h5coord


def test_nothing_appears_until_the_block_ends_well(path):
    with h5coord.File(path, "w") as f:
        with pytest.raises(ZeroDivisionError), f.staging("runs/1") as h5:
            h5["x"], first = 1, h5.filename
            h5["y"] = 1 / 0
        with f.staging("runs/1") as h5:
            assert (type(h5), len(h5)) == (h5py.File, 0)
            h5["a/x"], h5.attrs["seed"] = [1, 2], 17
            h5["near"], h5["far"] = h5py.SoftLink("a/x"), h5py.SoftLink("/a/x")
            h5.attrs["best"], second = h5["a/x"].ref, h5.filename
            assert list(f) == []
        with pytest.raises(ValueError, match="exists already"), f.staging("runs/1"):
            pytest.fail("the work must not begin")
        with pytest.raises(RuntimeError, match="runs/2"), f.staging("runs/2") as h5:
            h5["x"] = 1
            f.create_group("runs/2")
        assert list(f["runs/2"]) == []
    assert not os.path.exists(first) and not os.path.exists(second)
    assert_sound(path)
    with h5py.File(path) as stock:
        run = stock["runs/1"]
        assert run["near"] == run["far"] == stock[run.attrs["best"]] == run["a/x"]
        assert run.attrs["seed"] == 17


def session(name):
    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    nwb = pynwb.NWBFile(session_description=name, identifier=name, session_start_time=start)
    group = nwb.create_electrode_group("shank", "a shank", "CA1", nwb.create_device("probe"))
    nwb.add_electrode(group=group, location="CA1")
    electrodes = nwb.create_electrode_table_region([0], "all")
    nwb.add_acquisition(
        pynwb.ecephys.ElectricalSeries(name="trace", data=np.ones((9, 1)), electrodes=electrodes, rate=1.0)
    )
    return nwb


def test_pynwb_writes_a_file_that_others_add_to(path, tmp_path):
    with h5coord.File(path, "w") as f:
        for name in ("/", "analysis/other"):
            with f.staging(name) as h5, pynwb.NWBHDF5IO(file=h5, mode="w") as io:
                io.write(session(name))
        other = f["analysis/other"]
        assert other["general/extracellular_ephys/shank/device"] == other["general/devices/probe"]
        with h5coord.File(tmp_path / "other.nwb", "w") as alone:
            alone.copy(other, "/")
        del f["analysis/other"]
        with f.snapshot() as h5, pynwb.NWBHDF5IO(file=h5) as io:
            trace = io.read().acquisition["trace"]
            assert (trace.data[:].sum(), trace.electrodes.table["group"][0].device.name) == (9, "probe")
    with pynwb.NWBHDF5IO(tmp_path / "other.nwb") as io:
        assert io.read().electrodes["group"][0].device.name == "probe"
    assert pynwb.validate(path=path) == []


@pytest.mark.parametrize("format_", ["fixed", "table"])
def test_pandas_reads_its_copied_file(path, tmp_path, format_):
    frame = pd.DataFrame({"x": [1.5, 2.5], "name": ["a", "bb"], "day": pd.date_range("2000", periods=2)})
    frame.to_hdf(tmp_path / "part.h5", key="frame", format=format_)
    with h5coord.File(path, "w") as f:
        f.copy(tmp_path / "part.h5", "runs/r1")
    assert_sound(path)
    pd.testing.assert_frame_equal(pd.read_hdf(path, "runs/r1/frame"), frame)


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_frame_is_appended_to_a_table_of_pandas(path, is_indexed):
    frame = pd.DataFrame({"x": np.arange(6.0), "name": list("abcdef")})
    frame[:3].to_hdf(path, key="t", format="table", data_columns=True, index=is_indexed)
    with h5coord.File(path, "r+") as f:
        assert f["t/table"].append(frame[3:][["name", "x"]]) == 3
    assert_sound(path)
    pd.testing.assert_frame_equal(pd.read_hdf(path, "t"), frame)
    if is_indexed:
        with pd.HDFStore(path) as store:
            store.get_storer("t").table.reindex()
    pd.testing.assert_frame_equal(pd.read_hdf(path, "t", where="x > 1"), frame[2:])


def test_an_index_with_a_name_is_stored_or_refused(path):
    frame = pd.DataFrame({"x": [0.5, 1.5]}, pd.Index([7, 9], name="shot"))
    frame[:1].to_hdf(path, key="t", format="table", data_columns=True, index=False)
    with h5coord.File(path, "r+") as f:
        f["t/table"].append(frame[1:])
        bare = f.create_dataset("bare", (0,), [("x", "f8")], maxshape=(None,))
        with pytest.raises(TypeError, match="shot"):
            bare.append(frame)
        assert bare.append(frame.reset_index(drop=True)) == 0
    pd.testing.assert_frame_equal(pd.read_hdf(path, "t"), frame)


def test_columns_go_to_fields_by_name(path):
    dtype = [("n", "i2"), ("tag", "S2"), ("note", h5py.string_dtype()), ("xy", "f4", (2,))]
    good = {"xy": [[1, 2], [3, 4]], "note": ["é", ""], "tag": ["a", "bb"], "n": pd.array([1, 2], "Int64")}
    with h5coord.File(path, "w") as f:
        table = f.create_dataset("t", (0,), dtype, maxshape=(None,))
        assert table.append(good) == 0
        assert table.append({"n": 3, "tag": "c", "note": "one", "xy": (5, 6)}) == 2
        for change, error in [
            ({"n": [1]}, TypeError),
            ({"xy": [[1, 2], [3, 1e300]]}, OverflowError),
            ({"n": pd.Series([1, 2]), "tag": pd.Series(["b", "a"], [1, 0])}, ValueError),
            ({"more": [1, 2]}, TypeError),
            ({"n": [1, 2**15]}, OverflowError),
            ({"n": np.array([1, 1.5])}, OverflowError),
            ({"n": pd.array([1, None], "Int64")}, OverflowError),
            ({"tag": ["a", "ccc"]}, OverflowError),
        ]:
            with pytest.raises(error):
                table.append(good | change)
        plain = f.create_dataset("plain", (0, 2), "f8", maxshape=(None, 2))
        plain.append(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))
    with h5py.File(path) as stock:
        assert stock["t"]["n", "tag"].tolist() == [(1, b"a"), (2, b"bb"), (3, b"c")]
        assert stock["t"]["note"].tolist() == ["é".encode(), b"", b"one"]
        assert stock["t"]["xy"].ravel().tolist() == [1, 2, 3, 4, 5, 6]
        assert stock["plain"][:].tolist() == [[1, 3], [2, 4]]
