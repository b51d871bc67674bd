"""Follows a page as a new user would: in an empty folder, with the wheel and the npm package installed."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from installation import BASE_PYTHON, PATIENCE_SECONDS
from pages import matches
from support import PROJECT, kill_local_coordinator

NODE = Path(shutil.which("node"))


def install_package(folder):
    """Packs `dist/` as it is, since other tests are running it. Gives the new `node_modules`."""
    source, project = folder / "source", folder / "project"
    manifest = json.loads((PROJECT / "package.json").read_text())
    for name in manifest["files"]:
        shutil.copytree(PROJECT / name, source / name)
    (source / "package.json").write_text(json.dumps(manifest | {"scripts": {}}))
    project.mkdir()
    (project / "package.json").write_text("{}")
    tarball = subprocess.check_output(["npm", "pack", "--silent"], cwd=source, text=True).strip()
    options = ["--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "install", *options, source / tarball], cwd=project, check=True)
    return project / "node_modules"


def link_tools(folder):
    """Fills a folder for the PATH with the system's programs, apart from Node, and with those of HDF5 and netCDF."""
    programs = [*Path("/usr/bin").iterdir(), *BASE_PYTHON.parent.glob("h5*"), *BASE_PYTHON.parent.glob("nc*")]
    for name, program in {program.name: program for program in programs}.items():
        if name not in ("node", "nodejs", "npm", "npx"):
            (folder / name).symlink_to(program)
    return folder


class Newcomer:
    """`node_modules` is None for a user who has only the wheel, and no Node."""

    def __init__(self, folder, installed, tools, node_modules):
        self.folder = folder
        self._installed = installed
        # A short path, since it will have the coordinator's socket.
        self._home = Path(tempfile.mkdtemp(prefix="h5c-"))
        self._groups = []
        path = [installed.python.parent, tools]
        if node_modules:
            (folder / "node_modules").symlink_to(node_modules)
            path.append(NODE.parent)
        self._variables = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self._home),
            "H5COORD_HOME": str(self._home / "home"),
            "TMPDIR": str(self._home),
            "LANG": "C.UTF-8",
            "SLURM_ARRAY_TASK_ID": "0",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for group in self._groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        kill_local_coordinator(self._variables["H5COORD_HOME"])
        shutil.rmtree(self._home, ignore_errors=True)

    def follow(self, example):
        """Gives what it has printed."""
        if example.name:
            (self.folder / example.name).write_text(example.code)
            (self.folder / example.name).chmod(0o755)
            return ""
        status, printed, complaints = self._run(self._command(example), example.kind == "console")
        report = (
            f"Line {example.line}:\n{example.code}\nended with {status}, and printed:\n{printed}{complaints}"
        )
        # A transcript may show a command that fails, with its message.
        assert status == 0 or (example.kind == "console" and example.output.strip(".\n")), report
        assert example.output is None or matches(example.output, printed), report
        assert example.kind not in ("js", "ts") or not complaints, report
        return printed

    def _command(self, example):
        if example.kind in ("sh", "console"):
            return ["bash", "-euo", "pipefail", "-c", example.code]
        program, suffix = {
            "js": ([NODE], "mjs"),
            "ts": ([NODE, "--import", PROJECT / "node_modules/tsx/dist/loader.mjs"], "mts"),
            "python": ([self._installed.python], "py"),
        }[example.kind]
        (self.folder / f"example.{suffix}").write_text(example.code)
        return [*program, f"example.{suffix}"]

    def _run(self, command, merges_streams):
        # With pipes, this would also wait for what the example leaves in the background.
        with tempfile.TemporaryFile("a+") as output, tempfile.TemporaryFile("a+") as errors:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output if merges_streams else errors,
                start_new_session=True,
            )
            self._groups.append(process.pid)
            try:
                status = process.wait(PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                status = "a time-out"
            output.seek(0)
            errors.seek(0)
            return status, output.read(), errors.read()
