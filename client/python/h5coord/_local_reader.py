"""In mode "r", h5py reads the file in this process whenever the disk holds all commits. Otherwise the engine does.

1. At rest it holds them all. No writer commits before it has stamped the file, which changes the file's state.
2. A live file holds them once its coordinator says that all are dumped. No later commit is answered, or shown to
   anybody, before it has changed the journal's state. That holds for any successor too.
3. Those states are taken first, and compared after each call and each read from the disk. So no lock is needed.
4. Whatever h5py cannot do, or fails at, is left to the engine, whose errors are the ones that users know.
"""

import contextlib
import errno
import fcntl
import io
import os
import time
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from ._dtypes import from_wire
from ._errors import code_of, failure
from ._file_state import FINE_STEP_SECONDS, FileState, Settling, identity_of, state_of, state_reader
from ._h5py_lock import uses_h5py
from ._link import Buffer, Message
from ._local_answers import ANSWERS, describe
from ._local_file import Declined, Elsewhere, LocalFile, Opened, names_in
from ._places import Place

if TYPE_CHECKING:
    from ._session import Session

T = TypeVar("T")

_AT_REST: Message = {"life": "", "seq": 0}
_NO_OWNER = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
#: The errors that a reading function raises as its answer.
_ANSWERS_TOO = ("NOT_FOUND", "OUT_OF_BOUNDS")


def _raise_if_foreign(error: BaseException) -> None:
    """A signal handler may run in the middle of a read, and what it raises is not ours to swallow."""
    # libhdf5 passes over some errors of a file object, which then arrive in this form.
    while isinstance(error, SystemError) and error.__cause__:
        error = error.__cause__
    frames = error.__traceback__
    while frames:
        package = frames.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("h5coord", "h5py", "numpy", "json", "concurrent"):
            raise error
        frames = frames.tb_next
    if not isinstance(error, Exception) or isinstance(error, MemoryError):
        raise error


def _is_alike(one: Message, other: Message) -> bool:
    """Whether a handle that was made for the one description can read the other object."""

    def traits(found: Message) -> tuple[object, ...]:
        dtype = from_wire(found["dtype"]) if "dtype" in found else None
        filters = [(number, *parameters) for number, _, parameters in found.get("filters", ())]
        limits = None if found.get("shape") is None else found["maxShape"]
        return found["kind"], found["address"], dtype, limits, filters, "virtual" in found

    return traits(one) == traits(other)


class LocalReader:
    def __init__(self, session: "Session") -> None:
        # The session ends when its last handle does, without waiting for the garbage collector.
        self._session: Session = weakref.proxy(session)
        self._path = session.settings.path
        self._state_of = state_reader(self._path)
        #: It stays open, so that the inode's number passes to no other file.
        self._disk: io.FileIO | None = None
        self._file: LocalFile | None = None
        self._open_period = ""
        self._settling = Settling(), Settling()
        #: The states of the file and its journal in which h5py was last found to be of no use.
        self._useless: tuple[FileState, FileState] | None = None
        #: The threads that are in a call of h5py's.
        self._reading: set[int] = set()

    def read(self, place: Place | None, work: Callable[..., T], *arguments: Any) -> T | None:
        """Gives `work(opened, *arguments)` as of now, or None where the engine must be asked."""
        thread, reading = get_ident(), self._reading
        # libhdf5 cannot be entered again by a signal handler. A transaction of the engine's must see all its reads.
        if thread in reading or self._session.attempt:
            return None
        for _ in range(2):
            if not (file := self._file or self._open()):
                return None
            opened = place.opened if place else file.root
            if place and not (opened and opened.file is file):
                opened = None
                self._ask_if_live(file, place)
            try:
                reading.add(thread)
                if self._session.caller == thread:
                    result = uses_h5py(work)(opened or uses_h5py(self._find)(file, place), *arguments)
                else:
                    result = work(opened or self._find(file, place), *arguments)
            except Exception as error:
                _raise_if_foreign(error)
                if self._file is file and file.is_current():
                    if code_of(error) in _ANSWERS_TOO:
                        raise
                    return None
            else:
                if file.is_current():
                    return result
            finally:
                reading.discard(thread)
            self._drop(file)
        return None

    def answer(
        self, kind: str, place: Place | None, args: Message, bulk: Sequence[Buffer] | None
    ) -> Message | None:
        """That of the engine to an operation that changes nothing, or None."""

        def answer(opened: Opened) -> Message:
            fields = ANSWERS[kind](opened, place.path if place else "/", args, bulk or ())
            fields["file"], fields["mark"] = opened.file.identity, opened.file.mark
            return fields

        return self.read(place, answer) if kind in ANSWERS else None

    def current(self) -> LocalFile | None:
        return self.read(None, lambda root: root.file)

    def is_at_rest(self) -> bool:
        return not self._has_owner() and self.current() is not None

    def hand_over(self, place: Place | None) -> None:
        """Before the engine is asked. It knows a dataset by a signature, which h5py cannot give."""
        session = self._session
        session.assert_open()
        if place and place.signature is None and place.described.get("kind") == "dataset":
            found = session.view_in_engine("get", place, {"path": "."})["object"]
            if not _is_alike(found, place.described):
                raise failure("NOT_FOUND", f"{place.path} has been replaced by another object. Get it again.")
            place.described, place.signature = found, found["signature"]

    def assert_not_replaced(self) -> None:
        """A file that was only removed stays readable."""
        state = self._state_of(os.fsencode(self._path))
        if self._disk and state and str(state[1]) != self._identity[0]:
            raise failure("FILE_CHANGED", f"{self._path} was replaced while it was open. Open it again.")

    def close(self) -> None:
        if self._file:
            self._drop(self._file)
        if self._disk:
            self._disk.close()

    def disown(self) -> None:
        """In a forked child, where another thread may have been in the middle of a read."""
        self._file = None
        self._reading.clear()

    def _ask_if_live(self, file: LocalFile, place: Place) -> None:
        """Only the coordinator knows whether another object has taken the address of a deleted one."""
        if file.mark["life"] and place.mark != file.mark:
            self._session.view_in_engine("get", place, {"path": "."})

    def _find(self, file: LocalFile, place: Place | None) -> Opened:
        assert place
        (inode, birth), (own_inode, own_birth) = place.file, file.identity
        if inode != own_inode or (birth != own_birth and birth and own_birth):
            raise Declined("The handle belongs to an earlier file")
        identifier = file.resolve(file.root, place.path, names_in(place.path))
        if identifier is None or isinstance(identifier, Elsewhere):
            raise Declined("It has been moved or deleted")
        found = describe(file, identifier, place.path)
        if not _is_alike(found, place.described):
            raise Declined("Another object has its path")
        opened: Opened = found["opened"]
        place.opened = opened
        return opened

    def _drop(self, file: LocalFile) -> None:
        if self._file is file:
            self._file = None
        # Otherwise it is closed with the last handle that knows it.
        if not self._reading:
            uses_h5py(file.h5.close)()

    def _has_owner(self) -> bool:
        try:
            os.stat(f"{self._path}.coord/owner.json")
        except OSError as error:
            return error.errno not in _NO_OWNER
        return True

    def _open(self) -> LocalFile | None:
        self._session.assert_open()
        if not (disk := self._disk or self._open_disk()):
            return None
        path, look = os.fsencode(self._path), self._state_of
        state = look(path)
        if state and str(state[1]) != self._identity[0]:
            self.assert_not_replaced()
        # The closures refer to nothing of the session's, which libhdf5 would keep alive.
        is_unchanged = (lambda: look(path) == state) if state else _while_unnamed(disk, path, look)
        if state and self._has_owner():
            return self._open_live(disk, state, is_unchanged)
        wait = self._settling[0].seconds_left(state or state_of(disk.fileno()))
        if wait > FINE_STEP_SECONDS or self._useless == (state, None):
            return None
        if wait:
            time.sleep(wait)
        if (state and self._has_owner()) or _has_stock_writer(disk):
            return None
        return self._open_in_h5py(disk, _AT_REST, is_unchanged, (state, None))

    def _open_disk(self) -> io.FileIO | None:
        if not os.path.isfile(self._path):
            return None
        try:
            disk = io.FileIO(self._path)
        except OSError:
            return None
        weakref.finalize(self, disk.close).atexit = False  # type: ignore[misc]
        self._identity = identity_of(disk.fileno())
        if self._session.channel.file[0] not in ("", self._identity[0]):
            disk.close()
            return None
        self._disk = disk
        return disk

    def _open_live(
        self, disk: io.FileIO, state: FileState, is_unchanged: Callable[[], bool]
    ) -> LocalFile | None:
        path, look = os.fsencode(f"{self._path}.coord/journal-{self._open_period}"), self._state_of
        journal = look(path)
        states = state, journal
        waits = self._settling[0].seconds_left(state), self._settling[1].seconds_left(journal)
        if states == self._useless or any(waits):
            return None
        mark, is_dumped = self._session.progress()
        if mark["life"] not in ("", self._open_period):
            self._open_period = mark["life"]
            return self._open()
        if not (journal and is_dumped):
            self._useless = states
            return None
        return self._open_in_h5py(disk, mark, lambda: look(path) == journal and is_unchanged(), states)

    def _open_in_h5py(
        self,
        disk: io.FileIO,
        mark: Message,
        is_current: Callable[[], bool],
        states: tuple[FileState, FileState],
    ) -> LocalFile | None:
        try:
            self._reading.add(get_ident())
            self._file = uses_h5py(LocalFile)(disk, self._identity, mark, is_current)
        except Exception as error:
            _raise_if_foreign(error)
            self._useless = states
        finally:
            self._reading.discard(get_ident())
        return self._file


def _while_unnamed(disk: io.FileIO, path: bytes, look: Callable[[bytes], FileState]) -> Callable[[], bool]:
    """A file that was renamed can be written under its new name."""
    state = state_of(disk.fileno())
    return lambda: not disk.closed and state_of(disk.fileno()) == state and look(path) is None


def _has_stock_writer(disk: io.FileIO) -> bool:
    """What libhdf5 has written of a file is whole only once it lets go of its lock."""
    with contextlib.suppress(OSError):
        try:
            fcntl.flock(disk, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            fcntl.flock(disk, fcntl.LOCK_UN)
    return False
