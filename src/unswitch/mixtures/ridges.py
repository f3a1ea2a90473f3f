"""Convergence on many rows, where overlapping components leave a long, nearly flat ridge.

EM needs ever more steps along such a ridge as n grows. BFGS does not, once it starts from the
outer products of the scores, which even a subsample gives with the right flat directions.
"""

from __future__ import annotations

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.mixtures.em import e_step, m_step
from unswitch.mixtures.information import on_boundary, scores
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data

MANY_ROWS = 10_000  # with more, a subsample of this size guides the work
_HALVINGS = 12


def _whitened(model: Model, data: Data, theta: Array) -> Array:
    """Free directions (K·size, m) along which the information is about the identity."""
    k, n = len(theta), data.counts.sum()
    _, basis = model.layout.tangent(k)
    edge = on_boundary(model, theta, n)
    basis = basis[:, ~basis[edge.ravel()].any(axis=0)]
    rows = np.arange(0, data.rows, max(data.rows // MANY_ROWS, 1))
    some = data._replace(features=data.features[:, rows], counts=data.counts[rows], rows=len(rows))
    sums, share = scores(model, some, theta[None], edge[None]), max(some.counts.sum(), 1) / n
    outer, missing = (basis.T @ m[0] @ basis / share for m in (sums.outer, sums.missing))
    scale = 1 / np.sqrt(np.diag(outer + missing) + 1)
    values, vectors = np.linalg.eigh(outer * scale * scale[:, None])
    return np.asarray(basis @ (scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-9))))


@np.errstate(all="ignore")
def follow(
    model: Model, data: Data, theta: Array, tolerance: float, most: int
) -> tuple[Array, int]:
    """A point no lower than `theta`, and the passes over the data that it took.

    It stops after `most`, or when a step would gain less than `tolerance` an observation.
    """
    from scipy.optimize import BFGS

    directions = _whitened(model, data, theta)
    steps, enough = 0, tolerance * data.counts.sum()

    def height(point: Array) -> tuple[float, Array]:
        nonlocal steps
        threads.checkpoint()
        if not model.layout.allows(point):
            return -np.inf, np.empty(0)
        steps += 1
        stats, value = e_step(model, data, point)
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
