"""The workloads of peers.py, by h5coord's Python client. Usage: writers.py WORKLOAD WRITERS COUNT FILE [VARIANT...]

The variants are one-call, batch and default-chunks.
Prints, as JSON, the seconds from a barrier until the file is closed, and all the bytes that the coordinator's
process has read meanwhile, from sockets and files alike.
"""

import contextlib
import json
import multiprocessing
import os
import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "client/python")]

import peers

import h5coord


def coordinator_reads():
    pid = int(Path(os.environ["H5COORD_HOME"], "pid").read_text())
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def main(workload, writers, count, path, *variants):
    work = peers.WORKLOADS[workload](int(count))
    if "default-chunks" in variants:
        work.chunks = None
    reads = multiprocessing.SimpleQueue()

    def step(x, i):
        if workload == "append":
            x.append(work.make(i))
        elif workload != "create":
            x[i] = work.frame(i)
        elif variants:
            x.create_dataset(f"d{i}", data=work.make(i), attrs={"index": i})
        else:
            work.store(x, i, work.make(i))

    def get_ready(writer):
        file = h5coord.File(path, "r+", durability="process")
        x = file["x"]
        reads.put(coordinator_reads())

        def write():
            with file, file.batch() if "batch" in variants else contextlib.nullcontext():
                for i in range(writer, work.count, int(writers)):
                    step(x, i)

        return write

    with h5coord.File(path, "w", durability="process") as file:
        work.prepare(file)
    peers.warm(work, path)
    seconds = peers.race(*(lambda writer=writer: get_ready(writer) for writer in range(int(writers))))
    received = coordinator_reads() - reads.get()
    peers.verify(work, path)
    print(json.dumps({"seconds": seconds, "received": received}))


if __name__ == "__main__":
    main(*sys.argv[1:])
