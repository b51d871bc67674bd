"""The first writes correct default chunks, under handles that were made before them."""

import contextlib

import h5py
import numpy as np
import pytest

import h5coord

SHAPE = (20_000, 12)
VALUES = np.random.default_rng(0).random(SHAPE)


def stored(path):
    with h5py.File(path) as file:
        return file["x"].chunks, file["x"][...]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("batched", [False, True])
def test_columns_get_chunks_of_their_own(path, compression, batched):
    with h5coord.File(path, "w", durability="process") as file:
        dataset = file.create_dataset("x", SHAPE, "f8", compression=compression)
        reader, writer, asker = file["x"], file["x"], file["x"]
        assert asker.chunks == (2048, 12)
        with file.batch() if batched else contextlib.nullcontext():
            for j in range(6):
                dataset[:, j] = VALUES[:, j]
        assert np.array_equal(reader[:, :6], VALUES[:, :6])
        writer[...] = VALUES
        assert asker.chunks == (5000, 1)
    chunks, values = stored(path)
    assert chunks == (5000, 1)
    assert np.array_equal(values, VALUES)
    assert path.stat().st_size < 1.5 * VALUES.nbytes


def test_a_failed_transaction_settles_nothing(path):
    with h5coord.File(path, "w", durability="process") as file:
        dataset = file.create_dataset("x", SHAPE, "f8")

        def regret(_):
            dataset[:, 0] = 1
            assert dataset.chunks == (5000, 1)
            raise KeyError

        with pytest.raises(KeyError):
            file.transaction(regret)
        dataset[...] = VALUES
    chunks, values = stored(path)
    assert chunks == (2048, 12)
    assert np.array_equal(values, VALUES)


def test_a_large_append_follows_small_ones(path):
    with h5coord.File(path, "w", durability="process") as file:
        dataset = file.create_dataset("x", data=VALUES[:1], maxshape=(None, 12))
        early = file["x"]
        assert early.chunks == (8, 12)
        dataset.append(VALUES[1:20])
        early.append(VALUES[20:-1])
        dataset.append(VALUES[-1])
    chunks, values = stored(path)
    assert chunks == (512, 12)
    assert np.array_equal(values, VALUES)
