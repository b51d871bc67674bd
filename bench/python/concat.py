"""The sources of `bench/concat.ts`, and the loops that one would write in h5py to join them."""

import sys

import h5py
import numpy as np

JOINED = ("time", "counts", "frames")


def make(case, folder):
    import netCDF4

    rng = np.random.default_rng(0)
    is_small = case.startswith("small")
    files, rows, row = (1000, 100, (16,)) if is_small else (10, 50 if case == "large-unaligned" else 48, (512, 512))
    storage = {} if is_small else {"zlib": True, "complevel": 4, "shuffle": True, "chunksizes": (4, 256, 256)}
    for i in range(files):
        if case == "small-hdf5-varied":
            rows = 50 + i % 100 + i // 100
        values = dict(
            time=np.arange(i * rows, (i + 1) * rows, dtype="f8"),
            counts=rng.integers(0, 1000, rows, "i4"),
            frames=rng.normal(280, 5, (rows, *row)).round(1).astype("f4"),
        )
        if "hdf5" in case:
            with h5py.File(f"{folder}/{i:04}.h5", "w") as f:
                f.update(values)
                f.attrs["task"] = i if "varied" in case else 0
            continue
        with netCDF4.Dataset(f"{folder}/{i:04}.nc", "w") as nc:
            axes = ("time", *"xy"[: len(row)])
            for name, length in zip(axes, (None, *row)):
                nc.createDimension(name, length)
            nc.createVariable("time", "f8", "time")[:] = values["time"]
            nc.createVariable("counts", "i4", "time")[:] = values["counts"]
            frames = nc.createVariable("frames", "f4", axes, **(storage or {"chunksizes": (rows, *row)}))
            frames[:] = values["frames"]
            nc["time"].units, frames.units = "seconds since 2024-01-01", "K"


def join(out, sources, copies_chunks):
    with h5py.File(out, "w") as joined:
        datasets = {}
        for path in sources:
            with h5py.File(path) as f:
                for name in JOINED:
                    source, row = f[name], f[name].shape[1:]
                    if name not in datasets:
                        like = {key: getattr(source, key) for key in ("compression", "compression_opts", "shuffle")}
                        datasets[name] = joined.create_dataset(
                            name, (0, *row), source.dtype, maxshape=(None, *row), chunks=source.chunks or True, **like
                        )
                    dataset = datasets[name]
                    start = len(dataset)
                    dataset.resize(start + len(source), axis=0)
                    if not (copies_chunks and source.compression):
                        dataset[start:] = source[:]
                        continue
                    for index in range(source.id.get_num_chunks()):
                        offset = source.id.get_chunk_info(index).chunk_offset
                        mask, chunk = source.id.read_direct_chunk(offset)
                        dataset.id.write_direct_chunk((start + offset[0], *offset[1:]), chunk, mask)


def verify(out, sources):
    with h5py.File(out) as joined:
        start = 0
        for path in sources:
            with h5py.File(path) as f:
                rows = len(f["time"])
                for name in JOINED:
                    assert np.array_equal(joined[name][start : start + rows], f[name]), (path, name)
            start += rows
        assert all(len(joined[name]) == start for name in JOINED)


action, first, *rest = sys.argv[1:]
if action == "make":
    make(first, *rest)
elif action == "verify":
    verify(first, rest)
else:
    join(first, rest, action == "chunks")
