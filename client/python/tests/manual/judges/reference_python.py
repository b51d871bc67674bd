import h5py
import numpy as np

with h5py.File("run.h5") as f:
    np.testing.assert_array_equal(f["frames"], np.ones((1, 64, 64)))
    assert (f["frames"].attrs["units"], f["times"][:].tolist(), f.attrs["count"]) == ("counts", [1.5, 2.5], 1)
    assert {int(name): group.attrs["seed"] for name, group in f["seeds"].items()} == {
        n: n for n in range(100)
    }
    assert [f[name][()] for name in ("days/1/gain", "days/2/entry/gain", "backup/gain")] == [2, 2, 2]
    np.testing.assert_array_equal(f["runs/17/pixels"], np.ones((64, 64)))
    assert f.attrs["token"] > 0
