"""Committed datatypes, anonymous objects, references, scales and times. h5py judges the files."""

import pickle
import time

import h5py
import numpy as np
import pytest
from support import assert_sound, command, python

import h5coord


@pytest.fixture
def f(path):
    with h5coord.File(path, "w", durability="process") as file:
        yield file


def stock(f):
    f.close()
    assert_sound(f.filename)
    return h5py.File(f.filename)


def links(member):
    return h5py.h5o.get_info(member.id).rc


def test_a_committed_datatype_is_shared_by_datasets_and_attributes(f):
    point = np.dtype([("x", "f4"), ("n", "i8")], align=True)
    values = np.zeros(20_000, point)
    values["n"] = np.arange(len(values))
    with f.batch():
        f["types/point"] = point
        f.create_dataset("large", data=values, dtype=f["types/point"], compression="gzip")
    f.require_dataset("small", (2,), f["types/point"])[1] = (1.5, 2)
    f.attrs.create("origin", (0, 1), dtype=f["types/point"])
    f.attrs.modify("origin", (3, 4))
    with pytest.raises(OSError, match="exists"):
        f["types/point"] = point
    with stock(f) as h5:
        assert (h5["types/point"].dtype, links(h5["types/point"])) == (point, 4)
        assert np.array_equal(h5["large"][:], values)
        assert (h5["small"][1].tolist(), h5.attrs["origin"].tolist()) == ((1.5, 2), (3, 4))


def test_an_anonymous_object_appears_with_its_link(f):
    with f.batch():
        group = f.create_group(None)
        rows = group.create_dataset("rows", data=[1], maxshape=(None,))
        rows.append(2)
    assert (group.name, rows.name, list(f), f[group.ref]) == (None, None, [], group)
    with pytest.raises(ValueError, match="no parent"):
        _ = group.parent

    def fail(root):
        root["run"] = group
        root.create_dataset(None, data=[1])
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        f.transaction(fail)
    copy = pickle.loads(pickle.dumps(group))
    with copy.file, pytest.raises(ValueError, match="where it was made"):
        copy.file["run"] = copy
    assert group.name is None
    f["runs/1"] = group
    assert group.name == "/runs/1"
    with stock(f) as h5:
        assert (list(h5), h5["runs/1/rows"][:].tolist(), links(h5["runs/1"])) == (["runs"], [1, 2], 1)


def test_close_frees_what_was_never_linked(f, path):
    f["t"] = np.dtype("f8")
    f.create_dataset(None, data=np.ones(1 << 19), dtype=f["t"])
    with stock(f) as h5:
        assert (list(h5), links(h5["t"])) == (["t"], 1)
    assert path.stat().st_size < 1 << 20


def test_an_anonymous_object_outlasts_a_time_in_which_nobody_has_the_file_open(f, path):
    dataset = f.create_dataset(None, data=[1, 2])
    # As after ten minutes without a call.
    f._session.channel.abandon(wait=True)
    assert_sound(path)
    with h5py.File(path, "a") as h5:
        h5["between"] = np.arange(1000)
    dataset[0] = 5
    f["d"] = dataset
    with stock(f) as h5:
        assert h5["d"][:].tolist() == [5, 2]


def test_a_killed_maker_leaves_only_unused_space(path, tmp_path):
    code = """f = h5coord.File(sys.argv[1], "a")
f["kept"] = f.create_dataset(None, data=[1])
f.create_group(None).create_dataset("lost", data=np.ones(1 << 19))
print(flush=True)
input()"""
    with python(code, path) as process:
        process.stdout.readline()
    assert_sound(path)
    with h5py.File(path, "a") as h5:
        h5["more"] = 1
        assert list(h5) == ["kept", "more"]
    command("cp", path, tmp_path / "copy.h5")
    assert (tmp_path / "copy.h5").stat().st_size < 1 << 20


def test_references_pass_both_ways(path, tmp_path):
    record = np.dtype([("n", "i1"), ("to", h5py.ref_dtype)])
    with h5py.File(path, "w") as h5:
        h5.attrs["theirs"] = h5.create_group("a/b").ref
        h5["records"] = np.array([(1, h5["a"].ref)], record)
    with h5coord.File(path, "a", durability="process") as f:
        assert (f[f.attrs["theirs"]].name, f[f["records"][0]["to"]].name) == ("/a/b", "/a")
        f["records"][0] = (2, f.ref)
        refs = f.create_dataset("refs", (3,), h5coord.ref_dtype)
        refs[:2] = [refs.ref, f.attrs["theirs"]]
        f.attrs["ours"] = refs.ref
        assert (refs[0], bool(refs[2]), h5coord.check_ref_dtype(refs.dtype)) == (
            refs.ref,
            False,
            h5coord.Reference,
        )
        gone = f.create_group("gone").ref
        del f["gone"]
        assert f.get(gone) is None
        with pytest.raises(ValueError, match="null"):
            f[refs[2]]
        with pytest.raises(TypeError):
            refs[0] = 5
        with (
            h5coord.File(tmp_path / "other.h5", "w") as other,
            pytest.raises(RuntimeError, match="another file"),
        ):
            other.attrs["ref"] = refs.ref
    with h5py.File(path) as h5:
        found = [*h5["refs"][:2], h5.attrs["ours"], h5["records"][0]["to"]]
        assert [h5[ref].name for ref in found] == ["/refs", "/a/b", "/refs", "/"]


def test_dims(f):
    d, x, y = (f.create_dataset(name, shape, "f4") for name, shape in (("d", (2, 3)), ("x", 2), ("y", 2)))
    x.make_scale("ex")
    d.dims[0].label = "rows"
    d.dims[0].attach_scale(x)
    d.dims[0].attach_scale(y)
    assert (d.dims[0].items(), d.dims[0]["ex"], y.is_scale, d.is_scale) == (
        [("ex", x), ("", y)],
        x,
        True,
        False,
    )
    assert f[d.attrs["DIMENSION_LIST"][0][1]] == y
    assert dict(x.attrs)["REFERENCE_LIST"].tolist() == [(d.ref, 0)]
    d.dims[0].detach_scale(y)
    with pytest.raises(RuntimeError, match="not attached"):
        d.dims[0].detach_scale(y)
    with stock(f) as h5:
        assert [(axis.label, axis.keys()) for axis in h5["d"].dims] == [("rows", ["ex"]), ("", [])]


def test_times_and_fill_times(f):
    start = int(time.time())
    f.create_group("g", track_times=True)
    f.create_dataset("d", (4,), "i4", chunks=(2,), fillvalue=3, fill_time="never", track_times=True)
    with pytest.raises(ValueError, match="never"):
        f.create_dataset("s", (1,), h5coord.string_dtype(), fill_time="never")
    with stock(f) as h5:
        assert all(start <= h5py.h5g.get_objinfo(h5.id, name).mtime <= time.time() for name in (b"g", b"d"))
        assert h5["d"].id.get_create_plist().get_fill_time() == h5py.h5d.FILL_TIME_NEVER
