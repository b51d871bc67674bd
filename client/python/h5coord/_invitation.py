"""A guest's side of a file's folder: its owner's record, knocking, and the invitation. Others may have put anything there."""

import contextlib
import errno
import ipaddress
import json
import os
import re
import stat
import time
from dataclasses import dataclass
from typing import Any, Literal

from ._errors import failure
from ._link import Message

_VERSION = 1
_MAX_RECORD_BYTES = 1 << 20
_MAX_INVITATION_BYTES = 16 << 10
_MAX_ADDRESSES = 32
#: An owner looks ten times a second, and takes a moment to start listening.
_ANSWER_SECONDS = 0.5
_LOOK_EVERY_SECONDS = 0.02
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ELOOP, errno.ENOTDIR, errno.EISDIR)


@dataclass(frozen=True)
class Owner:
    """A local coordinator that answers knocks."""

    id: str
    network: str
    home: str
    host: str
    realm: str
    pid: int
    #: The id of the open period.
    life: str
    #: Whether its folder is another user's in a sticky one, where a stranger could have made it. A coordinator can tell.
    is_doubtful: bool


def folder_of(file: str) -> str:
    return file + ".coord"


def _refresh(path: str) -> None:
    """A network file system may remember for a minute which names a folder has and lacks."""
    folder = os.path.dirname(path)
    with contextlib.suppress(OSError):
        # NFS asks its server when a folder is opened.
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    with contextlib.suppress(OSError):
        # FUSE looks a name up anew when it is about to be made. No folder can be linked, so nothing is.
        os.link(folder, path)


def _exists(path: str) -> bool:
    _refresh(path)
    return os.path.lexists(path)


def is_owned(file: str) -> bool:
    """Whether its folder names a coordinator, which need not be running."""
    return _exists(folder_of(file)) and _exists(os.path.join(folder_of(file), "owner.json"))


def _read_json(path: str, max_bytes: int) -> Any:
    """None for what is missing, or is no small JSON file."""
    _refresh(path)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
            return json.loads(os.read(descriptor, max_bytes)) if is_file else None
        finally:
            os.close(descriptor)
    except PermissionError:
        raise
    except (OSError, ValueError, RecursionError):
        return None


def read_owner(file: str) -> Owner | None:
    """None for any other kind of owner, and for a record that is unfit, which a coordinator then reports."""
    folder = folder_of(file)
    try:
        if not is_owned(file):
            return None
        record = _read_json(os.path.join(folder, "owner.json"), _MAX_RECORD_BYTES)
        owner = record["owner"]
        guests, process = owner["guests"], owner["process"]
        # A copy of the folder, or a link to it, would lead to the original's owner.
        made, parent = os.lstat(folder), os.stat(os.path.dirname(folder))
        if record["version"] != 1 or record["folderInode"] != str(made.st_ino):
            return None
        if not re.fullmatch("[0-9a-f]{16}", guests["id"]) or not re.fullmatch("[0-9a-f]{32}", record["life"]):
            return None
        texts = (guests["id"], guests["network"], owner["home"], process["host"], process["realm"])
        id_, network, home, host, realm = map(str, texts)
        is_doubtful = bool(parent.st_mode & stat.S_ISVTX) and made.st_uid not in (0, os.geteuid())
        return Owner(id_, network, home, host, realm, int(process["pid"]), record["life"], is_doubtful)
    except (OSError, LookupError, TypeError, ValueError, OverflowError):
        return None


def _is_well_formed(found: Message) -> bool:
    try:
        addresses = found["addresses"]
        return (
            0 < len(addresses) <= _MAX_ADDRESSES
            and all(isinstance(each, str) and ipaddress.ip_address(each) for each in addresses)
            and isinstance(found["port"], int)
            and 0 < found["port"] < 1 << 16
            and found["reach"] in ("loopback", "network")
            and found["certificate"].startswith("-----BEGIN CERTIFICATE-----")
            and found["certificate"].isascii()
            and re.fullmatch("[0-9a-f]{64}", found["token"]) is not None
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        return False


def read_invitation(file: str, owner: Owner) -> Message:
    """The best one that this user may read, or the owner's `regrets`. One that is missing or damaged is empty."""
    for access in ("write", "read"):
        path = os.path.join(folder_of(file), f"invitation-{owner.id}-{access}")
        try:
            found = _read_json(path, _MAX_INVITATION_BYTES)
        except PermissionError:
            continue
        if not isinstance(found, dict) or not isinstance(version := found.get("version"), int):
            break
        if version > _VERSION:
            message = f"{path} has format {version}, from a newer release. Upgrade h5coord."
            raise failure("NEWER_FORMAT", message)
        if isinstance(found.get("regrets"), str):
            return {"regrets": found["regrets"]}
        return found if version == _VERSION and _is_well_formed(found) else {}
    return {}


def knock(file: str, owner: Owner, reach: str) -> Literal["answered", "unanswered", "forbidden"]:
    """Only an owner that is running answers. A knock that stays is answered later, or goes with the folder."""
    folder = folder_of(file)
    path = os.path.join(folder, f"knock-v{_VERSION}-{owner.id}-{reach}")
    _refresh(path)
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        if not os.access(folder, os.W_OK):
            return "forbidden"
    except OSError as error:
        return "forbidden" if error.errno in _FORBIDDEN else "unanswered"
    deadline = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < deadline:
        if not is_owned(file):
            # The last close may have missed the knock, and so have left the folder.
            with contextlib.suppress(OSError):
                os.unlink(path)
                os.rmdir(folder)
            break
        if not _exists(path):
            return "answered"
        time.sleep(_LOOK_EVERY_SECONDS)
    return "unanswered"
