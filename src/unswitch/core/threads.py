"""Run pieces of work on every core, with results that do not depend on the number of cores.

Callers cut their work into pieces by its size alone and combine the results in order.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_job = threading.local()


class _StoppedError(Exception):
    """Another thread of the same job failed or was interrupted."""


def count() -> int:
    """The number of threads: the cores open to this process, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(count() - 1, 1), thread_name_prefix="unswitch")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _OneBlasThread(contextlib.ContextDecorator):
    """Holds BLAS to one thread while any call is inside: its threads change a sum's last digits."""

    def __init__(self) -> None:
        self.lock, self.depth = threading.Lock(), 0

    @functools.cached_property
    def controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self.lock:
            if self.depth == 0:
                self.limit = self.controller.limit(limits=1, user_api="blas")
            self.depth += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.depth -= 1
            if self.depth == 0:
                self.limit.restore_original_limits()


reproducible = _OneBlasThread()


def checkpoint() -> None:
    """Leave a long piece of work if its job has failed, as after Ctrl-C."""
    if getattr(_job, "errors", None):
        raise _StoppedError


def spans(size: int, step: int) -> list[slice]:
    """Cut range(size) into slices of `step` items."""
    step = max(int(step), 1)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def run(work: Callable[[T], R], pieces: Sequence[T], *, serial: bool = False) -> list[R]:
    """`[work(piece) for piece in pieces]`, on threads unless it is already inside such a job."""
    results: list[Any] = [None] * len(pieces)
    if serial or len(pieces) < 2 or count() < 2 or getattr(_job, "errors", None) is not None:
        for index, piece in enumerate(pieces):
            checkpoint()
            results[index] = work(piece)
        return results

    errors: list[BaseException] = []
    ticket = itertools.count()

    def take_pieces() -> None:
        _job.errors = errors
        try:
            while not errors and (index := next(ticket)) < len(pieces):
                results[index] = work(pieces[index])
        except BaseException as error:
            errors.append(error)
        finally:
            _job.errors = None

    helpers = [_pool().submit(take_pieces) for _ in range(min(count(), len(pieces)) - 1)]
    try:
        take_pieces()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]
    return results
