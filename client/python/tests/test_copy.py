"""Copies from every kind of source, judged by h5py."""

import io
import os
import threading

import h5py
import numpy as np
import pytest
from support import Losses, assert_sound

import h5coord
from h5coord._lending import Lender

PIXELS = np.random.default_rng(1).integers(0, 4000, (6, 200, 200), "u2")
LONG = np.arange(700_000.0)


def fill(h5):
    run = h5.create_group("run", track_order=True)
    frames = run.create_dataset("frames", data=PIXELS, chunks=(1, 200, 200), compression="lzf")
    run["long"] = LONG
    run["time"] = np.arange(6.0)
    run["time"].make_scale("time")
    frames.dims[0].attach_scale(run["time"])
    run["names"] = ["a", "bé"]
    run["same"] = frames
    run["soft"] = h5py.SoftLink("/run/time")
    run.attrs["first"] = frames.regionref[0]
    run.create_dataset("refs", data=[run["time"].ref, run.ref], dtype=h5py.ref_dtype)


def assert_is_copy(h5, at):
    run = h5[at]
    assert list(run) == ["frames", "long", "time", "names", "same", "soft", "refs"]
    frames = run["frames"]
    assert np.array_equal(frames, PIXELS) and np.array_equal(run["long"], LONG)
    assert (frames.compression, frames.chunks) == ("lzf", (1, 200, 200))
    assert frames == run["same"] and frames.dims[0][0] == run["time"] == run["soft"]
    assert run["names"].asstr()[:].tolist() == ["a", "bé"]
    assert np.array_equal(frames[run.attrs["first"]][0], PIXELS[0])
    assert [h5[ref] for ref in run["refs"]] == [run["time"], run]


@pytest.fixture
def source(tmp_path):
    with h5py.File(tmp_path / "source.h5", "w") as h5:
        fill(h5)
    return tmp_path / "source.h5"


def test_every_kind_of_source_keeps_chunks_references_and_scales(path, source, tmp_path):
    unclosed = [
        {"name": tmp_path / "new.h5", "libver": "latest"},
        {"name": tmp_path / "user.h5", "userblock_size": 512},
        {"name": "memory", "driver": "core", "backing_store": False},
        {"name": io.BytesIO()},
    ]
    with h5coord.File(path, "w") as f:
        f.copy(source, "path")
        f.copy(str(source), "text")
        f.copy(source, f)
        for number, options in enumerate(unclosed):
            with h5py.File(mode="w", **options) as h5:
                fill(h5)
                f.copy(h5["run"], f"open/{number}")
        with h5coord.File(source, "r+") as live:
            live["run"].attrs["undumped"] = 1
            f.copy(live["run"], "live")
            f.copy(source, "live path")
            with live.snapshot() as h5:
                f.copy(h5["run"], "snapshot")
        f.transaction(lambda root: root.copy(source, "together"))
    assert_sound(path)
    with h5py.File(path) as h5, h5py.File(source) as original:
        wholes = [f"{name}/run" for name in ("path", "text", "source", "live path", "together")]
        for at in [*wholes, *(f"open/{number}" for number in range(4)), "live", "snapshot"]:
            assert_is_copy(h5, at)
        assert all("undumped" in h5[at].attrs for at in ("live", "live path/run", "snapshot"))
        stored = [
            file[at].id.read_direct_chunk((2, 0, 0))
            for file, at in ((h5, "live/frames"), (original, "run/frames"))
        ]
        assert stored[0] == stored[1]


def test_a_copy_that_fails_shows_nothing_and_gives_its_space_back(path, source, monkeypatch):
    answer = Lender.answer
    with h5coord.File(path, "w") as f, h5coord.File(path, "r+") as rival:

        def take_the_name(lender, questions):
            if any(question.get("length", 0) > 1 << 20 for question in questions):
                rival.require_group("copy")
            return answer(lender, questions)

        def fail(lender, questions):
            if any(question.get("length", 0) > 1 << 20 for question in questions):
                raise OSError("the disk is gone")
            return answer(lender, questions)

        monkeypatch.setattr(Lender, "answer", take_the_name)
        with pytest.raises(RuntimeError, match="exists"):
            f.copy(source, "copy")
        monkeypatch.setattr(Lender, "answer", fail)
        with pytest.raises(OSError, match="the disk is gone"):
            f.copy(source, "other")
        with pytest.raises(OSError, match="the disk is gone"):
            f.transaction(lambda root: root.copy(source, "other"))
        assert list(f) == ["copy"] and len(f["copy"]) == 0
    assert_sound(path)
    assert os.path.getsize(path) < LONG.nbytes / 2


@pytest.mark.parametrize("kind", ["hdf5.import", "hdf5.supply", "hdf5.end", "hdf5.endImport"])
@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_copy_happens_once_when_its_connection_is_lost(path, source, monkeypatch, kind, lost):
    with h5coord.File(path, "w") as f:
        losses = Losses(monkeypatch)
        losses.plan(kind, lost)
        f.copy(source, "copy")
        assert not losses.planned
    assert_sound(path)
    with h5py.File(path) as h5:
        assert_is_copy(h5, "copy/run")


def test_copies_into_one_group_at_once_read_their_source_once(path, source, monkeypatch):
    lent, answer = [], Lender.answer

    def count(lender, questions):
        answers, parts = answer(lender, questions)
        lent.extend(map(len, parts))
        return answers, parts

    def work(name):
        with h5coord.File(path, "a") as f:
            f.copy(source, f"runs/{name}")

    monkeypatch.setattr(Lender, "answer", count)
    threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(lent) < 4.5 * os.path.getsize(source)
    assert_sound(path)
    with h5py.File(path) as h5:
        for name in "abcd":
            assert_is_copy(h5, f"runs/{name}/run")


def outline(group):
    lines = []
    group.visititems_links(
        lambda name, link: lines.append((name, type(link), list(getattr(group.get(name), "attrs", ()))))
    )
    return lines


@pytest.mark.parametrize("choice", ["shallow", "expand_soft", "expand_external", "without_attrs"])
def test_the_choices_do_what_they_do_in_h5py(path, source, tmp_path, choice):
    with h5py.File(tmp_path / "linking.h5", "w") as h5:
        h5["outside/x"] = [1, 2]
        h5["top/inner/y"] = [3]
        h5["top/inner"].attrs["a"] = 1
        h5["top/soft"] = h5py.SoftLink("/outside")
        h5["top/dead"] = h5py.SoftLink("/nowhere")
        h5["top/far"] = h5py.ExternalLink("source.h5", "/run/long")
        h5.copy("top", "expected", **{choice: True})
        expected = outline(h5["expected"])
    with h5coord.File(tmp_path / "linking.h5", "r+") as f:
        f.copy("top", "copy", **{choice: True})
    with h5py.File(tmp_path / "linking.h5") as h5:
        assert outline(h5["copy"]) == expected
    assert_sound(tmp_path / "linking.h5")


def test_references_out_of_the_source_are_null_unless_expanded(path, source):
    with h5coord.File(path, "w") as f, h5py.File(source) as h5:
        with pytest.warns(RuntimeWarning, match="they are null"):
            f.copy(h5["run/refs"], "alone")
        f.copy(h5["run/refs"], "expanded", expand_refs=True)
    assert_sound(path)
    with h5py.File(path) as h5:
        assert not any(h5["alone"][:])
        assert h5[h5["expanded"][0]][:].tolist() == list(range(6))


def test_materialize_needs_no_other_file(path, source, tmp_path):
    layout = h5py.VirtualLayout((2, 6), "f8")
    layout[0] = h5py.VirtualSource("source.h5", "run/time", (6,))
    with h5coord.File(path, "w") as f:
        f.create_virtual_dataset("view/virtual", layout, fillvalue=-1)
        f["view/far"] = h5coord.ExternalLink("source.h5", "/run")
        f.copy("view", "real", materialize=True)
    with h5coord.File(path, "r+", external_links=False) as f, pytest.raises(PermissionError):
        f.copy("view", "refused", materialize=True)
    source.unlink()
    assert_sound(path)
    with h5py.File(path) as h5:
        assert h5["real/virtual"][:].tolist() == [list(range(6)), [-1] * 6]
        assert_is_copy(h5, "real/far")


def test_a_virtual_dataset_from_a_snapshot_still_names_its_file(path, source):
    with h5coord.File(source, "r+") as live, h5coord.File(path, "w") as f:
        with live.build_virtual_dataset("virtual", (6,), "f8") as layout:
            layout[:] = h5coord.VirtualSource(live["run/time"])
        with live.snapshot() as h5:
            f.copy(h5["virtual"], "copy")
    with h5py.File(path) as h5:
        assert h5["copy"][:].tolist() == list(range(6))


def test_handles_of_a_reader_are_sources_too(path, source):
    with h5coord.File(source) as reader, h5coord.File(path, "w") as f:
        f.copy(reader["run"], "copy")
        f.flush()
        with h5coord.File(path) as same:
            f.copy(same["copy"], "again")
    assert_sound(path)
    with h5py.File(path) as h5:
        assert_is_copy(h5, "copy")
        assert_is_copy(h5, "again")


def test_bad_sources_get_clear_errors(path, source, tmp_path):
    (tmp_path / "text").write_text("no HDF5")
    (tmp_path / "cut.h5").write_bytes(source.read_bytes()[:100_000])
    with h5coord.File(path, "w") as f, h5coord.File(source, "r+") as other:
        gone = other["run/names"]
        del other["run/names"]
        for bad, error in [
            (tmp_path / "missing.h5", FileNotFoundError),
            (tmp_path / "text", OSError),
            (tmp_path / "cut.h5", OSError),
            ("nothing", RuntimeError),
            (gone, RuntimeError),
            (3, TypeError),
        ]:
            with pytest.raises(error):
                f.copy(bad, "copy")
        assert len(f) == 0
