"""Appends in one style until its input ends, and prints each id that was acknowledged. It has no retry code."""

import itertools
import os
import select
import sys
from unittest import mock

import numpy as np

import h5coord

style, path, first = sys.argv[1], sys.argv[2], int(sys.argv[3])
ids = itertools.count(first)
# A frame is a whole chunk, and large enough to go straight to the disk.
name, width, chunk_rows = ("frames", 32768, 1) if style == "direct" else ("rows", 4, 64)

with mock.patch("os.pwrite", wraps=os.pwrite) as pwrite, h5coord.File(path, "a") as f:
    dataset = f.require_dataset(name, (0, width), "i4", maxshape=(None, width), chunks=(chunk_rows, width))
    while not select.select([sys.stdin], [], [], 0.02 if style == "direct" else 0)[0]:
        if style == "batch":
            sent = list(itertools.islice(ids, 100))
            with f.batch():
                for id_ in sent:
                    dataset.append(id_ + np.arange(width))
            print(*sent, sep="\n", flush=True)
        else:
            id_ = next(ids)
            print(id_, dataset.append(id_ + np.arange(width)), flush=True)
assert style != "direct" or pwrite.call_count >= next(ids) - first, "frames went through the coordinator"
