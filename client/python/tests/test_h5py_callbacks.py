"""Threads share a file while one of them has h5py's global lock."""

import h5py
import numpy as np
import pytest
from support import python

import h5coord

BOTH = """
import faulthandler, threading, h5py
faulthandler.dump_traceback_later(60, exit=True)
f = h5coord.File(sys.argv[1], sys.argv[2])
rows, in_call, in_callback = f["rows"], threading.Event(), threading.Event()

def use(row):
    if f.mode != "r":
        rows[row] = row
    return int(rows[[row]].sum())

def call(_):
    in_call.set()
    in_callback.wait()
    return use(1)

def callback(*_):
    in_callback.set()
    return f.transaction(lambda _: use(2))

other = threading.Thread(target=lambda: print(f.transaction(call)))
other.start()
in_call.wait()
with h5py.File("source", "w", driver="core", backing_store=False) as source:
    source["x"] = 0
    result = source.visititems(callback)
other.join()
print(result)
f.close()
"""


@pytest.mark.parametrize(("mode", "factor"), [("r+", 1), ("r", 7)])
def test_a_callback_of_h5py_waits_for_a_call_that_needs_h5py(path, mode, factor):
    size = 1 << 17
    with h5coord.File(path, "w") as f:
        values = np.repeat([0, 7, 14], size).reshape(3, size)
        f.create_dataset("rows", data=values, chunks=(1, size), compression="gzip")
    with python(BOTH, path, mode) as process:
        assert process.stdout.read().split() == [str(factor * size), str(2 * factor * size)]
    with h5py.File(path) as stock:
        assert stock["rows"][:, -1].tolist() == [0, factor, 2 * factor]
