"""A reader gives what is current, or fails."""

import pytest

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
