"""The maxima that EM ends at: which are the same, and which is the best."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from unswitch.core.errors import Array


class Climbs(NamedTuple):
    """Where EM ended from each start. The log likelihoods leave out the base measure."""

    theta: Array
    log_likelihood: Array
    steps: Array
    converged: Array
    sound: Array  # not degenerate

    def best(self, count: int = 1) -> Array:
        """The positions of the best starts on the last axis. Degenerate ones come last."""
        return np.lexsort((-self.log_likelihood, ~self.sound))[..., :count]

    def distinct(self) -> Array:
        """One start for each different maximum, best first."""
        order = self.best(len(self.sound))
        heights = np.maximum(self.log_likelihood[order], -1e300)
        shapes = np.sort(self.theta[order], axis=1)
        repeated = np.zeros(len(order), bool)
        for lag in range(1, min(len(order), 12)):  # different maxima can be equally high
            alike = np.abs(shapes[lag:] - shapes[:-lag]).max(axis=(1, 2)) < 0.05
            repeated[lag:] |= alike & (np.abs(heights[lag:] - heights[:-lag]) < 0.05)
        return np.asarray(order[~repeated])

    def leading(self, margin: float) -> Array:
        """The different maxima within `margin` of the best, best first."""
        distinct = self.distinct()
        return np.asarray(
            distinct[
                ~(np.abs(self.log_likelihood[distinct] - self.log_likelihood[distinct[0]]) > margin)
            ]
        )

    def joined(self, other: Climbs) -> Climbs:
        return Climbs(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def pick(self, index: Any) -> Climbs:
        return Climbs(*(field[index] for field in self))

    @staticmethod
    def starting_at(theta: Array) -> Climbs:
        """Room for the results of climbs from a copy of theta (starts, K, 1 + D)."""
        return Climbs(theta.copy(), *(np.zeros(len(theta), t) for t in (float, int, bool, bool)))
