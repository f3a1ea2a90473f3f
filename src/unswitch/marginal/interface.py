"""`evidence` and `choose_k` for built-in mixtures."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import (
    Array,
    InputError,
    LimitError,
    Seed,
    generator,
    positive_number,
    unknown,
)
from unswitch.core.progress import progress_bar
from unswitch.marginal.agreement import least_after
from unswitch.marginal.estimate import Estimator
from unswitch.marginal.estimators.bridge import Bridge
from unswitch.marginal.estimators.chib import Chib, SymmetrisedChib
from unswitch.marginal.estimators.dual import Dual
from unswitch.marginal.estimators.exact import MAX_ROWS, is_exact
from unswitch.marginal.estimators.pruned import BestAllocation, PrunedDual
from unswitch.marginal.estimators.sequential import Sequential
from unswitch.marginal.plan import Stream
from unswitch.marginal.result import Choice, Evidence
from unswitch.marginal.sensitivity import nearby_priors, under_prior
from unswitch.marginal.solver import UNCHECKED_BUDGET, Answer, Limits, Solver, refine
from unswitch.mixtures.family import Family, Prior
from unswitch.mixtures.posterior import Posterior
from unswitch.permutations.algebra import permute, shuffles
from unswitch.samplers.collapsed import collapsed_cost, is_rugged
from unswitch.samplers.gibbs import sweep_cost
from unswitch.samplers.proposal import Proposal

MAX_COMPONENTS = 50
BUDGET = 120.0
_LEAST_SWEEPS = 30_000  # over all the data, in the smallest run of the default
_LEAST_COLLAPSED = 15_000

ESTIMATORS: dict[str, Callable[[Posterior, int, np.random.Generator], Estimator]] = {
    "chib": Chib,
    "symmetrised_chib": SymmetrisedChib,
    "importance": BestAllocation,
    "dual": Dual,
    "pruned_dual": PrunedDual,
    "bridge": Bridge,
    "sequential": Sequential,
}


def _solver(model: Posterior, ks: Sequence[int], limits: Limits, rng: Seed) -> Solver:
    most = max(model.check_k(k, rows=False) for k in ks)
    for name, value in vars(limits).items():
        if value is not None:
            positive_number(name, value)
    if most > MAX_COMPONENTS:
        raise LimitError(
            f"k is {most}, and the evidence takes at most {MAX_COMPONENTS}. Compare BIC from `fit`."
        )
    least = _LEAST_SWEEPS * sweep_cost(model, most) / 1e9
    if is_rugged(model, most):
        least = _LEAST_COLLAPSED * collapsed_cost(model, most) / 1e9
    if not is_exact(model, most) and least > 10 * max(limits.budget, BUDGET):
        raise LimitError(
            f"The evidence for {model.n} rows at k={most} takes at least {least:,.0f} seconds of "
            "work. Raise budget to that, or compare BIC from `fit`."
        )
    return Solver(model, most, limits, generator(rng))


def _by_name(solver: Solver, k: int, method: str) -> Answer:
    """One estimator's answer, judged against the default's."""
    own = refine(
        ESTIMATORS[method](solver.model, k, solver.workshop.rng(Stream.NAMED, k)),
        k,
        replace(solver.limits, budget=solver.limits.budget * UNCHECKED_BUDGET),
    )
    check = solver.solve(k)
    other = replace(check.estimate, name=f"check: {check.estimate.name}")
    if own.problem is None and other.problem is not None:
        judged = replace(own, problem=f"it could not be checked: {other.problem}")
    elif own.problem is None and not own.agrees(other):
        judged = replace(
            own, problem=f"independent estimators give {other.value:.2f} ± {other.se:.2f}"
        )
    else:  # a bias that the check cannot rule out counts as error
        judged = replace(own, se=max(own.se, math.hypot(own.value - other.value, other.se) / 1.5))
    return Answer(judged, [own, other])


def _method(method: str, model: Posterior, ks: Sequence[int]) -> str:
    name = str(method).lower().replace("-", "_").replace("symmetrized", "symmetrised")
    if name not in (names := ("auto", "exact", *ESTIMATORS)):
        raise unknown("method", method, names)
    if name == "exact" and not is_exact(model, max(ks)):
        raise LimitError(
            f"The exact evidence needs a conjugate prior, and k=1 or at most {MAX_ROWS} rows with "
            "no shared parameter. Use the default method."
        )
    return name


def _evidence(solver: Solver, k: int, method: str) -> Evidence:
    answer = _by_name(solver, k, method) if method in ESTIMATORS else solver.solve(k)
    model, notes = solver.model, []
    if flaw := model.prior.flaw(model, k):
        notes.append(f"{flaw} This is the evidence away from there, as suits rounded data.")
    precision = solver.limits.precision
    return Evidence(k, answer.estimate, answer.parts, precision, model.describe(), notes)


@threads.reproducible
def evidence(
    y: Any,
    k: int,
    family: str | Family | None = None,
    prior: Prior | Mapping[str, Any] | None = None,
    *,
    x: Any = None,
    columns: str | Sequence[str] | None = None,
    weights: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
    method: str = "auto",
    precision: float = 0.05,
    budget: float = BUDGET,
    time_limit: float | None = None,
    rng: Seed = None,
) -> Evidence:
    """The log marginal likelihood of `k` components, checked against an independent estimator.

    Work goes on until the standard error is below `precision`, or `budget` is spent. The budget
    counts nominal seconds of one core, so results repeat; `time_limit`, in real seconds, makes
    them depend on the machine. `y`, `x` and `columns` are as in `fit`.
    """
    model = Posterior.of_input(
        y, family, prior, x=x, columns=columns, weights=weights, decimal=decimal, encoding=encoding
    )
    solver = _solver(model, [k], Limits(precision, budget, time_limit), rng)
    return _evidence(solver, int(k), _method(method, model, [k]))


def check_neighbours(table: dict[int, Evidence], alpha: float, n: int) -> dict[int, Evidence]:
    """The table, with any K marked unreliable that falls impossibly far from a smaller one."""
    checked = dict(table)
    for smaller, k in itertools.pairwise(table):
        before, now = table[smaller].estimate, table[k].estimate
        least = least_after(before, smaller, k, alpha, n)
        if (
            now.value < least.value
            and not now.agrees(least)
            and not (before.problem or now.problem)
        ):
            problem = (
                f"it is below {least.value:.2f}, the least that the evidence at K={smaller} allows"
            )
            checked[k] = replace(table[k], estimate=replace(now, problem=problem))
    return checked


@threads.reproducible
def choose_k(
    y: Any,
    k: int | Iterable[int] = range(1, 9),
    family: str | Family | None = None,
    prior: Prior | Mapping[str, Any] | None = None,
    *,
    x: Any = None,
    columns: str | Sequence[str] | None = None,
    weights: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
    method: str = "auto",
    precision: float = 0.05,
    budget: float = BUDGET,
    time_limit: float | None = None,
    sensitivity: bool = True,
    progress: bool | None = None,
    rng: Seed = None,
) -> Choice:
    """The evidence for each of `k`, the posterior of K, and how a wider or narrower prior moves it.

    The arguments are those of `evidence`; the budget and the time limit hold for each K.
    """
    model = Posterior.of_input(
        y, family, prior, x=x, columns=columns, weights=weights, decimal=decimal, encoding=encoding
    )
    ks = sorted(
        {model.check_k(value, rows=False) for value in (k if isinstance(k, Iterable) else [k])}
    )
    if not ks:
        raise InputError("k is empty. Give numbers of components, such as range(1, 9).")
    solver = _solver(model, ks, Limits(precision, budget, time_limit), rng)
    method = _method(method, model, ks)
    priors = nearby_priors(model.prior) if sensitivity and len(ks) > 1 else {}
    table, alternatives = {}, {}
    with progress_bar("Evidence", len(ks) + len(priors), progress) as advance:
        for value in ks:
            table[value] = _evidence(solver, value, method)
            advance(1)
        for name, other in priors.items():
            alternatives[name] = under_prior(
                solver, {j: e.estimate for j, e in table.items()}, other
            )
            advance(1)
    return Choice(check_neighbours(table, model.prior.alpha, model.n), alternatives)


@dataclass(frozen=True)
class GibbsProposal:
    """The symmetrised proposal q_J and the posterior, on rows (K, 1 + D) with the weight first.

    Both densities leave out one and the same constant.
    """

    proposal: Proposal

    def _theta(self, rows: Array) -> tuple[Posterior, Array, Array]:
        model = self.proposal.model
        return model, model.inward(rows), np.zeros((len(rows), len(model.prior.hidden)))

    def rvs(self, size: int, random_state: np.random.Generator) -> Array:
        theta, _ = self.proposal.draw(size, random_state)
        return self.proposal.model.outward(
            permute(theta, shuffles(size, theta.shape[1], random_state))
        )

    def logpdf(self, rows: Array) -> Array:
        model, theta, state = self._theta(rows)
        return np.asarray(model.log_posterior(theta, state) - self.proposal.log_weights(theta))

    def log_density(self, rows: Array) -> Array:
        """The log posterior of each of `rows` (S, K, 1 + D)."""
        model, theta, state = self._theta(rows)
        return model.log_posterior(theta, state)


def gibbs_proposal(
    y: Any,
    k: int,
    family: str | Family | None = None,
    prior: Prior | Mapping[str, Any] | None = None,
    *,
    rng: Seed = None,
    **reading: Any,
) -> GibbsProposal:
    """A built-in mixture's proposal and target for `block_imh`. It takes `evidence`'s arguments."""
    model = Posterior.of_input(y, family, prior, **reading)
    return GibbsProposal(Dual(model, model.check_k(k), generator(rng)).proposal)
