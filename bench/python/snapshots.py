"""Reads a live file through a snapshot, and with h5py alone. Usage: snapshots.py FILE ROUNDS

Prints, as JSON, the median seconds of each, from opening to closing.
"""

import json
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

import h5py
import numpy as np

import h5coord


def small_objects(file):
    for index in range(5000):
        file.create_dataset(f"x/{index}", data=np.arange(16.0)).attrs["index"] = index
    return lambda h5: [(each[:], each.attrs["index"]) for each in h5["x"].values()]


def chunks(count, kib, **options):
    def prepare(file):
        values = np.random.default_rng(0).integers(0, 100, (count, kib * 512), "u2")
        file.create_dataset("x", data=values, chunks=(1, kib * 512), **options)
        return lambda h5: h5["x"][:]

    return prepare


WORKLOADS = {
    "5,000 small datasets": small_objects,
    "256 MiB in chunks of 64 KiB": chunks(4096, 64),
    "256 MiB in chunks of 1 MiB": chunks(256, 1024),
    "256 MiB in chunks of 8 MiB": chunks(32, 8192),
    "64 MiB in gzip chunks of 1 MiB": chunks(64, 1024, compression=1),
}


def seconds(open_file, read):
    began = time.perf_counter()
    with open_file() as h5:
        read(h5)
    return time.perf_counter() - began


def main(path, rounds):
    results = {}
    for title, prepare in WORKLOADS.items():
        with h5py.File(path, "w") as stock:
            read = prepare(stock)
        with h5coord.File(path, "r+", durability="process") as file:
            file.attrs["live"] = True
            file.flush()
            ways = (file.snapshot, lambda: h5py.File(path))
            times = [[seconds(way, read) for way in ways] for _ in range(int(rounds))]
        results[title] = [statistics.median(column) for column in zip(*times, strict=True)]
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
