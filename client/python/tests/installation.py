"""The package as users get it. The `installed` fixture gives one `Installation` to all tests.

A program in examples/python has its test in test_example_NAME.py:

    def test_it(installed, path):
        assert installed.run(EXAMPLES / "NAME.py", path) == "what it prints\\n"
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support import PROJECT, kill_local_coordinator

EXAMPLES = PROJECT / "examples/python"
BACKEND = PROJECT / "client/python/builder/backend.py"
#: It has the libraries that the examples use: hdf5plugin, netCDF4, xarray, dask, anndata, pynwb and pandas.
BASE_PYTHON = PROJECT / ".tools/hdf5-1.14/bin/python"
PATIENCE_SECONDS = 180


def wheel_of_checkout(folder):
    """Packs `dist/` as it is, since other tests are running it."""
    subprocess.run(["npm", "run", "--silent", "viewer"], cwd=PROJECT, check=True)
    return subprocess.check_output([sys.executable, BACKEND, folder], text=True).strip()


class Installation:
    """A virtual environment with a local coordinator of its own. Its programs have an empty folder as their PATH."""

    def __init__(self, *what):
        """`what` is given to `pip install`."""
        # A short path, since it will have the coordinator's socket.
        self.folder = Path(tempfile.mkdtemp(prefix="h5c-"))
        self.prefix = self.folder / "my env"
        self.python = self.prefix / "bin/python"
        self.command = self.prefix / "bin/h5coord"
        self.variables = {
            "PATH": str(self.folder / "nothing"),
            "HOME": str(self.folder),
            "H5COORD_HOME": str(self.folder / "home"),
        }
        self._what = what
        self._started = []

    def __enter__(self):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        for line in (
            [BASE_PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", self.prefix],
            [self.python, "-m", "pip", "install", "--quiet", "--no-index", *self._what],
        ):
            subprocess.run(line, env=variables, check=True)
        return self

    def __exit__(self, *_):
        for process in self._started:
            self.kill(process)
        kill_local_coordinator(self.variables["H5COORD_HOME"])
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, *arguments, program=None, cwd=None, **variables):
        """Starts Python, or `program`, in a process group of its own, with pipes to its input and output."""
        process = subprocess.Popen(
            [program or self.python, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.variables | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def run(self, *arguments, **options):
        """Like `start`, but gives the output once the program has ended well."""
        process = self.start(*arguments, **options)
        try:
            output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            self.kill(process)
        assert process.returncode == 0, output
        return output

    def kill(self, process):
        """With all its workers."""
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        with process:
            pass
