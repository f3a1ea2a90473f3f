"""Dual importance sampling, with a proposal built from chains in every mode that a search finds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from unswitch.core.errors import Array
from unswitch.marginal.collapsed import collapsed_chains, collapsed_cost, is_rugged
from unswitch.marginal.estimate import Estimate, Estimator, log_mean
from unswitch.marginal.proposal import Proposal
from unswitch.mixtures.em import Climbs
from unswitch.mixtures.estimation import default_starts
from unswitch.mixtures.family import TINY
from unswitch.mixtures.model import Model
from unswitch.mixtures.starts import explore
from unswitch.samplers.gibbs import Chains, run_chains, sweep_cost
from unswitch.samplers.weights import weight_problem

CHAINS = 32
FIRST_STATES = 256
FIRST_DRAWS = 1500
MARGIN, _MAX_MODES = 10.0, 256  # in log mass below the best; and the most that get a chain
_WARMUP, _THIN = 60, 5


def search(model: Model, k: int, rng: np.random.Generator, *, every_mode: bool = True) -> Climbs:
    """EM from many starts. With `every_mode`, on until no more modes of any weight turn up."""
    return explore(
        model, k, default_starts(model, k), rng, 100, rounds=16 * every_mode, margin=MARGIN
    )


def _with_empty(theta: Array, k: int) -> Array:
    padded = theta[np.arange(k) % len(theta)]
    padded[len(theta) :, 0] = TINY
    return padded


class Dual(Estimator):
    """Chains stay in the mode where they start, so the proposal's weights share them out."""

    name = "dual"
    theta: Array  # the importance draws, their hidden states and their log weights
    state: Array
    log_weights: Array

    def __init__(
        self,
        model: Model,
        k: int,
        rng: np.random.Generator,
        fewer: Sequence[Array] = (),
        *,
        every_mode: bool = True,
    ) -> None:
        """Each of `fewer` has too few components, and starts a chain with the rest empty."""
        self.model, self.k, self.rng = model, k, rng
        self.found = found = search(model, k, rng, every_mode=every_mode)
        modes = found.leading(MARGIN)[: _MAX_MODES if every_mode else CHAINS]
        others = np.resize(np.arange(len(found.theta)), max(CHAINS - len(modes), CHAINS // 2))
        padded = [_with_empty(theta, k) for theta in fewer]
        starts = np.array([*found.theta[modes], *found.theta[others], *padded])
        self.chains = max(CHAINS, len(modes))
        self.searched = Proposal.of(model, self._chains(starts, None, 4))
        self.proposal = self.searched.defended()
        self.states = max(FIRST_STATES, 2 * self.chains)
        self._sample(FIRST_DRAWS // 3, afresh=True)
        self._rebuild()
        self._sample(FIRST_DRAWS, afresh=True)

    def _chains(self, theta: Array, state: Array | None, draws: int) -> Chains:
        if is_rugged(self.model, self.k):
            warmup = _WARMUP if state is None else _WARMUP // 3  # the first chains also search
            self.work += (
                len(theta) * (warmup + 2 * draws) * collapsed_cost(self.model, self.k) / 1e9
            )
            return collapsed_chains(self.model, theta, self.rng, draws=draws, warmup=warmup, thin=2)
        self.work += len(theta) * (_WARMUP + draws * _THIN) * sweep_cost(self.model, self.k) / 1e9
        return run_chains(
            self.model,
            theta,
            self.rng,
            draws=draws,
            warmup=_WARMUP,
            thin=_THIN,
            state=state,
            statistics=True,
        )

    def _sample(self, count: int, *, afresh: bool) -> None:
        theta, state = self.proposal.draw(count, self.rng)
        new = (theta, state, self.proposal.log_weights(theta))
        old = [v[:0] for v in new] if afresh else (self.theta, self.state, self.log_weights)
        self.theta, self.state, self.log_weights = (
            np.concatenate(pair) for pair in zip(old, new, strict=True)
        )
        self.work += self.proposal.work(count) + count * sweep_cost(self.model, self.k) / 2e9

    def posterior(self, draws: int, chains: int = CHAINS) -> Chains:
        """Fresh chains, started in each mode in proportion to its mass."""
        picks = self.rng.choice(
            len(self.theta), chains, p=softmax(np.nan_to_num(self.log_weights, nan=-1e300))
        )
        return self._chains(self.theta[picks], self.state[picks], draws)

    def _rebuild(self) -> None:
        kept = self.searched.take(slice(None, None, 2 if self.states == FIRST_STATES else 1))
        self.proposal = (
            Proposal.of(self.model, self.posterior(self.states // self.chains, self.chains))
            .joined(kept)
            .defended()
        )

    def extend(self, share: float = 1.0) -> None:
        """More draws; or, while the weights are uneven, a proposal with more states."""
        shares = softmax(self.log_weights)
        uneven = not len(shares) * np.sum(shares**2) < 5 and self.states < len(shares)
        if uneven:
            self.states *= 2
            self._rebuild()
        self._sample(len(shares) if uneven else math.ceil(share * len(shares)), afresh=uneven)

    def estimate(self, k: int) -> Estimate:
        details = {"states": len(self.proposal), "draws": len(self.theta)}
        return Estimate(
            self.name, *log_mean(self.log_weights), weight_problem(self.log_weights), details
        )
