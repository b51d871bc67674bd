"""A filter's parameters are finished by the dataset's own dtype. These are the ones that libhdf5 stores."""

import h5py
import pytest

import h5coord

BLOSC = {"compression": 32001, "compression_opts": (0, 0, 0, 0, 5, 1, 1)}


@pytest.mark.parametrize(
    ("dtype", "options", "stored"),
    [
        ("f4", BLOSC, (0, 0, 4, 2400, 5, 1, 1)),
        ("(3,)i2", BLOSC, (0, 0, 2, 3600, 5, 1, 1)),
        ("u2", {"compression": 32008, "compression_opts": (0, 2)}, (0, 4, 2, 0, 2)),
        (
            "f8",
            {"compression": 32013, "compression_opts": (1, 0, 0, 1075838976, 0, 0)},
            (269504785, 91252346, 805306839, 133169153),
        ),
    ],
)
def test_parameters_are_stored_finished(path, dtype, options, stored):
    with h5coord.File(path, "w") as f:
        f.create_dataset("x", (20, 30), dtype, chunks=(20, 30), **options)
    with h5py.File(path) as stock:
        assert stock["x"].id.get_create_plist().get_filter(0)[2] == stored
