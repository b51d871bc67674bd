"""A snapshot is a real h5py.File of one moment, whatever happens to the file, the coordinator or the process."""

import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading

import h5py
import numpy as np
import pytest
from support import (
    PROJECT,
    Losses,
    assert_sound,
    command,
    kill_local_coordinator,
    python,
    wait_until,
)

import h5coord
from h5coord import _snapshot
from h5coord._disk import Disk

#: Larger than the pages that are cached, and than what one message may cover.
VALUES = np.arange(2_200_000, dtype="f8")


@pytest.fixture(params=["from the disk", "in messages"])
def way(request, monkeypatch):
    if request.param == "in messages":
        monkeypatch.setattr(Disk, "open", lambda *_: None)


@pytest.fixture(params=["live", "at rest"])
def file(request, path):
    """It has the dataset x."""
    with h5py.File(path, "w") as stock:
        stock["x"] = VALUES
    with h5coord.File(path, "r+" if request.param == "live" else "r") as f:
        yield f


def is_free(path):
    """Whether a stock writer gets in, as it does once all snapshots have ended and all writers have left."""
    with contextlib.suppress(OSError), h5py.File(path, "r+"):
        return True
    return False


def assert_ended(read, match=None):
    with pytest.raises(OSError, match=match) as caught:
        read()
    assert caught.value.code == "SNAPSHOT_ENDED"


def test_it_is_a_read_only_h5py_file(file, way):
    with file.snapshot() as h5:
        assert (type(h5), h5.mode, list(h5)) == (h5py.File, "r", ["x"])
        assert np.array_equal(h5["x"], VALUES)
        assert np.array_equal([h5["x"][at] for at in range(0, len(VALUES), 5000)], VALUES[::5000])
        with pytest.raises(ValueError, match="no write intent"):
            h5.create_group("new")
        with pytest.raises(FileNotFoundError):
            h5py.File(h5.filename)
        with pytest.raises(TypeError):
            pickle.dumps(h5)
        with pickle.loads(pickle.dumps(file)) as copy, copy.snapshot() as second:
            assert second["x"][7] == 7
        assert h5["x"][-1] == VALUES[-1]
    assert not h5


def test_later_changes_do_not_show_and_dumps_go_on(path, way):
    with h5coord.File(path, "w", durability="process") as f:
        f["block"] = VALUES
        f.create_dataset("chunks", data=VALUES[:200_000], chunks=(10_000,), maxshape=(None,), compression=1)
        f["gone"] = VALUES[:100_000]
        f.flush()
        f["block"][:100_000] = 5
        f.attrs["note"] = "before"
        with f.snapshot() as h5:
            for value in range(3):
                f["block"][50_000:] = -value
                f["block"][3] = -value
                f["chunks"][:] = -value
                f["chunks"].append([1.0] * 10_000)
                f.attrs["note"] = f"after {value}"
                f.pop("gone", None)
                f[f"new{value}"] = np.ones(100_000)
                f.flush()
            with h5py.File(path) as stock:
                assert (stock.attrs["note"], stock["block"][-1]) == ("after 2", -2)
            assert (list(h5), h5.attrs["note"]) == (["block", "chunks", "gone"], "before")
            assert np.array_equal(h5["block"], np.r_[[5] * 100_000, VALUES[100_000:]])
            assert np.array_equal(h5["chunks"], VALUES[:200_000])
            assert np.array_equal(h5["gone"], VALUES[:100_000])
    assert_sound(path)


def test_a_dump_between_the_disk_and_the_answer_does_not_show(path, monkeypatch):
    with h5coord.File(path, "w") as f:
        f["x"] = VALUES[:200_000]
        with f.snapshot() as h5:
            x, read, rounds = h5["x"], Disk.read, [0, 100_000]

            def overwritten_first(disk, address, into):
                if rounds:
                    start = rounds.pop()
                    f["x"][start : start + 100_000] = -1
                    f.flush()
                return read(disk, address, into)

            monkeypatch.setattr(Disk, "read", overwritten_first)
            assert np.array_equal(x, VALUES[:200_000])
            assert not rounds


WRITER = """
f = h5coord.File(sys.argv[1], "r+", durability="process")
def store(root):
    row = root["frames"].append(np.full(2000, len(root["times"]), "f8"))
    root["times"].append(row)
    root["latest"][:] = row
for _ in range(100_000):
    f.transaction(store)
"""


def test_each_is_one_moment_beside_writers(path, way):
    with h5coord.File(path, "w", durability="process") as f:
        f.create_dataset("frames", (0, 2000), "f8", maxshape=(None, 2000), chunks=(1, 2000))
        f.create_dataset("times", (0,), "i8", maxshape=(None,), chunks=(16,))
        f["latest"] = np.full(20_000, -1)
        with python(WRITER, path), python(WRITER, path), h5coord.File(path) as reader:
            for _ in range(8):
                before = len(f["times"])
                with reader.snapshot() as h5:
                    moved_on = len(f["times"]) + 5
                    wait_until(lambda: len(f["times"]) > moved_on)  # noqa: B023
                    f.flush()
                    count = len(h5["times"])
                    assert before <= count == len(h5["frames"]) < moved_on
                    assert np.array_equal(h5["times"], np.arange(count))
                    assert (h5["frames"][:] == np.arange(count)[:, None]).all()
                    assert (h5["latest"][:] == count - 1).all()
    assert_sound(path)


def test_it_has_a_batchs_earlier_changes_and_stays_out_of_transactions(path):
    with h5coord.File(path, "w") as f:
        log = f.create_dataset("log", (0,), "i4", maxshape=(None,))
        with f.batch():
            for value in range(5):
                log.append(value)
            with f.snapshot() as h5:
                log.append(5)
                assert list(h5["log"]) == [0, 1, 2, 3, 4]
        with pytest.raises(RuntimeError, match="in a transaction"):
            f.transaction(lambda root: root.snapshot())
        with f.snapshot() as h5:
            f.transaction(lambda root: root["log"].append(h5["log"][:]))
        assert list(log) == [0, 1, 2, 3, 4, 5] * 2


def test_threads_read_it_while_another_is_in_a_transaction(file):
    sums = []
    with file.snapshot() as h5:

        def read_in_threads(_):
            threads = [threading.Thread(target=lambda: sums.append(h5["x"][:].sum())) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(30)

        file.transaction(read_in_threads)
    assert sums == [VALUES.sum()] * 3


def test_it_ends_with_its_parent(file, path):
    with file.snapshot() as h5:
        x = h5["x"]
        file.close()
        assert is_free(path)
        assert_ended(lambda: x[:])
    with pytest.raises(ValueError, match="closed"):
        file.snapshot()


@pytest.mark.parametrize("ending", ["close", "close through a dataset", "garbage"])
def test_it_ends_with_its_last_handle(path, ending):
    with h5py.File(path, "w") as stock:
        stock["x"] = [1, 2]
        stock["out"] = h5py.ExternalLink("other.h5", "x")
    with h5coord.File(path) as f:
        h5 = f.snapshot()
        x = h5["x"]
        assert not is_free(path)
        if ending == "close":
            with pytest.raises(OSError) as kept:
                h5["out"]
            h5.close()
            assert kept.tb
        elif ending == "garbage":
            del h5
            gc.collect()
            assert list(x) == [1, 2]
            del x
        else:
            x.file.close()
        assert is_free(path)


def test_it_outlives_a_lost_connection_and_an_interrupt(file, way, monkeypatch):
    losses = Losses(monkeypatch)
    losses.plan("hdf5.snapshot", "answer")
    with file.snapshot() as h5:
        x = h5["x"]

        def interrupt(*_):
            raise KeyboardInterrupt

        losses.plan("hdf5.readSnapshot", "answer", interrupt)
        with pytest.raises(KeyboardInterrupt):
            x[:]
        losses.plan("hdf5.readSnapshot", "request")
        assert np.array_equal(x, VALUES)
        losses.plan("hdf5.readSnapshot", "answer", interrupt)
        with pytest.raises(KeyboardInterrupt):
            x[:]
    file.close()
    assert is_free(file.filename)


def test_a_file_at_rest_that_is_replaced_stays_the_same(path, tmp_path, way, monkeypatch):
    for name, values in ((path, VALUES), (tmp_path / "new.h5", -VALUES)):
        with h5py.File(name, "w") as stock:
            stock["x"] = values
    losses = Losses(monkeypatch)
    with h5coord.File(path) as f, f.snapshot() as h5:
        os.replace(tmp_path / "new.h5", path)
        losses.plan("hdf5.readSnapshot", "request")
        assert np.array_equal(h5["x"], VALUES)
        with pytest.raises(OSError, match="was replaced"):
            f.snapshot()


def test_it_ends_with_its_coordinator(file, way):
    with file.snapshot() as h5:
        x = h5["x"]
        assert kill_local_coordinator()
        assert_ended(lambda: x[:])
        assert_ended(lambda: x[0])
    with file.snapshot() as h5:
        assert h5["x"][5] == 5


def test_it_ends_with_a_killed_holder(file, path):
    with python("h5 = h5coord.File(sys.argv[1]).snapshot(); print(h5['x'][3]); input()", path) as holder:
        assert holder.stdout.readline() == "3.0\n"
        file.close()
        assert not is_free(path)
    # Well within the lease.
    wait_until(lambda: is_free(path), 30)


def test_an_idle_holder_renews_its_lease_also_after_a_lost_connection(file, monkeypatch):
    monkeypatch.setattr(_snapshot, "RENEWAL_SECONDS", 0.02)
    losses = Losses(monkeypatch)
    with file.snapshot() as h5:
        renewals = []
        for _ in range(2):
            losses.plan("hdf5.readSnapshot", "answer", lambda _, message: renewals.append(message["length"]))
        wait_until(lambda: len(renewals) == 2)
        assert renewals == [0, 0]
        assert np.array_equal(h5["x"], VALUES)


def test_a_forked_child_neither_reads_nor_ends_it(file, path):
    program = """
import os
f = h5coord.File(sys.argv[1])
with f.snapshot() as h5:
    if os.fork() == 0:
        try:
            h5["x"][:]
        except OSError as error:
            print(error.code, f.snapshot()["x"][1])
        f.close()
        sys.exit()
    print(os.wait()[1], h5["x"][:][-1])
"""
    with python(program, path) as process:
        assert process.stdout.read().split() == ["SNAPSHOT_ENDED", "1.0", "0", str(VALUES[-1])]


def test_a_process_may_exit_while_a_thread_holds_one(file, path):
    program = """
import sys, threading, h5coord
def hold(*handles):
    threading.Event().wait()
f = h5coord.File(sys.argv[1])
threading.Thread(target=hold, args=(f.snapshot(), f.snapshot()["x"]), daemon=True).start()
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    file.close()
    assert is_free(path)


def test_garbage_of_h5py_does_not_lock_a_reader_and_the_renewal_together(file, path):
    program = """
import gc, sys, threading, time, h5coord, h5py
from h5coord import _snapshot
renew, renewing = _snapshot.Snapshot._renew, threading.Event()
def slow_renew(self):
    if not renewing.is_set():
        garbage.append(garbage)
        globals().pop("garbage")
        renewing.set()
        time.sleep(0.5)
        [[] for _ in range(500_000)]
    renew(self)
garbage = [h5py.File("other", "w", driver="core", backing_store=False)]
_snapshot.Snapshot._renew, _snapshot.RENEWAL_SECONDS = slow_renew, 0.5
with h5coord.File(sys.argv[1]) as f, f.snapshot() as h5:
    x = h5["x"]
    renewing.wait()
    print(len(x[:]))
print(gc.isenabled())
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == ([str(len(VALUES)), "True"], "")


def test_a_signal_handler_may_close_the_file_during_a_read(file, monkeypatch):
    read = Disk.read

    def signalled(*arguments):
        signal.raise_signal(signal.SIGUSR1)
        return read(*arguments)

    before = signal.signal(signal.SIGUSR1, lambda *_: file.close())
    try:
        with file.snapshot() as h5:
            x = h5["x"]
            monkeypatch.setattr(Disk, "read", signalled)
            assert np.array_equal(x, VALUES)
            assert_ended(lambda: x[:])
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_striped_file(path):
    with h5py.File(path, "w") as stock:
        stock["x"] = VALUES[:200_000]
    command("stripe", path, "--count", 3, "--size", 65536)
    with h5coord.File(path) as f, f.snapshot() as h5:
        assert np.array_equal(h5["x"], VALUES[:200_000])
    with h5coord.File(path, "r+") as f, f.snapshot() as h5:
        f["x"][:] = 0
        f.flush()
        assert np.array_equal(h5["x"], VALUES[:200_000])


def test_a_user_block_and_a_token_for_reading(path, serve):
    with h5py.File(path, "w", userblock_size=1024) as stock:
        stock["x"] = [1, 2]
    server = serve("--root", path.parent)
    with h5coord.File(path, coordinator=server.url, token=server.read_token) as reader:
        with reader.snapshot() as h5:
            assert (h5.userblock_size, list(h5["x"])) == (1024, [1, 2])
        with h5coord.File(path, "r+", **server.options) as f:
            f["x"][0] = 3
            with reader.snapshot() as h5:
                assert (h5.userblock_size, list(h5["x"])) == (1024, [3, 2])


@pytest.mark.skipif(os.geteuid() != 0, reason="mount namespaces need root")
def test_read_only_media(path):
    with h5py.File(path, "w") as stock:
        stock["x"] = [1, 2]
    program = "import sys, h5coord\nwith h5coord.File(sys.argv[1]).snapshot() as h5: print(h5['x'][1])"
    # The local coordinator is started in there too, and ends with the namespace's first process.
    shell = 'mount --bind -o ro "$1" "$1" && mount -t tmpfs -o mode=700 home "$H5COORD_HOME" && shift && "$@"'
    os.makedirs(os.environ["H5COORD_HOME"], 0o700, exist_ok=True)
    line = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", shell, "sh", path.parent]
    assert subprocess.check_output([*line, sys.executable, "-c", program, path], text=True) == "2\n"


def test_filter_plugins(path):
    other = PROJECT / ".tools/hdf5-1.14/bin/python"
    lacking = [
        os.path.dirname(os.path.dirname(__import__(name).__file__)) for name in ("msgpack", "websockets")
    ]
    program = f"""
import sys, h5py, hdf5plugin, numpy as np
sys.path += {lacking}
import h5coord
with h5py.File(sys.argv[1], "w") as stock:
    stock.create_dataset("theirs", data=np.arange(1000), **hdf5plugin.Blosc2())
with h5coord.File(sys.argv[1], "r+") as f:
    f.create_dataset("ours", data=np.arange(1000), compression="zstd")
    with f.snapshot() as h5:
        print(h5["theirs"][:].sum(), h5["ours"][:].sum())
"""
    assert subprocess.check_output([other, "-c", program, path], text=True) == "499500 499500\n"
