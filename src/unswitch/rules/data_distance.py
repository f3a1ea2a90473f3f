"""The data-based rule of Rodríguez and Walker."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError, real_array
from unswitch.permutations.algebra import permute
from unswitch.rules.allocations import first_seen, totals_by_label
from unswitch.rules.arrays import count_components, labels
from unswitch.rules.loop import STARTS, Criterion, Labelling, match_once, recentre


class _Distance(Criterion):
    """The centre is each slot's centres and scales, (2, K, d), for standardised data."""

    def __init__(self, z: Array, y: Array, k: int, ties: Array | None) -> None:
        self.d = y.shape[1]
        self.moments = totals_by_label(z, np.hstack([np.ones((len(y), 1)), y, y * y]), k)
        super().__init__(
            len(z), k, 4 * self.moments[0].size, first_seen(z, k) if ties is None else ties
        )

    def load(self, rows: slice | Array) -> Array:
        return self.moments[rows]

    def _coefficients(self, centre: Array) -> Array:
        precision = centre[1] ** -2.0
        return np.hstack(
            [
                np.sum(centre[0] ** 2 * precision, 1, keepdims=True),
                -2 * centre[0] * precision,
                precision,
            ]
        )

    def costs(self, block: Array, centre: Array) -> Array:
        return np.ascontiguousarray((block @ self._coefficients(centre).T).swapaxes(1, 2))

    def total(self, block: Array, perms: Array, centre: Any) -> Array:
        """The moments, then the number of clusters and the sums of their means, then of their
        deviations.
        """
        aligned = np.ascontiguousarray(permute(block, perms).transpose(2, 1, 0))
        counts, first, second = aligned[:1], aligned[1 : 1 + self.d], aligned[1 + self.d :]
        means = first / np.maximum(counts, 1)
        deviations = np.sqrt(np.maximum(second - first * means, 0) / np.maximum(counts - 1, 1))
        return np.concatenate(
            [part.sum(axis=2) for part in (aligned, counts > 0, means, counts > 1, deviations)]
        )

    def update(self, sums: Array, draws: int, centre: Any) -> tuple[Array, float]:
        d = self.d
        moments, filled, means, varied, deviations = np.split(sums, np.cumsum([1 + 2 * d, 1, d, 1]))
        scales = np.where(varied > 0, np.maximum(deviations / np.maximum(varied, 1), 1e-3), 1.0)
        centre = np.stack([(means / np.maximum(filled, 1)).T, scales.T])
        # Starts are compared with the scales' cost included, or the widest would always win.
        return centre, float(
            np.sum(moments.T * self._coefficients(centre)) + 2 * np.sum(moments[0] * np.log(scales))
        )


def data_based(
    z: Any,
    y: Any,
    *,
    centres: Any = None,
    scales: Any = None,
    k: int | None = None,
    ties: Array | None = None,
    starts: int = STARTS,
    margins: bool = False,
) -> Labelling:
    """Minimise Σ ((y − centre) / scale)² over the allocations `z` (S, n) of the data `y` (n, d).

    `centres` and `scales` are (K, d). By default they are the means of the matched clusters' means
    and standard deviations, and then a constant column, which tells nothing, is ignored.
    """
    z, y = labels(z, "z", 2), real_array("y", y)
    if y.ndim not in (1, 2) or len(y) != z.shape[1]:
        raise InputError(f"y has the shape {y.shape}, and each draw of z has {z.shape[1]} labels.")
    if (centres is None) != (scales is None):
        raise InputError("Give both centres and scales, or neither.")
    y = y.reshape(len(y), -1)
    varies = np.ptp(y, axis=0) > 0
    if centres is None and not varies.any():
        raise InputError(
            "Every column of y is constant. Use a rule that needs no data, such as ECR."
        )
    y = y[:, varies] if centres is None else y
    middle, spread = y.mean(axis=0), np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)
    k = count_components(k if centres is None else len(centres), z)
    criterion = _Distance(z, (y - middle) / spread, k, ties)
    if centres is None:
        centre = recentre(criterion, starts=starts).centre
    else:
        given = [real_array("centres", centres), real_array("scales", scales)]
        if any(array.size != k * y.shape[1] for array in given) or not (given[1] > 0).all():
            raise InputError(
                f"centres and scales must have the shape {(k, y.shape[1])}, with positive scales."
            )
        centre = np.stack([given[0].reshape(k, -1) - middle, given[1].reshape(k, -1)]) / spread
    return replace(
        match_once(criterion, centre, margins),
        centre=(centre[0] * spread + middle, centre[1] * spread),
    )
