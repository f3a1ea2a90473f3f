"""Convergence on many rows, where overlapping components leave a long, nearly flat ridge.

EM needs ever more steps along such a ridge as n grows. BFGS does not, once it starts from the
outer products of the scores, which even a subsample gives with the right flat directions.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.mixtures.em import Climbs, climb, e_step, m_step
from unswitch.mixtures.information import MAX_PARAMETERS, on_boundary, scores
from unswitch.mixtures.model import Model

MANY_ROWS = 10_000  # with more, a subsample of this size guides the work
_STRETCH = 60  # steps of EM between attempts on the ridge
_BRISK = 15  # EM that converges in fewer steps met no ridge
_HALVINGS = 12


def _whitened(model: Model, theta: Array) -> Array:
    """Free directions (K·size, m) along which the information is about the identity."""
    k = len(theta)
    _, basis = model.layout.tangent(k)
    edge = on_boundary(model, theta, model.n)
    basis = basis[:, ~basis[edge.ravel()].any(axis=0)]
    some = model.with_rows(slice(None, None, max(len(model.observations) // MANY_ROWS, 1)))
    sums = scores(model, some.distinct, theta[None], edge[None])
    outer, missing = (basis.T @ m[0] @ basis * model.n / some.n for m in (sums.outer, sums.missing))
    scale = 1 / np.sqrt(np.diag(outer + missing) + 1)
    values, vectors = np.linalg.eigh(outer * scale * scale[:, None])
    return np.asarray(basis @ (scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-9))))


@np.errstate(all="ignore")
def _follow(model: Model, theta: Array, enough: float, most: int) -> tuple[Array, int]:
    """A point no lower than `theta`, and the passes over the data that it took."""
    from scipy.optimize import BFGS

    directions = _whitened(model, theta)
    steps = 0

    def height(point: Array) -> tuple[float, Array]:
        nonlocal steps
        threads.checkpoint()
        if not model.layout.allows(point):
            return -np.inf, np.empty(0)
        steps += 1
        stats, value = e_step(model, model.distinct, point)
        score = np.column_stack(
            [stats[:, 0] / point[:, 0], model.family.score(point[:, 1:], stats)]
        )
        slope = np.nan_to_num(score.ravel()) @ directions
        return value if m_step(model, stats)[1] else -np.inf, slope

    inverse = BFGS(init_scale=1.0)
    inverse.initialize(directions.shape[1], "inv_hess")
    value, slope = height(theta)
    while steps < most and np.isfinite(value) and (step := inverse.dot(slope)) @ slope > enough:
        for _ in range(_HALVINGS):
            trial = theta + (directions @ step).reshape(theta.shape)
            new_value, new_slope = height(trial)
            if new_value > value + 1e-4 * step @ slope:
                break
            step = step / 2
        else:
            break
        inverse.update(step, slope - new_slope)
        theta, value, slope = trial, new_value, new_slope
    return theta, steps


def converge(model: Model, theta: Array, tolerance: float, max_steps: int) -> Climbs:
    """`climb` from each of theta (starts, K, 1 + D) on all the rows. EM has the last word."""
    data = model.distinct
    if data.rows <= MANY_ROWS or model.layout.free(theta.shape[1]) > MAX_PARAMETERS:
        return climb(model, data, theta[None], tolerance, max_steps).pick(0)

    def one(point: Array) -> Climbs:
        steps, followed = 0, False
        while True:
            most = min(_STRETCH, max_steps - steps)
            end = climb(model, data, point[None, None], tolerance, most).pick(0)
            point, steps = end.theta[0], steps + int(end.steps[0])
            # Where EM was slow, its small gains do not show that the top is near.
            if steps >= max_steps or (end.converged[0] and (followed or steps < _BRISK)):
                return end._replace(steps=np.array([steps]))
            followed = True
            if end.sound[0]:
                point, more = _follow(model, point, tolerance * model.n / 100, max_steps - steps)
                steps += more

    return reduce(Climbs.joined, map(one, theta))
