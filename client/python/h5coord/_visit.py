"""The tries of one open at joining a local coordinator of another host, user or container.

A try at the owner alternates with one at this process's own coordinator, which takes the file over if the owner is
gone. So the process need not know which of the two is the case.
"""

import contextlib
import logging
import os
import time
from dataclasses import dataclass

from ._errors import failure
from ._invitation import Owner, folder_of, knock, read_invitation, read_owner
from ._link import Link, Lost, Message
from ._route import RECONNECT_SECONDS, Dialer, Route, local_home, process_identity

#: Short, since an owner that is gone is often silent. It doubles for one that is only busy.
_FIRST_DIAL_SECONDS = 1.0
_MAX_DIAL_SECONDS = 4.0
#: How long a folder may lag behind a `chmod`.
_SHORT_PATIENCE_SECONDS = 3.0
#: How long a process waits for an owner that it has never reached. It is longer than a take-over.
_FIRST_PATIENCE_SECONDS = 20.0
#: An owner tries anew at each knock, so regrets that come of a passing fault are not repeated so often.
_REFUSALS = 3


@dataclass
class _Obstacle:
    """What keeps the process from the present owner."""

    owner: Owner
    #: Whether it has answered our last knock, and so is running.
    is_running: bool = False
    may_knock: bool = True
    port: int = 0
    #: Why it takes no guests, in its own words.
    regrets: str = ""
    #: How many knocks in a row it has answered with those.
    refusals: int = 0
    #: Why the last try at its addresses failed.
    cause: str = ""
    failed_dials: int = 0


def _network_id() -> str:
    """Equal for processes that have the same loopback interface."""
    process, namespace = process_identity(), ""
    with contextlib.suppress(OSError):
        namespace = os.readlink("/proc/self/ns/net")
    return f"{process['realm'].split()[0] if namespace else process['host']} {namespace}"


def _has_ended(owner: Owner) -> bool:
    if owner.realm != process_identity()["realm"] or not 0 < owner.pid < 1 << 31:
        return False
    try:
        os.kill(owner.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _seems_ours(owner: Owner) -> bool:
    """Whether it is one of this user's on this host, as far as its record tells."""
    realm = process_identity()["realm"]
    # Containers that share a home need not see each other's processes.
    shares_home = local_home() in (owner.home, os.path.dirname(owner.home))
    if owner.realm != realm and not (shares_home and owner.realm.split()[:1] == realm.split()[:1]):
        return False
    try:
        return os.stat(owner.home).st_uid == os.geteuid()
    except (OSError, ValueError):
        return False


class Visit:
    def __init__(
        self, path: str, *, insists: bool, has_joined: bool, joined_life: str | None, is_wanted: bool
    ) -> None:
        """It `is_wanted` unless the user has named a coordinator."""
        #: That of the present try, if it is at the owner.
        self.route: Route | None = None
        #: For `hdf5.open`. A reader adds an owner that it may not ask for an invitation.
        self.terms: Message = {"visits": is_wanted}
        if joined_life:
            self.terms["joinedLife"] = joined_life
        self._path = path
        self._insists = insists
        self._is_wanted = is_wanted
        self._patience = RECONNECT_SECONDS if has_joined else _FIRST_PATIENCE_SECONDS
        self._began = time.monotonic()
        self._obstacle: _Obstacle | None = None
        #: The one that the folder named before the present try.
        self._owner: Owner | None = None
        #: One that a coordinator of ours has found to be another's, where its record could not tell.
        self._confirmed: Owner | None = None

    def connect(self, dialer: Dialer) -> Link | None:
        """To the owner. None where the next try is at a coordinator of our own."""
        was_at_owner, self.route = self.route is not None, None
        owner = self._owner = read_owner(self._path) if self._is_wanted else None
        if self._obstacle and self._obstacle.owner != owner:
            self._obstacle = None
            self.terms.pop("unreachableOwner", None)
        if was_at_owner or not owner or _has_ended(owner):
            return None
        if owner != self._confirmed and (owner.is_doubtful or _seems_ours(owner)):
            return None
        obstacle = self._obstacle = self._obstacle or _Obstacle(owner)
        if not (route := self._route_to(obstacle)):
            return None
        try:
            link = dialer.connect(route)
        except Lost as lost:
            obstacle.cause = str(lost)
            obstacle.failed_dials += 1
            return None
        self.route = route
        return link

    def assert_may_write(self) -> None:
        """For a try at the owner, whose invitations follow a `chmod` only after a moment."""
        if (
            self.route
            and os.path.exists(self._path)
            and not os.access(self._path, os.W_OK, effective_ids=True)
        ):
            raise failure("PERMISSION_DENIED", f"Cannot open {self._path} for writing: permission denied")

    def goes_on(self, code: str, own: Route) -> bool:
        """Whether another try may succeed after our coordinator at `own` has refused. If not, it may raise why."""
        waited = time.monotonic() - self._began
        if not self._is_wanted:
            return False
        if code == "PERMISSION_DENIED":
            return waited < _SHORT_PATIENCE_SECONDS and self._may_lag_behind_file()
        if code not in ("OWNED_ELSEWHERE", "PATH_MISMATCH") or not (owner := read_owner(self._path)):
            return False
        if _has_ended(owner):
            # Another coordinator is taking over, and the record does not say so yet.
            return code == "OWNED_ELSEWHERE" and waited < self._patience
        # The search goes to one that seems ours. Where its home turns us away too, it is not.
        if _seems_ours(owner) and owner != self._confirmed and own != Route.local(owner.home):
            return False
        if owner == self._owner and (code == "OWNED_ELSEWHERE" or not owner.is_doubtful):
            self._confirmed = owner
        if code == "PATH_MISMATCH":
            return False
        obstacle = self._obstacle
        if not obstacle or obstacle.owner != owner:
            return True
        has_no_way_in = not (obstacle.may_knock or obstacle.cause)
        if has_no_way_in and self._insists:
            return False
        if has_no_way_in and owner.life != self.joined_life and "unreachableOwner" not in self.terms:
            self.terms["unreachableOwner"] = owner.id
            # Not `warnings`, whose filters could turn the notice into a failure.
            logging.getLogger("h5coord").warning(
                "%s is read as of its last dump, without later commits. Its coordinator on %s cannot be joined.",
                self._path,
                owner.host,
            )
            return True
        if waited < self._patience and obstacle.refusals < _REFUSALS:
            return True
        problem = self._describe(obstacle)
        if not self._insists:
            # The last dump would lack commits that have been acknowledged.
            other_way = "Other HDF5 programs can read what has been written to the file so far."
            raise failure("UNREACHABLE", f"{problem or self._describe_silence(obstacle)} {other_way}")
        if problem:
            raise failure("UNREACHABLE", problem)
        return False

    @property
    def joined_life(self) -> str | None:
        """The open period in which the process was last a guest, counting the present try."""
        return self._owner.life if self.route and self._owner else self.terms.get("joinedLife")

    def _route_to(self, obstacle: _Obstacle) -> Route | None:
        owner = obstacle.owner
        reach = "loopback" if owner.network == _network_id() else "network"

        def fits(found: Message) -> bool:
            return "token" in found and reach in ("loopback", found["reach"])

        invitation = read_invitation(self._path, owner)
        if not fits(invitation) or obstacle.failed_dials:
            answer = knock(self._path, owner, reach)
            obstacle.may_knock, obstacle.is_running = answer != "forbidden", answer == "answered"
            invitation = read_invitation(self._path, owner)
        obstacle.regrets = "" if "token" in invitation else invitation.get("regrets", "")
        obstacle.refusals = obstacle.refusals + 1 if obstacle.is_running and obstacle.regrets else 0
        if not fits(invitation):
            return None
        port = obstacle.port = invitation["port"]
        addresses = ["127.0.0.1"] if reach == "loopback" else invitation["addresses"]
        urls = tuple(
            f"wss://[{each}]:{port}" if ":" in each else f"wss://{each}:{port}" for each in addresses
        )
        longest = _MAX_DIAL_SECONDS if obstacle.is_running else 2 * _FIRST_DIAL_SECONDS
        seconds = min(_FIRST_DIAL_SECONDS * 2 ** min(obstacle.failed_dials, 8), longest)
        return Route(urls, invitation["token"], certificate=invitation["certificate"], dial_seconds=seconds)

    def _describe(self, obstacle: _Obstacle) -> str:
        """Empty unless the owner is known to run."""
        host, here = obstacle.owner.host, process_identity()["host"]
        owned = f"{self._path} is open on {host}, whose coordinator"
        if obstacle.is_running and obstacle.regrets:
            return f"{owned} cannot let others join. {obstacle.regrets}"
        if not (obstacle.is_running and obstacle.cause):
            return ""
        return (
            f"{owned} runs and listens on port {obstacle.port}, but {here} cannot connect to it ({obstacle.cause}). "
            f"A firewall or a container's network is probably in the way. Allow TCP from {here} to {host}; if only "
            'some ports are open, set H5COORD_PORTS=FIRST-LAST for all jobs. Or run "h5coord serve" where all hosts '
            "reach it, and set H5COORD_URL."
        )

    def _describe_silence(self, obstacle: _Obstacle) -> str:
        why = (
            'does not answer. If it is gone, opening the file for writing or "h5coord recover" takes over'
            if obstacle.may_knock or obstacle.cause
            else "takes no requests until somebody who may write the file has joined it"
        )
        return f"{self._path} is open on {obstacle.owner.host}, whose coordinator {why}."

    def _may_lag_behind_file(self) -> bool:
        """Whether the folder is another user's, who may not have given it the file's permissions yet."""
        try:
            is_anothers = os.stat(folder_of(self._path)).st_uid != os.geteuid()
        except OSError:
            return False
        return is_anothers and (os.access(self._path, os.W_OK) or not os.path.exists(self._path))
