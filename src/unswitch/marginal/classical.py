"""The other estimators that Lee and Robert compare, all built on the dual sampler's proposal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from unswitch.core.errors import Array
from unswitch.marginal.estimate import Estimate, Estimator, bridge, log_mean
from unswitch.marginal.importance import CHAINS, FIRST_DRAWS, Dual
from unswitch.marginal.proposal import Proposal, diagonals, permanents
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import all_probabilities, all_statistics
from unswitch.permutations.algebra import permute
from unswitch.permutations.permanent import log_permanent, permanent_marginals
from unswitch.rules.bayes_rule import bayes

_LEAST_SHARE = 1e-4  # of q, for a slot to keep a component when pruning
_LISTED = 2000  # permutations, up to which a pruned sum lists them


def _aligned(proposal: Proposal) -> Proposal:
    """The same states, relabelled into one mode."""
    perms = bayes(proposal.theta, occupied=proposal.stats[..., 0] > 0).permutations
    return replace(
        proposal, stats=permute(proposal.stats, perms), theta=permute(proposal.theta, perms)
    )


class _OnChains(Estimator):
    """An estimator that runs posterior chains of its own, twice as long each time."""

    def __init__(
        self, model: Model, k: int, rng: np.random.Generator, fewer: Sequence[Array] = ()
    ) -> None:
        self.model, self.k, self.draws = model, k, 32
        self.dual = Dual(model, k, rng, fewer)
        self.posterior = self.dual.posterior
        self.extend()

    def extend(self, share: float = 1.0) -> None:
        self.draws *= 2
        self.result = self._from(Proposal.of(self.model, self.dual.posterior(self.draws)))
        self.work = self.dual.work

    def _from(self, chains: Proposal) -> Estimate:
        raise NotImplementedError

    def estimate(self, k: int) -> Estimate:
        return self.result


class SymmetrisedChib(_OnChains):
    """π*(θ₀) / q_T(θ₀), at a point θ₀ of high density from other chains."""

    name = "symmetrised_chib"

    def _log_terms(self, chains: Proposal, point: Array) -> Array:
        return chains.log_terms(point)[0]

    def _from(self, chains: Proposal) -> Estimate:
        other = self.dual.proposal
        point = other.theta[[self.model.log_posterior(other.theta, other.state).argmax()]]
        self.dual.work += chains.work(1)
        by_chain = logsumexp(self._log_terms(chains, point).reshape(CHAINS, -1), axis=1) - math.log(
            self.draws
        )
        value, se = log_mean(by_chain)
        problem = None if se < 0.3 else "a few Gibbs draws carry the posterior ordinate"
        return Estimate(
            self.name,
            float(self.model.log_likelihood(point)[0]) - value,
            se,
            problem,
            {"draws": len(chains)},
        )


class Chib(SymmetrisedChib):
    """Chib's estimator for chains kept in one mode, times K!. It is too high when modes overlap."""

    name = "chib"

    def _log_terms(self, chains: Proposal, point: Array) -> Array:
        both = _aligned(replace(chains.take([0]), theta=point).joined(chains))
        return replace(both.take(slice(1, None)), summed=diagonals).log_terms(both.theta[:1])[0]


class Bridge(_OnChains):
    """Meng and Wong's iteration between q_J and chains that had no part in building it."""

    def _from(self, chains: Proposal) -> Estimate:
        dual = self.dual
        while len(dual.theta) < len(chains) / 2:
            dual.extend()
        dual.work += dual.proposal.work(len(chains))
        value, se = bridge(
            dual.log_weights, dual.proposal.log_weights(chains.theta).reshape(CHAINS, -1)
        )
        problem = None if se < 0.3 else "the proposal and the posterior hardly overlap"
        return Estimate(
            "bridge", value, se, problem, {"states": len(dual.proposal), "draws": len(chains)}
        )


class _FixedProposal(Dual):
    def extend(self, share: float = 1.0) -> None:
        self._sample(len(self.theta), afresh=False)


class BestAllocation(_FixedProposal):
    """Importance sampling from q_1, on the allocation of the maximum likelihood estimate."""

    name = "importance"

    def _rebuild(self) -> None:
        model, theta = self.model, self.found.theta[self.found.best()]
        z = all_probabilities(model.data, model.coefficients(theta)).argmax(axis=1)
        state = (
            np.median(self.searched.state, axis=0, keepdims=True)
            if model.prior.hidden
            else self.searched.state[:1]
        )
        self.proposal = Proposal(model, all_statistics(model.data, z, self.k), theta, state)


class PrunedDual(_FixedProposal):
    """Dual importance sampling with only the permutations that matter on relabelled pilot draws."""

    name = "pruned_dual"

    def _rebuild(self) -> None:
        super()._rebuild()
        whole, k = _aligned(self.proposal), self.k
        pilot = whole.draw(FIRST_DRAWS // 10, self.rng)[0]
        shares = np.zeros((k, k))
        for theta in pilot:
            logs, rest = whole.terms(theta[None])
            permanents(logs[0, :1])  # refuses at once what could not be summed
            totals, marginals = permanent_marginals(logs[0], tolerance=1e-6)
            shares += np.tensordot(softmax(totals + np.ravel(rest)), marginals, 1) / len(pilot)
        mask = np.where((shares > _LEAST_SHARE) | np.eye(k, dtype=bool), 0.0, -np.inf)
        self.kept = round(math.exp(log_permanent(mask)))
        listed = _permutations_within(mask == 0) if self.kept <= min(_LISTED, 2**k / 4) else None

        def summed(logs: Array) -> Array:
            if listed is None:
                return permanents(logs + mask)
            terms = logs[..., np.arange(k), listed].sum(axis=-1)
            return np.asarray(terms[..., 0] if len(listed) == 1 else logsumexp(terms, axis=-1))

        self.proposal = replace(whole, summed=summed)
        fresh = whole.draw(FIRST_DRAWS // 10, self.rng)[0]
        self.dropped = max(
            float(np.mean(1 - np.exp(self.proposal.log_ratio(fresh) - whole.log_ratio(fresh)))), 0.0
        )

    def estimate(self, k: int) -> Estimate:
        found = super().estimate(k)
        details = found.details | {"permutations": self.kept, "dropped_mass": self.dropped}
        return replace(found, se=math.hypot(found.se, self.dropped), details=details)


def _permutations_within(allowed: Array) -> Array:
    """Every permutation that uses only allowed entries, built slot by slot with no dead ends."""
    partial: list[list[int]] = [[]]
    for slot, row in enumerate(allowed):
        partial = [[*p, int(j)] for p in partial for j in np.flatnonzero(row) if j not in p]
        if slot + 1 < len(allowed):
            rests = [np.delete(allowed[slot + 1 :], p, axis=1) for p in partial]
            alive = np.isfinite(log_permanent(np.where(rests, 0.0, -np.inf)))
            partial = [p for p, lives in zip(partial, alive, strict=True) if lives]
    return np.array(partial)
