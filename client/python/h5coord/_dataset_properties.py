"""What a dataset's handle can tell of it."""

import json
import posixpath
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

from ._dataset_id import DatasetID
from ._dtypes import Array, Dtype
from ._errors import failure
from ._filters import SZIP_CODINGS
from ._indexing import Selection
from ._layout import DIRECT_ABOVE, Layout, shape_of
from ._local_selections import read_selection, shape_in_file
from ._object import Object
from ._places import Place
from ._scattered import Fields
from ._selection import Shape, Slab, slab_to_wire
from ._values import Decoder
from ._virtual_mappings import VDSmap, decode_mapping
from ._virtual_reading import virtual_shape

if TYPE_CHECKING:
    from ._file import File

_NOT_COMPRESSORS = ("shuffle", "fletcher32", "nbit", "scaleoffset")


class DatasetProperties(Object):
    _kind = "dataset"
    _place: Place

    def __init__(self, file: "File", place: Place, layout: Layout, shape: Shape | None) -> None:
        super().__init__(file, place)
        self._keep(layout)
        self._is_empty = shape is None
        #: As last seen.
        self._extent = shape or ()
        #: Only chunks and virtual sources let a shape change. Only a writer must keep track of what it was told.
        self._has_fixed_shape = not (
            self._session.writable or layout.chunks or layout.is_virtual or self._is_empty
        )

    @property
    def id(self) -> DatasetID:
        """The chunks as they are stored: `write_direct_chunk`, `read_direct_chunk`, `get_chunk_info` and the like."""
        return DatasetID(self)

    @property
    def dtype(self) -> Dtype:
        """The type of the elements."""
        return self._known.dtype

    @property
    def shape(self) -> Shape:
        """The present shape: a tuple, or None for a dataset that is `Empty`."""
        if self._has_fixed_shape and not self._session.closed:
            return self._extent
        return None if self._is_empty else self._tell()  # type: ignore[return-value]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._extent)

    @property
    def size(self) -> int | None:
        """The present number of elements, or None for a dataset that is `Empty`."""
        return None if self._is_empty else prod(self._tell())

    @property
    def nbytes(self) -> int:
        """The size of all the values in memory."""
        return (self.size or 0) * self.dtype.itemsize

    @property
    def maxshape(self) -> tuple[int | None, ...] | None:
        """The greatest shape, with None for an axis without limit."""
        return None if self._is_empty else self._layout.maxshape

    @property
    def chunks(self) -> Shape | None:
        """The chunk shape, or None where the values lie in one piece."""
        return (self._fetch_layout() if self._known.provisional else self._layout).chunks

    @property
    def compression(self) -> str | None:
        """The compressor's name, "unknown" for one that has none, or None."""
        names = [name or "unknown" for _, name, _ in self._layout.filters if name not in _NOT_COMPRESSORS]
        return names[0] if names else None

    @property
    def compression_opts(self) -> int | tuple[str, int] | None:
        """The level of gzip, or the coding and the block size of szip."""
        for _, name, values in self._layout.filters:
            if name == "gzip":
                return values[0]
            if name == "szip":
                return "ec" if values[0] & SZIP_CODINGS["ec"] else "nn", values[1]
        return None

    @property
    def scaleoffset(self) -> int | None:
        """The decimal places of floats, or the bits of integers, that the scale-offset filter was given."""
        return next((values[1] for _, name, values in self._layout.filters if name == "scaleoffset"), None)

    @property
    def shuffle(self) -> bool:
        """Whether the elements' bytes are grouped before compression."""
        return any(entry.name == "shuffle" for entry in self._layout.filters)

    @property
    def fletcher32(self) -> bool:
        """Whether chunks have checksums."""
        return any(entry.name == "fletcher32" for entry in self._layout.filters)

    @property
    def filter_ids(self) -> tuple[int, ...]:
        """The ids of the filters, in the order in which they are applied to a chunk that is written."""
        return tuple(entry.id for entry in self._layout.filters)

    @property
    def fillvalue(self) -> Any:
        """What elements read as until they are written."""
        return self._fill()[()]

    @property
    def is_virtual(self) -> bool:
        """Whether its values are those of other datasets. It can then be read, but not written or resized."""
        return self._known.is_virtual

    def virtual_sources(self) -> list[VDSmap]:
        """The mappings of a virtual dataset, with their selections as h5py's dataspaces. It opens no source."""
        answer = self._session.view("virtualSources", self._place, {}, {"WRONG_KIND": RuntimeError})
        return [decode_mapping(mapping, self._extent) for mapping in json.loads(bytes(answer["bytes"]))]

    def flush(self) -> None:
        """As `File.flush`. In `swmr_mode` it only waits for a batch, since h5coord's readers need no flush."""
        if self.file.swmr_mode:
            self._session.run(self._session.settle)
        else:
            self._session.flush()

    def refresh(self) -> None:
        """Is there for programs that were written for SWMR. Every call sees all that has been written before it."""
        self._session.assert_open()

    def len(self) -> int:
        """The present length of the first axis."""
        return len(self)

    def _describe(self) -> str:
        name = f'"{posixpath.basename(self.name)}"' if self.name else "(anonymous)"
        shape = None if self._is_empty else self._refresh()
        return f'{name}: shape {shape}, type "{self.dtype.str}"'

    def __len__(self) -> int:
        if not self._extent:
            raise failure("SHAPE_MISMATCH", f"{self._path} has no axes, and so no length")
        return self._tell()[0]

    @property
    def _layout(self) -> Layout:
        return self._fetch_layout() if self._known.is_draft else self._known

    def _fetch_layout(self) -> Layout:
        return self._learn(Layout.from_wire(self._session.view("get", self._place, {"path": "."})["object"]))

    def _learn(self, layout: Layout) -> Layout:
        """Chunks that a transaction has settled are provisional again if it does not commit."""
        unsure = layout.chunks is not None and self._session.in_transaction()
        self._keep(replace(layout, provisional=True) if unsure else layout)
        return layout

    def _keep(self, layout: Layout) -> None:
        self._known = layout
        self._place.chunks = None if layout.provisional else layout.chunks

    def _layout_to_write(self, values: Array, slab: Slab | None) -> Layout:
        """Large values are cut into chunks here, so those are settled first. Without a slab, they are appended."""
        session, layout = self._session, self._layout_for(values)
        if not layout.provisional or values.nbytes <= DIRECT_ABOVE:
            return layout
        args = {"slab": slab and slab_to_wire(slab)}
        answer = session.waiting(lambda: session.change("settleChunks", self._place, args))
        return self._learn(replace(layout, chunks=shape_of(answer["chunks"]), provisional=False))

    def _fill(self) -> Array:
        return Decoder(self._session.view("fill", self._place, {})["bytes"]).take((), self.dtype).copy()

    def _read_locally(self, selection: Selection, fields: Fields) -> Array | None:
        """None where the engine must be asked, for which the handle is then ready."""
        if not (local := self._session.local):
            return None
        values = local.read(self._place, read_selection, selection, fields)
        if values is None:
            local.hand_over(self._place)
            self._keep(Layout.from_wire(self._place.described))
        return values

    def _layout_for(self, values: Array) -> Layout:
        return self._layout if values.nbytes > DIRECT_ABOVE else self._known

    def _tell(self) -> Shape:
        """The present shape, on which the program may base a `resize`."""
        if local := self._session.local:
            return local.read(self._place, shape_in_file) or self._refresh()

        def tell() -> Shape:
            shape = self._refresh()
            self._session.recorder()(self._place.history_key, lambda known: known.told(shape))
            return shape

        return self._session.run(tell)

    def _refresh(self) -> Shape:
        if self.is_virtual:
            self._extent = virtual_shape(self)
        else:
            self._extent = shape_of(self._session.view("shape", self._place, {})["shape"])
        return self._extent
