"""Append the whole lines of standard input to standard output, and say on standard error how each one went.

This is a process of its own because the kernel may stop a long write halfway when its process is killed, and because
a slow disk must not hold up the app. It imports only the standard library.
"""

import os
import sys
from contextlib import suppress


def _append(line: bytes) -> str:
    size = os.fstat(1).st_size
    try:
        while line:
            line = line[os.write(1, line) :]
    except OSError as error:
        with suppress(OSError):
            os.ftruncate(1, size)
        return error.strerror or "the write failed"
    return ""


if __name__ == "__main__":
    for each in sys.stdin.buffer:
        if each.endswith(b"\n"):
            problem = _append(each)
            with suppress(OSError):  # the recorder may have been killed
                os.write(2, f"{problem}\n".encode())
