"""Kernels over allocations z (S, n), shared by the rules that take them."""

from __future__ import annotations

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel
from unswitch.core.errors import Array, InputError

_RANGE = "A label is negative, or not below the number of components. Labels count from 0."


@kernel
def check_range(z: Array, k: int) -> None:
    """Every other kernel here trusts the labels, so this comes first."""
    flat, outside = z.reshape(-1), False
    for i in range(len(flat)):
        outside |= (flat[i] < 0) | (flat[i] >= k)
    if outside:
        raise InputError(_RANGE)


@kernel
def first_seen(z: Array, k: int) -> Array:
    """Where each label first occurs (S, K, 1): an order of components that ignores their names."""
    draws, n = z.shape
    first = np.full((draws, k, 1), np.float64(n))
    for s in range(draws):
        missing = k
        for i in range(n):
            if first[s, z[s, i], 0] == n:
                first[s, z[s, i], 0] = i
                missing -= 1
                if missing == 0:
                    break
    return first


@kernel
def mismatches(z: Array, pivot: Array, k: int) -> Array:
    """costs[s, slot, j]: the observations with label j whose pivot label is not `slot`."""
    draws, n = z.shape
    costs, table = np.empty((draws, k, k)), np.empty((4, k * k), np.int32)
    cell = (pivot * k).astype(np.uint64)
    for s in range(draws):
        table[:] = 0
        for i in range(0, n - 3, 4):  # four tables, so that a run of equal labels does not stall
            for lane in range(4):
                table[lane, cell[np.uint64(i + lane)] + np.uint64(z[s, np.uint64(i + lane)])] += 1
        for i in range(n - n % 4, n):
            table[0, cell[i] + np.uint64(z[s, i])] += 1
        for c in range(k * k):
            table[0, c] += table[1, c] + table[2, c] + table[3, c]
        for j in range(k):
            size = 0
            for slot in range(k):
                size += table[0, slot * k + j]
            for slot in range(k):
                costs[s, slot, j] = size - table[0, slot * k + j]
    return costs


@kernel
def votes(z: Array, perms: Array) -> Array:
    """How often each observation has each new label, (K, n)."""
    draws, n = z.shape
    k = perms.shape[1]
    counts, new = np.zeros((k, n), np.int32), np.empty(k, np.uint64)
    for s in range(draws):
        for slot in range(k):
            new[perms[s, slot]] = slot
        for i in range(n):
            counts[new[np.uint64(z[s, i])], i] += 1
    return counts


@kernel
def _sums_by_label(z: Array, values: Array, k: int) -> Array:
    """(S, K, m): the sums of `values` (n, m) over each label's observations."""
    draws, n = z.shape
    sums = np.zeros((draws, k, values.shape[1]))
    for s in range(draws):
        for i in range(n):
            j = np.uint64(z[s, i])
            for a in range(values.shape[1]):
                sums[s, j, a] += values[i, a]
    return sums


def totals_by_label(z: Array, values: Array, k: int) -> Array:
    """`_sums_by_label` on threads, with the labels checked."""
    values = np.ascontiguousarray(values, np.float64)

    def work(span: slice) -> Array:
        check_range(z[span], k)
        return _sums_by_label(z[span], values, k)

    return np.concatenate(threads.run(work, threads.spans(len(z), 2**17 // z.shape[1])))


def label_counts(z: Array, k: int) -> Array:
    """(S, K): each component's number of observations."""
    return totals_by_label(z, np.ones((z.shape[1], 1)), k)[..., 0]
