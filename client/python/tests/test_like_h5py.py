"""The same calls on h5py and on h5coord give the same values and the same exception types.

Each case is a line of Python that is run on a file with the same contents. What it gives or raises is compared,
and then what h5py finds in the two files.
"""

import shutil

import h5py
import numpy as np
import pytest

import h5coord

POINT = np.dtype([("t", "<f8"), ("id", ">i2"), ("tag", "S4"), ("xy", "<f4", (2,))])
PADDED = np.dtype([("a", "u1"), ("b", "f8"), ("c", [("d", "i2"), ("e", "?")])], align=True)
GRID = np.arange(6 * 7 * 5).reshape(6, 7, 5)

INDICES = """
()
...
0
-1
np.int64(2)
np.array(2)
1, 2, 3
-1, -1, -1
1:4
:100
4:2
-3:
-100:2
::2
1::3, ::2, 1:4:2
..., 1
1, ..., 2
1, 2, 3, ...
:, 3
[0, 2, 3]
[-3, -1]
[1]
[]
(0, 2),
np.array([1, 4, 5], "u1"), 2
:, [0, 1, 5], 1:3
1, ..., [0, 4]
np.arange(6) % 2 == 0
:, np.arange(7) > 2
GRID % 3 == 0
GRID > 1000
range(1, 3)
6
-7
0, 7
0, 0, 0, 0
..., ...
::-1
::0
None
1.5
1.0:2
"x"
[2, 1]
[1, 1]
[0, 9]
[0.5]
[[0, 1]]
[0, 1], [0, 1]
np.array([True, False])
GRID[:2] > 0
""".strip().splitlines()

DTYPES = """
"i1"
"u1"
"<i2"
">u2"
"i4"
">i8"
"u8"
"f2"
"f4"
">f8"
np.longdouble
"c8"
">c16"
"?"
"S5"
"V3"
POINT
PADDED
np.dtype(("i2", (2, 3)))
h5.string_dtype()
h5.string_dtype("ascii")
h5.string_dtype("utf-8", 6)
h5.vlen_dtype("i4")
h5.enum_dtype({"off": 0, "on": 1, "7": 200})
np.dtype([("n", "i4"), ("s", h5.string_dtype()), ("m", "f4")])
"U3"
"O"
""".strip().splitlines()

VALUES = """
3
2.5
True
1 + 2j
2**63
"text"
"naïve ☃"
""
b"bytes"
[1, 2, 3]
[[1.5, 2], [3, 4]]
[]
(True, False)
["a", "bcd", ""]
[["a"], ["é"]]
[b"a", b"bcd"]
np.float16(1.5)
np.bytes_(b"fixed")
np.array([b"a", b"bcd"])
np.array(["a", "bcd"], object)
np.array(["a", "bcd"], h5.string_dtype())
np.arange(6, dtype=">u2").reshape(2, 3).T
np.zeros((0, 3))
np.array([np.nan, np.inf, -0.0])
np.array([(1.5, 2, b"ab", (3, 4))], POINT)
np.ones((), PADDED)
np.array([(1, "é"), (2, "")], [("n", "i4"), ("s", h5.string_dtype())])
np.void(b"\\0\\1\\2")
h5.Empty("f4")
np.array(["a", "b"])
None
{"a": 1}
[[1], [2, 3]]
"a\\0b"
""".strip().splitlines()

CALLS = """
list(f), len(f), list(f["g"]), list(reversed(f["g"])), list(f["ordered"]), f.name, f.mode, bool(f)
[name in f for name in ("g", "/g/h", "g/", "g//h", "g/./h", ".", "/", "nope", "g/nope", "nope/x", "")]
[name in f for name in ("soft", "broken", "outside", "outside/far", "soft/h", "grid/x")]
f["g"]["/grid"].name, f["g/h"].parent.name, f["g"].parent == f["/"], f["g/h"].file == f, f[b"g"].name
f["g"] == f["g"], f["g"] == f["twin"], f["g"] == f["g/h"], len({f["g"], f["twin"]}), f["g"] != 1
f["nope"]
f["g/nope/deeper"]
f["grid/x"]
f["broken"]
f[""]
f[3]
f.get("nope"), f.get("nope", 7), f.get("broken"), f.get("g").name, f.get("grid", getclass=True).__name__
f.get("soft", getlink=True).path, f.get("outside", getlink=True).filename, f.get("nope", getlink=True)
type(f.get("g", getlink=True)).__name__, f.get("soft", getlink=True, getclass=True).__name__
f["soft/h"].attrs.keys() == set(), f["outside/far"][()], f["type"].dtype
[(name, member is None) for name, member in f.items()], len(f["g"].values())
names = []; f.visit(names.append); names
f.visititems(lambda name, member: name if isinstance(member, h5.Dataset) else None)
f.create_group("a/b/c").name, list(f["a"])
g = f.create_group("n", track_order=True); g["z"] = 1; g["a"] = 2; list(g)
f.create_group("g")
f.create_group("grid/x")
f.create_group("")
f.create_group("/")
f.create_group("é ☃").name
f.require_group("g").name, f.require_group("new/one").name
f.require_group("grid")
del f["g/h"]; list(f["g"])
del f["g"]; list(f["twin"])
del f["soft"], f["broken"], f["grid"], f["strings"]; list(f)
del f["nope"]
f.pop("broken", None), f.setdefault("fresh", 3), f["fresh"][()]
f.move("g/h", "x/y"); list(f["x"])
d = f["line"]; f.move("line", "moved"); d[2]
f.move("nope", "x")
f.move("g", "grid")
f.copy("g", "again"); f.copy(f["strings"], f["g"]); f.copy("grid", f["g"], name="other"); list(f["g"])
f.copy("nope", "x")
f.copy("g", "grid")
f["hard"] = f["line"]; f["hard"][0] = 9; f["line"][0]
f["s"] = h5.SoftLink("/line"); f["e"] = h5.ExternalLink("other.h5", "/far"); f["s"][1], f["e"][()]
f["g"] = 1
f["g"] = f["line"]
f["g"] = h5.SoftLink("/line")
d = f["grid"]; d.shape, d.dtype, d.ndim, d.size, d.nbytes, d.maxshape, d.chunks, len(d), d.fillvalue
d = f["zipped"]; d.maxshape, d.chunks, d.compression, d.compression_opts, d.shuffle, d.fletcher32, d.fillvalue
d = f["line"]; d.compression, d.compression_opts, d.shuffle, d.fletcher32, d.chunks
list(f["line"]), list(f["grid"])[2], np.asarray(f["grid"]), np.array(f["line"], "f4"), np.sum(f["grid"])
d = f["scalar"]; d[()], d[...], d.shape, d.size, d.ndim, d.maxshape
f["scalar"][0]
f["scalar"][:]
len(f["scalar"])
list(f["scalar"])
f["scalar"][()] = 7; f["scalar"][...] = 8; f["scalar"][()]
f["scalar"][()] = [1, 2]
d = f["empty"]; d.shape, d.size, d[()], d[...], d.dtype, d.maxshape, d.ndim
f["empty"][0]
f["lzf"][::3], f["lzf"].compression, f["padded"][()], f["terminated"][()], f["narrow"][()]
f["lzf"][5:50] = 1; f["padded"][0] = b"z"; f["terminated"][1] = b"abc"; f["narrow"][1] = -3
f["grid"][1] = 5
f["grid"][1:3] = np.arange(5)
f["grid"][1:3, 2] = [[1], [2]]
f["grid"][0] = np.ones((1, 1, 7, 5))
f["grid"][1:3] = np.arange(4)
f["grid"][0, 0] = np.ones((2, 5))
f["grid"][0, 0, 0] = 2.9; f["grid"][0, 1] = np.full(5, -2.9); f["grid"][0, 2] = np.ones(5, bool)
f["grid"][0, 0, 0] = "text"
f["line"][:] = f["line"][:][::-1]
f["line"][:] = f["zipped"][0, 0, 0]
f["points"]["t"], f["points"]["xy", 1], f["points"]["id", "t"], f["points"][0], f["points"][1:, "tag"]
f["points"].fields("t")[1:], f["points"].fields(["tag", "t"])[0], len(f["points"].fields("t"))
f["points"]["nope"]
f["points"][0] = (9, 8, b"seven", (6, 5)); f["points"][1:] = np.zeros(2, POINT)
f["points"]["t"] = [7, 8, 9]; f["points"][1, "id"] = 4
f["points"][:2] = np.array([(1, 2), (3, 4)], [("id", "i8"), ("t", "f4")])
f["strings"][0], f["strings"][:], f["strings"].asstr()[1], f["strings"].asstr()[:], f["padded"].asstr()[0]
f["strings"][0] = "new ☃"; f["strings"][1:] = [b"x", "y"]; f["strings"][:]
f["strings"][:] = "same"
f["strings"][0] = 3
f["line"].asstr()
f["ragged"][0], f["ragged"][:]
f["ragged"][1] = [7, 8, 9]; f["ragged"][2] = []; f["ragged"][:]
f["ragged"][:2] = [np.arange(4), np.arange(1)]
r = np.array([(1, np.ones(2, "f4"))], [("n", "i4"), ("v", h5.vlen_dtype("f4"))]); f["n"] = r; f["n"][:]["v"]
f["grid"].astype("f4")[1, 2], f["line"].astype("i2")[3]
out = np.zeros((4, 5), "f4"); f["grid"].read_direct(out, np.s_[1, :2], np.s_[2:]); out
f["grid"].write_direct(GRID * 2, np.s_[0], np.s_[3])
d = f["zipped"]; d.resize((9, 7, 5)); d[7] = 1; d.shape, d[5:]
d = f["zipped"]; d.resize(8, axis=1); d.resize(6, 0); d[:, 6:]
f["zipped"].resize((6, 9, 5))
f["zipped"].resize((7, 7))
f["zipped"].resize(7, axis=3)
f["zipped"].resize(7)
f["grid"].resize((7, 7, 5))
f.create_dataset("n", (2, 3), "i2")[...], f.create_dataset("a/b/n", 4, "f8").shape
f.create_dataset("n", (2, 3), data=np.arange(6))[...]
f.create_dataset("n", (2, 2), data=np.arange(6))
f.create_dataset("n", data=[1.9, -1.9], dtype="i2")[...]
f.create_dataset("n", data=["ab", "toolong"], dtype="S4")[...]
f.create_dataset("n", data=["é".encode()], dtype=h5.string_dtype("utf-8", 4))[...]
f.create_dataset("n", data=[(1, 2, b"x", (3, 4))], dtype=POINT)[...]
f.create_dataset("n", dtype="i4").shape
f.create_dataset("n")
f.create_dataset("n", (-1,), "i4")
f.create_dataset("grid", data=1)
f.create_dataset("grid/x", data=1)
f.create_dataset("n", (5,), "i4", fillvalue=-7)[...], f["n"].fillvalue
f.create_dataset("n", (5,), "f4", chunks=(2,), fillvalue=np.nan)[...]
f.create_dataset("n", (2,), h5.string_dtype(), fillvalue="none", chunks=(2,)).fillvalue
f.create_dataset("n", (5,), "i4", chunks=2, maxshape=9).maxshape, f["n"].chunks
f.create_dataset("n", (0, 2), "i4", maxshape=(None, None), chunks=(4, 4))[...]
f.create_dataset("n", (2**33,), "u1", chunks=(16,))[2**33 - 2 :], f["n"].shape, f["n"].maxshape
f.create_dataset("n", (5,), "i4", chunks=(6,))
f.create_dataset("n", (5,), "i4", chunks=(1, 1))
f.create_dataset("n", (5,), "i4", chunks=(0,))
f.create_dataset("n", (5,), "i4", maxshape=(4,))
f.create_dataset("n", (5,), "i4", maxshape=(None, 3))
f.create_dataset("n", (), "i4", chunks=True)
f.create_dataset("n", data=3, compression="gzip")
[f.create_dataset(str(c), data=GRID, chunks=(2, 2, 2), compression=c).compression_opts for c in ("gzip", 9, True)]
f.create_dataset("n", data=GRID, chunks=(6, 7, 5), compression="lzf", shuffle=True, fletcher32=True)[1]
f.create_dataset("n", data=GRID, compression="nope")
f.create_dataset("n", data=GRID, compression="gzip", compression_opts=10)
f.create_dataset("n", data=GRID, compression_opts=1)
f.create_dataset("n", data=GRID, compression=3, compression_opts=1)
f.create_dataset("n", (2,), "i4", colour=1)
f.require_dataset("grid", (6, 7, 5), "i4").dtype, f.require_dataset("n", 3, "u1", fillvalue=2)[...]
f.require_dataset("zipped", (0, 7, 5), "i8", maxshape=(None, 8, 5)).shape
f.require_dataset("zipped", (0, 7, 5), "i8")
f.require_dataset("zipped", (0, 7, 5), "i8", maxshape=(None, 7, 5))
f.require_dataset("grid", (6, 7, 5), "f8")
f.require_dataset("grid", (6, 7, 5), "i4", exact=True)
f.require_dataset("g", (1,), "i4")
dict(f.attrs), len(f.attrs), "title" in f.attrs, "nope" in f.attrs, f.attrs.get("nope", 4), list(f["ordered"].attrs)
f.attrs["nope"]
del f.attrs["title"]; list(f.attrs)
del f.attrs["nope"]
f.attrs[""] = 1
f.attrs["title"] = [1, 2]; f["grid"].attrs.update(a=1, b="x"); f.attrs.pop("count")
f.attrs.create("n", [1, 2, 3, 4], shape=(2, 2), dtype="u1"); f.attrs["n"]
f.attrs.create("n", [1, 2, 3], shape=(2, 2))
f.attrs.create("n", np.ones((3, 2)), dtype=np.dtype(("f4", (2,)))); f.attrs["n"]
f.attrs.modify("count", 2.9); f.attrs.modify("n", "x"); f.attrs["count"]
f.attrs.modify("count", [1, 2])
[f["g"].attrs.create(f"a{i}", i) for i in range(40)]; list(f["g"].attrs)
f.flush(); f["line"].flush()
d = f["line"]; f.close(); f.close(); bool(f), bool(d), "g" in f
f.close(); f.create_group("x")
""".strip().splitlines()

WHEN_READING = """
f.mode, f["grid"][1], f.require_group("g").name, f.require_dataset("line", 5, "f8")[:], f.flush()
f.create_group("x")
f.require_group("x")
f.create_dataset("x", data=1)
f["x"] = 1
f["x"] = f["g"]
f["grid"][0] = 1
f["zipped"].resize((9, 7, 5))
f.attrs["x"] = 1
del f.attrs["title"]
del f["g"]
f.move("g", "x")
""".strip().splitlines()

CASES = [
    *(("r+", f'f["{name}"][{index}]') for name in ("grid", "zipped") for index in INDICES),
    *(
        (
            "r+",
            f'd = f["zipped"]; d[{index}] = -np.ones_like(d[{index}]).cumsum().reshape(np.shape(d[{index}]))',
        )
        for index in INDICES[:32]
    ),
    *(("r+", f'f["grid"][{index}] = -1') for index in INDICES[:19]),
    *(
        ("r+", f'd = f.create_dataset("n", (2,), {dtype}); d.dtype, d[:], d[0], f["n"].dtype')
        for dtype in DTYPES
    ),
    *(("r+", f'f["n"] = {value}; f["n"].dtype, f["n"].shape, f["n"][()]') for value in VALUES),
    *(("r+", f'f.attrs["n"] = {value}; f.attrs["n"]') for value in VALUES),
    *(("r+", call) for call in CALLS),
    *(("r", call) for call in WHEN_READING),
]


def low_level(file, name, kind, values):
    dataset = h5py.h5d.create(file.id, name, kind, h5py.h5s.create_simple(values.shape))
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    with h5py.File(folder / "other.h5", "w") as f:
        f["far"] = [1, 2]
    with h5py.File(folder / "test.h5", "w") as f:
        f.attrs.update(title="A file", count=np.int16(3), axes=["x", "y"])
        f.create_group("g/h")
        f["g/a"] = 1
        ordered = f.create_group("ordered", track_order=True)
        for name in "zab":
            ordered[name] = ordered.attrs[name] = 0
        f["twin"], f["type"] = f["g"], POINT
        f["soft"], f["broken"] = h5py.SoftLink("/g"), h5py.SoftLink("/nothing")
        f["outside"] = h5py.ExternalLink("other.h5", "/")
        f["grid"], f["line"], f["scalar"], f["empty"] = GRID, np.arange(5.0), 2.5, h5py.Empty("i2")
        filters = {"compression": "gzip", "compression_opts": 2, "shuffle": True, "fletcher32": True}
        f.create_dataset(
            "zipped", data=GRID, chunks=(4, 3, 2), maxshape=(None, 8, 5), fillvalue=-1, **filters
        )
        f.create_dataset("lzf", data=np.arange(100) // 9, chunks=(32,), compression="lzf")
        f["points"] = np.array([(i / 2, i, b"p%d" % i, (i, -i)) for i in range(3)], POINT)
        f["strings"] = ["one", "twö", ""]
        ragged = f.create_dataset("ragged", (3,), h5py.vlen_dtype("i2"))
        ragged[0], ragged[2] = [1, 2], [3]
        for name, padding in ((b"padded", h5py.h5t.STR_SPACEPAD), (b"terminated", h5py.h5t.STR_NULLTERM)):
            text = h5py.h5t.C_S1.copy()
            text.set_size(6)
            text.set_strpad(padding)
            low_level(f, name, text, np.array([b"ab", b"c d"], "S6"))
        narrow = h5py.h5t.STD_I16BE.copy()
        narrow.set_precision(9)
        narrow.set_offset(3)
        low_level(f, b"narrow", narrow, np.array([-200, 5, 255], "i2"))
    return folder


def plain(value):
    """A form that `==` compares exactly: with types, dtypes, their tags, and NaNs."""
    if isinstance(value, np.dtype):
        fields = [(name, plain(value[name]), value.fields[name][1]) for name in value.names or ()]
        return value.str, value.shape, plain(dict(value.metadata or {})), fields
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.longdouble):
        items = (
            [plain(value[name]) for name in value.dtype.names] if value.dtype.names else plain(value.tolist())
        )
        return type(value).__name__, plain(value.dtype), value.shape, items
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, h5py.Empty | h5coord.Empty):
        return "Empty", plain(value.dtype)
    return value.name if hasattr(value, "attrs") else repr(value)


def contents(group):
    found = {"attrs": plain(dict(group.attrs))}
    for name in group:
        link = group.get(name, getlink=True)
        member = group[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(member, h5py.Dataset):
            values = member[()] if (member.size or 0) < 10**6 else None
            traits = member.dtype, member.shape, member.maxshape, member.compression, member.shuffle
            found[name] = plain([*traits, values, dict(member.attrs)])
        else:
            found[name] = contents(member) if isinstance(member, h5py.Group) else vars(link)
    return found


def outcome(library, folder, mode, code):
    *statements, last = code.split("; ")
    options = {"durability": "process"} if library is h5coord else {}
    with library.File(folder / "test.h5", mode, **options) as f:
        scope = {**globals(), "h5": library, "f": f}
        try:
            exec("\n".join(statements), scope)
            try:
                final = compile(last, "<case>", "eval")
            except SyntaxError:
                final = compile(last, "<case>", "exec")
            result = plain(eval(final, scope))
        except Exception as error:
            assert not isinstance(error, NameError | SyntaxError | AttributeError)
            print(library.__name__, repr(error))
            result = type(error)
    with h5py.File(folder / "test.h5") as f:
        return result, contents(f)


@pytest.mark.parametrize(("mode", "code"), CASES)
def test_call(template, tmp_path, mode, code):
    theirs, ours = (
        outcome(h5, shutil.copytree(template, tmp_path / h5.__name__), mode, code) for h5 in (h5py, h5coord)
    )
    assert ours[0] == theirs[0]
    assert ours[1] == theirs[1]


@pytest.mark.parametrize("before", ["nothing", "hdf5", "text", "no folder"])
@pytest.mark.parametrize("mode", ["r", "r+", "a", "w", "x", "w-", "rw"])
def test_modes(tmp_path, mode, before):
    def attempt(library):
        path = tmp_path / ("missing" if before == "no folder" else "") / library.__name__
        if before == "text":
            path.write_text("This is not HDF5. " * 100)
        elif before == "hdf5":
            with h5py.File(path, "w") as f:
                f["old"] = 1
        try:
            with library.File(path, mode) as f:
                return f.mode, list(f)
        except Exception as error:
            return type(error)

    assert attempt(h5coord) == attempt(h5py)
