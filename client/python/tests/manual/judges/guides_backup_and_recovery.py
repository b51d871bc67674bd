import h5py

for path, readings in {"backup.h5": [1, 2, 3], "run.h5": [1, 2, 3, 4, 5]}.items():
    # Only a finished file opens for writing.
    with h5py.File(path, "r+") as f:
        assert f["readings"][:].tolist() == readings
