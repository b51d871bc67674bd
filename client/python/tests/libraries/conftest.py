import functools

import pytest

import h5coord


@pytest.fixture
def nc(tmp_path):
    return tmp_path / "test.nc"


@pytest.fixture
def write(nc):
    return functools.partial(h5coord.to_netcdf, path=nc)
