"""Mode "r" decodes what the reader's own h5py does, whether the file is at rest or being written."""

import h5py
import hdf5plugin
import numpy as np
import pytest

import h5coord

FIELD = np.sin(np.arange(24 * 40 * 50).reshape(24, 40, 50) / 37).astype("f4")


@pytest.mark.parametrize(
    "plugin", [hdf5plugin.Bitshuffle(), hdf5plugin.SZ3(absolute=0.01)], ids=lambda plugin: plugin.filter_name
)
def test_a_handle_reads_at_rest_and_then_beside_a_writer(path, plugin):
    with h5py.File(path, "w") as stock:
        stock.create_dataset("field", data=FIELD, chunks=(8, 40, 50), **plugin)
    with h5coord.File(path) as reader, h5py.File(path) as stock:
        field, expected = reader["field"], stock["field"][...]
        assert np.array_equal(field[3:20, ::2], expected[3:20, ::2])
        assert reader._session.channel.link is None
        # The stock reader holds dumps up, so the disk lacks a commit from here on.
        with h5coord.File(path, "r+") as writer:
            writer.attrs["live"] = True
            assert np.array_equal(field[5, 1], expected[5, 1])
            assert np.array_equal(field[...], expected)
            assert reader._session.local.current() is None
            stock.close()
