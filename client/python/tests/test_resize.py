"""h5py's way to append keeps every row, or fails and names `append`."""

import threading

import h5py
import numpy as np
import pytest
from support import assert_sound, python

import h5coord

IDIOMS = {
    "n": "n = len(d); d.resize(n + 1, axis=0); d[n] = value",
    "last": "d.resize(len(d) + 1, axis=0); d[-1] = value",
    "last two": "d.resize(len(d) + 2, axis=0); d[-2:] = value",
    "length": "d.resize(len(d) + 1, axis=0); d[len(d) - 1] = value",
    "shape twice": "n = d.shape[0]; d.resize((n + 1, *d.shape[1:])); d[n] = value",
    "by columns": "d.resize(len(d) + 1, axis=0); d[-1, 0] = value; d[len(d) - 1, 1] = value",
}


@pytest.fixture
def f(path):
    with h5coord.File(path, "w", durability="process") as f:
        f.create_dataset("d", (0, 2), "i8", maxshape=(None, 2), chunks=(4, 2))
        yield f


@pytest.fixture
def other(f, path):
    with h5coord.File(path, "a", durability="process") as other:
        yield other["d"]


def assert_kept(path, acknowledged, idiom):
    assert_sound(path)
    with h5py.File(path) as f:
        rows = f["d"][:]
    values, counts = np.unique(rows[rows[:, 0] == rows[:, 1]], return_counts=True)
    found = dict(zip(values.tolist(), counts.tolist(), strict=True))
    assert len(acknowledged) == 3 * 10
    assert {found.get(value) for value in acknowledged} == {4 if idiom == "last two" else 2}


WORK = """
import time
for value in range(first, first + 10):
    for tries in range(500):
        try:
            {}
            done(value)
            break
        except (RuntimeError, ValueError) as error:
            assert "append" in str(error), error
            time.sleep(tries * first / 1e6)
"""


@pytest.mark.parametrize("idiom", IDIOMS)
def test_processes(f, path, idiom):
    code = 'f = h5coord.File(sys.argv[1], "a", durability="process"); d = f["d"]; first = int(sys.argv[2])\n'
    code += f"done = print; print(); input(){WORK.format(IDIOMS[idiom])}f.close()"
    with python(code, path, 100) as a, python(code, path, 200) as b, python(code, path, 300) as c:
        for process in (a, b, c):
            process.stdout.readline()
        for process in (a, b, c):
            print(file=process.stdin, flush=True)
        acknowledged = [int(line) for process in (a, b, c) for line in process.stdout]
        assert [process.wait() for process in (a, b, c)] == [0, 0, 0]
    f.close()
    assert_kept(path, acknowledged, idiom)


@pytest.mark.parametrize("idiom", IDIOMS)
def test_threads(f, path, idiom):
    acknowledged = []
    names = {"d": f["d"], "done": acknowledged.append}
    code = WORK.format(IDIOMS[idiom])
    threads = [threading.Thread(target=exec, args=(code, {**names, "first": n})) for n in (100, 200, 300)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    f.close()
    assert_kept(path, acknowledged, idiom)


@pytest.mark.parametrize("idiom", IDIOMS)
@pytest.mark.parametrize("step", range(1, 7))
def test_another_appends_between_any_two_requests(f, other, idiom, step, monkeypatch):
    d, requests = f["d"], []
    message = f._session.message

    def interrupted(*arguments):
        requests.append(arguments)
        if len(requests) == step:
            other.append([9, 9])
        return message(*arguments)

    monkeypatch.setattr(f._session, "message", interrupted)
    try:
        exec(IDIOMS[idiom], {"d": d, "value": 1})
    except RuntimeError as error:
        assert (error.code, "append" in str(error)) == ("SHAPE_CHANGED", True)
    else:
        assert (other[:] == 1).sum() == (4 if idiom == "last two" else 2)
    assert (other[:] == 9).sum() == (2 if len(requests) >= step else 0)


def test_a_counter_that_two_writers_share_fails(f, other):
    d = f["d"]
    other.resize(1, axis=0)
    other[0] = 9
    d.resize(1, axis=0)
    with pytest.raises(RuntimeError, match="append"):
        d[0] = 1
    assert d[:].tolist() == [[9, 9]]


def test_only_rows_of_ones_own_are_cut_without_shrink(f, other):
    d = f["d"]
    other.append(np.ones((2, 2)))
    d.resize(6, axis=0)
    d.append([1, 1])
    d.resize(3, axis=0)
    d.resize(2, axis=0)
    with pytest.raises(ValueError, match="shrink"):
        d.resize(1, axis=0)
    d.resize(5, axis=0)
    other.append([2, 2])
    with pytest.raises(ValueError, match="shrink"):
        d.resize(4, axis=0)
    assert len(d) == 6
    d.resize(1, axis=0, shrink=True)
    new = f.create_dataset("new", (4, 4), maxshape=(4, 4), chunks=True)
    new.resize((2, 3))
    assert (other.shape, new.shape) == ((1, 2), (2, 3))


def test_shrink_does_not_cut_what_came_after_the_length_was_told(f, other):
    d = f["d"]
    d.append(np.ones((2, 2)))
    length = len(d)
    other.append([9, 9])
    with pytest.raises(RuntimeError, match="append"):
        d.resize(length - 1, axis=0, shrink=True)


def test_a_writer_alone_may_overwrite_all_after_a_resize(f, other):
    other.append([9, 9])
    d = f["d"]
    for length in (3, 3, 5):
        d.resize(length, axis=0)
        d[:] = length
    other.append([9, 9])
    d[-1] = 0
    assert d[:, 0].tolist() == [5, 5, 5, 5, 5, 0]


def test_grow_never_cuts_and_never_conflicts(f, other):
    for dataset, row in ((f["d"], 5), (other, 2), (f["d"], 3), (other, 7)):
        len(dataset)
        dataset.grow(row + 1, 0)
        dataset[row] = row
    other.grow((1, 1))
    other.grow(9)
    assert other[:, 0].tolist() == [0, 0, 2, 3, 0, 5, 0, 7, 0]
    with pytest.raises(RuntimeError, match="maxshape"):
        other.grow(3, axis=1)


def test_a_transaction_that_runs_again_or_fails_leaves_no_false_expectation(f, other):
    d, runs = f["d"], []

    def add(_):
        runs.append(length := len(d))
        if len(runs) == 1:
            other.append([9, 9])
        d.resize(length + 1, axis=0)
        d[-1] = 1

    def fail(_):
        d.resize(9, axis=0)
        raise LookupError

    f.transaction(add)
    with pytest.raises(LookupError):
        f.transaction(fail)
    d.resize(3, axis=0)
    assert (runs, d[:, 0].tolist()) == ([0, 1], [9, 1, 0])


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_a_dataset_at_the_address_of_a_deleted_one_has_no_history(f, other, shape):
    theirs = other.file
    known = set()
    for i in range(20):
        old = f.create_dataset(f"old{i}", (3,), "f8", maxshape=(None,))
        assert len(old) == 3
        known.add(old._place.address)
    for i in range(20):
        del theirs[f"old{i}"]
    theirs.flush()
    made = (theirs.create_dataset(f"new{i}", shape, "i8", maxshape=(None, *shape[1:])) for i in range(2000))
    new = f[next(d for d in made if d._place.address in known).name]
    with pytest.raises(ValueError, match="cut off"):
        new.resize(1, axis=0)
    assert new.append(np.ones(shape[1:], "i8")) == 3
