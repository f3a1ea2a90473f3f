"""The posterior given allocations: its means, and climbing to a mode by iterating them."""

from __future__ import annotations

from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, all_statistics, block_space, coefficients, expect

_CLIMB_STEPS = 2000


@lean
def set_means(
    update: Any,
    stats: Array,
    data: Data,
    hyper: Array,
    alpha: float,
    theta: Array,
    state: Array,
    rng: Any,
) -> None:
    """Set theta to its conditional mean, given the statistics."""
    total = len(theta) * alpha + stats[:, 0].sum()
    for k in range(len(theta)):
        theta[k, 0] = (alpha + stats[k, 0]) / total
    update(stats, data.constants, hyper, theta[:, 1:], state, rng, False)


@kernel
def _means(
    update: Any,
    stats: Array,
    data: Data,
    hyper: Array,
    alpha: float,
    theta: Array,
    hidden: int,
    rounds: int,
    rng: Any,
) -> None:
    for s in range(len(theta)):
        state = np.zeros(hidden)
        for _ in range(rounds):
            set_means(update, stats[s], data, hyper, alpha, theta[s], state, rng)


@kernel
def _climb(
    natural: Any,
    update: Any,
    data: Data,
    hyper: Array,
    alpha: float,
    theta: Array,
    hidden: int,
    rng: Any,
) -> None:
    k, size = theta.shape[1], len(data.pairs)
    space = block_space(data, k)
    eta = np.empty((k, size))
    stats = np.empty((k, size))
    for s in range(len(theta)):
        point, state, before = theta[s], np.zeros(hidden), np.zeros((k, size))
        for _ in range(_CLIMB_STEPS):
            coefficients(natural, point, data.constants, eta)
            expect(data, eta, 0, data.rows, stats, space)
            set_means(update, stats, data, hyper, alpha, point, state, rng)
            change = 0.0
            for j in range(k):
                for p in range(size):
                    change = max(change, abs(stats[j, p] - before[j, p]))
                    before[j, p] = stats[j, p]
            if change < 1e-4:
                break


def conditional_means(model: Model, theta: Array, z: Array) -> Array:
    """E[θ | z, y] for each draw. Without conjugacy, the fixed point of the conditional means."""
    out = theta.copy()
    prior = model.prior
    unused = np.random.default_rng(0)
    data, update, hyper = model.data, model.update, model.hyper

    def work(span: slice) -> None:
        stats = all_statistics(data, z[span], theta.shape[1])
        rounds = 1 if prior.conjugate else 50
        _means(
            update, stats, data, hyper, prior.alpha, out[span], len(prior.hidden), rounds, unused
        )

    threads.run(work, threads.spans(len(theta), 2**20 // model.n))
    return out


def posterior_modes(model: Model, theta: Array) -> Array:
    """Climb from each draw by EM whose M step is the conditional mean.

    The modes are those of the posterior density in the family's natural parameters.
    """
    out = theta.copy()
    prior = model.prior
    unused = np.random.default_rng(0)
    data, natural, update, hyper = model.distinct, model.natural, model.update, model.hyper

    def work(span: slice) -> None:
        _climb(natural, update, data, hyper, prior.alpha, out[span], len(prior.hidden), unused)

    threads.run(work, threads.spans(len(theta), 2**16 // (data.rows * theta.shape[1])))
    return out
