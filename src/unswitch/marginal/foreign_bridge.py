"""A bridge between any sampler's draws and a proposal fitted to them.

Chains seldom move between modes that differ in more than labels, and so miss some and weigh others
wrongly. The draws therefore first take Metropolis-Hastings steps, which repair that: whole steps
under the proposal, and throws of a single component to anywhere that it could be.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.core.progress import progress_bar
from unswitch.marginal.estimate import Estimate, bridge, log_mean
from unswitch.marginal.student_proposal import Students, anywhere, modes_near
from unswitch.marginal.target import Target
from unswitch.samplers.weights import weight_problem

_MOST_ROUNDS, _STEPS = 16, 2  # proposals that are fitted, and whole steps under each
_FEW_THROWS, _THROWS = 2, 8  # in a round after a good proposal, and after a poor one
# A proposal is good if it is over 20 times too thin at under 2% of the held-out points.
_UNCOVERED, _FEW_UNCOVERED = 20.0, 0.02
_GOOD_ROUNDS = 4  # so many good proposals in a row end the rounds
_REMEMBERED = 5  # a fit sees the last three populations, and the neglected points between them
_BATCHES = 20  # of the held-out draws, whose spread gives the error
_MODES_SHARE = 0.2  # of the proposal, for the modes that the search found
_NEGLECTED = 30  # one proposed point in this many, the most neglected, joins the next fit
_FIRST_DRAWS, _MOST_DRAWS = 30_000, 200_000  # from the last proposal, inside the region
_GAP_ERRORS = 1.5  # the error is widened until the check lies within this many of it
_LARGEST_ERROR = 0.3  # above it, the error itself is too rough to report


class _Offers(NamedTuple):
    points: Array
    log_weights: Array


@dataclass
class _Population:
    """Points in the region, and the log density at each."""

    target: Target
    points: Array
    logs: Array

    def step(self, proposal: Students, rng: np.random.Generator) -> _Offers:
        """Offer each point one from the proposal."""
        new, _ = _inside(self.target, proposal, len(self.points), rng)
        new_logs = self.target.log_density(new)
        weights = new_logs - proposal.log_density(new)
        gains = weights - (self.logs - proposal.log_density(self.points))
        moves = np.log(rng.random(len(new))) < gains
        self.points[moves], self.logs[moves] = new[moves], new_logs[moves]
        return _Offers(new, weights)

    def throw(self, times: int, rng: np.random.Generator) -> None:
        """Offer each point new values for some or all numbers of one component, `times` over.

        This is done under a random labelling, where the target has no walls.
        """
        if not (components := self.target.components()):
            return
        points = self.target.shuffled(self.points, rng)
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        points, moved = points[rows], np.zeros(len(rows), bool)
        logs, (mean, sd) = self.target.log_density(points), anywhere(self.target, points)
        members = np.array([np.isin(np.arange(len(mean)), own) for own in components])
        for _ in range(times):
            chances = np.where(rng.random((len(rows), 1)) < 0.5, 1, 0.5)
            thrown = rng.choice(members, len(rows)) & (rng.random(points.shape) < chances)
            new = np.where(thrown, rng.normal(mean, sd, points.shape), points)
            new_logs = self.target.log_density(new, thrown.any(axis=1))
            back = (((new - mean) / sd) ** 2 - ((points - mean) / sd) ** 2).sum(axis=1) / 2
            moves = np.log(rng.random(len(rows))) + logs < new_logs + back
            points[moves], logs[moves], moved[moves] = new[moves], new_logs[moves], True
        if moved.any():
            folded, rows = self.target.folded(points[moved], rng), rows[moved]
            logs = self.target.log_density(folded, np.isfinite(folded).all(axis=1))
            kept = np.isfinite(logs)
            self.points[rows[kept]], self.logs[rows[kept]] = folded[kept], logs[kept]


def _settle(
    population: _Population, trains: Array, rng: np.random.Generator, progress: bool | None
) -> tuple[Students, bool]:
    """Move the population and fit proposals to its points `trains`. Says if they came to fit."""
    target, seen, good_rounds = population.target, list[Array](), 0
    with progress_bar("Evidence", _MOST_ROUNDS, progress) as advance:
        modes = modes_near(target, population.points[trains], rng)
        for _ in range(_MOST_ROUNDS):
            population.throw(_FEW_THROWS if good_rounds or not seen else _THROWS, rng)
            seen.append(population.points[trains])
            proposal = Students.fitted(target, np.vstack(seen[-_REMEMBERED:]), rng)
            proposal = proposal if modes is None else proposal.joined(modes, _MODES_SHARE)
            proposal = proposal.with_images(target, rng)
            offers = [population.step(proposal, rng) for _ in range(_STEPS)]
            points, weights = map(np.concatenate, zip(*offers, strict=True))
            seen.append(points[np.argsort(-weights)[: len(points) // _NEGLECTED]])
            held = population.logs - proposal.log_density(population.points)
            uncovered = np.mean(held[~trains] > log_mean(weights)[0] + math.log(_UNCOVERED))
            good_rounds = good_rounds + 1 if uncovered < _FEW_UNCOVERED else 0
            advance(1)
            if good_rounds == _GOOD_ROUNDS:
                break
    return proposal, good_rounds == _GOOD_ROUNDS


def _inside(
    target: Target, proposal: Students, count: int, rng: np.random.Generator
) -> tuple[Array, int]:
    """Proposed points that lie in the region, and how many were drawn to get them."""
    kept, drawn = [], 0
    while count:
        new = proposal.draw(2 * count + 100, rng)
        rows = np.flatnonzero(target.holds(new))[:count]
        kept.append(new[rows])
        count -= len(rows)
        drawn += len(new) if count else rows[-1] + 1
    return np.vstack(kept), drawn


def estimates(
    target: Target, points: Array, precision: float, rng: np.random.Generator, progress: bool | None
) -> list[Estimate]:
    """The bridge and importance sampling, the better first. `points` are in chain order."""
    population = _Population(target, points.copy(), target.log_density(points))
    before = population.logs.mean()
    # Alternate batches of each chain fit the proposal; the others are held out for the bridge.
    trains = np.arange(len(points)) * 2 * _BATCHES // len(points) % 2 == 0
    proposal, settled = _settle(population, trains, rng, progress)
    held = (population.logs - proposal.log_density(population.points))[~trains]
    held = held[: len(held) // _BATCHES * _BATCHES].reshape(_BATCHES, -1)
    weights, drawn = np.empty(0), 0
    while True:
        new, more = _inside(target, proposal, max(len(weights), _FIRST_DRAWS), rng)
        weights = np.append(weights, target.log_density(new) - proposal.log_density(new))
        drawn += more
        plain = Estimate("importance", *log_mean(weights), weight_problem(weights))
        if (plain.se <= precision / 2 and plain.problem is None) or 2 * len(weights) > _MOST_DRAWS:
            break
    # Half of the proposed points take the held-out draws further, at no cost; the rest face them.
    offers, facing = np.array_split(weights, 2)
    for offered in offers[: len(offers) // held.size * held.size].reshape(-1, *held.shape):
        held = np.where(np.log(rng.random(held.shape)) + held < offered, offered, held)
    found = Estimate("bridge", *bridge(facing, held), details={"draws": len(weights)})
    # The proposal was cut to the region, which the group's elements repeat.
    inside = len(weights) / drawn
    shift, shift_se = (
        math.log(inside) + target.region.log_order,
        math.sqrt((1 - inside) / len(weights)),
    )
    found, plain = (
        replace(e, value=e.value + shift, se=math.hypot(e.se, shift_se)) for e in (found, plain)
    )
    strayed = abs(population.logs.mean() - before) > 1 + 3 * population.logs.std()
    # Draws that have not settled still lack some of the minor modes, and pull the bridge down.
    # Importance sampling does not use them.
    problem, gap = _problem(found, plain, strayed), found.value - plain.value
    first, check = (found, plain) if settled or plain.problem else (plain, found)
    se = max(first.se, math.hypot(gap, check.se) / _GAP_ERRORS)
    return [replace(first, se=se, problem=problem), check]


def _problem(found: Estimate, plain: Estimate, strayed: bool) -> str | None:
    if strayed:
        return "the draws do not come from this log density, or some chains are in a minor mode"
    if not found.se < _LARGEST_ERROR:
        return "the proposal and the posterior hardly overlap"
    if not found.agrees(plain) or plain.problem:
        doubt = plain.problem or "so does not confirm it"
        return f"importance sampling gives {plain.value:.2f}, and {doubt}"
    return None
