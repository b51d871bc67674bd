"""The arguments of `create_dataset`, and the commit that they come to."""

import operator
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._attributes import named_type, prepare_attributes
from ._chunk_editor import ChunkEditor, assert_can_run
from ._dtypes import Array, Dtype, from_wire, stored_dtype, to_wire
from ._errors import Raises, failure
from ._filters import IN_ENGINE, SZIP_CODINGS, finish_parameters, is_available
from ._h5py_names import UNLIMITED, Empty
from ._layout import DIRECT_ABOVE, Layout, shape_of
from ._link import Message
from ._places import Place
from ._selection import Shape, whole
from ._session import Session
from ._shapes import ShapeHistory
from ._values import cast, element_shape, encode, infer
from ._virtual_mappings import encode_mappings
from ._writing import Parcel, Writer, commit

_USUAL_GZIP_LEVEL = 4
_LAST_FILTER_ID = 0xFFFF

#: The shape, which is None for `Empty`, the dtype, and any values.
Contents = tuple[Shape | None, Dtype, Array | None]


def as_tuple(lengths: Any) -> tuple[Any, ...]:
    """A lone number stands for one axis."""
    entries = (lengths,) if hasattr(lengths, "__index__") and np.ndim(lengths) == 0 else lengths
    return tuple(None if length is None else operator.index(length) for length in entries)


def resolve_data(shape: Any, dtype: DTypeLike | None, data: Any) -> Contents:
    if isinstance(data, Empty):
        return None, stored_dtype(data.dtype if dtype is None else dtype), None
    wanted = None if shape is None else tuple(map(operator.index, as_tuple(shape)))
    if wanted and min(wanted) < 0:
        raise failure("VALUE_OUT_OF_RANGE", f"A length cannot be negative, as in {wanted}")
    if data is None:
        if shape is None and dtype is None:
            raise failure("TYPE_MISMATCH", "A dataset needs data, a shape or a dtype")
        return wanted, stored_dtype("f4" if dtype is None else dtype), None
    data, kind = infer(data) if dtype is None else (data, stored_dtype(dtype))
    if kind.kind not in "biufc":
        to_wire(kind)
    array = cast(data, kind)
    given = element_shape(array, kind)
    if wanted is None:
        return given, kind, array
    if prod(wanted) != prod(given):
        raise failure("INVALID_ARGUMENT", f"Data of shape {given} does not fit the shape {wanted}")
    return wanted, kind, array.reshape(wanted + kind.shape)


def compression_options(compression: Any, compression_opts: Any) -> Message:
    if compression is None or compression is False:
        if compression_opts is not None:
            raise failure("TYPE_MISMATCH", "compression_opts needs a compression")
        return {}
    # The classes of hdf5plugin, which derive from h5py's FilterRefBase.
    if hasattr(compression, "filter_id"):
        compression, compression_opts = compression.filter_id, compression.filter_options
    if compression == "szip" and compression_opts is not None:
        coding, block_size = compression_opts
        if coding not in SZIP_CODINGS:
            raise failure("INVALID_ARGUMENT", f"The coding of szip is 'ec' or 'nn', not {coding!r}")
        compression_opts = (SZIP_CODINGS[coding], block_size)
    if isinstance(compression, int) and compression < 10:
        if compression_opts is not None and compression is not True:
            raise failure(
                "TYPE_MISMATCH", "The level of gzip is given both as compression and compression_opts"
            )
        level = _USUAL_GZIP_LEVEL if compression is True else compression
        compression, compression_opts = "gzip", level if compression_opts is None else compression_opts
    if not isinstance(compression, str | int):
        raise failure("INVALID_ARGUMENT", f"compression is a name or a filter's id, not {compression!r}")
    if compression_opts is None:
        return {"compression": compression}
    if isinstance(compression_opts, tuple | list):
        return {"compression": compression, "compressionOptions": as_tuple(compression_opts)}
    return {"compression": compression, "compressionLevel": operator.index(compression_opts)}


def tracks_times(track_times: Any) -> bool:
    if track_times not in (True, False, None):
        raise failure("TYPE_MISMATCH", f"track_times is True or False, not {track_times!r}")
    return bool(track_times)


class Traits(NamedTuple):
    """What a new dataset has beside its values, chunks and filters."""

    fillvalue: Any = None
    fill_time: str | None = None
    track_times: Any = None
    attrs: Mapping[str, Any] | None = None
    #: The dtype as it was given, which may be a committed one.
    dtype: object = None
    track_order: bool | None = None


def scale_offset_options(scaleoffset: Any, dtype: Dtype) -> Message:
    if scaleoffset is None:
        return {}
    if not hasattr(scaleoffset, "__index__") or scaleoffset < 0:
        raise failure("INVALID_ARGUMENT", f"scaleoffset is a whole number from 0 up, not {scaleoffset!r}")
    if scaleoffset is True and dtype.kind == "f":
        raise failure("INVALID_ARGUMENT", "For floats, scaleoffset is the number of decimal places to keep")
    return {"scaleOffset": 0 if scaleoffset is True else operator.index(scaleoffset)}


def _fill_of(fillvalue: Any, dtype: Dtype) -> Array:
    if len(dtype.names or ()) > 1 and isinstance(fillvalue, int | float) and fillvalue != 0:
        raise failure(
            "INVALID_ARGUMENT", f"fillvalue is a tuple for the fields {dtype.names}, not {fillvalue!r}"
        )
    fill = cast(fillvalue, dtype)
    if fill.size != prod(dtype.shape):
        raise failure("INVALID_ARGUMENT", f"fillvalue is one element, not an array of shape {fill.shape}")
    return fill.reshape(dtype.shape)


def create_virtual_dataset(
    session: Session,
    group: Place | None,
    path: str,
    full_path: str,
    layout: Any,
    fillvalue: Any,
    attrs: Mapping[str, Any] | None,
    raises: Raises,
) -> tuple[Place, Layout, Shape]:
    mappings = encode_mappings(layout, session.settings.path)
    shape, dtype = as_tuple(layout.shape), stored_dtype(layout.dtype)
    maxshape = shape if layout.maxshape is None else as_tuple(layout.maxshape)
    maxshape = tuple(None if limit == UNLIMITED else limit for limit in maxshape)
    attributes, bulk = prepare_attributes(attrs)
    if fillvalue is not None:
        bulk += encode(_fill_of(fillvalue, dtype), dtype)
    fields = {
        "path": path,
        "plan": {"dtype": to_wire(dtype), "shape": shape, "hasData": True, "options": {"maxShape": maxshape}},
        "attributes": attributes,
        "hasFill": fillvalue is not None,
        "mappingBytes": len(mappings),
    }
    answer = session.change("createVirtualDataset", group, fields, [*bulk, mappings], raises)
    known = Layout(from_wire(to_wire(dtype)), maxshape, None, (), plain=False, is_virtual=True)
    return Place.of(full_path, answer), known, shape


def _plan_foreign(session: Session, plan: Message, dtype: Dtype) -> Layout | None:
    """For a filter that the engine lacks. Where h5py has it, the plan gets the parameters that its plugin stores."""
    options = plan["options"]
    filter_id = options.get("compression")
    if not isinstance(filter_id, int) or filter_id in IN_ENGINE:
        return None
    if filter_id <= _LAST_FILTER_ID and is_available(filter_id) and "compressionLevel" not in options:
        # Default chunks are the same under any filter.
        unfiltered = {key: value for key, value in options.items() if key in ("chunks", "maxShape")}
        chunks = shape_of(session.plan({**plan, "options": {**unfiltered, "shuffle": True}})["chunks"])
        given = options.get("compressionOptions", ())
        plan["options"] = {
            **options,
            "compressionOptions": finish_parameters(filter_id, given, dtype, chunks),
        }
    return Layout.from_wire(session.plan(plan))


def create_dataset(
    session: Session,
    group: Place | None,
    path: str | None,
    full_path: str,
    contents: Contents,
    options: Message,
    traits: Traits,
    raises: Raises,
) -> tuple[Place, Layout]:
    shape, dtype, array = contents
    session.assert_writable(raises)
    if not shape and options:
        kind = "An Empty dataset" if shape is None else "A scalar dataset"
        raise failure("TYPE_MISMATCH", f"{kind} can have no chunks, filters or maxshape")
    fillvalue, fill_time = traits.fillvalue, traits.fill_time
    if fill_time not in (None, "alloc", "ifset", "never"):
        raise failure("INVALID_ARGUMENT", f'fill_time is "alloc", "ifset" or "never", not {fill_time!r}')
    attributes, bulk = prepare_attributes(traits.attrs)
    fill = np.zeros((), dtype) if fillvalue is None else _fill_of(fillvalue, dtype)
    if fillvalue is not None:
        bulk += encode(fill, dtype)
    if fill_time == "never":
        fill = np.zeros((), dtype)
    plan: Message = {
        "dtype": to_wire(dtype),
        "namedType": named_type(session, traits.dtype),
        "shape": shape,
        "hasData": array is not None,
        "options": options,
    }
    fields: Message = {"path": path, "plan": plan, "attributes": attributes, "hasFill": fillvalue is not None}
    fields.update(
        fillTime=fill_time, trackTimes=tracks_times(traits.track_times), trackOrder=bool(traits.track_order)
    )
    draft = Layout.draft(from_wire(plan["dtype"]), options.get("maxShape", shape or ()))

    foreign = session.run(lambda: _plan_foreign(session, plan, dtype))

    def send(parcel: Parcel) -> Message:
        record = session.recorder()

        def note_rows(made: Message) -> None:
            record((int(made["address"]), made["signature"]), lambda _: ShapeHistory.of_new(shape or ()))

        content = {**fields, "content": parcel.content()}
        parts = [*bulk, *parcel.bulk]
        return session.change("createDataset", group, content, parts, raises, parcel.pieces, then=note_rows)

    def create_foreign(layout: Layout, values: Array, shape: Shape) -> Message:
        assert_can_run(full_path, layout)
        made = send(Parcel())
        ChunkEditor(session, Place.of(full_path, made), layout).fill_new(values, shape)
        return made

    def create() -> Message:
        if array is None or shape is None or array.size == 0:
            return send(Parcel())
        if foreign:
            return session.transaction(lambda: create_foreign(foreign, array, shape), writes=True)
        layout = Layout.draft(dtype, shape)
        large = array.nbytes > DIRECT_ABOVE and shape != ()
        direct = large and not dtype.hasobject and session.disk is not None
        # Values that travel in several messages are given chunks, or all would have to wait in the journal.
        plan["hasData"] = direct or prod(shape) <= layout.message_elements
        if direct:
            layout = Layout.from_wire(session.plan(plan))
        parcels = Writer(session, layout, shape, fill).add([(whole(shape), array)]).parcels
        return commit(session, parcels, send, lambda first: (Place.of(full_path, first), 0))

    return Place.of(full_path, session.run(create)), foreign or draft
