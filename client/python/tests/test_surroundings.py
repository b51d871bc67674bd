"""A coordinator has its starter's umask, limits and mounts, and a client must not get them."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import pytest
from support import LINE_RUNNER, python

import h5coord

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mount namespaces need root")


@pytest.fixture
def new_home():
    """Makes homes in which no coordinator runs yet."""
    homes = []

    def make():
        homes.append(Path(tempfile.mkdtemp(prefix="h5c-")))
        return str(homes[-1])

    yield make
    for home in homes:
        for pid in home.rglob("pid"):
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                os.kill(int(pid.read_text()), signal.SIGKILL)
        shutil.rmtree(home)


@contextlib.contextmanager
def job(shell, prefix=()):
    """Gives a function that runs a line in a process that was started after that shell command."""
    line = [*prefix, "sh", "-c", f'{shell} && exec "$@"', "sh", sys.executable, "-c", LINE_RUNNER]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(code):
            print(code, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        try:
            yield run
        finally:
            process.kill()


def container(folder, at):
    return job(f"mount --bind {folder} {at}", ["unshare", "--mount"])


def folders(tmp_path, *names):
    for name in names:
        (tmp_path / name).mkdir()
    return [tmp_path / name for name in names]


def names_in(path):
    with h5py.File(path) as f:
        return list(f)


def test_a_new_file_has_the_clients_umask_and_no_limit_of_the_starters(path, new_home, monkeypatch):
    monkeypatch.setenv("H5COORD_HOME", new_home())
    with job("umask 0 && ulimit -f 256") as starter, job("umask 077") as client:
        assert starter("held = h5coord.lock('stay', coordinator='local')") == "None"
        assert client(f"f = h5coord.File('{path}', 'w'); f['a'] = [1.0] * 100_000; f.flush()") == "None"
        modes = {each.stat().st_mode & 0o777 for each in [path, *Path(f"{path}.coord").iterdir()]}
        assert modes == {0o600}
        assert client("f.lock('stay', timeout=0)") == "LOCK_BUSY"
        assert client("f.close()") == "None"
    assert names_in(path) == ["a"]


@needs_root
@pytest.mark.parametrize("coordinator", [None, "local"])
def test_each_container_has_its_own_file(tmp_path, new_home, monkeypatch, coordinator):
    monkeypatch.setenv("H5COORD_HOME", new_home())
    a, b, data = folders(tmp_path, "a", "b", "data")
    (a / "only").mkdir()

    def opened(mode, name="out.h5"):
        return f"f = h5coord.File('{data / name}', '{mode}', coordinator={coordinator!r})"

    with container(a, data) as job_a, container(b, data) as job_b, container(b, data) as job_c:
        assert job_a("held = h5coord.lock('stay', coordinator='local')") == "None"
        assert job_a(f"{opened('w')}; f['a'] = 1; f.close()") == "None"
        assert job_b(opened("r")) == "NOT_FOUND"
        assert job_b(opened("w", "only/out.h5")) == "NOT_FOUND"
        assert job_b(f"{opened('w')}; f['b'] = 2") == "None"
        assert job_c(f"{opened('a')}; f['c'] = 3; f.close()") == "None"
        assert job_c(f"{opened('r')}; result = list(f); f.close()") == "['b', 'c']"
        assert job_b("f.close()") == "None"
        assert job_b(f"{opened('r')}; result = list(f)") == "['b', 'c']"
    assert (names_in(a / "out.h5"), names_in(b / "out.h5")) == (["a"], ["b", "c"])
    assert not list((a / "only").iterdir())


@needs_root
def test_serve_refuses_a_client_with_another_folder(tmp_path, serve):
    root, other = folders(tmp_path, "root", "other")
    options = serve("--root", root).options
    with h5coord.File(root / "out.h5", "w", **options) as f:
        f["kept"] = 1
    with container(other, root) as inside:
        for mode in ("w", "a", "r"):
            assert inside(f"h5coord.File('{root}/out.h5', '{mode}', **{options})") == "PATH_MISMATCH"
    assert names_in(root / "out.h5") == ["kept"]


def test_an_owner_that_leaves_while_it_is_looked_up_is_no_failure(path, new_home, monkeypatch):
    code = "f = h5coord.File(sys.argv[1], 'a'); f['a'] = 1; print(); input(); f.close(); print()"
    monkeypatch.setenv("H5COORD_HOME", new_home())
    with python(code, path) as other:
        other.stdout.readline()
        monkeypatch.setenv("H5COORD_HOME", new_home())
        run = subprocess.run

        def close_first(line, **options):
            if "endpoint" in line and not other.stdin.closed:
                print(file=other.stdin)
                other.stdin.close()
                other.stdout.readline()
            return run(line, **options)

        monkeypatch.setattr(subprocess, "run", close_first)
        with h5coord.File(path, "a") as f:
            f["b"] = 2
        assert other.stdin.closed
    assert names_in(path) == ["a", "b"]


def test_two_homes_take_quick_turns(path, new_home, monkeypatch):
    code = """
for turn in range(25):
    with h5coord.File(sys.argv[1], "a") as f:
        f[f"{sys.argv[2]}{turn}"] = turn
"""
    with contextlib.ExitStack() as stack:
        writers = []
        for name in "abc":
            monkeypatch.setenv("H5COORD_HOME", new_home())
            writers.append(stack.enter_context(python(code, path, name)))
        assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(names_in(path)) == 75


@pytest.mark.parametrize("mode", ["a", "w", "x"])
def test_a_folder_made_anew_while_an_old_handle_lives(tmp_path, mode):
    (folder,) = folders(tmp_path, "d")
    with job("true") as former:
        assert former(f"f = h5coord.File('{folder}/out.h5', 'a'); f['old'] = 1; f.flush()") == "None"
        shutil.rmtree(folder)
        folder.mkdir()
        with h5coord.File(folder / "out.h5", mode) as f:
            f["new"] = 2
    assert names_in(folder / "out.h5") == ["new"]
