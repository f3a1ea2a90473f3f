"""Evidence that the entries along an axis trade places.

Sorting tightens any vector whose entries overlap, so a tighter fit is no evidence. What marks
components is that they repel: when one entry is in a region, the others are not. Beyond that,
one of three things must hold:

- "modes": there is a gap in the values, and different entries take the two sides;
- "chains": the chains disagree, but their sorted values agree;
- "free": some entries have one distribution, and their difference avoids zero.

Entries that share one distribution and repel, with nothing more, are a "suspect".
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.convergence import AGREE, DISAGREE, half_chain_moments, rhat
from unswitch.rules.loop import spread_rows

GAP = 2.5  # between neighbouring sorted values, in the sum of their standard deviations
_KEPT = 1024
_FEATURES = 8
_BATCHES = 32


@dataclass(frozen=True)
class Evidence:
    kind: str
    strength: float
    chains: Array  # the chains in which it was seen
    rare: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # draws with uncommon labels
    pairs: Array | None = None  # (K, K), the suspect entries
    share: float = 1.0  # of the draws, with other labels than the commonest
    partial: bool = False  # half of the entries or more never cross a gap


def _best_coordinates(view: Array) -> tuple[Array, Array]:
    """The coordinates whose sorted values vary least between draws, best first, with sharpness."""
    draws, k, d = view.shape
    sample = np.sort(view[spread_rows(draws, 24)].astype(np.float64), axis=1)
    total = sample.var(axis=(0, 1))
    noise = sample.var(axis=0).mean(axis=0) + 1e-12 * total
    best = np.argsort(
        np.divide(noise, total, out=np.full(d, np.inf), where=total > 0), kind="stable"
    )
    best = best[: max(2**21 // (k * draws), 32)]
    return best, np.divide(1, np.sqrt(noise[best]), out=np.zeros(len(best)), where=total[best] > 0)


def _profiles(view: Array, sharpness: Array) -> Array:
    """(F, K, S): the first coordinates, the first about its mean, and distances to one draw."""
    draws, k, d = view.shape
    own = np.ascontiguousarray(view[:, :, :_FEATURES].transpose(2, 1, 0), np.float64)
    profiles = [own, own[:1] - own[:1].mean(axis=1, keepdims=True)]
    if d > 1:  # components may be apart jointly and in no single coordinate
        points = (view - view[0, 0]) * sharpness
        anchors = points[draws // 3, np.argsort(points[draws // 3, :, 0])[spread_rows(k, 4)]]
        squares = np.einsum("skd,skd->sk", points, points)[..., None] - 2 * points @ anchors.T
        profiles.append(
            np.sqrt(np.maximum(squares + np.sum(anchors**2, axis=1), 0)).transpose(2, 1, 0)
        )
    return np.concatenate(profiles)


def _middle_and_spread(values: Array) -> tuple[Array, Array]:
    ordered, n = np.sort(values, axis=-1), values.shape[-1]
    return ordered[..., n // 2], (ordered[..., (5 * n) // 6] - ordered[..., n // 6]) / 1.93


def _mean_and_error(series: Array) -> tuple[Array, Array]:
    """The mean over the last axis, and its standard error by batch means."""
    batches = min(_BATCHES, series.shape[-1])
    length = series.shape[-1] // batches
    means = (
        series[..., : batches * length].reshape(*series.shape[:-1], batches, length).mean(axis=-1)
    )
    return means.mean(axis=-1), means.std(axis=-1, ddof=1) / np.sqrt(batches) + 1e-12


class Axis:
    """One candidate for the component axis, given as a view (S, K, d)."""

    def __init__(self, view: Array, chains: int) -> None:
        draws, self.k, d = view.shape
        self.length = length = draws // chains
        self.kept = spread_rows(length, max(2**22 // (self.k * min(d, _FEATURES) * chains), 64))
        best, sharpness = _best_coordinates(view)
        rows = (np.arange(chains)[:, None] * length + self.kept).ravel()
        chosen = (
            view[:, :, best] if len(rows) == draws else view[np.ix_(rows, np.arange(self.k), best)]
        )
        self.profiles = _profiles(chosen, sharpness).reshape(-1, self.k, chains, len(self.kept))
        self.own = min(d, _FEATURES)
        few = self.profiles[..., spread_rows(len(self.kept), max(_KEPT // chains, 16))]
        ordered = np.sort(few, axis=1)
        self.chains = self._same_mode(ordered[: self.own])
        self.few = few[:, :, self.chains]
        self.ordered = ordered[:, :, self.chains]

    @staticmethod
    def _same_mode(ordered: Array) -> Array:
        """The largest set of chains in which most sorted values agree."""
        middle, spread = (v.reshape(-1, ordered.shape[2]) for v in _middle_and_spread(ordered))
        apart = (
            np.abs(middle[:, :32, None] - middle[:, None])
            > (spread[:, :32, None] + spread[:, None]) / 2
        )
        close = apart.mean(axis=0) < 0.5
        return np.flatnonzero(close[close.sum(axis=1).argmax()])

    def modes(self) -> Evidence | None:
        """Gaps between sorted values whose sides different entries take in different draws."""
        places, spreads = _middle_and_spread(self.ordered)
        middle, spread = np.median(places, axis=2), np.median(spreads, axis=2)
        gaps = np.diff(middle, axis=1)
        spread = spread + 1e-9 * np.ptp(middle, axis=1, keepdims=True) + 1e-300
        widths = spread[:, 1:] + spread[:, :-1]
        scores = np.minimum(gaps / widths, 1e6)
        strength, rare, seen, share = 0.0, [], None, 0.0
        crossing = np.zeros(self.k, bool)
        for f, m in zip(
            *np.unravel_index(np.argsort(-scores, axis=None)[:16], scores.shape), strict=True
        ):
            if scores[f, m] < GAP:
                break
            near = (np.abs(places - middle[..., None]) < 0.7 * spread[..., None])[f, m : m + 2].all(
                axis=0
            )
            if near.mean() <= 0.5:  # the chains are just in different places
                continue
            chains = self.chains[near]
            values = self.profiles[f][:, chains].reshape(self.k, -1)
            below = values < middle[f, m] + gaps[f, m] * np.clip(
                spread[f, m] / widths[f, m], 0.1, 0.9
            )
            exact = below.sum(axis=0) == m + 1
            usual = np.isin(np.arange(self.k), np.argsort(-below.sum(axis=1))[: m + 1])
            moved = np.flatnonzero(exact & (below != usual[:, None]).any(axis=0))
            # Independent entries would cross together about this often.
            by_chance = len(exact) * (1 - exact.mean()) ** 2 / 4
            if (
                len(moved) <= 8 * by_chance
                or not len(moved)
                or (len(moved) < 3 and scores[f, m] < 2 * GAP)
            ):
                continue
            sides = np.sort(values[:, moved[spread_rows(len(moved), 64)]], axis=0)[m : m + 2]
            typical = (
                np.abs(sides - middle[f, m : m + 2, None]) < 4 * spread[f, m : m + 2, None]
            ).all(axis=0)
            if np.mean(typical & (sides[1] - sides[0] > 0.65 * gaps[f, m])) >= 0.5:
                strength += np.log(scores[f, m]) * (1.0 if f < self.own else 0.1)
                chain, draw = np.divmod(moved[:16], len(self.kept))
                rare.append(chains[chain] * self.length + self.kept[draw])
                share = max(share, len(moved) / len(exact))
                seen = chains if seen is None else seen
                crossing |= (below[:, moved] != usual[:, None]).any(axis=1)
        if seen is None:
            return None
        partial = 2 * int(crossing.sum()) <= self.k
        return Evidence("modes", 1000 + strength, seen, np.concatenate(rare), None, share, partial)

    @cached_property
    def _below(self) -> Array:
        """(F, thresholds, K, S), centred: whether each entry is below some pooled quantiles."""
        values = np.delete(self.few, self.own, axis=0).reshape(len(self.few) - 1, self.k, -1)
        pooled = np.sort(values.reshape(len(values), -1), axis=1)
        cuts = pooled[:, (1 + spread_rows(self.k - 1, 12)) * values.shape[2]]
        return (values[:, None] < cuts[:, :, None, None]).astype(np.float32)

    @cached_property
    def alike(self) -> Array:
        """(K, K): whether two entries have one distribution, as far as these draws can tell."""
        levels = self._below.mean(axis=1)
        same = np.ones((self.k, self.k), bool)
        batches = min(_BATCHES, levels.shape[2])
        for score in (*levels, *np.abs(levels - 0.5)):
            means = (
                score[:, : score.shape[1] // batches * batches]
                .reshape(self.k, batches, -1)
                .mean(axis=2)
            )
            covariance = np.cov(means) / batches
            variance = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
            same &= (
                np.subtract.outer(means.mean(axis=1), means.mean(axis=1)) ** 2
                <= 4.5**2 * variance + 1e-12
            )
        return same

    def _repulsion(self, entries: Array) -> tuple[float, int]:
        """The most negative covariance among some entries, in standard errors, and its feature."""
        below = self._below[:, :, entries]
        below = below - below.mean(axis=3, keepdims=True)
        own = np.sum(below**2, axis=(1, 2))
        excess = (np.sum(below.sum(axis=2) ** 2, axis=1) - own) / (
            own.mean(axis=1, keepdims=True) + 1e-3
        )
        mean, error = _mean_and_error(excess)
        scores = np.where(mean < -0.05, -mean / error, 0.0)
        return float(scores.max()), int(scores.argmax())

    def _avoids_zero(self, entries: Array, feature: int) -> bool:
        """Whether the differences of entries are small less often than normal differences are."""
        values = np.delete(self.few, self.own, axis=0)[feature, entries].reshape(len(entries), -1)
        sizes = np.abs(values - np.roll(values, 1, axis=0))
        small = np.mean(sizes < np.quantile(sizes, 0.8) * 0.3853 / 1.2816, axis=0)  # 30% if normal
        mean, error = _mean_and_error(small)
        return bool(mean < 0.3 - 4 * max(error, 0.4 / np.sqrt(sizes.size)))

    def overlap(self) -> Evidence | None:
        """Switching among components with no gap between them."""
        everyone = np.arange(self.k)
        strength, _ = self._repulsion(everyone)
        if strength > 5 and len(self.chains) > 1:
            raw, ordered = (
                rhat(
                    half_chain_moments(
                        v[: self.own].reshape(self.own * self.k, -1).T, len(self.chains)
                    )
                ).max()
                for v in (self.few, self.ordered)
            )
            if raw > AGREE and ordered < DISAGREE and ordered**2 - 1 < 0.25 * (raw**2 - 1):
                return Evidence("chains", 500 + min(strength, 400), self.chains)
        found, left = None, set(everyone)
        while left and self.few[0, 0].size >= 2 * _BATCHES:
            entries = np.array(sorted(left & set(np.flatnonzero(self.alike[min(left)]))))
            left -= set(entries)
            strength, feature = self._repulsion(entries) if len(entries) > 1 else (0.0, 0)
            if strength > 5:
                kind = "free" if self._avoids_zero(entries, feature) else "suspect"
                pairs = np.outer(*[np.isin(everyone, entries)] * 2) & ~np.eye(self.k, dtype=bool)
                if found is None or kind == "free":
                    found = Evidence(kind, min(strength, 400), self.chains, pairs=pairs)
        return found
