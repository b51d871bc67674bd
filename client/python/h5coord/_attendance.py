"""A writer's share of the lock by which a local coordinator knows whether any writer is left on another host.

Without it, a writer only risks not learning the outcome of a commit, so failures pass.
"""

import contextlib
import fcntl
import os
import time

#: The owner has the lock to itself for an instant, each time that it asks.
_TRIES = 20
_PAUSE_SECONDS = 0.005
#: A `struct flock` of zeros asks for a shared lock on the whole file, on every processor that runs Linux.
_WHOLE_FILE_SHARED = bytes(32)


class Attendance:
    def __init__(self, path: str) -> None:
        self._path = path
        self._life: str | None = None
        self._descriptor: int | None = None
        self._has_left = False

    def enter(self, life: str | None) -> None:
        """The share outlasts connections, up to the next open period."""
        if self._has_left or life == self._life:
            return
        self._release()
        self._life = life
        with contextlib.suppress(OSError):
            name = f"{os.path.realpath(self._path)}.coord/writers-{life}"
            self._descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            for _ in range(_TRIES):
                if _share(self._descriptor):
                    return
                time.sleep(_PAUSE_SECONDS)

    def leave(self) -> None:
        """For good. In a forked child, it leaves the parent's share alone."""
        self._has_left = True
        self._release()

    def _release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _share(descriptor: int) -> bool:
    """Both kinds of lock, since either may be the one that reaches other hosts."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if hasattr(fcntl, "F_OFD_SETLK"):
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WHOLE_FILE_SHARED)
    except (BlockingIOError, PermissionError):
        return False
    return True
