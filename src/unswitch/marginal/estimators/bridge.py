"""Bridge sampling between the dual sampler's proposal and posterior chains.

Reference: Frühwirth-Schnatter (2004), "Estimating marginal likelihoods for mixture and Markov
switching models using bridge sampling techniques".
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from unswitch.core.errors import Array
from unswitch.marginal.estimate import Estimate, Estimator, Partitions, bridge
from unswitch.marginal.estimators.dual import CHAINS, Dual
from unswitch.mixtures.posterior import Posterior
from unswitch.samplers.proposal import Proposal

_FIRST_LENGTH = 64  # draws in each chain
WEAK = 0.3  # a standard error above which the error itself is too uncertain to use


class OnChains(Estimator):
    """An estimator that runs posterior chains of its own, twice as long each time."""

    def __init__(
        self,
        model: Posterior,
        k: int,
        rng: np.random.Generator,
        fewer: Sequence[Array] = (),
        *,
        every_mode: bool = True,
    ) -> None:
        self.model, self.k, self.draws = model, k, _FIRST_LENGTH // 2
        self.dual = Dual(model, k, rng, fewer, every_mode=every_mode)
        self.posterior = self.dual.posterior
        self.spacing, self.sweeping_is_cheaper = 1, False
        self.extend()

    def extend(self, share: float = 1.0) -> None:
        """Longer chains give more draws, or draws further apart if those cost more than sweeps."""
        if self.sweeping_is_cheaper:
            self.spacing *= 2
        else:
            self.draws *= 2
        began = self.dual.work
        self.chains = self.dual.posterior(self.draws, spacing=self.spacing)
        sweeping = self.dual.work - began
        self.result = self._from(Proposal.of(self.model, self.chains))
        self.work = self.dual.work
        self.sweeping_is_cheaper = 2 * sweeping < self.work - began

    def _from(self, chains: Proposal) -> Estimate:
        raise NotImplementedError

    def estimate(self, k: int) -> Estimate:
        return self.result

    def partitions(self, k: int) -> Partitions:
        stats = self.chains.spread(_FIRST_LENGTH).stats
        return Partitions(stats, np.ones(stats.shape[:2]))


class Bridge(OnChains):
    """Meng and Wong's iteration between q_J and chains that had no part in building it."""

    def _from(self, chains: Proposal) -> Estimate:
        dual = self.dual
        if len(dual.theta) < len(chains) / 2:
            dual.extend()
        dual.draw_up_to(len(chains) // 2)
        dual.work += dual.proposal.work(len(chains))
        value, se = bridge(
            dual.log_weights, dual.proposal.log_weights(chains.theta).reshape(CHAINS, -1)
        )
        problem = None if se < WEAK else "the proposal and the posterior hardly overlap"
        return Estimate(
            "bridge", value, se, problem, {"states": len(dual.proposal), "draws": len(chains)}
        )
