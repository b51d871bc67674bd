"""A private h5py file, for a library that writes through h5py, whose contents then enter the shared file."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

import h5py

from ._errors import failure

if TYPE_CHECKING:
    from ._file import File


@contextlib.contextmanager
def staging(file: "File", name: str) -> Iterator[h5py.File]:
    file._session.assert_writable()
    place = file._path_to(name)
    # The copy would find this too, but only after the work has been done.
    if place != "/" and place in file:
        raise failure("EXISTS", f"{place} exists already in {file.filename}")
    with tempfile.TemporaryDirectory(prefix="h5coord-staging-") as folder:
        path = os.path.join(folder, "staged.h5")
        with h5py.File(path, "x") as staged:
            yield staged
        # The library may have closed the file, so it is opened again.
        with h5py.File(path, "r") as staged:
            file.copy(staged, place)
