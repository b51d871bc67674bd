"""The Python sides of bench/filters.ts."""

import importlib
import json
import sys
import time
from pathlib import Path

import hdf5plugin
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

SIDE = 1024
DTYPES = {"counts": "u4", "field": "f4"}
OPTIONS = {"bitshuffle": hdf5plugin.Bitshuffle(), "lzf": {"compression": "lzf"}, "zstd": hdf5plugin.Zstd()}


def make(source, kind, frames):
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    random = np.random.default_rng(1)
    with open(source, "wb") as output:
        for frame in range(int(frames)):
            if kind == "counts":
                values = random.poisson(0.05 + 5 * np.exp(-20 * (x * x + y * y)))
            else:
                values = np.round(np.sin(3 * x + frame) * np.cos(2 * y), 3)
            output.write(values.astype(DTYPES[kind]))


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def measure(source, kind, library, path, name):
    file_class = importlib.import_module(library).File
    values = np.fromfile(source, DTYPES[kind]).reshape(-1, SIDE, SIDE)
    began = clocks()
    with file_class(path, "w", **({} if library == "h5py" else {"durability": "process"})) as file:
        frames = file.create_dataset(
            "frames", values.shape, values.dtype, chunks=(1, SIDE, SIDE), **OPTIONS[name]
        )
        for index, frame in enumerate(values):
            frames[index] = frame
    written = clocks()
    with file_class(path, "r") as file:
        frames = file["frames"]
        for index in range(len(values)):
            last = frames[index]
    read = clocks()
    assert np.array_equal(last, values[-1])
    print(json.dumps({"write": list(written - began), "read": list(read - written)}))


globals()[sys.argv[1]](*sys.argv[2:])
