"""The proposal for foreign draws: a Gaussian mixture, averaged over all permutations."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from unswitch.core.errors import (
    Array,
)
from unswitch.marginal.symmetry import (
    Packing,
)
from unswitch.mixtures.estimation import fit
from unswitch.mixtures.layout import positive_definite
from unswitch.permutations.algebra import permute_leading
from unswitch.permutations.quadratic import log_gaussian_sum
from unswitch.rules.bayes_rule import bayes

_SEARCH_BUDGET = 40_000  # evaluations of the log density


@dataclass(frozen=True)
class Gaussians:
    """A mixture on packed vectors, averaged over the permutations of their components."""

    layout: Packing
    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def fitted(cls, layout: Packing, points: Array, rng: np.random.Generator) -> Gaussians:
        """To relabelled points, with two wide parts for the tails and for unvisited modes."""
        size = points.shape[1]
        mean, covariance = points.mean(axis=0), np.atleast_2d(np.cov(points.T))
        weights, means, covariances = np.ones(1), mean[None], covariance[None]
        if (count := min(len(points) // (4 * size * (size + 3)), 6)) > 1:
            found = fit(
                points, count, "mvnormal", starts=2, tolerance=1e-4, max_steps=60, rng=rng
            ).mixture
            shrink = size / (size + found.weight * len(points))[:, None, None]
            weights, means = np.sqrt(found.weight), found.mean
            covariances = (1 - shrink) * found.covariance + 0.2 * shrink * covariance
        wide = [
            covariance * (1 + 3 / math.sqrt(size)),
            np.diag(np.diag(covariance)) * (1 + 10 / math.sqrt(size)),
        ]
        weights = np.append(0.8 * weights / weights.sum(), [0.1, 0.1])
        return cls(
            layout, weights, np.vstack([means, mean, mean]), np.concatenate([covariances, wide])
        )

    def joined(self, other: Gaussians, share: float) -> Gaussians:
        weights = np.append((1 - share) * self.weights, share * other.weights)
        return Gaussians(
            self.layout,
            weights,
            np.vstack([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        parts = rng.choice(len(self.weights), count, p=self.weights)
        noise = rng.normal(size=(count, self.means.shape[1]))
        for g, root in enumerate(np.linalg.cholesky(self.covariances)):
            noise[parts == g] = self.means[g] + noise[parts == g] @ root.T
        return noise

    def log_density(self, points: Array) -> Array:
        k, size, terms = self.layout.k, self.layout.k * self.layout.d, []
        if size == 0:  # no components: all the numbers make one
            size = points.shape[1]
        for weight, mean, covariance in zip(
            self.weights, self.means, self.covariances, strict=True
        ):
            sums = log_gaussian_sum(
                points[:, :size].reshape(len(points), k, -1),
                mean[:size].reshape(k, -1),
                np.linalg.inv(covariance),
                shared=points[:, size:] - mean[size:],
                tolerance=1e-4,
            )
            terms.append(
                sums + math.log(weight) - 0.5 * np.linalg.slogdet(2 * math.pi * covariance)[1]
            )
        return np.asarray(logsumexp(terms, axis=0) - math.lgamma(k + 1))


def relabelled(layout: Packing, points: Array) -> Array:
    if layout.k == 1:
        return points
    blocks = points[:, : layout.k * layout.d].reshape(len(points), layout.k, layout.d)
    return permute_leading(points, bayes(blocks).permutations, layout.d)


def modes_near(
    layout: Packing, points: Array, evaluate: Callable[[Array], Array], rng: np.random.Generator
) -> Gaussians | None:
    """Gaussians at the highest modes reached from draws with some components thrown elsewhere."""
    size, k, d = points.shape[1], layout.k, layout.d
    pooled = points[:, : k * d].reshape(len(points) * k, d)
    units = np.append(np.tile(pooled.std(axis=0), k), points[:, k * d :].std(axis=0))
    steps, spent = np.vstack([np.zeros(size), 1e-6 * np.eye(size)]), 0
    found: list[tuple[float, Array, Array]] = []

    def descent(scaled: Array) -> tuple[float, Array]:
        values = -np.maximum(evaluate((scaled + steps) * units), -1e100)
        return values[0], (values[1:] - values[0]) / 1e-6

    while spent < _SEARCH_BUDGET and k > 1:
        start = points[rng.integers(len(points))].copy()
        thrown = np.repeat(rng.random(k) < 0.7, d)
        start[: k * d][thrown] = (
            pooled[rng.integers(len(pooled), size=(k, d)), range(d)].ravel()
            + 0.5 * units[: k * d] * rng.normal(size=k * d)
        )[thrown]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a failed line search only ends that climb
            end = minimize(
                descent,
                start / units,
                jac=True,
                method="BFGS",
                options={"gtol": 0.02, "maxiter": 20 + 5 * size},
            )
        spent += end.nfev * (size + 1)
        covariance = (end.hess_inv + end.hess_inv.T) * np.outer(units, units)  # twice Laplace's
        if (
            end.fun < 1e99
            and positive_definite(covariance)
            and all(abs(end.fun - other[0]) > 0.02 for other in found)
        ):
            found.append((end.fun, end.x * units, covariance))
    if not found:
        return None
    depths, means, covariances = map(
        np.array, zip(*sorted(found, key=lambda mode: mode[0])[:8], strict=True)
    )
    return Gaussians(layout, softmax(-depths / 4), means, covariances)
