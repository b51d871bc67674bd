"""Two environments of one user, which share a home and have different coordinators."""

import contextlib
import json
import tempfile
import threading
from pathlib import Path

import h5py
import msgpack
import pytest
from installation import PATIENCE_SECONDS, Installation
from support import LINE_RUNNER, assert_sound, kill_local_coordinator
from websockets.sync.server import unix_serve


@pytest.fixture(scope="module")
def other(wheel):
    with Installation("--no-compile", wheel) as installation:
        [build_id] = installation.prefix.glob("lib/*/*/h5coord_runtime/app/dist/build-id.json")
        build_id.write_text('"another"')
        yield installation


@pytest.fixture
def home(other):
    folder = tempfile.mkdtemp(dir=other.folder)
    yield folder
    kill_local_coordinator(folder)


@contextlib.contextmanager
def job(installation, home):
    """Gives a function that runs a line, and gives its `result` or its error's code."""
    process = installation.start("-c", LINE_RUNNER, H5COORD_HOME=home)

    def run(code):
        print(code, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    try:
        yield run
    finally:
        installation.kill(process)


def is_served_by(path, installation):
    pid = json.loads(Path(f"{path}.coord/owner.json").read_text())["owner"]["process"]["pid"]
    return Path(f"/proc/{pid}/exe").resolve().is_relative_to(installation.prefix.resolve())


@pytest.mark.parametrize("coordinator", [None, "local"])
def test_files_go_to_one_s_own_coordinator_and_locks_do_not(installed, other, home, tmp_path, coordinator):
    theirs, ours = tmp_path / "theirs.h5", tmp_path / "ours.h5"

    def opened(path, mode="a"):
        return f"h5coord.File('{path}', '{mode}', coordinator={coordinator!r})"

    with job(other, home) as first, job(installed, home) as second:
        assert first(f"own = {opened(theirs)}; held = own.lock('beam')") == "None"
        assert second(f"own = {opened(ours)}; held = own.lock('stage')") == "None"
        assert is_served_by(theirs, other)
        assert is_served_by(ours, installed)

        assert second("own.lock('beam', timeout=0.05)") == "TIMEOUT"
        assert second("h5coord.lock('beam', coordinator='local', timeout=0.05)") == "TIMEOUT"
        assert first("own.lock('stage', timeout=0.05)") == "TIMEOUT"
        line = ["lock", "--url", "local", "--nonblock", "beam", "--", "/bin/true"]
        assert (
            installed.start(*line, program=installed.command, H5COORD_HOME=home).wait(PATIENCE_SECONDS) == 1
        )

        # Each joins the coordinator that has a file.
        assert second(f"f = {opened(theirs)}; f['guest'] = 2; f.close()") == "None"
        assert first(f"f = {opened(ours)}; f['guest'] = 1; f.close()") == "None"
        assert second(f"own = own, {opened(theirs, 'r')}; result = own[1]['guest'][()]") == "2"
        assert second("for f in own: f.close()") == first("own.close()") == "None"
    for path, guest in [(theirs, 2), (ours, 1)]:
        assert_sound(path)
        with h5py.File(path) as f:
            assert f["guest"][()] == guest


def test_writers_of_both_go_on_when_the_coordinators_are_killed(installed, other, home, path):
    append = "result = f.require_dataset('rows', (0,), 'i4', maxshape=(None,)).append(7)"
    with job(other, home) as first, job(installed, home) as second:
        for run in (first, second):
            assert run(f"f = h5coord.File('{path}', 'a')") == "None"
        rows = []
        for order in [(first, second), (second, first), (first, second)]:
            rows += [run(append) for run in order]
            assert kill_local_coordinator(home)
        rows += [run(append) for run in (second, first)]
        assert first("f.close()") == second("f.close()") == "None"
    assert rows == list("01234567")
    assert_sound(path)


def test_a_coordinator_of_another_protocol_keeps_no_file_from_being_written(installed, home, path):
    def refuse(connection):
        [hello] = msgpack.unpackb(connection.recv()[4:])
        header = msgpack.packb(
            [{"type": "error", "id": hello["id"], "code": "PROTOCOL", "message": "Version 2"}]
        )
        connection.send(len(header).to_bytes(4, "little") + header)

    with unix_serve(refuse, f"{home}/socket") as server, job(installed, home) as run:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert run(f"f = h5coord.File('{path}', 'a'); f['x'] = 1") == "None"
        # A second table of locks would be worse than none.
        assert run("f.lock('beam')") == "PROTOCOL"
        assert run("f.close()") == "None"
    assert_sound(path)
