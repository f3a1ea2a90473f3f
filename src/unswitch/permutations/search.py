"""Branch and bound over permutations for a quadratic form with a full weight matrix.

With δ = θ_σ − θ₀, the form δᵀWδ is split into three parts:

- block-diagonal terms, an assignment problem whose potentials bound the slots not yet filled;
- ‖Lδ + Be‖² with L lower triangular, whose first rows depend on the first slots alone;
- eᵀCe, where e holds what no permutation changes: the sum of δ over the components, and any
  shared parameters. Knowing that sum tightens every partial bound.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array, InputError
from unswitch.permutations.assignment import solve
from unswitch.permutations.ties import TIE

BEST, SECOND_BEST, SUM = 0, 1, 2
_RIDGE = 1e-6  # makes the triangular part definite, and is taken back in the blocks
_PULL = 100.0  # how firmly the bounds hold δ to its known sum


class Form(NamedTuple):
    """A weight matrix, split for `search`."""

    blocks: Array  # (K, d, d)
    lower: Array  # L, (K·d, K·d)
    offsets: Array  # B, (K·d, d + shared)
    constant: Array  # C

    def times(self, factor: float) -> Form:
        """The form of `factor` times the weight."""
        root = math.sqrt(factor)
        return Form(
            self.blocks * factor, self.lower * root, self.offsets * root, self.constant * factor
        )


@threads.reproducible
def split_form(weight: Array, k: int, d: int) -> Form:
    """Split a symmetric weight whose rows are K components of d numbers, then shared numbers."""
    n, shared = k * d, len(weight) - k * d
    scale = np.sqrt(np.abs(np.diag(weight)[:n]))
    inverse = np.divide(1.0, scale, out=np.zeros(n), where=scale > 0)
    pull = math.sqrt(_PULL) * scale.reshape(k, d).min(axis=0)
    sums = np.tile(np.diag(pull), k) * inverse
    inner = weight[:n, :n] * np.outer(inverse, inverse) + _RIDGE * np.eye(n)
    try:
        np.linalg.cholesky(inner)
    except np.linalg.LinAlgError:
        raise InputError("The weight must be positive semi-definite.") from None
    inner += sums.T @ sums

    # Move as much as possible of each slot's marginal precision into the assignment part.
    slots = np.arange(k)
    covariance = np.linalg.inv(inner).reshape(k, d, k, d)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance[slots, :, slots]))
    half = (whiten @ covariance.reshape(k, d, n)).reshape(n, n)
    correlation = (whiten @ half.T.reshape(k, d, n)).reshape(n, n)
    blocks = whiten.swapaxes(1, 2) @ whiten * (0.9 / np.linalg.eigvalsh(correlation)[-1])
    inner.reshape(k, d, k, d)[slots, :, slots] -= blocks

    lower = np.linalg.cholesky(inner[::-1, ::-1]).T[::-1, ::-1]
    cross = np.hstack([-sums.T * pull, weight[:n, n:] * inverse[:, None]])
    offsets = np.linalg.solve(lower.T, cross)
    constant = -offsets.T @ offsets
    constant[:d, :d] += np.diag(pull**2)
    if shared:
        constant[d:, d:] += weight[n:, n:]
    units = scale.reshape(k, d)
    blocks = (blocks - _RIDGE * np.eye(d)) * units[:, :, None] * units[:, None, :]
    parts = (blocks, lower * scale, offsets, constant)
    return Form(*(np.ascontiguousarray(part) for part in parts))


@kernel
def search_space(k: int, d: int, shared: int) -> tuple[Array, ...]:
    """Scratch for `search`."""
    reals, integers = np.empty((3, k)), np.empty((3, k), np.int64)
    vectors = np.empty((5, k * d + shared + 1))
    indices = np.empty((4, k), np.int64)
    own, tables = np.empty((k, k, d)), np.empty((2, k, k))
    return reals, integers, vectors, indices, own, tables, np.empty((k, k), np.int64)


@lean
def search(
    form: Form,
    x: Array,
    centre: Array,
    shared: Array,
    mode: int,
    slack: float,
    budget: int,
    perm: Array,
    space: tuple[Array, ...],
) -> tuple[float, float, bool]:
    """Find the `perm` that brings the flat `x` nearest to `centre`; `shared` is a fixed difference.

    Returns the least value, a second number, and whether the search ended within `budget` nodes.
    The second number is the second-least value, or for SUM log Σ exp(−value / 2) over the
    permutations within `slack` of the least.
    """
    blocks, lower, offsets, constant = form
    k, d, _ = blocks.shape
    reals, integers, vectors, indices, own, tables, children = space
    fixed = vectors[0]
    start = vectors[1]
    delta = vectors[2]
    carried = vectors[3]
    partial = vectors[4]
    first = indices[0]
    free = indices[1]
    tried = indices[2]
    alive = indices[3]
    linear, values = tables[0], tables[1]

    extra = d + len(shared)
    for a in range(d):
        fixed[a] = 0.0
        for j in range(k):
            fixed[a] += x[j * d + a] - centre[j * d + a]
    for a in range(d, extra):
        fixed[a] = shared[a - d]
    base = 0.0
    for a in range(extra):
        for b in range(extra):
            base += fixed[a] * constant[a, b] * fixed[b]
    for row in range(k * d):
        total = 0.0
        for a in range(extra):
            total += offsets[row, a] * fixed[a]
        start[row] = total
    for slot in range(k):
        for j in range(k):
            cost = 0.0
            for a in range(d):
                delta[a] = x[j * d + a] - centre[slot * d + a]
                total, paired = 0.0, -0.5 * blocks[slot, a, a] * delta[a]
                for b in range(a + 1):
                    total += lower[slot * d + a, slot * d + b] * delta[b]
                    paired += blocks[slot, a, b] * delta[b]
                own[slot, j, a] = total
                cost += 2.0 * paired * delta[a]
            linear[slot, j] = cost
    assigned = solve(linear, first, reals, integers)
    size = abs(base) + abs(assigned)
    base += assigned
    if not abs(base) < np.inf:
        for slot in range(k):
            perm[slot] = slot
        return np.inf, np.nan, False
    for slot in range(k):
        free[slot] = 1
        for j in range(k):
            linear[slot, j] -= reals[0, slot] + reals[1, j]

    # The first descent follows the assignment's answer, which gives the first bound.
    best, second, mass, bound = np.inf, np.inf, 0.0, np.inf
    depth, nodes, expand = 0, 0, True
    partial[0] = 0.0
    while depth >= 0:
        if expand:
            nodes += 1
            if nodes > budget and best < np.inf:
                break
            for a in range(d):
                row = depth * d + a
                total = start[row]
                for column in range(depth * d):
                    total += lower[row, column] * delta[column]
                carried[a] = total
            count = 0
            for j in range(k):
                value = partial[depth] + linear[depth, j]
                if not free[j] or value >= bound:
                    continue
                for a in range(d):
                    value += (carried[a] + own[depth, j, a]) * (carried[a] + own[depth, j, a])
                if value >= bound:
                    continue
                values[depth, j], place = value, count
                while place > 0:
                    other = children[depth, place - 1]
                    leads = nodes <= k and (j == first[depth] or other == first[depth])
                    if (other == first[depth]) if leads else (values[depth, other] <= value):
                        break
                    children[depth, place] = other
                    place -= 1
                children[depth, place] = j
                count += 1
            tried[depth], alive[depth], expand = 0, count, False

        if tried[depth] == alive[depth]:
            depth -= 1
            if depth >= 0:
                free[children[depth, tried[depth] - 1]] = 1
            continue
        j = children[depth, tried[depth]]
        tried[depth] += 1
        value = values[depth, j]
        if value >= bound:
            continue
        if depth < k - 1:
            for a in range(d):
                delta[depth * d + a] = x[j * d + a] - centre[depth * d + a]
            free[j], partial[depth + 1], expand = 0, value, True
            depth += 1
            continue

        if mode == SUM:
            near = math.exp(-0.5 * abs(value - best))
            mass = mass * near + 1.0 if value < best else mass + near
        loser = best if value < best else value
        second = loser if loser < second else second
        tie = TIE * (size + abs(value))
        wins = value < best - tie
        if not wins and value <= best + tie:  # the first in dictionary order wins a tie
            slot = 0
            while slot < k - 1 and children[slot, tried[slot] - 1] == perm[slot]:
                slot += 1
            wins = children[slot, tried[slot] - 1] < perm[slot]
        for slot in range(k if wins else 0):
            perm[slot] = children[slot, tried[slot] - 1]
        best = value if value < best else best
        bound = (second if mode == SECOND_BEST else best + slack) + tie

    other_value = math.log(mass) - 0.5 * (best + base) if mode == SUM else second + base
    return best + base, other_value, depth < 0


@lean
def sum_slack(k: int, tolerance: float) -> float:
    """The slack beyond which all K! terms together are below `tolerance` times the largest."""
    return 2.0 * (math.lgamma(k + 1.0) - math.log(tolerance))
