"""Where h5coord means to differ from h5py. docs/guides/porting-from-h5py.md lists the same."""

import h5py
import numpy as np
import pytest

import h5coord


@pytest.fixture
def f(path):
    with h5coord.File(path, "w", durability="process") as file:
        yield file


def test_shrinking_must_be_asked_for(f, path):
    rows = f.create_dataset("rows", data=[1, 2], maxshape=(None,))
    wanted = len(rows) + 1
    with h5coord.File(path, "a", durability="process") as other:
        other["rows"].append([3, 4])
    with pytest.raises(ValueError, match=r"append.*shrink=True"):
        rows.resize((wanted,))
    assert rows[:].tolist() == [1, 2, 3, 4]
    assert len(rows) == 4
    rows.resize(1, axis=0, shrink=True)
    rows.resize((3,))
    assert rows[:].tolist() == [1, 0, 0]


@pytest.mark.parametrize("value", [np.array(256), np.array(-1), np.array(np.nan), np.array(1e30), 256, [300]])
def test_an_integer_that_does_not_fit_is_refused(f, value):
    small = f.create_dataset("small", data=np.array([7], "u1"))
    with pytest.raises(OverflowError):
        small[:] = value
    assert small[0] == 7


def test_integers_at_their_limits_fit(f):
    f.create_dataset("wide", data=np.array([0, 2**63 - 1], "u8"), dtype="i8")
    assert f["wide"][:].tolist() == [0, 2**63 - 1]
    with pytest.raises(OverflowError):
        f["wide"][0] = np.uint64(2**63)


def test_values_of_another_kind_are_a_type_error(f):
    numbers = f.create_dataset("numbers", (2,), "f4")
    for values in (np.array([b"1", b"2"]), np.array([1j, 2j]), np.zeros(2, [("a", "f4")])):
        with pytest.raises(TypeError):
            numbers[:] = values


def test_a_list_selection_broadcasts(f):
    grid = f.create_dataset("grid", (3, 2), "i4")
    grid[[0, 2]] = [5, 6]
    assert grid[:].tolist() == [[5, 6], [0, 0], [5, 6]]


def test_text_is_encoded_for_a_fixed_length(f):
    assert f.create_dataset("s", data=["é"], dtype=h5coord.string_dtype(length=4))[0] == "é".encode()


def test_records_with_sequences_keep_their_dtype(f):
    dtype = np.dtype([("v", h5coord.vlen_dtype(h5coord.vlen_dtype("i2"))), ("n", "u1")])
    records = np.zeros(2, dtype)
    records["v"][0], records["v"][1] = [[1, 2], [3]], [[4], [], [5, 6]]
    stored = f.create_dataset("records", data=records)
    assert stored.dtype == dtype
    assert [[part.tolist() for part in value] for value in stored["v"]] == records["v"].tolist()


def test_a_large_dataset_without_data_gets_chunks(f):
    assert f.create_dataset("large", (1000, 1000), "f4").chunks is not None
    assert f.create_dataset("small", (10, 10), "f4").chunks is None
    assert f.create_dataset("asked", (1000, 1000), "f4", chunks=False).chunks is None


def test_handles_of_deleted_objects_and_closed_files_fail(f):
    gone, kept = f.create_dataset("gone", data=[1]), f.create_dataset("kept", data=[1])
    del f["gone"]
    f["gone"] = [2]
    with pytest.raises(KeyError, match="deleted"):
        gone[0]
    f.close()
    for call in (lambda: kept[0], lambda: f["kept"], lambda: kept.attrs["x"], f.flush):
        with pytest.raises(ValueError, match="closed") as caught:
            call()
        assert caught.value.code == "CLOSED"


def test_an_open_file_is_not_replaced(f, path):
    f["x"] = 1
    with pytest.raises(OSError) as caught:
        h5coord.File(path, "w", durability="process")
    assert caught.value.code == "FILE_IN_USE"
    assert f["x"][()] == 1


def test_objects_are_created_with_their_attributes_or_not_at_all(f):
    assert dict(f.create_dataset("d", data=1, attrs={"units": "m", "n": 2}).attrs) == {"n": 2, "units": "m"}
    assert dict(f.create_group("g", attrs={"a": "b"}).attrs) == {"a": "b"}
    with pytest.raises(ValueError):
        f.create_group("x/y", attrs={"": 1})
    assert list(f) == ["d", "g"]


def test_dtypes_of_h5py_work_too(f):
    assert f.create_dataset("s", data=["é"], dtype=h5py.string_dtype()).asstr()[0] == "é"
    assert h5py.check_string_dtype(f["s"].dtype) == h5coord.check_string_dtype(f["s"].dtype)
