"""One mixture for every family and form, shared by the tests."""

from pathlib import Path

import numpy as np

import unswitch as us
from unswitch.families import MultivariateNormal, Normal, Regression

DATA = Path(__file__).parent / "data"

_MEANS = [[0.0, 10.0], [3.0, 30.0]]
_FULL = [[[1.0, 3.0], [3.0, 40.0]], [[0.7, -2.0], [-2.0, 90.0]]]
_SLOPES = [[0.0, 2.0, 0.5], [3.0, -1.0, 0.0]]
_ANSWERS = [
    [[0.7, 0.2, 0.1], [0.8, 0.2, 0.0], [0.6, 0.3, 0.1], [0.2, 0.2, 0.6]],
    [[0.1, 0.3, 0.6], [0.25, 0.75, 0.0], [0.1, 0.2, 0.7], [0.6, 0.3, 0.1]],
]
_W = [0.35, 0.65]
MIXTURES = {
    "normal": us.Mixture("normal", weight=[0.2, 0.3, 0.5], mean=[7, 10, 14], variance=[0.5, 1, 2]),
    "normal shared": us.Mixture(Normal(shared_variance=True), weight=_W, mean=[0, 3], variance=1.5),
    "mvnormal": us.Mixture("mvnormal", weight=_W, mean=_MEANS, covariance=_FULL),
    "mvnormal shared": us.Mixture(
        MultivariateNormal("shared"), weight=_W, mean=_MEANS, covariance=_FULL[0]
    ),
    "mvnormal diagonal": us.Mixture(
        MultivariateNormal("diagonal"), weight=_W, mean=_MEANS, covariance=np.eye(2) * _FULL
    ),
    "poisson": us.Mixture("poisson", weight=_W, rate=[2, 9]),
    "bernoulli": us.Mixture(
        "bernoulli", weight=_W, probability=[[0.15, 0.2, 0.3, 0.8, 0.1], [0.8, 0.7, 0.9, 0.3, 0.6]]
    ),
    "categorical": us.Mixture("categorical", weight=_W, probability=_ANSWERS),
    "regression": us.Mixture("regression", weight=_W, coefficient=_SLOPES, variance=[0.5, 1.5]),
    "regression shared": us.Mixture(
        Regression(shared_variance=True, intercept=False),
        weight=_W,
        coefficient=_SLOPES,
        variance=1.0,
    ),
}


def covariates(mixture, n):
    if not mixture.family.takes_covariates:
        return None
    return np.random.default_rng(n).normal(1, 2, (n, 3 - mixture.family.intercept))


def simulated(name, n, seed=0):
    """(mixture, y, z, x)"""
    mixture = MIXTURES[name]
    x = covariates(mixture, n)
    return mixture, *mixture.simulate(n, x=x, rng=seed), x


def dataset(name):
    return np.loadtxt(DATA / "evidence" / f"{name}.csv", delimiter=",", skiprows=1)
