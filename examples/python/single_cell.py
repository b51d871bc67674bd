"""Processes write AnnData objects into one file with anndata's own code, and read them back. Usage: single_cell.py [FILE]"""

import sys
from concurrent.futures import ProcessPoolExecutor

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import h5coord

SAMPLES = ("blood", "liver", "lung")


def measure(sample):
    random = np.random.default_rng(list(sample.encode()))
    counts = scipy.sparse.csr_matrix(random.poisson(0.1, (200, 50)))
    kinds = pd.Categorical(random.choice(["B", "T"], 200))
    cells = pd.DataFrame({"kind": kinds}, index=[f"{sample}-{n}" for n in range(200)])
    return anndata.AnnData(counts, cells, uns={"sample": sample})


def store(path, sample):
    # `h5` is a real h5py.File. What it holds appears in the shared file in one step, or not at all.
    with h5coord.File(path, "a") as file, file.staging(f"samples/{sample}") as h5:
        anndata.io.write_elem(h5, "/", measure(sample), dataset_kwargs={"compression": "gzip"})


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "atlas.h5"
    with ProcessPoolExecutor(len(SAMPLES)) as pool:
        list(pool.map(store, [path] * len(SAMPLES), SAMPLES))
    # A snapshot is a real h5py.File too, and others could go on writing meanwhile.
    with h5coord.File(path) as file, file.snapshot() as h5:
        atlas = anndata.concat([anndata.io.read_elem(sample) for sample in h5["samples"].values()])
    print(f"{atlas.n_obs} cells and {atlas.n_vars} genes")
