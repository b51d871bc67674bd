"""Bulk bytes through concentrators, for a process that does not have the file or cannot open its subfiles."""

import glob
import os

import h5py
import numpy as np
import pytest
from support import Losses, assert_sound, command, status

import h5coord
from h5coord._link import Link

FRAME = (640, 512)
FRAMES = {"shape": (0, *FRAME), "maxshape": (None, *FRAME), "chunks": (1, *FRAME), "dtype": "i4"}
VALUES = np.arange(12 * FRAME[0] * FRAME[1], dtype="i4").reshape(-1, *FRAME)


def use(server, monkeypatch):
    monkeypatch.setenv("H5COORD_URL", server.url)
    monkeypatch.setenv("H5COORD_TOKEN", server.token)
    return server


@pytest.fixture
def remote(path, serve, monkeypatch):
    monkeypatch.setenv("H5COORD_REMOTE_FILES", "1")
    return use(serve("--root", path.parent), monkeypatch)


def assert_has_values(path):
    with h5py.File(path) as f:
        np.testing.assert_array_equal(f["frames"][:], VALUES)


def test_bulk_bytes_take_a_connection_of_their_own(path, remote):
    with h5coord.File(path, "a") as f:
        frames = f.create_dataset("frames", **FRAMES)
        frames.append(VALUES[:10])
        with f.batch():
            for frame in VALUES[10:]:
                frames.append(frame)
        np.testing.assert_array_equal(frames[:], VALUES)
        with f.snapshot() as snapshot:
            np.testing.assert_array_equal(snapshot["frames"][3], VALUES[3])
        assert str(path) not in map(os.path.realpath, glob.glob("/proc/self/fd/*"))
        now = status()
        assert now["files"][0]["members"][0]["data"] == {
            "way": "concentrator",
            "why": "it does not have the file",
        }
        assert now["concentrator"]["writtenBytes"] == VALUES.nbytes <= now["concentrator"]["readBytes"]
        assert now["engine"]["receivedBytes"] < 1000
    with h5coord.File(path, token=remote.read_token) as f:
        np.testing.assert_array_equal(f["frames"][2:, ::3], VALUES[2:, ::3])
    assert_sound(path)
    assert_has_values(path)


@pytest.mark.parametrize(
    ("kind", "lost"), [("io.write", "request"), ("io.write", "answer"), ("hdf5.append", "request")]
)
def test_a_concentrator_that_is_killed_before_the_commit_loses_nothing(path, remote, monkeypatch, kind, lost):
    losses = Losses(monkeypatch)
    with h5coord.File(path, "a") as f:
        frames = f.create_dataset("frames", **FRAMES)
        for index, frame in enumerate(VALUES):
            if index == 5:
                losses.plan(kind, lost, lambda *_: remote.restart())
            assert frames.append(frame) == index
        losses.plan("io.read", lost)
        np.testing.assert_array_equal(frames[:], VALUES)
        assert not losses.planned
    assert_sound(path)
    assert_has_values(path)


def test_no_more_is_under_way_than_the_concentrator_allows(path, remote, monkeypatch):
    answer, frame, sizes, peaks = Link.answer, Link.frame, {}, []

    def noting(link, message, bulk=None):
        framed = frame(link, message, bulk)
        if message["type"] == "io.write":
            sizes[link, message["id"]] = message["bytes"]
            peaks.append(sum(sizes.values()))
        return framed

    def narrowing(link, id_):
        return {**answer(link, id_), "window": 600_000} if sizes.pop((link, id_), None) else answer(link, id_)

    monkeypatch.setattr(Link, "frame", noting)
    monkeypatch.setattr(Link, "answer", narrowing)
    with h5coord.File(path, "a") as f:
        f.create_dataset("frames", data=VALUES)
    assert 300_000 < max(peaks) <= 600_000
    assert_has_values(path)


def test_each_subfile_is_reached_at_its_own_concentrator(path, serve, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("H5COORD_TOKEN", "a-token-for-all-of-them")
    hosts = [serve("--subfiles", tmp_path_factory.mktemp("disk")) for _ in range(2)]
    monkeypatch.setenv("H5COORD_CONCENTRATORS", ",".join(host.url for host in hosts))
    use(serve("--root", path.parent), monkeypatch)
    h5py.File(path, "w").close()
    command("stripe", path, "--size", 300_000)
    losses = Losses(monkeypatch)
    with h5coord.File(path, "a") as f:
        frames = f.create_dataset("frames", **FRAMES)
        frames.append(VALUES[:6])
        losses.plan("io.write", "answer", lambda *_: hosts[1].restart())
        frames.append(VALUES[6:])
        np.testing.assert_array_equal(frames[:], VALUES)
        assert not losses.planned
        assert status()["concentrator"]["writtenBytes"] == 0
        assert status("--url", hosts[0].url)["concentrator"]["writtenBytes"] > VALUES.nbytes // 3
    assert_sound(path)
    command("fuse", path, path)
    assert_has_values(path)
