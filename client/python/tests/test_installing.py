"""The wheel, and what a user has once pip has installed it."""

import base64
import csv
import hashlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import urllib.request
import zipfile
from email import message_from_bytes

import h5py
import pytest
from installation import BACKEND, BASE_PYTHON, PATIENCE_SECONDS, Installation
from support import PROJECT, assert_sound, kill_local_coordinator

VERSION = json.loads((PROJECT / "package.json").read_text())["version"]
INFO = f"h5coord-{VERSION}.dist-info"
WRITE = "import sys, h5coord\nwith h5coord.File(sys.argv[1], 'a') as f: f['x'] = [1, 2]"


def runtime_of(installation):
    [folder] = installation.prefix.glob("lib/python*/site-packages/h5coord_runtime")
    return folder


def written(path):
    assert_sound(path)
    with h5py.File(path) as f:
        return f["x"][:].tolist()


def test_the_record_has_every_file(wheel):
    with zipfile.ZipFile(wheel) as archive:
        *rows, last = csv.reader(archive.read(f"{INFO}/RECORD").decode().splitlines())
        assert [*(name for name, _, _ in rows), last[0]] == archive.namelist()
        for name, digest, size in rows:
            data = archive.read(name)
            assert (
                base64.urlsafe_b64decode(f"{digest.removeprefix('sha256=')}=")
                == hashlib.sha256(data).digest()
            )
            assert int(size) == len(data)


def test_the_tag_is_what_objdump_finds(wheel, installed):
    programs = [runtime_of(installed) / "node", *runtime_of(installed).rglob("*.node")]
    needs = subprocess.check_output(["objdump", "-p", *programs], text=True)
    glibc = max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs)))
    assert wheel.name == f"h5coord-{VERSION}-py3-none-manylinux_2_{glibc}_{platform.machine()}.whl"
    assert "musl" not in needs


def test_all_that_is_packed_has_its_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        licences = message_from_bytes(archive.read(f"{INFO}/METADATA")).get_all("License-File")
    assert {f"{INFO}/licenses/{name}" for name in licences} <= set(names)
    assert {"LICENSE", "node/LICENSE", "npm/zod/LICENSE", "codecs/zstd.txt"} <= set(licences)
    assert {"npm/h5wasm/LICENSE.txt", "viewer/licenses.txt"} <= set(licences)
    packages = set(re.findall(r"/node_modules/((?:@[^/]+/)?[^/]+)/", "\n".join(names)))
    assert "koffi" in packages
    assert [name for name in packages if not any(path.startswith(f"npm/{name}/") for path in licences)] == []


def test_the_wheel_and_the_conda_recipe_ask_for_the_same(wheel):
    with zipfile.ZipFile(wheel) as archive:
        requirements = message_from_bytes(archive.read(f"{INFO}/METADATA")).get_all("Requires-Dist")
    needed = [requirement for requirement in requirements if "extra" not in requirement]
    assert sorted(re.match(r"\w+", name)[0] for name in needed) == ["h5py", "msgpack", "numpy", "websockets"]
    recipe = (PROJECT / "conda/recipe.yaml").read_text().replace("msgpack-python", "msgpack")
    for line in [f"version: {VERSION}", *(f"- {name.replace('>=', ' >=')}" for name in needed)]:
        assert f"{line}\n" in recipe
    assert (
        tomllib.loads((PROJECT / "client/python/pyproject.toml").read_text())["project"]["version"] == VERSION
    )


def test_the_command(installed, path):
    assert installed.run("--version", program=installed.command) == f"{VERSION}\n"
    assert installed.run("-m", "h5coord", "--version") == f"{VERSION}\n"
    installed.run("-c", WRITE, path)
    assert installed.run("cat", f"{path}:/x", program=installed.command) == "1\n2\n"
    exiting = installed.start(
        "lock", "--url", "local", "a", "--", "/bin/sh", "-c", "exit 7", program=installed.command
    )
    assert exiting.wait(PATIENCE_SECONDS) == 7


def test_serve_has_its_page_and_stops_at_a_signal(installed, tmp_path):
    line = ["serve", "--port", 0, "--state", tmp_path / "state", "--log-level", "silent"]
    server = installed.start(*line, program=installed.command)
    address = server.stdout.readline().strip().replace("ws:", "http:")
    token = (tmp_path / "state/token").read_text().strip()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for page, text in [("/", b"<html"), ("/metrics", b"# HELP")]:
        request = urllib.request.Request(address + page, headers={"Authorization": f"Bearer {token}"})
        with opener.open(request, timeout=PATIENCE_SECONDS) as response:
            assert text in response.read()
    server.send_signal(signal.SIGTERM)
    assert server.wait(PATIENCE_SECONDS) == 0


def test_the_command_has_every_codec(installed, path):
    code = """
import sys, h5py, hdf5plugin as p, numpy as np
filters = [p.Bitshuffle(), p.Blosc(), p.Blosc("snappy"), p.Blosc2(), p.BZip2(), p.LZ4(), p.Zfp(reversible=True), p.Zstd()]
with h5py.File(sys.argv[1], "w") as f:
    for number, options in enumerate([*filters, {"compression": "lzf"}]):
        dataset = f.create_dataset(str(number), data=np.arange(4000) % 7, chunks=(4000,), **options)
        assert dataset.id.get_storage_size() < dataset.nbytes
"""
    installed.run("-c", code, path)
    for number in range(9):
        shown = installed.run("cat", f"{path}:/{number}", program=installed.command)
        assert shown.split() == [str(value % 7) for value in range(4000)]


def test_another_node_and_another_command_are_not_used(installed, path, tmp_path):
    for name in ("node", "h5coord"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    kill_local_coordinator(installed.variables["H5COORD_HOME"])
    installed.run("-c", WRITE, path, PATH=str(tmp_path), NODE_OPTIONS="--require /of/another/node.js")
    assert written(path) == [1, 2]


@pytest.mark.skipif(os.geteuid() != 0, reason="mount namespaces need root")
def test_a_read_only_environment_with_no_home_folder(installed, path):
    script = '/bin/mount --bind -o ro "$0" "$0" && test ! -w "$0" && unset PATH HOME && exec "$@"'
    line = ["--mount", "/bin/sh", "-c", script, installed.prefix, installed.python, "-c", WRITE, path]
    home = installed.variables["H5COORD_HOME"]
    kill_local_coordinator(home)
    installed.run(*line, program=shutil.which("unshare"))
    kill_local_coordinator(home)
    assert written(path) == [1, 2]


@pytest.fixture(scope="module")
def node_without_licence(tmp_path_factory):
    """A PATH that has it first."""
    folder = tmp_path_factory.mktemp("node") / "bin"
    folder.mkdir()
    shutil.copy(
        subprocess.check_output(["node", "-p", "process.execPath"], text=True).strip(), folder / "node"
    )
    yield f"{folder}{os.pathsep}{os.environ['PATH']}"
    shutil.rmtree(folder)


def refusal(folder, search_path):
    done = subprocess.run(
        [sys.executable, BACKEND, folder / "out"], env={"PATH": search_path}, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, (folder / "out").exists()) == (1, "", False)
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_node_that_cannot_be_passed_on_is_refused(tmp_path, node_without_licence):
    assert "needs Node.js" in refusal(tmp_path, str(tmp_path))
    assert "its LICENSE is not in" in refusal(tmp_path, node_without_licence)
    # It answers as a Node that is linked to other libraries would.
    answer = json.dumps([str(BASE_PYTHON.with_name("h5dump")), "linux", "none"])
    (tmp_path / "node").write_text(f"#!/bin/sh\necho '{answer}'\n")
    (tmp_path / "node").chmod(0o755)
    assert re.search(r"needs libhdf5.*nodejs\.org", refusal(tmp_path, str(tmp_path)))


def test_pip_builds_it_from_a_git_url_with_any_node(tmp_path, path, node_without_licence, monkeypatch):
    clone = tmp_path / "clone"
    tracked = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard", ":!test"], cwd=PROJECT, text=True
    )
    for name in filter(lambda name: (PROJECT / name).is_file(), tracked.splitlines()):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, clone / name)
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *step]
        subprocess.run(git, cwd=clone, check=True, capture_output=True)
    monkeypatch.setenv("PATH", node_without_licence)
    monkeypatch.setenv("npm_config_prefer_offline", "true")
    with Installation(f"git+{clone.as_uri()}") as installation:
        shutil.rmtree(clone)
        installation.run("-c", WRITE, path)
        assert not (runtime_of(installation) / "node").exists()
        assert written(path) == [1, 2]
