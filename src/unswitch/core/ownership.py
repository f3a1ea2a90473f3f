"""Tell the files that unswitch wrote, and that nobody has changed since, from all others.

A CSV file has no room for a signature, so the record stands beside the contents: in an extended
attribute where the file system has them, and otherwise in the user's folder of program state.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from pathlib import Path

_ATTRIBUTE = "user.unswitch"


def _fingerprint(path: Path) -> bytes:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}".encode()


def _record(path: Path) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "unswitch", hashlib.sha256(os.fsencode(path.resolve())).hexdigest())


def claim(path: Path) -> None:
    """Record that unswitch wrote this file. Without a record it is only protected the more."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, _fingerprint(path))
            return
    with contextlib.suppress(OSError):
        _record(path).parent.mkdir(parents=True, exist_ok=True)
        _record(path).write_bytes(_fingerprint(path))


def is_ours(path: Path) -> bool:
    """Whether a file is still as unswitch wrote it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE) == _fingerprint(path)
    with contextlib.suppress(OSError):
        return _record(path).read_bytes() == _fingerprint(path)
    return False
