"""What lies in other files gives its own values or an error, never those at the same path of the snapshot."""

import h5py
import numpy as np
import pytest

import h5coord

OURS, THEIRS = [0, 1, 2, 3], [100, 101, 102, 103]


def add_virtual(file, name, *sources):
    layout = h5py.VirtualLayout((len(sources), 4), "i8")
    for row, (source, path) in enumerate(sources):
        layout[row] = h5py.VirtualSource(source, path, (4,))
    file.create_virtual_dataset(name, layout, fillvalue=-1)


@pytest.fixture(scope="module", params=[0, 512], ids=["plain", "user block"])
def file(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    other = str(folder / "other.h5")
    np.array(THEIRS).tofile(folder / "raw.bin")
    with h5py.File(other, "w") as stock:
        stock.create_dataset("g/x", data=THEIRS, maxshape=(None,))
    with h5py.File(folder / "main.h5", "w", userblock_size=request.param) as stock:
        stock.create_dataset("g/x", data=OURS, maxshape=(None,))
        stock["link"] = h5py.ExternalLink(other, "g/x")
        stock["group"] = h5py.ExternalLink("other.h5", "g")
        stock["soft"] = h5py.SoftLink("/link")
        add_virtual(stock, "virtual", (other, "g/x"))
        add_virtual(stock, "own", (".", "g/x"))
        add_virtual(stock, "mixed", (other, "g/x"), (".", "g/x"))
        add_virtual(stock, "own_link", (".", "link"))
        add_virtual(stock, "own_link_first", (".", "link"), (".", "g/x"))
        layout, end = h5py.VirtualLayout((4,), "i8", maxshape=(None,)), h5py.h5s.UNLIMITED
        layout[:end] = h5py.VirtualSource(other, "g/x", (4,), maxshape=(None,))[:end]
        stock.create_virtual_dataset("growing", layout)
        stock.create_dataset("raw", (4,), "i8", external=[(folder / "raw.bin", 0, 32)])
        stock.create_dataset("near", (4,), "i8", external=[("raw.bin", 0, 32)])
        stock.attrs["reference"] = stock["virtual"].ref
    with h5coord.File(folder / "main.h5", "r+") as f:
        yield f


def read_by_id(dataset):
    out = np.zeros(dataset.shape, "i8")
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, out)
    return out


def copy(h5, name):
    with h5py.File.in_memory() as target:
        h5.copy(name, target, "copy", expand_external=True)


@pytest.mark.parametrize(
    "expression",
    [
        "h5['link']",
        "h5.get('link')",
        "h5['soft']",
        "h5['group/x']",
        "'group/x' in h5",
        "h5['g'].file['link']",
        "list(h5.values())",
        "h5py.h5o.open(h5.id, b'link', lapl=h5py.h5p.create(h5py.h5p.LINK_ACCESS))",
        "h5py.File(h5.id.reopen())['link']",
        "copy(h5, '/')",
        "h5['virtual'][:]",
        "h5['virtual'].astype('f4')[0, 1]",
        "h5['mixed'][:]",
        "h5['own_link'][:]",
        "h5['own_link_first'][:]",
        "h5['growing'].shape",
        "h5[h5.attrs['reference']][:]",
        "read_by_id(h5py.h5d.open(h5.id, b'virtual'))",
        "h5.visititems(lambda name, found: found[:] if name == 'virtual' else None)",
    ],
)
def test_another_file_is_refused(file, expression):
    code = compile(expression, "test", "eval")
    with file.snapshot() as h5:
        # Often enough for Python to drop the checks that it makes in code that is still cold.
        for _ in range(40):
            with pytest.raises((OSError, SystemError)) as caught:
                eval(code, globals(), {"h5": h5})
            error = caught.value
            # Where libhdf5 passes over the failure, Python finds the exception afterwards.
            while isinstance(error, SystemError):
                error = error.__cause__
            assert error.code == "UNSUPPORTED"
        assert list(h5["g/x"]) == OURS


def test_all_else_reads_right(file):
    with file.snapshot() as h5:
        file["g/x"][0] = 9
        file.flush()
        assert list(h5["own"][0]) == list(h5["mixed"][1]) == OURS
        file["g/x"][0] = OURS[0]
        assert list(h5["raw"]) == THEIRS
        beside = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        beside.set_efile_prefix(b"${ORIGIN}")
        assert list(read_by_id(h5py.h5d.open(h5.id, b"near", beside))) == THEIRS
        assert h5.get("group", getlink=True).filename == "other.h5"
        assert h5["own"].virtual_sources()[0].file_name == "."
        assert len(h5.id.get_file_image()) >= h5.id.get_filesize() - h5.userblock_size


def test_a_source_in_an_ended_snapshot_is_an_error_and_no_fill_value(file):
    with h5coord.File(file.filename) as reader, reader.snapshot() as h5:
        own = h5["own"]
        reader.close()
        with pytest.raises((OSError, SystemError)):
            own[:]
