"""What a coordinator must know of this process to act for it, and the search for one that can.

A local coordinator has the code, mounts, groups and limits of the process that started it. Where those do not fit,
this process moves on to an auxiliary one, which it starts if need be.
"""

import contextlib
import hashlib
import os
import re
import resource
import socket
import stat
import time
from pathlib import Path

from h5coord_runtime import build_id

from ._errors import code_of, failure
from ._link import UNIX_SCHEME, Link, Message
from ._route import Dialer, Route, local_home

_RESOURCES = ("cpu", "fsize", "data", "nofile", "as")
_MAX_AUXILIARIES = 3
_AUXILIARY_NAME = re.compile(r"aux-[0-9a-f]{6}")
#: How long two coordinators may take to agree which of them owns a file, in pauses between tries.
_OWNER_PATIENCE_SECONDS = 3.0
_OWNER_PAUSE_SECONDS = 0.25


def _umask() -> int:
    # The call reads the mask by setting it, which other threads could notice.
    with contextlib.suppress(OSError):
        if shown := re.search(rb"^Umask:\s*(\d+)", Path("/proc/self/status").read_bytes(), re.MULTILINE):
            return int(shown[1], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def _ids() -> Message:
    return {"uid": os.geteuid(), "gid": os.getegid(), "groups": os.getgroups()}


def _hard_limits() -> dict[str, int]:
    limits = {name: resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1] for name in _RESOURCES}
    return {name: limit for name, limit in limits.items() if limit != resource.RLIM_INFINITY}


def _view(path: str) -> Message:
    """Empty where this process has no such folder."""
    try:
        folder = os.stat(os.path.dirname(path))
    except OSError:
        return {}
    if not stat.S_ISDIR(folder.st_mode):
        return {}
    view = {
        "kernel": socket.gethostname(),
        "device": str(folder.st_dev),
        "folder": str(folder.st_ino),
        "writable": os.access(os.path.dirname(path), os.W_OK),
    }
    with contextlib.suppress(OSError):
        view["kernel"] = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with contextlib.suppress(OSError):
        view["file"] = str(os.stat(path).st_ino)
    return view


def _no_folder(path: str) -> Exception:
    folder = os.path.dirname(path)
    try:
        os.stat(folder)
    except PermissionError:
        return failure("PERMISSION_DENIED", f"Cannot open {path}: permission denied")
    except OSError:
        pass
    message = f"Cannot open {path}: the folder {folder} does not exist"
    return failure("NOT_FOUND", message, {"NOT_FOUND": FileNotFoundError})


def _auxiliary(number: int) -> Route:
    mounts = None
    with contextlib.suppress(OSError):
        mounts = os.readlink("/proc/self/ns/mnt")
    surroundings = repr((number, build_id(), mounts, os.stat("/").st_ino, _ids(), _hard_limits()))
    name = f"aux-{hashlib.sha256(surroundings.encode()).hexdigest()[:6]}"
    return Route(home=os.path.join(local_home(), name))


def is_declared_remote(chosen: Route | None) -> bool:
    """Whether the user has said that paths are those of a `serve`, whatever this host has there."""
    return bool(chosen and chosen.urls) and os.environ.get("H5COORD_REMOTE_FILES") == "1"


def main_route(route: Route) -> Route:
    """For an auxiliary coordinator, the one that has the locks of its user and host."""
    folder, name = os.path.split(route.home or "")
    return Route.local(folder) if _AUXILIARY_NAME.fullmatch(name) else route


class Search:
    """The tries of one open, until a coordinator takes it."""

    def __init__(self, path: str, chosen: Route | None, token: str | None, route: Route) -> None:
        """`chosen` is what the user named, and `route` is tried first."""
        self.route = route
        self._path = path
        self._chosen = chosen
        self._token = token
        #: The local coordinator that is next when no owner is to be followed. 0 is the main one.
        self._number = 0
        self._has_moved = False
        #: Whether `route` is that of the running coordinator which the file's folder names.
        self._is_owner = False
        self._contested_seconds = 0.0
        self._view: Message = {}
        self._refused_view: Message | None = None

    def connect(self, dialer: Dialer) -> Link:
        """To the coordinator that is to be asked next, which is then at `route`.

        A local one of another installation is joined where it has the file, and is given none: it may lack what
        this package needs, or its fixes.
        """
        while self._can_move_on() and not self._is_owner:
            try:
                link = dialer.connect(self.route)
            except Exception as error:
                if code_of(error) != "PROTOCOL":
                    raise
            else:
                if build_id() in (None, dialer.build):
                    return link
                link.close()
            self._move_on()
        return dialer.connect(self.route)

    def origin(self, *, writes: bool) -> Message:
        """For the next try. A host may use a `serve` without having its files."""
        is_local = all(url.startswith(UNIX_SCHEME) for url in self.route.urls)
        self._view = {} if is_declared_remote(self._chosen) else _view(self._path)
        if not self._view and is_local:
            raise _no_folder(self._path)
        origin: Message = {"account": {**_ids(), "umask": _umask()}}
        if self._view:
            origin["view"] = self._view
        # A reader has no choice but to join the owner.
        if self._can_move_on() and (writes or self.route == self._own_route()):
            origin["limits"] = _hard_limits()
        return origin

    def goes_on(self, code: str) -> bool:
        """Whether another try may succeed after that refusal. If so, `route` is where."""
        if code == "PATH_MISMATCH":
            return self._after_mismatch()
        return code == "OWNED_ELSEWHERE" and not (self._chosen and self._chosen.urls) and self._to_owner()

    def _own_route(self) -> Route:
        return _auxiliary(self._number) if self._number else Route()

    def _can_move_on(self) -> bool:
        return not self.route.urls and (self._number < _MAX_AUXILIARIES or self.route != self._own_route())

    def _after_mismatch(self) -> bool:
        # The file may have been replaced after we looked, so a refusal counts when it is repeated.
        if self._view != self._refused_view:
            self._refused_view = self._view
            return True
        if not self._can_move_on():
            return False
        self._move_on()
        self._has_moved = True
        return True

    def _move_on(self) -> None:
        if self.route == self._own_route():
            self._number += 1
        self.route, self._refused_view, self._is_owner = self._own_route(), None, False

    def _to_owner(self) -> bool:
        owner, self._is_owner = Route.to_owner(self._path, self._token)
        if self._chosen and main_route(owner) != self._chosen:
            return False
        # The owner may have closed the file since, or be one that we cannot join.
        if owner == self.route or self._has_moved or not self._is_owner:
            self._contested_seconds += _OWNER_PAUSE_SECONDS
            time.sleep(_OWNER_PAUSE_SECONDS)
        self.route = owner
        return self._contested_seconds < _OWNER_PATIENCE_SECONDS
