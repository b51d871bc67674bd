from posixpath import basename
from typing import TYPE_CHECKING

from ._attributes import NamedDtype
from ._dtypes import Dtype, from_wire
from ._link import Message
from ._object import Object
from ._places import Place

if TYPE_CHECKING:
    from ._file import File


class Datatype(Object, NamedDtype):
    """A dtype that is stored under a name of its own. Datasets and attributes take it as their `dtype`."""

    _kind = "named type"

    def __init__(self, file: "File", place: Place, found: Message) -> None:
        super().__init__(file, place)
        #: The type that it names.
        self.dtype: Dtype = from_wire(found["dtype"])

    def _describe(self) -> str:
        return f'"{basename(self._path)}" (dtype {self.dtype.str})'
