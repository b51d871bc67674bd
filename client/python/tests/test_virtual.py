"""Virtual datasets, judged by h5py."""

import os
import random

import h5py
import numpy as np
import pytest
import virtual_cases
from support import assert_sound

import h5coord


def layout_of(shape, *sources, dtype="i4", maxshape=None):
    layout = h5py.VirtualLayout(shape, dtype, maxshape)
    for key, source in sources:
        layout[key] = source
    return layout


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_every_kind_of_mapping_reads_as_in_h5py(tmp_path, libver):
    path = virtual_cases.make(tmp_path, libver)
    rng = random.Random(libver)
    with h5coord.File(path) as f:
        for name, expected in virtual_cases.read_all(path).items():
            dataset = f[name]
            assert (dataset.is_virtual, dataset.shape) == (True, expected.shape), name
            np.testing.assert_array_equal(dataset[...], expected, name, strict=True)
            if expected.size and expected.ndim:
                key = tuple(slice(rng.randrange(n), None, rng.randint(1, 3)) for n in expected.shape)
                np.testing.assert_array_equal(dataset[key], expected[key], name)
                listed = (..., sorted({0, expected.shape[-1] - 1}))
                np.testing.assert_array_equal(dataset[listed], expected[listed], name)
                mask = np.arange(expected.size).reshape(expected.shape) % 3 == 0
                np.testing.assert_array_equal(dataset[mask], expected[mask], name)
        assert (f["records 1"]["a"].tolist(), f["records 1"][1, "a", "c"].tolist()) == (
            [1, -128],
            (-128, b"d"),
        )


def test_the_mappings_are_those_that_h5py_gives(tmp_path):
    def describe(space):
        if space.get_select_type() == h5py.h5s.SEL_ALL:
            return "all"
        return (
            space.get_regular_hyperslab()
            if space.is_regular_hyperslab()
            else space.get_select_hyper_blocklist().tolist()
        )

    path = virtual_cases.make(tmp_path, "latest")
    with h5coord.File(path) as f, h5py.File(path) as judge:
        for name in (
            "whole",
            "scalar",
            "irregular",
            "from irregular",
            "overlapping",
            "turns of 3",
            "numbered files",
        ):
            ours, theirs = (
                [(describe(to), file, at, describe(of)) for to, file, at, of in g[name].virtual_sources()]
                for g in (f, judge)
            )
            assert ours == theirs
        assert not f["own/rows"].is_virtual
        with pytest.raises(RuntimeError, match="not a virtual"):
            f["own/rows"].virtual_sources()


def test_h5py_reads_what_is_created_from_its_layout(tmp_path, path):
    rows = np.arange(12, dtype="i2").reshape(3, 4)
    endless = slice(0, h5py.h5s.UNLIMITED)
    with h5coord.File(path, "w") as f, h5coord.File(tmp_path / "live.h5", "w") as live:
        f["rows"] = rows
        growing = live.create_dataset("rows", data=rows, maxshape=(None, 4))
        own, other = (h5py.VirtualSource(name, "rows", (3, 4)) for name in (str(path), "live.h5"))
        layout = layout_of((7, 4), (np.s_[0:6:2], own), (np.s_[1:4:2], other[1:]))
        joined = f.create_virtual_dataset("a/joined", layout, -1, attrs={"units": "counts"})
        source = h5py.VirtualSource("live.h5", "rows", (3, 4), maxshape=(None, 4))
        with f.batch():
            follows = f.create_virtual_dataset(
                "follows", layout_of((3, 4), (endless, source[endless]), maxshape=(None, 4))
            )
        f.create_virtual_dataset("blank", layout_of((2,)), fillvalue=5)
        growing.append(rows)
        expected = np.array([rows[0], rows[1], rows[1], rows[2], rows[2], [-1] * 4, [-1] * 4])
        np.testing.assert_array_equal(joined[...], expected)
        assert (follows.shape, follows[5].tolist()) == ((6, 4), rows[2].tolist())
        assert [mapping.file_name for mapping in joined.virtual_sources()] == [".", "live.h5"]
        f.copy("a", "b")
        with pytest.raises(OSError, match="virtual"):
            joined[0] = 1
        with pytest.raises(TypeError, match="VirtualLayout"):
            f.create_virtual_dataset("wrong", rows)
    assert_sound(path)
    assert_sound(tmp_path / "live.h5")
    with h5py.File(path) as judge:
        for name in ("a/joined", "b/joined"):
            np.testing.assert_array_equal(judge[name][...], expected)
        np.testing.assert_array_equal(judge["follows"][...], np.concatenate([rows, rows]))
        assert (judge["a/joined"].attrs["units"], judge["blank"][:].tolist()) == ("counts", [5, 5])


def test_a_read_with_too_many_sources_or_runs_for_one_answer(path):
    values = np.arange(300_000, dtype="i4")
    with h5py.File(path, "w") as f:
        source = h5py.VirtualSource(f.create_dataset("values", data=values))
        f.create_virtual_dataset("many", layout_of((1100,), *((i, source[2 * i]) for i in range(1100))))
        f.create_virtual_dataset("runs", layout_of((1000, 200), (np.s_[:, ::2], source[:100_000])))
        f.create_virtual_dataset("all", layout_of(values.shape, (..., source)))
    with h5coord.File(path) as f:
        assert f["all"][[0, 5, 299_999]].tolist() == [0, 5, 299_999]
        np.testing.assert_array_equal(f["many"][:], values[:2200:2])
        np.testing.assert_array_equal(f["runs"][:, ::2].ravel(), values[:100_000])
        assert not f["runs"][:][:, 1::2].any()


def test_a_source_that_cannot_be_read_is_an_error(tmp_path, path):
    (tmp_path / "junk.h5").write_bytes(b"junk" * 500)
    cases = {
        "junk": ("junk.h5", "x", "NOT_HDF5"),
        "group": (".", "/", "WRONG_KIND"),
        "circle": (".", "circle", "LIMIT_EXCEEDED"),
        "of text": (".", "text", "TYPE_MISMATCH"),
        "too short": (".", "short", "SHAPE_MISMATCH"),
    }
    with h5coord.File(path, "w") as f:
        f["text"], f["short"] = np.array([b"a", b"b"]), [1]
        for name, (file, source, code) in cases.items():
            dataset = f.create_virtual_dataset(
                name, layout_of((2,), (..., h5py.VirtualSource(file, source, (2,))))
            )
            with pytest.raises((OSError, TypeError, ValueError)) as caught:
                dataset[:]
            assert caught.value.code == code


def test_other_files_can_be_ruled_out(tmp_path):
    with h5coord.File(virtual_cases.make(tmp_path, "latest"), external_links=False) as f:
        assert f["same file"][0, 0] == 200
        for name in ("whole", "missing file", "through a link", "own/link"):
            with pytest.raises(PermissionError, match="external_links=False"):
                f[name][...]


def test_sources_are_looked_for_as_libhdf5_does(tmp_path, monkeypatch):
    folders = ["prefix", "alias", "current", "real"]
    for index, folder in enumerate(folders):
        (tmp_path / folder).mkdir()
        with h5py.File(tmp_path / folder / "source.h5", "w") as f:
            f["x"] = [index]
    with h5py.File(tmp_path / "real/v.h5", "w") as f:
        f.create_virtual_dataset("v", layout_of((1,), (..., h5py.VirtualSource("source.h5", "x", (1,)))), -1)
    os.symlink(tmp_path / "real/v.h5", tmp_path / "alias/v.h5")
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setenv("HDF5_VDS_PREFIX", f"/nowhere:{tmp_path}/prefix")
    with h5coord.File(tmp_path / "alias/v.h5") as f:
        for index, folder in enumerate(folders):
            with h5py.File(tmp_path / "alias/v.h5") as judge:
                assert f["v"][0] == judge["v"][0] == index
            os.remove(tmp_path / folder / "source.h5")
        assert f["v"][0] == -1
