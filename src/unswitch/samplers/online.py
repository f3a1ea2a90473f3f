"""The steps of adaptive Metropolis with online relabelling (Bardenet, Cappé, Fort and Kégl).

A point is K components of d numbers, then the shared numbers, in unconstrained space. The chain
lives in the cell of points that are nearer to the centre μ, under Σ⁻¹, than any of their
permutations are. A proposal is folded back into that cell, so its density is a sum over
permutations, and the acceptance ratio has that sum on both sides.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.permutations.search import BEST, SUM, Form, search, search_space, sum_slack
from unswitch.samplers.transforms import Support, constrain

VALUE, JACOBIAN, ACCEPTED, UNFINISHED, FAULT = range(5)
_BUDGET = 20_000
_TOLERANCE = 1e-6


class Walker(NamedTuple):
    """A chain between two adaptations."""

    # Rows: the current point, the proposal, its constrained values, the centre, and scratch.
    points: Array
    root: Array  # the Cholesky factor of the proposal's covariance
    form: Form  # its inverse
    where: Support
    status: Array
    perm: Array
    corrected: bool  # false leaves out the sums, which is wrong, and serves as a control


@lean
def _search(
    walker: Walker, row: int, about: int, mode: int, space: Any
) -> tuple[float, float, bool]:
    points, k = walker.points, len(walker.perm)
    d = walker.form.blocks.shape[1]
    for i in range(k * d, points.shape[1]):
        points[4, i] = points[row, i] - points[about, i]
    slack = sum_slack(k, _TOLERANCE) if mode == SUM else 0.0
    return search(
        walker.form,
        points[row],
        points[about],
        points[4, k * d :],
        mode,
        slack,
        _BUDGET,
        walker.perm,
        space,
    )


@lean
def fold(walker: Walker, row: int, space: Any) -> None:
    """Permute a point into the cell."""
    points, d = walker.points, walker.form.blocks.shape[1]
    walker.status[UNFINISHED] += not _search(walker, row, 3, BEST, space)[2]
    for i in range(len(walker.perm) * d):
        points[4, i] = points[row, i]
    for slot in range(len(walker.perm)):
        for a in range(d):
            points[row, slot * d + a] = points[4, walker.perm[slot] * d + a]


@lean
def propose(walker: Walker, rng: Any, space: Any) -> None:
    """Make the proposal and its constrained values."""
    points = walker.points
    for i in range(points.shape[1]):
        points[4, i] = rng.standard_normal()
        step = 0.0
        for j in range(i + 1):
            step += walker.root[i, j] * points[4, j]
        points[1, i] = points[0, i] + step
    fold(walker, 1, space)
    walker.status[JACOBIAN] = constrain(points[1], walker.where, points[2])


@lean
def decide(
    walker: Walker, log_density: float, rng: Any, space: Any, kept: Array, step: int, thin: int
) -> None:
    """Accept or reject the proposal, and keep every `thin`-th point with its log density."""
    points, status = walker.points, walker.status
    if not log_density < np.inf:
        status[FAULT] = 1
        return
    gain = log_density + status[JACOBIAN] - status[VALUE] - math.log(1 - rng.random())
    if walker.corrected and gain > -np.inf:
        _, back, first = _search(walker, 0, 1, SUM, space)
        _, forth, second = _search(walker, 1, 0, SUM, space)
        gain += back - forth
        status[UNFINISHED] += not (first and second)
    if gain > 0:
        status[VALUE] = log_density + status[JACOBIAN]
        status[ACCEPTED] += 1
        for i in range(points.shape[1]):
            points[0, i] = points[1, i]
    if step % thin == thin - 1:
        for i in range(points.shape[1]):
            kept[step // thin, i] = points[0, i]
        kept[step // thin, -1] = status[VALUE]


@kernel
def begin(walker: Walker) -> Any:
    """Scratch for the searches. The cell may have moved, so the current point is folded into it."""
    k, d, _ = walker.form.blocks.shape
    space = search_space(k, d, walker.points.shape[1] - k * d)
    fold(walker, 0, space)
    return space


@kernel
def walk(
    density: Any, shape: tuple[int, int], walker: Walker, rng: Any, kept: Array, thin: int
) -> None:
    """Fill `kept`, with `density(values, shape)` as the log density."""
    space = begin(walker)
    for step in range(len(kept) * thin):
        propose(walker, rng, space)
        decide(walker, density(walker.points[2], shape), rng, space, kept, step, thin)
        if walker.status[FAULT]:
            return
