"""Kaiser's varimax rotation, and the rule that follows it with a signed permutation."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unswitch.core import threads
from unswitch.core.compiled import reduction
from unswitch.core.errors import Array, real_array
from unswitch.permutations.ties import TIE
from unswitch.rules.arrays import component_draws
from unswitch.rules.procrustes_rule import leading_signs, principal_axes, procrustes
from unswitch.rules.signed_rule import Orientation, signed
from unswitch.symmetries.elements import Elements

_MOST_SWEEPS = 500
_LEAST_TURN = 1e-5  # radians


@reduction
def _turn_pairs(factors: Array, axes: Array) -> bool:
    """Turn each pair of rows of `factors` (S, K, d) by its best angle, until none turns.

    The rows of `axes` (S, K, K) turn with them. False if a draw did not settle.
    """
    draws, k, d = factors.shape
    settled = True
    for s in range(draws):
        turned = True
        for _ in range(_MOST_SWEEPS):
            turned = False
            for a in range(k):
                for b in range(a):
                    # With w = (x + iy)² for each item, four times the angle is that of Σ(w − w̄)².
                    real = imaginary = real_squares = imaginary_squares = products = 0.0
                    for i in range(d):
                        x, y = factors[s, a, i], factors[s, b, i]
                        u, v = x * x - y * y, 2 * x * y
                        real += u
                        imaginary += v
                        real_squares += u * u
                        imaginary_squares += v * v
                        products += u * v
                    up = 2 * (products - real * imaginary / d)
                    along = real_squares - imaginary_squares
                    along -= (real * real - imaginary * imaginary) / d
                    flat = TIE * (real_squares + imaginary_squares)
                    if abs(up) <= 4 * _LEAST_TURN * along + flat:
                        continue
                    angle = math.atan2(up if abs(up) > flat else 0.0, along) / 4
                    cosine, sine, turned = math.cos(angle), math.sin(angle), True
                    for rows in (factors, axes):
                        for i in range(rows.shape[2]):
                            x, y = rows[s, a, i], rows[s, b, i]
                            rows[s, a, i] = cosine * x + sine * y
                            rows[s, b, i] = cosine * y - sine * x
            if not turned:
                break
        settled &= not turned
    return settled


def _varimax_from(theta: Array, rotations: Array) -> tuple[Array, Array, bool]:
    """The varimax rotations nearest to `rotations`, the rotated draws, and whether all settled."""
    axes = rotations.swapaxes(1, 2).copy()
    factors = axes @ theta
    spans = threads.spans(len(theta), 2**17 // theta[0].size)
    settled = threads.run(lambda span: _turn_pairs(factors[span], axes[span]), spans)
    return axes.swapaxes(1, 2), factors, all(settled)


def varimax(factors: ArrayLike) -> Array:
    """The rotation under which each factor has a few large numbers, and the rest near zero.

    Parameters
    ----------
    factors : array (K, d)
        Such as the `centre` of `procrustes`. The items are not rescaled to equal length.

    Returns
    -------
    array (K, K)
        R, such that `R.T @ factors` are the rotated factors. The largest comes first, and the
        largest number of each is positive.

    Examples
    --------
    >>> import unswitch as us
    >>> factors = [[2, 2, 1, 1], [2, 2, -1, -1]]
    >>> ((us.rules.varimax(factors).T @ factors).round(2) + 0).tolist()
    [[2.83, 2.83, 0.0, 0.0], [0.0, 0.0, 1.41, 1.41]]

    References
    ----------
    Kaiser (1958), The varimax criterion for analytic rotation in factor analysis, Psychometrika 23.
    """
    factors = real_array("factors", factors, 2, "(K, d)")
    (rotation,), (rotated,), _ = _varimax_from(factors[None], principal_axes(factors)[None])
    # In single precision, factors of one size are tied whatever the rounding.
    order = np.argsort(-np.linalg.norm(rotated, axis=1).astype(np.float32), kind="stable")
    return (rotation * leading_signs(rotated))[:, order]


@threads.reproducible
def varimax_signed(theta: ArrayLike) -> Orientation:
    """Rotate each draw by varimax, and then match the order and signs of its factors.

    Parameters
    ----------
    theta : array (S, K, d)
        Draws of K factors, such as transposed loadings on d items.

    Returns
    -------
    Orientation
        `elements.rotations` (S, K, K) do both steps. The margins are those of the second.

    Examples
    --------
    >>> import unswitch as us
    >>> theta = [[[2, 2, 1, 1], [2, 2, -1, -1]], [[2, 2, -1, -1], [-2, -2, -1, -1]]]
    >>> found = us.rules.varimax_signed(theta)
    >>> round(found.objective, 6)
    0.0

    References
    ----------
    Papastamoulis and Ntzoufras (2022), On the identifiability of Bayesian factor analytic models,
    Statistics and Computing 32.
    """
    theta = component_draws(theta).astype(np.float64, copy=False)
    # Varimax has local maxima. This start is near the best, and forgets the incoming rotation.
    start = procrustes(theta)
    rotations = start.elements.matrices() @ varimax(start.centre)
    rotations, factors, settled = _varimax_from(theta, rotations)
    found = signed(factors)
    elements = Elements.of_rotations(rotations).then(found.elements)
    return replace(found, elements=elements, converged=found.converged and settled)
