"""Changes in flight: in order, each atomic, and a prefix whatever happens."""

import os
import pickle
import random
import signal
import threading
import time

import h5py
import numpy as np
import pytest
from support import Losses, assert_sound, command, kill_local_coordinator, python, wait_until

import h5coord
from h5coord._link import Link

WIDTH = 20_000


@pytest.fixture
def f(path):
    with h5coord.File(path, "w", durability="process") as f:
        f.create_dataset("rows", (0,), "i8", maxshape=(None,))
        yield f


@pytest.fixture
def other(f, path):
    with h5coord.File(path, "a", durability="process") as other:
        yield other


def test_nothing_waits_for_an_answer_and_new_handles_work_at_once(f, path, monkeypatch):
    waits = []
    answer = Link.answer

    def counting(link, id_):
        waits.append(not link.has_answer(id_))
        return answer(link, id_)

    monkeypatch.setattr(Link, "answer", counting)
    row = np.zeros(3)
    with f.batch():
        for i in range(50):
            group = f.create_group(f"g{i}")
            group.attrs["i"] = i
            log = group.create_dataset("log", (0, 3), "f8", maxshape=(None, 3), attrs={"a": 1})
            fixed = group.create_group("inner").create_dataset("fixed", (4,), "i4")
            for j in range(3):
                row[:] = i + j
                assert log.append(row) is None
            log.grow(5)
            log[4] = -1
            fixed[...] = i
            fixed.attrs["unit"] = "m"
        assert not any(waits)
    assert (len(log), log.chunks is not None, fixed == f["g49/inner/fixed"]) == (5, True, True)
    f.close()
    assert_sound(path)
    with h5py.File(path) as theirs:
        for i in range(50):
            group = theirs[f"g{i}"]
            assert group["log"][:, 0].tolist() == [i, i + 1, i + 2, 0, -1]
            assert (group.attrs["i"], group["inner/fixed"][3], group["inner/fixed"].attrs["unit"]) == (
                i,
                i,
                "m",
            )


@pytest.mark.parametrize("chunk_rows", [1, 2])
def test_large_arrays_may_be_reused(f, other, chunk_rows):
    frames = np.empty((2, WIDTH))
    with f.batch():
        d = f.create_dataset("d", (0, WIDTH), "f8", maxshape=(None, WIDTH), chunks=(chunk_rows, WIDTH))
        for i in range(20):
            frames[:] = i
            assert d.append(frames) is None
            d.append(frames[0, :] + 0.5)
            f.create_dataset(f"copy{i}", data=frames)
    assert other["d"][:, -1].tolist() == [value for i in range(20) for value in (i, i, i + 0.5)]
    assert [other[f"copy{i}"][1, -1] for i in range(20)] == list(range(20))


def test_reads_transactions_locks_and_close_wait_for_what_came_before(f, other):
    rows = f["rows"]

    def add_many():
        for i in range(300):
            rows.append(i)

    with f.batch():
        add_many()
        assert len(rows) == 300
        add_many()
        assert f.transaction(lambda _: rows.append(0)) == 600
        with f.lock("rows"):
            add_many()
        assert not f._session.commits
        new = f.create_group("new")
        f["link"] = new
        assert f.require_group("new") == new == f.require_group("link")
        copy = pickle.loads(pickle.dumps(f.create_dataset("pickled", data=[1])))
        with copy.file:
            assert copy[0] == 1
        add_many()
        f.close()
        assert len(other["rows"]) == 1201


def test_the_first_failure_is_raised_and_all_after_it_is_left_out(f):
    rows = f["rows"]
    with pytest.raises(ValueError, match="/rows") as raised, f.batch():
        rows.append(1)
        failed = f.create_group("rows")
        for i in range(3000):
            f.create_group(f"g{i}").attrs["a"] = 1
            rows.append(2)
    assert (raised.value.code, list(f), rows[:].tolist()) == ("EXISTS", ["rows"], [1])
    with pytest.raises(KeyError, match="Get it again"):
        failed.attrs["a"] = 1
    assert rows.append(3) == 1


def test_no_change_follows_a_failure_that_was_caught_and_the_end_raises_it_again(f):
    with pytest.raises(KeyError, match="missing"), f.batch():
        del f["missing"]
        with pytest.raises(KeyError):
            len(f)
        assert len(f) == 1
        for change in (lambda: f.create_group("a"), lambda: f.transaction(lambda _: f.create_group("a"))):
            with pytest.raises(RuntimeError, match="left out"):
                change()
    assert list(f) == ["rows"]


def test_an_exception_in_the_block_keeps_what_came_before(f, other):
    with pytest.raises(LookupError), f.batch():
        f.create_group("a")
        raise LookupError
    assert not f._session.commits
    assert "a" in other


def test_other_threads_make_ordinary_calls(f):
    rows, starts = f["rows"], []
    with pytest.raises(KeyError), f.batch():
        rows.append(1)
        del f["missing"]
        thread = threading.Thread(target=lambda: starts.append(rows.append(2)))
        thread.start()
        thread.join()
    assert (starts, rows[:].tolist()) == ([1], [1, 2])


def test_a_signal_handler_makes_ordinary_calls(f):
    rows, starts = f["rows"], []

    def handler(*_):
        starts.append(rows.append(2))

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with f.batch():
            rows.append(1)
            os.kill(os.getpid(), signal.SIGUSR1)
            assert rows.append(3) is None
        assert signal.getsignal(signal.SIGUSR1) is handler
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (starts, rows[:].tolist()) == ([1], [1, 2, 3])


@pytest.mark.parametrize("restart", [False, True], ids=["same coordinator", "next coordinator"])
@pytest.mark.parametrize("lost", ["request", "answer"])
def test_all_in_flight_happens_once_after_a_lost_connection(f, path, monkeypatch, lost, restart):
    losses = Losses(monkeypatch)
    frames = f.create_dataset("frames", (0, WIDTH), "f8", maxshape=(None, WIDTH), chunks=(1, WIDTH))
    rows = f["rows"]
    with f.batch():
        for i in range(120):
            if i % 40 == 20:
                losses.plan("hdf5.setAttribute", lost, lambda *_: restart and kill_local_coordinator())
            f.create_group(f"g{i}").attrs["i"] = i
            rows.append(i)
            frames.append(np.full(WIDTH, i))
    assert not losses.planned
    f.close()
    assert_sound(path)
    with h5py.File(path) as theirs:
        attributes = [theirs[f"g{i}"].attrs["i"] for i in range(120)]
        assert (
            theirs["rows"][:].tolist() == theirs["frames"][:, -1].tolist() == attributes == list(range(120))
        )


def test_small_appends_share_changes_and_are_sent_even_if_the_program_rests(f, other):
    rows, theirs = f["rows"], other["rows"]
    with f.batch():
        for i in range(20_000):
            rows.append(i)
        wait_until(lambda: len(theirs) == 20_000)
    assert f._session.commits.last_number < 5000
    assert theirs[:].tolist() == list(range(20_000))


def test_appends_up_to_a_limit_all_happen(f):
    short = f.create_dataset("short", (0,), "i8", maxshape=(50,))
    with pytest.raises(RuntimeError, match="maxshape"), f.batch():
        for i in range(60):
            short.append(i)
    assert short[:].tolist() == list(range(50))


def test_gathered_appends_do_not_follow_a_failure(f):
    rows = f["rows"]
    with pytest.raises(KeyError), f.batch():
        rows.append(1)
        del f["missing"]
        for i in range(100):
            rows.append(i)
    assert rows[:].tolist() == [1]


def test_a_killed_writer_leaves_a_prefix(f, path):
    code = """
f = h5coord.File(sys.argv[1], "a", durability="process")
group = f.create_group(sys.argv[2])
rows = group.create_dataset("rows", (0,), "i8", maxshape=(None,))
with f.batch():
    for i in range(10**6):
        group.create_group(str(i))
        rows.append(i)
        if i == 300:
            print(len(rows))
"""
    rng = random.Random(0)
    for name in "abc":
        with python(code, path, name) as process:
            assert process.stdout.readline() == "301\n"
            time.sleep(rng.uniform(0, 0.1))
            if name == "b":
                kill_local_coordinator()
    f.close()
    command("recover", path)
    with h5py.File(path) as theirs:
        for name in "abc":
            rows, groups = theirs[name]["rows"][:].tolist(), sorted(map(int, set(theirs[name]) - {"rows"}))
            assert (rows, groups) == (list(range(len(rows))), list(range(len(groups))))
            assert 301 <= len(rows) <= len(groups) <= len(rows) + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.attrs.get("a"),
        lambda f: f.attrs.pop("a", None),
        lambda f: f.attrs.setdefault("a", 2),
        lambda f: f.attrs.clear(),
        lambda f: f.pop("rows", None),
        lambda f: f.setdefault("rows", 2),
        lambda f: f.clear(),
    ],
    ids=["attrs.get", "attrs.pop", "attrs.setdefault", "attrs.clear", "pop", "setdefault", "clear"],
)
def test_a_failure_is_not_taken_for_a_missing_key(f, call):
    f.attrs["a"] = 1
    with pytest.raises(KeyError, match="missing"), f.batch():
        del f["missing"]
        call(f)
    assert (list(f), dict(f.attrs)) == (["rows"], {"a": 1})


@pytest.mark.parametrize(
    "call", [lambda d: d[0], lambda d: d.append(np.ones((2, WIDTH)))], ids=["read", "append"]
)
def test_a_failure_is_not_taken_for_a_change_of_shape(f, other, call):
    frames = f.create_dataset("frames", (2, WIDTH), "f8", maxshape=(None, WIDTH), chunks=(2, WIDTH))
    table = f.create_dataset("table", (0, 2), "i8", maxshape=(None, None))
    assert frames.chunks
    other["frames"].grow(4)
    other["table"].grow(3, axis=1)
    with pytest.raises(TypeError, match="not made of rows"), f.batch():
        table.append([1, 2])
        call(frames)
    assert (len(frames), len(table)) == (4, 0)


@pytest.mark.parametrize("add", [lambda d: d.grow(5), lambda d: d.append(7)], ids=["grow", "append"])
def test_rows_in_flight_are_not_taken_for_those_of_another_writer(f, add):
    rows = f["rows"]
    with f.batch():
        rows.resize(len(rows) + 4, axis=0)
        add(rows)
        rows[0] = 1
        rows[4] = 5
        rows.resize(6, axis=0)
    assert rows[:].tolist() == [1, 0, 0, 0, 5, 0]
