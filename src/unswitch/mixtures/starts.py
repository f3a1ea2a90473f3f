"""Random starting points for EM."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.mixtures.em import m_step
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data

_KINDS = 4
K_MEANS, _SUBSETS, _SPREAD_SEEDS, RANDOM_SEEDS = range(_KINDS)


@lean
def _distances(features: Array, centre: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for f in range(1, len(features)):
        for i in range(len(out)):
            out[i] += (features[f, i] - centre[f]) ** 2


@lean
def pick(weights: Array, total: float, rng: np.random.Generator) -> int:
    """An index, drawn in proportion to `weights`, which sum to `total`."""
    left, last = rng.random() * total, 0
    for i in range(len(weights)):
        left -= weights[i]
        last = i if weights[i] > 0 else last
        if left < 0:
            break
    return last


@kernel
def cluster(
    features: Array, counts: Array, k: int, kind: int, rng: np.random.Generator, z: Array
) -> None:
    """Seed centres at random or far apart (k-means++), and for k-means refine them."""
    n, width = len(z), len(features)
    centres, trial = np.empty((k, width)), np.empty(width)
    nearest = np.full(n, np.inf)
    distance = np.empty(n)
    chances = counts[:n].copy()
    for c in range(k):
        least, total = np.inf, chances.sum()
        for _ in range(2 + int(math.log(k)) if kind == K_MEANS else 1):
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
            chances[i] = counts[i] * (nearest[i] > 0 if kind == RANDOM_SEEDS else nearest[i])
    for _ in range(6 if kind == K_MEANS else 0):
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
    features: Array,
    counts: Array,
    pairs: Array,
    n: int,
    first: int,
    rng: np.random.Generator,
    out: Array,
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
                cluster(f, c, k, kind, rng, z)
                for i in range(n):
                    for p in range(size):
                        stats[z[i], p] += c[i] * f[pairs[p, 0], i] * f[pairs[p, 1], i]


def starting_points(
    model: Model, data: Data, k: int, starts: int, rng: np.random.Generator
) -> Array:
    """theta (samples, starts, K, 1 + D), in turn from k-means, subsets and two kinds of seeds."""
    features, counts = data.stacked().features, data.stacked().counts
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


def explore(*arguments: Any, **options: Any) -> Any:
    return importlib.import_module("unswitch.mixtures.search").explore(*arguments, **options)
