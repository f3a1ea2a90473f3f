"""Components that overlap and switch freely, and so leave no hole.

All that shows is that some entries have one distribution and repel: when one is high, the others
are low. Coefficients that sum to zero can do the same, so this is a suspicion and no more.
"""

from __future__ import annotations

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.inference.profiles import profiles
from unswitch.rules.loop import spread_rows

_BATCHES = 32
_DRAWS = 1024
_CUTS = 12
_DIFFERENT = 4.5  # standard errors between two entries that do not share a distribution
_REPELLING = 5.0  # standard errors below independence
_LEAST_REPULSION = 0.05  # of the entries' own variance


def _batched(series: Array) -> Array:
    batches = min(_BATCHES, series.shape[-1])
    size = series.shape[-1] // batches
    return np.asarray(series[..., : batches * size].reshape(*series.shape[:-1], -1, size).mean(-1))


class Exchange:
    """Which entries of a view (S, K, d) are alike, and whether they repel."""

    def __init__(self, view: Array, chains: int) -> None:
        self.k = view.shape[1]
        found = profiles(view, chains).values
        values = found.reshape(len(found), -1, self.k).swapaxes(1, 2)
        values = values[..., spread_rows(values.shape[2], _DRAWS)]
        pooled = np.sort(values.reshape(len(values), -1), axis=1)
        cuts = pooled[:, (1 + spread_rows(self.k - 1, _CUTS)) * values.shape[2]]
        self.below = (values[:, None] < cuts[:, :, None, None]).astype(np.float32)  # (F, cut, K, S)
        levels = self.below.mean(axis=1)
        self.alike = np.ones((self.k, self.k), bool)
        for means in _batched(np.concatenate([levels, np.abs(levels - 0.5)])):
            covariance = np.cov(means) / means.shape[1]
            variance = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
            differences = np.subtract.outer(means.mean(axis=1), means.mean(axis=1))
            self.alike &= differences**2 <= _DIFFERENT**2 * variance + 1e-12

    def _repel(self, entries: Array) -> bool:
        below = self.below[:, :, entries]
        below = below - below.mean(axis=3, keepdims=True)
        own = np.sum(below**2, axis=(1, 2))
        excess = np.sum(below.sum(axis=2) ** 2, axis=1) - own
        means = _batched(excess / (own.mean(axis=1, keepdims=True) + 1e-3))
        error = means.std(axis=1, ddof=1) / np.sqrt(means.shape[1])
        return bool((-means.mean(axis=1) > np.maximum(_REPELLING * error, _LEAST_REPULSION)).any())

    def suspects(self) -> Array:
        """(K, K): the pairs within the largest set of entries that are alike and repel."""
        pairs, left = np.zeros((self.k, self.k), bool), np.ones(self.k, bool)
        while left.any() and self.below.shape[3] >= 2 * _BATCHES:
            members = left & self.alike[left.argmax()]
            left &= ~members
            if members.sum() ** 2 - members.sum() > pairs.sum() and self._repel(members):
                pairs = np.outer(members, members) & ~np.eye(self.k, dtype=bool)
        return pairs
