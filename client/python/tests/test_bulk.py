"""Large values, which go between this process and the file, against a NumPy model and h5py."""

import os

import h5py
import numpy as np
import pytest
from support import assert_sound, command, status

import h5coord

LAYOUTS = {
    "contiguous": {"chunks": False},
    "rows": {"chunks": (1, 90, 70), "maxshape": (None, 90, 70)},
    "tiles": {"chunks": (4, 32, 16), "maxshape": (None, None, 70), "fillvalue": 9},
    "gzip": {"chunks": (3, 50, 70), "maxshape": (None, 90, 70), "compression": 1, "shuffle": True},
    "checked": {"chunks": (5, 33, 21), "maxshape": (None, 90, 70), "fletcher32": True, "compression": 1},
    "lzf": {"chunks": (2, 90, 70), "maxshape": (None, 90, 70), "compression": "lzf"},
}


def received():
    return status()["engine"]["receivedBytes"]


def random_key(rng, shape):
    def entry(length):
        first, last = sorted(rng.integers(0, length + 1, 2).tolist())
        options = [slice(None), slice(None), slice(first, last), slice(first, None, 3), first % length]
        return options[rng.integers(len(options))]

    key = [entry(length) for length in shape]
    if rng.random() < 0.2:
        key = [np.flatnonzero(rng.random(shape[0]) < 0.7).tolist(), slice(None), slice(None)]
    return tuple(key)


@pytest.mark.parametrize("dtype", ["<u2", ">f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_calls_agree_with_numpy(path, layout, dtype):
    rng = np.random.default_rng(list(LAYOUTS).index(layout))
    options = LAYOUTS[layout]

    def values(shape):
        return rng.integers(0, 1000, shape).astype(dtype)

    model = values((23, 90, 70))
    with h5coord.File(path, "w", durability="process") as f:
        dataset = f.create_dataset("d", data=model, **options)
        for _ in range(60):
            key, action = random_key(rng, model.shape), rng.integers(8)
            if action < 3:
                dataset[key] = model[key] = values(model[key].shape if action else ())
            elif action == 3 and dataset.chunks:
                rows = values((rng.integers(14), 90, 70))
                assert dataset.append(rows) == len(model)
                model = np.concatenate([model, rows], dtype=dtype)
            elif action == 4 and dataset.chunks:
                length = int(rng.integers(10, 40))
                dataset.resize(length, axis=0, shrink=True)
                blank = np.full((length, 90, 70), options.get("fillvalue", 0))
                model = np.concatenate([model, blank], dtype=dtype, casting="unsafe")[:length]
            else:
                np.testing.assert_array_equal(dataset[key], model[key])
        np.testing.assert_array_equal(dataset[...], model, strict=True)
    assert_sound(path)
    for library in (h5py, h5coord):
        with library.File(path) as f:
            np.testing.assert_array_equal(f["d"][...], model, strict=True)


@pytest.mark.parametrize("filters", [{}, {"compression": "gzip", "shuffle": True, "fletcher32": True}])
def test_whole_chunks_bypass_the_service(path, filters):
    frames = np.random.default_rng(0).integers(0, 4096, (8, 256, 256), "u2")
    with h5coord.File(path, "w") as f:
        before = received()
        f["block"] = frames
        f["block"][...] = frames[::-1]
        stack = f.create_dataset(
            "stack", data=frames, maxshape=(None, 256, 256), chunks=(2, 100, 256), **filters
        )
        stack.append(frames)
        stack[2:4] = 7
        assert received() == before
        stack[0, 0] = 1
        assert received() == before + 512
    with h5py.File(path) as f:
        expected = np.concatenate([frames, frames])
        expected[2:4], expected[0, 0] = 7, 1
        np.testing.assert_array_equal(f["stack"], expected)
        np.testing.assert_array_equal(f["block"], frames[::-1])


def test_a_large_read_is_this_process_own_and_sees_what_is_not_dumped(path, monkeypatch):
    model = np.arange(1 << 17)
    counts = []
    preadv = os.preadv
    monkeypatch.setattr(os, "preadv", lambda *call: counts.append(preadv(*call)) or counts[-1])
    with h5coord.File(path, "w") as f:
        dataset = f.create_dataset("d", data=model)
        f.flush()
        # A stock reader keeps every dump out.
        with h5py.File(path) as stock:
            dataset[5:9] = model[5:9] = -1
            with h5coord.File(path) as reader:
                for handle in (dataset, reader["d"]):
                    np.testing.assert_array_equal(handle[:], model)
            assert stock["d"][5] == 5
    assert sum(counts) == 2 * model.nbytes


def test_an_append_whose_chunks_were_cut_for_another_end(path):
    block = np.arange(4 * 8192, dtype="f8")
    with h5coord.File(path, "w") as f, h5coord.File(path, "a") as other:
        mine = f.create_dataset("d", (0,), "f8", maxshape=(None,), chunks=(8192,), compression="gzip")
        other["d"].append([-1, -2, -3])
        assert mine.append(block) == 3
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["d"], [-1, -2, -3, *block])


def test_calls_of_many_messages(path):
    rows = np.arange(3000 * 8).reshape(3000, 8)
    wide = np.random.default_rng(1).integers(0, 9, (20, 1 << 20), "u1")
    words = np.array([f"word {i}" for i in range(20000)], object)
    long = ["x" * (12 << 20), "y" * (12 << 20), "z" * (12 << 20)]
    with h5coord.File(path, "w", durability="process") as f:
        tiny = f.create_dataset("tiny", data=rows, chunks=(1, 8), maxshape=(None, 8))
        assert tiny.append(rows) == 3000
        tiny[list(range(0, 6000, 2))] = rows[::-1]
        np.testing.assert_array_equal(tiny[list(range(0, 6000, 2))], rows[::-1])
        np.testing.assert_array_equal(f.create_dataset("lzf", data=wide, compression="lzf")[:], wide)
        np.testing.assert_array_equal(f.create_dataset("words", data=words).asstr()[:], words)
        assert f.create_dataset("long", data=long).asstr()[:].tolist() == long
    assert_sound(path)
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["tiny"][1::2], np.concatenate([rows, rows])[1::2])
        np.testing.assert_array_equal(f["lzf"], wide)
        np.testing.assert_array_equal(f["words"].asstr()[:], words)


def test_records_and_array_dtypes(path):
    records = np.zeros(9000, [("t", "f8"), ("xy", "i2", (3,))])
    records["t"], records["xy"] = np.arange(9000), np.arange(27000).reshape(-1, 3)
    with h5coord.File(path, "w") as f:
        table = f.create_dataset("table", data=records, chunks=(700,), maxshape=(None,), shuffle=True)
        assert table.append((0.5, (1, 2, 3))) == 9000
        np.testing.assert_array_equal(table[:-1], records)
        triples = f.create_dataset("triples", (30000,), np.dtype(("i2", (3,))), chunks=(4096,))
        triples[:27000] = np.tile(records["xy"], (3, 1))
        np.testing.assert_array_equal(triples[9000:27000], np.tile(records["xy"], (2, 1)))
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["table"][:-1], records)
        np.testing.assert_array_equal(f["triples"][18000:27001], [*records["xy"], (0, 0, 0)])


def test_a_file_with_a_user_block(path):
    model = np.arange(1 << 16)
    with h5py.File(path, "w", userblock_size=1024, libver="latest") as f:
        f.create_dataset("chunked", data=model, chunks=(1 << 14,), maxshape=(None,))
        f["block"] = model
    with h5coord.File(path, "r+") as f:
        f["chunked"].append(f["block"][:] + 1)
        f["block"][:] = f["chunked"][: 1 << 16] * 2
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["chunked"], [*model, *(model + 1)])
        np.testing.assert_array_equal(f["block"], model * 2)


def test_a_striped_file(path):
    model = np.arange(1 << 18)
    h5coord.File(path, "w").close()
    command("stripe", path, "--count", 3, "--size", 65536)
    with h5coord.File(path, "r+") as f:
        np.testing.assert_array_equal(f.create_dataset("d", data=model)[:], model)
    command("fuse", path, path.with_name("fused.h5"))
    with h5py.File(path.with_name("fused.h5")) as f:
        np.testing.assert_array_equal(f["d"], model)


@pytest.mark.parametrize("filters", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_damaged_chunk_is_an_error(path, filters):
    with h5py.File(path, "w") as f:
        chunk = f.create_dataset(
            "d", data=np.arange(1 << 15), chunks=(1 << 15,), **filters
        ).id.get_chunk_info(0)
    with open(path, "r+b") as raw:
        raw.seek(chunk.byte_offset + chunk.size // 2)
        raw.write(b"damage")
    with h5coord.File(path) as f, pytest.raises(OSError) as caught:
        f["d"][:]
    assert caught.value.code == "CORRUPT"


def test_refused_data_does_not_grow_the_file(path):
    block = np.ones(1 << 17)
    with h5coord.File(path, "w") as f:
        f["taken"] = 1
        for _ in range(20):
            with pytest.raises(ValueError):
                f.create_dataset("taken", data=block)
        f["kept"] = block
    assert path.stat().st_size < 2 * block.nbytes


def test_a_write_to_too_many_chunks_is_refused(path):
    with h5coord.File(path, "w", durability="process") as f:
        tiny = f.create_dataset("tiny", (10**7,), "u1", chunks=(1,))
        with pytest.raises(OSError, match="Write in slices") as raised:
            tiny[...] = 1
        assert (raised.value.code, tiny[:].any()) == ("LIMIT_EXCEEDED", False)


def test_a_column_of_a_contiguous_dataset_is_written_with_a_reader_in(path):
    with h5coord.File(path, "w", durability="process") as f:
        table = f.create_dataset("table", data=np.zeros((20_000, 3)))
        f.flush()
        with h5py.File(path):
            table[:, 1] = np.arange(20_000)
    assert_sound(path)
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["table"], np.outer(np.arange(20_000), [0, 1, 0]))
