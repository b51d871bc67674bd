import h5py

with h5py.File("run.h5") as f:
    assert (f["entry/gain"][:].tolist(), f["entry"].attrs["operator"]) == ([1, 1.5], "night shift")
    assert f["points"][:].tolist() == [[0.5, 2], *([x, x * x] for x in range(1000))]
    assert f.attrs["count"] == 1
