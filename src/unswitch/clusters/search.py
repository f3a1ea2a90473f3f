"""The search for the partition of least expected loss: descents, and kicks out of their minima."""

from __future__ import annotations

import numpy as np

from unswitch.clusters import exact
from unswitch.clusters.losses import Allocations, Loss
from unswitch.clusters.moves import NOWHERE, Descent
from unswitch.core import threads
from unswitch.core.errors import Array

# A sweep reads about n · draws · clusters counts. Small problems get more starts and more kicks,
# as many as these numbers of reads allow, within these ranges.
_START_READS, _STARTS = 4e7, (4, 32)
_KICK_READS, _KICKS = 2e8, (2, 60)  # that may fail in a row
_AGREED_SHARE = 4  # if most starts end at one partition, one in this many kicks is enough
_MOST_KICKS = 2  # in all, as a multiple of those that may fail in a row
_LINES = 2  # the best starts, each of which is kicked on its own
_ROUGH_DRAWS, _ROUGH_SWEEPS = 100, 4  # the first sweeps move most, and need few draws


def _descend(
    allocations: Allocations, loss: Loss, cap: int, number: int, rng: np.random.Generator
) -> Descent:
    """One start: in turn from a draw, and from placing the observations one by one."""
    order = rng.permutation(allocations.n)
    labels = allocations.draw(int(rng.integers(allocations.draws)))
    places = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    labels = np.where(places < (0 if number % 2 else cap), places, NOWHERE)
    if allocations.draws > 2 * _ROUGH_DRAWS:
        few = allocations.select(
            np.sort(rng.choice(allocations.draws, _ROUGH_DRAWS, replace=False))
        )
        rough = Descent(few, loss, labels, cap)
        for _ in range(_ROUGH_SWEEPS):
            rough.sweep(order)
        labels = rough.labels
    descent = Descent(allocations, loss, labels, cap)
    descent.settle(order)
    return descent


def _kicked(descent: Descent, rng: np.random.Generator) -> Descent:
    """Found a new cluster, from those that some draws all put with one observation.

    If there is no room for it, another cluster gives way, most likely a small one.
    """
    given, sizes, doubtful = descent.allocations, descent.state.sizes, descent.doubtful()
    founder = rng.choice(doubtful) if rng.random() < 0.75 else rng.integers(given.n)
    draws = rng.integers(given.draws, size=2 ** rng.integers(6))
    joins = (given.codes[:, draws] == given.codes[founder, draws]).all(axis=1)
    cluster = np.argmin(sizes * rng.exponential(size=len(sizes)))
    touched = np.flatnonzero(joins | (descent.labels == cluster))
    trial = descent.moved(touched, np.where(joins[touched], cluster, NOWHERE))
    others = rng.permutation(np.setdiff1d(doubtful, touched))
    trial.sweep(np.concatenate([others, rng.permutation(touched)]))
    trial.relax(trial.doubtful())
    return trial


def _improve(best: Descent, patience: int, rng: np.random.Generator) -> Descent:
    """Keep each kick that ends lower, until `patience` of them have failed in a row."""
    first = least = best.cost()
    failures = 0
    for _ in range(_MOST_KICKS * patience):
        trial, failures = _kicked(best, rng), failures + 1
        if (cost := trial.cost()) < least:
            best, least, failures = trial, cost, 0
        if failures == patience:
            break
    if least < first:
        best.settle(rng.permutation(best.allocations.n))
    return best


def local_search(allocations: Allocations, loss: Loss, cap: int, rng: np.random.Generator) -> Array:
    """The best labels (n,) found, with at most `cap` clusters."""
    reads = allocations.codes.size * min(allocations.counts.max(), cap)
    starts = int(np.clip(_START_READS / reads, *_STARTS))
    kicks = int(np.clip(_KICK_READS / reads, *_KICKS))

    def start(job: tuple[int, np.random.Generator]) -> tuple[int, Array]:
        descent = _descend(allocations, loss, cap, *job)
        return descent.cost(), descent.labels

    ends = threads.run(start, list(enumerate(rng.spawn(starts))))
    together = np.zeros(allocations.n, np.int64)  # far from every draw, yet it can be the best
    ends.append((Descent(allocations, loss, together, 1).cost(), together))
    ends.sort(key=lambda end: end[0])
    if ends[0][0] == ends[starts // 2][0]:
        kicks = -(-kicks // _AGREED_SHARE)

    def line(job: tuple[Array, np.random.Generator]) -> tuple[int, Array]:
        labels, source = job
        descent = Descent(allocations, loss, labels, cap)
        descent.settle(source.permutation(allocations.n))
        descent = _improve(descent, kicks, source)
        return descent.cost(), descent.labels

    jobs = [(labels, source) for (_, labels), source in zip(ends, rng.spawn(_LINES), strict=False)]
    return min(threads.run(line, jobs), key=lambda end: end[0])[1]


def best_partition(
    allocations: Allocations, loss: Loss, cap: int, rng: np.random.Generator
) -> Array:
    """The labels (n,) of least expected loss, with the largest cluster first."""
    if allocations.n <= exact.MOST_OBSERVATIONS:
        labels = exact.best_of_all(allocations, loss, cap)
    else:
        labels = local_search(allocations, loss, cap, rng)
    _, firsts, inverse, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((firsts, -sizes)))[inverse]
