"""The ways in which several h5py processes share one file, timed; and the judge of every benchmark file.

    peers.py time WORKLOAD PEER WRITERS COUNT FILE   prints the seconds, from a barrier until the file is closed
    peers.py verify WORKLOAD COUNT FILE              fails unless the file holds exactly the workload's result
    peers.py warm WORKLOAD COUNT FILE                readies the machine's memory, as `time` does before it starts
    peers.py frames FILE                             stores the frames that writers cycle through, as raw uint16

Each workload works on an object named "x". No peer syncs.
"""

import fcntl
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import h5py
import numpy as np

FRAME = (512, 1024)
FORK = multiprocessing.get_context("fork")


def expect(condition, what):
    if not condition:
        sys.exit(f"Wrong result: {what}")


class Create:
    """A dataset of 64 float64 with one attribute, in one group."""

    item_bytes = 1024

    def __init__(self, count):
        self.count = count

    def prepare(self, file):
        file.create_group("x")

    def make(self, i):
        return np.arange(i, i + 64, dtype="f8")

    def store(self, x, i, values):
        x.create_dataset(f"d{i}", data=values).attrs["index"] = i

    def store_together(self, x, indexes, mine):
        for i in indexes:
            dataset = x.create_dataset(f"d{i}", (64,), "f8")
            dataset.attrs["index"] = i
            if i == mine:
                dataset[:] = self.make(i)

    def verify(self, x):
        expect(len(x) == self.count, "the number of datasets")
        for i in range(self.count):
            dataset = x[f"d{i}"]
            expect((dataset[:] == self.make(i)).all() and dataset.attrs["index"] == i, f"d{i}")


class Append(Create):
    """A row of 16 float64, onto one dataset."""

    chunks = (1024, 16)

    def prepare(self, file):
        file.create_dataset("x", (0, 16), "f8", maxshape=(None, 16), chunks=self.chunks)

    def make(self, i):
        return np.arange(i, i + 16, dtype="f8")

    def store(self, x, i, row):
        length = x.shape[0]
        x.resize((length + 1, 16))
        x[length] = row

    def store_together(self, x, indexes, mine):
        x.resize((indexes.stop, 16))
        x[mine] = self.make(mine)

    def verify(self, x):
        rows = x[:]
        expected = np.add.outer(np.arange(self.count), np.arange(16))
        expect(np.array_equal(rows[rows[:, 0].argsort()], expected), "the rows")


def noisy_frames():
    """Eight detector frames: a ring of photon counts on a pedestal, with read-out noise."""
    random = np.random.default_rng(0)
    rows, columns = np.indices(FRAME)
    radius = np.hypot(rows - 256, columns - 512)
    mean = 20 + 200 * np.exp(-np.square((radius - 180) / 60))
    return np.stack([100 + random.poisson(mean) + random.normal(0, 3, FRAME) for _ in range(8)]).astype("<u2")


class Frames:
    """A frame of 1 MiB as one chunk, which h5py's writers hand over ready for the disk."""

    filters: dict = {}
    chunks = (1, *FRAME)
    item_bytes = 1 << 20

    def __init__(self, count):
        self.count = count
        self.frames = noisy_frames()

    def prepare(self, file):
        file.create_dataset("x", (self.count, *FRAME), "<u2", chunks=self.chunks, **self.filters)

    def frame(self, i):
        frame = self.frames[i % len(self.frames)].copy()
        frame[0, :2] = i >> 16, i & 0xFFFF
        return frame

    def make(self, i):
        return self.frame(i)

    def store(self, x, i, chunk):
        x.id.write_direct_chunk((i, 0, 0), chunk)

    def store_together(self, x, indexes, mine):
        x[mine] = self.frame(mine)

    def verify(self, x):
        for i in range(self.count):
            expect(np.array_equal(x[i], self.frame(i)), f"frame {i}")


class GzipFrames(Frames):
    filters = {"shuffle": True, "compression": "gzip", "compression_opts": 1}

    def make(self, i):
        low_and_high = self.frame(i).view("u1").reshape(-1, 2)
        return zlib.compress(np.concatenate([low_and_high[:, 0], low_and_high[:, 1]]), 1)


def race(*jobs):
    """Each job, in a process of its own, gets ready and returns the work to be timed."""
    barrier, spans = FORK.Barrier(len(jobs)), FORK.SimpleQueue()

    def run(job):
        work = job()
        barrier.wait()
        start = time.monotonic()
        work()
        spans.put((start, time.monotonic()))

    processes = [FORK.Process(target=run, args=(job,), daemon=True) for job in jobs]
    for process in processes:
        process.start()
    for process in reversed(processes):
        process.join()
        expect(process.exitcode == 0, "a process failed")
    starts, ends = zip(*(spans.get() for _ in jobs))
    return max(ends) - min(starts)


def each_writer(work, writers, step):
    def job(writer):
        return lambda: lambda: [step(writer, i) for i in range(writer, work.count, writers)]

    return [job(writer) for writer in range(writers)]


def flock(work, peer, writers, path):
    """Lock a side file, open, change, close."""

    def step(writer, i):
        item = work.make(i)
        with open(f"{path}.lock", "a") as side:
            fcntl.flock(side, fcntl.LOCK_EX)
            with h5py.File(path, "r+") as file:
                work.store(file["x"], i, item)

    return race(*each_writer(work, writers, step))


def funnel(work, peer, writers, path):
    """One process owns the file and the others send it their data. It answers each, but for funnel-noack."""
    inbox, outbox = FORK.Pipe(duplex=False)
    fcntl.fcntl(outbox, fcntl.F_SETPIPE_SZ, 1 << 20)
    turn = FORK.Lock()
    answers = [] if peer == "funnel-noack" else [FORK.Pipe(duplex=False) for _ in range(writers)]

    def owner():
        file = h5py.File(path, "r+")
        x = file["x"]

        def serve():
            with file:
                for _ in range(work.count):
                    writer, i, item = pickle.loads(inbox.recv_bytes())
                    work.store(x, i, item)
                    if peer == "funnel-flush":
                        file.flush()
                    if answers:
                        answers[writer][1].send_bytes(b".")

        return serve

    def step(writer, i):
        message = pickle.dumps((writer, i, work.make(i)), pickle.HIGHEST_PROTOCOL)
        with turn:
            outbox.send_bytes(message)
        if answers:
            answers[writer][0].recv_bytes()

    return race(*each_writer(work, writers, step), owner)


def pwrite(work, peer, writers, path):
    """No HDF5 at all: each frame goes to its place in a plain file."""
    plain = os.open(f"{path}.plain", os.O_WRONLY | os.O_CREAT)
    seconds = race(*each_writer(work, writers, lambda writer, i: os.pwrite(plain, work.make(i), i << 20)))
    expect(os.fstat(plain).st_size == work.count << 20, "the plain file's size")
    os.remove(f"{path}.plain")
    return seconds


def mpi(work, peer, writers, path):
    """Parallel HDF5: all ranks make every call that changes metadata, in lock-step."""
    launcher = Path(sys.executable).with_name("mpiexec.gforker")
    rank = [sys.executable, __file__, "rank", sys.argv[2], str(work.count), path]
    return float(subprocess.check_output([launcher, "-n", str(writers), *rank]))


def be_rank(work, path):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    with h5py.File(path, "r+", driver="mpio", comm=world) as file:
        x = file["x"]
        if world.rank == 0:
            warm(work, path)
        world.Barrier()
        start = time.monotonic()
        for first in range(0, work.count, world.size):
            work.store_together(x, range(first, first + world.size), first + world.rank)
    seconds = world.reduce(time.monotonic() - start, MPI.MAX)
    if world.rank == 0:
        print(seconds)


def warm(work, path):
    """Writes and removes twice the workload's bytes, so that every contender fills pages that were just in use.

    A virtual machine may hand memory back to its host seconds after it was freed. Filling such pages is ten times
    slower, so rates would tell only how long ago the last file was removed.
    """
    block = bytes(1 << 20)
    with tempfile.TemporaryFile(dir=Path(path).parent) as scratch:
        for _ in range(2 * work.count * work.item_bytes // len(block)):
            scratch.write(block)


def verify(work, path):
    with h5py.File(path) as file:
        work.verify(file["x"])


WORKLOADS = {"create": Create, "append": Append, "frames": Frames, "frames-gzip": GzipFrames}
PEERS = {"flock": flock, "funnel": funnel, "funnel-flush": funnel, "funnel-noack": funnel, "pwrite": pwrite, "mpi": mpi}


def main(command, *args):
    if command == "frames":
        noisy_frames().tofile(args[0])
        return
    work, path = WORKLOADS[args[0]](int(args[-2])), args[-1]
    if command == "verify":
        verify(work, path)
    elif command == "warm":
        warm(work, path)
    elif command == "rank":
        be_rank(work, path)
    else:
        with h5py.File(path, "w") as file:
            work.prepare(file)
        warm(work, path)
        print(PEERS[args[1]](work, args[1], int(args[2]), path))
        if args[1] != "pwrite":
            verify(work, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
