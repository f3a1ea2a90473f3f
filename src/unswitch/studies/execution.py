"""Run every chunk of every cell: on threads, a `concurrent.futures` executor, or a Dask client."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import NamedTuple, Protocol

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import InputError, Seed, generator, gigabytes_limit
from unswitch.core.progress import progress_bar
from unswitch.studies.checkpoints import Checkpoints, Chunk, discard

_IN_FLIGHT = 256
_REFITTED = 8  # stored replicates of each cell that must come out the same again


class Job(Protocol):
    """One cell of a design."""

    @property
    def chunk(self) -> int:
        """The replicates in a chunk."""

    @property
    def replicate_bytes(self) -> int: ...

    def run(self, seed: tuple[int, ...], count: int, first: int | None = None) -> Chunk:
        """A chunk of `count` replicates. It may stop after the `first`."""


class Client(Protocol):
    """A Dask client."""

    def get_executor(self, *, pure: bool) -> futures.Executor: ...


Executor = futures.Executor | Client


class Task(NamedTuple):
    cell: int
    chunk: int
    rows: slice
    seed: tuple[int, ...]
    first: int | None = None


def whole_seed(rng: Seed) -> int:
    """The number from which every chunk's seed is made."""
    drawn = int(generator(rng).integers(2**53))
    return int(rng) if isinstance(rng, int | np.integer) else drawn


def _run(job: Job, task: Task) -> Chunk:
    return job.run(task.seed, task.rows.stop - task.rows.start, task.first)


def _run_all(
    jobs: Sequence[Job],
    tasks: Sequence[Task],
    executor: Executor | None,
    finish: Callable[[Task, Chunk], None],
) -> None:
    if executor is None:
        threads.run(lambda task: finish(task, _run(jobs[task.cell], task)), tasks)
        return
    pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    waiting = iter(tasks)
    pending: dict[futures.Future[Chunk], Task] = {}
    try:
        while True:
            for task in itertools.islice(waiting, _IN_FLIGHT - len(pending)):
                pending[pool.submit(_run, jobs[task.cell], task)] = task
            if not pending:
                return
            for future in futures.wait(pending, 0.2, futures.FIRST_COMPLETED).done:
                finish(pending.pop(future), future.result())
    finally:
        for future in pending:
            future.cancel()


def _resume(
    jobs: Sequence[Job],
    tasks: Sequence[Task],
    executor: Executor | None,
    checkpoints: Checkpoints,
    keep: Callable[[Task, Chunk], None],
) -> list[Task]:
    """`keep` the stored chunks, and return the tasks that are left.

    A function's settings can lie anywhere, so the only test of whether it is the same is to run it.
    """
    left = []
    probes: dict[int, tuple[Task, Chunk]] = {}
    for task in tasks:
        if (stored := checkpoints.load(task.cell, task.chunk)) is None:
            left.append(task)
        else:
            probes.setdefault(task.cell, (task._replace(first=_REFITTED), stored))
            keep(task, stored)

    def compare(task: Task, again: Chunk) -> None:
        if not probes[task.cell][1].begins_with(again):
            raise checkpoints.refusal(
                "a different fitter, loss or simulator: stored replicates came out differently "
                "when run again. (So they do if a function takes randomness from outside its rng.)"
            )

    _run_all(jobs, [task for task, _ in probes.values()], executor, compare)
    return left


def run_cells(
    jobs: Sequence[Job],
    replicates: int,
    seeds: Sequence[tuple[int, ...]],
    executor: Executor | None,
    checkpoints: Checkpoints | None,
    progress: bool | None,
) -> list[Chunk]:
    """All replicates of each cell, as one chunk.

    A chunk's seed is its cell's and its number, so the results do not depend on where or when it
    runs, and cells with one seed get the same data.
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}."
        )
    size = replicates * sum(job.replicate_bytes for job in jobs)
    gigabytes_limit("The estimates", size, "Use fewer replicates or schemes.")
    tasks = [
        Task(cell, chunk, rows, (*seeds[cell], chunk))
        for cell, job in enumerate(jobs)
        for chunk, rows in enumerate(threads.spans(replicates, job.chunk))
    ]
    wholes, lock = [Chunk({}, {}) for _ in jobs], threading.Lock()
    unstored: list[Task] = []

    with progress_bar("Replicates", len(jobs) * replicates, progress) as advance:

        def keep(task: Task, done: Chunk) -> None:
            arrays, messages = wholes[task.cell]
            with lock:
                for name, part in done.arrays.items():
                    if name not in arrays:
                        arrays[name] = np.empty((replicates, *part.shape[1:]), part.dtype)
                    arrays[name][task.rows] = part
                messages.update({task.rows.start + r: text for r, text in done.messages.items()})
            advance(task.rows.stop - task.rows.start)

        def finish(task: Task, done: Chunk) -> None:
            if checkpoints is not None:
                unstored.append(task)
                checkpoints.store(task.cell, task.chunk, done)
                unstored.remove(task)
            keep(task, done)

        if checkpoints is not None and checkpoints.resumed:
            tasks = _resume(jobs, tasks, executor, checkpoints, keep)
        try:
            _run_all(jobs, tasks, executor, finish)
        except InputError:
            # A design that was refused part-way must change, so its checkpoints are of no use.
            # They are kept if it was only the disk that failed.
            if checkpoints and checkpoints.recorded and not (checkpoints.resumed or unstored):
                discard(checkpoints.folder)
            raise
    return wholes
