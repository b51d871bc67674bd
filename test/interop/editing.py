"""Makes the files for editing.test.ts, and judges what the commands have made of them.

usage: editing.py FUNCTION FOLDER
"""

import json
import os
import random
import shutil
import sys

import h5py
import numpy as np
from compare import Comparison, filters

TEXT = h5py.string_dtype()
FORMATS = {
    "plain": {},
    "latest": {"libver": "latest", "track_order": True},
    "block": {"userblock_size": 1024},
    "paged": {"fs_strategy": "page", "fs_page_size": 1024, "fs_persist": True, "userblock_size": 1024},
    "persistent": {"fs_strategy": "fsm", "fs_persist": True},
}


def fill(f):
    junk = f.create_dataset("junk", data=np.ones(100_000))
    frames = f.create_dataset(
        "g/frames", data=np.arange(6000).reshape(60, 100), chunks=(7, 30), maxshape=(None, 100), compression="gzip"
    )
    f.create_dataset("large", data=np.arange(20_000.0), track_times=True)
    f["time"] = np.arange(60.0)
    f["time"].make_scale("time")
    frames.dims[0].attach_scale(f["time"])
    f.create_dataset("words", data=[f"word {i}" for i in range(500)], dtype=TEXT)
    f["refs"] = np.array([frames.ref, f.ref], h5py.ref_dtype)
    f.attrs["region"] = frames.regionref[2:4]
    f["type"] = np.dtype([("a", "i2")])
    f["type"].attrs["note"] = "its name goes"
    for name in ("one", "two"):
        f.create_dataset(name, (2,), dtype=f["type"])
    for i in range(20):
        frames.attrs[f"a{19 - i}"] = i
    f["g/root"], f["hard"], f["soft"] = f, frames, h5py.SoftLink("/g/frames")
    f["outer"] = h5py.ExternalLink("../elsewhere.h5", "/x")
    layout = h5py.VirtualLayout((4,), "f8")
    layout[:2] = h5py.VirtualSource(".", "large", (20_000,))[5:7]
    layout[2:] = h5py.VirtualSource("../elsewhere.h5", "x", (2,))
    f.create_virtual_dataset("virtual", layout)
    del f["type"], f[junk.name]


def make_wasteful():
    for name, options in FORMATS.items():
        with h5py.File(f"{name}.h5", "w", **options) as f:
            fill(f)
        if "userblock_size" in options:
            with open(f"{name}.h5", "r+b") as raw:
                raw.write(b"MATLAB".ljust(1024, b"."))
        shutil.copy(f"{name}.h5", f"{name}.old")
    print(*FORMATS)


def settings(f):
    plist = f.id.get_create_plist()
    with open(f.filename, "rb") as raw:
        block = raw.read(f.userblock_size)
    sources = [source.file_name for source in f["virtual"].virtual_sources()]
    time = h5py.h5g.get_objinfo(f["large"].id).mtime
    return block, plist.get_file_space_strategy(), plist.get_file_space_page_size(), sources, time


def judge_compacted():
    for name in FORMATS:
        assert os.path.getsize(f"{name}.h5") < os.path.getsize(f"{name}.old") - 700_000, name
        with h5py.File(f"{name}.old") as old, h5py.File(f"{name}.h5") as new:
            assert Comparison(old["/"], new["/"], False).run() == [], name
            assert settings(new) == settings(old) and settings(new)[-1] > 0, name
            types = [h5py.Datatype(new[user].id.get_type()) for user in ("one", "two")]
            assert types[0].attrs["note"] == "its name goes" and types[0].id.committed()
        shutil.copy(f"{name}.h5", f"{name}.edited")
        with h5py.File(f"{name}.edited", "r+") as f:
            f["g/frames"].resize(70, 0)
            f["more"] = f["large"][:]
            del f["words"]


def make_texts():
    with h5py.File("texts.h5", "w") as f:
        f.attrs.create("utf8", "µm".encode(), dtype=h5py.string_dtype("utf-8", 8))
        for name, padding in [("c", h5py.h5t.STR_NULLTERM), ("fortran", h5py.h5t.STR_SPACEPAD)]:
            kind = h5py.h5t.C_S1.copy()
            kind.set_size(3)
            kind.set_strpad(padding)
            h5py.h5a.create(f.id, name.encode(), kind, h5py.h5s.create(h5py.h5s.SCALAR))
        f.attrs["names"] = f.attrs["units"] = ["x"]


def judge_texts():
    with h5py.File("texts.h5") as f:
        for name, value, form in [
            ("utf8", "µs".encode(), (3, h5py.h5t.STR_NULLPAD, h5py.h5t.CSET_UTF8)),
            ("c", b"longer", (7, h5py.h5t.STR_NULLTERM, h5py.h5t.CSET_ASCII)),
            ("fortran", b"x", (1, h5py.h5t.STR_SPACEPAD, h5py.h5t.CSET_ASCII)),
        ]:
            kind = f.attrs.get_id(name).get_type()
            assert (f.attrs[name], (kind.get_size(), kind.get_strpad(), kind.get_cset())) == (value, form), name
        assert (f.attrs["names"].tolist(), f.attrs["units"].tolist()) == (["y"], ["[1]"])


def make_unkeepable():
    for name in ("external", "dangling", "appended", "unknown"):
        with h5py.File(f"{name}.h5", "w") as f:
            f["junk"], f["x"] = np.ones(10_000), 1
            if name == "external":
                f.create_dataset("e", data=[1, 2], external=[(os.path.abspath("raw.bin"), 0, 16)])
            if name == "dangling":
                f["x"].attrs["to"] = f["junk"].ref
            if name == "unknown":
                h5py.h5g.GroupID.set_comment(f["/"].id, b"x", b"a comment")
            del f["junk"]
    with open("appended.h5", "ab") as raw:
        raw.write(b"a signature")
    with open("unknown.h5", "r+b") as raw:
        # The type of a message in a version 1 header stands 8 bytes before its body.
        raw.seek(raw.read().index(b"a comment") - 8)
        raw.write(b"\x90")


def make_sources():
    with h5py.File("source.h5", "w") as f:
        values = np.random.default_rng(1).normal(size=(50, 30, 20))
        f["plain"] = values
        f.create_dataset("checked", data=values, chunks=(1, 30, 20), compression="lzf", fletcher32=True)
        f.create_dataset("rounded", data=values, chunks=(5, 7, 20), scaleoffset=2)
        f.create_dataset("sparse", (10**12,), "i4", chunks=(100,), fillvalue=-1)[10**11 : 10**11 + 3] = 7
        f.create_dataset("growing", data=np.arange(6).reshape(3, 2), maxshape=(None, 2))
        f["words"], f["scalar"], f["none"], f["empty"] = np.array(["a", "bé"], TEXT), 1, h5py.Empty("f"), np.ones((0, 3))


def judge_copies():
    source = h5py.File("source.h5")
    found = {}
    for name in ("gzip", "chunks", "none"):
        copy = h5py.File(f"{name}.h5")
        for key, original in source.items():
            part = np.s_[10**11 - 2 : 10**11 + 5] if key == "sparse" else ()
            assert np.array_equal(copy[key][part], original[part]), (name, key)
            assert (copy[key].dtype, copy[key].maxshape) == (original.dtype, original.maxshape)
        found[name] = {key: [each.chunks, *(code for code, _, _ in filters(each))] for key, each in copy.items()}
    print(json.dumps(found))


def random_index(rng):
    def bound():
        return rng.choice(["", rng.randint(-7, 7)])

    def numbers():
        return [rng.randint(-3, 2) for _ in range(rng.choice([0, 1, 2, 2, 2, 2]))]

    return rng.choice(
        [
            rng.randint(-4, 3),
            f"{bound()}:{bound()}:{rng.choice(['', -1, -2, 2])}",
            ":",
            "::-1",
            rng.choice(["...", None]),
            numbers(),
            rng.choice([[[0], [2], [1]], [True, False, True, True], [[True, False, True, False]] * 4]),
        ]
    )


def make_selections():
    """Prints each selection with what NumPy makes of it, which is null where it refuses."""
    cube = np.arange(4 * 4 * 3 * 5, dtype=">i2").reshape(4, 4, 3, 5)
    with h5py.File("cube.h5", "w") as f:
        f.create_dataset("x", data=cube, chunks=(3, 2, 2, 2), compression="gzip")
    rng, cases = random.Random(1), []
    for _ in range(250):
        text = f"[{', '.join(str(random_index(rng)) for _ in range(rng.randint(1, 4)))}]"
        try:
            result = eval(f"cube{text}")
            cases.append([text, str(result.shape), np.asarray(result, ">i2").tobytes().hex()])
        except IndexError:
            cases.append([text, None, None])
    print(json.dumps(cases))


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    globals()[sys.argv[1]]()
