"""The examples of the README and the manual, and the first two of examples/python, on the installed wheel."""

import re

import h5py
import numpy as np
import pytest
from installation import EXAMPLES, PATIENCE_SECONDS
from support import PROJECT, assert_sound


def test_the_pool_example(installed, path):
    assert installed.run(EXAMPLES / "pool.py", path).startswith("16 images")
    assert_sound(path)
    with h5py.File(path) as f:
        assert sorted(f["summary"]["run"]) == list(range(16))
        for row, (number, mean) in enumerate(f["summary"]):
            profile = f[f"profiles/{number:02}"]
            assert (profile.attrs["row"], f["images"][row].mean()) == (row, mean)
            np.testing.assert_array_equal(profile, f["images"][row].sum(axis=0))


def test_the_job_array_example(installed, path):
    tasks = [installed.start(EXAMPLES / "job_array.py", path, SLURM_ARRAY_TASK_ID=n) for n in "012344"]
    assert [task.wait(PATIENCE_SECONDS) for task in tasks] == [0] * 6
    assert_sound(path)
    with h5py.File(path) as f:
        assert sorted(f["results"]["task"]) == [0, 1, 2, 3, 4]
        for task, energy, _ in f["results"]:
            assert energy == pytest.approx(np.square(f[f"traces/{task}"]).sum())


def examples(page):
    return re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_readme_s_example(installed, tmp_path):
    for _ in range(2):
        installed.run("-c", examples("README.md")[0], cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        np.testing.assert_array_equal(f["entry/frames"], np.ones((2, 512, 512), "u2"))


def test_the_manual_s_first_example(installed, tmp_path):
    installed.run("-c", examples("docs/reference/python.md")[0], cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        assert (f["entry/frames"].shape, f["entry/frames"].attrs["units"]) == ((1, 512, 512), "counts")


def test_the_manual_s_other_examples(installed, tmp_path):
    setting = """
import pathlib, h5coord, h5py
with h5py.File("day2.h5", "w") as day:
    day["entry/gain"] = 2
other = h5py.File("day2.h5")
f = h5coord.File("run.h5", "x")
f["entry/gain"] = 1
f.create_dataset("frames", (0, 2), "u2", maxshape=(None, 2))
f.create_dataset("times", (0,), "f8", maxshape=(None,))
f.attrs["count"] = 0
log = f.create_dataset("log", (0,), "f8", maxshape=(None,))
pixels, now, results = [3, 4], 1.5, [0.25, 0.5]
def recalibrate(fencing_token):
    f.attrs["token"] = fencing_token
"""
    _, copy, anonymous, batch, transaction, snapshot, lock = examples("docs/reference/python.md")
    program = f"{setting}{copy}{anonymous}{batch}{transaction}{lock}f.attrs['row'] = row\nf.close()"
    installed.run("-c", program, cwd=tmp_path)
    with h5py.File(tmp_path / "run.h5") as f:
        assert (f["frames"][:].tolist(), f["times"][:].tolist()) == ([[3, 4]], [1.5])
        assert (f.attrs["count"], f.attrs["row"]) == (1, 0)
        assert f.attrs["token"] > 0
        assert [f[name][()] for name in ("backup/gain", "days/1/gain", "days/2/entry/gain")] == [1, 2, 2]
        assert f["runs/17/frames"][:].tolist() == [3, 4]
        assert (f["log"][:].tolist(), f["run1"].attrs["seed"]) == ([0.25, 0.5], 1)
    shown = installed.run(
        "-c", f"import h5coord\n{snapshot}print(frames.tolist(), times.tolist())", cwd=tmp_path
    )
    assert shown == "[[3, 4]] [1.5]\n"
