"""libhdf5's side of filters.test.ts."""

import json
import struct
import sys

import h5py
import numpy as np

try:
    import hdf5plugin

    assert hdf5plugin.register(force=True)
except ImportError:
    hdf5plugin = None


def plugin(filter_id, *options, **more):
    return {"compression": filter_id, "compression_opts": options, **more}


def zfp(mode, value):
    return plugin(32013, mode, 0, *struct.unpack("II", struct.pack("d", value)), 0, 0)


NUMBERS = ["u1", "<i2", ">u2", "<i4", ">f4", "<f8", "<u8"]
WIDE = ["<i4", "<i8", "<f4", "<f8"]
FLOATS = ["<f4", "<f8"]
FORMS = [((700,), (300,)), ((23, 130), (9, 101)), ((6, 7, 30), (5, 6, 3)), ((3, 9000), (2, 9000))]
BLOSC2_FORMS = [((9000,), (4000,)), ((6, 30, 40), (5, 29, 33)), FORMS[3]]
CASES = {
    "szip": (NUMBERS, {"compression": "szip"}),
    "szip-ec": (NUMBERS, {"compression": "szip", "compression_opts": ("ec", 32)}),
    "szip-shuffled": (["<i2"], {"compression": "szip", "compression_opts": ("nn", 10), "shuffle": True}),
    "bzip2": (["<i4"], plugin(307, 2, fletcher32=True)),
    "bitshuffle": (["<i2"], plugin(32008, 0, 0)),
    "bitshuffle-lz4": ([*NUMBERS, "S3", "(3,)<i4"], plugin(32008, 0, 2)),
    "bitshuffle-blocks": (["<i4"], plugin(32008, 136, 2)),
    "zfp-reversible": (WIDE, plugin(32013, 5, 0, 0, 0, 0, 0)),
    "zfp-accuracy": (FLOATS, zfp(3, 0.01)),
    "zfp-rate": (WIDE, zfp(1, 13)),
    "zfp-precision": (FLOATS, plugin(32013, 2, 0, 18, 0, 0, 0)),
    "scaled-integers": (["u1", ">i2", "<i4", "<i8"], {"scaleoffset": 0, "fillvalue": 9}),
    "scaled-floats": ([*FLOATS, ">f4"], {"scaleoffset": 2, "fillvalue": -1.5}),
    "scaled-gzip": (["<f4"], {"scaleoffset": 2, "shuffle": True, "compression": "gzip"}),
}
if hdf5plugin:
    CASES["bitshuffle-zstd"] = (["<i2", "<f8"], hdf5plugin.Bitshuffle(cname="zstd"))
    CASES["blosc2"] = ([*NUMBERS, "(3,)<i4"], hdf5plugin.Blosc2())
    CASES["blosc2-checked"] = (["<i4"], {**hdf5plugin.Blosc2(), "shuffle": True, "fletcher32": True})
    for number, name in enumerate(["lz4", "lz4hc", "zlib", "zstd"]):
        CASES[f"blosc2-{name}"] = (["<i4"], hdf5plugin.Blosc2(name, filters=number))


def values(shape, dtype):
    """Stretches of zeros, of rare ones, of a slow wave and of noise, which take each of szip's codes."""
    dtype = np.dtype(dtype)
    shape += dtype.shape
    at = np.arange(np.prod(shape))
    random = np.random.default_rng(1)
    kinds = [0 * at, random.random(len(at)) < 0.1, 60 + 50 * np.sin(at / 30), random.random(len(at)) * 255]
    mixed = np.choose(np.sqrt(at).astype(int) // 5 % 4, kinds)
    if dtype.kind in "iu" and dtype.itemsize > 1:
        mixed = np.where(at % 500 > 480, mixed * 128, mixed)
    return mixed.astype("u1" if dtype.kind == "S" else dtype.base).astype(dtype.base).reshape(shape)


def make(path):
    """Each dataset is beside its values as they were given, and as libhdf5 reads them."""
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        for name, (dtypes, options) in CASES.items():
            for dtype in dtypes:
                # Under HDF5 2, Blosc2's plugin fails to write a chunk that it cannot shrink, like the small ones.
                for shape, chunks in BLOSC2_FORMS if "blosc2" in name else FORMS:
                    group = file.create_group(f"{name} {dtype} {chunks}")
                    for member in ("given", "read"):
                        group.create_dataset(member, shape, dtype)
                    group["given"][...] = values(shape, dtype)
                    theirs = group.create_dataset("theirs", shape, dtype, chunks=chunks, **options)
                    theirs[...] = values(shape, dtype)
                    group["read"][...] = theirs[...]


def judge(path):
    """Prints the faults of the datasets that h5coord has added, and then edits those."""
    faults = []

    def error(dataset, given):
        return np.abs(dataset[...].astype("f8") - given).max()

    with h5py.File(path, "a", rdcc_nbytes=0) as file:
        for name, group in file.items():
            ours, theirs, given = group["ours"], group["theirs"], group["given"][...]
            if "scaled" in name and given.dtype.kind == "f":
                is_right = error(ours, given) <= 0.00503
            else:
                is_right = np.array_equal(ours[...], group["read"][...])
            if not is_right or not np.array_equal(ours[...], group["read by us"][...]):
                faults.append(f"{name}: values")
            # Our Blosc2 is another build than hdf5plugin's, and does not always pack as tightly.
            if (
                ours.id.get_storage_size()
                > (1.6 if "blosc2" in name else 1.1) * theirs.id.get_storage_size() + 100
            ):
                faults.append(
                    f"{name}: {ours.id.get_storage_size()} bytes for {theirs.id.get_storage_size()}"
                )
            ours[...] = theirs[...] = given
            if not np.array_equal(ours[...], theirs[...]):
                faults.append(f"{name}: values after libhdf5 has written them")
    print(json.dumps(faults))


def rewrite(path):
    """Gives the datasets named "theirs" the rows that filters.test.ts gave to ours, and prints the errors of both."""
    with h5py.File(path, "a") as file:
        given = file["given"][...]
        for group in file["lossy"].values():
            theirs = group["theirs"]
            for index, row in enumerate(given):
                theirs[index] = row
            del theirs
    with h5py.File(path) as file:
        errors = {
            name: {side: float(np.abs(group[side][...] - given).max()) for side in group}
            for name, group in file["lossy"].items()
        }
        print(json.dumps(errors))


globals()[sys.argv[1]](sys.argv[2])
