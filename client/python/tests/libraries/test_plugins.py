"""The filters of hdf5plugin, judged by h5py on the same values."""

import pickle

import h5py
import hdf5plugin
import numpy as np
import pytest
from support import assert_sound, python

import h5coord

TOLERANCE = 0.01
FIELD = np.sin(np.arange(24 * 40 * 50).reshape(24, 40, 50) / 37).astype("f4")
SZ3 = hdf5plugin.SZ3(absolute=TOLERANCE)


def masks(dataset):
    return [dataset.id.get_chunk_info(n).filter_mask for n in range(dataset.id.get_num_chunks())]


@pytest.mark.parametrize(
    "plugin",
    [
        hdf5plugin.Bitshuffle(),
        hdf5plugin.Bitshuffle(cname="zstd"),
        hdf5plugin.Blosc(cname="zstd"),
        hdf5plugin.Blosc2(),
        hdf5plugin.BZip2(),
        hdf5plugin.LZ4(),
        hdf5plugin.Zstd(),
        hdf5plugin.Zfp(accuracy=TOLERANCE),
        hdf5plugin.SZ(absolute=TOLERANCE),
        SZ3,
        hdf5plugin.Sperr(absolute=TOLERANCE),
        hdf5plugin.FciDecomp(),
    ],
    ids=lambda plugin: plugin.filter_name,
)
def test_whole_chunks_are_stored_as_h5py_stores_them(path, plugin):
    if not h5py.h5z.filter_avail(plugin.filter_id):
        pytest.skip("this build of hdf5plugin lacks it")
    is_image = plugin.filter_name == "fcidecomp"
    data = (FIELD.reshape(240, 200) * 99 + 99).astype("u2") if is_image else FIELD
    options = {"data": data, "chunks": (len(data) // 3, *data.shape[1:]), **plugin}
    with h5coord.File(path, "w", durability="process") as f:
        read = f.create_dataset("ours", **options)[:]
    with h5py.File(path, "a") as stock:
        stock.create_dataset("theirs", **options)
    with h5py.File(path) as stock:
        ours, theirs = stock["ours"], stock["theirs"]
        assert np.array_equal(ours, theirs)
        assert np.array_equal(read, theirs)
        assert masks(ours) == [0, 0, 0]
        # In h5py alone, SZ3's output has differed by a byte from one run to the next.
        slack = 8 if plugin is SZ3 else 0
        assert abs(ours.id.get_storage_size() - theirs.id.get_storage_size()) <= slack


def test_any_selection_works_under_a_filter_that_the_engine_lacks(path):
    expected = np.full(FIELD.shape, 5, "f4")
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", FIELD.shape, "f4", chunks=(10, 16, 32), fillvalue=5, **SZ3)
        for key in (np.s_[3], np.s_[2:21:3, 5, 1:], np.s_[:, [1, 17, 39]], FIELD > 0.99, np.s_[:0]):
            d[key] = expected[key] = FIELD[key]
            assert np.allclose(d[key], FIELD[key], rtol=0, atol=TOLERANCE)
            assert np.allclose(d[:], expected, rtol=0, atol=2 * TOLERANCE)
        d[...] = FIELD
        assert masks(d) == [0] * 18
        before = d[:]
        d[1, 1, 1] = before[1, 1, 1] = 1e6
        assert np.array_equal(d[:], before), "no other value is rounded again"
    with h5py.File(path) as stock:
        assert np.array_equal(stock["d"], before)
    assert_sound(path)


APPENDER = """
import hdf5plugin
with h5coord.File(sys.argv[1], "r+", durability="process") as f:
    for step in range(15):
        row = 100 * int(sys.argv[2]) + step + np.sin(np.arange(500) / 9)
        f["rows"].append(row)
        f["columns"][:, 15 * int(sys.argv[2]) + step] = row
"""


def test_writers_share_chunks_that_the_engine_cannot_open(path):
    with h5coord.File(path, "w") as f:
        f.create_dataset("rows", (0, 500), "f8", maxshape=(None, 500), chunks=(8, 500), **SZ3)
        f.create_dataset("columns", (500, 45), "f8", chunks=(500, 45), **SZ3)
    with python(APPENDER, path, 0) as a, python(APPENDER, path, 1) as b, python(APPENDER, path, 2) as c:
        assert [writer.wait(120) for writer in (a, b, c)] == [0, 0, 0]
    expected = np.add.outer(np.add.outer([0, 100, 200], range(15)).ravel(), np.sin(np.arange(500) / 9))
    assert_sound(path)
    with h5py.File(path) as stock:
        rows = stock["rows"][:]
        assert np.abs(rows[rows[:, 0].argsort()] - expected).max() <= TOLERANCE
        assert np.abs(stock["columns"][:].T - expected).max() <= TOLERANCE
        assert masks(stock["rows"]) == [0, 0, 0, 0, 0, 1], "only the chunk that is filling skips the filter"


def test_a_failed_transaction_leaves_such_chunks_alone(path):
    with h5coord.File(path, "w") as f:
        d = f.create_dataset("d", data=FIELD, maxshape=(26, 40, 50), **SZ3)
        before = d[:]

        def overfill(_):
            d[0, 0] = 9
            d.append(FIELD[:2])
            d.append(FIELD[0])

        with pytest.raises(RuntimeError, match="maxshape"):
            f.transaction(overfill)
        assert np.array_equal(d[:], before)
        with f.batch():
            d.append(FIELD[0])
            d.append(FIELD[1])
        assert np.abs(d[24:] - FIELD[:2]).max() <= TOLERANCE


def test_a_process_without_the_plugin_leaves_the_filter_to_the_engine(path):
    with h5coord.File(path, "w") as f:
        d = f.create_dataset("d", FIELD.shape, "f4", chunks=(8, 40, 50), **hdf5plugin.Zstd())
        code = "import pickle; pickle.loads(bytes.fromhex(sys.argv[1]))[...] = np.ones((24, 40, 50))"
        with python(code, pickle.dumps(f["d"]).hex()) as writer:
            assert writer.wait(60) == 0
        assert masks(d) == [0, 0, 0]
        assert (d[:] == 1).all()
