"""The partition of least expected loss among all partitions, for a few observations."""

from __future__ import annotations

import numpy as np

from unswitch.clusters.losses import Allocations, Loss
from unswitch.core.errors import Array

MOST_OBSERVATIONS = 10  # the tables here have 4ⁿ entries


def best_of_all(allocations: Allocations, loss: Loss, cap: int) -> Array:
    """The best labels (n,) with at most `cap` clusters; of tied ones, those with the fewest.

    The expected loss is a sum over the clusters, so the best partition of a set is one cluster and
    the best partition of the rest. Sets are bit masks.
    """
    n, draws = allocations.n, allocations.draws
    sets, bits = np.arange(2**n), 1 << np.arange(n)
    members = (sets[:, None] & bits) > 0
    terms = loss.whole_terms(n, draws)[members.sum(axis=1)]
    groups = np.bincount((allocations.starts + allocations.codes).ravel(), np.repeat(bits, draws))
    distinct, repeats = np.unique(groups.astype(np.int64), return_counts=True)
    costs = draws * terms - 2 * terms[sets[:, None] & distinct] @ repeats

    # The cluster to take out of a set is one that holds its first observation.
    whole, cluster = np.nonzero(
        ((sets & ~sets[:, None]) == 0) & ((sets & (sets & -sets)[:, None]) > 0)
    )
    firsts = np.flatnonzero(np.diff(whole, prepend=0))
    least = [costs]  # of each set, with at most 1, 2, … clusters
    for _ in range(cap - 1):
        totals = costs[cluster] + least[-1][whole ^ cluster]
        least.append(np.append(0, np.minimum.reduceat(totals, firsts)))

    labels, left = np.zeros(n, np.int64), sets[-1]
    for number in range(int(np.argmin([each[-1] for each in least])), 0, -1):
        choices = cluster[whole == left]
        taken = choices[np.argmin(costs[choices] + least[number - 1][left ^ choices])]
        labels[members[taken]], left = number, left ^ taken
    return labels
