"""Between constrained parameters and unconstrained space, in ways that commute with permutations.

A simplex is the softmax of as many numbers as it has entries. Their mean is a spare coordinate
with a normal density of its own, so the total mass is unchanged. Stick-breaking would single out
an order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array

_SPARE_SD = 0.25


class Support(NamedTuple):
    """Where a flat vector may lie.

    Each row of `simplexes` and `covariances` is a count, then positions.
    """

    lower: Array
    upper: Array
    simplexes: Array
    covariances: (
        Array  # the count is the matrix's size, and the positions are its lower triangle, by rows
    )


def support(
    lower: Array, upper: Array, simplexes: Sequence[Array] = (), covariances: Sequence[Array] = ()
) -> Support:
    """`covariances` are matrices of positions."""

    def table(rows: list[list[int]]) -> Array:
        width = max(map(len, rows), default=1)
        return np.array([row + [0] * (width - len(row)) for row in rows], np.int64).reshape(
            -1, width
        )

    triangles = [[len(cells), *cells[np.tril_indices(len(cells))]] for cells in covariances]
    bounds = (np.ascontiguousarray(b, np.float64).ravel() for b in (lower, upper))
    return Support(*bounds, table([[len(cells), *cells] for cells in simplexes]), table(triangles))  # type: ignore[call-arg]


@lean
def constrain(u: Array, where: Support, x: Array) -> float:
    """Fill `x` from `u`, and return what is to be added to the log density."""
    total = 0.0
    for i in range(len(u)):
        lower, upper = where.lower[i], where.upper[i]
        if lower > -np.inf and upper < np.inf:
            x[i] = lower + (upper - lower) / (1 + math.exp(-u[i]))
            total += math.log(upper - lower) - abs(u[i]) - 2 * math.log1p(math.exp(-abs(u[i])))
        elif lower > -np.inf or upper < np.inf:
            x[i] = lower + math.exp(u[i]) if lower > -np.inf else upper - math.exp(u[i])
            total += u[i]
        else:
            x[i] = u[i]
    for row in where.simplexes:
        count, top, mean, mass = row[0], -np.inf, 0.0, 0.0
        for i in row[1 : 1 + count]:
            top, mean = max(top, u[i]), mean + u[i] / count
        for i in row[1 : 1 + count]:
            x[i] = math.exp(u[i] - top)
            mass += x[i]
        for i in row[1 : 1 + count]:
            x[i] /= mass
        total += count * (mean - top - math.log(mass))
        total -= 0.5 * (mean / _SPARE_SD) ** 2 + math.log(_SPARE_SD * math.sqrt(2 * math.pi))
    for row in where.covariances:  # a Cholesky factor with the log of its diagonal
        d = row[0]
        for i in range(d):
            at = 1 + i * (i + 1) // 2
            total += math.log(2) + (d - i + 1) * u[row[at + i]]
            for j in range(i + 1):
                other, value = 1 + j * (j + 1) // 2, 0.0
                for c in range(j + 1):
                    left, right = u[row[at + c]], u[row[other + c]]
                    value += (math.exp(left) if c == i else left) * (
                        math.exp(right) if c == j else right
                    )
                x[row[at + j]] = value
    return total


@kernel
def constrain_all(u: Array, where: Support) -> tuple[Array, Array]:
    """`constrain` for each row of `u`."""
    x, terms = np.empty_like(u), np.empty(len(u))
    for s in range(len(u)):
        terms[s] = constrain(u[s], where, x[s])
    return x, terms


def unconstrain(x: Array, where: Support, rng: np.random.Generator) -> Array:
    """Rows `u` that `constrain` takes to the rows of `x`. Not finite outside the support."""
    with np.errstate(all="ignore"):
        above, below = np.log(x - where.lower), np.log(where.upper - x)
        has_lower = np.isfinite(where.lower)
        has_upper = np.isfinite(where.upper)
        u = np.where(
            has_lower, np.where(has_upper, above - below, above), np.where(has_upper, below, x)
        )
        for count, *cells in where.simplexes:
            logs = np.log(x[:, cells[:count]])
            u[:, cells[:count]] = (
                logs - logs.mean(axis=1, keepdims=True) + _SPARE_SD * rng.normal(size=(len(x), 1))
            )
    for d, *cells in where.covariances:
        rows, columns = np.tril_indices(d)
        matrices = np.zeros((len(x), d, d))
        matrices[:, rows, columns] = x[:, cells[: len(rows)]]
        root = np.linalg.cholesky(matrices)
        root[:, range(d), range(d)] = np.log(root[:, range(d), range(d)])
        u[:, cells[: len(rows)]] = root[:, rows, columns]
    return u
