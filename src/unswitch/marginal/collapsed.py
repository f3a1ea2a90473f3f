"""A Gibbs sampler over partitions, with the parameters integrated out under a conjugate prior.

When a component has few observations for its parameters, each observation pulls the draw of those
towards itself, and plain Gibbs sweeps never move it. The posterior is then spread over many
partitions that no chain reaches. Without the parameters there is no such pull.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.marginal.proposal import Proposal
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, statistic
from unswitch.mixtures.starts import pick
from unswitch.samplers.gibbs import Chains, run_chains
from unswitch.samplers.split_merge import compact, move_space, split_or_merge

_WIDE = 9  # free parameters in a component
_FEW = 10  # observations for each parameter


def is_rugged(model: Model, k: int) -> bool:
    """Whether plain Gibbs sweeps are likely to stick, and collapsed ones can take their place."""
    free = model.layout.free(k)
    return model.prior.conjugate and k > 1 and free >= _WIDE * k and model.n < _FEW * free


def collapsed_cost(model: Model, k: int) -> float:
    """About the nanoseconds that a sweep takes."""
    marginal = (60 + 7 * len(model.data.pairs)) * (k if model.layout.shared.any() else 1)
    return (model.n + 10) * (k + 1) * marginal


@lean
def _marginal(
    log_marginal: Any, data: Data, hyper: Array, stats: Array, j: int, shared: bool
) -> float:
    """The part of the log marginal that component j can change."""
    return float(log_marginal(stats if shared else stats[j : j + 1], data.constants, hyper))


@lean
def _place(
    log_marginal: Any,
    data: Data,
    hyper: Array,
    alpha: float,
    shared: bool,
    stats: Array,
    z: Array,
    row: int,
    rng: Any,
    space: Any,
) -> None:
    """Draw the component of a row that is in none. `own` holds each component's `_marginal`."""
    own, after, terms, kept = space
    empty = 0
    for j in range(len(stats)):
        empty += stats[j, 0] == 0
    top = -np.inf
    for j in range(len(stats)):
        count, terms[j] = stats[j, 0], -np.inf
        if count == 0 and empty == 0:  # the first empty component stands for them all
            continue
        for p in range(len(kept)):
            kept[p] = stats[j, p]
            stats[j, p] += statistic(data, p, row)
        after[j] = _marginal(log_marginal, data, hyper, stats, j, shared)
        for p in range(len(kept)):
            stats[j, p] = kept[p]
        terms[j] = after[j] - own[0 if shared else j]
        terms[j] += math.log(alpha + count if count else alpha * empty)
        top, empty = max(top, terms[j]), empty if count else 0
    total = 0.0
    for j in range(len(stats)):
        terms[j] = math.exp(terms[j] - top)
        total += terms[j]
    z[row] = j = pick(terms, total, rng)
    own[0 if shared else j] = after[j]
    for p in range(len(kept)):
        stats[j, p] += statistic(data, p, row)


@kernel
def _sweeps(
    natural: Any,
    update: Any,
    log_marginal: Any,
    data: Data,
    hyper: Array,
    alpha: float,
    shared: bool,
    log_counts: Array,
    size: int,
    stats: Array,
    z: Array,
    sweeps: int,
    rng: Any,
) -> None:
    """In each sweep, try to split or merge, and draw every row's component again."""
    k, width = stats.shape
    own = np.empty(k)
    names = np.empty(k, np.int8)
    scratch = move_space(data, k, size)
    space = own, np.empty(k), np.empty(k), np.empty(width)
    for _ in range(sweeps):
        filled = compact(stats, z, names)
        filled = split_or_merge(
            natural,
            update,
            log_marginal,
            data,
            hyper,
            alpha,
            log_counts,
            stats,
            z,
            filled,
            rng,
            scratch,
        )
        stats[filled:] = 0.0
        for j in range(1 if shared else k):
            own[j] = _marginal(log_marginal, data, hyper, stats, j, shared)
        for row in range(data.rows):
            j, last = z[row], stats[z[row], 0] == 1
            for p in range(width):
                stats[j, p] = 0.0 if last else stats[j, p] - statistic(data, p, row)
            own[0 if shared else j] = _marginal(log_marginal, data, hyper, stats, j, shared)
            _place(log_marginal, data, hyper, alpha, shared, stats, z, row, rng, space)


def collapsed_chains(
    model: Model, theta: Array, rng: np.random.Generator, *, draws: int, warmup: int, thin: int
) -> Chains:
    """A chain from each of `theta`, with its statistics and a draw of theta given them."""
    k, size = theta.shape[1:]
    first = run_chains(model, theta, rng, draws=1, statistics=True, allocations=True)
    kept = Chains(*(np.repeat(v, draws, axis=1) for v in first))
    streams = rng.spawn(len(theta))
    log_counts = gammaln(k + 1) - gammaln(np.arange(k + 1, 0, -1))
    functions = model.natural, model.update, model.marginal, model.data
    prior = model.hyper, model.prior.alpha, bool(model.layout.shared.any()), log_counts
    step = int(5e7 / collapsed_cost(model, k))

    def run(chain: int) -> None:
        stats, z = first.stats[chain, 0], first.z[chain, 0]
        for draw in range(draws):
            for span in threads.spans(thin + warmup * (draw == 0), step):
                threads.checkpoint()
                count = span.stop - span.start
                _sweeps(*functions, *prior, size, stats, z, count, streams[chain])
            kept.stats[chain, draw], kept.z[chain, draw] = stats, z

    threads.run(run, range(len(theta)))
    states = Proposal.of(model, kept)
    drawn, _ = states.step(np.arange(len(states)), rng)
    return kept._replace(theta=drawn.reshape(kept.theta.shape))
