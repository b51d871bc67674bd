"""Calls that could hold a coordinator up. Usage: neighbour.py CASE FILE

It makes what the case needs, prints a line, waits for one, makes the call, and prints its seconds.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

import h5py
import numpy as np

import h5coord

ROWS = np.arange(50_000 * 16.0).reshape(-1, 16)


def members(file, count):
    group = file.create_group("x")
    for i in range(count):
        group[f"d{i}"] = np.arange(4)


def sparse(file):
    file.create_dataset("x", (10**7,), "u1", chunks=(1,))[5] = 1


def refused(call):
    try:
        call()
    except OSError as error:
        return error.code == "LIMIT_EXCEEDED"
    return False


#: What h5py makes first, the call, and whether the file is right afterwards. A call that gives False has failed.
CASES = {
    "append": (
        lambda file: file.create_dataset("x", (0, 16), "f8", maxshape=(None, 16), chunks=(1, 16)),
        lambda file: file["x"].append(ROWS),
        lambda file: np.array_equal(file["x"], ROWS),
    ),
    "read": (
        lambda file: file.create_dataset("x", (10**7,), "u1", chunks=(1,)),
        lambda file: not file["x"][:].any(),
        None,
    ),
    "sparse": (sparse, lambda file: bool(file["x"][:].sum() == 1), None),
    "delete": (lambda file: members(file, 30_000), lambda file: file.pop("x"), lambda file: len(file) == 0),
    "len": (lambda file: members(file, 50_000), lambda file: len(file["x"]) == 50_000, None),
    "len-latest": (lambda file: members(file, 50_000), lambda file: len(file["x"]) == 50_000, None),
    "names": (lambda file: members(file, 50_000), lambda file: len(list(file["x"])) == 50_000, None),
    "copy": (
        lambda file: members(file, 10_000),
        lambda file: file.copy("x", "y"),
        lambda file: len(file["y"]) == 10_000,
    ),
    "column": (
        lambda file: file.create_dataset("x", data=np.zeros((10**6, 4), "u1")),
        lambda file: file["x"].__setitem__((slice(None), 1), 7),
        lambda file: file["x"][:].sum(0).tolist() == [0, 7 * 10**6, 0, 0],
    ),
    "strings": (
        lambda file: file.create_dataset("x", (0,), h5py.string_dtype(), maxshape=(None,), chunks=(4096,)),
        lambda file: file["x"].append([f"line {i}" for i in range(200_000)]),
        lambda file: file["x"][-1] == b"line 199999",
    ),
    "refusal": (sparse, lambda file: refused(lambda: file["x"].__setitem__(..., 2)), None),
}


def main(case, path):
    prepare, call, is_right = CASES[case]
    with h5py.File(path, "w", libver="latest" if case.endswith("latest") else None) as file:
        prepare(file)
    with h5coord.File(path, "r+", durability="process") as file:
        print("ready", flush=True)
        input()
        began = time.monotonic()
        assert call(file) is not False
        seconds = time.monotonic() - began
    with h5py.File(path) as file:
        assert not is_right or is_right(file)
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
