"""Finds the files that virtual datasets and external links name, by libhdf5's rules."""

import os
from collections.abc import Callable
from typing import Literal, NamedTuple

from ._errors import failure

OtherKind = Literal["source", "link"]
#: Gives the real path, or None where nothing is there.
Resolve = Callable[[str], str | None]

_ORIGIN = "${ORIGIN}"


class OtherPlace(NamedTuple):
    """Where a name has been found: as `name`, which may be its last part alone, from `folder`."""

    folder: str
    name: str
    real_path: str


def _folders(real_path: str, opened_as: str, kind: OtherKind) -> list[str]:
    if kind == "link":
        return [os.path.dirname(real_path)]
    origin = os.path.dirname(opened_as)
    prefixes = filter(None, os.environ.get("HDF5_VDS_PREFIX", "").split(":"))
    folders = [
        origin + prefix[len(_ORIGIN) :] if prefix.startswith(_ORIGIN) else prefix for prefix in prefixes
    ]
    return [*folders, origin, ".", os.path.dirname(real_path)]


def resolve_here(path: str) -> str | None:
    # Unlike `os.path.exists`, this does not take a folder that we may not enter for an empty one.
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return os.path.realpath(path)


def find_other(
    real_path: str, opened_as: str, name: str, kind: OtherKind, resolve: Resolve
) -> OtherPlace | None:
    """Of an absolute path that is out of date, the last name is looked for as a relative one is."""
    folders, last = _folders(real_path, opened_as, kind), os.path.basename(name)
    if os.path.isabs(name):
        places = [("/", name), *((folder, last) for folder in folders)]
    else:
        places = [(folder, name) for folder in folders] + ([(folders[0], last)] if kind == "link" else [])
    for folder, rest in places:
        if found := resolve(os.path.join(folder, rest)):
            return OtherPlace(resolve(folder) or folder, rest, found)
    return None


def assert_may_leave(may_leave: bool, path: str, name: str) -> None:
    if not may_leave:
        message = f"The path leads into {name}, and {path} was opened with external_links=False"
        raise failure("PERMISSION_DENIED", message)
