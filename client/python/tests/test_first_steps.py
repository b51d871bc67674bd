"""What a new user sees first, and programs that were written for h5py."""

import inspect
import re
import tomllib

import h5py
import numpy as np
import pytest
from support import PROJECT, assert_sound

import h5coord


def test_the_version_is_the_packages():
    project = tomllib.loads((PROJECT / "client/python/pyproject.toml").read_text())["project"]
    assert h5coord.__version__ == project["version"]


def test_reprs_and_completions_are_those_of_h5py(tmp_path):
    def shown(library):
        (tmp_path / library.__name__).mkdir()
        with library.File(tmp_path / library.__name__ / "run.h5", "w") as f:
            f["b/x"], f["a"], f.attrs["units"] = np.zeros((2, 3), "u2"), np.dtype("f4"), "m"
            things = [f, f["b"], f["b/x"], f["a"], f.create_group(None)]
            views = [f.keys(), f.attrs.keys(), f._ipython_key_completions_(), list(reversed(f.keys()))]
            lines = list(map(repr, things + views))
        return lines + list(map(repr, things))

    assert shown(h5coord) == shown(h5py)


def test_the_repr_of_a_deleted_object_says_so(path):
    with h5coord.File(path, "w") as f:
        dataset = f.create_dataset("x", (0,), "i4", maxshape=(None,))
        del f["x"]
        assert "has been deleted" in repr(dataset)


def public_functions():
    for name in h5coord.__all__:
        thing = getattr(h5coord, name)
        if not getattr(thing, "__module__", "").startswith("h5coord"):
            continue
        yield name, thing
        for member, value in inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else ():
            if value.__module__.startswith("h5coord") and not member.startswith("_"):
                yield f"{name}.{member}", value


def test_docstrings_name_the_arguments_of_every_call_that_has_several():
    unexplained = []
    for name, function in public_functions():
        assert function.__doc__, name
        if inspect.isfunction(function) or name in ("File", "VirtualSource"):
            arguments = [each for each in inspect.signature(function).parameters if each != "self"]
            missing = [each for each in arguments if not re.search(rf"\b{each}\b", function.__doc__)]
            unexplained += [
                f"{name}({each})" for each in missing if len(arguments) > 2 and ".pop" not in name
            ]
    assert unexplained == []


@pytest.mark.parametrize(
    "code",
    [
        'f.create_dataset("x", (4, 4), "f4", maxshape=(2, None))',
        'f.create_dataset("x", (4,), "f4", maxshape=(None,), chunks=False)',
        'f.create_dataset("x", (4, 4), "f4", maxshape=(None, 4), chunks=(1, 9))',
        'f.create_dataset("x", (4,), "f4", compression="gzip", compression_opts=12)',
        'f.create_dataset("x", (4,), "f4", compression="gzip", compression_opts=(1, 2))',
        'f.create_dataset("x", (4,), "f4", compression="lzf", compression_opts=1)',
        'f.create_dataset("x", (4,), "f4", compression="tar")',
        'f.create_dataset("x", (4,), "S4", scaleoffset=1)',
        'f.create_dataset("x", (4,), "f4", scaleoffset=1, fletcher32=True)',
        'f.create_dataset("x", (4,), "f4", maxshape=(5,)).resize((6,))',
        'f.create_dataset("x", (4,), "f4").append(1.0)',
        'f["grows"].resize((1,))',
        'f["outside"][:]',
    ],
)
def test_messages_name_only_what_python_has(tmp_path, path, code):
    with h5py.File(path, "w") as h5:
        h5.create_dataset("grows", data=[1, 2], maxshape=(None,))
        h5.create_dataset("outside", data=[1, 2], external=tmp_path / "raw")
    with h5coord.File(path, "r+", durability="process") as f, pytest.raises(Exception) as raised:
        exec(code, {"f": f})
    assert raised.value.code
    assert not re.search(
        r"\b([a-z]+[A-Z]\w+|null|true|false|Node)\b", str(raised.value).replace(str(tmp_path), "")
    )


def test_a_name_that_is_a_word_of_nodes_stays_in_a_message(path):
    with h5coord.File(path, "w") as f, pytest.raises(KeyError, match="/maxShape"):
        f["maxShape"]


def test_a_swmr_program_runs_unchanged(path):
    with h5coord.File(path, "w", libver="latest", rdcc_nbytes=1 << 20) as writer:
        written = writer.create_dataset("data", chunks=(2,), maxshape=(None,), data=[1, 2])
        writer.swmr_mode = True
        with h5coord.File(path, "r", libver="latest", swmr=True, locking=False) as reader:
            read = reader["data"]
            for length in (4, 6):
                written.resize((length,))
                written[-2:] = length
                written.flush()
                read.refresh()
                assert read.shape == (length,) and read[-1] == length
    with pytest.raises(TypeError, match="driver='core'"):
        h5coord.File(path, "w", driver="core")
    with h5py.File(path) as h5:
        assert h5["data"][:].tolist() == [1, 2, 4, 4, 6, 6]


def test_times_are_stored_as_h5py_stores_them(path):
    times = np.array(["2020-01-01T00:00:01", "NaT"], "M8[s]")
    tagged = h5py.opaque_dtype(times.dtype)
    with h5py.File(path, "w") as h5:
        h5["theirs"] = times.astype(tagged)
    with h5coord.File(path, "r+") as f:
        assert f["theirs"][:].tolist() == times.tolist() and h5py.check_opaque_dtype(f["theirs"].dtype)
        ours = f.create_dataset(
            "ours", data=times, dtype=tagged, maxshape=(None,), attrs={"t": times.astype(tagged)}
        )
        ours.append("2021-01-01")
        with pytest.raises(OverflowError):
            ours[0] = np.datetime64("2020-01-01T00:00:00.5")
        with pytest.raises(TypeError):
            ours[0] = 5
        f["long"] = np.arange(20_000).astype(tagged)
        assert np.array_equal(f["long"][:], np.arange(20_000).astype(tagged))
    assert_sound(path)
    with h5py.File(path) as h5:
        assert h5["ours"].id.get_type() == h5["theirs"].id.get_type()
        assert h5["ours"][:].tolist() == [*times.tolist(), np.datetime64("2021-01-01", "s").item()]
        assert h5["ours"].attrs["t"].tolist() == times.tolist()


def test_blocks_on_several_axes_are_read_and_written_as_in_h5py(path):
    index = h5py.MultiBlockSlice(1, 4, block=2), h5py.MultiBlockSlice(0, 5, 2, 3), 1
    with h5py.File(path, "w") as h5:
        h5["theirs"] = h5["ours"] = h5.create_dataset(None, data=np.arange(300).reshape(10, 10, 3))[:]
        expected = h5["theirs"][index]
        h5["theirs"][index] = -expected
    with h5coord.File(path, "r+") as f:
        assert np.array_equal(f["ours"][index], expected)
        f["ours"][index] = -expected
    with h5py.File(path) as h5:
        assert np.array_equal(h5["ours"], h5["theirs"])


def test_a_dataset_like_another_has_its_filters_and_order(path, tmp_path):
    options = {"chunks": (8,), "maxshape": (None,), "fillvalue": 7, "track_order": True, "shuffle": True}
    with h5coord.File(path, "w") as f, h5py.File(tmp_path / "other.h5", "w") as other:
        f.create_dataset_like("a", other.create_dataset("x", (20,), "i2", compression="lzf", **options))
        f.create_dataset_like("b", f["a"], attrs={"z": 1, "a": 2})[:3] = 1
        blosc = f.create_dataset(
            "blosc", (20,), "i2", compression=32001, compression_opts=(0, 0, 0, 0, 7, 2, 1)
        )
        f.create_dataset_like("c", blosc, dtype="f8")
        f.create_dataset_like("d", f.create_dataset("text", (2,), "T", fillvalue="?"))
        f.create_dataset_like("e", f.create_dataset("empty", dtype="f4"))
    assert_sound(path)
    with h5py.File(path) as h5:
        b = h5["b"]
        assert (b.chunks, b.maxshape, b.compression, b.shuffle) == ((8,), (None,), "lzf", True)
        assert b[2:4].tolist() == [1, 7] and list(b.attrs) == ["z", "a"]
        assert h5["c"].id.get_create_plist().get_filter(0)[2][2:] == (8, 160, 7, 2, 1)
        assert h5["d"][0] == b"?" and h5["e"].shape is None
