import posixpath
from typing import TYPE_CHECKING, Any, cast

from ._arguments import Index
from ._attributes import AttributeManager
from ._errors import failure
from ._places import Place
from ._references import Reference, RegionReference
from ._session import Session

if TYPE_CHECKING:
    from ._dataset import Dataset
    from ._file import File
    from ._group import Group


class Object:
    """What groups, datasets and named types have in common. A handle follows its object when that is moved."""

    #: As its repr calls it.
    _kind: str
    _file: "File"
    _session: Session
    #: None for the root group.
    _place: Place | None

    def __init__(self, file: "File", place: Place | None) -> None:
        self._file = file
        self._session = file._session
        self._place = place

    @property
    def file(self) -> "File":
        """The file that holds the object."""
        return self._file

    @property
    def name(self) -> str | None:
        """The absolute path by which the object was reached, or None while it is anonymous."""
        return self._path if self._path.startswith("/") else None

    @property
    def parent(self) -> "Group":
        """The group that `name` leads through last."""
        if self.name is None:
            raise failure("INVALID_ARGUMENT", "An anonymous object has no parent")
        return cast("Group", self.file[posixpath.dirname(self.name)])

    @property
    def ref(self) -> Reference:
        """A reference to the object, to store in an attribute or a dataset of the same file."""
        return Reference(bytes(self._session.view("reference", self._place, {})["bytes"]))

    @property
    def regionref(self) -> "RegionProxy":
        """Index it, on a dataset, for a reference to those elements."""
        return RegionProxy(self)

    @property
    def attrs(self) -> AttributeManager:
        """The object's attributes."""
        return AttributeManager(self._session, self._place)

    def __bool__(self) -> bool:
        return not self._session.closed

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Object) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        if not self:
            return f"<Closed HDF5 {self._kind}>"
        try:
            return f"<HDF5 {self._kind} {self._describe()}>"
        except (KeyError, OSError, RuntimeError) as error:
            return f'<HDF5 {self._kind} "{self._path}": {error.args[-1]}>'

    def _describe(self) -> str:
        raise NotImplementedError

    @property
    def _path(self) -> str:
        return self._place.path if self._place else "/"

    def _refer_to(self, key: Any) -> RegionReference:
        raise failure("TYPE_MISMATCH", f"{self._path} is no dataset, so it has no regions")

    def _identity(self) -> tuple[str, int | None]:
        place = self._place
        if place and place.making:
            self._session.name(place)
        return self._session.settings.path, place.address if place else None


class RegionProxy:
    """Makes references to regions of a dataset, and describes any of its file."""

    def __init__(self, member: Object) -> None:
        self._member = member

    def __getitem__(self, key: Index) -> RegionReference:
        return self._member._refer_to(key)

    def shape(self, ref: RegionReference) -> tuple[int, ...]:
        """The shape of the dataset that the reference points into."""
        return cast("Dataset", self._member.file[ref]).shape

    def selection(self, ref: RegionReference) -> tuple[int, ...]:
        """The shape of the values that the reference selects."""
        return cast("Dataset", self._member.file[ref])._select_region(ref).shape
