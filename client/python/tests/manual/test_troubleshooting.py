"""The messages that docs/guides/troubleshooting.md quotes are those that its mistakes bring."""

import re
import shutil

import h5py
import pytest
from pages import matches
from support import PROJECT

import h5coord

PAGE = (PROJECT / "docs/guides/troubleshooting.md").read_text()
QUOTED = "".join(re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)).splitlines()


def assert_quoted(words, message):
    [quoted] = [line for line in QUOTED if words in line]
    assert matches(quoted, message)


def assert_fails(words, call):
    with pytest.raises(Exception) as caught:
        call()
    assert_quoted(words, f"{caught.typename}: {caught.value}")


def test_mistakes_with_an_open_file(path, tmp_path):
    with h5coord.File(path, "a") as f, h5coord.File(path, "a") as other:
        rows = f.create_dataset("rows", (0,), "i4", maxshape=(None,))
        length = len(rows)
        other["rows"].append(1)
        assert_fails("another writer", lambda: rows.resize((length + 1,)))
        other["rows"].append(2)
        assert_fails("would cut off", lambda: rows.resize((length + 1,)))
        assert_fails("exists already", lambda: f.create_group("rows"))
        assert_fails("exists with the shape", lambda: f.require_dataset("rows", (0,), "i4"))
        assert_fails("cannot change its shape", lambda: f.create_dataset("fixed", data=[1]).append(2))
        assert_fails("cannot be replaced", lambda: h5coord.File(path, "w"))
        assert_fails("unable to lock", lambda: h5py.File(path, "a"))
        f.flush()
        copy = shutil.copy(path, tmp_path / "copy.h5")
    assert_fails("fail if unknown", lambda: h5py.File(copy, "a"))
    assert_fails("was copied", lambda: h5coord.File(copy, "a"))


@pytest.mark.parametrize("is_flushed", [False, True])
def test_a_file_that_h5py_writes(path, is_flushed):
    with h5py.File(path, "w") as f:
        if is_flushed:
            f.flush()
        assert_fails("open for writing in", lambda: h5coord.File(path, "a"))
        assert_fails("open for writing in", lambda: h5coord.File(path, "r"))
