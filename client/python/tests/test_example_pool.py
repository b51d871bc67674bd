import h5py
import numpy as np
from installation import EXAMPLES
from support import assert_sound


def test_the_pool_example(installed, path):
    assert installed.run(EXAMPLES / "pool.py", path).startswith("16 images")
    assert_sound(path)
    with h5py.File(path) as f:
        assert sorted(f["summary"]["run"]) == list(range(16))
        for row, (number, mean) in enumerate(f["summary"]):
            profile = f[f"profiles/{number:02}"]
            assert (profile.attrs["row"], f["images"][row].mean()) == (row, mean)
            np.testing.assert_array_equal(profile, f["images"][row].sum(axis=0))
