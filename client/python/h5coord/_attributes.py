import json
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._arguments import Lengths
from ._dtypes import from_wire, stored_dtype, to_wire
from ._errors import failure
from ._h5py_names import Empty, check_string_dtype
from ._layout import shape_of
from ._link import Buffer, Message
from ._mapping import SessionMapping
from ._places import Place
from ._session import Session
from ._values import Decoder, cast, element_shape, encode, infer


class NamedDtype:
    """What creators need of a `Datatype` that they get as a dtype."""

    _session: Session
    _place: Place | None


def named_type(session: Session, dtype: object) -> Message | None:
    """How a request names a dtype that is committed in the session's file. Any other is stored as it is."""
    if isinstance(dtype, NamedDtype) and dtype._session.settings.path == session.settings.path:
        return session.name(dtype._place)
    return None


def text_of(name: object) -> str:
    if isinstance(name, bytes):
        return name.decode()
    if not isinstance(name, str):
        raise failure("TYPE_MISMATCH", f"A name is str or bytes, not {type(name).__name__}")
    return name


def _prepare(name: str, data: Any, shape: Any, dtype: DTypeLike | None) -> tuple[Message, list[Buffer]]:
    if isinstance(data, Empty):
        kind = stored_dtype(data.dtype if dtype is None else dtype)
        return {"name": text_of(name), "dtype": to_wire(kind), "shape": None}, []
    data, kind = infer(data) if dtype is None else (data, stored_dtype(dtype))
    wire = to_wire(kind)
    array = cast(data, kind)
    given = element_shape(array, kind)
    wanted = given if shape is None else shape_of(np.atleast_1d(shape))
    if prod(wanted) != prod(given):
        raise failure("INVALID_ARGUMENT", f"Data of shape {given} does not fit the shape {wanted}")
    return {"name": text_of(name), "dtype": wire, "shape": wanted}, encode(array, kind)


def prepare_attributes(attrs: Mapping[str, Any] | None) -> tuple[list[Message], list[Buffer]]:
    prepared = [_prepare(name, value, None, None) for name, value in (attrs or {}).items()]
    return [fields for fields, _ in prepared], [part for _, bulk in prepared for part in bulk]


class AttributeManager(SessionMapping):
    """The attributes of one object, as a mapping."""

    def __init__(self, session: Session, place: Place | None) -> None:
        self._session = session
        self._place = place

    def __getitem__(self, name: str) -> Any:
        found = self._find(name)
        dtype = from_wire(found["dtype"])
        if found["shape"] is None:
            return Empty(dtype)
        array = Decoder(found["bytes"]).take(shape_of(found["shape"]), dtype).copy()
        if (text := check_string_dtype(array.dtype)) and text.length is None:
            array.flat[:] = [item.decode(text.encoding, "surrogateescape") for item in array.flat]
        return array[()] if array.ndim == 0 else array

    def __setitem__(self, name: str, value: object) -> None:
        self.create(name, value)

    def __delitem__(self, name: str) -> None:
        self._session.change(
            "deleteAttribute", self._place, {"name": text_of(name)}, None, {"READ_ONLY": KeyError}
        )

    def __contains__(self, name: object) -> bool:
        return name != "" and bool(
            self._session.view("hasAttribute", self._place, {"name": text_of(name)})["found"]
        )

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        if self._session.closed:
            return "<Attributes of closed HDF5 object>"
        return f"<Attributes of HDF5 object at {self._place.path if self._place else '/'}>"

    def create(
        self, name: str, data: object, shape: Lengths | None = None, dtype: DTypeLike | None = None
    ) -> None:
        """Sets the attribute, whatever its shape and dtype were.

        Args:
            name: The attribute's name.
            data: A scalar, a string, a reference, an array or list of them, or `Empty`.
            shape: Another shape with as many elements; by default that of `data`.
            dtype: A dtype or a `Datatype` to store the values as; by default that of `data`.
        """
        self._set(name, data, shape, dtype, {"namedType": named_type(self._session, dtype)})

    def modify(self, name: str, value: object) -> None:
        """Sets the attribute's value. One that exists keeps its shape and dtype."""

        def modify() -> None:
            if name not in self:
                self.create(name, value)
                return
            found = self._find(name)
            if found["shape"] is None:
                raise failure("UNSUPPORTED", f"The attribute {name!r} has no elements to modify")
            shape, dtype = shape_of(found["shape"]), from_wire(found["dtype"])
            array = cast(value, dtype)
            given = element_shape(array, dtype)
            if given != shape and not prod(given) == prod(shape) == 1:
                raise failure("SHAPE_MISMATCH", f"The attribute {name!r} has the shape {shape}, not {given}")
            self._set(name, array, shape, dtype, {"keepsType": True})

        self._session.transaction(modify, writes=self._session.writable)

    def _set(self, name: str, data: Any, shape: Any, dtype: DTypeLike | None, args: Message) -> None:
        attribute, bulk = _prepare(name, data, shape, dtype)
        args = {**args, "attribute": attribute}
        self._session.change("setAttribute", self._place, args, bulk, {"INVALID_ARGUMENT": RuntimeError})

    def _find(self, name: str) -> Message:
        return self._session.view("getAttribute", self._place, {"name": text_of(name)})

    def _names(self) -> list[str]:
        names: list[str] = json.loads(bytes(self._session.view("attributeNames", self._place, {})["bytes"]))
        return names
