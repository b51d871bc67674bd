"""Failures are the built-in exceptions that h5py raises, with h5coord's code in the attribute `code`."""

import contextlib
import errno
import re
from collections.abc import Iterator, Mapping

Raises = Mapping[str, type[Exception]]

_TYPES: Raises = {
    "INVALID_ARGUMENT": ValueError,
    "NOT_FOUND": KeyError,
    "EXISTS": ValueError,
    "WRONG_KIND": ValueError,
    "SHAPE_MISMATCH": TypeError,
    "TYPE_MISMATCH": TypeError,
    "VALUE_OUT_OF_RANGE": OverflowError,
    "OUT_OF_BOUNDS": IndexError,
    "CLOSED": ValueError,
    "SHAPE_CHANGED": RuntimeError,
    "ABORTED": RuntimeError,
    "IN_TRANSACTION": RuntimeError,
    "PERMISSION_DENIED": PermissionError,
    "UNAUTHORIZED": PermissionError,
    "EVICTED": PermissionError,
    "UNREACHABLE": ConnectionError,
    "TIMEOUT": TimeoutError,
    "LOCK_BUSY": BlockingIOError,
    "LOCK_LOST": RuntimeError,
    "DEADLOCK": RuntimeError,
    "INTERNAL": RuntimeError,
}
_ERRNOS: Mapping[type[Exception], int] = {FileNotFoundError: errno.ENOENT, FileExistsError: errno.EEXIST}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

#: The engine serves Node too, and names options and calls as Node does.
_IN_PYTHON = {
    "maxShape": "maxshape",
    "compressionLevel cannot be used with": "A level in compression_opts cannot be used with",
    "compressionLevel": "compression_opts",
    "compressionOptions": "compression_opts",
    "scaleOffset": "scaleoffset",
    "fillValue": "fillvalue",
    "chunks: false": "chunks=False",
    "externalLinks: false": "external_links=False",
    "null or a length": "None or a length",
    "with null in": "with None in",
    "null ]": "None ]",
    "null]": "None]",
    "null,": "None,",
    "readChunk": "id.read_direct_chunk",
    "writeChunk": "id.write_direct_chunk",
    "Use read and write": "Index it to read and write",
    "Use write or copy": "Assign values, or use copy",
    "shrink=True, or { shrink: true } in Node": "shrink=True",
    "open it with { externalStorage: true }": "read it through snapshot()",
}
#: A word that is a part of a path or a quoted name is the user's own.
_NODE_WORDS = re.compile(rf"(?<![\w/\"'])(?:{'|'.join(map(re.escape, _IN_PYTHON))})(?![\w/\"'])")


class Again(BaseException):
    """The call, or the transaction, changed nothing and must start anew. `except Exception` lets it pass."""


def failure(code: str, message: str, raises: Raises | None = None) -> Exception:
    """`raises` names the types that differ for this call."""
    kind = (raises or {}).get(code) or _TYPES.get(code, OSError)
    number = errno.ENOSPC if code == "DISK_FULL" else _ERRNOS.get(kind)
    message = _NODE_WORDS.sub(lambda found: _IN_PYTHON[found[0]], message)
    error = kind(number, message) if number else kind(message)
    error.__dict__["code"] = code
    return error


@contextlib.contextmanager
def disk_errors(path: str) -> Iterator[None]:
    """Gives the system's errors the file's name, and the code that they would have from the coordinator."""
    try:
        yield
    except OSError as error:
        error.filename = path
        error.__dict__["code"] = "DISK_FULL" if error.errno in _NO_ROOM else "IO_ERROR"
        raise


def code_of(error: BaseException) -> object:
    return error.__dict__.get("code")
