"""A partition that improves by moving one observation at a time, and by merging clusters."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from unswitch.clusters.losses import Allocations, Loss
from unswitch.core import threads
from unswitch.core.compiled import lean
from unswitch.core.errors import Array

NOWHERE = -1  # the label of an observation that waits for a cluster
_LOOKUPS = 2**27  # in one call of a kernel, so that Ctrl-C is heard
# Between full sweeps only the doubtful are tried again: one in 12 until none moves, then one in 4.
_MOST_DOUBTFUL, _DOUBTFUL = 12, 4
_FEWEST_TRIED = 48


class _State(NamedTuple):
    labels: Array  # (n,)
    sizes: Array  # (cap,)
    table: Array  # (groups, cap): each group's overlap with each cluster
    leads: Array  # (n,): by at least how much each observation preferred its cluster, when tried


@lean
def _sweep(
    codes: Array,
    starts: Array,
    group_sizes: Array,
    steps: Array,
    state: _State,
    visits: Array,
    rivals: Array,
) -> int:
    """Put each observation of `visits` where the loss is least, and count those that moved.

    `steps[m]` is f(m + 1) − f(m). A cluster's score is the fall in the loss when it takes the
    observation. `rivals` (cap,) is scratch.
    """
    labels, sizes, table, leads = state
    draws, moved, one = codes.shape[1], 0, np.uint32(1)
    for i in visits:
        own, row = labels[i], codes[i]
        # No other cluster overlaps a group by more than the observation's own leaves of it.
        best, score, ceiling = own, -(2**62), 2**61
        if own != NOWHERE:
            score = ceiling = 0
            for s in range(draws):
                group = starts[s] + row[s]
                overlap = table[group, np.uint64(own)]
                score += steps[overlap - one]
                ceiling += steps[group_sizes[group] - overlap]
            score, ceiling = 2 * score - draws * steps[sizes[own] - 1], 2 * ceiling

        second, count, vacant = -(2**62), 0, NOWHERE
        for k in range(len(sizes) - 1, -1, -1):
            at_most = ceiling - draws * steps[sizes[k]]
            if sizes[k] == 0:
                vacant = k
            elif k != own and at_most > score:
                rivals[count] = k
                count += 1
            elif k != own and at_most > second:
                second = at_most
        for at in range(0, count, 4):  # four at a time share the look-up of each group
            last = count - 1
            a, b = rivals[at], rivals[at + 1 if at + 1 < last else last]
            c, d = (
                rivals[at + 2 if at + 2 < last else last],
                rivals[at + 3 if at + 3 < last else last],
            )
            sum_a = sum_b = sum_c = sum_d = 0
            for s in range(draws):
                group = starts[s] + row[s]
                sum_a += steps[table[group, a]]
                sum_b += steps[table[group, b]]
                sum_c += steps[table[group, c]]
                sum_d += steps[table[group, d]]
            for rival, total in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                value = 2 * total - draws * steps[sizes[rival]]
                if value > score:
                    best, score, second = np.int64(rival), value, score
                elif rival != best and value > second:
                    second = value
        if vacant != NOWHERE:
            alone = draws * steps[0]
            if alone > score:
                best, score, second = vacant, alone, score
            elif alone > second:
                second = alone

        leads[i] = score - second
        if best != own:
            moved += 1
            labels[i] = best
            for cluster, change in ((own, -1), (best, 1)):
                if cluster != NOWHERE:
                    sizes[cluster] += change
                    for s in range(draws):
                        table[starts[s] + row[s], np.uint64(cluster)] += change
    return moved


@lean
def _add_joint_terms(table: Array, terms: Array, met: Array, gains: Array) -> int:
    """Σ f over the table. `gains[b, a]`, for b < a, gets its rise if those clusters merge."""
    total = 0
    for group in range(len(table)):
        count = 0
        for a in range(table.shape[1]):
            first = table[group, a]
            if first:
                total += terms[first]
                for at in range(count):
                    second = table[group, met[at]]
                    gains[met[at], a] += terms[first + second] - terms[first] - terms[second]
                met[count] = a
                count += 1
    return total


class Descent:
    """A partition with at most `cap` clusters, and its table of counts against the draws."""

    def __init__(self, allocations: Allocations, loss: Loss, labels: Array, cap: int) -> None:
        """Observations whose label is `NOWHERE` are placed by the first sweep."""
        self.allocations, self.cap = allocations, cap
        self.terms = loss.whole_terms(allocations.n + 1, allocations.draws)
        self.steps = np.diff(self.terms)
        self.state = _State(
            labels.copy(),
            np.bincount(labels[labels != NOWHERE], minlength=cap),
            allocations.table(labels, cap),
            np.zeros(allocations.n, np.int64),
        )

    @property
    def labels(self) -> Array:
        return self.state.labels

    def sweep(self, visits: Array) -> int:
        """Move each of some observations to its best cluster. Returns how many moved."""
        given, moved = self.allocations, 0
        fixed = given.codes, given.starts, given.group_sizes, self.steps, self.state
        for span in threads.spans(len(visits), _LOOKUPS // (given.draws * self.cap)):
            threads.checkpoint()
            moved += _sweep(*fixed, visits[span], np.empty(self.cap, np.uint64))
        return moved

    def costs(self) -> tuple[int, Array]:
        """The loss in fixed point, less a constant, and its change for each merge (cap, cap)."""
        sizes, draws, terms = self.state.sizes, self.allocations.draws, self.terms
        gains = np.zeros((self.cap, self.cap), np.int64)
        joint = _add_joint_terms(self.state.table, terms, np.empty(self.cap, np.uint64), gains)
        rises = terms[np.triu(sizes[:, None] + sizes, 1)] - terms[sizes, None] - terms[sizes]
        return int(draws * terms[sizes].sum() - 2 * joint), np.triu(draws * rises - 2 * gains, 1)

    def cost(self) -> int:
        return self.costs()[0]

    def merge(self) -> bool:
        """Merge pairs of clusters while that lowers the loss. False if no pair did."""
        labels, sizes, table, _ = self.state
        merged = False
        while (changes := self.costs()[1]).min() < 0:
            while changes.min() < 0:  # merges of separate pairs do not affect each other
                kept, gone = pair = list(np.unravel_index(changes.argmin(), changes.shape))
                labels[labels == gone] = kept
                for counts in (sizes, table.T):
                    counts[kept] += counts[gone]
                    counts[gone] = 0
                changes[pair] = changes[:, pair] = 0
            merged = True
        return merged

    def moved(self, observations: Array, clusters: Array) -> Descent:
        """A copy in which some observations have other labels, of which `NOWHERE` is one."""
        other = copy.copy(self)
        other.state = state = _State(*(array.copy() for array in self.state))
        for update, given in ((np.subtract, self.labels[observations]), (np.add, clusters)):
            labels = np.full(self.allocations.n, NOWHERE)
            labels[observations] = given
            update(state.table, self.allocations.table(labels, self.cap), out=state.table)
            update(state.sizes, np.bincount(given + 1, minlength=self.cap + 1)[1:], out=state.sizes)
        state.labels[observations] = clusters
        return other

    def doubtful(self, one_in: int = _MOST_DOUBTFUL) -> Array:
        """The observations that least preferred their clusters when they were last tried."""
        order = np.argsort(self.state.leads, kind="stable")
        return order[: max(len(order) // one_in, _FEWEST_TRIED)]

    def relax(self, visits: Array) -> None:
        """Sweep some observations until none moves."""
        while self.sweep(visits):
            pass

    def settle_doubtful(self) -> None:
        """Merge clusters, and move doubtful observations, until neither helps."""
        while self.sweep(self.doubtful(_DOUBTFUL)) or self.merge():
            self.relax(self.doubtful())

    def settle(self, order: Array) -> None:
        """Move and merge until neither helps, visiting every observation in `order`."""
        while self.sweep(order) or self.merge():
            self.settle_doubtful()
