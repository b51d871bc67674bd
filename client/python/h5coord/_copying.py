"""`Group.copy`, from any kind of source. The engine makes every copy, and this process lends it other files."""

import contextlib
import os
import posixpath
import tempfile
import warnings
from typing import TYPE_CHECKING, TypeAlias

import h5py

from ._attributes import text_of
from ._channel import Again
from ._errors import Raises, failure
from ._lending import ForeignOwner, Lender, LentFile, lend_h5coord, lend_h5py, lend_path
from ._link import Message
from ._object import Object
from ._session import Session

if TYPE_CHECKING:
    from ._group import Group

_Source: TypeAlias = Object | h5py.HLObject | str
_RAISES: Raises = {"NOT_FOUND": RuntimeError, "EXISTS": RuntimeError, "READ_ONLY": RuntimeError}


def _find_source(group: "Group", source: object) -> tuple[_Source, str | None]:
    """An object, or the path of a file, and the name that its copy has by default."""
    if isinstance(source, Object | h5py.HLObject):
        if not source:
            raise failure("CLOSED", "The source of the copy belongs to a file that has been closed")
        return source, source.name and posixpath.basename(source.name)
    if not isinstance(source, str | bytes | os.PathLike):
        raise failure(
            "TYPE_MISMATCH", f"copy takes an object, the path of one or that of a file, not {source!r}"
        )
    path = os.fsdecode(source)
    if not isinstance(source, os.PathLike):
        if (found := group._find(path)) is not None:
            return found, posixpath.basename(group._path_to(path))
        if not os.path.isfile(path):
            where = f"{group._path_to(path)} in {group.file.filename}"
            raise failure("NOT_FOUND", f"There is nothing at {where}, and no such file", _RAISES)
    return path, os.path.splitext(os.path.basename(path))[0]


def _lend(source: _Source, into: "Group") -> tuple[LentFile, int | None, str]:
    """Also gives the object's address, or None for the root group, and its path."""
    if isinstance(source, str):
        return lend_path(source, into.file), None, "/"
    if not isinstance(source, Object):
        return lend_h5py(source.file), h5py.h5o.get_info(source.id).addr, source.name or "(anonymous)"
    lent = lend_h5coord(source.file)
    try:
        # An object that is still there after the snapshot was taken is in it.
        found = source._session.view("get", source._place, {"path": "."}, _RAISES)["object"]
    except BaseException:
        lent.cleanup.close()
        raise
    return lent, int(found["address"]), source._path


def _serve(session: Session, lender: Lender, answer: Message) -> Message:
    """Answers the engine's questions until it has a result."""
    while "questions" in answer:
        try:
            answers, parts = lender.answer(answer["questions"])
        except Exception:
            with contextlib.suppress(Exception):
                session.ask({"type": "hdf5.supply", "answers": None})
            raise
        except BaseException:
            session.channel.drop()
            raise
        answer = session.ask({"type": "hdf5.supply", "answers": answers}, parts, _RAISES)
    return answer


def _import(into: "Group", lender: Lender, args: Message) -> list[str]:
    """Gives the warnings. Outside a transaction the copy is built first, so that only its link can conflict."""
    session = into._session

    def send(*, is_built: bool) -> Message:
        message = session.message("import", into._place, {**args, "isBuilt": is_built})
        return _serve(session, lender, session.ask(message, None, _RAISES))

    def run() -> Message:
        session.settle(changes=True)
        if session.attempt:
            return send(is_built=False)
        link = session.connected()
        try:
            send(is_built=False)
            return session.transaction(lambda: send(is_built=True), writes=True)
        finally:
            # The end of the connection has the same effect.
            if session.channel.link is link:
                with contextlib.suppress(Again):
                    session.channel.request({"type": "hdf5.endImport"})

    notes: list[str] = session.run(run)["warnings"]
    return notes


def _opens_others(args: Message) -> bool:
    return bool(args["options"]["materialize"] or args["options"]["expandExternal"])


def _copy_lent(source: _Source, into: "Group", args: Message, *, is_extract: bool = False) -> list[str]:
    lent, address, path = _lend(source, into)
    leaves_out = path != "/" or args["options"]["shallow"] or args["options"]["withoutAttrs"]
    lender = Lender(
        lent, into.file, opens_others=_opens_others(args), is_partial=leaves_out and not is_extract
    )
    with contextlib.closing(lender):
        return _import(into, lender, {**args, "file": lent.path, "address": address, "path": path})


def _copy_extract(source: _Source, into: "Group", args: Message) -> list[str]:
    """This user's own coordinator first puts the copy into a private file, which is all that the owner gets to see."""
    # The same path keeps what soft links and references within the source mean.
    path = "/" if isinstance(source, str) else source.name or ""
    path = path if path.startswith("/") else "/anonymous"
    as_it_is = {choice: is_on and choice == "expandRefs" for choice, is_on in args["options"].items()}
    with (
        tempfile.TemporaryDirectory(prefix="h5coord-copy-") as folder,
        type(into.file)(
            os.path.join(folder, "extract.h5"), "x", coordinator="local", durability="process"
        ) as extract,
    ):
        notes = _copy_lent(source, extract, {**args, "to": path})
        return notes + _copy_lent(extract[path], into, {**args, "options": as_it_is}, is_extract=True)


def copy(group: "Group", given: object, into: "Group", path: str | None, choices: dict[str, bool]) -> None:
    """A path that is `given` starts at `group`. Without `path`, the copy is named as its source is."""
    session = into._session
    session.assert_writable(_RAISES)
    source, name = _find_source(group, given)
    if path is None and not name:
        raise failure("INVALID_ARGUMENT", "The source has no name of its own, so its copy needs one")
    args: Message = {"to": name if path is None else text_of(path), "options": choices}
    if isinstance(source, Object) and source.file.filename == into.file.filename and not _opens_others(args):
        args.update({"from": ".", "start": source._session.name(source._place)})
        session.change("copy", into._place, args, None, _RAISES)
        return
    try:
        notes = _copy_lent(source, into, args)
    except ForeignOwner:
        notes = _copy_extract(source, into, args)
    for note in notes:
        warnings.warn(note, RuntimeWarning, stacklevel=3)
