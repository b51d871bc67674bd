"""Reads of virtual datasets. The engine says what to read of each source, and this process opens the sources."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._conversion import converted
from ._dtypes import Array
from ._errors import failure
from ._indexing import Selection
from ._layout import shape_of
from ._link import Message
from ._other_files import find_other
from ._reading import Reader
from ._scattered import Fields, dtype_of
from ._selection import Block, Shape, Slab, as_slice, counts, slab_to_wire, split, whole

if TYPE_CHECKING:
    from ._dataset_properties import DatasetProperties as Dataset
    from ._file import File

T = TypeVar("T")

_MAX_NESTING = 16
_MAX_OPEN_FILES = 16
#: From this many elements in a run on average, slices are quicker than lists of indices.
_LONG_RUN = 64
#: Lists and masks are read with what lies between their elements. Past this size, a quarter of that must be wanted.
_SPARSE_BYTES = 1 << 20


class _LeavesFile(Exception):
    pass


def _slab(spans: Sequence[Message]) -> Slab:
    return tuple(range(s["start"], s["start"] + s["count"] * s["step"], s["step"]) for s in spans)


def _name_of(pattern: str, block: int) -> str:
    return "%".join(part.replace("%b", str(block)) for part in pattern.split("%%"))


def _ask(dataset: "Dataset", operation: str, args: Message) -> Any:
    answer = dataset._session.view(operation, dataset._place, args)
    return json.loads(bytes(answer["bytes"])) if "bytes" in answer else None


def _find_file(holder: "File", name: str) -> str | None:
    place = find_other(holder.filename, holder._opened_as, name, "source", holder._session.channel.resolve)
    return place.real_path if place else None


def _scatter(runs: Array, step: int, elements: Array, values: Array) -> None:
    """Both arrays have one axis of elements."""
    sources, targets, lengths = runs.T
    if lengths.sum() >= _LONG_RUN * len(runs):
        for source, target, length in runs.tolist():
            values[target : target + length] = elements[source : source + length * step : step]
        return
    within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    values[np.repeat(targets, lengths) + within] = elements[np.repeat(sources, lengths) + within * step]


class _Sources:
    """The files that one call opens. They are closed with it, so that the next finds what is there by then."""

    def __init__(self, top: "Dataset") -> None:
        self._home = top.file
        self._dtype = top.dtype
        #: Those used longest ago come first.
        self._open: dict[str, File] = {}
        self._in_use: list[File] = []
        self._stays_home = True

    def run(self, work: Callable[[], T]) -> T:
        """Is one moment if it needs only this file. No transaction stays open while others are read."""
        try:
            try:
                return self._home._session.transaction(work, writes=False)
            except _LeavesFile:
                self._stays_home = False
            return work()
        finally:
            while self._open:
                self._open.popitem()[1].close()

    def measure(self, dataset: "Dataset") -> tuple[Shape, list[int]]:
        """The shape, and the reach of each unlimited mapping."""
        if not dataset.is_virtual:
            return ((0,) if dataset._is_empty else dataset._extent), []
        answer = _ask(dataset, "measureVirtual", {"reaches": []})
        reaches = [self._reach(dataset, **question) for question in answer.get("questions", ())]
        if reaches:
            answer = _ask(dataset, "measureVirtual", {"reaches": reaches})
        return shape_of(answer["shape"]), reaches

    def read(self, dataset: "Dataset", reaches: list[int], block: Block) -> None:
        slab, out = block
        values = np.ascontiguousarray(out) if out.ndim else out
        values[...] = self._fill(dataset)
        self._read_block(dataset, reaches, (slab, values))
        if values is not out:
            out[...] = values

    def _fill(self, dataset: "Dataset") -> Array:
        return converted(dataset._fill(), self._dtype, dataset)

    def _reach(self, dataset: "Dataset", file: str, path: str, axis: int | None) -> int:
        count = 0
        while (shape := self._shape(dataset, _name_of(file, count), _name_of(path, count))) is not None:
            if axis is not None:
                if axis >= len(shape):
                    raise failure("SHAPE_MISMATCH", f"The source {file}:{path} has no axis {axis}")
                return shape[axis]
            count += 1
        return count

    def _shape(self, dataset: "Dataset", file: str, path: str) -> Shape | None:
        with self._source(dataset, file, path) as source:
            return None if source is None else self.measure(source)[0]

    def _read_block(self, dataset: "Dataset", reaches: list[int], block: Block) -> None:
        if self._read_whole(dataset, reaches, block):
            return
        size = prod(counts(block[0]))
        if size == 1:
            raise failure("LIMIT_EXCEEDED", f"Too many mappings of {dataset._path} overlap in one element")
        for part in split(block, (size + 1) // 2):
            self._read_block(dataset, reaches, part)

    def _read_whole(self, dataset: "Dataset", reaches: list[int], block: Block) -> bool:
        """False where the plan is too long for one answer."""
        slab, values = block
        args: Message = {"slab": slab_to_wire(slab), "reaches": reaches}
        names = _ask(dataset, "planVirtualRead", args)
        if names is None:
            return False
        runs = [(name, list(places)) for name, places in groupby(range(len(names)), names.__getitem__)]
        # A few sources at a time, so that each file is still open when its windows are known.
        for first in range(0, len(runs), _MAX_OPEN_FILES // 2):
            some = runs[first : first + _MAX_OPEN_FILES // 2]
            shapes: list[Shape | None] = [None] * len(names)
            for name, places in some:
                shapes[places[0] : places[-1] + 1] = [self._shape(dataset, *name)] * len(places)
            plan = _ask(dataset, "planVirtualRead", {**args, "shapes": shapes})
            if plan is None:
                return False
            for name, places in some:
                if windows := [window for place in places for window in plan[place]]:
                    with self._source(dataset, *name) as source:
                        if source is not None:
                            self._read_source(source, windows, values)
        return True

    def _read_source(self, source: "Dataset", windows: Sequence[Message], values: Array) -> None:
        shape, reaches = self.measure(source)
        inner = self._dtype.shape

        def read() -> None:
            for window in windows:
                elements = self._read_window(source, shape, reaches, _slab(window["from"]))
                if "to" in window:
                    key: Any = (*map(as_slice, _slab(window["to"])), ...)
                    place = values[key]
                    place[...] = elements.reshape(place.shape)
                else:
                    runs = np.array(window["runs"], np.int64).reshape(-1, 3)
                    _scatter(runs, window["step"], elements.reshape(-1, *inner), values.reshape(-1, *inner))

        if len(windows) == 1 or source.is_virtual:
            read()
        else:
            source._session.transaction(read, writes=False)

    def _read_window(self, source: "Dataset", shape: Shape, reaches: list[int], slab: Slab) -> Array:
        """As in libhdf5, a nested dataset's sources are converted straight to the dtype of the outermost one."""
        inside = tuple(range(s.start, min(s.stop, end), s.step) for s, end in zip(slab, shape, strict=True))
        elements = np.zeros(counts(inside), self._dtype if source.is_virtual else source.dtype)
        blocks = [(inside, elements)] if elements.size else []
        if source.is_virtual:
            for block in blocks:
                self.read(source, reaches, block)
        else:
            if (found := source._read_locally(Selection.of_axes(inside), None)) is not None:
                elements = found
            else:
                Reader(source._session, source._place, source._layout, shape).read(blocks)
            elements = converted(elements, self._dtype, source)
        if counts(inside) == counts(slab):
            return elements
        # A source that has not grown that far yet reads as its own fill value.
        padded = np.empty(counts(slab), self._dtype)
        padded[...] = self._fill(source)
        padded[tuple(map(as_slice, whole(counts(inside))))] = elements
        return padded

    @contextmanager
    def _source(self, dataset: "Dataset", name: str, path: str) -> Iterator["Dataset | None"]:
        if len(self._in_use) > _MAX_NESTING:
            message = f"{dataset._path} leads through over {_MAX_NESTING} virtual datasets, or in a circle"
            raise failure("LIMIT_EXCEEDED", message)
        file = dataset.file if name == "." else self._file(dataset.file, name)
        source = None if file is None else file._find(path)
        if file is None or source is None:
            yield None
            return
        if not hasattr(source, "is_virtual"):
            raise failure("WRONG_KIND", f"The source {name}:{path} of {dataset._path} is no dataset")
        if self._stays_home and source.file is not self._home:
            raise _LeavesFile
        self._in_use.append(file)
        try:
            yield source
        finally:
            self._in_use.pop()

    def _file(self, holder: "File", name: str) -> "File | None":
        holder._assert_may_leave(name)
        path = _find_file(holder, name)
        if path is None or path == self._home.filename:
            return None if path is None else self._home
        if self._stays_home:
            raise _LeavesFile
        file = self._open.pop(path) if path in self._open else holder._open_other(path)
        idle = [old for old, each in self._open.items() if not any(each is used for used in self._in_use)]
        if idle and len(self._open) >= _MAX_OPEN_FILES:
            self._open.pop(idle[0]).close()
        self._open[path] = file
        return file


def virtual_shape(dataset: "Dataset") -> Shape:
    sources = _Sources(dataset)
    return sources.run(lambda: sources.measure(dataset)[0])


def read_virtual(dataset: "Dataset", selection: Selection, fields: Fields) -> Array:
    sources, dtype = _Sources(dataset), dataset.dtype
    values = np.zeros(selection.counts, dtype)

    def read(part: Selection, reaches: list[int], out: Array) -> None:
        if not part.lists:
            sources.read(dataset, reaches, (part.bounds, out))
            return
        slab = part.bounds
        if prod(counts(slab)) * dtype.itemsize > _SPARSE_BYTES + 4 * out.nbytes:
            lengths = (
                part.counts
                if part.points is not None
                else [len(a) * (not isinstance(a, range)) for a in part.axes]
            )
            axis = int(np.argmax(lengths))
            for cut in slice(lengths[axis] // 2), slice(lengths[axis] // 2, None):
                read(part.part(axis, cut), reaches, out[(slice(None),) * axis + (cut,)])
            return
        box = np.zeros(counts(slab), dtype)
        sources.read(dataset, reaches, (slab, box))
        if part.points is not None:
            out[...] = box[tuple((part.points - [span.start for span in slab]).T)]
            return
        for axis, (indices, span) in enumerate(zip(part.axes, slab, strict=True)):
            if not isinstance(indices, range):
                box = box.take(indices - span.start, axis)
        out[...] = box

    if values.size:
        sources.run(lambda: read(selection, sources.measure(dataset)[1], values))
    values = values.reshape(selection.shape + dtype.shape)
    if fields is None:
        return values
    return values[fields].astype(dtype_of(dtype, fields).base)
