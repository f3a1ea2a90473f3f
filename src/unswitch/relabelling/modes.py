"""Which chains share a mode: those that differ by no more than their own mixing explains."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.convergence import disagreeing, half_chain_moments, rhat
from unswitch.draws.rank_diagnostics import bulk_ess

_NUMBERS = 60  # that are compared: those with the highest R-hat
_TRIMMED = 0.02  # of each tail is pulled in, so that a heavy tail decides nothing
_LEAST_GAP = 0.5  # standard deviations, which two chains must differ by to reach an R-hat of 1.05
_CLEAR_GAP = 4  # standard deviations, at which two chains hardly overlap
_FALSE_SPLIT = 0.002  # the chance that two chains of one mode are parted
_MOST_ERRORS = 12  # standard errors that part two chains, however little those errors are known
_LEAST_SPREAD = 0.7  # of the log density of even one normal parameter, once the chains mix
_FAR = 5  # a gap in log density, in units of how much it varies in and among the chains above


def far_below(density: Array) -> list[int]:
    """The chains under the widest gap in the log density (chain, draw), if any is wide."""
    means = density.mean(axis=1)
    order = np.argsort(-means, kind="stable")
    gaps = -np.diff(means[order])
    for cut in np.argsort(-gaps, kind="stable") + 1:
        above = order[:cut]
        # The chains under the gap count too, since one chain says little of its own mixing.
        spread = max(density[above].std(), np.median(density.std(axis=1)))
        if gaps[cut - 1] > _FAR * max(spread, _LEAST_SPREAD):
            return sorted(order[cut:].tolist())
    return []


def _worst(series: Sequence[Array]) -> tuple[Array, int]:
    """(number, chain, draw): the numbers on which these chains disagree most, and the count of
    all that were tried. Each of `series` is (chain, draw, M)."""
    chains, length = series[0].shape[:2]
    tests = sum(values.shape[2] for values in series)
    found, scores = [], []
    for values in series:
        moments = half_chain_moments(values.reshape(chains * length, -1), chains)
        flagged = np.flatnonzero(disagreeing(moments, length, tests))
        own = rhat(moments)[flagged]
        top = np.argsort(-own)[:_NUMBERS]
        found.append(values[..., flagged[top]].transpose(2, 0, 1))
        scores.append(own[top])
    top = np.argsort(-np.concatenate(scores))[:_NUMBERS]
    return np.concatenate(found, dtype=np.float64)[top], tests


def _distances(series: Array, tests: int) -> Array:
    """(chain, chain): the largest difference in level or spread, as a share of what is allowed."""
    from scipy.special import stdtrit

    low, middle, high = np.quantile(series, [_TRIMMED, 0.5, 1 - _TRIMMED], axis=2, keepdims=True)
    levels = series.clip(low, high)
    series = np.concatenate([levels, np.abs(levels - middle)])
    numbers, chains, length = series.shape
    sizes = bulk_ess(series.reshape(-1, 1, length)).reshape(numbers, chains)
    sizes = np.nan_to_num(sizes, nan=1).clip(1, length)
    variances = series.var(axis=2, ddof=1)
    # The median chain sets the error, so that one which drifts or jumps cannot excuse itself.
    size, sd = np.median(sizes, axis=1), np.sqrt(np.median(variances, axis=1))

    def chance(size: Array) -> Array:
        freedom = np.maximum(chains * (size - 1) / 2, 1)
        errors = np.minimum(-stdtrit(freedom, _FALSE_SPLIT / (4 * tests)), _MOST_ERRORS)
        return np.asarray(errors * np.sqrt(2 / size))

    # One slow number can drag the others, whose own autocorrelation then hides it.
    allowed = sd * np.maximum(chance(size), chance(size.min()).clip(_LEAST_GAP, _CLEAR_GAP))
    rounding = 1e-12 * np.abs(series).max(axis=(1, 2)) + 1e-300
    means = series.mean(axis=2) / np.maximum(allowed, rounding)[:, None]
    return np.array([np.abs(means - means[:, [chain]]).max(axis=0) for chain in range(chains)])


def _largest_group(distances: Array) -> list[int]:
    """The most chains of which no two are apart."""
    best: list[int] = []
    for seed in np.argsort(-(distances <= 1).sum(axis=1), kind="stable").tolist():
        if (distances[seed] <= 1).sum() <= len(best):
            break
        group = [seed]
        for chain in np.argsort(distances[seed], kind="stable").tolist():
            if chain != seed and distances[chain, group].max() <= 1:
                group.append(chain)
        best = max(best, group, key=len)
    return best


def _groups(series: Sequence[Array], density: Array | None, chains: list[int]) -> list[list[int]]:
    """Each part is judged again on its own, since a far chain hides what parts the near ones."""
    groups, waiting = [], [chains]
    while waiting:
        own = waiting.pop()
        part = [] if density is None else far_below(density[own])
        if not part and len(own) > 1:
            worst, tests = _worst([values[own] for values in series])
            part = _largest_group(_distances(worst, tests)) if len(worst) else []
        if len(part) in (0, len(own)):
            groups.append(own)
        else:
            waiting += [
                [c for i, c in enumerate(own) if (i in part) is side] for side in (True, False)
            ]
    return groups


def find_modes(series: Mapping[str, Array], density: Array | None, chains: int) -> list[list[int]]:
    """Groups of chains, by mean log `density` (chain, draw) or else by size, the best first.

    `series` holds the relabelled numbers (S, M) of the variables on which the chains disagree.
    """
    by_chain = [values.reshape(chains, -1, values.shape[1]) for values in series.values()]
    if not by_chain:
        return [list(range(chains))]

    def rank(group: list[int]) -> tuple[float, int]:
        return -(len(group) if density is None else density[group].mean()), group[0]

    return sorted(_groups(by_chain, density, list(range(chains))), key=rank)
