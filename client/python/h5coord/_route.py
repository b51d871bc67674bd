"""Finding a coordinator, starting the local one, and the handshake."""

import json
import logging
import os
import random
import secrets
import shutil
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from h5coord_runtime import command_line

from ._description import describe_process
from ._errors import failure
from ._guest_socket import connect_to_any
from ._link import UNIX_SCHEME, Link, Lost, Message, Untrusted

PROTOCOL_VERSION = 1
#: How long a coordinator is waited for.
RECONNECT_SECONDS = 60.0
#: After this long, the user is told why a first connection takes its time.
_NOTICE_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 0.4
_CERTIFICATE_ADVICE = (
    "The URL must have a name that its certificate has, and H5COORD_CA must name that certificate or its "
    "issuer. A coordinator with no certificate is at ws://."
)


def process_identity() -> Message:
    """What lets a coordinator on this host prove that the process is dead, and so reuse its space."""
    host, pid = socket.gethostname() or "localhost", os.getpid()
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        links = [f"/proc/self/ns/{kind}" for kind in ("pid", "time")]
        realm = " ".join([boot, *(os.readlink(link) for link in links if os.path.exists(link))])
        started = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
        if os.readlink("/proc/self") != str(pid):
            started = "unknown"
    except OSError:
        realm, started = f"{sys.platform} {host}", "unknown"
    return {"host": host, "realm": realm, "pid": pid, "started": started}


def local_home() -> str:
    return os.path.abspath(os.environ.get("H5COORD_HOME") or f"/tmp/h5coord-{os.geteuid()}")


def _command_line() -> list[str] | None:
    """The command that was installed with this package. Source that is run in place takes the one on the PATH."""
    if installed := command_line():
        return installed
    return [found] if (found := shutil.which("h5coord")) else None


def _run_command(*arguments: str, home: str | None = None, token: str | None = None) -> str:
    line = _command_line()
    if line is None:
        raise failure(
            "UNREACHABLE",
            'This h5coord is the source alone, with no coordinator. Run "pip install ." at the top of the clone, '
            'or set H5COORD_URL and H5COORD_TOKEN to those of a running "h5coord serve --root FOLDER".',
        )
    # The options may be meant for another Node, as in an editor's terminal.
    variables = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    if home:
        variables["H5COORD_HOME"] = home
    if token:
        variables["H5COORD_TOKEN"] = token
    try:
        done = subprocess.run(
            [*line, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, env=variables
        )
    except OSError as error:
        raise failure("UNREACHABLE", f"Cannot run {line[0]}, for the coordinator: {error.strerror}") from None
    if done.returncode != 0:
        raise failure("UNREACHABLE", done.stderr.strip() or f"{line[0]} ended with status {done.returncode}")
    return done.stdout.strip()


def _running_local_url(home: str) -> str | None:
    """Only for a folder that is plainly private. The command judges any other."""
    try:
        folder, parent = os.lstat(home), os.stat(os.path.dirname(home))
    except OSError:
        return None
    replaceable = parent.st_mode & stat.S_IWOTH and not parent.st_mode & stat.S_ISVTX
    if folder.st_uid != os.geteuid() or folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or replaceable:
        return None
    return UNIX_SCHEME + quote(os.path.join(home, "socket"))


def _local_link(home: str) -> Link:
    if url := _running_local_url(home):
        try:
            return Link(url)
        except Lost:
            pass
    return Link(_run_command("local", home=home))


def _checked(url: str) -> str:
    try:
        if not url.startswith(UNIX_SCHEME):
            parse_uri(url)
    except (InvalidURI, ValueError):
        message = f'{url!r} is no coordinator URL. Write ws://host:port, wss://host:port or "local".'
        raise failure("INVALID_ARGUMENT", message) from None
    return url


@dataclass(frozen=True)
class Route:
    #: Empty for the local coordinator.
    urls: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    #: The folder of a local coordinator, unless it is the main one in `H5COORD_HOME`.
    home: str | None = None
    #: From an invitation, whose URLs are the addresses of one owner: the only certificate to accept.
    certificate: str | None = field(default=None, repr=False)
    dial_seconds: float = 0

    @staticmethod
    def local(home: str) -> "Route":
        return Route(home=None if home == local_home() else home)

    @staticmethod
    def configured(url: str | None, token: str | None) -> "Route | None":
        url = (os.environ.get("H5COORD_URL", "") if url is None else url).strip()
        if url in ("", "local"):
            return Route() if url else None
        token = (token or os.environ.get("H5COORD_TOKEN", "")).strip()
        urls = tuple(_checked(part.strip()) for part in url.strip(",").split(","))
        if not token and _command_line():
            return Route._of(json.loads(_run_command("endpoint", "--url", url)))
        return Route(urls, token or None)

    @staticmethod
    def to_owner(path: str, token: str | None) -> "tuple[Route, bool]":
        """Also tells whether it leads to the owner. If that is gone, it leads to the coordinator that is next."""
        # Others may have written the record, so the command decides whether the token goes where that says.
        endpoint = json.loads(_run_command("endpoint", path, token=token))
        return Route._of(endpoint), endpoint.get("isOwner", False)

    @staticmethod
    def _of(endpoint: Message) -> "Route":
        if "home" in endpoint:
            return Route.local(endpoint["home"])
        return Route(tuple(endpoint["urls"]), endpoint.get("token"))


def service_route(what: str, coordinator: str | None, token: str | None) -> Route:
    """There is no default, since locks and ids must not silently hold on one host only."""
    route = Route.configured(coordinator, token)
    if route is None:
        advice = 'set H5COORD_URL, or pass coordinator="local" for this host alone'
        raise failure("INVALID_ARGUMENT", f"{what} need a coordinator: {advice}")
    return route


class Dialer:
    """The connections of one session, one after the other."""

    def __init__(self) -> None:
        #: That of the local coordinator which answered last.
        self.build: str | None = None
        self._session = secrets.token_hex(16)
        self._attempt = 0
        self._next_url = 0
        self._was_connected = False

    def connect(self, route: Route, on_failure: Callable[[Exception], None] | None = None) -> Link:
        """`on_failure` hears of each round in which no `serve` answered, and may raise to end the wait.

        An invitation is tried once, since the file's folder may name another owner by now. That raises `Lost`.
        """
        if route.certificate:
            link, answer = self._greet(route)
            if answer["type"] == "ok":
                return link
            link.close()
            if answer["code"] in ("NOT_ACTIVE", "CONNECTION_LOST", "UNAUTHORIZED"):
                raise Lost(answer["message"])
            raise failure(answer["code"], answer["message"])
        began = time.monotonic()
        notice_due = bool(route.urls) and not self._was_connected
        pause = 0.01
        while True:
            causes = []
            advice = 'Start it with "h5coord serve", on the state that it had.' if route.urls else ""
            expected = self._was_connected
            for _ in route.urls or ("local",):
                try:
                    link, answer = self._greet(route)
                except Lost as lost:
                    causes.append(str(lost))
                    expected |= not isinstance(lost, Untrusted)
                    advice = _CERTIFICATE_ADVICE if isinstance(lost, Untrusted) else advice
                    continue
                if answer["type"] == "ok":
                    self._was_connected, self.build = True, answer.get("build")
                    return link
                link.close()
                if answer["code"] not in ("NOT_ACTIVE", "CONNECTION_LOST"):
                    raise failure(answer["code"], answer["message"])
                causes.append(answer["message"])
                expected = True
            cause, waited = "; ".join(causes), time.monotonic() - began
            error = failure("UNREACHABLE", f"No coordinator answers ({cause}). {advice}".strip())
            if not expected or waited > RECONNECT_SECONDS:
                raise error
            if on_failure and route.urls:
                on_failure(error)
            if notice_due and waited > _NOTICE_SECONDS:
                notice_due = False
                # Not `warnings`, whose filters could turn the notice into a failure.
                logging.getLogger("h5coord").warning(
                    "Waiting up to %g s for the h5coord coordinator (%s)", RECONNECT_SECONDS, cause
                )
            # Not the global generator, whose sequence belongs to the application.
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def _dial(self, route: Route) -> Link:
        if route.certificate:
            try:
                connected = connect_to_any(route.urls, route.certificate, route.dial_seconds)
            except OSError as error:
                raise Lost(str(error)) from None
            return Link(route.urls[0], connected)
        self._next_url += 1
        if route.urls:
            return Link(route.urls[(self._next_url - 1) % len(route.urls)])
        return _local_link(route.home or local_home())

    def _greet(self, route: Route) -> tuple[Link, Message]:
        link = self._dial(route)
        self._attempt += 1
        process = process_identity()
        hello = {
            "type": "hello",
            "protocol": PROTOCOL_VERSION,
            "name": f"{process['host']}:{process['pid']} (Python)",
            "session": self._session,
            "attempt": self._attempt,
            "process": process,
            "description": describe_process(),
        }
        if route.token:
            hello["token"] = route.token
        try:
            return link, link.request(hello)
        except BaseException:
            link.close()
            raise
