import runpy

import anndata
import h5py
import pandas as pd
from installation import EXAMPLES
from support import assert_sound


def test_anndata_goes_in_and_out(installed, path):
    assert installed.run(EXAMPLES / "single_cell.py", path) == "600 cells and 50 genes\n"
    example = runpy.run_path(EXAMPLES / "single_cell.py")
    assert_sound(path)
    with h5py.File(path) as stock:
        for sample in example["SAMPLES"]:
            read, written = anndata.io.read_elem(stock["samples"][sample]), example["measure"](sample)
            assert (read.X != written.X).nnz == 0
            assert read.uns == written.uns
            pd.testing.assert_frame_equal(read.obs, written.obs)
