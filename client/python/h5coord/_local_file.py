"""The file as it lies on the disk, open in h5py for as long as nothing is written to it.

libhdf5 reads it through a file object. So it takes no lock, shares no cache with the user's own h5py, and is never
given a byte that was read after a change. It would take that same object for any other file too, so links are
followed here, and what lies in other files is left to the engine.
"""

import io
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import h5py
from h5py import h5g, h5l, h5o

from ._channel import FileIdentity
from ._h5py import open_file_object
from ._link import Message

#: It does for small reads what libhdf5's sieve buffer does on a plain file.
_BUFFER_BYTES = 16 << 10
#: libhdf5's limit on the links in one path.
MAX_HOPS = 16
_CACHED_GROUPS = 256


class Declined(Exception):
    """The engine has to answer this."""


class Elsewhere(NamedTuple):
    file: str
    path: str


class _CheckedBytes(io.RawIOBase):
    def __init__(self, file: io.FileIO, is_current: Callable[[], bool]) -> None:
        self._file = file
        self._is_current = is_current
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        self._position = offset + self._position * (whence == os.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.fileno(), [buffer], self._position)
        if not self._is_current():
            raise Declined("The file has changed")
        self._position += count
        return count


def names_in(path: str) -> list[bytes]:
    if not path or "\0" in path:
        raise Declined(f"{path!r} is no path")
    return [name for name in path.encode().split(b"/") if name and name != b"."]


def address_of(identifier: Any) -> int:
    low, high = h5g.get_objinfo(identifier).objno
    return int(low | high << 64)


class Opened:
    """An object of a `LocalFile`, as a handle keeps it."""

    def __init__(self, file: "LocalFile", identifier: Any) -> None:
        self.file = file
        self.id = identifier
        #: For a dataset, as the engine's `get` describes it.
        self.described: Message = {}
        #: Whether it is a dataset whose values are all in this file.
        self.has_values = False
        #: Whether h5py's indexing gives just what ours does.
        self.is_simple = False
        self._dataset: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled handle finds its object again."""
        return type(None), ()

    def dataset(self) -> Any:
        """h5py's own handle, which a walk has no need of."""
        if self._dataset is None:
            self._dataset = h5py.Dataset(self.id, readonly=True)
        return self._dataset


class LocalFile:
    def __init__(
        self, file: io.FileIO, identity: FileIdentity, mark: Message, is_current: Callable[[], bool]
    ) -> None:
        """`mark` is the commit position that it shows, as the engine would give it."""
        self.path = str(file.name)
        self.identity = identity
        self.mark = mark
        self.is_current = is_current
        source = io.BufferedReader(_CheckedBytes(file, is_current), _BUFFER_BYTES)
        self.h5 = open_file_object(self.path, source)
        self.root = Opened(self, h5g.open(self.h5.id, b"/"))
        self.root_address = address_of(self.root.id)
        self.user_block_bytes: int = self.h5.userblock_size
        #: By a datatype's encoded form, its dtype in messages.
        self.wire_dtypes: dict[bytes, Any] = {}
        self._groups: dict[tuple[Any, ...], Any] = {}
        self._paths: dict[int, str] = {}

    def resolve(self, start: Opened, path: str, names: list[bytes]) -> Any:
        """The identifier at the end of the names, which are the path's. Else `Elsewhere`, or None."""
        start = self.root if path.startswith("/") else start
        if len(names) < 2:
            return self._follow(start.id, names, [])
        key = start, *names[:-1]
        if (parent := self._groups.get(key)) is None:
            hops: list[bytes] = []
            parent = self._follow(start.id, names[:-1], hops)
            if hops or parent is None:
                return self._follow(start.id, names, [])
            if len(self._groups) == _CACHED_GROUPS:
                self._groups.clear()
            self._groups[key] = parent
        return self._follow(parent, names[-1:], [])

    def path_to(self, address: int) -> str:
        if not self._paths:
            paths = {self.root_address: "/"}
            h5o.visit(
                self.root.id, lambda name, info: paths.update({info.addr: f"/{name.decode()}"}), info=True
            )
            self._paths = paths
        if address not in self._paths:
            raise Declined("No path leads to it")
        return self._paths[address]

    def _follow(self, here: Any, names: list[bytes], hops: list[bytes]) -> Any:
        for index, name in enumerate(names):
            if type(here) is not h5g.GroupID or not here.links.exists(name):
                return None
            kind = here.links.get_info(name).type
            if kind == h5l.TYPE_HARD:
                here = h5o.open(here, name)
                continue
            hops.append(name)
            if len(hops) > MAX_HOPS or kind not in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
                raise Declined(f"The link {name!r} cannot be followed")
            target, rest = here.links.get_val(name), names[index + 1 :]
            if kind == h5l.TYPE_EXTERNAL:
                path = b"/" + b"/".join(names_in(target[1].decode()) + rest)
                return Elsewhere(target[0].decode(), path.decode())
            start = self.root.id if target.startswith(b"/") else here
            return self._follow(start, names_in(target.decode()) + rest, hops)
        return here
