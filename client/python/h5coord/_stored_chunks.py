"""Chunks as the file holds them, past the filters."""

from ._filters import StoredChunk
from ._layout import DIRECT_ABOVE
from ._link import Buffer, Message
from ._places import Place
from ._selection import Shape
from ._session import Session


def read_chunk(session: Session, place: Place, offset: Shape) -> StoredChunk | None:
    """None for one that was never written."""

    def ask(start: int) -> Message:
        return session.view("readChunk", place, {"offset": offset, "start": start})

    def read_in_parts() -> StoredChunk | None:
        answer = ask(0)
        if "bytes" not in answer:
            return None
        data = bytearray(answer["bytes"])
        while len(data) < answer["size"]:
            data += ask(len(data))["bytes"]
        return StoredChunk(answer["filterMask"], memoryview(data))

    answer = ask(0)
    if "bytes" not in answer:
        return None
    if len(answer["bytes"]) == answer["size"]:
        return StoredChunk(answer["filterMask"], answer["bytes"])
    return session.transaction(read_in_parts, writes=False)


def write_chunk(session: Session, place: Place, offset: Shape, chunk: StoredChunk) -> None:
    def write() -> None:
        bulk: list[Buffer] | None = [chunk.data]
        piece: tuple[int, int] | int = len(chunk.data)
        if len(chunk.data) > DIRECT_ABOVE and (disk := session.disk):
            bulk, piece = None, disk.stage(chunk.data, session.reserve)
            disk.sync()
        args = {"offset": offset, "filterMask": chunk.filter_mask}
        session.change("writeChunk", place, args, bulk, None, [piece])

    session.assert_writable()
    session.run(write)
