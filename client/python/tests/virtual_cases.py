"""Files with virtual datasets that libhdf5 makes and judges. The Node client's tests run this too, on HDF5 1.10 as well."""

import json
import os
import random
import sys

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

UNLIMITED = h5s.UNLIMITED
NUMBERS = ["i1", "u1", ">i2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"]


def space(shape, *slabs):
    """Each slab is a start, a count, a stride and a block. With none, all is selected."""
    result = h5s.create_simple(shape, (UNLIMITED,) * len(shape)) if shape else h5s.create(h5s.SCALAR)
    for index, slab in enumerate(slabs):
        result.select_hyperslab(*map(tuple, slab), h5s.SELECT_OR if index else h5s.SELECT_SET)
    return result


def create(file, name, shape, mappings, dtype="i4", fill=-1, maxshape=None):
    plist = h5p.create(h5p.DATASET_CREATE)
    plist.set_layout(h5d.VIRTUAL)
    for target, source_file, path, source in mappings:
        plist.set_virtual(target, source_file.encode(), path.encode(), source)
    if fill is not None:
        plist.set_fill_value(np.array(fill, dtype))
    extent = h5s.create_simple(shape, maxshape) if shape else h5s.create(h5s.SCALAR)
    h5d.create(file.id, name.encode(), h5t.py_create(np.dtype(dtype), logical=True), extent, dcpl=plist)


def whole(file, name, shape, source_file, path, **options):
    create(file, name, shape, [(space(shape), source_file, path, space(shape))], **options)


def counted(shape, first):
    return np.arange(first, first + np.prod(shape), dtype="i4").reshape(shape)


def random_slab(rng, lengths):
    """A hyperslab with these numbers of indices along its axes, and the shape that it needs."""
    blocks = [rng.choice([1, n, *(size for size in (2, 3) if n % size == 0)]) for n in lengths]
    starts, strides = [rng.randrange(3) for _ in lengths], [size + rng.randrange(3) for size in blocks]
    counts = [n // size for n, size in zip(lengths, blocks, strict=True)]
    shape = tuple(a + n * step for a, n, step in zip(starts, counts, strides, strict=True))
    return (starts, counts, strides, blocks), shape


def random_mappings(file, sources, seed):
    rng = random.Random(seed)
    lengths = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 3))]
    slab, shape = random_slab(rng, lengths)
    forms = [lengths, lengths, [n for n in lengths if n > 1] or [1], lengths[::-1], [int(np.prod(lengths))]]
    source_slab, source_shape = random_slab(rng, rng.choice(forms))
    sources[f"random/{seed}"] = counted(source_shape, 100)
    mapping = (space(shape, slab), "sources.h5", f"random/{seed}", space(source_shape, source_slab))
    create(file, f"random {seed}", shape, [mapping])


def limited(file, sources):
    sources.create_dataset("rows", data=counted((6, 4), 0), chunks=(4, 3), compression="gzip", fillvalue=9)
    sources["scalar"] = 7
    sources["line"] = counted((7,), 50)
    file["own/rows"] = counted((6, 4), 200)
    file["own/link"] = h5py.ExternalLink("sources.h5", "/rows")
    for name, source in {
        "whole": ("sources.h5", "rows"),
        "same file": (".", "/own/rows"),
        "own name": ("virtual.h5", "own/rows"),
        "through a link": (".", "own/link"),
        "missing file": ("nowhere.h5", "rows"),
        "missing dataset": ("sources.h5", "nothing"),
        "moved": ("/no/longer/here/sources.h5", "rows"),
        "in a folder": ("raw/100%%.h5", "rows"),
        "nested": (".", "whole"),
        "nested elsewhere": ("raw/100%%.h5", "virtual"),
    }.items():
        whole(file, name, (6, 4), *source)
    with h5py.File("raw/100%.h5", "w") as other:
        other["rows"] = counted((6, 4), 300)
        whole(other, "virtual", (6, 4), "../sources.h5", "rows")
    whole(file, "scalar", (), "sources.h5", "scalar")
    create(file, "no mappings", (3,), [])
    create(file, "reshaped", (2, 3, 4), [(space((2, 3, 4)), "sources.h5", "rows", space((6, 4)))])
    corner = space((4, 5), ((0, 1), (1, 1), (1, 1), (2, 2)), ((1, 4), (1, 1), (1, 1), (3, 1)))
    create(file, "irregular", (4, 5), [(corner, "sources.h5", "line", space((7,)))])
    create(file, "from irregular", (7,), [(space((7,)), "sources.h5", "grid", corner)])
    sources["grid"] = counted((4, 5), 400)
    layers = [
        (space((30, 4), ((start, 0), (1, 1), (1, 1), (6, 4))), *source, space((6, 4)))
        for start, source in [
            (0, ("sources.h5", "rows")),
            (3, (".", "own/rows")),
            (2, ("nowhere.h5", "rows")),
            (24, (".", "own/rows")),
        ]
    ]
    create(file, "overlapping", (30, 4), layers)
    sources.create_dataset("short", data=counted((6,), 0), chunks=(3,), maxshape=(None,), fillvalue=9)
    create(
        file,
        "short source",
        (12,),
        [(space((12,)), "sources.h5", "short", space((12,), ((0,), (1,), (1,), (12,))))],
    )
    for seed in range(40):
        random_mappings(file, sources, seed)


def unlimited(file, sources):
    grows = {"maxshape": (UNLIMITED, 4)}
    endless = space((0, 4), ((0, 0), (1, 1), (1, 1), (UNLIMITED, 4)))
    for writer, length in enumerate([5, 2, 7]):
        sources.create_dataset(
            f"writer {writer}", data=counted((length, 4), 100 * writer), maxshape=(None, 4)
        )
    turns = lambda block, first: space((0, 4), ((first, 0), (UNLIMITED, 1), (4 * block, 1), (block, 4)))  # noqa: E731
    for block in (1, 3):
        mappings = [
            (turns(block, block * writer), "sources.h5", f"writer {writer}", endless) for writer in range(4)
        ]
        create(file, f"turns of {block}", (0, 4), mappings, **grows)
    create(file, "every fourth", (50, 4), [(endless, "sources.h5", "writer 2", turns(1, 1))], **grows)
    across = space((4, 0), ((0, 0), (1, UNLIMITED), (1, 1), (4, 1)))
    create(
        file,
        "along another axis",
        (4, 0),
        [(across, "sources.h5", "writer 0", endless)],
        maxshape=(4, UNLIMITED),
    )
    for number in (*range(20), 21):
        with h5py.File(f"raw/part {number}.h5", "w") as part:
            part["rows"] = file[f"own/part {number}"] = counted((2, 4), 10 * number)
    blocks = space((0, 4), ((1, 0), (UNLIMITED, 1), (3, 1), (2, 4)))
    create(file, "numbered files", (0, 4), [(blocks, "raw/part %b.h5", "rows", space((2, 4)))], **grows)
    create(file, "numbered datasets", (0, 4), [(blocks, ".", "own/part %b", space((2, 4)))], **grows)
    create(file, "none numbered yet", (0, 4), [(blocks, "later %b.h5", "rows", space((2, 4)))], **grows)


def types(file, sources):
    colours = lambda base, **values: h5py.enum_dtype(values, base)  # noqa: E731
    records = np.array([(1, 2.5, b"abc"), (-300, 1e9, b"d")], [("a", "i4"), ("b", "f8"), ("c", "S3")])
    cases = {
        "floats": (np.array([0, 2.7, -2.7, 200, -1e6, 1e30, np.inf]), NUMBERS),
        # libhdf5 turns an integer that is too large for half precision into garbage.
        "integers": (np.array([0, -1, 300, -70000, 2**40, 2**63 - 1]), [n for n in NUMBERS if n != "f2"]),
        "text": (np.array([b"abcde", b"f", b""]), ["S3", "S8"]),
        "complex": (np.array([1 + 2j, 3.5j]), ["c8"]),
        "records": (records, [records.dtype, [("c", "S2"), ("a", "i1"), ("d", "f4")]]),
        "colours": (
            np.array([0, 1, 1], colours("u1", RED=0, BLUE=1)),
            [colours("i2", BLUE=1, RED=0, GREY=-2), "i4"],
        ),
        "strings": (np.array(["one", "", "drei" * 2000], h5py.string_dtype()), [h5py.string_dtype()]),
    }
    for name, (values, dtypes) in cases.items():
        sources[name] = values
        for index, dtype in enumerate(dtypes):
            whole(file, f"{name} {index}", values.shape, "sources.h5", name, dtype=dtype, fill=None)


def make(folder, libver):
    """Gives the path of the file that has the virtual datasets, which are all in its root."""
    before = os.getcwd()
    os.makedirs(f"{folder}/raw")
    os.chdir(folder)
    try:
        with h5py.File("virtual.h5", "w", libver=libver) as file, h5py.File("sources.h5", "w") as sources:
            for add in (limited, unlimited, types):
                add(file, sources)
    finally:
        os.chdir(before)
    return f"{folder}/virtual.h5"


def read_all(path, group="/"):
    """libhdf5 leaves gaps unfilled where overlapping mappings add up to the selection, so those stay small."""
    with h5py.File(path) as file:
        return {name: member[...] for name, member in file[group].items() if isinstance(member, h5py.Dataset)}


def stored(values):
    return [text.decode() for text in values] if values.dtype == object else values.tobytes().hex()


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(*sys.argv[2:])
    else:
        print(
            json.dumps(
                {name: [values.shape, stored(values)] for name, values in read_all(*sys.argv[2:]).items()}
            )
        )
