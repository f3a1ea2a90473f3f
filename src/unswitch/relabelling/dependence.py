"""Robust measures of how values depend on the permutations, and on each other."""

from __future__ import annotations

import numpy as np

from unswitch.core.errors import Array
from unswitch.rules.loop import spread_rows

ENTRIES = 2048  # the most of a variable's numbers that are looked at
_BATCHES = 20
_LEVELS = np.linspace(0, 1, 65)


def ranks(values: Array, axes: list[int], k: int) -> Array:
    """(S, K, …, K, m): some entries, each ranked together over the draws and the given axes."""
    moved = np.moveaxis(values, [a + 1 for a in axes], range(1, len(axes) + 1))
    flat = moved.reshape(*moved.shape[: len(axes) + 1], -1)
    chosen = flat[..., spread_rows(flat.shape[-1], max(ENTRIES // k ** len(axes), 4))]
    ranked = np.array(np.moveaxis(chosen, -1, 0), np.float64, order="C")
    if values.dtype != bool:
        for entry in ranked.reshape(len(ranked), -1):
            knots = np.sort(entry)[(_LEVELS * (len(entry) - 1)).astype(int)]
            entry[:] = np.interp(entry, knots, _LEVELS)
    return np.moveaxis(ranked, 0, -1)


def standardised(values: Array) -> Array:
    """(S, ...) as columns with mean zero and variance one. A constant becomes zero."""
    flat = values.reshape(len(values), -1)
    spread = flat.std(axis=0)
    return np.asarray((flat - flat.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf))


def tightness(ranked: Array) -> tuple[float, float]:
    """Twice a Gaussian log likelihood of the entries, and their autocorrelation time."""
    flat = ranked.reshape(len(ranked), -1)
    variance = flat.var(axis=0) + 1e-5
    batches = min(_BATCHES, len(flat) // 2)
    length = len(flat) // batches
    means = flat[: batches * length].reshape(batches, length, -1).mean(axis=1)
    time = length * float(np.mean(means.var(axis=0) / variance))
    return -len(flat) * float(np.log(variance).sum()), max(time, 1.0)


def correlation_energy(ranked: Array, known: Array) -> float:
    """S times the summed squared correlations of some entries with the standardised `known`."""
    return float(np.sum((standardised(ranked)[:, :256].T @ known) ** 2)) / len(ranked)


class Moves:
    """The sets of draws in which a slot took a given label. Relabelled values must ignore them."""

    def __init__(self, perms: Array, slots: Array | None = None) -> None:
        k = perms.shape[1]
        chosen = perms if slots is None else perms[:, slots]
        cells = chosen + k * np.arange(chosen.shape[1])
        counts = np.bincount(cells.ravel(), minlength=k * k)
        sizes = np.minimum(counts, len(perms) - counts)
        best = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= 3), 32)]
        sets = cells[:, best // k] == best
        self.sets = np.where(counts[best] > len(perms) / 2, ~sets, sets).astype(np.float64)
        self.sizes = self.sets.sum(axis=0)[:, None]

    def _differences(self, columns: Array) -> Array:
        """Each set's mean minus the mean of the other draws, for centred columns."""
        return np.asarray(self.sets.T @ columns / self.sizes / (1 - self.sizes / len(columns)))

    def shift(self, ranked: Array) -> float:
        """The largest significant gap between a set and the other draws, in standard deviations."""
        if not self.sizes.size:
            return 0.0
        columns = standardised(ranked)
        shifts = np.abs(self._differences(columns))
        within = np.maximum(
            1 - (shifts**2 * self.sizes * (len(columns) - self.sizes)).max(0) / len(columns) ** 2,
            0.02,
        )
        jumps = np.mean(np.diff(columns, axis=0) ** 2, axis=0) / 2
        correlation = np.clip(1 - jumps / within, 0, 0.99)
        effective = (
            self.sizes * (1 - self.sizes / len(columns)) * (1 - correlation) / (1 + correlation)
        )
        return float(np.max(shifts * (shifts * np.sqrt(effective) > 5.5)))

    def stand_out(self, values: Array) -> bool:
        """Whether a set, however small, lies wholly apart from the other draws in some entry."""
        flat = values.reshape(len(values), -1)[:, :256].astype(np.float64)
        for inside in self.sets.T[self.sizes[:, 0] < 50][:8] > 0:
            low, high = flat[~inside].min(axis=0), flat[~inside].max(axis=0)
            gap = np.maximum(flat[inside].min(axis=0) - high, low - flat[inside].max(axis=0))
            if (gap > 0.2 * (high - low)).any():
                return True
        return False
