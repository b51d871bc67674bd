"""The package as users get it: built, and installed with only its own dependencies in a new environment."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from support import PROJECT, assert_sound

import h5coord

EXAMPLES = PROJECT / "examples/python"


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | more


def run(*line, cwd=None):
    return subprocess.run(
        line, cwd=cwd, env=clean_environment(), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(
        PROJECT / "client/python", folder / "source", ignore=shutil.ignore_patterns(".*")
    )
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source)
    [wheel] = folder.glob("*.whl")
    assert "h5coord/py.typed" in zipfile.ZipFile(wheel).namelist()
    run(sys.executable, "-m", "venv", "--without-pip", folder / "clean")
    program = folder / "clean/bin/python"
    run(sys.executable, "-m", "pip", "--python", program, "install", "--quiet", "--no-compile", wheel)
    return program


def test_it_needs_three_packages(python):
    listed = run(sys.executable, "-m", "pip", "--python", python, "freeze")
    assert re.findall(r"^\w+", listed, re.MULTILINE) == ["h5coord", "msgpack", "numpy", "websockets"]


def test_the_pool_example(python, path):
    assert run(python, EXAMPLES / "pool.py", path).startswith("16 images")
    assert_sound(path)
    with h5py.File(path) as f:
        assert sorted(f["summary"]["run"]) == list(range(16))
        for row, (number, mean) in enumerate(f["summary"]):
            profile = f[f"profiles/{number:02}"]
            assert (profile.attrs["row"], f["images"][row].mean()) == (row, mean)
            np.testing.assert_array_equal(profile, f["images"][row].sum(axis=0))


def test_the_job_array_example(python, path):
    line = [python, EXAMPLES / "job_array.py", path]
    tasks = [subprocess.Popen(line, env=clean_environment(SLURM_ARRAY_TASK_ID=number)) for number in "012344"]
    assert [task.wait() for task in tasks] == [0] * 6
    assert_sound(path)
    with h5py.File(path) as f:
        assert sorted(f["results"]["task"]) == [0, 1, 2, 3, 4]
        for task, energy, _ in f["results"]:
            assert energy == pytest.approx(np.square(f[f"traces/{task}"]).sum())


def examples(page):
    return re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_readme_s_example(python, tmp_path):
    for _ in range(2):
        run(python, "-c", examples("README.md")[0], cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        np.testing.assert_array_equal(f["entry/frames"], np.ones((2, 512, 512), "u2"))


def test_the_manual_s_first_example(python, tmp_path):
    run(python, "-c", examples("docs/python.md")[0], cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        assert (f["entry/frames"].shape, f["entry/frames"].attrs["units"]) == ((1, 512, 512), "counts")


def test_the_manual_s_other_examples(python, tmp_path):
    setting = """
import h5coord
f = h5coord.File("run.h5", "x")
f.create_dataset("frames", (0, 2), "u2", maxshape=(None, 2))
f.create_dataset("times", (0,), "f8", maxshape=(None,))
f.attrs["count"] = 0
log = f.create_dataset("log", (0,), "f8", maxshape=(None,))
pixels, now, results = [3, 4], 1.5, [0.25, 0.5]
def recalibrate(fencing_token):
    f.attrs["token"] = fencing_token
"""
    _, anonymous, batch, transaction, snapshot, lock = examples("docs/python.md")
    program = f"{setting}{anonymous}{batch}{transaction}{lock}f.attrs['row'] = row\nf.close()"
    run(python, "-c", program, cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        assert (f["frames"][:].tolist(), f["times"][:].tolist()) == ([[3, 4]], [1.5])
        assert (f.attrs["count"], f.attrs["row"]) == (1, 0)
        assert f.attrs["token"] > 0
        assert f["runs/17/frames"][:].tolist() == [3, 4]
        assert (f["log"][:].tolist(), f["run1"].attrs["seed"]) == ([0.25, 0.5], 1)
    # A snapshot needs h5py, which only this interpreter has.
    names = {"h5coord": h5coord}
    exec(snapshot.replace("run.h5", str(tmp_path / "run.h5")), names)
    assert (names["frames"].tolist(), names["times"].tolist()) == ([[3, 4]], [1.5])
