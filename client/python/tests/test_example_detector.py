from installation import EXAMPLES
from support import assert_sound

#: libhdf5 and its plugin judge the file, along the path by which a NeXus viewer finds what to plot.
JUDGE = """
import runpy, sys, h5py, hdf5plugin, numpy as np
expose = runpy.run_path(sys.argv[1])["expose"]
with h5py.File(sys.argv[2]) as f:
    entry = f[f.attrs["default"]]
    data = entry[entry.attrs["default"]]
    images = data[data.attrs["signal"]]
    assert (data.attrs["NX_class"], images.is_virtual, images.shape) == ("NXdata", True, (20, 400, 512))
    for number, image in enumerate(images):
        frames = [expose(module, number) for module in range(3)]
        gap = np.full((8, 512), 65535)
        np.testing.assert_array_equal(image, np.vstack([frames[0], gap, frames[1], gap, frames[2]]))
        print(f"Image {number} has {np.sum(frames)} counts")
    for module in range(3):
        frames = entry[f"instrument/detector/module{module}/frames"]
        assert frames.id.get_create_plist().get_filter(0)[0] == hdf5plugin.BSHUF_ID
        assert frames.id.get_storage_size() < frames.nbytes / 2
"""


def test_a_detector_with_bitshuffle_a_virtual_dataset_and_a_follower(installed, path):
    example = EXAMPLES / "detector.py"
    followed = installed.run(example, path)
    assert_sound(path)
    assert followed == installed.run("-c", JUDGE, example, path)
