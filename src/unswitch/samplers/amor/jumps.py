"""Jumps: proposals that ignore the current point, from a mixture of normals fitted to the modes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from unswitch.core.compiled import lean
from unswitch.core.errors import Array

_MOST_PARTS = 32
_STEPS = 12  # of EM after each split
_POINTS_A_DRAW = 5  # about this many neighbouring points are worth one independent draw
_LEAST_POINTS = 2.0  # a part that explains fewer is dropped


class Jumps(NamedTuple):
    """A mixture of normals. `whiteners` are the inverses of the Cholesky factors `roots`."""

    weights: Array
    means: Array
    roots: Array
    whiteners: Array
    log_heights: Array


class _Fit(NamedTuple):
    jumps: Jumps
    shares: Array  # (parts, S): the probability that each point belongs to each part
    score: float  # the log likelihood less BIC's penalty


def normals(weights: Array, means: Array, roots: Array) -> Jumps:
    heights = np.log(weights) - np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
    parts = (weights, means, roots, np.linalg.inv(roots), heights)
    return Jumps(*map(np.ascontiguousarray, parts))


def fit_jumps(points: Array, weights: Array, floor: Array) -> Jumps:
    """A mixture for weighted points (S, size), whose parts are split in two while BIC improves.

    `floor` holds small variances, which keep a part from closing on repeated points.
    """
    size, weights = points.shape[1], weights / weights.mean()
    best = _fitted(points, weights, floor, np.ones((1, len(points))))
    while 2 * len(best.shares) <= _MOST_PARTS:
        halved = _fitted(points, weights, floor, _halves(points, best, floor))
        if halved.score <= best.score or len(halved.shares) <= len(best.shares):
            break
        best = halved
    widening = math.sqrt(1 + size**-0.5)  # a proposal too narrow costs more than one too wide
    return normals(best.jumps.weights, best.jumps.means, widening * best.jumps.roots)


def _halves(points: Array, fit: _Fit, floor: Array) -> Array:
    """Each part's shares, cut across the direction in which it is widest for its units."""
    units = np.sqrt(floor)
    widest = np.linalg.svd(fit.jumps.roots / units[:, None])[0][:, :, 0] / units
    above = widest @ points.T > (widest * fit.jumps.means).sum(axis=1, keepdims=True)
    return np.concatenate([fit.shares * above, fit.shares * ~above])


def _fitted(points: Array, weights: Array, floor: Array, shares: Array) -> _Fit:
    count, size = points.shape
    for _ in range(_STEPS if len(shares) > 1 else 1):
        masses = shares * weights
        masses = masses[masses.sum(axis=1) >= min(_LEAST_POINTS, masses.sum(axis=1).max())]
        totals = masses.sum(axis=1)
        means = masses @ points / totals[:, None]
        errors = points.T - means[:, :, None]
        covariances = (errors * masses[:, None]) @ errors.swapaxes(1, 2) / totals[:, None, None]
        doubt = (size / (size + totals))[:, None]  # few points say little of correlations
        diagonals = doubt * np.diagonal(covariances, 0, 1, 2) + floor
        covariances = (1 - doubt[..., None]) * covariances + diagonals[..., None] * np.eye(size)
        jumps = normals(totals / totals.sum(), means, np.linalg.cholesky(covariances))
        logs = jumps.log_heights[:, None] - ((jumps.whiteners @ errors) ** 2).sum(axis=1) / 2
        shares = np.exp(logs - logs.max(axis=0))
        likelihood = weights @ (logs.max(axis=0) + np.log(shares.sum(axis=0)))
        shares /= shares.sum(axis=0)
    numbers = len(shares) * (size + 1) * (size + 2) / 2
    penalty = numbers * math.log(max(count / _POINTS_A_DRAW, 2)) / 2
    return _Fit(jumps, shares, likelihood / _POINTS_A_DRAW - penalty)


@lean
def normal_step(origin: Array, root: Array, rng: np.random.Generator, x: Array) -> None:
    """Fill `x` with a draw from the normal about `origin` whose Cholesky factor is `root`."""
    for i in range(len(x)):
        x[i] = rng.standard_normal()
    for i in range(len(x) - 1, -1, -1):
        step = 0.0
        for j in range(i + 1):
            step += root[i, j] * x[j]
        x[i] = origin[i] + step


@lean
def draw_jump(jumps: Jumps, rng: np.random.Generator, x: Array) -> None:
    part, rest = 0, rng.random()
    while part < len(jumps.weights) - 1 and rest >= jumps.weights[part]:
        part, rest = part + 1, rest - jumps.weights[part]
    normal_step(jumps.means[part], jumps.roots[part], rng, x)


@lean
def log_jump_density(jumps: Jumps, x: Array) -> float:
    """Up to a constant."""
    total = -np.inf
    for part in range(len(jumps.weights)):
        value = jumps.log_heights[part]
        for i in range(len(x)):
            white = 0.0
            for j in range(i + 1):
                white += jumps.whiteners[part, i, j] * (x[j] - jumps.means[part, j])
            value -= white * white / 2
        total = np.logaddexp(total, value)
    return total
