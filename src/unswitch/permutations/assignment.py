"""The assignment problem, with ties broken by the components' values and not by their labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import inline, kernel, lean
from unswitch.core.errors import Array, InputError, LimitError, real_array
from unswitch.permutations.algebra import invert

MAX_COMPONENTS = 500


def check_components(k: int) -> None:
    """Refuse more components than the cubic assignment is meant for."""
    if k > MAX_COMPONENTS:
        raise LimitError(
            f"There are {k} components, and matching takes at most {MAX_COMPONENTS}. "
            "Check that this is the component axis, or sort with the ordering rule."
        )


@inline
def _compare(keys: Array, a: int, b: int) -> int:
    for f in range(keys.shape[1]):
        if keys[a, f] != keys[b, f]:
            return -1 if keys[a, f] < keys[b, f] else 1
    return 0


@lean
def sort_components(keys: Array, order: Array) -> None:
    """Fill `order` with the stable dictionary order of the rows of `keys` (K, m)."""
    for j in range(len(keys)):
        place = j
        while place > 0 and _compare(keys, j, order[place - 1]) < 0:
            order[place] = order[place - 1]
            place -= 1
        order[place] = j


@kernel
def _sort_draws(keys: Array, perms: Array) -> None:
    for s in range(len(keys)):
        sort_components(keys[s], perms[s])


def canonical(keys: Array) -> Array:
    """The permutations that put each draw's components (S, K, m) in dictionary order."""
    perms = np.empty(keys.shape[:2], np.int64)
    _sort_draws(np.ascontiguousarray(keys), perms)
    return perms


@kernel
def workspace(k: int) -> tuple[Array, Array]:
    """Scratch for `solve`, which leaves the row and column potentials in the first two rows."""
    return np.empty((3, k)), np.empty((3, k), np.int64)


@lean
def solve(cost: Array, perm: Array, reals: Array, integers: Array) -> float:
    """Minimise Σ cost[k, perm[k]] by shortest augmenting paths, from the row minima.

    Returns the minimum, which is infinite if every permutation meets an infinite cost.
    """
    k = len(cost)
    row_potential, column_potential, distance = reals[0], reals[1], reals[2]
    owner, came_from, reached = integers[0], integers[1], integers[2]
    for j in range(k):
        owner[j], column_potential[j] = -1, 0.0
    for row in range(k):
        best, least = 0, cost[row, 0]
        for j in range(1, k):
            if cost[row, j] < least:
                best, least = j, cost[row, j]
        if least == np.inf:
            return np.inf
        row_potential[row], perm[row] = least, -1
        if owner[best] < 0:
            owner[best], perm[row] = row, best

    for start in range(k):
        if perm[start] >= 0:
            continue
        for j in range(k):
            distance[j], reached[j] = np.inf, 0
        row, length, column = start, 0.0, -1
        while row >= 0:
            column, nearest, base = -1, np.inf, length - row_potential[row]
            for j in range(k):
                if not reached[j]:
                    through = base + cost[row, j] - column_potential[j]
                    if through < distance[j]:
                        distance[j], came_from[j] = through, row
                    if distance[j] < nearest:
                        column, nearest = j, distance[j]
            if column < 0:
                return np.inf
            reached[column], length, row = 1, nearest, owner[column]
        row_potential[start] += length
        for j in range(k):
            if reached[j] and owner[j] >= 0:
                row_potential[owner[j]] += length - distance[j]
                column_potential[j] -= length - distance[j]
        while column >= 0:
            row = came_from[column]
            owner[column] = row
            column, perm[row] = perm[row], column

    total = 0.0
    for row in range(k):
        total += cost[row, perm[row]]
    return total


@lean
def cheapest_paths(cost: Array, perm: Array, paths: Array) -> float:
    """Fill paths[a, b] with the least extra cost of a chain of slots from a to b.

    Along a chain each slot takes the next one's component. Returns the cost of the cheapest
    closed chain: the margin between the optimal `perm` and the second-best permutation.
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
    margin = np.inf
    for a in range(k):
        margin = min(margin, paths[a, a])
    return max(margin, 0.0)


@lean
def prefer_identity(keys: Array, perm: Array) -> None:
    """Among components with identical keys, leave each in its own slot where possible."""
    for slot in range(len(perm)):
        while perm[slot] != slot and perm[perm[slot]] != perm[slot]:
            mine = perm[slot]
            if _compare(keys, mine, perm[mine]) != 0:
                break
            perm[slot], perm[mine] = perm[mine], mine


@kernel
def assign_into(costs: Array, keys: Array, perms: Array, margins: Array) -> float:
    """Solve each of `costs` (S, K, K) into `perms`, and return the total cost.

    `keys` (S, K, m) break ties. `margins` (S) is filled unless it is empty.
    """
    draws, k, _ = costs.shape
    reals, integers = workspace(k)
    order = np.empty(k, np.int64)
    seen = np.full(k, -1)
    ordered = np.empty((k, k))
    total = 0.0
    for s in range(draws):
        clear = True  # the row minima are unique and form a permutation
        for row in range(k):
            best, least, runner_up = 0, costs[s, row, 0], np.inf
            for j in range(1, k):
                value = costs[s, row, j]
                runner_up = min(runner_up, max(least, value))
                best = j if value < least else best
                least = min(least, value)
            if seen[best] == s or not least < runner_up:
                clear = False
                break
            seen[best], perms[s, row] = s, best
        if not clear:
            sort_components(keys[s], order)
            for row in range(k):
                for j in range(k):
                    ordered[row, j] = costs[s, row, order[j]]
            if not solve(ordered, perms[s], reals, integers) < np.inf:
                raise InputError("The costs overflow. Rescale the largest values.")
            for a in range(k):  # where a swap costs nothing, rounding must not decide
                for b in range(a + 1, k):
                    i, j = perms[s, a], perms[s, b]
                    if j < i and ordered[a, j] + ordered[b, i] == ordered[a, i] + ordered[b, j]:
                        perms[s, a], perms[s, b] = j, i
                perms[s, a] = order[perms[s, a]]
            prefer_identity(keys[s], perms[s])
        for row in range(k):
            total += costs[s, row, perms[s, row]]
        if len(margins):
            margins[s] = cheapest_paths(costs[s], perms[s], ordered)
    return total


def assign(costs: Any) -> Array:
    """For `costs` (S, K, K), the permutations (S, K) that minimise Σ_k costs[s, k, perm[s, k]]."""
    costs = real_array("costs", costs, 3, "(draws, K, K)")
    draws, k, columns = costs.shape
    if k != columns:
        raise InputError(f"costs must have the shape (draws, K, K), not {costs.shape}.")
    check_components(k)
    perms = np.empty((draws, k), np.int64)

    def work(span: slice) -> None:
        assign_into(costs[span], costs[span].swapaxes(1, 2).copy(), perms[span], np.empty(0))

    threads.run(work, threads.spans(draws, 2**16 // k**2))
    return perms


def common_order(permutations: Array, reference: Array) -> Array:
    """The order of slots with which `permutations[:, order]` agrees best with `reference`."""
    k = reference.shape[1]
    matches = np.take_along_axis(invert(permutations), reference, axis=1) + k * np.arange(k)
    return assign(-np.bincount(matches.ravel(), minlength=k * k).reshape(1, k, k))[0]
