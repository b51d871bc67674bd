"""One WebSocket connection. It uses no thread, so a process that holds one can fork."""

import os
import select
import socket
import ssl
import struct
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import msgpack
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from ._errors import failure

Message = dict[str, Any]
Buffer = bytes | memoryview

UNIX_SCHEME = "ws+unix:"
BEAT_SECONDS = 1.0
#: After this many beats with no byte moving, the coordinator counts as gone.
PATIENCE_BEATS = 10
_HEADER_BYTES = 1 << 20
_FRAME_BYTES = 64 << 20
_LENGTH = struct.Struct("<I")


class Lost(Exception):
    """The connection could not be made, or has ended."""


class Untrusted(Lost):
    """Something answers at the address, and fails the TLS handshake. Waiting will not change that."""


def _open_socket(url: str) -> socket.socket:
    patience = BEAT_SECONDS * PATIENCE_BEATS
    if url.startswith(UNIX_SCHEME):
        local = socket.socket(socket.AF_UNIX)
        try:
            local.settimeout(patience)
            local.connect(unquote(url.removeprefix(UNIX_SCHEME)))
        except BaseException:
            local.close()
            raise
        return local
    uri = parse_uri(url)
    plain = socket.create_connection((uri.host, uri.port), patience)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not uri.secure:
        return plain
    with plain:
        ca = os.environ.get("H5COORD_CA") or None
        try:
            context = ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise Untrusted(f"cannot read the certificate that H5COORD_CA names, {ca}: {error}") from None
        return context.wrap_socket(plain, server_hostname=uri.host)


def _frame_head(size: int) -> bytes:
    """That of a whole binary WebSocket message. With a masking key of zeros, neither end spends time on masking."""
    if size < 126:
        return struct.pack("!BB4x", 0x82, 0x80 | size)
    if size < 1 << 16:
        return struct.pack("!BBH4x", 0x82, 0x80 | 126, size)
    return struct.pack("!BBQ4x", 0x82, 0x80 | 127, size)


def _decode(frame: memoryview) -> list[Message]:
    at = _LENGTH.size + _LENGTH.unpack_from(frame)[0]
    messages: list[Message] = msgpack.unpackb(frame[_LENGTH.size : at])
    for message in messages:
        if (count := message.get("bytes")) is not None:
            message["bytes"] = frame[at : at + count]
            at += count
    return messages


class Link:
    def __init__(self, url: str, connected: socket.socket | None = None) -> None:
        try:
            self._socket = connected or _open_socket(url)
        except OSError as error:
            # The other TLS errors are those of a connection that was cut, as by a server that stops.
            untrusted = type(error) in (ssl.SSLCertVerificationError, ssl.SSLError)
            raise (Untrusted if untrusted else Lost)(f"{url}: {error}") from None
        self._socket.settimeout(BEAT_SECONDS)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        uri = parse_uri("ws://localhost" if url.startswith(UNIX_SCHEME) else url)
        self._protocol = ClientProtocol(uri, max_size=_FRAME_BYTES)
        self._last_id = 0
        self._silent_beats = 0
        #: For each id that was asked with, the answer once it has come.
        self._answers: dict[int, Message | None] = {}
        #: Why the coordinator let go of the file during a request, if that was a failure.
        self.fault: Message | None = None
        try:
            self._protocol.send_request(self._protocol.connect())
            self._flush()
            while self._protocol.state is State.CONNECTING:
                self.receive()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Sends nothing, so a forked child can drop its copy."""
        self._socket.close()

    def readable(self, seconds: float) -> bool:
        return bool(self._poll.poll(seconds * 1000))

    def is_silent(self) -> bool:
        """Whether it is open, and nothing has come. Unlike `readable`, it is for any thread."""
        poll, descriptor = select.poll(), self._socket.fileno()
        if descriptor >= 0:
            poll.register(descriptor, select.POLLIN)
        return descriptor >= 0 and not poll.poll(0)

    def frame(self, message: Message, bulk: Sequence[Buffer] | None = None) -> bytes:
        """Gives the message its `id`, which the answer will have too."""
        self._last_id = message["id"] = self._last_id + 1
        if bulk is not None:
            message["bytes"] = sum(map(len, bulk))
        header = msgpack.packb([message])
        frame = b"".join((_LENGTH.pack(len(header)), header, *(bulk or ())))
        if len(header) > _HEADER_BYTES or len(frame) > _FRAME_BYTES:
            limits = f"{_HEADER_BYTES} bytes of names and {_FRAME_BYTES} in all"
            raise failure("LIMIT_EXCEEDED", f"One message may have {limits}. Write in smaller pieces.")
        return frame

    def send(self, message: Message) -> int:
        """Gives the id. The answer is only to be had from `receive`."""
        self._transmit(self.frame(message))
        return self._last_id

    def ask(self, id_: int, frame: bytes) -> None:
        """Sends a frame whose answer is kept for `answer`."""
        self._answers[id_] = None
        self._transmit(frame)

    def receive(self) -> list[Message]:
        """Waits for one beat at most."""
        try:
            # More than a TLS record, so that nothing stays behind where `readable` cannot see it.
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            self._count_silence()
            return []
        except OSError as error:
            raise Lost(str(error)) from None
        self._silent_beats = 0
        protocol = self._protocol
        protocol.receive_data(data)
        messages = []
        for event in protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.BINARY:
                messages += _decode(memoryview(event.data))
        if not messages and (not data or protocol.handshake_exc or protocol.state > State.OPEN):
            raise Lost(str(protocol.handshake_exc or "the coordinator closed the connection"))
        return messages

    def collect(self) -> None:
        """Takes in what has come, without waiting."""
        while self.readable(0):
            self._keep(self.receive())

    def has_answer(self, id_: int) -> bool:
        return self._answers.get(id_) is not None

    def answer(self, id_: int) -> Message:
        """It may be an error. Pings meanwhile, to tell a slow call from a dead peer."""
        pinged = time.monotonic()
        while (answer := self._answers[id_]) is None:
            if time.monotonic() - pinged >= BEAT_SECONDS:
                pinged = time.monotonic()
                self.send({"type": "ping"})
            self._keep(self.receive())
        del self._answers[id_]
        return answer

    def request(self, message: Message, bulk: Sequence[Buffer] | None = None) -> Message:
        frame = self.frame(message, bulk)
        self.ask(message["id"], frame)
        return self.answer(message["id"])

    def _keep(self, messages: list[Message]) -> None:
        for message in messages:
            if message["type"] == "detached":
                self.fault = message.get("error")
            elif message.get("id") in self._answers:
                self._answers[message["id"]] = message

    def _transmit(self, frame: bytes) -> None:
        if self._protocol.state is not State.OPEN:
            raise Lost("the coordinator closed the connection")
        self._flush()
        head = _frame_head(len(frame))
        for data in (head + frame,) if len(frame) < 1 << 16 else (head, frame):
            self._send_all(data)

    def _count_silence(self) -> None:
        self._silent_beats += 1
        if self._silent_beats > PATIENCE_BEATS:
            raise Lost(f"no answer for {PATIENCE_BEATS * BEAT_SECONDS:g} seconds")

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            self._send_all(data)

    def _send_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                sent = self._socket.send(rest)
            except TimeoutError:
                self._count_silence()
                continue
            except OSError as error:
                raise Lost(str(error)) from None
            if rest := rest[sent:]:
                self._silent_beats = 0
