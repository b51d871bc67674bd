"""What was acknowledged is in the file exactly once, whoever is killed."""

import random
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import Losses, assert_sound, command, kill_local_coordinator, python, wait_until

import h5coord

HERE = Path(__file__).parent
WIDTH = 10000


def test_a_change_is_not_made_again_in_a_later_life(path, monkeypatch):
    def end_the_life(link, message):
        # As it ends when its only writer stays away.
        link.request({"type": "close", "member": message["member"]})

    with h5coord.File(path, "x") as f:
        rows = f.create_dataset("rows", data=[1], maxshape=(None,))
        losses = Losses(monkeypatch)
        losses.plan("hdf5.append", "answer", end_the_life)
        losses.plan("hdf5.open", "answer")
        with pytest.raises(Exception, match="once or not at all"):
            rows.append([2])
    with h5py.File(path) as f:
        assert list(f["rows"]) == [1, 2]


@pytest.mark.parametrize("restart", [False, True], ids=["same coordinator", "next coordinator"])
@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_lost_message_is_made_up_for_once(path, monkeypatch, lost, restart):
    losses = Losses(monkeypatch)

    def meanwhile(link, message):
        assert not restart or kill_local_coordinator()

    def losing(kind, call):
        losses.plan(kind if kind == "close" else "hdf5." + kind, lost, meanwhile)
        result = call()
        assert not losses.planned
        return result

    row = np.arange(WIDTH)
    with losing("open", lambda: h5coord.File(path, "x")) as f:
        group = losing("createGroup", lambda: f.create_group("g"))
        rows = losing(
            "createDataset", lambda: group.create_dataset("rows", data=[row], maxshape=(None, WIDTH))
        )
        assert losing("append", lambda: rows.append(row + 1)) == 1
        assert losing("end", lambda: f.transaction(lambda _: rows.append(row + 2))) == 2
        assert losing("append", lambda: f.transaction(lambda _: rows.append(row + 3))) == 3
        assert losing("locate", lambda: rows[3]).tolist() == (row + 3).tolist()
        losing("move", lambda: f.move("g/rows", "rows"))
        losing("remove", lambda: f.__delitem__("g"))
        losing("close", f.close)
    assert_sound(path)
    with h5py.File(path) as f:
        assert list(f) == ["rows"]
        np.testing.assert_array_equal(f["rows"], row + np.arange(4)[:, None])


class Writer:
    """A process that prints a line for each call that has returned."""

    def __init__(self, line, path, number):
        self.line = line
        self.log = path.with_name(f"{number}.log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*line, path, str(number)], stdout=log)

    def lines(self):
        return self.log.read_text().split("\n")[:-1]

    def wait_for_progress(self):
        before = len(self.lines())
        wait_until(lambda: self.process.poll() is not None or len(self.lines()) > before + 2)
        assert self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.mark.parametrize("coordinator", ["local", "serve"])
def test_three_python_writers_and_one_in_node(path, request, serve, monkeypatch, coordinator):
    kill_coordinator = kill_local_coordinator
    if coordinator == "serve":
        server = serve("--root", path.parent)
        monkeypatch.setenv("H5COORD_URL", server.url)
        monkeypatch.setenv("H5COORD_TOKEN", server.token)
        kill_coordinator = server.restart
    library = request.getfixturevalue("command").parents[1] / "client/index.js"
    lines = [*[[sys.executable, HERE / "writer.py"]] * 3, ["node", HERE / "writer.mjs", library]]
    rng = random.Random(0)
    running = [Writer(line, path, number) for number, line in enumerate(lines)]
    everyone = list(running)
    try:
        for round_ in range(12):
            for writer in running:
                writer.wait_for_progress()
            time.sleep(rng.uniform(0, 0.1))
            if round_ % 3:
                assert kill_coordinator() is not False
            if round_ % 3 != 1:
                place = round_ * 2 // 3 % 4
                running[place].kill()
                running[place] = Writer(running[place].line, path, len(everyone))
                everyone.append(running[place])
    finally:
        for writer in running:
            writer.kill()
    command("recover", path)
    assert_sound(path)

    acknowledged = [line.split() for writer in everyone for line in writer.lines()]
    with h5py.File(path) as f:
        for name in ("small", "large"):
            rows = f[name][:]
            ids = rows[:, 0].tolist()
            assert (rows == rows[:, :1] + np.arange(rows.shape[1])).all()
            assert len(set(ids)) == len(ids)
            told = {int(id_): int(place) for kind, id_, place in acknowledged if kind == name}
            assert all(ids[place] == id_ for id_, place in told.items())
            assert len(told) <= len(ids) <= len(told) + len(everyone)
        created = {id_ for kind, id_, _ in acknowledged if kind == "created"}
        assert created <= set(f["made"]) and len(f["made"]) <= len(created) + len(everyone)
        for name, dataset in f["made"].items():
            assert (
                dataset[:].tolist() == [int(name)] * 3
                and dataset.attrs["by"] == f"writer {int(name) // 10**6}"
            )
    print(f"{len(acknowledged)} calls of {len(everyone)} processes")


@pytest.mark.parametrize("mode", ["a", "x", "w"])
def test_a_file_that_was_removed_a_moment_ago_is_made_anew(path, mode):
    code = "f = h5coord.File(sys.argv[1], 'x'); f['old'] = 1; f.flush(); print('done'); input()"
    with python(code, path) as former:
        assert former.stdout.readline() == "done\n"
        Path(path).unlink()
        with h5coord.File(path, mode) as f:
            f["new"] = 2
    with h5py.File(path) as f:
        assert list(f) == ["new"]
