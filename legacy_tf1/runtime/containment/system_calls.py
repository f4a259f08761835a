"""The calls into the C library that Python has no function for."""

import ctypes
import errno
import os
import sys
from typing import Any


def call_linux(name: str, *arguments: Any) -> int:
    """Calls a function of Linux's C library, and raises `OSError` if it fails."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, f"{name} needs Linux")
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
    return int(result)
