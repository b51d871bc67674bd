"""Pools, forks, threads, Ctrl-C and pauses."""

import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from support import assert_sound, kill_local_coordinator, python, wait_until

import h5coord

WIDTH = 10000


def create_rows(f):
    return f.require_dataset("rows", (0, WIDTH), "i8", maxshape=(None, WIDTH), chunks=(1, WIDTH))


def stored_rows(path):
    """The number that fills each row."""
    assert_sound(path)
    with h5py.File(path) as f:
        rows = f["rows"][:]
    assert (rows == rows[:, :1]).all()
    return rows[:, 0].tolist()


def add(rows, number):
    rows.file.require_group("seen")[str(number)] = number
    return rows.append(np.full(WIDTH, number))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_handles_are_sent_to_a_pool(path, method):
    with h5coord.File(path, "w") as f, multiprocessing.get_context(method).Pool(3) as pool:
        rows = create_rows(f)
        places = pool.starmap(add, [(rows, number) for number in range(30)], chunksize=2)
        assert len(f["seen"]) == 30
    stored = stored_rows(path)
    assert [stored[place] for place in places] == list(range(30)) and len(stored) == 30


def test_a_forked_child_has_its_own_connection_and_space(path):
    with h5coord.File(path, "w") as f:
        rows = create_rows(f)

        def write(first):
            for number in range(first, first + 20):
                rows.append(np.full(WIDTH, number))

        write(0)
        children = [multiprocessing.get_context("fork").Process(target=write, args=(n,)) for n in (20, 40)]
        children.append(multiprocessing.get_context("fork").Process(target=f.close))
        for child in children:
            child.start()
        write(60)
        for child in children:
            child.join()
            assert child.exitcode == 0
    assert sorted(stored_rows(path)) == list(range(80))


def test_a_pickled_file_is_neither_created_again_nor_tied_to_the_original(path):
    with h5coord.File(path, "w") as f:
        f["x"] = [1, 2]
        pickled = pickle.dumps((f, f["x"]))
    file, dataset = pickle.loads(pickled)
    with file:
        dataset[0] = 5
        assert file["x"][:].tolist() == [5, 2]
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(f)


def test_threads_share_a_file(path):
    with h5coord.File(path, "w") as f, ThreadPoolExecutor(4) as pool:
        rows = create_rows(f)
        list(pool.map(lambda number: f.transaction(lambda _: add(rows, number)), range(20)))
        list(pool.map(add, [rows] * 20, range(20, 40)))
    assert sorted(stored_rows(path)) == list(range(40))


def test_a_file_that_is_never_closed_is_finished(path):
    h5coord.File(path, "w")["collected"] = 1
    assert not os.path.exists(f"{path}.coord")
    with python('f = h5coord.File(sys.argv[1], "a"); f["at exit"] = 2', path) as process:
        assert process.wait() == 0
    with h5py.File(path, "r+") as f:
        assert list(f) == ["at exit", "collected"]


def test_an_idle_file_outlives_its_coordinator(path):
    with h5coord.File(path, "w") as f:
        rows = create_rows(f)
        for number in range(3):
            assert rows.append(np.full(WIDTH, number)) == number
            assert kill_local_coordinator()
    assert stored_rows(path) == [0, 1, 2]


def test_close_warns_of_a_stock_reader_and_loses_nothing(path):
    f = h5coord.File(path, "w")
    f.flush()
    with h5py.File(path):
        f["x"] = 1
        with pytest.warns(RuntimeWarning, match="not up to date"):
            f.close()
    assert_sound(path)
    with h5py.File(path) as stock:
        assert stock["x"][()] == 1


INTERRUPTED = """
import signal
armed = False
def interrupt(*_):
    if armed:
        raise KeyboardInterrupt
# Only the default handler cuts a call short, so this one passes for it.
signal.default_int_handler = interrupt
signal.signal(signal.SIGINT, interrupt)
with h5coord.File(sys.argv[1], "a", durability="process") as f:
    rows, interrupts, number = f["rows"], 0, 0
    print("ready")
    while interrupts < 150:
        number += 1
        row = np.full(rows.maxshape[1], number)
        try:
            # On a loaded machine no call would end between two signals.
            armed = number % 5 > 0
            place = rows.append(row) if number % 2 else f.transaction(lambda _: rows.append(row))
            armed = False
            print(number, place)
        except KeyboardInterrupt:
            armed = False
            interrupts += 1
    signal.signal(signal.SIGINT, signal.SIG_IGN)
"""


def test_a_program_that_goes_on_after_ctrl_c(path):
    with h5coord.File(path, "w") as f:
        create_rows(f)
    rng = np.random.default_rng(0)
    with python(INTERRUPTED, path) as process, ThreadPoolExecutor(1) as reader:
        assert process.stdout.readline() == "ready\n"
        lines = reader.submit(process.stdout.readlines)
        for _ in range(20000):
            if process.poll() is not None:
                break
            process.send_signal(signal.SIGINT)
            time.sleep(rng.uniform(0.001, 0.03))
        process.kill()
        assert process.wait() == 0
        acknowledged = [tuple(map(int, line.split())) for line in lines.result()]
    stored = stored_rows(path)
    assert acknowledged and all(stored[place] == number for number, place in acknowledged)
    assert stored == sorted(set(stored))


def test_ctrl_c_ends_a_program_and_finishes_its_file(path):
    endless = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
with h5coord.File(sys.argv[1], "a") as f:
    for number in range(10**5):
        print(f["rows"].append(np.full(f["rows"].shape[1], number)))
"""
    with h5coord.File(path, "w") as f:
        create_rows(f)
    with python(endless, path) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        count = 1 + len(process.stdout.readlines())
        assert process.wait() == -signal.SIGINT
    assert stored_rows(path) in (list(range(count)), list(range(count + 1)))


def test_a_writer_that_wakes_late_cannot_damage_what_others_wrote(path):
    sleeper = """
import os
f = h5coord.File(sys.argv[1], "a")
pwrite = os.pwrite
def late(*call):
    os.pwrite = pwrite
    print("reserved")
    input()
    return pwrite(*call)
os.pwrite = late
f["rows"].append(np.full(f["rows"].shape[1], -1))
f.close()
"""
    with h5coord.File(path, "w") as f:
        create_rows(f)
    with python(sleeper, path) as process:
        assert process.stdout.readline() == "reserved\n"
        wait_until(kill_local_coordinator)
        with h5coord.File(path, "a") as f:
            for number in range(30):
                f["rows"].append(np.full(WIDTH, number))
        process.communicate("\n")
        assert process.returncode == 0
    assert stored_rows(path) == [*range(30), -1]
