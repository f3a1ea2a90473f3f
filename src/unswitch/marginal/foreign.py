"""Evidence from any sampler's draws and a symmetric log density, by a symmetrised bridge.

The proposal is a Gaussian mixture, fitted to relabelled draws in unconstrained space and averaged
over all permutations, so that it does not matter whether the chains ever switched. Chains seldom
move between modes that differ in more than labels, and so weigh them wrongly. The draws therefore
first take some Metropolis-Hastings steps under the proposal, which repairs those weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import (
    Array,
    InputError,
    LimitError,
    Seed,
    generator,
    listing,
    positive_number,
    unknown,
)
from unswitch.core.progress import progress_bar
from unswitch.draws.containers import load
from unswitch.marginal.estimate import Estimate, bridge, log_mean
from unswitch.marginal.gaussian_proposal import Gaussians, modes_near, relabelled
from unswitch.marginal.pymc_model import is_pymc_model, model_density
from unswitch.marginal.result import Evidence
from unswitch.marginal.symmetry import (
    Axes,
    Density,
    Packing,
    asymmetry,
    packing,
    symmetric_axes,
    used_variables,
)
from unswitch.relabelling.stated import component_terms
from unswitch.relabelling.terms import Structure, is_whole, require_finite
from unswitch.rules.loop import spread_rows
from unswitch.samplers.transforms import constrain_all, unconstrain
from unswitch.samplers.weights import weight_problem

MAX_SIZE = 100
_POPULATION = 3000
_ROUNDS = 24
_BATCHES = 20
_MAX_DRAWS = 200_000


def _estimate(
    density: Density,
    layout: Packing,
    points: Array,
    precision: float,
    rng: np.random.Generator,
    progress: bool | None,
) -> list[Estimate]:
    """The bridge estimate, and importance sampling as its check. `points` are in chain order."""

    def evaluate(u: Array) -> Array:
        x, jacobians = constrain_all(u, layout.where)
        values = layout.unpack(x)
        with np.errstate(all="ignore"):
            logs = np.array(
                [density({name: v[s] for name, v in values.items()}) for s in range(len(u))]
            )
        return np.where(logs < np.inf, logs + jacobians, -np.inf)

    logs = evaluate(points)
    if not np.isfinite(logs).all():
        raise InputError(
            f"The log density is not finite at {np.sum(~np.isfinite(logs))} of the draws. Give "
            "the density that they came from."
        )
    # Alternate batches of each chain fit the proposal; the others are held out for the bridge.
    trains = np.arange(len(points)) * 2 * _BATCHES // len(points) % 2 == 0
    before = logs.copy()
    with progress_bar("Evidence", _ROUNDS, progress) as advance:
        modes = modes_near(layout, points[trains], evaluate, rng)
        neglected = points[:0]
        for step in range(_ROUNDS):
            if step % 3 == 0:
                proposal = Gaussians.fitted(
                    layout,
                    relabelled(layout, np.vstack([points[trains], neglected[-_POPULATION // 2 :]])),
                    rng,
                )
                proposal = proposal if modes is None else proposal.joined(modes, 0.2)
                at_points = proposal.log_density(points)
            new = proposal.draw(len(points), rng)
            new_logs, at_new = evaluate(new), proposal.log_density(new)
            # The next fit also sees the places that this proposal most neglected.
            neglected = np.vstack([neglected, new[np.argsort(at_new - new_logs)[: len(new) // 30]]])
            moves = np.log(rng.random(len(points))) < (new_logs - at_new) - (logs - at_points)
            points[moves] = new[moves]
            logs[moves] = new_logs[moves]
            at_points[moves] = at_new[moves]
            advance(1)

    held = (logs - at_points)[~trains]
    held = held[: len(held) // _BATCHES * _BATCHES].reshape(_BATCHES, -1)
    weights = np.empty(0)
    while True:
        new = proposal.draw(max(len(weights), 10 * _POPULATION), rng)
        weights = np.append(weights, evaluate(new) - proposal.log_density(new))
        plain = Estimate("importance", *log_mean(weights), weight_problem(weights))
        if (plain.se <= precision / 2 and plain.problem is None) or 2 * len(weights) > _MAX_DRAWS:
            break
    found = Estimate("bridge", *bridge(weights, held), details={"draws": len(weights)})
    if abs(logs.mean() - before.mean()) > 1 + 3 * logs.std():
        found = replace(
            found,
            problem="the draws do not come from this log density, or "
            "some chains are in a minor mode",
        )
    elif not found.se < 0.3:
        found = replace(found, problem="the proposal and the posterior hardly overlap")
    elif not found.agrees(plain) or plain.problem:
        found = replace(
            found,
            problem=f"importance sampling gives {plain.value:.2f}, and "
            f"{plain.problem or 'so does not confirm it'}",
        )
    return [
        replace(found, se=max(found.se, math.hypot(found.value - plain.value, plain.se) / 1.5)),
        plain,
    ]


def _axes(
    density: Density, structure: Structure, values: Mapping[str, Array], components: Any
) -> Axes:
    if components is None:
        axes = symmetric_axes(density, values)
        if not axes:
            raise InputError(
                "No permutation of components leaves the log density unchanged, so the prior is "
                "not symmetric: it gives components different priors, or an order. Give them all "
                "the same one, and keep each parameter as one array with a component axis. "
                "components={} is for a model with no components: for a mixture it would miss up "
                "to log K!."
            )
        return axes
    terms = [term for term in component_terms(structure, components) if term.key in values]
    if (
        any(len(term.axes) > 1 for term in terms)
        or len({values[t.key].shape[t.axes[0] + 1] for t in terms}) > 1
    ):
        raise InputError(
            "For the evidence, each variable in components= needs one component axis, all of one "
            "length."
        )
    axes = {
        term.key: term.axes[0] for term in terms if values[term.key].shape[term.axes[0] + 1] > 1
    }
    if axes and (change := asymmetry(density, values, axes, 20)):
        raise InputError(
            f"Permuting {listing(axes)} changes the log density by {change:.3g}, so the prior is "
            "not symmetric, or a variable is missing from components=. Give every component the "
            "same prior, and no order."
        )
    return axes


@threads.reproducible
def evidence_from_draws(
    draws: Any,
    model: Any,
    components: Any = None,
    *,
    precision: float = 0.05,
    progress: bool | None = None,
    rng: Seed = None,
) -> Evidence:
    """The log marginal likelihood of a model that is symmetric in its components.

    `draws` are anything that `relabel` takes. `model` is a PyMC model, or a function from a dict
    of one draw's variables to log(prior × likelihood), with every normalising constant and no
    Jacobian; the density of a simplex is over all its entries but one, as Dirichlet's is.
    `components` is as in `relabel`, and by default is found from the density's symmetry.
    """
    positive_number("precision", precision)
    opened, source = load(draws), generator(rng)
    rows = spread_rows(opened.chains * opened.draws, _POPULATION)
    values = {
        key: v.values[rows].astype(np.float64)
        for key, v in opened.posterior.items()
        if v.values.dtype.kind in "fiub"
    }
    if is_pymc_model(model):
        density, names = model_density(model)
        for name in set(names) - values.keys():
            raise unknown("variable among the draws named", name, values)
    elif callable(model):
        function: Callable[..., Any] = model
        first = {name: v[0] for name, v in values.items()}

        def density(point: Mapping[str, Array]) -> float:
            return float(function({**first, **point}))

        names = used_variables(density, values)
    else:
        raise InputError(
            f"model must be a PyMC model or a log density function, not a {type(model).__name__}."
        )
    values, notes = {name: values[name] for name in names}, []
    for name, array in values.items():
        require_finite(name, opened.variables[name].values, opened.draws)
        if is_whole(array):
            raise InputError(f"{name!r} is discrete. Sum it out of the log density.")
    if ignored := [key for key in opened.posterior if key not in values]:
        notes.append(
            f"The log density does not depend on {listing(ignored)}, so that is taken as derived."
        )
    if not values:
        raise InputError("The log density depends on none of the variables of the draws.")

    axes = _axes(density, Structure(dict(opened.variables)), values, components)
    layout = packing(values, axes)
    if (size := len(layout.where.lower)) > MAX_SIZE:
        raise LimitError(
            f"The model has {size} numbers, and the limit is {MAX_SIZE}. Use `evidence` with a "
            "built-in family."
        )
    if len(rows) < max(200, 10 * size):
        raise InputError(
            f"There are {len(rows)} draws, and this model needs at least {max(200, 10 * size)}."
        )
    points = unconstrain(layout.pack(values), layout.where, source)
    if (
        not np.isfinite(points).all()
        or np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(points.T)))[0] < 1e-9
    ):
        raise InputError(
            "The variables lie on a boundary, or obey a constraint other than a sum of one, such "
            "as a sum of zero. Write the log density in free parameters."
        )
    parts = _estimate(density, layout, points, precision, source, progress)
    if axes:
        notes.append(
            "The components are on "
            f"{listing(f'axis {axis} of {name}' for name, axis in axes.items())}."
        )
    return Evidence(
        layout.k, parts[0], parts, precision, {"components": axes, "variables": names}, notes
    )
