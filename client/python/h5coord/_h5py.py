"""Opens file objects in h5py, and a snapshot as one.

Over a file object, libhdf5 "opens" the file of an external link or of a virtual source by reading the same object
from its start, and the object is never told the name. Property lists cannot prevent it: a virtual source takes its
driver from the file, and any caller may bring a list of its own. But only an open looks for the signature at address
0, so that read is refused from the second time on.
"""

import atexit
import os
import weakref
from collections.abc import Callable
from typing import Any

import h5py

from ._errors import failure
from ._image import Image
from ._snapshot import Snapshot

#: Libraries that open `filename` again must fail, and not read another moment.
_NAME_SUFFIX = " (snapshot)"
#: By libhdf5's number for the open file, which it never uses again.
_shown: "weakref.WeakValueDictionary[object, Snapshot]" = weakref.WeakValueDictionary()


class _FileObject:
    """As much of a file as h5py uses. It follows each `seek` with one `tell` or one `readinto`."""

    __slots__ = ("__weakref__", "_image", "_positions", "_snapshot", "is_open")

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._image = Image(snapshot)
        #: A stack, since a signal handler may read between the two calls.
        self._positions: list[int] = []
        self.is_open = False

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._positions.append(offset + self._snapshot.size if whence == os.SEEK_END else offset)

    def tell(self) -> int:
        return self._positions.pop()

    def readinto(self, buffer: memoryview) -> None:
        address, into = self._positions.pop(), memoryview(buffer)
        # `get_file_image` reads it all.
        if address == 0 and self.is_open and len(into) < self._snapshot.size:
            raise failure(
                "UNSUPPORTED",
                f"A snapshot of {self._snapshot.path} shows no other file, so it cannot follow an external link or "
                "read a virtual dataset's source there. Open that file, or take a snapshot of it.",
            )
        self._image.read(address, into)


def open_file_object(path: str, source: Any) -> h5py.File:
    file = h5py.File(path + _NAME_SUFFIX, "r", driver="fileobj", fileobj=source)
    atexit.unregister(_close_all)
    atexit.register(_close_all)
    return file


def open_in_h5py(take: Callable[[], Snapshot]) -> h5py.File:
    snapshot = take()
    try:
        source = _FileObject(snapshot)
        file = open_file_object(snapshot.path, source)
    except BaseException:
        snapshot.end()
        raise
    source.is_open = True
    _shown[file.id.fileno] = snapshot
    # libhdf5 lets go of the file object with the file's last handle.
    weakref.finalize(source, snapshot.end)
    identifier = file.id

    def close() -> None:
        try:
            if identifier.valid:
                h5py.File(identifier).close()
        finally:
            snapshot.end()

    # A traceback may keep the file object alive. A subclass will not do, since anndata looks up exact types.
    file.close = close
    return file


def snapshot_behind(file: h5py.File) -> Snapshot | None:
    return _shown.get(file.id.fileno)


def _close_all() -> None:
    """libhdf5 would close them after the interpreter has gone, and crash in the call to the file object."""
    h5f = h5py.h5f
    for found in h5f.get_obj_ids(types=h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET | h5f.OBJ_ATTR):
        if found.valid and h5f.get_name(found).endswith(_NAME_SUFFIX.encode()):
            h5py.File(found).close()
