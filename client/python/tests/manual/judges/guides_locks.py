import h5py

with h5py.File("run.h5") as f:
    assert [result[()] for result in f["results"].values()] == [0, 1.25, 2.5]
with h5py.File("steps.h5") as f:
    numbers, leaders = f["steps"][:].T
    assert numbers.tolist() == list(range(6))
    assert leaders[::2].tolist() == leaders[1::2].tolist()
