"""Group the aligned runs at one K into modes: sets of runs that found the same solution.

The runs are joined into a tree by average linkage, which is then cut from the top. A branch is
split if its runs do not have the same components, or if a gap in the distances divides it.

Components are compared by their *change*: the squared distance between two of them, as a share
of the squared distance from each to the nearest other component of its own run. For clusters of
equal size it is about the share of the members that were exchanged, and for unrelated topics
it is 1 less the cosine.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from unswitch.core.errors import Array
from unswitch.runs.ensemble.stack import Stack, separations, squared_lengths

# A change from which two components are not the same one. Half of a cluster that has split
# changes by 0.33, and a cosine of 0.8 is the customary bar for mutational signatures.
DIFFERENT = 0.2
SLIGHT = 0.05  # a smaller change never makes a mode, however exactly the runs repeat
# Noise raises the change that it takes to part runs, by a multiple since it varies from one
# component to the next, and only so far, since runs with nothing in common are no one mode.
_NOISE_ALLOWANCE, _MOST_NOISE = 2.5, 0.15
# Distances between modes pass the largest within one by this factor, and by this many times the
# range of those within. Noise in many rows gives nearly equal distances, and noise in few a range.
_GAP_RATIO, _GAP_RANGES = 1.5, 3.0
_LONE_GAP_RATIO = 16.0  # one run alone may just be noisier, so it must be 4 times as far away
_MOST_ALONE = 1 / 3  # with more of the runs alone in their modes, the distances show no scale


class Grouping(NamedTuple):
    members: list[Array]  # each mode's rows of the stack
    tree: Array  # as scipy.cluster.hierarchy.linkage gives it
    gap: bool  # whether a gap in the distances sets the modes apart


class Comparer:
    """The change of each component between the aligned runs of a stack and a mean of them."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.separations = separations(stack.vectors, stack.geometry.signed)
        self.lengths = squared_lengths(stack.vectors)

    def _separation(self, mean: Array) -> Array:
        return separations(mean[None], self.stack.geometry.signed)[0]

    def between(self, first: Array, second: Array) -> Array:
        """(K,) for two means."""
        scale = (self._separation(first) + self._separation(second)) / 2
        return squared_lengths(first - second) / scale

    def squares(self, mean: Array, members: Array | list[int]) -> Array:
        """(members, K) squared distances from a mean."""
        inner = np.array([np.vecdot(self.stack.vectors[r], mean) for r in members])
        return np.maximum(self.lengths[members] + squared_lengths(mean) - 2 * inner, 0)

    def changes(self, mean: Array, members: Array | list[int]) -> Array:
        """(members, K) changes from a mean."""
        scale = (self.separations[members] + self._separation(mean)) / 2
        return self.squares(mean, members) / scale


def _is_gap(least_within: Array, most_within: Array, least_between: Array, ratio: float) -> Array:
    by_range = most_within + _GAP_RANGES * (most_within - least_within)
    return least_between > np.maximum(ratio * most_within, by_range)


class _Tree:
    """Nodes are numbered as in SciPy: the runs, and then the joins from the lowest up."""

    def __init__(self, distances: Array) -> None:
        self.count = count = len(distances)
        self.linkage = (
            linkage(squareform(distances, checks=False), "average")
            if count > 1
            else np.empty((0, 4))
        )
        self.sides = self.linkage[:, :2].astype(int)
        self.members = [np.array([run]) for run in range(count)]
        self.joins = [np.empty(0, int)] * count  # those at or below each node, the lowest first
        self.least, self.most = np.empty((2, count - 1))  # of the distances across each join
        for join, (a, b) in enumerate(self.sides):
            across = distances[np.ix_(self.members[a], self.members[b])]
            self.least[join], self.most[join] = across.min(), across.max()
            self.members.append(np.sort(np.concatenate([self.members[a], self.members[b]])))
            self.joins.append(np.sort(np.concatenate([self.joins[a], self.joins[b], [join]])))

    def has_gap(self, node: int) -> bool:
        """Whether some cut of the branch leaves groups that are far apart for their size."""
        joins, size = self.joins[node], len(self.members[node])
        below = joins[:-1]
        alone = size - np.cumsum((self.sides[below] < self.count).sum(axis=1))
        lone_side = (self.sides[joins[-1]] < self.count).any()
        gaps = _is_gap(
            np.minimum.accumulate(self.least[below]),
            np.maximum.accumulate(self.most[below]),
            np.minimum.accumulate(self.least[joins][::-1])[::-1][1:],
            _LONE_GAP_RATIO if lone_side else _GAP_RATIO,
        )
        return bool((gaps & (alone <= _MOST_ALONE * size)).any())


def _noise(comparer: Comparer, distances: Array) -> float:
    """The change that even a run's nearest neighbour shows in every component, for a usual run.

    Two runs alone cannot tell noise from a difference, and count as having none.
    """
    if len(distances) < 3:
        return 0.0
    vectors = comparer.stack.vectors
    nearest = (distances + np.diag(np.full(len(distances), np.inf))).argmin(axis=1)
    least = [comparer.changes(vectors[other], [run]).min() for run, other in enumerate(nearest)]
    return min(float(np.median(least)), _MOST_NOISE)


def _holds_several_modes(tree: _Tree, node: int, comparer: Comparer, noise: float) -> bool:
    sides = [tree.members[side] for side in tree.sides[node - tree.count]]
    means = [comparer.stack.mean(side) for side in sides]
    change = comparer.between(*means).max()
    different = DIFFERENT + _NOISE_ALLOWANCE * noise
    if change >= different or (change >= SLIGHT + noise and tree.has_gap(node)):
        return True
    mean = np.average(means, axis=0, weights=[len(side) for side in sides])
    return bool(comparer.changes(mean, tree.members[node]).max() >= different)


def _gap_between(members: list[Array], distances: Array) -> bool:
    count = len(distances)
    if len(members) < 2 or sum(len(own) == 1 for own in members) > _MOST_ALONE * count:
        return False
    together = np.zeros((count, count), bool)
    for own in members:
        together[np.ix_(own, own)] = True
    within = distances[np.triu(together, 1)]
    return bool(_is_gap(within.min(), within.max(), distances[~together].min(), _GAP_RATIO))


def find_modes(comparer: Comparer, distances: Array, threshold: float | None) -> Grouping:
    """With a `threshold`, the tree is cut at that height."""
    tree, noise = _Tree(distances), _noise(comparer, distances)
    members, open_nodes = [], [2 * tree.count - 2]
    while open_nodes:
        node = open_nodes.pop()
        join = node - tree.count
        if join >= 0 and (
            _holds_several_modes(tree, node, comparer, noise)
            if threshold is None
            else tree.linkage[join, 2] > threshold
        ):
            open_nodes.extend(tree.sides[join])
        else:
            members.append(tree.members[node])
    return Grouping(members, tree.linkage, _gap_between(members, distances))
