import h5py
import numpy as np

with h5py.File("campaign.h5") as f:
    assert sorted(f["results"]["task"]) == [0, 1, 3, 4]
    for task, energy, _ in f["results"]:
        assert np.isclose(energy, np.square(f[f"traces/{task}"]).sum())
