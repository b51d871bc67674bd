"""Reads a file in mode "r", at rest and while a writer has it open and is quiet. Usage: reading.py FILE ROUNDS

Prints, as JSON, the least CPU seconds that each workload takes h5py, and us in either state. The files are open
before the clock starts, and anew for each round. No request is left to a coordinator, so its time need not count.
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

import h5py
import numpy as np

import h5coord

GROUPS, MEMBERS, ROWS = 50, 20, 20_000


def prepare(path):
    with h5py.File(path, "w") as file:
        for index in range(GROUPS * MEMBERS):
            dataset = file.create_dataset(f"runs/{index % GROUPS}/{index}", data=np.arange(16.0))
            dataset.attrs.update(index=index, units="counts", limits=[0.0, 1.0])
        values = np.random.default_rng(0).integers(0, 100, (ROWS, 64), "i4")
        file["plain"] = values
        file.create_dataset("chunked", data=values, chunks=(256, 64), maxshape=(None, 64))
        file.create_dataset("gzip", data=values, chunks=(256, 64), compression="gzip")


def attributes(file):
    datasets = [dataset for group in file["runs"].values() for dataset in group.values()]
    return lambda: [dict(dataset.attrs) for dataset in datasets]


def slices(name):
    def workload(file):
        dataset, starts = file[name], np.random.default_rng(0).integers(0, ROWS - 4, 5000).tolist()
        return lambda: [dataset[start : start + 4] for start in starts]

    return workload


def rows(file):
    dataset = file["gzip"]
    return lambda: [dataset[row] for row in range(ROWS // 2)]


def shapes(name):
    def workload(file):
        dataset = file[name]
        return lambda: [dataset.shape for _ in range(10_000)]

    return workload


WORKLOADS = {
    "visit": lambda file: lambda: file.visit(lambda name: None),
    "visititems": lambda file: lambda: file.visititems(lambda name, member: None),
    "attributes": attributes,
    "small slices, contiguous": slices("plain"),
    "small slices, chunked": slices("chunked"),
    "gzip rows in order": rows,
    "f[name].shape": lambda file: lambda: [file["chunked"].shape for _ in range(1000)],
    "shape, contiguous": shapes("plain"),
    "shape, resizable": shapes("chunked"),
}


def seconds(package, path, workload):
    with package.File(path, "r") as file:
        read = workload(file)
        began = time.process_time()
        read()
        return time.process_time() - began


def measure(path, rounds):
    results = {}
    for title, workload in WORKLOADS.items():
        times = [[seconds(package, path, workload) for package in (h5py, h5coord)] for _ in range(rounds)]
        results[title] = [min(column) for column in zip(*times, strict=True)]
    return results


def main(path, rounds):
    prepare(path)
    at_rest = measure(path, int(rounds))
    with h5coord.File(path, "r+", durability="process") as file:
        file.attrs["live"] = True
        file.flush()
        time.sleep(0.1)
        live = measure(path, int(rounds))
    print(json.dumps({title: [*at_rest[title], *live[title]] for title in WORKLOADS}))


if __name__ == "__main__":
    main(*sys.argv[1:])
