"""The files that a copy reads. The engine opens none of them: this process does, and answers its questions."""

import os
import stat
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import h5py

from ._errors import disk_errors, failure
from ._h5py import snapshot_behind
from ._link import Buffer, Message
from ._other_files import OtherKind, assert_may_leave, find_other, resolve_here
from ._snapshot import Snapshot

if TYPE_CHECKING:
    from ._file import File


@dataclass
class LentFile:
    """The bytes of an HDF5 file, which stay as they are until it is closed."""

    path: str
    opened_as: str
    #: Takes an address and a length, and gives fewer bytes only at the end.
    read: Callable[[int, int], Buffer]
    cleanup: ExitStack = field(default_factory=ExitStack)
    may_leave: bool = True
    #: Present for a file of another host, where those that it names are too.
    remote: "File | None" = None


def _reader_of(snapshot: Snapshot) -> Callable[[int, int], Buffer]:
    def read(address: int, length: int) -> Buffer:
        into = memoryview(bytearray(max(0, min(length, snapshot.size - address))))
        snapshot.read(address, into)
        return into

    return read


def lend_h5coord(file: "File") -> LentFile:
    snapshot = file._session.snapshot()
    lent = LentFile(file.filename, file._opened_as, _reader_of(snapshot), may_leave=file._external_links)
    lent.remote = file if file._session.channel.is_remote else None
    lent.cleanup.callback(snapshot.end)
    return lent


def lend_h5py(file: h5py.File) -> LentFile:
    """A file that h5py does not read straight from the disk is held in memory once more."""
    if snapshot := snapshot_behind(file):
        return LentFile(snapshot.path, snapshot.path, _reader_of(snapshot))
    file.flush()
    path = os.path.realpath(file.filename)
    if file.driver == "sec2":
        descriptor = file.id.get_vfd_handle()

        def read(address: int, length: int) -> Buffer:
            with disk_errors(path):
                return os.pread(descriptor, length, address)
    else:
        image = memoryview(file.id.get_file_image())

        def read(address: int, length: int) -> Buffer:
            return image[address : address + length]

    return LentFile(path, os.path.abspath(file.filename), read)


def lend_path(path: str, beside: "File", *, is_remote: bool = False) -> LentFile:
    """A file at rest is read here alone, since the coordinator of `beside` may not see it."""
    with ExitStack() as opened:
        try:
            is_live = is_remote or os.path.exists(f"{os.path.realpath(path)}.coord")
            stock = None if is_live else opened.enter_context(h5py.File(path, "r"))
        except (FileNotFoundError, PermissionError, IsADirectoryError):
            raise
        except OSError:
            # It is striped, or has just got a writer. If it is unreadable, the coordinator says why.
            stock = None
        lent = lend_h5py(stock) if stock else lend_h5coord(opened.enter_context(beside._open_other(path)))
        # The snapshot ends before its file is closed.
        opened.push(lent.cleanup)
        lent.cleanup = opened.pop_all()
    return lent


class ForeignOwner(Exception):
    """The questions may be another user's, and their answers could show more than the copy is to hold."""


def _may_have_foreign_owner(file: "File") -> bool:
    if not file._session.channel.route.certificate:
        return False
    with disk_errors(file.filename):
        found = os.stat(file.filename)
    # The group's bits also bound what an access control list gives.
    return found.st_uid != os.geteuid() or bool(found.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


class Lender:
    """The source of one copy is file 0. Those that its links and virtual datasets lead to follow."""

    def __init__(
        self, source: LentFile, destination: "File", *, opens_others: bool, is_partial: bool
    ) -> None:
        self._files = {0: source}
        self._last_number = 0
        self._destination = destination
        self._opens_others = opens_others
        self._shows_more = opens_others or is_partial

    def answer(self, questions: list[Message]) -> tuple[list[object], list[Buffer]]:
        if self._shows_more and _may_have_foreign_owner(self._destination):
            raise ForeignOwner
        answers: list[object] = []
        parts: list[Buffer] = []
        for question in questions:
            if question["ask"] == "read":
                parts.append(self._files[question["file"]].read(int(question["address"]), question["length"]))
                answers.append(len(parts[-1]))
            elif question["ask"] == "find":
                answers.append(self._find(self._files[question["file"]], question["name"], question["kind"]))
            elif question["ask"] == "open":
                answers.append(self._open(question["path"]))
            else:
                self._files.pop(question["file"]).cleanup.close()
                answers.append(None)
        return answers, parts

    def close(self) -> None:
        with ExitStack() as all_of_them:
            for file in self._files.values():
                all_of_them.push(file.cleanup)

    def _open(self, path: str) -> int:
        source = self._files[0]
        assert_may_leave(source.may_leave, source.path, path)
        if not self._opens_others:
            raise failure("PROTOCOL", f"The coordinator asks for {path}, and this copy needs no other file")
        self._last_number += 1
        self._files[self._last_number] = lend_path(
            path, source.remote or self._destination, is_remote=source.remote is not None
        )
        return self._last_number

    def _find(self, holder: LentFile, name: str, kind: OtherKind) -> Message | None:
        resolve = holder.remote._session.channel.resolve if holder.remote else resolve_here
        place = find_other(holder.path, holder.opened_as, name, kind, resolve)
        if place is None:
            return None
        return {"folder": place.folder, "name": place.name, "realPath": place.real_path}
