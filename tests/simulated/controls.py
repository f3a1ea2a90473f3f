"""Families with no symmetry, whose draws must come back as they went in."""

import numpy as np
from scipy.special import expit, softmax

from simulated.generator import Model
from simulated.sketch import log_bernoulli, log_normal


def correlated_regression(s):
    d = s.pick(2, 3, 6, 12)
    x = s.rng.normal(size=(40, d)) + s.pick(0, 1, 4) * s.rng.normal(size=(40, 1))
    centre = s.rng.normal(0, s.pick(0.1, 1), d)
    beta = centre + s.noise(d) @ np.linalg.cholesky(np.linalg.inv(x.T @ x)).T
    y = s.observed(x @ centre)
    truth = {"beta": beta, "sigma": np.exp(0.1 * s.noise())}
    return Model(truth, lambda p: log_normal(y, x @ p["beta"], p["sigma"]).sum())


def pooled_groups(s):
    groups = s.pick(3, 5, 8)
    y, mu, tau = s.rng.normal(8, 10, groups), 4 + 3 * s.noise(), np.abs(4 * s.noise()) + 0.05
    kept = (tau**2 / (tau**2 + 100))[:, None]
    theta = kept * y + (1 - kept) * mu[:, None] + 10 * np.sqrt(kept) * s.noise(groups)
    truth = {"mu": mu, "tau": tau, "theta": theta, "rank": theta.argsort(axis=1).argsort(axis=1)}
    return Model(truth, lambda p: log_normal(y, p["theta"], 10).sum())


def observed_categories(s):
    counts = s.rng.permutation(np.arange(20, 20 + 3 * s.k, 3))
    truth = {"w": softmax(s.around(np.log(counts), 0.2), axis=1), "mu": s.real(s.k, sd=0.3)}
    y = s.observed(truth["mu"][0], 0.3)
    return Model(truth, lambda p: counts @ np.log(p["w"]) + log_normal(y, p["mu"], 0.3).sum())


def selected_predictors(s):
    d = s.pick(4, 6, 10)
    included = (s.rng.random((s.count, d)) < s.rng.beta(0.7, 0.7, d)).astype(int)
    truth = {"gamma": included, "beta": included * s.scores(d, sd=0.2)}
    x = s.rng.normal(size=(50, d))
    y = s.observed(x @ truth["beta"].mean(axis=0)) > 0
    return Model(truth, lambda p: log_bernoulli(y, expit(x @ (p["gamma"] * p["beta"]))).sum())


def a_chain_in_another_mode(s):
    beta = s.real(s.k, sd=0.2)
    beta[: s.length] += s.rng.uniform(1.5, 3, s.k) * np.ptp(beta.mean(axis=0))
    x = s.rng.normal(size=(30, s.k))
    y = s.observed(x @ beta[-1])
    return Model(
        {"beta": beta},
        lambda p: -np.log1p((y - x @ p["beta"]) ** 2).sum(),
        verdicts=("unresolved",),
    )


CONTROLS = [
    correlated_regression,
    pooled_groups,
    observed_categories,
    selected_predictors,
    a_chain_in_another_mode,
]
