"""The range of each number in a model: where its density ends, or else what its draws show."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.marginal.packing import Packing

_BASES = 3  # draws from which a bound must be the same, to be the number's own
_REACH = 1e4  # standard deviations, up to which a bound is looked for
_HALVINGS = 44  # which find it to a billionth of a standard deviation
# A proper tail falls by more than log(10,000) between these distances, in standard deviations.
_FAR, _FARTHER, _LEAST_FALL = 1e10, 1e14, 5.0
_SPOTS = 8  # at each of those distances, so that a wave is seen near its crest


def with_bounds(
    packing: Packing, flat: Array, log_density: Callable[[Array], Array], knows_support: bool
) -> Packing:
    """`flat` holds draws under all labellings, and `log_density` takes such rows.

    A function need not check its support. So there, a number that is positive or below one in every
    draw is taken to be bounded so, which loses no mass to speak of.
    """
    if not len(plain := np.flatnonzero(packing.plain)):
        return packing
    bases = flat[:_BASES]
    scales, least, most = flat.std(axis=0), flat.min(axis=0), flat.max(axis=0)

    def along(values: Array) -> Array:
        """The log density with each plain number in turn at its value in (..., bases, plain)."""
        rows = np.broadcast_to(bases[:, None], (*values.shape, flat.shape[1])).copy()
        rows[..., np.arange(len(plain)), plain] = values
        return log_density(rows.reshape(-1, flat.shape[1])).reshape(values.shape)

    sides = np.array([-1.0, 1.0])[:, None, None]
    inside = np.broadcast_to(bases[:, plain], (2, _BASES, len(plain)))
    outside = inside + sides * _REACH * scales[plain]
    ends = ~np.isfinite(along(outside))
    for _ in range(_HALVINGS):
        holds = np.isfinite(along(middle := (inside + outside) / 2))
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    own = ends.all(axis=1) & (np.ptp(outside, axis=1) < 1e-8 * scales[plain])
    lower, upper = packing.support.lower.copy(), packing.support.upper.copy()
    lower[plain] = np.where(own[0], outside[0].min(axis=0), -np.inf)
    upper[plain] = np.where(own[1], outside[1].max(axis=0), np.inf)
    if not knows_support:
        positive = packing.plain & (least > 0)
        lower[positive] = np.maximum(lower[positive], 0)
        upper[positive & (most < 1) & (upper == np.inf)] = 1

    spots = np.linspace(1, 2, _SPOTS)[:, None, None, None] * sides * scales[plain]
    far, farther = (along(bases[:, plain] + d * spots).max(axis=(0, 2)) for d in (_FAR, _FARTHER))
    outweighs = farther + np.log(_FARTHER) > log_density(bases).max()
    is_open = np.isinf([lower[plain], upper[plain]])
    for _, position in np.argwhere(is_open & outweighs & (farther > far - _LEAST_FALL)):
        raise InputError(
            f"The log density does not fall off as {packing.name_at(plain[position])!r} grows, so "
            "the model has no evidence. Give it a proper prior, and return -inf outside any bounds."
        )
    return packing.bounded(lower, upper)
