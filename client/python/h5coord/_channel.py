"""A session's connection, on which it has the file open, and its own way to the disk. Both are made anew when lost."""

import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ._attendance import Attendance
from ._concentrator import Concentrators, Relay, resolve_remote
from ._disk import Disk, cache_of, is_coherent
from ._errors import Again as Again
from ._errors import Raises, failure
from ._link import Buffer, Link, Lost, Message
from ._origin import Search
from ._other_files import resolve_here
from ._route import RECONNECT_SECONDS, Dialer, Route
from ._signals import defers_signals
from ._visit import Visit

_OPEN_RAISES: Raises = {"NOT_FOUND": FileNotFoundError, "EXISTS": FileExistsError}
#: The request was not carried out, or its outcome is to be had from opening the file again.
_PASSING = ("NOT_ACTIVE", "CONNECTION_LOST", "OUTCOME_UNKNOWN")
#: Coordinators that may end under one call before it is no longer sent, since it may be what ends them.
_COORDINATORS_PER_CALL = 5

#: An inode, and when it was made, since its number is soon used again. The latter is empty if it is unknown.
FileIdentity = tuple[str, str]


@dataclass(frozen=True)
class Settings:
    """All that another process needs to open the same file."""

    path: str
    mode: str
    route: Route | None
    token: str | None
    durability: str | None


def is_interruption(answer: Message) -> bool:
    return answer["type"] == "error" and answer["code"] in (*_PASSING, "OWNED_ELSEWHERE")


class Channel:
    """It does not refer to its session, so that it can be closed after that is collected."""

    def __init__(self, settings: Settings, route: Route, mode: str, *, coherent_only: bool = False) -> None:
        """With `coherent_only`, it has no disk where the host's cache would have to be gone round."""
        self.member = secrets.token_hex(16)
        self.route = route
        self.link: Link | None = None
        self.disk: Disk | None = None
        #: Whether its path is one of the coordinator's host.
        self.is_remote = False
        self.life: str | None = None
        #: Grows whenever the coordinator has forgotten the member, with its receipts and its reserved space.
        self.membership = 0
        self.file: FileIdentity = ("", "")
        #: The coordinators that have ended under the call, or under a batch since its last answer.
        self.ended: set[str] = set()
        #: Whether it fails as a writer does, where a reader who has no invitation would make do with the last dump.
        self.insists = settings.mode != "r"
        self.attendance = Attendance(settings.path)
        self._coordinator = ""
        #: The epoch that it was last joined to. An owner that runs is replaced only for one who has lost it.
        self._run: str | None = None
        #: The open period in which it was last a guest. The last dump of that may be older than what it has seen.
        self._joined_life: str | None = None
        self._settings = settings
        self._mode = mode
        self._dialer = Dialer()
        self._concentrators = Concentrators()
        self._coherent_only = coherent_only
        self._knows_birth = False
        #: Kept here too, since a later open period knows nothing of it.
        self._eviction: str | None = None

    def connected(self) -> Link:
        """Raises `Again` for an idle connection that has ended, before a commit is sent into it."""
        if link := self.link:
            try:
                link.collect()
                if link.fault and link.fault["code"] == "EVICTED":
                    raise Lost
            except BaseException as error:
                self.drop()
                raise Again if isinstance(error, Lost) else error from None
            return link
        if self._eviction:
            raise failure("EVICTED", self._eviction)
        return self._open()

    def request(self, message: Message, bulk: Sequence[Buffer] | None = None) -> Message:
        """One that commits nothing. Gives the answer, which may be an error."""
        link = self.connected()
        message["member"] = self.member
        frame = link.frame(message, bulk)
        try:
            link.ask(message["id"], frame)
            answer = link.answer(message["id"])
            if is_interruption(answer):
                raise Lost(answer["message"])
        except Lost:
            self.drop()
            if link.fault:
                return {"type": "error", **link.fault}
            raise Again from None
        except BaseException:
            # It was interrupted, perhaps in the middle of a frame.
            self.drop()
            raise
        return answer

    def is_file(self, known: FileIdentity) -> bool:
        return known[0] == self.file[0] and (known[1] in ("", self.file[1]) or not self._knows_birth)

    def resolve(self, path: str) -> str | None:
        """Looks for another file on the host that has this one."""
        return resolve_remote(self.route, path) if self.is_remote else resolve_here(path)

    def keeps_ending(self) -> str:
        """Why the call under way is not sent again, if it is not."""
        if len(self.ended) < _COORDINATORS_PER_CALL:
            return ""
        what = f"The coordinator of {self._settings.path} keeps ending during one call"
        return f"{what}, which has not happened. Its log may say why."

    def drop(self) -> None:
        link, disk, self.link, self.disk = self.link, self.disk, None, None
        if link:
            self.ended.add(self._coordinator)
            if link.fault and link.fault["code"] == "EVICTED":
                self._eviction = link.fault["message"]
        for resource in (link, disk):
            if resource:
                resource.close()

    @defers_signals
    def abandon(self, wait: bool) -> None:
        self.attendance.leave()
        if self.link:
            with contextlib.suppress(Lost):
                (self.link.request if wait else self.link.send)({"type": "close", "member": self.member})
        self.drop()

    def _open(self) -> Link:
        settings = self._settings
        deadline = time.monotonic() + RECONNECT_SECONDS
        writable = settings.mode != "r"
        search = Search(
            settings.path, settings.route, settings.token, Route() if self.route.certificate else self.route
        )
        visit = Visit(
            settings.path,
            insists=self.insists,
            has_joined=self.membership > 0,
            joined_life=self._joined_life,
            is_wanted=settings.route is None,
        )
        while True:
            link = visit.connect(self._dialer) or search.connect(self._dialer)
            request = {"type": "hdf5.open", "member": self.member, "path": settings.path, **visit.terms}
            try:
                if writable and not self.membership:
                    visit.assert_may_write()
                origin = search.origin(writes=writable)
                cache = cache_of(settings.path) if "view" in origin else "absent"
                terms = {"mode": self._mode, "durability": settings.durability, "cache": cache}
                if self._run:
                    terms["lostRun"] = self._run
                opened = link.request({**request, **terms, "origin": origin})
                if opened["type"] == "ok":
                    break
                _refused(opened, search, visit)
            except BaseException as error:
                link.close()
                if not isinstance(error, Lost):
                    raise
                if time.monotonic() > deadline:
                    raise failure("UNREACHABLE", f"{settings.path} cannot be opened: {error}") from None
                time.sleep(0.05)
        self.route, self.is_remote = visit.route or search.route, cache == "absent"
        self._joined_life = visit.joined_life
        if visit.route:
            # The owner may have the file at another path, and must not lead this process to another file.
            opened["path"] = settings.path
        self._mode = "r+" if writable else "r"
        # A later open period knows the member too, if the answer to its first open there was lost.
        if not opened.get("resumed") or opened.get("life") != self.life:
            self.membership += 1
        self.life, self._run = opened.get("life"), opened.get("run")
        if writable:
            self.attendance.enter(self.life)
        self.file, self._knows_birth = (opened["inode"], opened["birth"]), opened["knowsBirth"]
        self._coordinator = opened["coordinator"]
        self.ended.discard(self._coordinator)
        self.link, self.disk = link, self._disk_for(opened, writable)
        return link

    def _disk_for(self, opened: Message, writable: bool) -> Disk | None:
        if self._coherent_only and not is_coherent(opened):
            return None
        if opened["data"]["way"] == "direct":
            return Disk.open(opened, writable)
        file = {"path": opened["path"], "inode": opened["inode"]}
        opening = {"type": "io.open", **file, "member": self.member, "writes": writable}
        return Disk(Relay(self._concentrators, self.route, opening, opened.get("run"), self.drop), opened)


def _refused(answer: Message, search: Search, visit: Visit) -> None:
    """Raises `Lost` where another try may succeed."""
    if answer["code"] == "PROTOCOL" and "does not know" in answer["message"]:
        remedy = (
            "Upgrade it, and start it again"
            if search.route.urls
            else "Upgrade the programs that have the file open"
        )
        message = f"The coordinator is older than this h5coord package. {remedy}."
        raise failure("UNSUPPORTED", message)
    code = answer["code"]
    if code not in _PASSING and (
        visit.route or not (visit.goes_on(code, search.route) or search.goes_on(code))
    ):
        raise failure(answer["code"], answer["message"], _OPEN_RAISES)
    raise Lost(answer["message"])
