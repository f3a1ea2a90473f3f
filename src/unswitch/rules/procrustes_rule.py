"""Rotations, by orthogonal Procrustes about the running mean."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.permutations.ties import first_best
from unswitch.rules.arrays import component_draws
from unswitch.rules.loop import spread_rows
from unswitch.rules.signed_rule import Orientation
from unswitch.symmetries.elements import Elements

_FIRST_DRAWS = 64  # the first passes need few
_MOST_PASSES = 200
_SETTLED = 1e-3  # a move of the mean, in standard deviations of the draws, that ends the passes
_LEAST_SINGULAR = 1e-5  # share of a matrix's norm; below it, the iteration is slower than the SVD
_ORTHOGONAL = 1e-13


def nearest_orthogonal(matrices: Array, least: float) -> Array:
    """UVᵀ for each of `matrices` = UΣVᵀ (S, K, K). `least` guesses the least σ over the norm.

    The Newton-Schulz iteration, scaled to lift that σ fastest, needs only products of matrices.
    Those for which the guess was too high go to the SVD.
    """
    eye, failed = np.eye(matrices.shape[1]), np.ones(len(matrices), bool)
    norms = np.sqrt(np.einsum("sab,sab->s", matrices, matrices))
    x = matrices / np.where(norms > 0, norms, 1.0)[:, None, None]
    if least > _LEAST_SINGULAR:
        while 1 - least > _ORTHOGONAL / 10:
            gain = math.sqrt(3 / (1 + least + least**2))
            factor = (-0.5 * gain**3 * x.swapaxes(1, 2)).copy() @ x
            factor += 1.5 * gain * eye
            x, least = x @ factor, gain * least * (1.5 - 0.5 * (gain * least) ** 2)
        # No σ is above 1, so the sum of their squares shows any that falls short.
        failed = np.einsum("sab,sab->s", x, x) < len(eye) * (1 - _ORTHOGONAL)
    left, _, right = np.linalg.svd(matrices[failed])
    x[failed] = left @ right
    return x


def principal_axes(factors: Array) -> Array:
    """The rotation (K, K) that makes `factors` (K, d) orthogonal, with the largest first."""
    axes = np.linalg.eigh(factors @ factors.T)[1][:, ::-1]
    return axes * leading_signs(axes.T @ factors)


def leading_signs(factors: Array) -> Array:
    """(K): the signs that make each factor's largest number positive."""
    return np.where(factors[np.arange(len(factors)), first_best(np.abs(factors), 1)] < 0, -1, 1)


def _pass(theta: Array, centre: Array) -> tuple[Array, Array]:
    """Each draw's best rotation to `centre`, and the mean of the rotated draws."""
    draws, k, d = theta.shape
    sizes = np.linalg.eigvalsh(centre @ centre.T)
    least = 0.5 * sizes[0] / (float(np.linalg.norm(sizes)) or 1.0)
    rotations = np.empty((draws, k, k))

    def work(span: slice) -> Array:
        rows = theta[span].reshape(-1, d)
        rotations[span] = nearest_orthogonal((rows @ centre.T).reshape(-1, k, k), least)
        return rotations[span].reshape(-1, k).T @ rows

    sums = threads.run(work, threads.spans(draws, max(2**14 // k**2, 16)))
    return rotations, np.sum(sums, axis=0) / draws


def _settle(theta: Array, centre: Array, within: float) -> tuple[Array, Array, bool]:
    size = np.vdot(theta, theta) / len(theta)
    for _ in range(_MOST_PASSES):
        before, (rotations, centre) = centre, _pass(theta, centre)
        variance = max(size - np.vdot(centre, centre), 1e-14 * size)
        if np.sum((centre - before) ** 2) <= within**2 * variance:
            return rotations, centre, True
    return rotations, centre, False


@threads.reproducible
def procrustes(theta: ArrayLike) -> Orientation:
    """Rotate or reflect each draw's factors to bring them nearest to the mean.

    Parameters
    ----------
    theta : array (S, K, d)
        Draws of K factors, such as transposed loadings on d items. Distances are plain Euclidean
        ones, so put the items on one scale.

    Returns
    -------
    Orientation
        `elements.rotations` (S, K, K). The `centre` lies along its principal axes; `varimax` gives
        the further rotation that makes it easy to read.

    Examples
    --------
    >>> import unswitch as us
    >>> found = us.rules.procrustes([[[3, 0, 0], [0, 1, 0]], [[0, -1, 0], [3, 0, 0]]])
    >>> (found.centre.round(6) + 0).tolist()
    [[3.0, 0.0, 0.0], [0.0, 1.0, 0.0]]

    References
    ----------
    Gower (1975), Generalized Procrustes analysis, Psychometrika 40.
    """
    theta = component_draws(theta).astype(np.float64, copy=False)
    few = theta[spread_rows(len(theta), _FIRST_DRAWS)]
    centre = _settle(few, few[len(few) // 2], 30 * _SETTLED)[1]
    rotations, centre, converged = _settle(theta, centre, _SETTLED)
    axes = principal_axes(centre)
    rotations, centre = rotations @ axes, axes.T @ centre
    objective = max(float(np.vdot(theta, theta) - len(theta) * np.vdot(centre, centre)), 0.0)

    def margins() -> Array:
        return 4 * np.linalg.svd(theta @ centre.T, compute_uv=False)[:, -1]

    return Orientation(Elements.of_rotations(rotations), centre, objective, converged, margins)
