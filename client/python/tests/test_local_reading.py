"""Mode "r" reads with h5py while the disk holds all commits. It must give what the engine does, and stay live."""

import fcntl
import os
import pickle
import signal
import threading
import time

import h5py
import numpy as np
import pytest
from support import kill_local_coordinator, python, wait_until

import h5coord
from h5coord import _file_state
from h5coord._link import Link
from h5coord._local_reader import LocalReader

RECORD = np.dtype([("n", ">i2"), ("text", h5py.string_dtype()), ("x", "f8", (2,))])


@pytest.fixture
def requests(monkeypatch):
    """The types of the messages that this process sends."""
    sent, frame = [], Link.frame

    def noting(link, message, bulk=None):
        sent.append(message["type"])
        return frame(link, message, bulk)

    monkeypatch.setattr(Link, "frame", noting)
    return sent


def wait_for_h5py(reader):
    wait_until(lambda: reader._session.local.current())


def fill(f):
    grid = np.arange(60).reshape(6, 10)
    f["a/plain"] = grid
    f.create_dataset("a/gzip", data=grid.astype(">f4"), chunks=(2, 4), compression=3, shuffle=True)
    f.create_dataset("a/unwritten", (6, 10), "u1", fillvalue=7, maxshape=(None, 10))
    f["a/flags"] = grid % 3 == 0
    f["a/dates"] = grid.astype(h5py.opaque_dtype(np.dtype("M8[s]")))
    f["a/complex"] = grid * 1j
    f["a/bytes"] = grid.astype("S3")
    f["a/texts"] = grid.astype(str).astype(h5py.string_dtype())
    f["a/enum"] = (grid % 2).astype(h5py.enum_dtype({"off": 0, "on": 1}, "i1"))
    f["a/records"] = np.array([[(n, f"é{n}", (n, -n)) for n in row] for row in grid], RECORD)
    f.create_dataset("a/vectors", (6, 10), np.dtype("3u2"))[...] = np.stack([grid] * 3, -1)
    f.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[1] = [1, 2]
    f["scalar"], f["word"], f["empty"], f["type"] = 1.5, "wört", h5py.Empty("f4"), np.dtype("i2")
    f["soft"], f["dangling"], f["hard"] = h5py.SoftLink("/a"), h5py.SoftLink("nowhere"), f["scalar"]
    ordered = f.create_group("ordered", track_order=True)
    for name in "zébra":
        ordered[name] = ordered.attrs[name] = 1
    f["refs"] = np.array([f["a"].ref, h5py.Reference(), f["scalar"].ref], h5py.ref_dtype)
    f["x"] = np.arange(10.0)
    f["x"].make_scale("across")
    f["a/plain"].dims[1].attach_scale(f["x"])
    f["a/plain"].dims[0].label = "down"
    f.attrs.update(n=1, text="é", texts=["a", "b"], raw=np.bytes_("x"), grid=grid, nothing=h5py.Empty("i2"))
    f.attrs.update(ref=f["a"].ref, record=f["a/records"][0, 0])


def plainly(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.dtype.metadata, value.shape, plainly(value.tolist())
    return [plainly(each) for each in value] if isinstance(value, list | tuple) else value


def outcome(call):
    try:
        return plainly(call())
    except (KeyError, IndexError, ValueError, TypeError) as error:
        return type(error), getattr(error, "code", None)


MASK = np.arange(60).reshape(6, 10) % 7 == 0
KEYS = [..., (), 2, -1, (1, 2), (1, 2, ...), np.s_[1:5:2, ::3], np.s_[4:2], np.s_[:, [1, 4]], MASK, []]
KEYS += [MASK[:, 0], 6, (0, 0, 0), np.s_[::-1], [3, 1], None, "n", ("x", "n"), ("text", 1)]
KEYS += [h5py.MultiBlockSlice(0, 3, 2, 2)]


def everything(f):
    seen = {"root": (list(f), len(f), plainly(list(f.attrs.items())), outcome(lambda: f.attrs["no"]))}

    def look(name, member):
        seen[name] = [type(member), member.name, member.ref, plainly(list(member.attrs.items()))]
        if isinstance(member, h5coord.Group):
            seen[name] += [list(member), len(member)]
        elif isinstance(member, h5coord.Dataset):
            traits = "shape", "dtype", "maxshape", "chunks", "compression", "compression_opts", "is_scale"
            seen[name] += [getattr(member, trait) for trait in traits]
            seen[name] += [member.id.get_storage_size(), member.id.get_offset()]
            seen[name] += [(axis.label, axis.items()) for axis in member.dims]
            seen[name] += [outcome(lambda key=key: member[key]) for key in KEYS]

    f.visititems(look)
    seen["order"] = list(seen)
    for path in "soft", "soft/plain", "/a/./plain", "dangling", "hard", "scalar/x", "no/such", ".":
        found, link = f.get(path), f.get(path, getlink=True)
        seen["at", path] = path in f, found and found.name, type(link), getattr(link, "path", None)
    seen["more"] = f[f.attrs["ref"]].name, f["a/unwritten"].fillvalue, f.transaction(lambda f: f["x"][3])
    seen["chunk"] = f["a/gzip"].id.read_direct_chunk((2, 4))
    return seen


@pytest.mark.parametrize("options", [{}, {"libver": "latest", "userblock_size": 512}], ids=["old", "new"])
def test_at_rest_it_gives_what_the_engine_gives_and_sends_nothing(path, options, requests, monkeypatch):
    with h5py.File(path, "w", **options) as f:
        fill(f)
    with h5coord.File(path) as f:
        local = everything(f)
    assert requests == []
    monkeypatch.setattr(LocalReader, "_open", lambda _: None)
    with h5coord.File(path) as f:
        engine = everything(f)
    assert "hdf5.getAttribute" in requests
    for name, expected in engine.items():
        assert local[name] == expected, name


@pytest.mark.parametrize("length", range(12))
def test_a_reference_is_the_engine_s_whatever_the_length_of_the_path(tmp_path, length):
    with h5coord.File(tmp_path / ("é" + "x" * length), "w", durability="process") as f:
        expected = f.create_group("g").ref
    with h5coord.File(f.filename) as f:
        assert f["g"].ref == expected


def test_a_quiet_live_file_is_read_without_a_message(path, requests):
    with h5coord.File(path, "w") as writer, h5coord.File(path) as reader:
        writer.create_dataset("d", data=np.arange(9), maxshape=(None,), attrs={"a": 1})
        wait_for_h5py(reader)
        requests.clear()
        assert (reader["d"][2], reader["d"].shape, dict(reader["d"].attrs)) == (2, (9,), {"a": 1})
        assert requests == []


def test_each_call_sees_all_commits_as_writers_come_crash_and_go(path):
    with h5py.File(path, "w") as f:
        f.create_dataset("d", (1,), "i8", maxshape=(None,), chunks=(4,))
    with h5coord.File(path) as reader:
        dataset, count = reader["d"], 1

        def commit_and_see(writer):
            nonlocal count
            for look in (lambda: dataset[-1], lambda: dataset.shape[0] - 1, lambda: reader.attrs["last"]):
                writer.transaction(lambda f: f.attrs.create("last", f["d"].append(count)))  # noqa: B023
                assert look() == count
                count += 1
                writer.flush()
                wait_for_h5py(reader)
                look()

        for _ in range(2):
            with h5coord.File(path, "r+") as writer:
                commit_and_see(writer)
                assert kill_local_coordinator()
                commit_and_see(writer)
            assert dataset[:].tolist() == list(range(count))


def test_it_sees_a_commit_that_only_a_dead_coordinator_s_journal_has(path):
    with h5coord.File(path, "w") as writer, h5coord.File(path) as reader:
        writer["d"] = [1]
        wait_for_h5py(reader)
        dataset = reader["d"]
        with h5py.File(path) as stock:
            writer["d"][0] = 2
            assert kill_local_coordinator()
            assert (dataset[0], stock["d"][0]) == (2, 1)


def test_an_idle_reader_keeps_nobody_out(path):
    with h5py.File(path, "w") as f:
        f["d"] = [0]
    with h5coord.File(path) as reader:
        dataset = reader["d"]
        for value in range(1, 20):
            with h5py.File(path, "r+") as stock:
                stock["d"][0] = value
            assert dataset[0] == value
        with open(path) as other:
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_clock_of_whole_seconds_hides_no_change(path, monkeypatch):
    def coarse(file, state_of=_file_state.state_of):
        state = state_of(file)
        return state and (state[0] // 10**9 * 10**9, *state[1:])

    monkeypatch.setattr(_file_state, "state_of", coarse)
    with h5py.File(path, "w") as f:
        f["d"] = [0]
    with h5coord.File(path) as reader:
        dataset = reader["d"]
        for value in range(1, 5):
            with h5py.File(path, "r+") as stock:
                stock["d"][0] = value
            assert dataset[0] == value


def during_a_read(monkeypatch, happen):
    """Runs it once, before the second read from the disk from now on."""
    preadv, calls = os.preadv, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            happen()
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", interrupted)


def test_a_read_that_a_whole_open_period_crosses_is_not_torn(path, monkeypatch):
    with h5py.File(path, "w") as f:
        f.create_dataset("d", data=np.zeros((8, 8192)), chunks=(1, 8192))

    def overwrite():
        with python("with h5coord.File(sys.argv[1], 'r+') as f: f['d'][...] = 1", path) as writer:
            assert writer.wait() == 0

    with h5coord.File(path) as reader:
        dataset = reader["d"]
        assert dataset[0, 0] == 0
        during_a_read(monkeypatch, overwrite)
        assert np.unique(dataset[...]).tolist() == [1]


def test_a_signal_handler_may_read_and_raise_in_the_middle_of_a_read(path, monkeypatch):
    with h5py.File(path, "w") as f:
        f.create_dataset("d", data=np.ones((8, 8192)), chunks=(1, 8192))

    def handler(*_):
        raise OSError(f"the handler read {dataset[7, 0]}")

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with h5coord.File(path) as reader:
            dataset = reader["d"]
            during_a_read(monkeypatch, lambda: signal.raise_signal(signal.SIGUSR1))
            with pytest.raises(OSError, match=r"the handler read 1\.0"):
                dataset[...]
            assert dataset[...].sum() == 8 * 8192
    finally:
        signal.signal(signal.SIGUSR1, before)


OVERWRITER = """
import time
for period in range(4):
    with h5coord.File(sys.argv[1], "r+", durability="process") as f:
        for value in range(6 * period + 1, 6 * period + 7):
            def store(f):
                f["d"][...] = f.attrs["value"] = value
            f.transaction(store)
            print(value)
            if value % 2:
                f.flush()
                time.sleep(0.05)
    time.sleep(0.05)
"""


def test_threads_read_whole_and_current_values_beside_a_writer(path):
    with h5py.File(path, "w") as f:
        f.create_dataset("d", data=np.zeros((16, 4096)), chunks=(1, 4096))
        f.attrs["value"] = 0
    answered, faults = [0], []

    def read():
        try:
            while (least := answered[0]) is not None:
                values = dataset[...]
                assert values.min() == values.max() >= least
                value, last = reader.transaction(lambda f: (f.attrs["value"], f["d"][-1, -1]))
                assert value == last >= least
        except Exception as error:
            faults.append(error)

    with h5coord.File(path) as reader, python(OVERWRITER, path) as writer:
        dataset, threads = reader["d"], [threading.Thread(target=read) for _ in range(2)]
        for thread in threads:
            thread.start()
        for line in writer.stdout:
            answered[0] = int(line)
        answered[0] = None
        for thread in threads:
            thread.join()
        assert (faults, writer.wait(), dataset[0, 0]) == ([], 0, 24)


def test_a_transaction_runs_again_when_a_writer_comes_in_its_middle(path):
    with h5py.File(path, "w") as f:
        f.attrs.update(a=0, b=0)
    runs = []

    def read(f):
        runs.append(f.attrs["a"])
        if len(runs) == 1:
            with h5coord.File(path, "r+") as writer:
                writer.attrs.update(a=1, b=1)
        return runs[-1], f.attrs["b"]

    with h5coord.File(path) as reader:
        assert (reader.transaction(read), runs) == ((1, 1), [0, 1])


def test_handles_from_h5py_follow_moves_and_notice_deletions(path):
    with h5coord.File(path, "w") as writer, h5coord.File(path) as reader:
        writer["moved"], writer["remade"] = [1], [2]
        wait_for_h5py(reader)
        moved, remade = reader["moved"], reader["remade"]
        writer.move("moved", "there")
        del writer["remade"]
        writer.flush()
        writer["remade"], writer["moved"] = [3], [4]
        wait_for_h5py(reader)
        assert moved[0] == 1
        with pytest.raises(KeyError, match="deleted"):
            remade[0]


def test_other_files_are_never_taken_for_this_one(tmp_path, path, requests):
    with h5py.File(tmp_path / "other.h5", "w") as f:
        f["g/d"] = [1, 2]
    (tmp_path / "raw").write_bytes(b"secret")
    with h5py.File(path, "w") as f:
        f["g/d"] = [8, 9]
        f["link"], f["soft"] = h5py.ExternalLink("other.h5", "/g"), h5py.SoftLink("link/d")
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "g/d", (2,))
        f.create_virtual_dataset("virtual", layout)
        f.create_dataset("raw", (6,), "u1", external=[(tmp_path / "raw", 0, 6)])
    with h5coord.File(path) as f:
        assert (f["link/d"][0], f["soft"][1], "link/d" in f, f["virtual"].shape) == (1, 2, True, (2,))
        assert requests == []
        assert f["virtual"][:].tolist() == [1, 2]
        with pytest.raises(OSError, match="xternal"):
            f["raw"][:]
    with h5coord.File(path, external_links=False) as f:
        for name in "link", "soft", "virtual":
            with pytest.raises(PermissionError):
                f[name][:]


def test_handles_pass_to_other_processes_and_a_close_frees_the_file(path, requests):
    with h5py.File(path, "w") as f:
        f["d"] = [5]
    before = set(os.listdir("/proc/self/fd"))
    with h5coord.File(path) as reader:
        dataset = reader["d"]
        copy = pickle.loads(pickle.dumps(dataset))
        assert (dataset[0], copy[0], requests) == (5, 5, [])
        if not (child := os.fork()):
            os._exit(int(dataset[0]) + len(requests))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5
        copy.file.close()
    assert set(os.listdir("/proc/self/fd")) <= before
    for call in (lambda: dataset[0], lambda: dataset.shape, lambda: list(reader)):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_a_process_that_leaves_it_open_ends_well(path):
    with h5py.File(path, "w") as f:
        f["d"] = [5]
    with python("d = h5coord.File(sys.argv[1])['d']; print(d[0])", path) as process:
        assert (process.stdout.read(), process.wait()) == ("5\n", 0)


def test_a_removed_file_stays_readable_until_another_takes_its_name(path):
    with h5py.File(path, "w") as f:
        f["d"] = [5]
    with h5coord.File(path) as reader:
        path.unlink()
        assert reader["d"][0] == 5
        h5py.File(path, "w").close()
        with pytest.raises(OSError, match="was replaced"):
            reader["d"]


def test_follow_gives_each_row_once_from_before_the_first_writer(path):
    with h5py.File(path, "w") as f:
        f.create_dataset("d", data=[0, 1, 2], maxshape=(None,))
    code = """
for first in 3, 23:
    input()
    with h5coord.File(sys.argv[1], "r+") as f:
        for row in range(first, first + 20):
            f["d"].append(row)
"""
    with h5coord.File(path) as reader, python(code, path) as writer:
        seen = [0]
        for start, rows in reader["d"].follow(-2, timeout=60):
            assert start == len(seen)
            seen += rows.tolist()
            if len(seen) in (3, 23):
                print(file=writer.stdin, flush=True)
            if len(seen) == 43:
                break
        assert (seen, writer.wait()) == (list(range(43)), 0)


def test_follow_waits_without_asking_and_outlasts_its_coordinator(path, requests):
    with h5coord.File(path, "w") as f:
        dataset, seen = f.create_dataset("d", (0, 2), "i4", maxshape=(None, 2)), []
        follower = threading.Thread(target=lambda: seen.extend((n, r.tolist()) for n, r in dataset.follow()))
        follower.start()
        wait_until(lambda: "watch" in requests)
        count = len(requests)
        time.sleep(0.5)
        assert len(requests) == count
        dataset.append([1, 2])
        wait_until(lambda: len(seen) == 1)
        assert kill_local_coordinator()
        dataset.append([3, 4])
        wait_until(lambda: len(seen) == 2)
    follower.join(60)
    assert (seen, follower.is_alive()) == ([(0, [[1, 2]]), (1, [[3, 4]])], False)


def test_follow_gives_rows_again_that_were_cut_and_keeps_to_its_timeout(path, requests):
    with h5coord.File(path, "w") as f:
        dataset = f.create_dataset("d", data=[1, 2, 3], maxshape=(None,))
        rows = dataset.follow(timeout=60)
        assert next(rows)[1].tolist() == [1, 2, 3]
        dataset.resize((1,))
        refill = threading.Thread(target=lambda: (wait_until(lambda: "watch" in requests), dataset.append(7)))
        refill.start()
        assert [np.array(part).tolist() for part in next(rows)] == [1, [7]]
        refill.join()
        with pytest.raises(TimeoutError):
            next(dataset.follow(2, timeout=0.05))
        f["scalar"] = 1
        for call, error in (
            (lambda: f["scalar"].follow(), TypeError),
            (lambda: dataset.follow(1.5), TypeError),
            (lambda: dataset.follow(timeout=-1), ValueError),
            (lambda: f.transaction(lambda _: dataset.follow()), RuntimeError),
        ):
            with pytest.raises(error):
                call()
