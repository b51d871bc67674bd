"""The TLS connection to a file's owner, at whichever of its addresses it first proves itself."""

import errno
import os
import select
import socket
import ssl
import time
from collections.abc import Sequence
from urllib.parse import urlsplit

#: The head start of each address over the next. Most that lead nowhere are silent, so none is waited for.
_STAGGER_SECONDS = 0.1


class _Try:
    """One address. It never blocks."""

    def __init__(self, url: str, context: ssl.SSLContext) -> None:
        self.url = url
        self.waits_for = select.POLLOUT
        self._context = context
        parts = urlsplit(url)
        self.socket = socket.socket(socket.AF_INET6 if "[" in url else socket.AF_INET)
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if (code := self.socket.connect_ex((parts.hostname, parts.port))) not in (0, errno.EINPROGRESS):
            self.socket.close()
            raise OSError(code, os.strerror(code))

    def advance(self) -> bool:
        """Gives whether the handshake is done."""
        if not isinstance(self.socket, ssl.SSLSocket):
            if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
            self.socket = self._context.wrap_socket(self.socket, do_handshake_on_connect=False)
        try:
            self.socket.do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as want:
            self.waits_for = select.POLLIN if isinstance(want, ssl.SSLWantReadError) else select.POLLOUT
            return False
        return True


def _cause(url: str, error: OSError) -> str:
    is_stranger = type(error) in (ssl.SSLCertVerificationError, ssl.SSLError)
    return f"another program answers at {url}" if is_stranger else f"{url}: {error.strerror or error}"


def connect_to_any(urls: Sequence[str], certificate: str, seconds: float) -> socket.socket:
    """Accepts that one certificate, under any name. Raises an `OSError` that has what each address did."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=certificate)
    untried, causes = list(urls), []
    tries: list[_Try] = []
    next_at = deadline = time.monotonic()
    try:
        while untried or (tries and time.monotonic() < deadline):
            if untried and (not tries or time.monotonic() >= next_at):
                url = untried.pop(0)
                next_at, deadline = time.monotonic() + _STAGGER_SECONDS, time.monotonic() + seconds
                try:
                    tries.append(_Try(url, context))
                except OSError as error:
                    causes.append(_cause(url, error))
                continue
            poll = select.poll()
            for each in tries:
                poll.register(each.socket, each.waits_for)
            ready = dict(poll.poll(max(0.0, (next_at if untried else deadline) - time.monotonic()) * 1000))
            for each in [each for each in tries if each.socket.fileno() in ready]:
                try:
                    if each.advance():
                        tries.remove(each)
                        return each.socket
                except OSError as error:
                    causes.append(_cause(each.url, error))
                    tries.remove(each)
                    each.socket.close()
        raise OSError(
            "; ".join([*causes, *(f"no answer from {each.url} in {seconds:g} s" for each in tries)])
        )
    finally:
        for each in tries:
            each.socket.close()
