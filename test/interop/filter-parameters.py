"""libhdf5's side of filter-parameters.test.ts."""

import json
import sys

import h5py
import hdf5plugin
import numpy as np

# libhdf5 would otherwise take netCDF's plugins where there are both.
assert hdf5plugin.register(force=True)

FILTERS = {
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "bitshuffle-plain": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(64, cname="zstd"),
    "blosc": hdf5plugin.Blosc(),
    "blosc-zstd": hdf5plugin.Blosc("zstd", 3, 2),
    "blosc2": hdf5plugin.Blosc2(),
    "blosc2-bare": {"compression": hdf5plugin.BLOSC2_ID, "compression_opts": ()},
    "bzip2": hdf5plugin.BZip2(5),
    "fcidecomp": hdf5plugin.FciDecomp(),
    "lz4": hdf5plugin.LZ4(),
    "lzf": {"compression": 32000, "compression_opts": ()},
    "sperr": hdf5plugin.Sperr(),
    "sz": hdf5plugin.SZ(absolute=0.1),
    "sz3": hdf5plugin.SZ3(absolute=0.1),
    "zfp": hdf5plugin.Zfp(),
    "zfp-accuracy": hdf5plugin.Zfp(accuracy=0.001),
    "zfp-coarse": hdf5plugin.Zfp(accuracy=16),
    "zfp-expert": hdf5plugin.Zfp(minbits=1, maxbits=9000, maxprec=60, minexp=-30),
    "zfp-precision": hdf5plugin.Zfp(precision=31),
    "zfp-rate": hdf5plugin.Zfp(rate=20.5),
    "zfp-reversible": hdf5plugin.Zfp(reversible=True),
    "zstd": hdf5plugin.Zstd(),
}
NUMBERS = [("<f4", (600,)), ("<f8", (20, 30)), ("<i4", (1, 20, 30)), ("<i8", (5, 6, 7, 4))]
OTHERS = [(">u2", (20, 30)), ("S300", (4, 5)), ("(3,)<i2", (40, 5)), ("<f4", (2,) * 8)]
ONLY = {"fcidecomp": [("<u2", (20, 30))], **dict.fromkeys(["sperr", "sz", "sz3"], NUMBERS[1:2])}


def cases(path):
    """Makes an empty dataset for each filter and form, and prints what was given and what libhdf5 stored."""
    assert {options["compression"] for options in FILTERS.values()} >= set(hdf5plugin.FILTERS.values())
    found = []
    with h5py.File(path, "w") as file:
        for name, options in FILTERS.items():
            for dtype, chunks in ONLY.get(name, NUMBERS if name.startswith("zfp") else NUMBERS + OTHERS):
                dataset = file.create_dataset(f"{name} {dtype} {chunks}", chunks, dtype, chunks=chunks, **options)
                stored = dataset.id.get_create_plist().get_filter(0)[2]
                found.append([dataset.name, options["compression"], options["compression_opts"], stored])
    print(json.dumps(found))


def fill(path):
    """Writes every dataset, and prints the names of those whose filter was skipped or whose values are lost."""

    def values(dataset):
        shape = dataset.shape + dataset.dtype.shape
        return (np.arange(np.prod(shape)) // 64 * 4096).astype(dataset.dtype.base).reshape(shape)

    def reads_back(dataset):
        try:
            return np.array_equal(dataset[...], values(dataset))
        except OSError:
            return False

    with h5py.File(path, "a") as file:
        for dataset in file.values():
            dataset[...] = values(dataset)
    with h5py.File(path) as file:
        skipped = [name for name in file if file[name].id.get_chunk_info(0).filter_mask]
        exact = [name for name in file if "zfp" not in name or "reversible" in name]
        print(json.dumps(skipped + [n for n in exact if not reads_back(file[n])]))


globals()[sys.argv[1]](sys.argv[2])
