"""The steps of adaptive Metropolis with online relabelling (Bardenet, Cappé, Fort and Kégl).

Points are in unconstrained space. A step is proposed from the current point's image in the cell,
and the proposal is folded in its turn. Where folding is an exact search over permutations, the
acceptance ratio has the published sum over permutations on both sides.

Jumps, and steps under any other group, use one term in place of that sum. Folding gives each raw
point x an element g(x), and a proposal y is made in the frame of g(x). The way back is proposed
in the frame of g(y). That is plain Metropolis-Hastings, so it is exact whichever element the
folding finds. A jump may also redraw one component of the raw point, which needs no frame.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.permutations.search import SUM, sum_slack
from unswitch.samplers.amor.folding import (
    Cell,
    Point,
    Scratch,
    distance,
    fold,
    scratch_for,
    search_about,
)
from unswitch.samplers.amor.jumps import Jumps, draw_jump, log_jump_density, normal_step
from unswitch.samplers.transforms import Support, constrain

Density = Callable[[Array, tuple[int, int]], float]

_TOLERANCE = 1e-6  # the share of a sum over permutations that may be left out

# A walker's scalars. `value` is the current log density, with the Jacobian of its constraints.
STATUS = np.dtype(
    [(name, np.float64) for name in ("value", "proposed_jacobian", "redraw_ratio")]
    + [(name, np.int64) for name in ("steps", "accepted", "jumps", "landed", "unfinished")]
    + [(name, np.bool_) for name in ("jumping", "redrawing", "folded", "fault")],
    align=True,
)


class Redraws(NamedTuple):
    """Jumps of one component, from a mixture that is fitted to all components alike."""

    share: float  # of the jumps
    cells: Array  # (K, d): each component's positions
    jumps: Jumps


class Moves(NamedTuple):
    """How a chain proposes, between two adaptations."""

    cell: Cell  # its precision is a step's
    root: Array  # the Cholesky factor of a step's covariance
    jumps: Jumps
    jump_share: float
    redraws: Redraws
    corrected: bool  # false leaves out a step's proposal ratio: wrong, and so a control


class Walker(NamedTuple):
    """A chain's state, and the proposal before it."""

    moves: Moves
    support: Support
    current: Point
    proposal: Point
    drawn: Array  # the proposal in the current point's frame
    mirrored: Array  # the current point in the proposal's frame
    constrained: Array  # the proposal's values
    status: Array  # one record of STATUS


@lean
def _redraw(walker: Walker, rng: np.random.Generator) -> float:
    """Propose new numbers for one component, and return the log of the proposal ratio."""
    _, components, jumps = walker.moves.redraws
    cells = components[int(rng.random() * len(components))]
    old, new = walker.mirrored[: len(cells)], walker.drawn[: len(cells)]
    draw_jump(jumps, rng, new)
    for i in range(len(walker.current.raw)):
        walker.proposal.raw[i] = walker.current.raw[i]
    for a in range(len(cells)):
        old[a], walker.proposal.raw[cells[a]] = walker.current.raw[cells[a]], new[a]
    return log_jump_density(jumps, old) - log_jump_density(jumps, new)


@lean
def propose(walker: Walker, rng: np.random.Generator, scratch: Scratch) -> None:
    """Make the proposal and its constrained values."""
    moves, current, proposal = walker.moves, walker.current, walker.proposal
    status = walker.status[0]
    status.jumping = rng.random() < moves.jump_share
    status.redrawing = status.jumping and rng.random() < moves.redraws.share
    if status.redrawing:
        status.redraw_ratio = _redraw(walker, rng)
    else:
        if status.jumping:
            draw_jump(moves.jumps, rng, walker.drawn)
        else:
            normal_step(current.folded, moves.root, rng, walker.drawn)
        for i in range(len(walker.drawn)):
            proposal.raw[current.order[i]] = current.signs[i] * walker.drawn[i]
    status.folded = fold(moves.cell, proposal, scratch)
    status.proposed_jacobian = constrain(proposal.folded, walker.support, walker.constrained)


@lean
def _log_proposal_ratio(walker: Walker, scratch: Scratch) -> float:
    """The log density of proposing the way back, less that of the way there."""
    cell, jumps, status = walker.moves.cell, walker.moves.jumps, walker.status[0]
    current, proposal = walker.current, walker.proposal
    if cell.searched and not status.jumping:
        slack = sum_slack(len(scratch.perm), _TOLERANCE)
        back = search_about(cell.form, current.folded, proposal.folded, SUM, slack, scratch)
        forth = search_about(cell.form, proposal.folded, current.folded, SUM, slack, scratch)
        status.unfinished += not (back[2] and forth[2] and status.folded)
        return back[1] - forth[1]
    for i in range(len(walker.mirrored)):
        walker.mirrored[i] = proposal.signs[i] * current.raw[proposal.order[i]]
    if not status.jumping:
        there = distance(cell.precision, walker.drawn, current.folded)
        return (there - distance(cell.precision, walker.mirrored, proposal.folded)) / 2
    if not status.folded:  # steps count on a chain that is in its cell
        return -np.inf
    if status.redrawing:
        return status.redraw_ratio
    return log_jump_density(jumps, walker.mirrored) - log_jump_density(jumps, walker.drawn)


@lean
def decide(
    walker: Walker, log_density: float, rng: np.random.Generator, scratch: Scratch, kept: Array
) -> bool:
    """Accept or reject the proposal, and write the point and its log density to `kept`.

    False if a step met NaN or +inf. A jump may land anywhere, so there they only reject it.
    """
    current, proposal, status = walker.current, walker.proposal, walker.status[0]
    value = log_density + status.proposed_jacobian if log_density < np.inf else -np.inf
    if not (log_density < np.inf or status.jumping):
        status.fault = True
        return False
    gain = value - status.value - math.log(1 - rng.random())
    if (status.jumping or walker.moves.corrected) and gain > -np.inf:
        gain += _log_proposal_ratio(walker, scratch)
    if status.jumping:
        status.jumps, status.landed = status.jumps + 1, status.landed + (gain > 0)
    else:
        status.steps, status.accepted = status.steps + 1, status.accepted + (gain > 0)
    if gain > 0:
        status.value = value
        for i in range(len(current.raw)):
            current.raw[i], current.folded[i] = proposal.raw[i], proposal.folded[i]
            current.order[i], current.signs[i] = proposal.order[i], proposal.signs[i]
    for i in range(len(current.raw)):
        kept[i] = current.folded[i]
    kept[-1] = status.value
    return True


@kernel
def begin(walker: Walker) -> Scratch:
    """Scratch for the searches. The cell may have moved, so the current point is folded into it."""
    scratch = scratch_for(walker.moves.cell)
    fold(walker.moves.cell, walker.current, scratch)
    return scratch


@kernel
def walk(
    density: Density,
    shape: tuple[int, int],
    places: Array,
    walker: Walker,
    rng: np.random.Generator,
    kept: Array,
    thin: int,
) -> None:
    """Fill `kept`, with `density(values[places], shape)` as the log density."""
    scratch = begin(walker)
    for step in range(len(kept) * thin):
        propose(walker, rng, scratch)
        value = density(walker.constrained[places], shape)
        if not decide(walker, value, rng, scratch, kept[step // thin]):
            return


@kernel
def evaluate(density: Density, shape: tuple[int, int], places: Array, values: Array) -> Array:
    """The log density of each row of `values`."""
    found = np.empty(len(values))
    for s in range(len(values)):
        found[s] = density(values[s][places], shape)
    return found
