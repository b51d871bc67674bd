"""Named locks. While any is held or wanted, one thread keeps the connection and renews the leases."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from ._batch import settle_batches
from ._errors import failure
from ._link import BEAT_SECONDS, PATIENCE_BEATS, Link, Lost, Message
from ._route import Dialer, Route, service_route
from ._signals import defers_signals

LockNames = str | Iterable[str] | Mapping[str, Literal["read", "write"]]

#: Longer than a Node client's, since a call into C can keep the renewing thread from running.
DEFAULT_LEASE_SECONDS = 10.0
_LEASE_SECONDS = (0.2, 86400.0)
_RENEWALS_PER_LEASE = 8
#: The part of a lease that is trusted. The rest allows for clocks that run at different rates.
_TRUSTED = 0.9
_TICK_SECONDS = 0.02


def _now() -> tuple[float, float]:
    """The monotonic clock stands still while a machine sleeps, and the wall clock can be set back."""
    return time.monotonic(), time.time()


def _seconds_since(moment: tuple[float, float]) -> float:
    return max(now - then for now, then in zip(_now(), moment, strict=True))


@dataclass
class _Request:
    fields: Message
    thread: int
    lease: float
    token: int = 0
    #: When the last message that the coordinator confirmed was sent. The lease began no sooner.
    confirmed: tuple[float, float] | None = None
    error: Exception | None = None
    released: bool = False


@dataclass
class _Sent:
    kind: str
    numbers: list[int]
    at: tuple[float, float] = field(default_factory=_now)


class Keeper:
    """One session with one coordinator. All its state is guarded by `changed`."""

    def __init__(self, route: Route) -> None:
        self.changed = threading.Condition()
        self.requests: dict[int, _Request] = {}
        self.pid = os.getpid()
        self.link: Link | None = None
        #: The fields that go with each message.
        self.about: Message = {}
        self._route = route
        self._dialer = Dialer()
        self._sent: dict[int, _Sent] = {}
        self._numbers = itertools.count(1)
        self._running = False

    def acquire(self, locks: list[Message], timeout: float | None, lease: float, terms: Message) -> int:
        number = next(self._numbers)
        try:
            request = self._enqueue(number, locks, {**terms, "wait": timeout != 0}, lease)
            # This wait may have no end, so signal handlers run in it.
            with self.changed:
                if not self.changed.wait_for(lambda: request.confirmed or request.error, timeout or None):
                    raise failure("TIMEOUT", f"The lock {_show(locks)} was not free within {timeout} seconds")
                if request.error:
                    raise request.error
        except BaseException:
            self.release(number, wait=False)
            raise
        return number

    @defers_signals
    def _enqueue(self, number: int, locks: list[Message], terms: Message, lease: float) -> _Request:
        thread = threading.get_ident()
        with self.changed:
            within = [held for held, request in self.requests.items() if request.thread == thread]
            fields = {"request": number, "locks": locks, "leaseMs": round(lease * 1000), **terms}
            request = self.requests[number] = _Request(
                {**fields, "scoped": True, "within": within}, thread, lease
            )
            self._ask(number)
            if not self._running:
                self._running = True
                threading.Thread(target=self._keep, name="h5coord locks", daemon=True).start()
        return request

    @defers_signals
    def release(self, number: int, *, wait: bool) -> None:
        with self.changed:
            request = self.requests.pop(number, None)
            if request is None:
                return
            request.released = True
            sent = self._send("release", [number], {"request": number})
            if wait:
                self.changed.wait_for(lambda: sent not in self._sent, request.lease)

    def _ask(self, number: int) -> None:
        self._send("acquire", [number], self.requests[number].fields)

    def _send(self, kind: str, numbers: list[int], fields: Message) -> int | None:
        """What cannot be sent now is made up for on the next connection."""
        if self.link:
            sent = _Sent(kind, numbers)
            with contextlib.suppress(Lost):
                id_ = self.link.send({"type": "lock." + kind, **self.about, **fields})
                self._sent[id_] = sent
                return id_
        return None

    def _renew(self, *, only: bool) -> None:
        """With `only`, the coordinator drops whatever was given up while it could not be told."""
        held = [number for number, request in self.requests.items() if request.confirmed]
        self._send("renew", held, {"requests": list(self.requests) if only else held, "only": only})

    def _keep(self) -> None:
        while True:
            try:
                self._serve(self.link or self._connect())
            except Lost:
                pass
            except Exception as error:
                with self.changed:
                    for request in self.requests.values():
                        request.error = request.error or error
            with self.changed:
                if self.link:
                    self.link.close()
                self.link = None
                self._sent.clear()
                self.changed.notify_all()
                if all(request.error for request in self.requests.values()):
                    self._running = False
                    return

    def _unreachable(self, error: Exception) -> None:
        """Fails the requests that asked not to wait, and stops the dialing when no others are left."""
        with self.changed:
            for request in self.requests.values():
                if not request.fields["wait"] and not request.confirmed:
                    request.error = request.error or error
            self.changed.notify_all()
            if all(request.error for request in self.requests.values()):
                raise Lost

    def dial(self) -> Link:
        return self._dialer.connect(self._route, self._unreachable)

    def _connect(self) -> Link:
        link = self.dial()
        with self.changed:
            self.link = link
            self._renew(only=True)
            for number, request in self.requests.items():
                if not request.confirmed and not request.error:
                    self._ask(number)
        return link

    def _serve(self, link: Link) -> None:
        """Returns after a beat with nothing held or wanted."""
        renewed = needed = time.monotonic()
        silence = 0.0
        while True:
            readable = link.readable(_TICK_SECONDS)
            silence = 0 if readable else silence + _TICK_SECONDS
            if silence > PATIENCE_BEATS * BEAT_SECONDS:
                raise Lost
            with self.changed:
                for answer in link.receive() if readable else ():
                    # The owner has let go of the file whose locks these are.
                    if answer["type"] == "detached" or answer.get("code") == "CONNECTION_LOST":
                        raise Lost
                    if sent := self._sent.pop(answer.get("id", 0), None):
                        self._answered(sent, answer)
                        self.changed.notify_all()
                now = time.monotonic()
                leases = [request.lease for request in self.requests.values()]
                if leases:
                    needed = now
                    if now - renewed >= min(min(leases) / _RENEWALS_PER_LEASE, BEAT_SECONDS):
                        renewed = now
                        self._renew(only=False)
                elif now - needed > BEAT_SECONDS:
                    return

    def _answered(self, sent: _Sent, answer: Message) -> None:
        for number in sent.numbers:
            request = self.requests.get(number)
            if request is None or request.error:
                continue
            names = _show(request.fields["locks"])
            if answer["type"] == "error":
                if sent.kind == "acquire":
                    request.error = failure(answer["code"], answer["message"])
            elif sent.kind == "renew":
                request.confirmed = sent.at
                if number in answer["lost"]:
                    request.error = failure(
                        "LOCK_LOST", f"The lock {names} is lost: its lease ran out, or an operator broke it"
                    )
            elif answer["outcome"] == "busy":
                request.error = failure("LOCK_BUSY", f"The lock {names} is held by another")
            else:
                token = int(answer.get("token", 0))
                if token and (token == request.token or _seconds_since(sent.at) < request.lease / 4):
                    request.confirmed = sent.at
                else:
                    # Nobody can tell when in a long wait the lease began. Asking again starts it afresh.
                    self._ask(number)
                request.token = token


def _show(locks: list[Message]) -> str:
    return ", ".join(repr(lock["name"]) for lock in locks)


#: By the route to their coordinator, or by the path of their file.
keepers: dict[Route | str, Keeper] = {}


def keeper_at(route: Route) -> Keeper:
    return keepers.setdefault(route, Keeper(route))


def _after_fork() -> None:
    for keeper in keepers.values():
        if keeper.link:
            keeper.link.close()
    keepers.clear()


os.register_at_fork(after_in_child=_after_fork)


class Lock:
    """A lock, or a group of them, that this process holds. A forked child does not."""

    def __init__(self, keeper: Keeper, number: int) -> None:
        self._keeper = keeper
        self._number = number
        self._request = keeper.requests[number]
        #: The names that are locked.
        self.names: tuple[str, ...] = tuple(lock["name"] for lock in self._request.fields["locks"])
        #: The fencing token: a number that is greater for each later grant.
        self.token = self._request.token
        self._companion: Lock | None = None

    def _hold_with(self, companion: "Lock") -> None:
        """The same names at another coordinator, which are held and released with these."""
        self._companion = companion

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Raises if the lock was lost on the way, since the block has then run unprotected."""
        request, keeper = self._request, self._keeper
        if request.released or keeper.pid != os.getpid():
            return
        try:
            settle_batches()
            if kind is None and not self.held:
                with keeper.changed:
                    keeper.changed.wait_for(lambda: self.held or request.error, request.lease)
                if not self.held:
                    raise failure(
                        "LOCK_LOST", f"The lock {_show(request.fields['locks'])} may have been lost"
                    )
        finally:
            self.release()

    @property
    def held(self) -> bool:
        """False once it is released, and whenever the coordinator may have given it to another."""
        request = self._request
        if request.released or request.error or not request.confirmed or self._keeper.pid != os.getpid():
            return False
        if self._companion and not self._companion.held:
            return False
        return _seconds_since(request.confirmed) < _TRUSTED * request.lease

    def release(self) -> None:
        """Gives the lock back, once the thread's batches have their answers. Doing so again does nothing."""
        if not self._request.released and self._keeper.pid == os.getpid():
            try:
                settle_batches()
            finally:
                if self._companion:
                    self._companion._keeper.release(self._companion._number, wait=True)
                self._keeper.release(self._number, wait=True)


def acquire(keeper: Keeper, names: LockNames, timeout: float | None, lease: float, **terms: object) -> Lock:
    group = [names] if isinstance(names, str) else names
    modes = dict(group) if isinstance(group, Mapping) else dict.fromkeys(group, "write")
    if not modes or not all(
        isinstance(name, str) and name and mode in ("read", "write") for name, mode in modes.items()
    ):
        message = f'Locks are a name, a list of names, or a dict of names to "read" or "write", not {names!r}'
        raise failure("INVALID_ARGUMENT", message)
    if not _LEASE_SECONDS[0] <= lease <= _LEASE_SECONDS[1]:
        raise failure(
            "INVALID_ARGUMENT", f"A lease is from {_LEASE_SECONDS[0]} to {_LEASE_SECONDS[1]:g} seconds"
        )
    if timeout is not None and not timeout >= 0:
        raise failure("INVALID_ARGUMENT", f"timeout is None or seconds from 0 up, not {timeout}")
    locks = [{"name": name, "mode": mode} for name, mode in modes.items()]
    return Lock(keeper, keeper.acquire(locks, timeout, lease, terms))


def lock(
    names: LockNames,
    *,
    coordinator: str | None = None,
    token: str | None = None,
    timeout: float | None = None,
    lease: float = DEFAULT_LEASE_SECONDS,
) -> Lock:
    """Waits for a named lock, or a group of them. Use the result in `with`.

    Args:
        names: A name, a list of names to take as one group, or a dict of names to "read" or "write".
        coordinator: A URL or "local"; by default `H5COORD_URL`.
        token: The coordinator's; by default `H5COORD_TOKEN`.
        timeout: Seconds to wait before `TimeoutError`; by default for ever. With 0, a busy lock is a `BlockingIOError`.
        lease: Seconds of this process's silence after which the lock is lost.
    """
    return acquire(keeper_at(service_route("Locks", coordinator, token)), names, timeout, lease)
