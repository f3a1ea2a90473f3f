"""Evidence for too many components, chained from a number that is easy.

Given which observations share a component, the number of empty components can be drawn exactly.
So one Gibbs sampler moves over K, and the time that it spends at each K gives the ratios of their
evidence: the empty-component identity, for all K at once. Under a conjugate prior it also splits
and merges clusters, which Gibbs steps alone take very long to do.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from unswitch.core import threads
from unswitch.core.compiled import kernel
from unswitch.core.errors import Array
from unswitch.marginal.classical import Bridge
from unswitch.marginal.estimate import Estimate, Estimator, widen
from unswitch.marginal.importance import Dual
from unswitch.mixtures.passes import Data, allocate, block_space, coefficients
from unswitch.mixtures.starts import explore, pick
from unswitch.samplers.gibbs import draw_parameters, sweep_cost
from unswitch.samplers.split_merge import compact, move_space, split_or_merge

CHAINS = 16
_SWEEPS = 1500
_NARROW = 10  # numbers in a component
_TUNING_ROUNDS = 6


@kernel
def _walk(
    natural: Any,
    update: Any,
    log_marginal: Any,
    data: Data,
    hyper: Array,
    alpha: Array,
    log_counts: Array,
    chances: Array,
    theta: Array,
    state: Array,
    k: int,
    sweeps: int,
    moves: int,
    rng: Any,
    visits: Array,
) -> int:
    """Count the sweeps with each number t of clusters in `visits`, and return the last K.

    chances[t, K] is the probability of K given t.
    """
    most, size = len(theta), len(data.pairs)
    space = block_space(data, most)
    eta = np.empty((most, size))
    stats = np.empty((most, size))
    scratch = move_space(data, most, theta.shape[1])
    z = np.empty(data.rows * moves, np.int8)
    names = np.empty(most, np.int8)
    for _ in range(sweeps):
        coefficients(natural, theta[:k], data.constants, eta[:k])
        allocate(data, eta[:k], data.rows, stats[:k], z, rng, space)
        filled = compact(stats[:k], z, names)
        for j in range(k):
            for a in range(theta.shape[1] if names[j] >= 0 else 0):
                theta[names[j], a] = theta[j, a]
        for _ in range(moves):
            filled = split_or_merge(
                natural,
                update,
                log_marginal,
                data,
                hyper,
                alpha[0],
                log_counts,
                stats,
                z,
                filled,
                rng,
                scratch,
            )
        visits[filled] += 1
        k = pick(chances[filled], 1.0, rng)
        stats[filled:k] = 0.0
        draw_parameters(update, stats[:k], data.constants, hyper, alpha, theta[:k], state, rng)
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
            self._run(_SWEEPS // 12, afresh=True)
            self._tune()
        self._run(_SWEEPS, afresh=True)

    def _run(self, sweeps: int, *, afresh: bool) -> None:
        model, moves = self.model, int(self.model.prior.conjugate and self.model.n > 1)
        log_counts = logsumexp(self.ways + self.bonus, axis=1)
        self.chances = np.exp(self.ways + self.bonus - log_counts[:, None])
        cost = sweep_cost(model, (self.anchor.k + self.most + 1) // 2) * (1 + 1.5 * moves)
        alpha = np.full(self.most, model.prior.alpha)
        if afresh:
            self.visits = np.zeros((CHAINS, self.most + 1))

        def walk(c: int) -> None:
            for span in threads.spans(sweeps, int(5e7 / cost)):
                threads.checkpoint()
                self.ks[c] = _walk(
                    model.natural,
                    model.update,
                    model.marginal,
                    model.data,
                    model.hyper,
                    alpha,
                    log_counts,
                    self.chances,
                    self.theta[c],
                    self.state[c],
                    self.ks[c],
                    span.stop - span.start,
                    moves,
                    self.streams[c],
                    self.visits[c],
                )

        threads.run(walk, range(CHAINS))
        self.work += CHAINS * sweeps * cost / 1e9

    def _evenness(self) -> Array:
        """Each K's share of the time over its target share, in which the anchor counts more."""
        shares = (self.visits.sum(axis=0) @ self.chances)[self.anchor.k :]
        target = 1 / np.arange(1, len(shares) + 1) ** 0.5
        return np.asarray(shares / shares.sum() * target.sum() / target)

    def _tune(self) -> None:
        self.bonus[self.anchor.k :] -= np.log(np.maximum(self._evenness(), 0.1))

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
        unsettled = self._evenness().min() < 0.2 or se > 0.25
        if anchor.problem or (anchor.se > se and not unsettled):
            before = self.anchor.work
            self.anchor.extend()
            self.work += self.anchor.work - before
            return
        if unsettled:
            self._tune()
        self._run(math.ceil(self.visits[0].sum() * (2 if unsettled else share)), afresh=unsettled)

    def estimate(self, k: int) -> Estimate:
        anchor = self.anchor.estimate(self.anchor.k)
        ratio, se = self._ratio(k)
        problem = anchor.problem and f"at K={self.anchor.k}, {anchor.problem}"
        if not se < 0.27 or self._evenness()[[0, k - self.anchor.k]].min() < 0.05:
            problem = f"its chains seldom move between K={self.anchor.k} and K={k}"
        details = {"from_k": self.anchor.k, "sweeps": int(self.visits.sum())}
        return Estimate("ladder", anchor.value + ratio, math.hypot(anchor.se, se), problem, details)
