"""The posterior given allocations: its means, and climbing to a mode by iterating them."""

from __future__ import annotations

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.mixtures.passes import all_statistics, block_space, coefficients, expect
from unswitch.mixtures.posterior import Posterior, Target

_CLIMB_STEPS = 2000
_SETTLED = 1e-4  # the largest change in any expected statistic at which a climb ends
_FIXED_POINT_ROUNDS = 50  # of conditional means that depend on each other


@lean
def set_means(
    target: Target, stats: Array, theta: Array, state: Array, rng: np.random.Generator
) -> None:
    """Set theta to its conditional mean, given the statistics."""
    total = len(theta) * target.alpha + stats[:, 0].sum()
    for k in range(len(theta)):
        theta[k, 0] = (target.alpha + stats[k, 0]) / total
    target.update(stats, target.data.constants, target.hyper, theta[:, 1:], state, rng, False)


@kernel
def _means(
    target: Target, stats: Array, theta: Array, hidden: int, rounds: int, rng: np.random.Generator
) -> None:
    for s in range(len(theta)):
        state = np.zeros(hidden)
        for _ in range(rounds):
            set_means(target, stats[s], theta[s], state, rng)


@kernel
def _climb(target: Target, theta: Array, hidden: int, steps: int, rng: np.random.Generator) -> None:
    data = target.distinct
    k, size = theta.shape[1], len(data.pairs)
    space = block_space(data, k)
    eta = np.empty((k, size))
    stats = np.empty((k, size))
    for s in range(len(theta)):
        point, state, before = theta[s], np.zeros(hidden), np.zeros((k, size))
        for _ in range(steps):
            coefficients(target.natural, point, data.constants, eta)
            expect(data, eta, 0, data.rows, stats, space)
            set_means(target, stats, point, state, rng)
            change = 0.0
            for j in range(k):
                for p in range(size):
                    change = max(change, abs(stats[j, p] - before[j, p]))
                    before[j, p] = stats[j, p]
            if change < _SETTLED:
                break


def conditional_means(model: Posterior, theta: Array, z: Array) -> Array:
    """E[θ | z, y] for each draw. Without conjugacy, the fixed point of the conditional means."""
    out = theta.copy()
    prior = model.prior
    unused = np.random.default_rng(0)
    data, target = model.data, model.target

    def work(span: slice) -> None:
        stats = all_statistics(data, z[span], theta.shape[1])
        rounds = 1 if prior.conjugate else _FIXED_POINT_ROUNDS
        _means(target, stats, out[span], len(prior.hidden), rounds, unused)

    threads.run(work, threads.spans(len(theta), 2**20 // model.n))
    return out


def posterior_modes(model: Posterior, theta: Array, steps: int = _CLIMB_STEPS) -> Array:
    """Climb from each draw by EM whose M step is the conditional mean.

    The modes are those of the posterior density in the family's natural parameters.
    """
    out = theta.copy()
    prior = model.prior
    unused = np.random.default_rng(0)
    data, target = model.distinct, model.target

    def work(span: slice) -> None:
        _climb(target, out[span], len(prior.hidden), steps, unused)

    threads.run(work, threads.spans(len(theta), 2**16 // (data.rows * theta.shape[1])))
    return out
