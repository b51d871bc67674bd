"""libhdf5 and its plugin judge the file, along the path by which a NeXus viewer finds what to plot."""

import runpy
import sys

import h5py
import hdf5plugin
import numpy as np

expose = runpy.run_path("detector.py")["expose"]
followed = sys.stdin.read().splitlines()
with h5py.File("scan.nxs") as f:
    entry = f[f.attrs["default"]]
    data = entry[entry.attrs["default"]]
    images = data[data.attrs["signal"]]
    assert (data.attrs["NX_class"], images.is_virtual, images.shape) == ("NXdata", True, (20, 400, 512))
    for number, (image, line) in enumerate(zip(images, followed, strict=True)):
        frames = [expose(module, number) for module in range(3)]
        gap = np.full((8, 512), 65535)
        np.testing.assert_array_equal(image, np.vstack([frames[0], gap, frames[1], gap, frames[2]]))
        assert line == f"Image {number} has {np.sum(frames)} counts"
    for module in range(3):
        frames = entry[f"instrument/detector/module{module}/frames"]
        assert frames.id.get_create_plist().get_filter(0)[0] == hdf5plugin.BSHUF_ID
        assert frames.id.get_storage_size() < frames.nbytes / 2
