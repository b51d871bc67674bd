"""One process's hold on one open file, from opening it, or inheriting it in another process, to closing it."""

import os
import threading
import warnings
import weakref
from typing import Any

from . import _batch
from ._anonymous import AnonymousObjects
from ._channel import Channel, Settings
from ._commits import Commits
from ._errors import failure
from ._h5py_lock import holding
from ._local_reader import LocalReader
from ._origin import is_declared_remote
from ._route import Route
from ._session_transactions import Histories, SessionTransactions
from ._signals import defers_signals
from ._snapshot import Snapshot

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


def _after_fork() -> None:
    _batch.thread.batches.clear()
    for session in _sessions:
        if session.local:
            session.local.disown()
        session.start_afresh(inherited=True)


os.register_at_fork(after_in_child=_after_fork)


class Session(SessionTransactions):
    def __init__(self, settings: Settings, *, inherited: bool) -> None:
        """One that is `inherited` connects when first used, to a file that is there already."""
        self.settings = settings
        self.writable = settings.mode != "r"
        self.closed = False
        self.channel = Channel(settings, settings.route or Route(), settings.mode)
        self.local = None if self.writable or is_declared_remote(self.settings.route) else LocalReader(self)
        self.start_afresh(inherited=inherited)
        _sessions.add(self)
        if not inherited and not (self.local and self.local.is_at_rest()):
            self.run(self.connected)

    def __reduce__(self) -> tuple[Any, ...]:
        self.run(self.settle)
        return _inherit, (self.settings,)

    def start_afresh(self, *, inherited: bool) -> None:
        self.channel.attendance.leave()
        self.channel.drop()
        mode = "r+" if inherited and self.writable else self.settings.mode
        self.channel = Channel(self.settings, self.channel.route, mode)
        # Waiting for a dump at the end of each of a pool's tasks would be slow, and nobody relies on it.
        weakref.finalize(self, self.channel.abandon, not inherited)
        self.commits = Commits(self.channel)
        self._histories = Histories()
        self.anonymous = AnonymousObjects(self)
        self.mutex = threading.RLock()
        self.caller = None
        self._waits = False
        self.gathering = None
        self.attempt = None
        self._transacts_locally = False
        self._snapshots: weakref.WeakSet[Snapshot] = weakref.WeakSet()

    def current_route(self) -> Route:
        self.run(self.connected)
        return self.channel.route

    def snapshot(self) -> Snapshot:
        def take() -> Snapshot:
            if self._is_transacting:
                raise failure(
                    "IN_TRANSACTION", "A snapshot cannot be taken in a transaction. Take it before."
                )
            self.settle()
            self.connected()
            snapshot = Snapshot(self.settings, self.channel)
            self._snapshots.add(snapshot)
            return snapshot

        return self.run(take)

    def flush(self) -> None:
        def flush() -> None:
            self._assert_outside_transaction("flushed")
            self.settle()
            if self.writable:
                self._answered(self._request({"type": "flush"}))

        self.run(flush)

    @defers_signals
    def close(self) -> None:
        with holding(self.mutex):
            if self.closed:
                return
            self._assert_outside_transaction("closed")
            try:
                # They would keep the file from being finished.
                for snapshot in list(self._snapshots):
                    snapshot.end()
                self.run(self.commits.settle)
                self.anonymous.discard_all()
                self.channel.attendance.leave()
                # A writer that lost its connection comes back, to give up its space and see its commits dumped.
                if not self.writable:
                    self.channel.abandon(wait=True)
                elif self.channel.link or self.commits.last_number > 0:
                    answer = self.run(lambda: self._answered(self._request({"type": "close"})))
                    if not answer["flushed"]:
                        message = (
                            f"{self.settings.path} is not up to date yet. Its commits are safe, and follow."
                        )
                        warnings.warn(f"{message} {answer.get('blocker', '')}", RuntimeWarning, stacklevel=3)
            finally:
                self.closed = True
                self.channel.attendance.leave()
                self.channel.drop()
                if self.local:
                    self.local.close()
            self.settle()


def _inherit(settings: Settings) -> Session:
    return Session(settings, inherited=True)
