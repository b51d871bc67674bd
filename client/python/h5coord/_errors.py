"""Failures are the built-in exceptions that h5py raises, with h5coord's code in the attribute `code`."""

import contextlib
import errno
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


def failure(code: str, message: str, raises: Raises | None = None) -> Exception:
    """`raises` names the types that differ for this call."""
    kind = (raises or {}).get(code) or _TYPES.get(code, OSError)
    number = errno.ENOSPC if code == "DISK_FULL" else _ERRNOS.get(kind)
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
