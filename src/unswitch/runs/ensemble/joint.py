"""The distance of each pair of runs, and one order for all of them by least squares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel
from unswitch.core.errors import Array
from unswitch.permutations.algebra import permute
from unswitch.permutations.assignment import assign, solve, workspace
from unswitch.rules.loop import spread_rows
from unswitch.runs.ensemble.stack import Stack, inner_products, squared_lengths

_STARTS = 32
_SEARCHED_COMPONENTS = 2400  # the search keeps their inner products, in 46 MB
_MOST_SWEEPS = 100
_TIE = 1e-12  # a gain below this share of the total may be rounding


class Joint(NamedTuple):
    distances: Array  # (R, R), each pair under its own best match
    permutations: Array  # (R, K)
    signs: Array  # (R, K)


@kernel
def _best_overlaps(inner: Array, signed: bool) -> Array:
    """(A, B): the largest sum of `inner` (A, K, B, K) over a match of the components."""
    runs, k, others, _ = inner.shape
    overlaps, cost, match = np.empty((runs, others)), np.empty((k, k)), np.empty(k, np.int64)
    reals, integers = workspace(k)
    for a in range(runs):
        for b in range(others):
            for i in range(k):
                for j in range(k):
                    cost[i, j] = -abs(inner[a, i, b, j]) if signed else -inner[a, i, b, j]
            overlaps[a, b] = -solve(cost, match, reals, integers)
    return overlaps


@kernel
def _descend(inner: Array, start: int, signed: bool, perms: Array, signs: Array) -> float:
    """Match each run to the sum of the others until none moves, and return the total overlap.

    The first sweep matches every run to the run `start`. A run is left out of the sum that it is
    matched to, since its own part would hold it where it is.
    """
    runs, k = perms.shape
    pull, cost, match = np.empty((k, k)), np.empty((k, k)), np.empty(k, np.int64)
    reals, integers = workspace(k)
    for slot in range(k):
        perms[start, slot], signs[start, slot] = slot, 1
    for sweep in range(_MOST_SWEEPS):
        total, settled = 0.0, sweep > 0
        for r in range(runs):
            if sweep == 0 and r == start:
                continue
            for slot in range(k):
                for j in range(k):
                    pull[slot, j] = 0.0
            for other in range(runs):
                if other != r and (sweep > 0 or other == start):
                    for slot in range(k):
                        for j in range(k):
                            pull[slot, j] += (
                                signs[other, slot] * inner[other, perms[other, slot], r, j]
                            )
            held = 0.0
            for slot in range(k):
                held += signs[r, slot] * pull[slot, perms[r, slot]]
                for j in range(k):
                    cost[slot, j] = -abs(pull[slot, j]) if signed else -pull[slot, j]
            best = -solve(cost, match, reals, integers)
            if sweep == 0 or best > held + _TIE * abs(best):
                settled = False
                for slot in range(k):
                    perms[r, slot] = match[slot]
                    signs[r, slot] = -1 if signed and pull[slot, match[slot]] < 0 else 1
            total += best
        if settled:
            break
    return total


def _search(inner: Array, signed: bool) -> tuple[Array, Array]:
    """The best of several descents, each from one of the runs."""

    def descent(start: int) -> tuple[float, Array, Array]:
        perms, signs = np.zeros(inner.shape[:2], np.int64), np.ones(inner.shape[:2], np.int64)
        return _descend(inner, start, signed, perms, signs), perms, signs

    ends = threads.run(descent, spread_rows(len(inner), _STARTS).tolist())
    best = max(total for total, *_ in ends)
    return next((perms, signs) for total, perms, signs in ends if total >= best - _TIE * abs(best))


def _compare(stack: Stack, keep: bool) -> tuple[Array, Array]:
    """The distances of all pairs, and with `keep` the inner products of all components."""
    vectors, signed = stack.vectors, stack.geometry.signed
    count, k, _ = vectors.shape
    overlaps, kept = np.zeros((count, count)), np.empty((count * keep, k, count * keep, k))

    def work(pair: tuple[slice, slice]) -> None:
        a, b = pair
        inner = inner_products(vectors[a], vectors[b])
        overlaps[a, b] = _best_overlaps(inner, signed)
        if keep:
            kept[b, :, a], kept[a, :, b] = inner.transpose(2, 3, 0, 1), inner

    blocks = stack.blocks()
    threads.run(work, [(a, b) for at, a in enumerate(blocks) for b in blocks[at:]])
    lengths = squared_lengths(vectors).sum(axis=1)
    distances = np.triu(np.maximum(lengths[:, None] + lengths - 2 * overlaps, 0), 1)
    return (distances + distances.T) / stack.divisor, kept


def align_jointly(stack: Stack) -> Joint:
    """The orders with the least mean distance over all pairs of runs, which is that to their mean.

    With many runs the search takes a sample, and each run is then matched to the sample's mean.
    """
    count, k, _ = stack.vectors.shape
    signed = stack.geometry.signed
    sample = spread_rows(count, _SEARCHED_COMPONENTS // k)
    distances, inner = _compare(stack, keep=len(sample) == count)
    if len(sample) == count:
        return Joint(distances, *_search(inner, signed))
    some = stack.vectors[sample]
    perms, signs = _search(inner_products(some, some), signed)
    total = np.einsum("rkn,rk->kn", permute(some, perms), signs)
    pull = inner_products(total[None], stack.vectors)[0].swapaxes(0, 1)
    perms = assign(-np.abs(pull) if signed else -pull)
    negative = np.take_along_axis(pull, perms[..., None], axis=2)[..., 0] < 0
    return Joint(distances, perms, np.where(signed & negative, -1, 1))
