"""Compares HDF5 objects as h5py reads them, and prints how they differ.

usage: compare.py [--additions] ORIGINAL[:/path] COPY[:/path] [ORIGINAL COPY]...

Equal means: the same members in the same order, datatypes, shapes, chunks, filters, fill values, values and
attributes; the same objects behind hard links and references; and absolute soft links that point into the
original moved along with it. With --additions the copy may have more members, attributes and rows.
"""

import os
import sys

import h5py
import numpy as np

try:
    import hdf5plugin  # noqa: F401
except ImportError:
    pass


def address(obj):
    return h5py.h5o.get_info(obj.id).addr


def filters(dataset):
    plist = dataset.id.get_create_plist()
    return [plist.get_filter(i)[:3] for i in range(plist.get_nfilters())]


def has_fill(dataset):
    return dataset.id.get_create_plist().fill_value_defined() != h5py.h5d.FILL_VALUE_UNDEFINED


def stored_chunks(dataset):
    offsets = [dataset.id.get_chunk_info(i).chunk_offset for i in range(dataset.id.get_num_chunks())]
    return {offset: dataset.id.read_direct_chunk(offset) for offset in offsets}


class Comparison:
    def __init__(self, original, copy, additions):
        self.tops = original, copy
        self.additions = additions
        self.differences = []
        self.partners = {}
        self.references = []

    def expect(self, where, what, a, b):
        if a != b:
            self.differences.append(f"{where}: {what} {a!r:.200} became {b!r:.200}")
        return a == b

    def names(self, where, what, a, b):
        a, b = list(a), list(b)
        self.expect(where, what, a, [name for name in b if name in a] if self.additions else b)
        return [name for name in a if name in b]

    def values(self, where, a, b):
        if isinstance(a, h5py.Reference):
            self.references.append((where, a, b))
        elif not isinstance(a, (np.ndarray, np.generic)):
            self.expect(where, "the value", a, b)
        elif not self.expect(where, "the values' shape", a.shape, np.shape(b)):
            return
        elif a.dtype.names:
            for name in a.dtype.names:
                self.values(f"{where}.{name}", a[name], b[name])
        elif a.dtype.kind == "O":
            for x, y in zip(a.flat, b.flat):
                self.values(where, x, y)
        elif a.tobytes() != b.tobytes() and not (a.dtype.kind in "fc" and np.array_equal(a, b, equal_nan=True)):
            self.differences.append(f"{where}: the values differ")

    def datatype(self, where, a, b):
        # Types that hold addresses differ in size between files, so HDF5 compares their forms in memory.
        same = a == b or (a.dtype == b.dtype and a.dtype.hasobject and a.dtype.metadata == b.dtype.metadata)
        return same or self.expect(where, "the datatype", a.encode(), b.encode())

    def attributes(self, where, a, b):
        for name in self.names(where, "the attributes", a.attrs, b.attrs):
            x, y = a.attrs.get_id(name), b.attrs.get_id(name)
            at = f"{where}@{name}"
            if self.datatype(at, x.get_type(), y.get_type()) and self.expect(at, "the shape", x.shape, y.shape):
                self.values(at, a.attrs[name], b.attrs[name])

    def dataset(self, where, a, b):
        grown = self.additions and a.shape and b.shape[0] > a.shape[0]
        shape = (a.shape[0], *b.shape[1:]) if grown else b.shape
        alike = [
            self.datatype(where, a.id.get_type(), b.id.get_type()),
            self.expect(where, "the shape", a.shape, shape),
            self.expect(where, "the greatest shape", a.maxshape, b.maxshape),
            self.expect(where, "the chunks", a.chunks, b.chunks),
            self.expect(where, "the filters", filters(a), filters(b)),
        ]
        if not all(alike):
            return
        filled = has_fill(a) & self.expect(where, "having a fill value", has_fill(a), has_fill(b))
        if filled and not a.dtype.hasobject and not a.dtype.subdtype and a.dtype.kind != "M":
            self.values(f"{where} (fill value)", a.fillvalue, b.fillvalue)
        if all(h5py.h5z.filter_avail(code) for code, _, _ in filters(a)):
            self.values(where, a[()], b[: a.shape[0]] if grown else b[()])
        else:
            copied = stored_chunks(b)
            self.expect(where, "the stored chunks", True, stored_chunks(a).items() <= copied.items())

    def moved(self, path):
        before, after = (top.name.rstrip("/") for top in self.tops)
        inside = path.startswith("/") and f"{path}/".startswith(f"{before}/")
        return (after + path[len(before) :].rstrip("/") or "/") if inside and before != after else path

    def external_links(self, a, x, b, y):
        """A copy must lead to the original's file, if there is one, and may need another name for that."""
        before, after = (os.path.join(os.path.dirname(g.file.filename), link.filename) for g, link in ((a, x), (b, y)))
        if self.additions or not os.path.exists(before):
            return (x.filename, x.path), (y.filename, y.path)
        return (os.path.realpath(before), x.path), (os.path.realpath(after), y.path)

    def group(self, where, a, b):
        for name in self.names(where, "the members", a, b):
            x, y = a.get(name, getlink=True), b.get(name, getlink=True)
            at = f"{where.rstrip('/')}/{name}"
            if not self.expect(at, "the link", type(x), type(y)):
                continue
            if isinstance(x, h5py.SoftLink):
                self.expect(at, "the soft link", self.moved(x.path), y.path)
            elif isinstance(x, h5py.ExternalLink):
                self.expect(at, "the external link", *self.external_links(a, x, b, y))
            else:
                self.object(at, a[name], b[name])

    def object(self, where, a, b):
        if address(a) in self.partners:
            self.expect(where, "the shared object at", self.partners[address(a)], address(b))
            return
        self.partners[address(a)] = address(b)
        kinds = [next(k for k in (h5py.Group, h5py.Dataset, h5py.Datatype) if isinstance(x, k)) for x in (a, b)]
        if not self.expect(where, "the kind", *kinds):
            return
        self.attributes(where, a, b)
        if isinstance(a, h5py.Group):
            self.group(where, a, b)
        elif isinstance(a, h5py.Dataset):
            self.dataset(where, a, b)
        else:
            self.datatype(where, a.id, b.id)

    def run(self):
        original, copy = self.tops
        self.object(copy.name, original, copy)
        for where, a, b in self.references:
            target = self.partners.get(address(original.file[a])) if a else None
            if self.expect(where, "the reference to", target, address(copy.file[b]) if b else None):
                if target and isinstance(a, h5py.RegionReference):
                    self.values(f"{where} (region)", original.file[a][a], copy.file[b][b])
        return self.differences


def find(text):
    name, colon, path = text.rpartition(":/")
    return h5py.File(name, "r")["/" + path] if colon else h5py.File(text, "r")["/"]


if __name__ == "__main__":
    places = [argument for argument in sys.argv[1:] if argument != "--additions"]
    if not places or len(places) % 2:
        sys.exit(__doc__)
    differences = [
        f"{copy}: {difference}"
        for original, copy in zip(places[::2], places[1::2])
        for difference in Comparison(find(original), find(copy), "--additions" in sys.argv).run()
    ]
    sys.exit("\n".join(differences) or None)
