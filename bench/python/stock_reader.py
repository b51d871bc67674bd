"""The stock reader of bench/stock-reader.ts, and the judge of its result."""

import sys

import h5py


def view(path):
    with h5py.File(path, "r") as file:
        print("open", flush=True)
        sys.stdin.readline()
        # Nothing was read before, so none of this comes from libhdf5's cache.
        assert list(file) == ["old"]
        assert not any(group.attrs["values"].any() for group in file["old"].values())


def verify(path, count):
    with h5py.File(path, "r+") as file:
        groups = (item for part in file["new"].values() for item in part.items())
        assert sum((group.attrs["values"] == int(name)).all() for name, group in groups) == int(count)
        assert file["old/0"].attrs["values"].all()


if __name__ == "__main__":
    {"view": view, "verify": verify}[sys.argv[1]](*sys.argv[2:])
