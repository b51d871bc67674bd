"""Lists, masks, fields and regions. NumPy says what is right, and h5py reads the files."""

import h5py
import numpy as np
import pytest
from support import assert_sound

import h5coord
from h5coord._session import Session

RECORD = np.dtype([("n", "i4"), ("x", "f8"), ("pair", "u1", (2,))])


@pytest.fixture
def requests(monkeypatch):
    kinds, message = [], Session.message
    monkeypatch.setattr(
        Session, "message", lambda self, kind, *rest: kinds.append(kind) or message(self, kind, *rest)
    )
    return kinds


def stored(path, name):
    assert_sound(path)
    with h5py.File(path) as h5:
        return h5[name][...]


@pytest.mark.parametrize("storage", [{}, {"chunks": (50, 7), "compression": "gzip"}])
def test_each_is_one_operation(path, requests, storage):
    model = np.zeros((300, 40), RECORD)
    model["n"] = np.arange(model.size).reshape(model.shape)
    mask, rows = model["n"] % 3 == 0, list(range(1, 300, 2))
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", data=model, **storage)
        requests.clear()
        d[rows, 3] = model[rows, 3] = model[rows, 5]
        d[mask] = model[mask] = (1, 2.5, (3, 4))
        d["x", 10:20] = model["x"][10:20] = np.arange(40)
        d.fields("pair")[:, [0, 39]] = model["pair"][:, [0, 39]] = (8, 9)
        assert np.array_equal(d[:, [2, 3, 30]], model[:, [2, 3, 30]])
        assert np.array_equal(d["pair"], model["pair"])
        assert d.fields(["x", "n"])[~mask].tolist() == model[["x", "n"]][~mask].tolist()
        assert requests == ["scatter"] * 4 + ["gather"] * 3
    assert np.array_equal(stored(path, "d"), model)


def test_records_give_only_the_named_fields(path):
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", (2,), RECORD)
        d["n"] = np.ones(2, RECORD)
        d["pair", "x", 1] = np.full((), 2, RECORD)
        d[0] = np.array((3,), [("x", "f4")])
    values = stored(path, "d")
    assert [values[name].tolist() for name in RECORD.names] == [[1, 1], [3, 2], [[0, 0], [2, 2]]]


def test_what_outgrows_a_message_is_still_one_step(path, requests):
    model = np.arange(600_000, dtype="i4").reshape(600, 1000)
    mask = model % 2 == 1
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", data=model, chunks=(100, 100))
        d[mask] = model[mask] = -model[mask]
        assert np.array_equal(d[mask], model[mask])
        assert requests.count("scatter") == requests.count("gather") > 1
        text = f.create_dataset("text", (3,), h5coord.string_dtype())
        text[[0, 2]] = ["a" * (17 << 20), "b" * (17 << 20)]
        assert list(map(len, text[[0, 1, 2]])) == [17 << 20, 0, 17 << 20]
    assert np.array_equal(stored(path, "d"), model)


def test_a_list_of_large_rows_does_not_pass_the_coordinator(path, requests):
    model = np.zeros((5, 20_000))
    with h5coord.File(path, "w", durability="process") as f:
        d = f.create_dataset("d", model.shape, "f8", chunks=(1, 20_000))
        d[[1, 4]] = model[[1, 4]] = np.arange(40_000).reshape(2, -1)
        assert np.array_equal(d[[0, 4]], model[[0, 4]])
        assert not {"gather", "scatter", "read"} & set(requests)
    assert np.array_equal(stored(path, "d"), model)


def test_regions_pass_both_ways(path):
    model = np.arange(48).reshape(6, 8)
    keys = [..., np.s_[1:5:2, ::3], np.s_[2], np.s_[:, [0, 1, 5]], model % 7 == 0, np.s_[0:0]]
    with h5py.File(path, "w") as h5:
        d = h5.create_dataset("d", data=model)
        refs = h5.create_dataset(
            "theirs", data=[d.regionref[key] for key in keys], dtype=h5py.regionref_dtype
        )
        expected = [d[ref] for ref in refs]
    with h5coord.File(path, "a", durability="process") as f:
        d = f["d"]
        f["ours"] = [d.regionref[key] for key in keys]
        for ref, values in zip([*f["theirs"], *f["ours"]], expected * 2, strict=True):
            assert np.array_equal(f[ref][ref], values)
            assert (f.regionref.shape(ref), f.regionref.selection(ref)) == (model.shape, values.shape)
        other = f.create_dataset("other", data=model)
        other[other.regionref[:, [0, 7]]] = 0
        with pytest.raises(ValueError, match="not to a region"):
            other[f["ours"][0]]
        with pytest.raises(TypeError):
            f.regionref[0]
    with h5py.File(path) as h5:
        assert all(map(np.array_equal, [h5[ref][ref] for ref in h5["ours"]], expected))
        assert h5["other"][1].tolist() == [0, 9, 10, 11, 12, 13, 14, 0]
