"""Appends frames one at a time, between a line that it reads and one with the milliseconds of CPU that this took."""

import os
import sys
import time

import numpy as np

import h5coord

path, durability, count = sys.argv[1:]
with h5coord.File(path, "r+", durability=durability) as f:
    frames = f["frames"]
    frame = np.arange(1 << 18, dtype="u4") + os.getpid()
    print("ready", flush=True)
    sys.stdin.readline()
    began = time.process_time()
    for _ in range(int(count)):
        frames.append(frame)
    print(1000 * (time.process_time() - began), flush=True)
    sys.stdin.read()
