"""Warm-up: chains adapt where they start, scouts adapt in other modes, and jumps join the modes.

All chains then share one cell and one set of moves, so their draws come back aligned.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.core.progress import Advance
from unswitch.samplers.amor.adaptation import Chain
from unswitch.samplers.amor.folding import fold_all
from unswitch.samplers.amor.group import Group
from unswitch.samplers.amor.jumps import fit_jumps
from unswitch.samplers.amor.kernels import Moves, Redraws
from unswitch.samplers.amor.tempering import Population, cool

LEAST_FOR_JUMPS = 100  # steps of warm-up, below which there is nothing to fit jumps to
_TUNING, _TRIAL = 0.15, 0.1  # the shares of warm-up that refit the jumps, and that try them
_MOST_SCOUTS, _REPEATS = 4, 2  # scouting ends when this many have come to a known mode
_EFFORTS = (8, 32, 64)  # moves of a particle at each temperature, in each search
_REACH = 2  # a mode covers this many times the greatest squared distance of its own points
_NEGLIGIBLE = math.log(1000)  # a mode with this much less log mass than the best gets no chain
_NOTABLE = math.log(20)  # one with more must show in the draws
_FITTED_POINTS = 2000  # from the chains, or 20 for each number if that is more
_UNCHECKED = 0.15  # the weight left to rough points, once chains have moved among the modes
_FLOOR = 0.01  # the least variance of a jump, over that of a step
_LEAST_JUMPS, _MOST_JUMPS = 0.05, 0.5  # shares of the steps; the least is for rugged targets
_REDRAWN = 0.5  # the share of the jumps that move one component


@dataclass(frozen=True)
class Mode:
    """Where a chain settled: its moves, its later points, and roughly the log of the mass there."""

    chain: Chain
    moves: Moves
    points: Array
    log_mass: float
    floor: float  # the least log density of its points
    ceiling: float  # one that they come nowhere near

    @classmethod
    def reached_by(cls, chain: Chain, steps: int, advance: Advance) -> Mode:
        late = chain.warm_up(steps, advance)
        log_mass = late[:, -1].mean() + np.linalg.slogdet(chain.covariance)[1] / 2
        return cls(
            chain,
            chain.moves(),
            late[:, :-1],
            float(log_mass),
            late[:, -1].min(),
            late[:, -1].max() + late[:, -1].std() + 1,
        )

    def folded(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return fold_all(self.chain.target.group, self.moves.cell, points, rng)

    def covers(self, points: Array, rng: np.random.Generator) -> Array:
        """A wide mode may surround a narrow one, whose points are then too high to be its own."""
        if not len(points):
            return np.zeros(0, bool)
        reach = _REACH * self.folded(self.points, rng)[1].max()
        near = self.folded(points, rng)[1] <= reach
        return np.asarray(near & (self.chain.target.at(points) <= self.ceiling))


class Warmed(NamedTuple):
    moves: Moves
    notable: list[Mode]  # what the scouts found that matters


def warm_up(
    chains: list[Chain],
    steps: int,
    rng: np.random.Generator,
    advance: Advance,
    *,
    jumps: bool,
    explore: bool,
) -> Warmed:
    """The moves for the kept draws. Each chain is left where its draws are to start."""
    tuning, trial = (int(share * steps) * jumps for share in (_TUNING, _TRIAL))
    local, serial = steps - tuning - trial, not chains[0].target.compiled
    modes = threads.run(lambda c: Mode.reached_by(c, local, advance), chains, serial=serial)
    scouted, rough = _explored(modes, local, rng) if explore else ([], modes[0].points[:0])
    home = _best(modes + scouted)
    starts = _spread_over(modes, scouted, home) if explore else modes
    ends = np.array([mode.chain.point for mode in starts])
    for chain, point in zip(chains, home.folded(ends, rng)[0], strict=True):
        chain.place(point)
    notable = [mode for mode in scouted if mode.log_mass > home.log_mass - _NOTABLE]
    if not jumps:
        return Warmed(home.moves, notable)

    def walked(moves: Moves, count: int) -> Array:
        runs = threads.run(lambda c: c.run(moves, count, 1, advance), chains, serial=serial)
        return _thinned(np.concatenate(runs)[:, :-1])

    settled = [m.points for m in modes + scouted if m.log_mass > home.log_mass - _NEGLIGIBLE]
    pool = home.folded(np.concatenate([_thinned(np.concatenate(settled)), rough]), rng)[0]
    group, rugged = chains[0].target.group, len(rough) > 0
    moves = _with_jumps(home.moves, group, pool, np.ones(len(pool)), rugged, rng)
    visited = walked(moves, tuning)
    rugged |= len(moves.jumps.weights) > 1
    if rugged:  # the visits say what each part's weight should be
        shares = [_UNCHECKED / len(pool), (1 - _UNCHECKED) / len(visited)]
        weights = np.repeat(shares, [len(pool), len(visited)])
        moves = _with_jumps(moves, group, np.concatenate([pool, visited]), weights, rugged, rng)
    walked(moves, trial)
    status = np.concatenate([chain.status for chain in chains])
    # A random walk needs about 3·size steps to forget where it was, and a jump does so at once.
    share = group.size * status["landed"].sum() / max(status["jumps"].sum(), 1)
    share = float(np.clip(share, _LEAST_JUMPS * rugged, _MOST_JUMPS))
    return Warmed(moves._replace(jump_share=share), notable)


def _with_jumps(
    moves: Moves,
    group: Group,
    points: Array,
    weights: Array,
    rugged: bool,
    rng: np.random.Generator,
) -> Moves:
    """Jumps fitted to folded points, and on a `rugged` target those of one component too."""
    floor = _FLOOR / np.diag(moves.cell.precision)
    moves = moves._replace(jumps=fit_jumps(points, weights, floor), jump_share=_MOST_JUMPS)
    permuting = [symmetry for symmetry in group.symmetries if symmetry.permutes]
    if not (rugged and permuting):
        return moves
    cells = np.ascontiguousarray(group.components(permuting[0]))
    jumps = fit_jumps(group.shuffled(points, rng)[:, cells[0]], weights, floor[cells].min(axis=0))
    return moves._replace(redraws=Redraws(_REDRAWN, cells, jumps))


def _thinned(points: Array) -> Array:
    return points[:: max(len(points) // max(_FITTED_POINTS, 20 * points.shape[1]), 1)]


def _explored(modes: list[Mode], steps: int, rng: np.random.Generator) -> tuple[list[Mode], Array]:
    """Other modes, and rough points outside the best one.

    A search that beats the best mode shows the target to be hard, so a longer one follows.
    """
    found: list[Mode] = []
    rough = []
    best = _best(modes)
    for moves in _EFFORTS:
        population = cool(best.chain.target, best.points, best.chain.covariance, moves, rng)
        found += _scouted(population, [best, *found], steps, rng)
        rough += [population.points, population.warmer]
        best, previous = _best([best, *found]), best
        if best is previous:
            break
    points = np.concatenate(rough)
    points = points[best.chain.target.at(points) > best.floor - _NEGLIGIBLE]
    return found, points[~best.covers(points, rng)]


def _best(modes: list[Mode]) -> Mode:
    return max(modes, key=lambda mode: mode.log_mass)


def _scouted(
    population: Population, known: list[Mode], steps: int, rng: np.random.Generator
) -> list[Mode]:
    """The new modes at which chains settle, from the highest particles that are in no known one."""
    waiting = population.points[np.argsort(-population.log_densities, kind="stable")]
    for mode in known:
        waiting = waiting[~mode.covers(waiting, rng)]
    found: list[Mode] = []
    target, repeats = known[0].chain.target, 0
    for stream in rng.spawn(_MOST_SCOUTS):
        if not len(waiting) or repeats == _REPEATS:
            break
        start, waiting = waiting[0], waiting[(waiting != waiting[0]).any(axis=1)]
        try:
            with np.errstate(over="raise"):
                mode = Mode.reached_by(Chain(target, start, stream), steps, lambda _: None)
        except Exception:  # so far from the start a function may fail, or have no mode at all
            continue
        waiting = waiting[~mode.covers(waiting, rng)]
        if any(other.covers(mode.points, rng).all() for other in known + found):
            repeats += 1
        else:
            found.append(mode)
    return found


def _spread_over(modes: list[Mode], scouted: list[Mode], home: Mode) -> list[Mode]:
    """A mode for each chain. Starting them apart makes them disagree if the jumps fail."""
    least = home.log_mass - _NEGLIGIBLE
    own, new = ([mode for mode in some if mode.log_mass > least] for some in (modes, scouted))
    ranked = own[:1] + sorted(new, key=lambda mode: -mode.log_mass) + own[1:]
    return [ranked[chain % len(ranked)] for chain in range(len(modes))]
