"""How well chains mix, judged on summaries that no permutation of the components changes."""

from __future__ import annotations

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.convergence import LEAST_DRAWS, disagreeing, half_chain_moments

_BATCHES = 32  # whose means measure the effective sample size, to about a quarter


def label_free(theta: Array, log_posterior: Array) -> Array:
    """(chain, draw, M): the log posterior, and each parameter's order statistics."""
    ordered = np.sort(theta, axis=2).reshape(*theta.shape[:2], -1)
    return np.concatenate([log_posterior[..., None], ordered], axis=2)


def chains_disagree(summaries: Array) -> bool:
    """Whether any of `summaries` (chain, draw, M) differs between chains, or halves of one."""
    chains, draws, count = summaries.shape
    if draws < LEAST_DRAWS:
        return False
    moments = half_chain_moments(summaries.reshape(-1, count), chains)
    return bool(disagreeing(moments, draws, count).any())


def effective_size(summaries: Array) -> float:
    """About the least effective sample size among `summaries`, from the means of batches."""
    chains, draws, count = summaries.shape
    pieces = max(min(_BATCHES // (2 * chains), draws // LEAST_DRAWS), 1)
    kept = summaries[:, draws % pieces :].reshape(-1, count)
    means, _, variances, _, _ = half_chain_moments(kept, chains * pieces).reshape(5, -1, count)
    between = means.var(axis=0, ddof=1)
    moving = between > 0  # entries that are the same in every draw say nothing
    return float(len(means) * np.min(1 + variances.mean(axis=0)[moving] / between[moving]))


def spread_out(summaries: Array, count: int) -> Array:
    """`count` of the chains: the first, and then in turn the one least like those chosen."""
    places = np.median(summaries, axis=1)
    places = places / (np.median(summaries.std(axis=1), axis=0) + 1e-300)
    chosen, distances = [0], np.full(len(places), np.inf)
    while len(chosen) < min(count, len(places)):
        distances = np.minimum(distances, np.abs(places - places[chosen[-1]]).max(axis=1))
        chosen.append(int(distances.argmax()))
    return np.resize(chosen, count)
