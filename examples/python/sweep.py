"""A parameter sweep that can be killed at any moment. Run it again, and it does only what is missing.

Usage: sweep.py [FILE]
"""

import multiprocessing
import sys

import numpy as np

import h5coord

GROWTH_RATES = np.linspace(2.8, 4.0, 48)
STEPS = 200_000
KEPT = 1000


def simulate(rate):
    """The last steps of the logistic map."""
    orbit = [0.3]
    for _ in range(STEPS):
        orbit.append(rate * orbit[-1] * (1 - orbit[-1]))
    return np.array(orbit[-KEPT:])


def run_point(job):
    file, point = job
    rate = float(GROWTH_RATES[point])
    orbit = simulate(rate)

    def store(root):
        # Another run of this program may have been quicker.
        if f"orbits/{point}" not in root:
            root.create_dataset(f"orbits/{point}", data=orbit, attrs={"rate": rate})
            root["results"].append((point, rate, orbit.mean()))

    # The orbit and its row are stored together or not at all, so the table says what is done.
    file.transaction(store)
    return point


if __name__ == "__main__":
    with h5coord.File(sys.argv[1] if len(sys.argv) > 1 else "logistic.h5", "a") as file:
        columns = [("point", "i4"), ("rate", "f8"), ("mean", "f8")]
        results = file.require_dataset("results", (0,), columns, maxshape=(None,))
        missing = sorted(set(range(len(GROWTH_RATES))) - set(results["point"]))
        print(f"{len(missing)} of {len(GROWTH_RATES)} points to do", flush=True)
        with multiprocessing.Pool(3) as pool:
            for point in pool.imap_unordered(run_point, [(file, point) for point in missing]):
                print(f"Point {point} is stored", flush=True)
