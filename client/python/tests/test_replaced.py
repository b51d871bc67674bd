"""A reader or a handle gives what is current, or fails."""

import pickle

import h5py
import numpy as np
import pytest
from support import assert_sound

import h5coord


def test_a_reader_fails_once_its_file_is_replaced(path):
    with h5coord.File(path, "w") as f:
        f["values"] = [1]
    with h5coord.File(path, "r") as reader:
        values = reader["values"]
        with h5coord.File(path, "w") as f:
            f["values"] = [2]
        for read in (lambda: values[0], lambda: list(reader)):
            with pytest.raises(OSError, match="was replaced"):
                read()
    with h5coord.File(path, "r") as again:
        assert again["values"][0] == 2


def make(path, dtype, **options):
    with h5coord.File(path, "w") as f:
        return pickle.dumps(f.create_dataset("d", data=np.arange(4, dtype=dtype), **options))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("f8", {}), ("i8", {"compression": "gzip"}), ("i8", {})],
    ids=["dtype", "filters", "alike"],
)
@pytest.mark.parametrize("times", [1, 2], ids=["another inode", "perhaps the same inode"])
def test_a_pickled_handle_fails_once_its_file_is_made_again(path, dtype, options, times):
    pickled = make(path, "i8")
    for _ in range(times):
        make(path, dtype, **options)
    old = pickle.loads(pickled)
    with old.file:
        for call in (lambda: old.__setitem__(0, 7), lambda: old[0], lambda: old.attrs.create("a", 1)):
            with pytest.raises(KeyError, match="replaced"):
                call()
    assert_sound(path)
    with h5py.File(path) as f:
        assert (f["d"][:].tolist(), len(f["d"].attrs)) == ([0, 1, 2, 3], 0)


def test_a_pickled_handle_outlasts_the_closing_of_its_file(path):
    dataset = pickle.loads(make(path, "i8"))
    with dataset.file:
        dataset[0] = 7
        assert dataset[:].tolist() == [7, 1, 2, 3]


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_reader_fails_once_h5py_has_put_another_dataset_in_the_place(path, size):
    with h5py.File(path, "w") as f:
        f["d"] = np.arange(size)
    with h5coord.File(path) as reader:
        old = reader["d"]
        assert old[1] == 1
        with h5py.File(path, "a") as f:
            del f["d"]
            f["d"] = np.arange(size, dtype="f8")
        with pytest.raises(KeyError, match=r"replaced|deleted"):
            old[:]
        assert reader["d"][1] == 1.0
