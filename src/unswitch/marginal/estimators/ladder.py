"""Evidence for too many components, chained from a number that is easy.

Given which observations share a component, the number of empty components can be drawn exactly.
So one Gibbs sampler moves over K, and the time that it spends at each K gives the ratios of their
evidence: the empty-component identity, for all K at once. Under a conjugate prior it also splits
and merges clusters, which Gibbs steps alone take very long to do.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from unswitch.core import threads
from unswitch.core.compiled import kernel
from unswitch.core.errors import Array
from unswitch.core.vector import copy_into
from unswitch.marginal.estimate import Estimate, Estimator, Partitions, widen
from unswitch.marginal.estimators.bridge import Bridge
from unswitch.marginal.estimators.dual import Dual
from unswitch.mixtures.posterior import Target
from unswitch.mixtures.search import explore
from unswitch.mixtures.starts import pick
from unswitch.samplers.gibbs import (
    CALL_COST,
    Moves,
    draw_allocations,
    draw_parameters,
    moves_cost,
    sweep_space,
)
from unswitch.samplers.split_merge import compact, split_or_merge

CHAINS = 16
_SWEEPS = 1500
_TUNING_ROUNDS, _TUNING_SWEEPS = 6, 125
_PARTITIONS = 125  # kept from each chain's last run, for other priors
_NARROW = 10  # numbers in a component
# A K's share of the time over its target share. Below the first the bonuses are tuned again, below
# the second the estimate is unsound, and tuning trusts no share below the third.
_UNEVEN, _UNVISITED, _LEAST_TRUSTED = 0.2, 0.05, 0.1
# The error of a log ratio. Above the first the chains start afresh, and above the second a few of
# them carry the estimate.
_UNSETTLED_ERROR, _UNSOUND_ERROR = 0.25, 0.27


class _Rungs(NamedTuple):
    """The prior over K and partitions, bonuses included, by the number t of clusters."""

    log_counts: Array  # (t): the log weight of each partition, apart from its clusters' sizes
    chances: Array  # (t, K): the probability of K given t


@kernel
def _walk(
    target: Target,
    moves: Moves,
    rungs: _Rungs,
    theta: Array,
    state: Array,
    k: int,
    sweeps: int,
    visits: Array,
    kept: Array,
    rng: np.random.Generator,
) -> int:
    """Count the sweeps with each number of clusters in `visits`, and return the last K.

    `kept` gets the statistics of evenly spaced sweeps.
    """
    space, alpha = sweep_space(target, *theta.shape), np.full(len(theta), target.alpha)
    stats, names, splitting = space.stats, space.names, moves.split_merge > 0
    z = space.z[: target.data.rows * splitting]
    for sweep in range(sweeps):
        draw_allocations(target, theta[:k], moves, splitting, rng, space)
        filled = compact(stats[:k], z, names)
        for j in range(k):
            for a in range(theta.shape[1] if names[j] >= 0 else 0):
                theta[names[j], a] = theta[j, a]
        if splitting:
            filled = split_or_merge(target, rungs.log_counts, stats, z, filled, rng, space.split)
        visits[filled] += 1
        k = pick(rungs.chances[filled], 1.0, rng)
        stats[filled:] = 0.0
        if len(kept):
            copy_into(kept[sweep * len(kept) // sweeps], stats)
        draw_parameters(target, stats[:k], alpha, theta[:k], state, rng)
    return k


class Ladder(Estimator):
    """Serves every K from the anchor's to `most`. A bonus on each K evens out the time there."""

    def __init__(self, anchor: Dual | Bridge, most: int, rng: np.random.Generator) -> None:
        model, least = anchor.model, anchor.k
        self.anchor, self.model, self.most, self.streams = anchor, model, most, rng.spawn(CHAINS)
        ks = np.arange(least, most + 1)
        t = np.arange(most + 1)[:, None]
        alpha = model.prior.alpha
        # The log prior of a partition with t clusters, given K.
        self.ways = np.full((most + 1, most + 1), -np.inf)
        self.ways[:, least:] = (
            gammaln(ks + 1)
            - gammaln(np.maximum(ks - t + 1, 0))
            + gammaln(ks * alpha)
            - gammaln(ks * alpha + model.n)
        )
        self.bonus = np.zeros(most + 1)
        low = anchor.posterior(1, CHAINS)
        self.theta = np.ones((CHAINS, most, model.layout.size))
        self.state = low.state[:, 0]
        self.theta[:, :least], self.ks = low.theta[:, 0], np.full(CHAINS, least)
        # Half start at the top, so that slow mixing shows in the error. Wide components would stay
        # there even when that has no weight.
        if model.layout.size <= _NARROW:
            self.theta[1::2] = explore(model, most, CHAINS // 2, rng, max_steps=20).theta
            self.ks[1::2] = most
        for _ in range(_TUNING_ROUNDS):
            self._run(_TUNING_SWEEPS, afresh=True)
            self._tune()
        self._run(_SWEEPS, afresh=True)

    def _run(self, sweeps: int, *, afresh: bool) -> None:
        model, moves = self.model, Moves.suited(self.model, self.most, 1.0)
        log_counts = logsumexp(self.ways + self.bonus, axis=1)
        self.chances = np.exp(self.ways + self.bonus - log_counts[:, None])
        rungs = _Rungs(log_counts, self.chances)
        cost = moves_cost(model, (self.anchor.k + self.most + 1) // 2, moves)
        if afresh:
            self.visits = np.zeros((CHAINS, self.most + 1))
        self.kept = np.zeros((CHAINS, min(_PARTITIONS, sweeps), self.most, len(model.data.pairs)))

        def walk(c: int) -> None:
            for span in threads.spans(sweeps, int(CALL_COST / cost)):
                threads.checkpoint()
                now = self.theta[c], self.state[c], self.ks[c]
                count, slots = span.stop - span.start, self.kept.shape[1]
                kept = self.kept[c, span.start * slots // sweeps : span.stop * slots // sweeps]
                self.ks[c] = _walk(
                    model.target, moves, rungs, *now, count, self.visits[c], kept, self.streams[c]
                )

        threads.run(walk, range(CHAINS))
        self.work += CHAINS * sweeps * cost / 1e9

    def _evenness(self) -> Array:
        """Each K's share of the time over its target share, in which the anchor counts more."""
        shares = (self.visits.sum(axis=0) @ self.chances)[self.anchor.k :]
        target = 1 / np.arange(1, len(shares) + 1) ** 0.5
        return np.asarray(shares / shares.sum() * target.sum() / target)

    def _tune(self) -> None:
        self.bonus[self.anchor.k :] -= np.log(np.maximum(self._evenness(), _LEAST_TRUSTED))

    def _ratio(self, k: int) -> tuple[float, float]:
        ends = self.visits @ self.chances[:, [k, self.anchor.k]] + 1e-300
        means = ends.mean(axis=0)
        value = math.log(means[0] / means[1]) - self.bonus[k] + self.bonus[self.anchor.k]
        return float(value), widen(
            float((ends / means @ [1, -1]).std(ddof=1)) / math.sqrt(CHAINS), CHAINS
        )

    def extend(self, share: float = 1.0) -> None:
        """Run on, or extend the anchor if its error is larger. Retune while time is uneven."""
        anchor = self.anchor.estimate(self.anchor.k)
        se = self._ratio(self.most)[1]
        unsettled = self._evenness().min() < _UNEVEN or se > _UNSETTLED_ERROR
        if anchor.problem or (anchor.se > se and not unsettled):
            before = self.anchor.work
            self.anchor.extend()
            self.work += self.anchor.work - before
            return
        if unsettled:
            self._tune()
        self._run(math.ceil(self.visits[0].sum() * (2 if unsettled else share)), afresh=unsettled)

    def partitions(self, k: int) -> Partitions:
        return Partitions(self.kept, self.chances[np.count_nonzero(self.kept[..., 0], axis=2), k])

    def estimate(self, k: int) -> Estimate:
        anchor = self.anchor.estimate(self.anchor.k)
        ratio, se = self._ratio(k)
        problem = anchor.problem and f"at K={self.anchor.k}, {anchor.problem}"
        if not se < _UNSOUND_ERROR or self._evenness()[[0, k - self.anchor.k]].min() < _UNVISITED:
            problem = f"its chains seldom move between K={self.anchor.k} and K={k}"
        details = {"from_k": self.anchor.k, "sweeps": int(self.visits.sum())}
        return Estimate("ladder", anchor.value + ratio, math.hypot(anchor.se, se), problem, details)
