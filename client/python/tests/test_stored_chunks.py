"""A dataset's `id`, and the chunks that h5py filters in the writer's process."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from support import assert_sound

import h5coord
from h5coord import _filters


def infos(dataset):
    found = []
    dataset.id.chunk_iter(found.append)
    return found


def test_direct_chunks_are_those_that_h5py_reads_and_lists(path):
    frames = np.random.default_rng(1).integers(0, 999, (4, 300, 300), "u2")
    with h5coord.File(path, "w") as f:
        d = f.create_dataset(
            "d", (0, 300, 300), "u2", maxshape=(None, 300, 300), chunks=(1, 300, 300), compression="gzip"
        )
        d.grow(6)
        with f.batch():
            d.id.write_direct_chunk((3, 0, 0), frames[3], filter_mask=0xFFFFFFFF)
            d.id.write_direct_chunk(np.array([0, 0, 0]), zlib.compress(frames[0]))
            d.id.write_direct_chunk((1, 0, 0), zlib.compress(bytes(180_000)))
        assert np.array_equal(d[:4], frames * np.array([1, 0, 0, 1])[:, None, None])
        assert d.id.read_direct_chunk((3, 0, 0)) == (1, frames[3].tobytes())
        out = np.zeros(200_000, "u1")
        assert d.id.read_direct_chunk((0, 0, 0), out=out) == (0, zlib.compress(frames[0]))
        assert zlib.decompressobj().decompress(out) == frames[0].tobytes()
        f["flat"] = frames
        f.flush()
        with f.snapshot() as stock:
            theirs = stock["d"].id
            assert infos(d) == infos(stock["d"]) == [d.id.get_chunk_info(n) for n in range(3)]
            assert d.id.get_num_chunks() == 3
            assert d.id.get_chunk_info_by_coord((1, 0, 0)) == theirs.get_chunk_info_by_coord((1, 0, 0))
            assert d.id.get_chunk_info_by_coord((2, 0, 0)) == (None, 0, None, 0)
            for name in stock:
                assert f[name].id.get_storage_size() == stock[name].id.get_storage_size()
                assert f[name].id.get_offset() == stock[name].id.get_offset()
        assert d.id.chunk_iter(lambda info: info.filter_mask or None) == 1
    assert_sound(path)


def test_a_stored_chunk_may_be_longer_than_a_message(path):
    values = np.arange(9 << 20, dtype="u4")
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", values.shape, "u4", chunks=values.shape)
        d.id.write_direct_chunk((0,), values)
        assert d.id.read_direct_chunk((0,)) == (0, values.tobytes())


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda d: d.write_direct_chunk((1, 0), bytes(16)), ValueError),
        (lambda d: d.write_direct_chunk((4, 0), bytes(16)), IndexError),
        (lambda d: d.write_direct_chunk((0,), bytes(16)), TypeError),
        (lambda d: d.write_direct_chunk((0, 0), bytes(15)), TypeError),
        (lambda d: d.write_direct_chunk((0, 0), b""), ValueError),
        (lambda d: d.write_direct_chunk((0, 0), np.zeros((4, 4), "u1").T), ValueError),
        (lambda d: d.write_direct_chunk((0, 0), bytes(16), -1), OverflowError),
        (lambda d: d.read_direct_chunk((2, 0)), RuntimeError),
        (lambda d: d.read_direct_chunk((0, 0), out=bytearray(8)), ValueError),
        (lambda d: d.read_direct_chunk((0, 0), out=bytes(16)), BufferError),
        (lambda d: d.get_chunk_info(1), RuntimeError),
    ],
)
def test_a_bad_call_changes_nothing(path, call, error):
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", (4, 2), "i4", chunks=(2, 2))
        d[:2] = 7
        with pytest.raises(error):
            call(d.id)
        assert d[:, 0].tolist() == [7, 7, 0, 0]


def test_a_chunk_that_a_filter_cannot_shrink_skips_it(path):
    noise = np.random.default_rng(1).integers(0, 256, (6, 100_000), "u1")
    noise[[1, 4]] = 3
    with h5coord.File(path, "w") as f:
        d = f.create_dataset("d", data=noise, chunks=(1, 100_000), compression="lzf", shuffle=True)
        assert [info.filter_mask for info in infos(d)] == [2, 0, 2, 2, 0, 2]
        d[2, 5] = noise[2, 5] = 0
        assert np.array_equal(d[:], noise)
    with h5py.File(path) as stock:
        assert np.array_equal(stock["d"], noise)


def test_threads_filter_at_once():
    gzip = [_filters.Filter(1, "gzip", [1])]

    def through(seed):
        data = np.random.default_rng(seed).integers(0, 9, 50_000, "u1").tobytes()
        stored = _filters.encode(data, gzip)
        return zlib.decompress(stored.data) == data == _filters.decode(stored.data, gzip, 0, len(data))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(through, range(100)))


def test_without_its_filter_a_dataset_has_only_stored_chunks(path):
    with h5coord.File(path, "w") as f:
        d = f.create_dataset("d", (4,), "u1", chunks=(4,), compression=40_000)
        d.id.write_direct_chunk((0,), b"ab")
        for call in (
            lambda: d[0],
            lambda: d.__setitem__(0, 1),
            lambda: f.create_dataset("e", data=[1], compression=40_000),
        ):
            with pytest.raises(OSError, match=r"filter 40000.*hdf5plugin"):
                call()
        assert list(f) == ["d"]
        assert d.id.read_direct_chunk((0,)) == (0, b"ab")
