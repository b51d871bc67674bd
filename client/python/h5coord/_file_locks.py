"""The locks of a file, which its owner keeps in its journal, so that they pass to each successor."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace

from ._channel import Channel, Settings, is_interruption
from ._errors import code_of, failure
from ._invitation import is_owned
from ._link import Link, Lost
from ._locks import Keeper, Lock, LockNames, acquire, keeper_at, keepers
from ._origin import main_route
from ._route import RECONNECT_SECONDS, Route

_PAUSE_SECONDS = 0.05


class _FileKeeper(Keeper):
    """It has the file open as a reader, so that it follows the owner and keeps nothing open by itself."""

    def __init__(self, settings: Settings, route: Route) -> None:
        super().__init__(route)
        self._path = settings.path
        self._channel = Channel(replace(settings, mode="r"), route, "r")
        self._channel.insists = True
        self.about = {"member": self._channel.member}

    def dial(self) -> Link:
        channel = self._channel
        deadline = time.monotonic() + RECONNECT_SECONDS
        while is_owned(self._path):
            try:
                link = channel.connected()
                answer = link.request({"type": "lock.renew", "requests": [], **self.about})
            except Lost as lost:
                answer = {"type": "error", "code": "CONNECTION_LOST", "message": str(lost)}
            if answer["type"] == "ok":
                # The link is the keeper's from here on.
                channel.link = None
                channel.drop()
                return link
            channel.drop()
            if not is_interruption(answer):
                raise failure(answer["code"], answer["message"])
            if time.monotonic() > deadline:
                raise failure(
                    "UNREACHABLE", f"The locks of {self._path} cannot be reached: {answer['message']}"
                )
            time.sleep(_PAUSE_SECONDS)
        error = failure("LOCK_LOST", f"The locks of {self._path} are lost, since it has been finished")
        error.__dict__["at_rest"] = True
        raise error


def _may_write(path: str) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


def _acquire_in_file(
    settings: Settings, route: Route, names: LockNames, timeout: float | None, lease: float
) -> Lock | None:
    """None for a file at rest that this process cannot open for writing."""
    keeper = keepers.setdefault(settings.path, _FileKeeper(settings, route))
    writer: Channel | None = None
    try:
        while True:
            try:
                return acquire(
                    keeper, names, timeout, lease, alsoPlain=main_route(route) == route and not route.urls
                )
            except RuntimeError as error:
                if "at_rest" not in error.__dict__:
                    raise
            # Only an open file has an owner. From the grant on, the lock keeps it open.
            writer = writer or Channel(replace(settings, mode="r+"), route, "r+")
            writer.drop()
            try:
                writer.connected()
            except OSError as error:
                if settings.mode != "r" or code_of(error) not in ("PERMISSION_DENIED", "UNSUPPORTED"):
                    raise
                return None
    finally:
        if writer:
            writer.abandon(wait=False)


def lock_file(
    settings: Settings, route: Route, names: LockNames, timeout: float | None, lease: float
) -> Lock:
    """`route` leads to the coordinator through which the file is open."""
    if route.urls and not route.certificate:
        # A `serve` keeps its files, so all who have one open share its names.
        return acquire(keeper_at(route), names, timeout, lease)
    if settings.mode == "r" and not _may_write(settings.path) and is_owned(settings.path):
        message = f"Others write {settings.path}, and only those who may write it can take its locks"
        raise failure("READ_ONLY", message)
    names = names if isinstance(names, (str, Mapping)) else list(names)
    began = time.monotonic()
    held = _acquire_in_file(settings, route, names, timeout, lease)
    if not held:
        return acquire(keeper_at(Route() if route.urls else main_route(route)), names, timeout, lease)
    if main_route(route) != route:
        # The names that `h5coord.lock` takes on this host are not at an auxiliary coordinator.
        left = timeout and max(timeout - (time.monotonic() - began), _PAUSE_SECONDS)
        try:
            held._hold_with(acquire(keeper_at(main_route(route)), names, left, lease))
        except BaseException:
            held.release()
            raise
    return held
