"""Run every chunk of every cell: on threads, a `concurrent.futures` executor, or a Dask client."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import InputError, Seed, generator, gigabytes_limit
from unswitch.core.progress import progress_bar
from unswitch.studies.checkpoints import Checkpoints
from unswitch.studies.replicates import Cell, Replicates, run_chunk

_IN_FLIGHT = 256


class Task(NamedTuple):
    cell: int
    chunk: int
    rows: slice


class Outcomes(NamedTuple):
    """A cell's replicates, and the error of each that failed."""

    cell: Cell
    replicates: Replicates
    messages: dict[int, str]


def whole_seed(rng: Seed) -> int:
    """The number from which every chunk's seed is made."""
    drawn = int(generator(rng).integers(2**53))
    return int(rng) if isinstance(rng, int | np.integer) else drawn


def _blank(cell: Cell, count: int) -> Replicates:
    rows, labels = (count, *cell.truth.rows.shape), (count, len(cell.schemes), cell.truth.k)
    return Replicates(
        estimate=np.empty(rows),
        error=np.empty(rows),
        complete=np.empty(rows),
        labels=np.empty(labels, np.int8),
        complete_labels=np.empty(labels, np.int8),
        margin=np.empty(count),
        alpha=np.empty(count),
        flags=np.empty(count, np.int8),
    )


def _on_executor(
    executor: Any,
    tasks: Sequence[Task],
    arguments: Callable[[Task], Any],
    finish: Callable[..., None],
) -> None:
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    waiting = iter(tasks)
    pending: dict[Any, Task] = {}
    try:
        while True:
            for task in itertools.islice(waiting, _IN_FLIGHT - len(pending)):
                pending[executor.submit(run_chunk, *arguments(task))] = task
            if not pending:
                return
            for future in futures.wait(
                pending, timeout=0.2, return_when=futures.FIRST_COMPLETED
            ).done:
                finish(pending.pop(future), *future.result())
    finally:
        for future in pending:
            future.cancel()


def run_cells(
    cells: Sequence[Cell],
    replicates: int,
    seed: int,
    executor: Any,
    checkpoints: Checkpoints | None,
    progress: bool | None,
) -> list[Outcomes]:
    """Each chunk has a seed of its own, so the results do not depend on where or when it runs."""
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}."
        )
    size = sum(8 * (3 + len(cell.schemes)) * cell.truth.rows.size for cell in cells) * replicates
    gigabytes_limit("The estimates", size, "Use fewer replicates or schemes.")
    outcomes = [Outcomes(cell, _blank(cell, replicates), {}) for cell in cells]

    with progress_bar("Replicates", len(cells) * replicates, progress) as advance:

        def keep(task: Task, done: Replicates, messages: dict[int, str]) -> None:
            for whole, part in zip(outcomes[task.cell].replicates, done, strict=True):
                whole[task.rows] = part
            outcomes[task.cell].messages.update(
                {task.rows.start + r: text for r, text in messages.items()}
            )
            advance(len(done.flags))

        def finish(task: Task, done: Replicates, messages: dict[int, str]) -> None:
            if checkpoints is not None:
                checkpoints.store(task.cell, task.chunk, done, messages)
            keep(task, done, messages)

        def arguments(task: Task) -> tuple[Cell, tuple[int, ...], int]:
            return cells[task.cell], (seed, task.cell, task.chunk), task.rows.stop - task.rows.start

        tasks = []
        for c, cell in enumerate(cells):
            for chunk, span in enumerate(threads.spans(replicates, cell.chunk)):
                if checkpoints is not None and (stored := checkpoints.load(c, chunk)):
                    keep(Task(c, chunk, span), *stored)
                else:
                    tasks.append(Task(c, chunk, span))
        if executor is None:
            threads.run(lambda task: finish(task, *run_chunk(*arguments(task))), tasks)
        else:
            _on_executor(executor, tasks, arguments, finish)
    return outcomes
