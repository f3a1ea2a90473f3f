"""Numba's cache of compiled kernels, made safe against damage and a full disk."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache


class KernelCache(FunctionCache):
    """A cache in which an entry that cannot be read or written only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # damage shows itself through many types
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def attach_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """Keep a kernel on disk. Where no folder can be written, each process compiles it."""
    with contextlib.suppress(RuntimeError):
        compiled._cache = KernelCache(function)
