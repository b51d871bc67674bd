"""Edits one file with h5py. Each line of input is a list of the edits of thresholds-model.ts; the answer is a line
with what h5py then reads, in the model's form. The file is closed in between."""

import hashlib
import json
import math
import os
import sys

import h5py
import numpy as np

path, libver = sys.argv[1], None if sys.argv[2] == "default" else sys.argv[2]
PADDING = {0: 4050, 1: 4064, 2: 4080, 3: 65490, 4: 65520}
TEXT = h5py.string_dtype()
DTYPES = {"int": np.dtype("i4"), "text": TEXT, "record": np.dtype([("n", "i4"), ("s", TEXT)])}


def text_of(code):
    return str(code) + "x" * (PADDING.get(code % 1009, 0) if code > 0 else 0)


def element(type, code):
    return code if type == "int" else text_of(code) if type == "text" else (code, text_of(code))


def values(type, first, shape):
    codes = range(first, first + math.prod(shape))
    return np.array([element(type, code) for code in codes], DTYPES[type]).reshape(shape)


def create_dataset(at, name, type, shape, gzip, early, chunks=None, fill=None, first=None):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if early:
        plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    at.create_dataset(
        name,
        shape,
        DTYPES[type],
        first and values(type, first, shape),
        chunks=chunks and tuple(chunks),
        maxshape=chunks and (None, None),
        compression="gzip" if gzip else None,
        fillvalue=fill and element(type, fill),
        dcpl=plist,
    )


def apply(at, op, name=None, **edit):
    if op == "group":
        at.create_group(name, track_order=edit["tracked"])
    elif op == "soft":
        at[name] = h5py.SoftLink("t" * edit["length"])
    elif op == "dataset":
        create_dataset(at, name, **edit)
    elif op == "setAttribute":
        at.attrs[name] = values("text" if edit["isText"] else "int", edit["first"], [edit["count"]])
    elif op == "deleteAttribute":
        del at.attrs[name]
    elif op == "delete":
        del at[name]
    elif op == "copy":
        at.copy(edit["from"], name)
    elif op == "resize":
        at.resize(edit["shape"])
    else:
        row, count = edit.get("row", len(at)), edit["shape"][0]
        if op == "append":
            at.resize(row + count, 0)
        at[row : row + count] = values(edit["type"], edit["first"], edit["shape"])


def shown(value):
    if isinstance(value, tuple):
        return "/".join(map(shown, value))
    return value.decode() if isinstance(value, bytes) else str(value)


def digest(array):
    return hashlib.md5(",".join(map(shown, array.ravel().tolist())).encode()).hexdigest()


def describe(found, described):
    entry = described[found.name] = {"attrs": {name: digest(value) for name, value in found.attrs.items()}}
    if isinstance(found, h5py.Dataset):
        entry.update(shape=found.shape, values=digest(found[:]))
        if found.chunks and found.id.get_create_plist().get_alloc_time() == h5py.h5d.ALLOC_TIME_EARLY:
            wanted = math.prod(-(-length // chunk) for length, chunk in zip(found.shape, found.chunks))
            assert found.id.get_num_chunks() == wanted, f"{found.name} allocates early, and lacks chunks"
        return described
    links = {name: found.get(name, getlink=True) for name in found}
    entry["soft"] = {name: len(link.path) for name, link in links.items() if isinstance(link, h5py.SoftLink)}
    for name in links.keys() - entry["soft"].keys():
        describe(found[name], described)
    return described


if not os.path.exists(path):
    h5py.File(path, "x", libver=libver).close()
for line in sys.stdin:
    with h5py.File(path, "r+", libver=libver) as file:
        for edit in json.loads(line):
            apply(file[edit.pop("at")], **edit)
    # To read a string that was never written, libhdf5 stores a copy of the fill value.
    with h5py.File(path, "r+", libver=libver) as file:
        answer = describe(file["/"], {})
    print(json.dumps(answer), flush=True)
