import runpy

import h5py
import numpy as np

simulate = runpy.run_path("sweep.py")["simulate"]
with h5py.File("logistic.h5") as f:
    assert sorted(f["results"]["point"]) == sorted(map(int, f["orbits"])) == list(range(48))
    for point, rate, mean in f["results"]:
        np.testing.assert_array_equal(f[f"orbits/{point}"], simulate(float(rate)))
        assert mean == f[f"orbits/{point}"][:].mean()
