"""A request under which coordinator after coordinator ends may be what ends them, and is given up."""

import os
import signal

import h5py
import pytest
from support import assert_sound, kill_local_coordinator, local_coordinator_pid

import h5coord
from h5coord._link import Link

LIMIT = 5


class Poison:
    """The local coordinator stops at each request of a type, up to `most` times, and dies unanswered."""

    def __init__(self, monkeypatch, kind, most=LIMIT + 3):
        self.kills = 0
        self._link = None
        ask, answer = Link.ask, Link.answer

        def asking(link, id_, frame):
            if f"hdf5.{kind}".encode() in frame and self.kills < most:
                os.kill(local_coordinator_pid(), signal.SIGSTOP)
                self._link = link
            ask(link, id_, frame)

        def answering(link, id_):
            self.take_effect()
            return answer(link, id_)

        monkeypatch.setattr(Link, "ask", asking)
        monkeypatch.setattr(Link, "answer", answering)

    def take_effect(self):
        link, self._link = self._link, None
        if link:
            assert kill_local_coordinator() and link.readable(30)
            self.kills += 1


def slow_batch(f, poison):
    """It hears of each coordinator's end in another call."""
    with f.batch():
        f.create_group("poison")
        for number in range(100):
            poison.take_effect()
            f.attrs["after"] = number


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("createGroup", lambda f, _: f.create_group("poison")),
        ("createGroup", slow_batch),
        (
            "createGroup",
            lambda f, _: f.transaction(lambda _: [f["rows"].append([9]), f.create_group("poison")]),
        ),
        ("end", lambda f, _: f.transaction(lambda _: f.create_group("poison"))),
        ("read", lambda f, _: f["rows"][:]),
    ],
    ids=["change", "batch", "part of a transaction", "end of a transaction", "read"],
)
def test_it_is_given_up_and_has_not_happened(path, monkeypatch, kind, call):
    with h5coord.File(path, "x", durability="process") as f:
        rows = f.create_dataset("rows", data=[1], maxshape=(None,))
        with monkeypatch.context() as patch:
            poison = Poison(patch, kind)
            with pytest.raises(ConnectionError, match="has not happened") as caught:
                call(f, poison)
        assert (caught.value.code, poison.kills) == ("UNREACHABLE", LIMIT)
        assert rows.append([2]) == 1
    assert_sound(path)
    with h5py.File(path) as f:
        assert (list(f), list(f.attrs), list(f["rows"])) == (["rows"], [], [1, 2])


def test_one_coordinator_fewer_is_outlasted(path, monkeypatch):
    with h5coord.File(path, "x", durability="process") as f:
        rows = f.create_dataset("rows", data=[1], maxshape=(None,))
        poison = Poison(monkeypatch, "append", LIMIT - 1)
        assert (rows.append([2]), poison.kills) == (1, LIMIT - 1)
        assert list(rows) == [1, 2]


def test_a_batch_that_gets_on_outlasts_any_number(path):
    with h5coord.File(path, "x", durability="process") as f:
        # Appends that take turns are a change each. With more than can be in flight, some are answered between kills.
        both = [f.create_dataset(name, (0,), "i4", maxshape=(None,)) for name in ("even", "odd")]
        values = range(1100 * (LIMIT + 1))
        with f.batch():
            for value in values:
                both[value % 2].append([value])
                assert value % 1100 or kill_local_coordinator()
        assert [rows[:].tolist() for rows in both] == [list(values[::2]), list(values[1::2])]
