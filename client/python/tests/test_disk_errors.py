"""Failures of the process's own reads and writes carry the codes that the coordinator's do."""

import errno
import os

import numpy as np
import pytest
from support import assert_sound, python

import h5coord

LARGE = np.arange(1 << 16)


@pytest.mark.parametrize(
    ("call", "number", "code"),
    [
        ("pwrite", errno.ENOSPC, "DISK_FULL"),
        ("pwrite", errno.EDQUOT, "DISK_FULL"),
        ("fdatasync", errno.ENOSPC, "DISK_FULL"),
        ("fdatasync", errno.EIO, "IO_ERROR"),
        ("preadv", errno.EIO, "IO_ERROR"),
    ],
)
def test_a_disk_error_has_a_code_and_the_file_goes_on(path, monkeypatch, call, number, code):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    with h5coord.File(path, "w") as f:
        with monkeypatch.context() as patch, pytest.raises(OSError) as raised:
            patch.setattr(os, call, fail)
            f.create_dataset("first", data=LARGE)[...]
        assert (raised.value.code, raised.value.errno) == (code, number)
        assert np.array_equal(f.create_dataset("second", data=LARGE)[...], LARGE)
    assert_sound(path)


def test_a_limit_on_the_size_of_files_is_a_full_disk(path):
    limited = """
import resource
with h5coord.File(sys.argv[1], "a") as f:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
    try:
        f["large"] = np.arange(1 << 16)
    except OSError as error:
        print(error.code, list(f))
"""
    with python(limited, path) as process:
        assert process.communicate()[0] == "DISK_FULL []\n"
