"""The proposal for any sampler's draws: a mixture fitted to them, with modes from a search."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp, softmax

from unswitch.core.errors import Array
from unswitch.marginal.target import Target
from unswitch.mixtures.layout import positive_definite

_MOST_PARTS = 40
_PART_POINTS = 10  # for each coordinate, that a part of the mixture needs
_EM_STEPS = 15
_LEAST_SPREAD = 1e-3  # of all the points' covariance, in the shape that a part borrows
_HEAVY_SHARE, _HEAVY_DEGREES = 0.25, 4.0
_AT_ONCE = 4096  # points whose density is computed together
_CLOUD, _CLOUD_A_COORDINATE = 300, 40  # points that carry a part to its images
_MOST_IMAGES = 6
_SEARCH_BUDGET = 30_000  # evaluations of the log density
_PATIENCE = 25  # climbs in a row that find nothing new
_MOST_MODES = 8
_THROWN = 0.7  # the chance that a component starts a climb somewhere else
_SAME_HEIGHT = 0.02  # two climbs that end this close in log density found one mode


@dataclass(frozen=True)
class Students:
    """A mixture of multivariate t distributions on unconstrained points."""

    weights: Array
    means: Array
    scales: Array
    degrees: Array

    @classmethod
    def of(cls, weights: Array, means: Array, scales: Array, *, heavy: bool = False) -> Students:
        """Nearly Gaussian parts, or else `heavy` ones. The weights need not sum to one."""
        degrees = _HEAVY_DEGREES + (0 if heavy else 4 * means.shape[1])
        return cls(weights / weights.sum(), means, scales, np.full(len(weights), degrees))

    @classmethod
    def fitted(cls, target: Target, points: Array, rng: np.random.Generator) -> Students:
        """It must cover the points more than fit them. So its parts start far apart, and small ones
        borrow a shape from the others and get more weight than their share. Heavy parts are added
        for the tails, and for each component being anywhere."""
        size = points.shape[1]
        mean, covariance = points.mean(axis=0), np.atleast_2d(np.cov(points.T))
        parts = int(np.clip(len(points) // (size * max(_PART_POINTS, 2 * size)), 1, _MOST_PARTS))
        shares = _far_apart((points - mean) / points.std(axis=0), parts, rng)
        for _ in range(_EM_STEPS if parts > 1 else 1):
            shares = shares[shares.sum(axis=1) > 1]
            sizes = shares.sum(axis=1)
            means = shares @ points / sizes[:, None]
            scatters = np.array(
                [(r * (points - m).T) @ (points - m) for r, m in zip(shares, means, strict=True)]
            )
            borrowed = size * (scatters.sum(axis=0) / len(points) + _LEAST_SPREAD * covariance)
            found = cls.of(sizes, means, (scatters + borrowed) / (sizes + size)[:, None, None])
            shares = softmax(found._terms(points), axis=0)
        wide = [(mean, covariance), (mean, 2 * np.diag(np.diag(covariance)))]
        centre, sd = anywhere(target, target.shuffled(points, rng))
        for own in target.components():
            thrown = np.isin(np.arange(size), own)
            kept = covariance * np.outer(~thrown, ~thrown)
            wide.append((np.where(thrown, centre, mean), kept + np.diag(thrown * sd**2)))
        weights = np.append([1, 1], np.full(len(wide) - 2, 1 / max(len(wide) - 2, 1)))
        heavy = cls.of(weights, *map(np.array, zip(*wide, strict=True)), heavy=True)
        return cls.of(np.sqrt(sizes), found.means, found.scales).joined(heavy, _HEAVY_SHARE)

    def joined(self, other: Students, share: float) -> Students:
        return Students(
            np.append((1 - share) * self.weights, share * other.weights),
            np.vstack([self.means, other.means]),
            np.concatenate([self.scales, other.scales]),
            np.append(self.degrees, other.degrees),
        )

    def with_images(self, target: Target, rng: np.random.Generator) -> Students:
        """With the images of each part that bring back what it has outside the region.

        These are the terms that count in a sum over the whole group.
        """
        parts = list(zip(self.weights, self.means, self.scales, self.degrees, strict=True))
        size = _CLOUD + _CLOUD_A_COORDINATE * self.means.shape[1]
        for weight, mean, scale, degrees in list(parts):
            cloud = rng.multivariate_normal(mean, scale, size, method="cholesky")
            with np.errstate(all="ignore"):
                images = target.images(cloud, _MOST_IMAGES, rng)
            for image in (own[np.isfinite(own).all(axis=1)] for own in images):
                if len(image) > size / 2 and positive_definite(
                    spread := np.atleast_2d(np.cov(image.T))
                ):
                    parts.append((weight, image.mean(axis=0), spread, degrees))
        weights, *others = map(np.array, zip(*parts, strict=True))
        return Students(weights / weights.sum(), *others)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        parts = rng.choice(len(self.weights), count, p=self.weights)
        stretch = np.sqrt(self.degrees[parts] / rng.chisquare(self.degrees[parts]))
        noise = rng.normal(size=(count, self.means.shape[1])) * stretch[:, None]
        for part, root in enumerate(np.linalg.cholesky(self.scales)):
            noise[parts == part] = self.means[part] + noise[parts == part] @ root.T
        return noise

    def _terms(self, points: Array) -> Array:
        """(parts, points): the log of each part's weight times its density."""
        size, degrees = points.shape[1], self.degrees[:, None]
        whiteners = np.linalg.inv(np.linalg.cholesky(self.scales))
        squares = np.empty((len(self.weights), len(points)))
        for part, whitener in enumerate(whiteners):
            white = (points - self.means[part]) @ whitener.T
            squares[part] = np.einsum("sa,sa->s", white, white)
        heights = np.log(self.weights) + np.log(np.diagonal(whiteners, 0, 1, 2)).sum(axis=1)
        constants = (
            gammaln((degrees + size) / 2)
            - gammaln(degrees / 2)
            - size / 2 * np.log(degrees * math.pi)
        )
        return np.asarray(
            heights[:, None] + constants - (degrees + size) / 2 * np.log1p(squares / degrees)
        )

    def log_density(self, points: Array) -> Array:
        pieces = np.array_split(points, 1 + len(points) // _AT_ONCE)
        return np.concatenate([logsumexp(self._terms(piece), axis=0) for piece in pieces])


def _far_apart(points: Array, parts: int, rng: np.random.Generator) -> Array:
    """(parts, points): which centre each point is nearest, with centres drawn as in k-means++."""
    distances, chances = np.empty((parts, len(points))), np.ones(len(points))
    for part in range(parts):
        centre = points[rng.choice(len(points), p=chances / chances.sum())]
        distances[part] = ((points - centre) ** 2).sum(axis=1)
        chances = distances[: part + 1].min(axis=0) + 1e-12
    return np.asarray(distances.argmin(axis=0) == np.arange(parts)[:, None], float)


def anywhere(target: Target, pooled: Array) -> tuple[Array, Array]:
    """The mean and standard deviation, for each coordinate, of a component that could be anywhere:
    across a bounded range, or well beyond the components of the `pooled` points."""
    support, pooled = target.packing.support, pooled[np.isfinite(pooled).all(axis=1)]
    bounded = np.isfinite(support.lower) & np.isfinite(support.upper)
    logistic_sd = math.pi / math.sqrt(3)  # of the logit of a uniform number
    return np.where(bounded, 0, pooled.mean(axis=0)), np.where(
        bounded, logistic_sd, 2 * pooled.std(axis=0)
    )


def modes_near(target: Target, points: Array, rng: np.random.Generator) -> Students | None:
    """Parts at the highest modes reached from draws with some components thrown elsewhere."""
    size, components, pooled = points.shape[1], target.components(), target.shuffled(points, rng)
    pooled = pooled[np.isfinite(pooled).all(axis=1)]
    units, spent, fruitless = pooled.std(axis=0), 0, 0
    step = 10 * math.sqrt(target.model.rounding)  # of a gradient, in standard deviations
    steps = np.vstack([np.zeros(size), step * np.eye(size)])
    found: list[tuple[float, Array, Array]] = []

    def descent(scaled: Array) -> tuple[float, Array]:
        values = -np.maximum(target.log_density((scaled + steps) * units), -1e100)
        return values[0], (values[1:] - values[0]) / step

    while spent < _SEARCH_BUDGET and components and fruitless < _PATIENCE:
        start = points[rng.integers(len(points))].copy()
        for own in (own for own in components if rng.random() < _THROWN):
            elsewhere = pooled[rng.integers(len(pooled), size=len(own)), own]
            start[own] = rng.normal(elsewhere, units[own] / 2)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a failed line search only ends that climb
            options = {"gtol": 0.02, "maxiter": 20 + 5 * size}
            end = minimize(descent, start / units, jac=True, method="BFGS", options=options)
        spent, fruitless = spent + end.nfev * (size + 1), fruitless + 1
        covariance = (end.hess_inv + end.hess_inv.T) * np.outer(units, units)  # twice Laplace's
        is_new = all(abs(end.fun - other[0]) > _SAME_HEIGHT for other in found)
        if end.fun < 1e99 and is_new and positive_definite(covariance):
            found.append((end.fun, end.x * units, covariance))
            fruitless = 0
    if not found:
        return None
    highest = sorted(found, key=lambda mode: mode[0])[:_MOST_MODES]
    depths, means, covariances = map(np.array, zip(*highest, strict=True))
    return Students.of(np.maximum(softmax(-depths / 4), 1e-300), means, covariances)
