"""Tells whether a file has been written to, from what the kernel keeps of it.

A write sets the file's change time before any of its bytes can be read. That clock goes in steps, so a second write in
the same step would not show. A state is therefore relied on only once its step is over: it is then _settled_.
"""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Callable

from ._channel import FileIdentity
from ._disk import file_system_of

#: The change time, the inode and the size. None where there is no file.
FileState = tuple[int, int, int] | None

#: Twice the longest tick of a kernel's clock.
FINE_STEP_SECONDS = 0.02
#: For file systems that keep whole seconds, such as Lustre.
_COARSE_STEP_SECONDS = 2.0
#: The magic numbers of NFS and SMB, whose clients ask the server only when a file is opened.
_CACHING_FILE_SYSTEMS = (0x6969, 0xFF534D42, 0xFE534D42)
_AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800
#: Of a `struct statx`: the mask of what is known, and the seconds and nanoseconds of the birth.
_STATX = struct.Struct("=I76xqI164x")


def state_of(file: bytes | int) -> FileState:
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return facts.st_ctime_ns, facts.st_ino, facts.st_size


def _state_on_server(path: bytes) -> FileState:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        return state_of(descriptor)
    finally:
        os.close(descriptor)


def state_reader(path: str) -> Callable[[bytes], FileState]:
    """`state_of`, as the file system at that path needs it."""
    return _state_on_server if file_system_of(path) in _CACHING_FILE_SYSTEMS else state_of


class Settling:
    """Follows one file's states. Having seen one for a whole step will do too, since a server's clock may be ahead."""

    def __init__(self) -> None:
        self._state: FileState = None
        self._seen_at = 0.0

    def seconds_left(self, state: FileState) -> float:
        """Until the state is settled, or else 0."""
        if state is None:
            return 0.0
        now = time.monotonic()
        if state != self._state:
            self._seen_at, self._state = now, state
        step = FINE_STEP_SECONDS if state[0] % 10**9 else _COARSE_STEP_SECONDS
        return max(0.0, step - max(time.time() - state[0] / 1e9, now - self._seen_at))


def identity_of(descriptor: int) -> FileIdentity:
    """As a coordinator spells it. The birth is empty where it cannot be told."""
    inode, facts = str(os.fstat(descriptor).st_ino), ctypes.create_string_buffer(_STATX.size)
    if statx := sys.platform == "linux" and getattr(ctypes.CDLL(None), "statx", None):
        statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, facts)
    known, seconds, nanoseconds = _STATX.unpack(facts.raw)
    milliseconds = (seconds * 10**6 + nanoseconds // 1000) / 1000
    return inode, repr(milliseconds).removesuffix(".0") if known & _STATX_BTIME else ""
