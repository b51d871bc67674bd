"""A NeXus file that a detector's modules fill at once, while another process analyses each image as it is completed.

Each module appends Bitshuffle chunks to a dataset of its own. A virtual dataset joins them into whole images.
It needs hdf5plugin. Usage: detector.py [FILE]
"""

import multiprocessing
import sys
from collections import Counter

import h5py
import hdf5plugin
import numpy as np

import h5coord

MODULES, IMAGES = 3, 20
HEIGHT, WIDTH = 128, 512
#: The rows between two modules have no pixels.
GAP, NO_PIXEL = 8, 2**16 - 1
DETECTOR = "entry/instrument/detector"


def expose(module, image):
    """Stands in for the hardware."""
    return np.random.default_rng([module, image]).poisson(1 + image, (HEIGHT, WIDTH)).astype("u2")


def lay_out(root):
    root.attrs["default"] = "entry"
    root.create_group("entry", attrs={"NX_class": "NXentry", "default": "data"})
    root.create_group("entry/instrument", attrs={"NX_class": "NXinstrument"})
    detector = root.create_group(DETECTOR, attrs={"NX_class": "NXdetector"})
    images = h5py.VirtualLayout((IMAGES, MODULES * (HEIGHT + GAP) - GAP, WIDTH), "u2")
    for module in range(MODULES):
        frames = detector.create_group(f"module{module}", attrs={"NX_class": "NXcollection"}).create_dataset(
            "frames",
            (0, HEIGHT, WIDTH),
            "u2",
            maxshape=(None, HEIGHT, WIDTH),
            chunks=(1, HEIGHT, WIDTH),
            **hdf5plugin.Bitshuffle(),
        )
        top = module * (HEIGHT + GAP)
        images[:, top : top + HEIGHT] = h5py.VirtualSource(".", frames.name, (IMAGES, HEIGHT, WIDTH))
    detector.create_virtual_dataset("data", images, fillvalue=NO_PIXEL, attrs={"units": "counts"})
    detector.create_dataset("arrivals", (0,), [("module", "u1"), ("image", "u4")], maxshape=(None,))
    root.create_group("entry/data", attrs={"NX_class": "NXdata", "signal": "data"})["data"] = detector["data"]


def acquire(path, module):
    with h5coord.File(path, "r+") as file:
        frames, arrivals = file[f"{DETECTOR}/module{module}/frames"], file[f"{DETECTOR}/arrivals"]
        for image in range(IMAGES):
            # This process compresses the frame. It is durable before anybody hears of it.
            row = frames.append(expose(module, image))
            arrivals.append((module, row))


def analyse(path):
    with h5coord.File(path) as file:
        images, arrived = file["entry/data/data"], Counter()
        for _, rows in file[f"{DETECTOR}/arrivals"].follow(timeout=120):
            for image in rows["image"].tolist():
                arrived[image] += 1
                if arrived[image] == MODULES:
                    pixels = images[image]
                    print(f"Image {image} has {pixels[pixels != NO_PIXEL].sum()} counts", flush=True)
            if arrived.total() == MODULES * IMAGES:
                return


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "scan.nxs"
    with h5coord.File(path, "w") as file:
        file.transaction(lay_out)
    jobs = [(analyse, (path,)), *((acquire, (path, module)) for module in range(MODULES))]
    processes = [multiprocessing.Process(target=target, args=arguments) for target, arguments in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
