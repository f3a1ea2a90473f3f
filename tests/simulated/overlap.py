"""Which components well-labelled draws can tell apart, and a plain way to label draws well."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from simulated.groups import PERMUTATION, ROTATION, best_assignments, carry

CLEAR = np.log(20)  # a labelling is clearly worse when it is 20 times less likely
FLOOR = 0.1  # of the components' mean variance, added to each, lest a constant decide alone
SHARED = 0.25  # a shift is shared when taking it out leaves less than this of the variance


def costs(symmetry, plain, fitted):
    """Minus the log density (sign, draw, slot, component), under normals fitted to `fitted`."""
    (values, flips), (known, _) = symmetry.features(plain), symmetry.features(fitted)
    if symmetry.group == PERMUTATION:
        shifted = known - known.mean(axis=1, keepdims=True)
        shared = shifted.var(axis=0).sum(axis=0) < SHARED * known.var(axis=0).sum(axis=0)
        values, known = (v - shared * v.mean(axis=1, keepdims=True) for v in (values, known))
    mean, variance = known.mean(axis=0), known.var(axis=0)
    variance = variance + FLOOR * variance.mean(axis=0) + 1e-6 * mean.var(axis=0)
    precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
    square = (values**2 @ precision.T + (mean**2 * precision).sum(axis=1)) / 2
    signs = [1, np.where(flips, -1, 1)] if flips.any() else [1]
    return np.stack([square - values @ (s * mean * precision).T for s in signs]).swapaxes(2, 3)


def doubts(symmetry, truth):
    """The shares of draws in which a swap (K, K) or a flip (K,) is not clearly worse."""
    cost = costs(symmetry, truth, truth)
    own = np.diagonal(cost[0], 0, 1, 2)
    rise = cost.min(axis=0) - own[:, None, :]
    swaps = (rise + rise.swapaxes(1, 2) < CLEAR).mean(axis=0)
    return swaps, (np.diagonal(cost[-1], 0, 1, 2) - own < CLEAR).mean(axis=0)


def classes(linked):
    """A number for each component, the same for those that are linked, directly or not."""
    return connected_components(linked, directed=False)[1]


def aligned(symmetries, plain, starts=4, rounds=6):
    """Draws labelled by one who knows the symmetries: the tightest of several starts."""
    count = len(next(iter(plain.values())))
    found = []
    for start in np.linspace(0, count - 1, starts).astype(int):
        pivot = {name: values[[start]] for name, values in plain.items()}
        current = carry(symmetries, plain, pivot)[0]
        for symmetry in rounds * list(symmetries):
            current = symmetry.move(current, _improvements(symmetry, current))
        found.append(current)
    moving = {name for symmetry in symmetries for name in symmetry.axes}
    return min(found, key=lambda draws: np.prod([spread(draws[name]) + 1e-12 for name in moving]))


def _improvements(symmetry, plain):
    if symmetry.group == ROTATION:
        mean = {name: values.mean(axis=0, keepdims=True) for name, values in plain.items()}
        return symmetry.between(plain, mean)
    cost = costs(symmetry, plain, plain)
    return best_assignments(-cost.min(axis=0)) * (1 - 2 * cost.argmin(axis=0))


def spread(values):
    """The sum of the variances of a variable's entries, which no constant element changes."""
    return float(np.var(values, axis=0, dtype=np.result_type(values, float)).real.sum())
