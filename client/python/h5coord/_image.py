"""Reads a snapshot's image in the small pieces that libhdf5 asks for, with few messages."""

from collections import OrderedDict

import numpy as np

from ._snapshot import Snapshot

_PAGE_BYTES = 64 << 10
_CACHED_PAGES = 512
_MOST_PAGES_AHEAD = 64
#: From this size on, a message of its own costs a read less than a second copy would.
_UNCACHED_BYTES = 1 << 20
#: And from this size on, a read that needs no message does.
_DIRECT_BYTES = 8 << 10


class Image:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._pages: OrderedDict[int, memoryview] = OrderedDict()
        #: The pages that were fetched last.
        self._run = range(0)

    def read(self, address: int, into: memoryview) -> None:
        self._snapshot.assert_current()
        if len(into) >= _DIRECT_BYTES and self._snapshot.read_unchanged(address, into):
            return
        if len(into) >= _UNCACHED_BYTES:
            self._snapshot.read(address, into)
            return
        number, offset = divmod(address, _PAGE_BYTES)
        while into:
            page = self._pages.get(number) or self._fetch(number, offset + len(into))
            part = page[offset : offset + len(into)]
            into[: len(part)] = part
            number, offset, into = number + 1, 0, into[len(part) :]

    def _fetch(self, first: int, size: int) -> memoryview:
        """It takes twice as many pages each time that the reader goes on from the last ones."""
        goes_on = 0 <= first - self._run.stop <= len(self._run)
        ahead = min(2 * len(self._run), _MOST_PAGES_AHEAD) if goes_on else 0
        self._run = run = range(first, first + max(ahead, -(-size // _PAGE_BYTES)))
        data = np.empty(len(run) * _PAGE_BYTES, np.uint8).data
        self._snapshot.read(first * _PAGE_BYTES, data)
        for index, number in enumerate(run):
            self._pages[number] = data[index * _PAGE_BYTES : (index + 1) * _PAGE_BYTES]
        while len(self._pages) > _CACHED_PAGES:
            self._pages.popitem(last=False)
        return data[:_PAGE_BYTES]
