"""Reads and writes through concentrators, on connections of their own.

1. A write is durable once it is answered. Until then, no more bytes are under way than the concentrator last allowed.
2. When a connection ends, the call starts anew in other space, since what was not answered may yet be written.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from ._errors import Again, failure
from ._link import Buffer, Link, Lost, Message
from ._route import RECONNECT_SECONDS, Dialer, Route

_PIECE_BYTES = 1 << 20
_LEAST_WINDOW_BYTES = 256 << 10
#: After this long, an idle connection's window is the least one again.
_WINDOW_SECONDS = 1.0
#: Half the time after which a concentrator ends an unused handle on a subfile.
_REOPEN_SECONDS = 5.0


def _give_up(error: Exception) -> NoReturn:
    raise Lost(str(error))


def _checked(answer: Message) -> Message:
    if answer["type"] == "ok":
        return answer
    if answer["code"] in ("CONNECTION_LOST", "NOT_ACTIVE"):
        raise Lost(answer["message"])
    raise failure(answer["code"], answer["message"], {"NOT_FOUND": FileNotFoundError})


def resolve_remote(route: Route, path: str) -> str | None:
    """The real path on the coordinator's host. What lies outside its root is not there."""
    try:
        with contextlib.closing(Dialer().connect(route)) as link:
            answer = link.request({"type": "io.find", "path": os.path.abspath(path)})
        if answer.get("code") in ("NOT_FOUND", "PERMISSION_DENIED", "INVALID_ARGUMENT"):
            return None
        return str(answer["realPath"]) if "kind" in _checked(answer) else None
    except Lost as lost:
        raise failure("UNREACHABLE", f"Cannot look for {path}: {lost}") from None


class _Handle:
    """One file or subfile, open at one concentrator."""

    def __init__(self, link: Link, opening: Message) -> None:
        self._link = link
        self._opening = opening
        self._window = _LEAST_WINDOW_BYTES
        self._used_at = 0.0
        #: The id and the size of each request, and who gets its answer.
        self._pending: deque[tuple[int, int, Callable[[Message], None] | None]] = deque()
        self._pending_bytes = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def close(self) -> None:
        self._link.close()

    def open(self) -> Message:
        opened = _checked(self._link.request(dict(self._opening)))
        self._used_at = time.monotonic()
        return opened

    def room(self) -> int:
        """Waits until a piece may be sent, and gives its size. Two fit, so that one travels while one is written."""
        if not self._pending:
            idle_seconds = time.monotonic() - self._used_at
            if idle_seconds > _WINDOW_SECONDS:
                self._window = _LEAST_WINDOW_BYTES
            if idle_seconds > _REOPEN_SECONDS and "subfile" in self._opening:
                self.open()
        while self._pending_bytes + (size := min(_PIECE_BYTES, self._window // 2)) > self._window:
            self._take_answer()
        return size

    def send(
        self,
        message: Message,
        bulk: Sequence[Buffer] | None = None,
        then: Callable[[Message], None] | None = None,
    ) -> None:
        size = message["ranges"][0][1]
        frame = self._link.frame(message, bulk)
        self._pending.append((message["id"], size, then))
        self._pending_bytes += size
        self._link.ask(message["id"], frame)

    def settle(self) -> None:
        while self._pending:
            self._take_answer()

    def _take_answer(self) -> None:
        id_, size, then = self._pending.popleft()
        self._pending_bytes -= size
        answer = _checked(self._link.answer(id_))
        self._window, self._used_at = answer["window"], time.monotonic()
        if then:
            then(answer)


class Concentrators:
    """What outlasts one connection to the coordinator."""

    def __init__(self) -> None:
        #: A session's new connection ends its old one, and with it the writes that were on their way there.
        self._dialers: dict[str, Dialer] = {}
        self.failing_since: float | None = None

    def connect(self, place: Message, token: str | None) -> Link:
        return self._dialers.setdefault(place["subfile"], Dialer()).connect(Route((place["url"],), token))


class Relay:
    """The data file, through the concentrator of its coordinator, or through those of its subfiles."""

    def __init__(
        self,
        concentrators: Concentrators,
        route: Route,
        opening: Message,
        run: str | None,
        drop: Callable[[], None],
    ) -> None:
        """`drop` ends the connection to the coordinator, and with it the use of all that was reserved there."""
        self._concentrators = concentrators
        self._route = route
        self._opening = opening
        self._run = run
        self._drop = drop
        self._handles: list[_Handle] = []
        self._stripe_bytes = 0
        self._mutex = threading.Lock()
        self._is_closed = False
        self._has_given_up = False

    @property
    def is_writing(self) -> bool:
        """Whether a write that was not answered may still land."""
        return self._has_given_up or any(handle.is_busy for handle in self._handles)

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()

    def read(self, address: int, into: memoryview) -> int:
        count = len(into)

        def fill(done: int, size: int) -> Callable[[Message], None]:
            def take(answer: Message) -> None:
                nonlocal count
                into[done : done + size] = answer["bytes"]
                if answer["counts"][0] < size:
                    count = min(count, done + answer["counts"][0])

            return take

        with self._transferring():
            for handle, offset, done, size in self._pieces(address, len(into)):
                handle.send({"type": "io.read", "ranges": [[offset, size]]}, None, fill(done, size))
            self._settle()
        return count

    def write(self, address: int, data: memoryview) -> None:
        """It is done only after `sync`."""
        with self._transferring():
            for handle, offset, done, size in self._pieces(address, len(data)):
                message = {"type": "io.write", "run": self._run, "ranges": [[offset, size]]}
                handle.send(message, [data[done : done + size]])

    def sync(self) -> None:
        with self._transferring():
            self._settle()

    def _settle(self) -> None:
        for handle in self._handles:
            handle.settle()
        self._concentrators.failing_since = None

    @contextlib.contextmanager
    def _transferring(self) -> Iterator[None]:
        """Raises `Again` where the call is to start anew."""
        with self._mutex:
            if self._is_closed:
                raise Again
            try:
                if not self._handles:
                    self._connect()
                yield
            except BaseException as error:
                self._has_given_up = True
                self._disconnect()
                if isinstance(error, Lost):
                    self._start_anew(error)
                raise

    def _start_anew(self, cause: Lost) -> NoReturn:
        concentrators = self._concentrators
        since = concentrators.failing_since = concentrators.failing_since or time.monotonic()
        waited = time.monotonic() - since
        if waited > RECONNECT_SECONDS:
            concentrators.failing_since = None
            message = f"The connections to the concentrator of {self._opening['path']} keep ending: {cause}"
            raise failure("UNREACHABLE", message) from None
        self._drop()
        time.sleep(min(waited / 4, 1))
        raise Again from None

    def _disconnect(self) -> None:
        handles, self._handles = self._handles, []
        for handle in handles:
            handle.close()

    def _connect(self) -> None:
        # Another coordinator may own the file by now, so this one is not waited for.
        whole = _Handle(Dialer().connect(self._route, _give_up), self._opening)
        self._handles.append(whole)
        opened = whole.open()
        if "places" not in opened:
            return
        self._handles.pop().close()
        self._stripe_bytes = int(opened["stripes"]["size"])
        flag = "write" if self._opening["writes"] else "read"
        for place in opened["places"]:
            link = self._concentrators.connect(place, self._route.token)
            self._handles.append(
                _Handle(link, {"type": "io.openSubfile", "subfile": place["subfile"], "flag": flag})
            )
            self._handles[-1].open()

    def _pieces(self, address: int, length: int) -> Iterator[tuple[_Handle, int, int, int]]:
        """Gives a handle with room, an offset in its file, and the start and the size of the part that lies there."""
        done = 0
        while done < length:
            index, offset, size = 0, address + done, length - done
            if stripe_bytes := self._stripe_bytes:
                stripe, within = divmod(offset, stripe_bytes)
                row, index = divmod(stripe, len(self._handles))
                offset, size = row * stripe_bytes + within, min(size, stripe_bytes - within)
            size = min(size, self._handles[index].room())
            yield self._handles[index], offset, done, size
            done += size
