import h5py
import numpy as np

with h5py.File("run.h5") as f:
    frames = f["entry/frames"]
    assert (frames.dtype, frames.compression) == ("u2", "gzip")
    np.testing.assert_array_equal(frames, np.ones((2, 512, 512)))
