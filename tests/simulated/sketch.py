"""Pieces of a made-up posterior: skewed, correlated and autocorrelated arrays (draw, ...)."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, softmax

SECONDARY = (1.5, 4.0)  # the range of gaps in variables that do not lead


class Sketch:
    """The sizes and the sampler of one run.

    `gap` is the distance between neighbouring components in a leading variable, in posterior
    standard deviations. Methods that take a shape make its first axis differ by such gaps.
    """

    def __init__(self, rng):
        self.rng = rng
        self.k = self.pick(2, 2, 3, 3, 3, 4, 4, 5, 7)
        self.gap = self.pick(2.5, 4, 6, 8, 12, 25)
        self.rho = self.pick(0, 0.3, 0.5, 0.7)
        self.chains, self.length = self.pick((4, 250), (4, 300), (3, 400), (2, 500), (6, 200))
        self.count = self.chains * self.length
        self._common = self._autocorrelated()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def maybe(self, chance=0.5):
        return self.rng.random() < chance

    def _autocorrelated(self, *shape):
        shocks = self.rng.normal(size=(self.chains, self.length, *shape))
        shocks[:, 1:] *= np.sqrt(1 - self.rho**2)
        return lfilter([1], [1, -self.rho], shocks, axis=1).reshape(self.count, *shape)

    def noise(self, *shape):
        """Errors with a variance near 1, each a little skewed and correlated with all others."""
        loading = self.rng.uniform(-0.6, 0.6, shape)
        normal = np.multiply.outer(self._common, loading)
        normal += np.sqrt(1 - loading**2) * self._autocorrelated(*shape)
        return normal + self.rng.uniform(-0.12, 0.12, shape) * (normal**2 - 1)

    def around(self, centre, sd):
        centre = np.asarray(centre)
        return centre + sd * self.rng.uniform(0.75, 1.25, centre.shape) * self.noise(*centre.shape)

    def real(self, k, *shape, sd=0.2, centre=0.0, lead=False, span=np.inf):
        """Unbounded draws. `sd` shrinks if the centres would cover more than `span`."""
        gap = self.gap if lead else self.rng.uniform(*SECONDARY)
        gap = max(gap / np.prod(shape) ** 0.25, SECONDARY[0])
        steps = np.cumsum(self.rng.uniform(1, 1.3, (k, *shape)), axis=0)
        steps = self.rng.permuted(steps - steps.mean(axis=0), axis=0)
        sd = min(sd, span / (gap * k))
        return self.around(centre + gap * sd * (steps + self.rng.uniform(-1, 1, shape)), sd)

    def positive(self, *shape, centre=1.0, lead=False):
        return centre * np.exp(self.real(*shape, sd=0.12, lead=lead, span=3))

    def chance(self, *shape, lead=False):
        return expit(self.real(*shape, sd=0.3, lead=lead, span=5))

    def weights(self, k):
        """Shares (draw, K), which are equal in one run of five."""
        logits = self.real(k, sd=0.15, span=2.5)
        return softmax(logits - self.maybe(0.2) * logits.mean(axis=0), axis=1)

    def shares(self, k, *shape, lead=False):
        """A distribution over the last axis, for each component."""
        return softmax(self.real(k, *shape, sd=0.25, lead=lead, span=4), axis=-1)

    def transitions(self, k):
        return softmax(self.around(self.rng.normal(0, 0.6, (k, k)) + 2.5 * np.eye(k), 0.2), axis=2)

    def covariances(self, k, d):
        root = np.tril(self.around(self.rng.normal(0, 0.4, (k, d, d)), 0.07), -1)
        root = root + self.positive(k, d)[..., None] * np.eye(d)
        return root @ root.swapaxes(2, 3)

    def loadings(self, rows, k, sd=0.1):
        """Rows that each load mostly on one of K columns, with either sign."""
        main = np.eye(k)[self.rng.permutation(rows) % k] * self.rng.uniform(0.7, 1.3, (rows, 1))
        centre = main * self.rng.choice([-1, 1, 1], (rows, 1)) + self.rng.normal(0, 0.1, (rows, k))
        return self.around(centre, sd)

    def scores(self, *shape, sd=0.35):
        return self.around(self.rng.normal(size=shape), sd)

    def members(self, n, k):
        """The true class of n units, with every class present."""
        return self.rng.permutation(
            np.r_[np.arange(2 * k) % k, self.rng.integers(k, size=n - 2 * k)]
        )

    def labels(self, members, k):
        """Indicators (draw, n, K): most units are sure of their class, and some are not."""
        sureness = self.rng.gamma(3, min(self.gap, 8) / 4, (len(members), 1))
        logits = sureness * np.eye(k)[members] + self.rng.normal(0, 0.5, (len(members), k))
        return self.allocate(logits + np.log(k - 1) * np.eye(k)[members])

    def allocate(self, logits):
        """Indicators drawn from log probabilities (n, K) or (draw, n, K)."""
        below = softmax(logits, axis=-1).cumsum(axis=-1)[..., :-1]
        chosen = (self.rng.random((self.count, logits.shape[-2], 1)) > below).sum(axis=-1)
        return np.eye(logits.shape[-1], dtype=np.float32)[chosen]

    def observed(self, mean, sd=1.0):
        return mean + sd * self.rng.normal(size=np.shape(mean))


def log_normal(y, mean, sd):
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd)


def log_poisson(y, rate):
    return y * np.log(rate) - rate


def log_bernoulli(y, chance):
    return y * np.log(chance) + (1 - y) * np.log1p(-chance)


def log_mixture(weights, log_densities):
    """The log likelihood of all units, from their log densities (n, K) in each component."""
    return np.logaddexp.reduce(np.log(weights) + log_densities, axis=-1).sum()
