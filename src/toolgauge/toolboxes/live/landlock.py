"""Have the kernel refuse this process, and all that it starts, any write outside some folders.

As a program it takes those folders as JSON and then a command, which it executes. It imports little, to start fast.
The numbers are those of linux/landlock.h, and are the same on every architecture.
"""

import ctypes
import json
import os
import stat
import struct
import sys

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_THE_VERSION = 1
_RULE_OF_A_PATH = 1
_SET_NO_NEW_PRIVILEGES = 38
_OLDEST_VERSION = 3  # of Linux 6.2. Before it, any file could be truncated
_WRITES_TO_A_FILE = 1 << 1 | 1 << 14  # writing and truncating
_WRITES_TO_A_FOLDER = sum(1 << bit for bit in range(4, 14))  # removing, making, linking and moving
_ALL_WRITES = _WRITES_TO_A_FILE | _WRITES_TO_A_FOLDER
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    """Return a system call's result, or raise OSError if it failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock failed: {os.strerror(ctypes.get_errno())}")
    return result


def _system_call(*arguments: int | bytes | None) -> int:
    c_arguments = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    return int(_libc.syscall(*c_arguments))


def is_available() -> bool:
    """Whether this kernel has a version of Landlock that can confine every kind of write."""
    return sys.platform == "linux" and _system_call(_CREATE_RULESET, None, 0, _ASK_FOR_THE_VERSION) >= _OLDEST_VERSION


def confine(writable: list[str]) -> None:
    """Forbid this process, from now on, to write anywhere but under these paths.

    Call it while the process has one thread, since it binds only that thread and what that goes on to start.
    """
    handled = struct.pack("=Q", _ALL_WRITES)
    ruleset = _checked(_system_call(_CREATE_RULESET, handled, len(handled), 0))
    for path in filter(os.path.exists, writable):
        opened = os.open(path, os.O_PATH)
        allowed = _ALL_WRITES if stat.S_ISDIR(os.fstat(opened).st_mode) else _WRITES_TO_A_FILE
        _checked(_system_call(_ADD_RULE, ruleset, _RULE_OF_A_PATH, struct.pack("=Qi", allowed, opened), 0))
        os.close(opened)
    _checked(_libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_system_call(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


if __name__ == "__main__":
    confine(json.loads(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
