"""The arguments of `create_dataset` that give a dataset like another, of h5coord or of h5py."""

from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from ._dataset import Dataset
from ._errors import failure

_SAME_NAMES = (
    "shape",
    "dtype",
    "chunks",
    "compression",
    "compression_opts",
    "scaleoffset",
    "shuffle",
    "fletcher32",
)
#: Filters from here up are plugins.
_FIRST_PLUGIN = 256


def options_like(other: "Dataset | h5py.Dataset", given: dict[str, Any]) -> dict[str, Any]:
    filters: list[tuple[int, Sequence[int]]]
    if isinstance(other, Dataset):
        tracking = other._session.view("times", other._place, {})
        options = {"track_times": tracking["times"] is not None, "track_order": tracking["tracksOrder"]}
        filters = [(entry.id, entry.parameters) for entry in other._layout.filters]
    elif isinstance(other, h5py.Dataset):
        plist = other.id.get_create_plist()
        options = {
            "track_times": plist.get_obj_track_times(),
            "track_order": plist.get_attr_creation_order() > 0,
        }
        filters = [plist.get_filter(index)[::2] for index in range(plist.get_nfilters())]
    else:
        raise failure("TYPE_MISMATCH", f"create_dataset_like takes a dataset, not {other!r}")
    options.update({name: getattr(other, name) for name in _SAME_NAMES})
    # h5py would lose a plugin, which has no name or options there.
    for number, parameters in filters:
        if number >= _FIRST_PLUGIN:
            options.update(compression=number, compression_opts=tuple(parameters))
    if "compression" in given:
        del options["compression_opts"]
    if other.maxshape != options["shape"]:
        options["maxshape"] = other.maxshape
    # A fill value that nobody chose need not fit another dtype.
    fill = other.fillvalue
    if any(fill if isinstance(fill, bytes) else b"" if other.dtype.hasobject else np.asarray(fill).tobytes()):
        options["fillvalue"] = fill
    return options | given
