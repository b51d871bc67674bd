"""The examples that use other libraries, and those of their page in the manual, on the installed wheel."""

import re
import runpy

import anndata
import dask.array
import h5py
import numpy as np
import pandas as pd
from installation import EXAMPLES
from netcdf_support import judged
from support import PROJECT, assert_sound


def test_three_dask_workers_append_to_one_netcdf_file(installed, nc):
    assert installed.run(EXAMPLES / "dask_netcdf.py", nc) == "12 days, which warm by 11.0 K\n"
    read = judged(nc).sortby("time")
    assert list(read["time"].values) == list(pd.date_range("2030-01-01", periods=48, freq="6h").values)
    assert np.allclose(read["t"].sel(lat=0).T, 290 + np.arange(48) // 4)
    assert np.allclose(read["anomaly"].transpose(..., "time"), np.arange(48) // 4 - 5.5)
    assert read["t"].encoding["dtype"] == "i2"
    assert_sound(f"{nc}.h5")
    with h5py.File(f"{nc}.h5") as stock:
        noise = dask.array.random.default_rng(1).normal(size=(600, 500), chunks=(100, 500))
        assert np.array_equal(stock["noise"], noise.compute())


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


def test_the_manual_s_examples(installed, tmp_path):
    setting = """
import anndata, numpy as np, pandas as pd, xarray as xr
day = xr.Dataset({"t": ("time", [1.0, 2.0])}, {"time": pd.date_range("2030", periods=2)})
adata, frame = anndata.AnnData(np.eye(3)), pd.DataFrame({"x": [1.5]})
"""
    examples = re.findall(
        r"```python\n(.*?)```", (PROJECT / "docs/reference/python-libraries.md").read_text(), re.DOTALL
    )
    program = "".join((setting, *examples, "print(float(mean), again.X.sum())"))
    assert installed.run("-c", program, cwd=tmp_path) == "1.5 3.0\n"
    assert pd.read_hdf(tmp_path / "tables.h5", "run17/log")["x"].tolist() == [1.5, 1.5]
    with h5py.File(tmp_path / "run.h5") as stock:
        assert stock["x"][:].sum() == 2_000_000
