"""Filters in h5py's spellings, with the parameters that libhdf5 stores."""

import os

import h5py
import numpy as np
import pytest

import h5coord

BLOSC = {"compression": 32001, "compression_opts": (0, 0, 0, 0, 5, 1, 1)}


@pytest.mark.parametrize(
    ("dtype", "options", "stored"),
    [
        ("f4", BLOSC, (0, 0, 4, 2400, 5, 1, 1)),
        ("(3,)i2", BLOSC, (0, 0, 2, 3600, 5, 1, 1)),
        ("u2", {"compression": 32008, "compression_opts": (0, 2)}, (0, 4, 2, 0, 2)),
        (
            "f8",
            {"compression": 32013, "compression_opts": (1, 0, 0, 1075838976, 0, 0)},
            (269504785, 91252346, 805306839, 133169153),
        ),
    ],
)
def test_parameters_are_stored_finished(path, dtype, options, stored):
    with h5coord.File(path, "w") as f:
        f.create_dataset("x", (20, 30), dtype, chunks=(20, 30), **options)
    with h5py.File(path) as stock:
        assert stock["x"].id.get_create_plist().get_filter(0)[2] == stored


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("i2", {"compression": "szip"}),
        (">f8", {"compression": "szip", "compression_opts": ("ec", 16)}),
        ("i4", {"scaleoffset": True, "fillvalue": 7}),
        ("u2", {"scaleoffset": 0, "compression": "gzip"}),
        ("f4", {"scaleoffset": 1, "fillvalue": -1.5}),
    ],
)
def test_options_mean_what_they_do_in_h5py(path, dtype, options):
    data = (np.arange(60_000) % 1000).reshape(200, 300).astype(dtype)
    names = ("compression", "compression_opts", "scaleoffset")
    with h5coord.File(path, "w") as f:
        ours = f.create_dataset("ours", data=data, chunks=(64, 64), **options)
        properties = [getattr(ours, name) for name in names]
    with h5py.File(path, "a") as stock:
        theirs = stock.create_dataset("theirs", data=data, chunks=(64, 64), **options)
        assert properties == [getattr(theirs, name) for name in names]
        first = [stock[name].id.get_create_plist().get_filter(0)[:3] for name in stock]
        assert first[0] == first[1]
        assert np.array_equal(stock["ours"], data)


@pytest.mark.parametrize(
    ("dtype", "options", "error"),
    [
        ("f4", {"scaleoffset": True}, ValueError),
        ("i4", {"scaleoffset": -1}, ValueError),
        ("S4", {"scaleoffset": 1}, TypeError),
        ("i4", {"scaleoffset": 0, "fletcher32": True}, ValueError),
        ("i4", {"compression": "szip", "compression_opts": ("xx", 8)}, ValueError),
        ("i4", {"compression": "szip", "compression_opts": 8}, TypeError),
    ],
)
def test_options_fail_as_they_do_in_h5py(path, dtype, options, error):
    for library in (h5py, h5coord):
        with library.File(path, "w") as f, pytest.raises(error):
            f.create_dataset("x", (64,), dtype, **options)


def test_a_filter_of_hdf5plugin_can_be_the_compression(path):
    class Bitshuffle(h5py.filters.FilterRefBase):
        filter_id = 32008
        filter_options = (0, 2)

    with h5coord.File(path, "w") as f:
        dataset = f.create_dataset("x", data=np.arange(999), compression=Bitshuffle())
        assert dataset.compression == "bitshuffle"
        assert np.array_equal(dataset[:], np.arange(999))


@pytest.mark.parametrize("chunks", [(5, 1024, 1024), (5, 128, 128)])
def test_a_chunk_is_stored_once_however_many_messages_its_values_take(path, chunks):
    data = np.random.default_rng(1).integers(0, 4, (5, 1024, 1024), "u4")
    with h5coord.File(path, "w", durability="process") as f:
        frames = f.create_dataset(
            "x", data=data, chunks=chunks, maxshape=(None, 1024, 1024), compression="lzf"
        )
        frames.append(data[::-1])
        assert np.array_equal(frames[:], np.concatenate([data, data[::-1]]))
        assert np.array_equal(frames[1:9, ::2], np.concatenate([data[1:], data[:0:-1]])[:, ::2])
    with h5py.File(path) as stock:
        assert np.array_equal(stock["x"][5:], data[::-1])
        assert os.path.getsize(path) < 1.2 * stock["x"].id.get_storage_size()
