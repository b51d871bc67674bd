import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack

from ._batch import batching
from ._channel import Settings
from ._errors import failure
from ._file_locks import lock_file
from ._group import Group
from ._h5py import open_in_h5py
from ._locks import DEFAULT_LEASE_SECONDS, Lock, LockNames
from ._origin import is_declared_remote
from ._other_files import assert_may_leave, find_other
from ._route import Route
from ._session import Session
from ._signals import defers_signals
from ._staging import staging

if TYPE_CHECKING:
    import h5py

T = TypeVar("T")

_MODES = {"r": "r", "r+": "r+", "a": "a", "w": "w", "x": "x", "w-": "x"}


class Tuning(TypedDict, total=False):
    """h5py's keywords that change neither what a file holds nor what a program reads from it."""

    libver: str | tuple[str, str] | None
    locking: bool | str | None
    rdcc_nbytes: int | None
    rdcc_nslots: int | None
    rdcc_w0: float | None
    meta_block_size: int | None
    page_buf_size: int | None
    min_meta_keep: int
    min_raw_keep: int


def _check_tuning(tuning: Mapping[str, object]) -> None:
    for keyword, value in tuning.items():
        # Libraries pass these on with h5py's defaults.
        is_default = keyword in ("driver", "userblock_size", "track_times") and not value
        if keyword not in Tuning.__annotations__ and not is_default:
            raise failure("TYPE_MISMATCH", f"h5coord.File takes no argument {keyword}={value!r}")


class File(Group):
    """An open HDF5 file, and its root group. Any number of other processes may have it open too.

    Args:
        name: The file's path.
        mode: "r" reads, and "r+" also writes, a file that exists. "a" creates one that is missing. "w" starts afresh,
            unless others have the file open. "x" or "w-" creates it, and fails if it exists.
        coordinator: A URL, several with commas, or "local". By default `H5COORD_URL`, else the file's owner, else
            the local coordinator.
        token: The coordinator's; by default `H5COORD_TOKEN`.
        durability: With "process" nothing is synced, so what was written survives killed processes but not a power cut.
        track_order: Whether a new file keeps members and attributes in creation order, as netCDF needs.
        external_links: With False, neither links nor virtual datasets lead into other files.
        swmr: The first value of `swmr_mode`.
        **tuning: h5py's `libver`, `locking`, `rdcc_nbytes`, `rdcc_nslots`, `rdcc_w0`, `meta_block_size`,
            `page_buf_size`, `min_meta_keep` and `min_raw_keep`, which are accepted and have no effect.
    """

    _kind = "file"

    @defers_signals
    def __init__(
        self,
        name: str | bytes | os.PathLike[str],
        mode: str = "r",
        *,
        coordinator: str | None = None,
        token: str | None = None,
        durability: Literal["power", "process"] = "power",
        track_order: bool | None = None,
        external_links: bool = True,
        swmr: bool = False,
        **tuning: Unpack[Tuning],
    ) -> None:
        _check_tuning(tuning)
        if mode not in _MODES:
            raise failure("INVALID_ARGUMENT", f"The mode is one of {', '.join(_MODES)}, not {mode!r}")
        if durability not in ("power", "process"):
            raise failure("INVALID_ARGUMENT", f'durability is "power" or "process", not {durability!r}')
        route = Route.configured(coordinator, token)
        path = (os.path.abspath if is_declared_remote(route) else os.path.realpath)(os.fsdecode(name))
        settings = Settings(path, _MODES[mode], route, token, durability)
        self._session = Session(settings, inherited=False)
        self._place = None
        self._opened_as = os.path.abspath(os.fsdecode(name))
        self._external_links = external_links
        #: For programs that were written for SWMR. Every file has its effects, and one that is set may still get new objects.
        self.swmr_mode = bool(swmr)
        self._linked_files: dict[str, File] = {}
        if track_order and self._session.writable:
            try:
                self._session.change("trackOrder", None, {})
            except BaseException:
                self._session.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_linked_files": {}}

    @property
    def file(self) -> "File":
        """The file itself."""
        return self

    @property
    def filename(self) -> str:
        """The file's real path."""
        return self._session.settings.path

    @property
    def mode(self) -> str:
        """As in h5py, "r" or "r+"."""
        return "r+" if self._session.writable else "r"

    def transaction(self, callback: Callable[["File"], T]) -> T:
        """Runs `callback(file)` so that its calls happen as one: all or nothing, and unseen until the end.

        Every call that this thread makes on the file's objects takes part. The callback may run again.
        """
        if not callable(callback):
            raise failure("TYPE_MISMATCH", f"transaction takes a function, not {callback!r}")
        if self._session.in_transaction():
            raise failure("IN_TRANSACTION", "Transactions do not nest. Call the function directly.")
        return self._session.transaction(lambda: callback(self), writes=self._session.writable, users=True)

    def batch(self) -> AbstractContextManager[None]:
        """In its `with` block, this thread's changes are sent in order without waiting for their answers.

        All are durable when it ends. The first failure is raised there at the latest, and no later change happens.
        """
        return batching(self._session)

    def snapshot(self) -> "h5py.File":
        """The whole file as it is now, as a read-only `h5py.File`. Writers go on beside it.

        It ends when it is closed, or this file is. External links and virtual sources in other files raise `OSError`.
        """
        return open_in_h5py(self._session.snapshot)

    def staging(self, name: str) -> "AbstractContextManager[h5py.File]":
        """Gives a real, empty `h5py.File` for a `with` block, so that any library can write into this file.

        When the block ends well, all that it holds appears as the group `name` in one atomic step. With "/" it is
        added to the root. Until then it is a file in the temporary folder, which `TMPDIR` chooses.
        """
        return staging(self, name)

    def lock(
        self, names: LockNames, *, timeout: float | None = None, lease: float = DEFAULT_LEASE_SECONDS
    ) -> Lock:
        """As `h5coord.lock`, with the same `timeout` and `lease`.

        The `names` are this file's: they exclude all who have it open, on any host.
        """
        return lock_file(self._session.settings, self._session.current_route(), names, timeout, lease)

    def flush(self) -> None:
        """Afterwards other HDF5 programs see all that this process has written."""
        self._session.flush()

    @defers_signals
    def close(self) -> None:
        """Flushes and closes. It warns if another program holds the flush up, which then follows by itself."""
        self._session.close()
        while self._linked_files:
            self._linked_files.popitem()[1].close()

    def _describe(self) -> str:
        return f'"{os.path.basename(self.filename)}" (mode {self.mode})'

    def _linked(self, name: str) -> "File | None":
        """As libhdf5 does, looks beside this file for one whose absolute path is out of date."""
        self._assert_may_leave(name)
        place = find_other(self.filename, self._opened_as, name, "link", self._session.channel.resolve)
        path = place.real_path if place else None
        if path is not None and path not in self._linked_files:
            self._linked_files[path] = self._open_other(path)
        return self._linked_files.get(path or "")

    def _open_other(self, path: str) -> "File":
        route = self._session.settings.route
        url = None if route is None else ",".join(route.urls) or "local"
        return File(path, coordinator=url, token=route.token if route else None)

    def _assert_may_leave(self, name: str) -> None:
        assert_may_leave(self._external_links, self.filename, name)
