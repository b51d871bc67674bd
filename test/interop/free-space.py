"""One turn of h5py at a file whose every member tells by its name what it holds: KIND-COUNT-SEED.

Arguments: the path, the mode, the file's options, and the JSON of the names to expect, to delete and to add.
"""

import json
import sys

import h5py
import numpy as np


def numbers(name):
    _, count, seed = name.split("-")
    return (np.arange(int(count), dtype="i8") * 7919 + int(seed)).astype("i4")


def texts(name):
    return ["%s %d" % (name, index) for index in range(len(numbers(name)))]


def add(file, name):
    kind = name.split("-")[0]
    if kind == "group":
        group = file.create_group(name)
        for text in texts(name):
            group.attrs[text] = numbers(name)
            group[text] = h5py.SoftLink("/" + name)
    elif kind == "text":
        file.create_dataset(name, data=np.array(texts(name), object), dtype=h5py.special_dtype(vlen=str))
    elif kind == "plain":
        file[name] = numbers(name)
    else:
        compression = "gzip" if kind == "gzip" else None
        file.create_dataset(name, data=numbers(name), chunks=(700,), maxshape=(None,), compression=compression)


def verify(file, names):
    assert sorted(file) == sorted(names), (sorted(file), names)
    for name in names:
        member = file[name]
        if name.startswith("group"):
            assert sorted(member) == sorted(member.attrs) == sorted(texts(name)), name
            assert all((value == numbers(name)).all() for value in member.attrs.values()), name
        elif name.startswith("text"):
            assert [text if isinstance(text, str) else text.decode() for text in member[:]] == texts(name), name
        else:
            assert (member[:] == numbers(name)).all(), name


path, mode, options, turn = sys.argv[1:]
names, deleted, added = json.loads(turn)
with h5py.File(path, mode, **eval("dict(%s)" % options)) as file:
    verify(file, names)
    free = file.id.get_freespace()
    for name in deleted:
        del file[name]
    for name in added:
        add(file, name)
    verify(file, [name for name in names if name not in deleted] + added)
print(free)
