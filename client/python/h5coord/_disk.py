"""This process's own reads and writes of the data file. It writes only to space that is reserved for it."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence

from ._concentrator import Relay
from ._errors import disk_errors, failure
from ._link import Buffer, Message

Extent = tuple[int, int]
#: Stored bytes in a request: where they lie in the file, or the size of those at the start of its bulk.
Pieces = Sequence[Extent | int]
#: Takes the size that is needed and how much more to take ahead. The first extent has that size.
Reserve = Callable[[int, int], list[Extent]]

#: Space taken ahead is lost to the file if it is not used, so it stays a small share of what was.
_AHEAD_SHARE = 8
_MAX_AHEAD = 64 << 20
_MAX_EXTENTS = 64
#: The magic numbers of GPFS, CephFS, Lustre, GFS2 and OCFS2, on which hosts see each other's writes.
_CLUSTER_FILE_SYSTEMS = (0x47504653, 0x00C36400, 0x0BD00BD0, 0x01161970, 0x7461636F)
_NFS = 0x6969
_LIBC = ctypes.CDLL(None)


def file_system_of(path: str) -> int:
    """Its magic number, or 0 where that is unknown."""
    # `os.statvfs` leaves out the type, with which a `struct statfs` starts.
    facts = (ctypes.c_ulong * 32)()
    found = sys.platform == "linux" and _LIBC.statfs(os.fsencode(path), facts) == 0
    return facts[0] if found else 0


def cache_of(path: str) -> str:
    """What this process knows of its host's cache of that file, or will do about it."""
    kind = file_system_of(os.path.dirname(path))
    return "coherent" if kind in _CLUSTER_FILE_SYSTEMS else "bypassed" if kind == _NFS else "unknown"


def is_coherent(opened: Message) -> bool:
    return opened["data"]["way"] == "direct" and not opened["bypass"]


class _Descriptor:
    def __init__(self, descriptor: int, opened: Message) -> None:
        self.descriptor = descriptor
        self._path = opened["path"]
        self._syncs = opened["durability"] == "power"

    def close(self) -> None:
        os.close(self.descriptor)

    def read(self, address: int, into: memoryview) -> int:
        done = 0
        try:
            while done < len(into) and (count := os.preadv(self.descriptor, [into[done:]], address + done)):
                done += count
        except OSError:
            # Only here, since entering it takes as long as a small read.
            with disk_errors(self._path):
                raise
        return done

    def write(self, address: int, data: memoryview) -> None:
        done = 0
        with disk_errors(self._path):
            while done < len(data):
                done += os.pwrite(self.descriptor, data[done:], address + done)

    def sync(self) -> None:
        if self._syncs:
            with disk_errors(self._path):
                getattr(os, "fdatasync", os.fsync)(self.descriptor)


class Disk:
    """Through a concentrator, each call may raise `Again`, after which it is closed."""

    def __init__(self, file: _Descriptor | Relay, opened: Message) -> None:
        self._file = file
        #: Whether this host's cache shows what all hosts have written.
        self.is_coherent = is_coherent(opened)
        self._aligns = opened["aligned"]
        self._free: list[Extent] = []
        #: Written, and not yet part of a commit.
        self._staged: list[Extent] = []
        self._stored_bytes = 0

    @staticmethod
    def open(opened: Message, writable: bool) -> "Disk | None":
        """None unless this process can open the very file that the coordinator has."""
        flags = (os.O_RDWR if writable else os.O_RDONLY) | (os.O_DIRECT if opened["bypass"] else 0)
        try:
            descriptor = os.open(opened["path"], flags)
        except OSError:
            return None
        if str(os.fstat(descriptor).st_ino) == opened["inode"]:
            return Disk(_Descriptor(descriptor, opened), opened)
        os.close(descriptor)
        return None

    def fileno(self) -> int:
        assert isinstance(self._file, _Descriptor)
        return self._file.descriptor

    def close(self) -> None:
        self._file.close()

    def read(self, address: int, into: memoryview) -> int:
        """Gives the count of bytes, which is short only at the end of the file."""
        return self._file.read(address, into)

    def stage(self, data: Buffer, reserve: Reserve) -> Extent:
        """The bytes are in the file after `sync`."""
        extent = (self._take(len(data), reserve), len(data))
        self._staged.append(extent)
        self._file.write(extent[0], memoryview(data))
        return extent

    def sync(self) -> None:
        if self._staged:
            self._file.sync()

    def staged_count(self) -> int:
        return len(self._staged)

    def hand_over(self) -> list[Extent]:
        """Before a commit is sent. What was staged may become live data, so it is never written again."""
        staged, self._staged = self._staged, []
        self._stored_bytes += sum(size for _, size in staged)
        return staged

    def take_back(self, staged: list[Extent]) -> None:
        """After a commit that was refused for certain."""
        self._stored_bytes -= sum(size for _, size in staged)
        self._staged = staged

    def reuse_staged(self, keep: int = 0) -> None:
        """Frees all but the first `keep` extents that were staged."""
        if isinstance(self._file, Relay) and self._file.is_writing:
            # A write that is under way must not overtake the next one to its space.
            del self._staged[keep:]
        self._free += self._staged[keep:]
        del self._staged[keep:]
        self._merge()

    def _take(self, size: int, reserve: Reserve) -> int:
        for index, (address, room) in enumerate(self._free):
            if room == size or (room > size and not self._aligns):
                self._free[index : index + 1] = [(address + size, room - size)] if room > size else []
                return address
        used = self._stored_bytes + sum(length for _, length in self._staged)
        ahead = 0 if self._aligns else min(used // _AHEAD_SHARE, _MAX_AHEAD) // size * size
        (address, length), *more = reserve(size, ahead)
        if length != size:
            raise failure("PROTOCOL", f"The coordinator reserved {length} bytes in place of {size}")
        self._free += more
        self._merge()
        return address

    def _merge(self) -> None:
        merged: list[Extent] = []
        for address, size in sorted(self._free):
            if merged and sum(merged[-1]) == address and not self._aligns:
                merged[-1] = (merged[-1][0], merged[-1][1] + size)
            else:
                merged.append((address, size))
        # The scraps that are dropped stay reserved until the file is closed.
        self._free = sorted(sorted(merged, key=lambda extent: -extent[1])[:_MAX_EXTENTS])
