"""Dual importance sampling, with a proposal built from chains in every mode that a search finds."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import softmax

from unswitch.core.errors import Array
from unswitch.marginal.estimate import Estimate, Estimator, log_mean, weight_problem
from unswitch.marginal.proposal import Proposal
from unswitch.mixtures.em import Climbs
from unswitch.mixtures.estimation import default_starts
from unswitch.mixtures.family import TINY
from unswitch.mixtures.model import Model
from unswitch.mixtures.starts import explore
from unswitch.samplers.gibbs import Chains, run_chains, sweep_cost

CHAINS = 32
FIRST_STATES = 256
FIRST_DRAWS = 1500
_MARGIN, _MAX_MODES = 10.0, 256  # in log mass below the best; and the most that get a chain
_WARMUP, _THIN = 60, 5


def search(model: Model, k: int, rng: np.random.Generator, *, every_mode: bool = True) -> Climbs:
    """EM from many starts. With `every_mode`, on until no more modes of any weight turn up."""
    return explore(
        model, k, default_starts(model, k), rng, 100, rounds=16 * every_mode, margin=_MARGIN
    )


class Dual(Estimator):
    """Chains stay in the mode where they start, so the proposal's own weights then
    share them out.
    """

    name = "dual"
    theta: Array  # the importance draws, their hidden states and their log weights
    state: Array
    log_weights: Array

    def __init__(
        self, model: Model, k: int, rng: np.random.Generator, fewer: Array | None = None
    ) -> None:
        """`fewer` are posterior draws with fewer components, which start chains whose others are
        empty.
        """
        self.model, self.k, self.rng = model, k, rng
        self.found = found = search(model, k, rng, every_mode=fewer is None)
        modes = found.leading(_MARGIN)[: _MAX_MODES if fewer is None else CHAINS]
        starts = found.theta[
            np.concatenate(
                [
                    modes,
                    np.resize(np.arange(len(found.theta)), max(CHAINS - len(modes), CHAINS // 2)),
                ]
            )
        ]
        if fewer is not None:
            padded = fewer[:, np.arange(k) % fewer.shape[1]]
            padded[:, fewer.shape[1] :, 0] = TINY
            starts = np.concatenate([starts, padded])
        self.chains = max(CHAINS, len(modes))
        self.searched = Proposal.of(model, self._chains(starts, None, 4))
        self.proposal, self.states = self.searched.defended(), max(FIRST_STATES, 2 * self.chains)
        self._sample(FIRST_DRAWS // 3, afresh=True)
        self._rebuild()
        self._sample(FIRST_DRAWS, afresh=True)

    def _chains(self, theta: Array, state: Array | None, draws: int) -> Chains:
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
