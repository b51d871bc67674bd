"""Every test runs against real coordinators, started from the compiled checkout, and leaves none running."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from installation import Installation, wheel_of_checkout
from support import PROJECT, Serve, kill_local_coordinator

#: These need hdf5plugin, xarray and other libraries, and run when they are named.
collect_ignore = ["libraries"]


@pytest.fixture(scope="session", autouse=True)
def command():
    """Puts `h5coord` on the PATH, and gives the tests a local coordinator of their own."""
    folder = Path(tempfile.mkdtemp(prefix="h5c-"))
    main = Path(os.environ.get("H5COORD_MAIN", PROJECT / "dist/cli/main.js"))
    assert main.exists(), f"{main} is missing. Run npm run build."
    (folder / "h5coord").write_text(f'#!/bin/sh\nexec node "{main}" "$@"\n')
    (folder / "h5coord").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(PROJECT / "client/python"))
        patch.setenv("H5COORD_HOME", str(folder / "home"))
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        patch.delenv("H5COORD_URL", raising=False)
        patch.delenv("H5COORD_TOKEN", raising=False)
        yield main
        kill_local_coordinator()
    shutil.rmtree(folder)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.h5"


@pytest.fixture
def serve(tmp_path_factory):
    started = []

    def start(*arguments):
        started.append(Serve(tmp_path_factory.mktemp("state"), *arguments))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """CI has run `npm run wheel`, and names what it built."""
    return Path(os.environ.get("H5COORD_WHEEL") or wheel_of_checkout(tmp_path_factory.mktemp("wheel")))


@pytest.fixture(scope="session")
def installed(wheel):
    """The wheel in an environment of its own, which has no Node and is never activated."""
    with Installation(wheel) as installation:
        yield installation
