"""Holds a file open with h5py, and runs each line of the standard input on it. Arguments: path, options as Python."""

import os
import sys

import h5py
import numpy as np

f = eval(f"File(sys.argv[1], {sys.argv[2]})", {"File": h5py.File, "sys": sys})


def start(**options):
    f.create_dataset("rows", (0,), "i8", maxshape=(None,), **options)


def append(times, rows=100):
    """Flushes the dataset alone, which leaves the file's stored end behind."""
    dataset = f["rows"]
    for _ in range(times):
        length = len(dataset)
        dataset.resize((length + rows,))
        dataset[length:] = np.arange(length, length + rows)
        dataset.flush()


print(os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
