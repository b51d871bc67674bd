"""Finding a coordinator, its token and its root, and what it makes of bad requests."""

import itertools
import os
import subprocess

import h5py
import numpy as np
import pytest
from support import assert_sound, status

import h5coord
from h5coord._local_reader import LocalReader
from h5coord._route import Dialer, Route, process_identity


def code_of(call, *arguments, **options):
    with pytest.raises(Exception) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_a_missing_command_is_explained(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("H5COORD_HOME", str(tmp_path / "home"))
    with pytest.raises(ConnectionError, match="pip install"):
        h5coord.File(path, "a")
    assert not path.exists()


def test_a_home_that_others_can_write_is_refused(path, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home").chmod(0o777)
    monkeypatch.setenv("H5COORD_HOME", str(tmp_path / "home"))
    with pytest.raises(ConnectionError, match="not safe"):
        h5coord.File(path, "a")


def test_tokens_and_the_root(path, serve, tmp_path_factory, monkeypatch):
    server = serve("--root", path.parent)
    assert code_of(h5coord.File, path, "a", coordinator=server.url) == "UNAUTHORIZED"
    assert code_of(h5coord.File, path, "a", coordinator=server.url, token="wrong") == "UNAUTHORIZED"
    assert code_of(h5coord.File, path, "a", coordinator=server.url, token=server.read_token) == "READ_ONLY"
    assert not path.exists()
    outside = tmp_path_factory.mktemp("outside") / "secret.h5"
    h5py.File(outside, "w").close()
    with monkeypatch.context() as patch:
        # As for a process that cannot read the file by itself.
        patch.setattr(LocalReader, "_open_disk", lambda _: None)
        for mode in ("r", "a"):
            assert code_of(h5coord.File, outside, mode, **server.options) == "PERMISSION_DENIED"
    with h5coord.File(path, "a", **server.options) as f:
        f["x"] = np.arange(1 << 16)
        with h5coord.File(path, coordinator=server.url, token=server.read_token) as reader:
            assert reader["x"][:].sum() == f["x"][:].sum() == np.arange(1 << 16).sum()


def test_with_nothing_configured_it_joins_the_owner(path, serve):
    server = serve("--root", path.parent)
    with h5coord.File(path, "a", **server.options) as first, h5coord.File(path, "a") as second:
        second["x"] = 1
        with h5coord.File(path) as reader:
            assert first["x"][()] == reader["x"][()] == 1
        assert code_of(h5coord.File, path, "a", coordinator="local") == "OWNED_ELSEWHERE"


def test_a_reader_follows_an_owner_that_comes_later(path, serve):
    server = serve("--root", path.parent)
    h5py.File(path, "w").close()
    with h5coord.File(path) as reader:
        assert "x" not in reader
        with h5coord.File(path, "a", **server.options) as f, h5py.File(path) as stock:
            f["x"] = 1
            assert "x" in reader and "x" not in stock


def test_the_next_url_is_tried(path, serve, monkeypatch):
    gone, server = serve(), serve("--root", path.parent)
    gone.kill()
    with monkeypatch.context() as patch:
        patch.setattr("h5coord._route.RECONNECT_SECONDS", 0.05)
        assert code_of(h5coord.File, path, "a", **gone.options) == "UNREACHABLE"
    with h5coord.File(path, "a", coordinator=f"{gone.url},{server.url}", token=server.token) as f:
        f["x"] = 1
        server.restart()
        assert f["x"][()] == 1


def test_a_coordinator_that_stops_dumps_first(path, serve):
    server = serve("--root", path.parent)
    with h5coord.File(path, "a", **server.options) as f:
        f["x"] = 1
        server.process.terminate()
        assert server.process.wait(30) == 0
        with h5py.File(path) as stock:
            assert stock["x"][()] == 1
        server.restart()
        f["y"] = 2
    assert_sound(path)


def test_a_coordinator_with_no_root_says_what_it_lacks(path, serve):
    with pytest.raises(OSError, match="--root"):
        h5coord.File(path, "a", **serve().options)


def test_tls(path, serve, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tls")
    cert, key = folder / "cert.pem", folder / "key.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", cert, "-keyout", key, *names]
    subprocess.run(make, check=True, capture_output=True)
    server = serve("--root", path.parent, "--tls-cert", cert, "--tls-key", key)
    with pytest.raises(ConnectionError, match="certificate"):
        h5coord.File(path, "a", **server.options)
    monkeypatch.setenv("H5COORD_CA", str(cert))
    with h5coord.File(path, "a", **server.options) as f, f.lock("x"):
        values = np.arange(1 << 18)
        np.testing.assert_array_equal(f.create_dataset("x", data=values, compression="lzf")[:], values)


def test_bad_settings(path):
    assert code_of(h5coord.File, path, "a", coordinator="localhost:7455") == "INVALID_ARGUMENT"
    assert code_of(h5coord.File, path, "a", durability="none") == "INVALID_ARGUMENT"
    with h5coord.File(path, "a", durability="process"):
        assert code_of(h5coord.File, path, "a") == "SETTINGS_CONFLICT"


def test_a_process_is_known_as_node_would_know_it(path):
    with h5coord.File(path, "a"):
        assert os.getpid() in [client["pid"] for client in status()["clients"]]
        owner = (path.parent / "test.h5.coord/owner.json").read_text()
    assert f'"{process_identity()["realm"]}"' in owner


def test_bad_requests_are_refused_and_change_nothing(path):
    with h5coord.File(path, "w") as f:
        at = f._session.name(f.create_dataset("d", data=np.arange(16), chunks=(8,))._place)
        link = Dialer().connect(Route())

        member = "ab" * 16
        numbers = itertools.count(1)

        def core(kind, /, **fields):
            return link.request({"type": kind, "member": member, **fields})

        def ask(kind, bulk=None, args=(), **fields):
            message = {
                "type": "hdf5." + kind,
                "member": member,
                "at": at,
                "columns": True,
                "args": dict(args),
            }
            return link.request({**message, "number": next(numbers), **fields}, bulk)

        def write(bulk=None, slabs=(), chunks=(), block=None, **fields):
            content = {
                "slabs": slabs,
                "chunks": [[row] for *_, row in chunks],
                "blocks": [[0, 8, 1]] if block else [],
                "origin": 0,
            }
            pieces = [block] if block else [chunk[:2] for chunk in chunks]
            return ask("writeContent", bulk, {"content": content}, pieces=pieces, **fields)

        def create(dtype):
            return ask("setAttribute", [b""], {"attribute": {"name": "a", "dtype": dtype, "shape": [2**40]}})

        assert ask("shape")["code"] == "CONNECTION_LOST"
        assert "older than the coordinator" in core("object.open", path=str(path), mode="a")["message"]
        assert core("hdf5.open", path=str(path), mode="a", durability="power")["type"] == "ok"
        mine = core("reserve", kind="raw", size=64)["address"]
        nested = "i4"
        for _ in range(200):
            nested = {"vlen": nested}
        refusals = [
            (ask("resize", args={"shape": "long"}), "PROTOCOL"),
            (write(after=10**6), "ABORTED"),
            (ask("shape", at=None), "WRONG_KIND"),
            (ask("read", args={"slabs": [[0, 17, 1]]}), "OUT_OF_BOUNDS"),
            (ask("read", args={"slabs": [[0, 1, 0]]}), "PROTOCOL"),
            (ask("end", transaction={"number": 9, "writes": True}, commit=True), "PROTOCOL"),
            (write([b"short"], slabs=[[0, 2, 1]]), "PROTOCOL"),
            (write(chunks=[[0, 64, 0]]), "INVALID_EXTENT"),
            (write(chunks=[[mine, 64, 0], [mine, 64, 8]]), "INVALID_EXTENT"),
            (write(chunks=[[mine, 63, 0]]), "PROTOCOL"),
            (write(chunks=[[mine, 64, 3]]), "PROTOCOL"),
            (write(chunks=[[mine, 64, 16]]), "OUT_OF_BOUNDS"),
            (write(block=[mine, 64]), "PROTOCOL"),
            (create("i4"), "PROTOCOL"),
            (create({"text": "utf-8", "size": None}), "PROTOCOL"),
            (create({"fields": [["a", "i4", 0], ["b", "i4", 2]], "size": 8}), "TYPE_MISMATCH"),
            (create(nested), "TYPE_MISMATCH"),
            (create(7), "TYPE_MISMATCH"),
        ]
        assert [answer.get("code") for answer, _ in refusals] == [code for _, code in refusals]
        assert write()["type"] == "ok"
        assert write(number=1)["code"] == "PROTOCOL"
        core("close")
        link.close()
        assert (f["d"][:].tolist(), len(f["d"].attrs)) == (list(range(16)), 0)
    assert_sound(path)
