"""A snapshot's image: the bytes of a closed HDF5 file, as of one commit.

1. It has a connection of its own. h5py reads with its global lock held, and must not wait there for a transaction
   whose callback may want that lock.
2. Bytes from the disk count only once the coordinator, asked afterwards, has said which of them to replace. An
   earlier answer will do while nothing has been written to the file since before it was asked for.
3. One thread renews the lease, and in the end gives the snapshot up. So `end` is safe in a finalizer.
4. That thread collects no garbage while a reader may wait for it, since h5py's finalizers want the reader's lock.
"""

import contextlib
import os
import struct
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace

from ._channel import Again, Channel, Settings
from ._disk import Disk
from ._errors import failure
from ._file_state import FileState, Settling, state_of
from ._garbage import uncollected
from ._link import Message
from ._signals import defers_signals

#: A twelfth of the lease, since a call into C can keep the renewing thread from running.
RENEWAL_SECONDS = 5.0
_END_PATIENCE_SECONDS = 2.0
_REQUEST_BYTES = 16 << 20
_KEPT_WINDOWS = 1024

_ENTRY = struct.Struct("<Bddd")
_SOURCE = struct.Struct("<d")
_WRITE, _FREE, _REDIRECT = 9, 11, 14

_snapshots: "weakref.WeakSet[Snapshot]" = weakref.WeakSet()


def _after_fork() -> None:
    for snapshot in _snapshots:
        snapshot.disown()


os.register_at_fork(after_in_child=_after_fork)


def _entries(changes: memoryview) -> Iterator[tuple[int, int, int | memoryview | None]]:
    """Gives an address, a length, and the bytes that belong there, the address at which they are, or None for zeros."""
    at = 0
    while at < len(changes):
        kind, _, address, length = map(int, _ENTRY.unpack_from(changes, at))
        at += _ENTRY.size
        if kind == _WRITE:
            yield address, length, changes[at : at + length]
            at += length
        elif kind == _FREE:
            yield address, length, None
        elif kind == _REDIRECT:
            yield address, length, int(_SOURCE.unpack_from(changes, at)[0])
            at += _SOURCE.size
        else:
            raise failure("PROTOCOL", f"The coordinator describes a snapshot with the unknown kind {kind}")


def _windows(address: int, length: int) -> range:
    """The numbers of the stretches, each as long as one request may be, that the range touches."""
    return range(address // _REQUEST_BYTES, (address + length - 1) // _REQUEST_BYTES + 1)


def _read_padded(disk: Disk, address: int, into: memoryview) -> None:
    count = disk.read(address, into)
    into[count:] = bytes(len(into) - count)


class Snapshot:
    @defers_signals
    def __init__(self, settings: Settings, parent: Channel) -> None:
        self.path = settings.path
        self._channel = Channel(replace(settings, mode="r"), parent.route, "r", coherent_only=True)
        self._disk: Disk | None = None
        #: A state of the file, and for some windows the sorted ends and starts of what must be replaced in it.
        self._known: tuple[FileState, dict[int, tuple[list[int], list[int]]]] = None, {}
        self._settling = Settling()
        self._mutex = threading.Lock()
        self._ending = threading.Event()
        #: The message of the error that reads raise, once it has ended.
        self._why_ended = ""
        #: Whether the coordinator may have it, and so must be told of its end.
        self._is_held = False
        self._keeper = threading.Thread(target=self._keep, name="h5coord snapshot", daemon=True)
        _snapshots.add(self)
        try:
            with self._mutex:
                self._keeper.start()
                self._take(parent)
        except BaseException:
            self.end()
            raise

    def assert_current(self) -> None:
        if self._why_ended:
            raise failure("SNAPSHOT_ENDED", self._why_ended)

    @defers_signals
    def read(self, address: int, into: memoryview) -> None:
        """Leaves alone what lies past the image's end."""
        into = into[: max(0, self.size - address)]
        self.assert_current()
        with self._mutex:
            self.assert_current()
            if 0 < len(into) <= _REQUEST_BYTES:
                self._learn_windows(address, len(into))
                if self.read_unchanged(address, into):
                    return
            for at in range(0, len(into), _REQUEST_BYTES):
                self._read(address + at, into[at : at + _REQUEST_BYTES])

    def read_unchanged(self, address: int, into: memoryview) -> bool:
        """Reads with no message. False unless the disk is known to have just those bytes."""
        (state, windows), disk, link = self._known, self._disk, self._channel.link
        if not (disk and link and len(into) <= min(_REQUEST_BYTES, self.size - address)):
            return False
        for number in _windows(address, len(into)):
            if number not in windows:
                return False
            ends, starts = windows[number]
            if (index := bisect_right(ends, address)) < len(ends) and starts[index] < address + len(into):
                return False
        # It takes no mutex, so the snapshot may end, and its descriptor be closed, at any point.
        if not link.is_silent():
            return False
        try:
            count = disk.read(address, into)
        except OSError:
            if not self._why_ended:
                raise
            return False
        if state_of(disk.fileno()) != state:
            self._known = None, {}
            return False
        return count == len(into) and not self._why_ended

    def end(self) -> None:
        """It does not wait long for a coordinator that is away, which ends the snapshot by itself."""
        self._mark_ended(f"The snapshot of {self.path} has ended, since it or its file was closed")
        if self._keeper.is_alive() and self._keeper is not threading.current_thread():
            self._keeper.join(_END_PATIENCE_SECONDS)

    def disown(self) -> None:
        """In a forked child, where the thread is missing and any lock may be held for ever."""
        self._why_ended = f"A snapshot of {self.path} does not pass to a forked process. Take one there."
        self._drop()

    def _take(self, parent: Channel) -> None:
        channel = self._channel
        channel.connected()
        self._is_held = True
        self.size = int(self._ask("snapshot")["end"])
        if not channel.is_file(parent.file):
            raise failure("FILE_CHANGED", f"{self.path} was replaced while it was open. Open it again.")
        # A later connection may find another file at the path.
        self._disk, channel.disk = channel.disk, None

    def _mark_ended(self, why: str) -> None:
        if not self._why_ended:
            self._why_ended = why
            self._ending.set()

    def _read(self, address: int, into: memoryview) -> None:
        fields = {"address": address, "length": len(into)}
        if not (disk := self._disk):
            into[:] = self._ask("readSnapshot", **fields, direct=False)["bytes"]
            return
        _read_padded(disk, address, into)
        redirected = False
        for start, length, content in _entries(self._ask("readSnapshot", **fields, direct=True)["bytes"]):
            part = into[start - address : start - address + length]
            if isinstance(content, int):
                _read_padded(disk, content, part)
                redirected = True
            else:
                part[:] = bytes(length) if content is None else content
        # What a redirect points to stays as it is, but only until the snapshot ends.
        if redirected:
            self._renew()

    def _learn_windows(self, address: int, length: int) -> None:
        state = state_of(self._disk.fileno()) if self._disk else None
        if not state or self._settling.seconds_left(state):
            return
        known, windows = self._known
        if state != known or len(windows) >= _KEPT_WINDOWS:
            windows = {}
            self._known = state, windows
        for number in _windows(address, length):
            if number not in windows:
                start = number * _REQUEST_BYTES
                fields = {"address": start, "length": min(_REQUEST_BYTES, self.size - start), "direct": True}
                changes = self._ask("readSnapshot", **fields)["bytes"]
                spans = sorted((at, at + size) for at, size, _ in _entries(changes))
                windows[number] = [end for _, end in spans], [at for at, _ in spans]

    def _renew(self) -> None:
        self._ask("readSnapshot", address=0, length=0, direct=True)

    def _ask(self, kind: str, **fields: object) -> Message:
        channel = self._channel
        channel.ended.clear()
        while True:
            try:
                answer = channel.request({"type": "hdf5." + kind, **fields})
                break
            except Again:
                self.assert_current()
                if why := channel.keeps_ending():
                    raise failure("UNREACHABLE", why) from None
        if answer["type"] != "error":
            return answer
        if answer["code"] == "SNAPSHOT_ENDED":
            self._is_held = False
            self._mark_ended(answer["message"])
        raise failure(answer["code"], answer["message"])

    def _keep(self) -> None:
        # The next read reports a failure that lasts, and the lease makes up for a failure to end it.
        while not self._ending.wait(RENEWAL_SECONDS):
            with uncollected(), self._mutex, contextlib.suppress(Exception):
                self._renew()
        with uncollected(), self._mutex:
            # The first try may only find that the connection is gone.
            for _ in range(2):
                with contextlib.suppress(Again, Exception):
                    if self._is_held:
                        self._channel.request({"type": "hdf5.endSnapshot"})
                    break
            self._drop()

    def _drop(self) -> None:
        self._channel.drop()
        disk, self._disk = self._disk, None
        if disk:
            disk.close()
