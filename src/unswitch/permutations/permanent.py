"""Permanents: sums over permutations of products, Σ_σ Π_k A[k, σ(k)], from log A.

The recursion over subsets adds only positive terms, in K·2^(K−1) steps. Small matrices go
through it many at a time. Large or badly scaled ones are first scaled by the assignment's
potentials, and split into blocks by dropping entries that provably do not matter.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array, InputError, LimitError
from unswitch.core.vector import exp
from unswitch.permutations.assignment import check_components, solve, workspace

MAX_BLOCK = 22
_BATCHED_UP_TO = 10
_LANES = 32
_SAFE = 1e-200  # above this, terms lost to underflow are far below rounding error


@lean
def _subset_sums(a: Array, backward: bool, sums: Array) -> None:
    """sums[T] = the permanent of the columns T and the first (or last) |T| rows of each of `a`."""
    k, _, lanes = a.shape
    for lane in range(lanes):
        sums[0, lane] = 1.0
    for subset in range(1, 1 << k):
        size = 0
        for j in range(k):
            size += (subset >> j) & 1
        row = k - size if backward else size - 1
        for lane in range(lanes):
            sums[subset, lane] = 0.0
        for j in range(k):
            if (subset >> j) & 1:
                rest = subset ^ (1 << j)
                for lane in range(lanes):
                    sums[subset, lane] += sums[rest, lane] * a[row, j, lane]


@kernel
def _shares(a: Array, forward: Array) -> Array:
    """The share of each permanent in which row k takes column j: (K, K, lanes)."""
    k, _, lanes = a.shape
    everything = (1 << k) - 1
    backward, shares = np.empty_like(forward), np.zeros_like(a)
    _subset_sums(a, True, backward)
    for subset in range(everything):
        row = 0
        for j in range(k):
            row += (subset >> j) & 1
        for j in range(k):
            if not (subset >> j) & 1:
                rest = everything ^ subset ^ (1 << j)
                for lane in range(lanes):
                    shares[row, j, lane] += forward[subset, lane] * backward[rest, lane]
    for row in range(k):
        for j in range(k):
            for lane in range(lanes):
                shares[row, j, lane] *= a[row, j, lane] / forward[everything, lane]
    return shares


@kernel
def _batched(logs: Array, out: Array, marginals: Array) -> None:
    """Scale by row and column maxima. Leaves NaN where that was not enough."""
    count, k, _ = logs.shape
    a, sums = np.empty((k, k, _LANES)), np.empty((1 << k, _LANES))
    top, shift = np.empty(_LANES), np.empty(_LANES)
    lanes, cells, flat = a.shape[2], a.reshape(k * k, _LANES), a.reshape(-1)
    for first in range(0, count, lanes):
        for lane in range(lanes):
            s = min(first + lane, count - 1)
            shift[lane] = 0.0
            for row in range(k):
                for j in range(k):
                    a[row, j, lane] = logs[s, row, j]
        for along, across in ((1, k), (k, 1)):
            for line in range(k):
                for lane in range(lanes):
                    top[lane] = -1e300
                for j in range(k):
                    for lane in range(lanes):
                        top[lane] = max(top[lane], cells[line * across + j * along, lane])
                for j in range(k):
                    for lane in range(lanes):
                        cells[line * across + j * along, lane] -= top[lane]
                for lane in range(lanes):
                    shift[lane] += top[lane]
        for i in range(len(flat)):
            flat[i] = exp(flat[i])
        _subset_sums(a, False, sums)
        used = min(lanes, count - first)
        for lane in range(used):
            total = sums[(1 << k) - 1, lane]
            out[first + lane] = math.log(total) + shift[lane] if total > _SAFE else np.nan
        if len(marginals):
            shares = _shares(a, sums)
            for lane in range(used):
                for row in range(k):
                    for j in range(k):
                        marginals[first + lane, row, j] = shares[row, j, lane]


@lean
def _cheapest_paths(cost: Array, perm: Array, paths: Array) -> None:
    """Fill paths[a, b] with the least extra cost of a chain of slots from a to b.

    Along a chain each slot takes the next one's component.
    """
    k = len(cost)
    for a in range(k):
        for b in range(k):
            paths[a, b] = cost[a, perm[b]] - cost[a, perm[a]]
        paths[a, a] = np.inf
    for via in range(k):
        for a in range(k):
            if a != via:
                first = paths[a, via]
                for b in range(k):
                    paths[a, b] = min(paths[a, b], first + paths[via, b])


@kernel
def _by_blocks(logs: Array, tolerance: float, largest: int, out: Array, marginals: Array) -> None:
    """Fill the NaN of `out`. A block that is too large leaves its NaN.

    A permutation that uses a dropped entry holds a cycle worth at most exp(−cutoff) of the best
    term. There are fewer than 3·K! cycles, and what multiplies each is at most the permanent, so
    the relative error is below `tolerance`.
    """
    count, k, _ = logs.shape
    reals, integers = workspace(k)
    cost, paths = np.empty((k, k)), np.empty((k, k))
    perm = np.empty(k, np.int64)
    members = np.empty(k, np.int64)
    placed = np.empty(k, np.int64)
    cutoff = math.lgamma(k + 1.0) + math.log(3.0 / tolerance)
    for s in range(count):
        if not np.isnan(out[s]):
            continue
        for row in range(k):
            placed[row] = 0
            for j in range(k):
                cost[row, j] = -logs[s, row, j]
                if len(marginals):
                    marginals[s, row, j] = 0.0
        out[s] = -solve(cost, perm, reals, integers)
        if out[s] == -np.inf:
            continue
        for row in range(k):
            for j in range(k):
                cost[row, j] -= reals[0, row] + reals[1, j]
        _cheapest_paths(cost, perm, paths)
        for seed in range(k):
            if placed[seed]:
                continue
            members[0], placed[seed], size, visited = seed, 1, 1, 0
            while visited < size:
                slot = members[visited]
                visited += 1
                for other in range(k):
                    if not placed[other] and paths[slot, other] + paths[other, slot] < cutoff:
                        members[size], placed[other] = other, 1
                        size += 1
            if size > largest:
                out[s] = np.nan
                return
            a, sums = np.empty((size, size, 1)), np.empty((1 << size, 1))
            for row in range(size):
                for j in range(size):
                    a[row, j, 0] = exp(-cost[members[row], perm[members[j]]])
            _subset_sums(a, False, sums)
            out[s] += math.log(sums[(1 << size) - 1, 0])
            if len(marginals):
                shares = _shares(a, sums)
                for row in range(size):
                    for j in range(size):
                        marginals[s, members[row], perm[members[j]]] = shares[row, j, 0]


def _permanents(
    log_entries: Any, tolerance: float, largest: int, shares: bool
) -> tuple[Array, Array]:
    entries = np.asarray(log_entries, dtype=np.float64, order="C")
    if entries.ndim < 2 or entries.shape[-1] != entries.shape[-2] or entries.shape[-1] == 0:
        raise InputError(f"log_entries must have the shape (..., K, K), not {entries.shape}.")
    if not entries.max(initial=0.0) < np.inf:
        raise InputError("log_entries holds NaN or +inf. Use -inf for an entry of zero.")
    k = entries.shape[-1]
    check_components(k)
    logs = entries.reshape(-1, k, k)
    out = np.full(len(logs), np.nan)
    marginals = np.empty((len(logs) if shares else 0, k, k))

    def work(span: slice) -> None:
        if k <= _BATCHED_UP_TO:
            _batched(logs[span], out[span], marginals[span])
        if np.isnan(out[span]).any():
            _by_blocks(logs[span], tolerance, largest, out[span], marginals[span])
        if np.isnan(out[span]).any():
            raise LimitError(
                f"More than {largest} of the {k} components overlap, which is too many to sum "
                "over their permutations. Use the default method, which needs no such sum."
            )

    threads.run(work, threads.spans(len(logs), int(np.clip(2**19 >> min(k, largest), 1, 4096))))
    return out.reshape(entries.shape[:-2]), marginals.reshape(entries.shape if shares else 0)


def log_permanent(
    log_entries: ArrayLike, *, tolerance: float = 1e-13, largest: int = MAX_BLOCK
) -> Array:
    """The log of a sum over all permutations: log Σ_σ exp(Σ_k log_entries[..., k, σ(k)]).

    Parameters
    ----------
    log_entries : array (..., K, K)
        The logs of each matrix's entries.
    tolerance
        A bound on the relative error.
    largest
        A matrix is refused if it does not split into blocks of at most this many rows.

    Returns
    -------
    array (...)

    Examples
    --------
    >>> import numpy as np, unswitch as us
    >>> round(float(np.exp(us.permutations.log_permanent(np.zeros((3, 3))))))
    6
    """
    return _permanents(log_entries, tolerance, min(largest, MAX_BLOCK), shares=False)[0]


def permanent_marginals(log_entries: ArrayLike, *, tolerance: float = 1e-13) -> tuple[Array, Array]:
    """Log permanents, and the share of each that comes from each entry.

    Parameters
    ----------
    log_entries, tolerance
        As for `log_permanent`.

    Returns
    -------
    log_permanents : array (...)
    marginals : array (..., K, K)
        The probability that slot k takes component j.

    Examples
    --------
    >>> import numpy as np, unswitch as us
    >>> us.permutations.permanent_marginals(np.log([[3, 1], [1, 1]]))[1].round(2).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    return _permanents(log_entries, tolerance, MAX_BLOCK, shares=True)
