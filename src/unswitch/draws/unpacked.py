"""A temporary file of draws that were stored in chunks, so that each chunk is unpacked once.

One draw from a compressed chunk costs as much as all of it, and `relabel` looks at scattered draws
some dozens of times.
"""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from unswitch.core.errors import Array


class Unpacked:
    """Room for `count` draws like `first` (1, ...), filled as they are asked for.

    It keeps nothing if that would take over half of the free room, or in another process.
    """

    def __init__(self, count: int, first: Array) -> None:
        self.count, self.first = count, first
        self._kept = np.zeros(count, bool)
        self._lock, self._process = threading.Lock(), os.getpid()
        self._file: io.BufferedRandom | None = None
        self._failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpacked, (self.count, self.first)

    def read(self, rows: Array, fetch: Callable[[int], tuple[int, Array]]) -> Array | None:
        """The draws at rising `rows`, or None if they cannot be kept.

        `fetch` gives a span of draws that includes a row, after the position of its first.
        """
        if os.getpid() != self._process:
            return None
        with self._lock:
            for row in rows.tolist():
                if not (self._kept[row] or self._keep(row, fetch)):
                    return None
            assert self._file is not None
            values = np.empty((len(rows), *self.first.shape[1:]), self.first.dtype)
            starts = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1)]
            for start, run in zip(starts, np.split(values, starts[1:]), strict=True):
                self._file.seek(int(rows[start]) * self.first.nbytes)
                self._file.readinto(run.reshape(-1).view(np.uint8).data)
            return values

    def _keep(self, row: int, fetch: Callable[[int], tuple[int, Array]]) -> bool:
        if self._failed:
            return False
        start, values = fetch(row)
        try:
            if self._file is None:
                if (
                    2 * self.count * self.first.nbytes
                    > shutil.disk_usage(tempfile.gettempdir()).free
                ):
                    raise OSError
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(start * self.first.nbytes)
            self._file.write(
                np.ascontiguousarray(values, self.first.dtype).reshape(-1).view(np.uint8).data
            )
            self._file.flush()
        except OSError:
            self._failed, self._kept[:] = True, False
            return False
        self._kept[start : start + len(values)] = True
        return True
