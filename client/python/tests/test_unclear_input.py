"""Input that could be taken in a way that its writer did not mean is refused, and changes nothing."""

import numpy as np
import pytest

import h5coord

RECORD = np.dtype([("n", "i4"), ("x", "f8")])


@pytest.fixture
def f(path):
    with h5coord.File(path, "w", durability="process") as file:
        yield file


def growing(f, dtype, row=()):
    return f.create_dataset("rows", (0, *row), dtype, maxshape=(None, *row))


@pytest.mark.parametrize("rows", [[7, 2.5], [[7, 2.5]], [(1, 1.5), 7], 7, [np.array([7, 2.5])]])
def test_numbers_are_not_spread_over_the_fields_of_a_record(f, rows):
    table = growing(f, RECORD)
    with pytest.raises(TypeError, match="as a tuple"):
        table.append(rows)
    table.append((7, 2.5))
    table.append([(8, 3.5), (np.int8(9), 4.5)])
    assert table[:].tolist() == [(7, 2.5), (8, 3.5), (9, 4.5)]


def test_every_way_in_refuses_a_list_for_a_record(f):
    table = f.create_dataset("table", data=[(1, 1.5), (2, 2.5)], dtype=RECORD)
    for call in (
        lambda: table.__setitem__(slice(None), [7, 2.5]),
        lambda: f.create_dataset("new", data=[7, 2.5], dtype=RECORD),
        lambda: f.attrs.create("new", [7, 2.5], dtype=RECORD),
        lambda: f.create_dataset("new", data=[(1, [7, 2.5])], dtype=[("a", "i4"), ("b", RECORD, (2,))]),
    ):
        with pytest.raises(TypeError, match="as a tuple"):
            call()
    table[1] = 0
    assert table[:].tolist() == [(1, 1.5), (0, 0.0)]


def test_records_in_a_list_go_by_the_names_of_their_fields(f):
    table = growing(f, RECORD)
    swapped = np.array([(2.5, 7)], [("x", "f8"), ("n", "i4")])
    table.append([swapped[0], (8, 3.5)])
    assert table[:].tolist() == [(7, 2.5), (8, 3.5)]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda data: [bytearray(data)]])
def test_bytes_are_not_taken_for_wider_numbers(f, kind):
    rows = growing(f, "<u2")
    data = np.array([1000, 2000], "<u2").tobytes()
    with pytest.raises(TypeError, match=r'np\.frombuffer\(data, "<u2"\)'):
        rows.append(kind(data))
    rows.append(np.frombuffer(data, "<u2"))
    rows.append(memoryview(data).cast("H"))
    assert rows[:].tolist() == [1000, 2000] * 2


def test_arrays_in_a_list_are_not_wrapped(f):
    rows = growing(f, "u1", (2,))
    with pytest.raises(OverflowError, match="300"):
        rows.append([np.array([1, 300])])
    rows.append([np.array([1, 2]), bytearray([3, 4])])
    assert rows[:].tolist() == [[1, 2], [3, 4]]


def test_an_empty_list_is_not_guessed_to_be_one_sequence(f):
    ragged = growing(f, h5coord.vlen_dtype("i4"))
    with pytest.raises(TypeError, match=r"\[\[\]\]"):
        ragged.append([])
    assert [ragged.append([[]]), ragged.append(np.array([], "i4")), ragged.append([1, 2])] == [0, 1, 2]


def test_require_dataset_refuses_an_unknown_keyword_where_the_dataset_exists(f):
    f.create_dataset("a", (2,), "i4")
    with pytest.raises(TypeError, match="max_shape"):
        f.require_dataset("a", (2,), "i4", max_shape=(None,))
