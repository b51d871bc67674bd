"""The groups of bench/slow-link.ts, in h5py's style within a batch. Usage: groups.py COUNT FILE URL TOKEN"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))

import h5coord


def main(count, path, url, token):
    with h5coord.File(path, "x", coordinator=url, token=token) as file:
        began = time.monotonic()
        with file.batch():
            for index in range(int(count)):
                group = file.create_group(f"all/{index}")
                group.attrs["index"] = float(index)
                group.attrs["half"] = index / 2
                group.attrs["name"] = f"group {index}"
                group.attrs["units"] = "m"
                group.attrs["run"] = 7.0
    print(time.monotonic() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
