"""The maxima that EM ends at: which are the same, which are spurious, and which is the best.

Where each component has its own variance, the likelihood has no upper bound. A few observations
that happen to lie close together, or close to a plane, give a high maximum that says nothing about
the population, and a longer search finds more of them. So maxima are ranked by their *height*: the
log likelihood, less a discount for what small components gain by being narrow.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from unswitch.core.compiled import inline, kernel, lean
from unswitch.core.errors import Array

_SPARE = 6.0  # a component is small until it has twice the observations that it needs, and these
_SPIKE = math.log(30.0)  # a density this far above the typical one is a spike
SAME_HEIGHT = 0.05  # in log likelihood, between loosely converged climbs to one maximum
_SAME_PLACE = 0.05  # in each parameter, where the data have unit spread
_NEIGHBOURS = 12  # different maxima that may be equally high


@inline
def _sharpness(stats: Array, eta: Array, k: int, weight: float) -> float:
    """The mean log density that component k gives its own observations."""
    total = 0.0
    for p in range(stats.shape[1]):
        total += stats[k, p] * eta[k, p]
    return total / max(stats[k, 0], 1e-300) - math.log(weight)


@lean
def judge(stats: Array, eta: Array, theta: Array, least_rows: int) -> tuple[float, bool]:
    """A maximum's discount, and whether it has a spike on no more observations than define it.

    A component's gain is its observations times the excess of its sharpness over the typical one.
    It forfeits all of that at `least_rows` observations, and none once it is not small. That is
    more than the best choice of so few observations gains by chance, and little beside the gain
    of a group that is truly narrow.
    """
    if least_rows == 0:
        return 0.0, False
    typical = discount = 0.0
    for k in range(len(stats)):
        typical += theta[k, 0] * _sharpness(stats, eta, k, theta[k, 0])
    spiked = False
    for k in range(len(stats)):
        rows, excess = stats[k, 0], _sharpness(stats, eta, k, theta[k, 0]) - typical
        forfeit = min(1 - (rows - least_rows) / (least_rows + _SPARE), 1.0)
        if forfeit > 0 and excess > 0:
            discount += forfeit * rows * excess
            spiked |= rows < least_rows + 1.5 and excess > _SPIKE
    return discount, spiked


@kernel
def _unlike_earlier(heights: Array, shapes: Array) -> Array:
    """Which of maxima in order of height repeat none before them. `shapes` ignore the labels."""
    new = np.ones(len(heights), np.bool_)
    for later in range(len(heights)):
        for earlier in range(later - 1, max(later - _NEIGHBOURS, -1), -1):
            if not new[later] or abs(heights[later] - heights[earlier]) >= SAME_HEIGHT:
                break
            gap = 0.0
            for k in range(shapes.shape[1]):
                for slot in range(shapes.shape[2]):
                    gap = max(gap, abs(shapes[later, k, slot] - shapes[earlier, k, slot]))
            new[later] = gap >= _SAME_PLACE
    return new


class Climbs(NamedTuple):
    """Where EM ended from each start. The log likelihoods leave out the base measure."""

    theta: Array
    log_likelihood: Array
    discount: Array
    steps: Array
    converged: Array
    sound: Array  # no component is empty, collapsed or a spike

    @staticmethod
    def starting_at(theta: Array) -> Climbs:
        """Room for the results of climbs from a copy of theta (starts, K, 1 + D)."""
        kinds = (float, float, int, bool, bool)
        return Climbs(theta.copy(), *(np.zeros(len(theta), kind) for kind in kinds))

    @property
    def height(self) -> Array:
        return np.asarray(self.log_likelihood - self.discount)

    def best(self, count: int = 1) -> Array:
        """The positions of the best starts on the last axis. Degenerate ones come last."""
        return np.lexsort((-self.height, ~self.sound))[..., :count]

    def distinct(self) -> Array:
        """One start for each different maximum, best first."""
        order = self.best(len(self.sound))
        heights = np.maximum(self.height[order], -1e300)
        return np.asarray(order[_unlike_earlier(heights, np.sort(self.theta[order], axis=1))])

    def leading(self, margin: float) -> Array:
        """The different maxima within `margin` of the best, best first."""
        distinct = self.distinct()
        heights = np.maximum(self.height[distinct], -1e300)
        alike = self.sound[distinct] == self.sound[distinct[0]]
        return np.asarray(distinct[alike & (heights >= heights[0] - margin)])

    def joined(self, other: Climbs) -> Climbs:
        return Climbs(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def pick(self, index: Any) -> Climbs:
        return Climbs(*(field[index] for field in self))

    def put(self, index: Any, other: Climbs) -> None:
        for field, values in zip(self, other, strict=True):
            field[index] = values
