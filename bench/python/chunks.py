"""Ordinary h5py code, run on h5py and on h5coord. Usage: chunks.py FILE ROUNDS [CASE...]

Prints, as JSON, for each case and library the medians of the seconds until the file is closed, the CPU seconds
of all processes, the bytes of the closed file, and the bytes of its stored values. h5py verifies every file.
"""

import json
import multiprocessing
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

import h5py
import numpy as np

import h5coord

LIBRARIES = {"h5py": h5py.File, "h5coord": partial(h5coord.File, durability="process")}
WRITERS = 4
ALL = slice(None)


def cpu_seconds():
    """Of this process, its children that have ended, and the coordinator."""
    pid = int(Path(os.environ["H5COORD_HOME"], "pid").read_text())
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return time.process_time() + sum(os.times()[2:4]) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def timed(work):
    began, cpu = time.perf_counter(), cpu_seconds()
    work()
    return time.perf_counter() - began, cpu_seconds() - cpu


def verify(path, expected):
    with h5py.File(path) as file:
        for name, key, values in expected:
            if not np.array_equal(file[name][key], values):
                sys.exit(f"Wrong result: {name}[{key}]")


def filling(shape, dtype, keys, **options):
    """Creates a dataset, and writes one selection after another."""

    def case(opener, path):
        random = np.random.default_rng(0)
        keyed = [(key, random.random(np.empty(shape, dtype)[key].shape, dtype)) for key in keys]

        def write():
            with opener(path, "w") as file:
                dataset = file.create_dataset("x", shape, dtype, **options)
                for key, values in keyed:
                    dataset[key] = values

        seconds = timed(write)
        expected = np.zeros(shape, dtype)
        for key, values in keyed:
            expected[key] = values
        verify(path, [("x", ALL, expected)])
        return seconds

    return case


def reading(fill, keys):
    def case(opener, path):
        fill(opener, path)
        found = []

        def read():
            with opener(path, "r") as file:
                dataset = file["x"]
                found.extend(("x", key, dataset[key]) for key in keys)

        seconds = timed(read)
        verify(path, found)
        return seconds

    return case


def small_datasets(opener, path):
    def write():
        with opener(path, "w") as file:
            for i in range(300):
                file.create_dataset(f"d{i}", data=np.arange(i, i + 3.0), maxshape=(None,))

    seconds = timed(write)
    verify(path, [(f"d{i}", ALL, np.arange(i, i + 3.0)) for i in range(300)])
    return seconds


def sharing(**options):
    """Four processes fill every fourth column. With h5py, one process fills all."""

    def case(opener, path):
        values = np.random.default_rng(0).random((4000, 64))

        def fill(first, step):
            with opener(path, "r+") as file:
                dataset = file["x"]
                for j in range(first, values.shape[1], step):
                    dataset[:, j] = values[:, j]

        def write():
            with opener(path, "w") as file:
                file.create_dataset("x", values.shape, "f8", compression="gzip", **options)
            count = 1 if opener is h5py.File else WRITERS
            fork = multiprocessing.get_context("fork")
            writers = [fork.Process(target=fill, args=(first, count)) for first in range(count)]
            for writer in writers:
                writer.start()
            for writer in writers:
                writer.join()

        seconds = timed(write)
        verify(path, [("x", ALL, values)])
        return seconds

    return case


TABLE = (50_000, 200)
COLUMNS = [(ALL, j) for j in range(20)]
CASES = {
    "planes": filling((256, 256, 100), "f4", [(ALL, ALL, j) for j in range(100)]),
    "gzip-rows": filling((2000, 100), "f8", range(2000), compression="gzip"),
    "plain-rows": filling((2000, 100), "f8", range(2000)),
    "write-columns": filling(TABLE, "f8", COLUMNS),
    "read-columns": reading(filling(TABLE, "f8", COLUMNS), COLUMNS),
    "small-datasets": small_datasets,
    "gzip-columns": sharing(),
    "shared-chunks": sharing(chunks=(500, 16)),
    # In these, the calls cut across the way in which the values lie.
    "rewrite-columns": filling(TABLE, "f8", [ALL, *COLUMNS]),
    "contiguous-columns": filling(TABLE, "f8", COLUMNS, data=np.zeros(TABLE)),
    "read-across-rows": reading(filling(TABLE, "f8", [ALL]), COLUMNS),
}


def stored_bytes(path):
    with h5py.File(path) as file:
        return sum(dataset.id.get_storage_size() for dataset in file.values())


def measure(case, path, rounds):
    samples = {name: [] for name in LIBRARIES}
    for _ in range(rounds):
        for name, opener in LIBRARIES.items():
            samples[name].append((*case(opener, path), os.path.getsize(path), stored_bytes(path)))
            os.remove(path)
    return {name: list(map(statistics.median, zip(*rows, strict=True))) for name, rows in samples.items()}


if __name__ == "__main__":
    path, rounds, *names = sys.argv[1:]
    print(json.dumps({name: measure(CASES[name], path, int(rounds)) for name in names or CASES}))
