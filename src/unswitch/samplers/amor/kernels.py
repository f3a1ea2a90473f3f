"""The steps of adaptive Metropolis with online relabelling (Bardenet, Cappé, Fort and Kégl).

A point is K components of d numbers, then the shared numbers, in unconstrained space. The chain
lives in the cell of points that are nearer to the centre μ, under Σ⁻¹, than any of their
permutations are. A proposal is folded back into that cell, so its density is a sum over
permutations, and the acceptance ratio has that sum on both sides.

Some steps are jumps: proposals as wide as the target, about μ and not about the current point.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.permutations.search import BEST, SUM, Form, search, search_space, sum_slack
from unswitch.samplers.transforms import Support, constrain

# The fields of a walker's status. Those from STEPS on are counts.
VALUE, JACOBIAN, FAULT, JUMPING, STEPS, ACCEPTED, JUMPS, LANDED, UNFINISHED = range(9)
CURRENT, PROPOSAL, CONSTRAINED, CENTRE, SCRATCH = range(5)  # the rows of its points
_BUDGET = 20_000
_JUMP_BUDGET = 500
_TOLERANCE = 1e-6


class Walker(NamedTuple):
    """A chain between two adaptations."""

    points: Array
    root: Array  # the Cholesky factor of the proposal's covariance
    form: Form  # its inverse
    jump_share: float
    stretch: float  # a jump's spread over a step's
    jump_form: Form
    where: Support
    status: Array
    perm: Array
    corrected: bool  # false leaves out the sums, which is wrong, and serves as a control


@lean
def _search(
    walker: Walker, row: int, about: int, mode: int, jump: bool, space: Any
) -> tuple[float, float, bool]:
    points, k = walker.points, len(walker.perm)
    d = walker.form.blocks.shape[1]
    for i in range(k * d, points.shape[1]):
        points[SCRATCH, i] = points[row, i] - points[about, i]
    form, budget = (walker.jump_form, _JUMP_BUDGET) if jump else (walker.form, _BUDGET)
    slack = sum_slack(k, _TOLERANCE) if mode == SUM else 0.0
    shared = points[SCRATCH, k * d :]
    return search(form, points[row], points[about], shared, mode, slack, budget, walker.perm, space)


@lean
def fold(walker: Walker, row: int, space: Any) -> None:
    """Permute a point into the cell."""
    points, d = walker.points, walker.form.blocks.shape[1]
    walker.status[UNFINISHED] += not _search(walker, row, CENTRE, BEST, False, space)[2]
    for i in range(len(walker.perm) * d):
        points[SCRATCH, i] = points[row, i]
    for slot in range(len(walker.perm)):
        for a in range(d):
            points[row, slot * d + a] = points[SCRATCH, walker.perm[slot] * d + a]


@lean
def propose(walker: Walker, rng: Any, space: Any) -> None:
    """Make the proposal and its constrained values."""
    points, jump = walker.points, rng.random() < walker.jump_share
    origin, stretch = (CENTRE, walker.stretch) if jump else (CURRENT, 1.0)
    for i in range(points.shape[1]):
        points[SCRATCH, i] = stretch * rng.standard_normal()
        step = 0.0
        for j in range(i + 1):
            step += walker.root[i, j] * points[SCRATCH, j]
        points[PROPOSAL, i] = points[origin, i] + step
    fold(walker, PROPOSAL, space)
    walker.status[JUMPING] = jump
    walker.status[JACOBIAN] = constrain(points[PROPOSAL], walker.where, points[CONSTRAINED])


@lean
def _log_proposal_ratio(walker: Walker, jump: bool, space: Any) -> float:
    """A jump is refused if either sum is too long. That holds both ways, so balance is kept."""
    _, back, first = _search(walker, CURRENT, CENTRE if jump else PROPOSAL, SUM, jump, space)
    _, forth, second = _search(walker, PROPOSAL, CENTRE if jump else CURRENT, SUM, jump, space)
    if not (first and second):
        if jump:
            return -np.inf
        walker.status[UNFINISHED] += 1
    return back - forth


@lean
def decide(
    walker: Walker, log_density: float, rng: Any, space: Any, kept: Array, step: int, thin: int
) -> None:
    """Accept or reject the proposal, and keep every `thin`-th point with its log density."""
    points, status = walker.points, walker.status
    if not log_density < np.inf:
        status[FAULT] = 1
        return
    jump = status[JUMPING] > 0
    status[JUMPS if jump else STEPS] += 1
    gain = log_density + status[JACOBIAN] - status[VALUE] - math.log(1 - rng.random())
    if (jump or walker.corrected) and gain > -np.inf:
        gain += _log_proposal_ratio(walker, jump, space)
    if gain > 0:
        status[VALUE] = log_density + status[JACOBIAN]
        status[LANDED if jump else ACCEPTED] += 1
        for i in range(points.shape[1]):
            points[CURRENT, i] = points[PROPOSAL, i]
    if step % thin == thin - 1:
        for i in range(points.shape[1]):
            kept[step // thin, i] = points[CURRENT, i]
        kept[step // thin, -1] = status[VALUE]


@kernel
def begin(walker: Walker) -> Any:
    """Scratch for the searches. The cell may have moved, so the current point is folded into it."""
    k, d, _ = walker.form.blocks.shape
    space = search_space(k, d, walker.points.shape[1] - k * d)
    fold(walker, CURRENT, space)
    return space


@kernel
def walk(
    density: Any, shape: tuple[int, int], walker: Walker, rng: Any, kept: Array, thin: int
) -> None:
    """Fill `kept`, with `density(values, shape)` as the log density."""
    space = begin(walker)
    for step in range(len(kept) * thin):
        propose(walker, rng, space)
        decide(walker, density(walker.points[CONSTRAINED], shape), rng, space, kept, step, thin)
        if walker.status[FAULT]:
            return
