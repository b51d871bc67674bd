"""h5py's own high-level tests, run on this package by a script that is no part of the project."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROJECT

SCRIPT = Path(os.environ.get("H5COORD_SAMPLES", PROJECT.parent / "shared"), "h5py_suite.py")
LEAST_PASSED = 424


@pytest.mark.skipif(not SCRIPT.exists(), reason=f"{SCRIPT} is missing")
def test_each_of_its_failures_is_a_documented_difference():
    run = subprocess.run([sys.executable, SCRIPT, "-rfE"], capture_output=True, text=True, timeout=900)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S+?\.py::(\S+)", run.stdout, re.MULTILINE))
    documented = set(
        re.findall(r"`((?:Test\w+::)?test_\w+)`", (PROJECT / "docs/guides/porting-from-h5py.md").read_text())
    )
    assert failed == documented, run.stdout + run.stderr
    assert int(run.stdout.splitlines()[-1].split()[0]) >= LEAST_PASSED
