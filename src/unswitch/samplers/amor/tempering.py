"""A search for mass far from the start: a population is cooled from a wide law to the target.

This is sequential Monte Carlo with adaptive tempering (Del Moral, Doucet and Jasra). It only
proposes places for chains to look, so its errors cannot bias their draws.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.samplers.amor.targets import Target

_PARTICLES = 500
_MOST_STAGES = 40
_SURVIVING = 0.5  # the effective share of the particles after one fall in temperature
_FREEDOM = 3  # of the wide law, a Student t in each coordinate
_WIDTH = 30  # its scale in a free coordinate, in the known mode's standard deviations
_CONSTRAINED_WIDTH = 1.5  # its scale in a logit or a logarithm: about uniform on an interval
_REDRAWN = 0.5  # the share of the moves of a part that draw it from the wide law
_STEP_POWERS = (-1.5, 0.7)  # of ten: other modes may be far narrower than the known one


class Population(NamedTuple):
    points: Array
    log_densities: Array
    warmer: Array  # the points one temperature earlier, among which lesser modes survive


class _WideLaw(NamedTuple):
    centre: Array
    width: Array

    def draw(self, rng: np.random.Generator) -> Array:
        return self.centre + self.width * rng.standard_t(_FREEDOM, (_PARTICLES, len(self.centre)))

    def log_density(self, points: Array) -> Array:
        squares = ((points - self.centre) / self.width) ** 2
        return np.asarray(-(_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM).sum(axis=1))


def _scales(target: Target, centre: Array, covariance: Array) -> tuple[_WideLaw, Array]:
    """The wide law and the target's local scales, alike in coordinates that can trade places."""
    swaps, where, size = target.group.swaps(), target.support, len(centre)
    linked = np.zeros((size, size), bool)
    linked[swaps.slots, swaps.sources] = True
    orbits = connected_components(linked, directed=False)[1]
    mates = np.where(orbits[:, None] == orbits, 1.0, np.nan)
    local = np.exp(np.nanmean(mates * np.log(np.diag(covariance)), axis=1) / 2)
    flips = np.isin(orbits, orbits[swaps.slots[swaps.signs < 0]])
    high = np.nanmax(mates * np.where(flips, np.abs(centre), centre), axis=1)
    low = np.where(flips, -high, np.nanmin(mates * centre, axis=1))
    limited = np.isfinite(where.lower) | np.isfinite(where.upper)
    for count, *cells in where.simplexes:
        limited[cells[:count]] = True
    width = np.maximum(high - low, np.where(limited, _CONSTRAINED_WIDTH, _WIDTH * local))
    boxed = np.isfinite(where.lower) & np.isfinite(where.upper)
    law = _WideLaw(np.where(boxed, 0, (high + low) / 2), np.where(boxed, _CONSTRAINED_WIDTH, width))
    return law, local


def _subsets(target: Target) -> tuple[Array, Array]:
    """Masks of what moves at once, and their chances: a number, a component, or everything."""
    group = target.group
    everything = np.arange(group.size)
    own = [np.isin(everything, cells) for s in group.symmetries for cells in group.components(s)]
    kinds = (np.eye(group.size, dtype=bool), np.array(own), np.ones((1, group.size), bool))
    masks = [kind for kind in kinds if len(kind)]
    chances = [np.full(len(kind), 1 / len(kind) / len(masks)) for kind in masks]
    return np.concatenate(masks), np.concatenate(chances)


def _cooler(heat: float, gains: Array) -> float:
    """The next power of the target, given the log ratios of its density to the wide law's."""
    powers = heat + (1 - heat) * np.geomspace(1, 1e-15, 100)
    weights = np.exp(np.outer(powers - heat, gains - gains.max()))
    enough = weights.sum(axis=1) ** 2 >= _SURVIVING * len(gains) * (weights**2).sum(axis=1)
    return float(powers[enough.argmax() if enough.any() else -1])


def cool(
    target: Target, known: Array, covariance: Array, moves: int, rng: np.random.Generator
) -> Population:
    """Rough draws from all of the target, given points and a covariance from one of its modes.

    Each particle makes `moves` moves at each temperature.
    """
    law, local = _scales(target, known.mean(axis=0), covariance)
    masks, chances = _subsets(target)
    points = law.draw(rng)
    outside = np.isinf(target.at(points))
    points[outside] = rng.choice(known, outside.sum())
    values, power, warmer = target.at(points), 0.0, points

    def move() -> None:
        threads.checkpoint()
        mask = masks[rng.choice(len(masks), _PARTICLES, p=chances)]
        redrawn = (rng.random(_PARTICLES) < _REDRAWN) & (~mask.all(axis=1) | (len(local) == 1))
        sizes = 10 ** rng.uniform(*_STEP_POWERS, _PARTICLES) / np.sqrt(mask.sum(axis=1))
        steps = np.outer(sizes, (power / local**2 + law.width**-2) ** -0.5)
        stepped = points + steps * rng.normal(size=points.shape)
        proposed = np.where(mask, np.where(redrawn[:, None], law.draw(rng), stepped), points)
        found, wide = target.at(proposed), law.log_density(proposed) - law.log_density(points)
        inside = np.isfinite(found)
        gain = power * (np.where(inside, found, values) - values - wide) + wide * ~redrawn
        taken = inside & (gain > -rng.exponential(size=_PARTICLES))
        points[taken], values[taken] = proposed[taken], found[taken]

    for stage in range(_MOST_STAGES + 1):
        for _ in range(moves):
            move()
        if power >= 1:
            break
        gains, warmer = values - law.log_density(points), points
        cooler = _cooler(power, gains) if stage < _MOST_STAGES - 1 else 1.0
        weights = np.exp((cooler - power) * (gains - gains.max())).cumsum()
        marks = (np.arange(_PARTICLES) + rng.random()) / _PARTICLES
        chosen = np.searchsorted(weights / weights[-1], marks)
        points, values, power = points[chosen], values[chosen], cooler
    return Population(points, values, warmer)
