"""Writes until it is killed, by single calls, transactions and batches. It prints what writer.ts prints.

Each change has the next id, so the ids that reach the file must have no gap.
"""

import itertools
import json
import os
import random
import sys
import threading
import time

import numpy as np

import h5coord

job = json.loads(sys.argv[1])
width, compression = job["width"], job.get("compression")
ids = itertools.count(job["firstId"])
rng = random.Random(job["firstId"])


def end_with_the_run():
    sys.stdin.read()
    os._exit(1)


def acknowledge(*fields):
    # One write, so that a kill leaves no half line.
    os.write(sys.stdout.fileno(), f"{' '.join(map(str, fields))}\n".encode())


def frame_of(id_):
    return np.arange(id_, id_ + width, dtype="u4")


def growing(name, columns, dtype, rows, **filters):
    return file.require_dataset(
        name, (0, columns), dtype, maxshape=(None, columns), chunks=(rows, columns), **filters
    )


def require_datasets(_):
    return (
        growing("frames", width, "u4", 2, compression=compression),
        growing("times", 2, "f8", 64),
        growing("singles", width, "u4", 1, compression=compression),
    )


def single_call():
    id_ = next(ids)
    acknowledge(id_, singles.append(frame_of(id_)))


def transaction():
    id_ = next(ids)

    def append_both(_):
        frames.append(frame_of(id_))
        return times.append([id_, time.time() * 1000])

    acknowledge(id_, file.transaction(append_both))


def batch():
    sent = list(itertools.islice(ids, rng.randint(2, 40)))
    reused = np.empty(width, "u4")
    with file.batch():
        for id_ in sent:
            if rng.random() < 0.3:
                file.create_dataset(f"made/{id_}", data=[id_], attrs={"id": id_})
            else:
                reused[:] = frame_of(id_)
                singles.append(reused)
    for id_ in sent:
        acknowledge(id_)


threading.Thread(target=end_with_the_run, daemon=True).start()
file = h5coord.File(job["path"], "a", durability=job["durability"])
frames, times, singles = file.transaction(require_datasets)
while True:
    rng.choice([single_call, transaction, batch])()
