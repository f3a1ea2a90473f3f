"""Starting points for EM, and the search for its best modes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.mixtures.em import MAX_STEPS, TOLERANCE, Climbs, climb, m_step
from unswitch.mixtures.family import log_allocation_prior
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, all_expectations
from unswitch.mixtures.posterior import Posterior
from unswitch.mixtures.ridges import MANY_ROWS, converge

_SEARCH_TOLERANCE = 1e-6
_KINDS = 4
_K_MEANS, _SUBSETS, _SPREAD_SEEDS, _RANDOM_SEEDS = range(_KINDS)


@lean
def _distances(features: Array, centre: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for f in range(1, len(features)):
        for i in range(len(out)):
            out[i] += (features[f, i] - centre[f]) ** 2


@lean
def pick(weights: Array, total: float, rng: Any) -> int:
    """An index, drawn in proportion to `weights`, which sum to `total`."""
    left, last = rng.random() * total, 0
    for i in range(len(weights)):
        left -= weights[i]
        last = i if weights[i] > 0 else last
        if left < 0:
            break
    return last


@kernel
def _cluster(features: Array, counts: Array, k: int, kind: int, rng: Any, z: Array) -> None:
    """Seed centres at random or far apart (k-means++), and for k-means refine them."""
    n, width = len(z), len(features)
    centres, trial = np.empty((k, width)), np.empty(width)
    nearest = np.full(n, np.inf)
    distance = np.empty(n)
    chances = counts[:n].copy()
    for c in range(k):
        least, total = np.inf, chances.sum()
        for _ in range(2 + int(math.log(k)) if kind == _K_MEANS else 1):
            row, potential = pick(chances, total, rng), 0.0
            for f in range(width):
                trial[f] = features[f, row]
            _distances(features, trial, distance)
            for i in range(n):
                potential += counts[i] * min(nearest[i], distance[i])
            if not potential >= least:
                least = potential
                for f in range(width):
                    centres[c, f] = trial[f]
        _distances(features, centres[c], distance)
        for i in range(n):
            z[i] = c if distance[i] < nearest[i] else z[i]
            nearest[i] = min(nearest[i], distance[i])
            chances[i] = counts[i] * (nearest[i] > 0 if kind == _RANDOM_SEEDS else nearest[i])
    for _ in range(6 if kind == _K_MEANS else 0):
        centres[:] = 0.0
        for f in range(width):
            for i in range(n):
                centres[z[i], f] += counts[i] * features[f, i]
        nearest[:] = np.inf
        for c in range(k):
            for f in range(1, width):
                centres[c, f] /= centres[c, 0]
            _distances(features, centres[c], distance)
            for i in range(n):
                z[i] = c if distance[i] < nearest[i] else z[i]
                nearest[i] = distance[i] if distance[i] < nearest[i] else nearest[i]


@kernel
def _first_statistics(
    features: Array, counts: Array, pairs: Array, n: int, first: int, rng: Any, out: Array
) -> None:
    """Fill out (samples, starts, K, P). Each component also gets part of an average observation."""
    samples, starts, k, size = out.shape
    z, average = np.zeros(n, np.int64), np.empty(size)
    for sample in range(samples):
        f, c = features[sample % len(features)], counts[sample % len(counts)]
        total = c.sum()
        for p in range(size):
            a, b, summed = pairs[p, 0], pairs[p, 1], 0.0
            for i in range(n):
                summed += c[i] * f[a, i] * f[b, i]
            average[p] = summed / total
        for start in range(starts):
            stats, kind = out[sample, start], (first + start) % _KINDS
            for j in range(k):
                for p in range(size):
                    stats[j, p] = 0.2 * average[p]
            if kind == _SUBSETS:
                for j in range(k):
                    for _ in range(len(f) + 1):
                        i = pick(c[:n], total, rng)
                        for p in range(size):
                            stats[j, p] += f[pairs[p, 0], i] * f[pairs[p, 1], i]
            else:
                _cluster(f, c, k, kind, rng, z)
                for i in range(n):
                    for p in range(size):
                        stats[z[i], p] += c[i] * f[pairs[p, 0], i] * f[pairs[p, 1], i]


def starting_points(
    model: Model, data: Data, k: int, starts: int, rng: np.random.Generator
) -> Array:
    """theta (samples, starts, K, 1 + D), in turn from k-means, subsets and two kinds of seeds."""
    features = data.features.reshape(-1, *data.features.shape[-2:])
    counts = data.counts.reshape(-1, data.counts.shape[-1])
    stats = np.empty((max(len(features), len(counts)), starts, k, len(data.pairs)))
    if len(stats) > 1 or data.rows * k * len(data.pairs) < 2**15:
        _first_statistics(features, counts, data.pairs, data.rows, 0, rng, stats)
    else:
        streams = rng.spawn(starts)

        def work(s: int) -> None:
            _first_statistics(
                features, counts, data.pairs, data.rows, s, streams[s], stats[:, s : s + 1]
            )

        threads.run(work, range(starts))
    return m_step(model, stats)[0]


def _by_mass(model: Posterior, data: Data, ends: Climbs) -> Climbs:
    """The maxima with about the log of their posterior mass in place of their log likelihood.

    Under a conjugate prior that is the variational bound at their classification probabilities,
    which a collapsed component cannot inflate. Otherwise it is Schwarz's approximation.
    """
    if not model.prior.conjugate:
        penalty = 0.5 * model.layout.free(ends.theta.shape[1]) * math.log(data.counts.sum())
        return ends._replace(log_likelihood=ends.log_likelihood - penalty)
    eta = model.coefficients(ends.theta)
    stats, values = all_expectations(data, eta)
    entropy = np.clip(
        values - np.sum(stats * eta, axis=(1, 2)), 0, data.counts.sum() * math.log(eta.shape[1])
    )
    bound = (
        model.log_marginal(stats) + log_allocation_prior(stats[..., 0], model.prior.alpha) + entropy
    )
    return ends._replace(log_likelihood=np.nan_to_num(bound, nan=-np.inf), sound=np.isfinite(bound))


def _offspring(
    found: Climbs, seeds: Array, count: int, breadth: int, rng: np.random.Generator, *, added: bool
) -> Array:
    """About the best `breadth` maxima, each with a component added, or one to three replaced."""
    parents, rows = found.distinct(), np.arange(count)
    donors = np.concatenate(
        [
            part.reshape(-1, seeds.shape[2])
            for part in (seeds, found.theta[parents[: 32 * (not added)]])
        ]
    )
    theta = found.theta[parents[(rng.geometric(1 / breadth, count) - 1) % len(parents)]]
    if added:
        theta = np.concatenate([theta, rng.choice(donors, (count, 1))], axis=1)
    for some in () if added else (rows, rows[::2], rows[::8]):
        theta[some, rng.integers(theta.shape[1], size=len(some))] = rng.choice(donors, len(some))
    theta[..., 0] /= theta[..., 0].sum(axis=1, keepdims=True)
    return np.asarray(theta)


def explore(
    model: Model,
    k: int,
    starts: int,
    rng: np.random.Generator,
    max_steps: int = 500,
    *,
    rounds: int = 0,
    margin: float = 0.0,
) -> Climbs:
    """Where EM ends, loosely converged, from each of several starts.

    With `rounds`, mixtures are also grown a component at a time. Then, up to that many times, good
    maxima swap components and climb again, as long as that finds new ones within `margin` of the
    best. Large data are subsampled, and the log likelihoods are scaled up to all the rows. With a
    prior, maxima are judged `_by_mass`.
    """
    data, rows = model.distinct, max(MANY_ROWS, 20 * k * model.layout.size)
    if data.rows > 2 * rows:
        data = model.subsample(rows, rng).distinct

    def climbed(theta: Array) -> Climbs:
        ends = climb(model, data, theta[None], _SEARCH_TOLERANCE, min(max_steps, 500)).pick(0)
        return _by_mass(model, data, ends) if isinstance(model, Posterior) else ends

    found = climbed(starting_points(model, data, k, starts, rng)[0])
    if rounds and k > 2:
        # With twice the components, starts hold the tight ones that a mode may lack.
        seeds = starting_points(model, data, 2 * k, 8, rng)[0]
        grown = climbed(starting_points(model, data, 1, 1, rng)[0])
        count = max(starts // 4, 8)
        for _ in range(k - 1):
            grown = climbed(_offspring(grown, seeds, count, 3, rng, added=True))
        found, fruitless = found.joined(grown), 0
        for _ in range(rounds):
            leaders = len(found.leading(margin))
            best = found.log_likelihood[found.best()[0]]
            count = starts * min(leaders, 10) // 2
            found = found.joined(
                climbed(_offspring(found, seeds, count, 3 + leaders, rng, added=False))
            )
            gained = (
                found.log_likelihood[found.best()[0]] > best + 0.05
                or len(found.leading(margin)) > 1.1 * leaders
            )
            if (fruitless := 0 if gained else fruitless + 1) >= min(k - 2, rounds // 4):
                break
    return found._replace(log_likelihood=found.log_likelihood * model.n / data.counts.sum())


def polish(
    model: Model, found: Climbs, tolerance: float = TOLERANCE, max_steps: int = MAX_STEPS
) -> Climbs:
    """The best of the leading distinct modes in `found`, converged on all the data."""
    distinct = found.distinct()
    leaders = found.leading(10)[: 8 if model.distinct.rows <= MANY_ROWS else 2]
    ends = converge(model, found.theta[leaders], tolerance, max_steps)
    rest = [start for start in distinct if start not in leaders and found.sound[start]]
    while rest and not ends.sound.any():  # the leaders were on their way to collapse
        ends = converge(model, found.theta[[rest.pop(0)]], tolerance, max_steps)
    return ends.pick(ends.best()[0])
