import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import h5coord
from h5coord._errors import failure
from h5coord._link import Link, Lost
from h5coord._route import Dialer


def test_threads_and_copies_get_each_number_once_across_a_restart(serve):
    server = serve()
    ids = h5coord.space("ids", **server.options)
    copy = pickle.loads(pickle.dumps(ids))
    with ThreadPoolExecutor(4) as pool:
        starts = [pool.submit(each.allocate, np.int64(10)) for each in (ids, copy) * 20]
        starts[10].result()
        server.restart()
    assert sorted(start.result() for start in starts) == list(range(0, 400, 10))
    assert ids.get_eoa() == 400


def test_a_lost_answer_allocates_once(serve, monkeypatch):
    ids = h5coord.space("ids", **serve().options)
    request, losses = Link.request, [Lost()]

    def losing(link, message):
        answer = request(link, message)
        if message["type"] == "space.allocate" and losses:
            raise losses.pop()
        return answer

    monkeypatch.setattr(Link, "request", losing)
    assert (ids.allocate(5), ids.allocate(), losses) == (0, 5, [])


def test_a_lost_answer_is_in_doubt_whatever_stops_the_next_connection(serve, monkeypatch):
    ids = h5coord.space("ids", **serve().options)
    request = Link.request

    def failing(dialer, route):
        raise failure("IO_ERROR", "The coordinator cannot open its lock")

    def losing(link, message):
        answer = request(link, message)
        if message["type"] != "space.allocate":
            return answer
        monkeypatch.setattr(Dialer, "connect", failing)
        raise Lost

    monkeypatch.setattr(Link, "request", losing)
    with pytest.raises(OSError, match="cannot open its lock") as caught:
        ids.allocate(5)
    monkeypatch.undo()
    assert (caught.value.code, ids.get_eoa()) == ("OUTCOME_UNKNOWN", 5)


def test_freeing_settings_and_refusals():
    with pytest.raises(ValueError, match="H5COORD_URL"):
        h5coord.space("slots")
    slots = h5coord.space("slots", coordinator="local", alignment=8, max_address=20)
    assert [slots.allocate(3), slots.allocate(3)] == [0, 8]
    slots.free(0, 3)
    for call, code in (
        (lambda: slots.free(0, 3), "INVALID_EXTENT"),
        (lambda: slots.allocate(9), "OUT_OF_SPACE"),
        (lambda: slots.allocate(0), "INVALID_ARGUMENT"),
        (lambda: h5coord.space("slots", coordinator="local", alignment=4), "SETTINGS_CONFLICT"),
    ):
        with pytest.raises((OSError, ValueError)) as caught:
            call()
        assert caught.value.code == code
    assert slots.allocate(2) == 0
    slots.delete()
    with pytest.raises(KeyError):
        slots.allocate()
