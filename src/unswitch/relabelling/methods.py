"""Each `method` of `relabel`: a rule, fed from the inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unswitch import rules
from unswitch.core.errors import Array, InputError, real_array, unknown
from unswitch.draws.containers import Variable
from unswitch.permutations.algebra import permute
from unswitch.permutations.assignment import canonical, common_order
from unswitch.relabelling.inputs import Inputs, MissingInputError
from unswitch.rules.loop import Labelling, spread_rows

_INFORMED_SIZE = 60  # numbers in a mixture, up to which the weight is the expected information
_LEAST_SHARE = 1e-3  # of the complete-data information, below which J is nearly singular


@dataclass(frozen=True)
class Outcome:
    """A labelling, remarks on it, and further results, any axis of K slots coming first."""

    labelling: Labelling
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    ordered: bool = False  # the caller fixed the order of the slots


def _information(inputs: Inputs, theta: Array, complete: bool) -> Callable[[Array], Array] | None:
    """J (or J_aug) as a function of the estimate, unless it is costly or nearly singular."""
    from unswitch.mixtures.information import expected_scores, least_share

    model = inputs.model
    if inputs.occupied is not None or theta[0].size > _INFORMED_SIZE or theta.shape[1] > 12:
        return None

    def weigh(centre: Array) -> Array:
        sums = expected_scores(model, centre)
        return np.asarray(sums.outer[0] + complete * sums.missing[0])

    centre = rules.bayes(theta[spread_rows(len(theta), 400)], "diagonal").centre
    thin = centre[:, 0].min() * model.n < theta.shape[2]
    return None if thin or (not complete and least_share(model, centre) < _LEAST_SHARE) else weigh


def _bayes(inputs: Inputs) -> Outcome:
    if inputs.ties is None:
        return _ecr_iterative_1(inputs)
    if inputs.known_model is not None and (
        weigh := _information(inputs, inputs.model_theta, False)
    ):
        return Outcome(
            rules.bayes(inputs.model_theta, weigh, margins=True), details={"weight": "information"}
        )
    return Outcome(
        rules.bayes(inputs.theta, occupied=inputs.occupied, margins=True),
        details={"weight": "covariance"},
    )


def _order(inputs: Inputs) -> Outcome:
    by = inputs.options.get("by")
    names = [by] if isinstance(by, str) else list(by or [])
    columns = [column for name in names for column in inputs.columns(name)] or [0]
    labelling = rules.order(inputs.theta, columns)
    return Outcome(
        labelling, [f"Every draw is sorted by {inputs.column_names(columns[0])}."], ordered=True
    )


def reference_features(inputs: Inputs, reference: Mapping[str, Any]) -> tuple[Array, Array]:
    """The draws (S, K, m) and a reference (K, m), over just the variables that it gives."""
    structure = inputs.structure
    terms = {term.key: term for term in structure.steering()}
    variables: dict[str, Variable] = {}
    for name, value in reference.items():
        if name not in terms:
            raise unknown("component variable", name, terms)
        variable, array = inputs.variable(name), real_array(name, value)
        if array.shape != variable.values.shape[1:]:
            raise InputError(
                f"The reference for {name!r} must have the shape {variable.values.shape[1:]}."
            )
        variables[name] = replace(variable, values=array[None])
    part = replace(structure, terms=[terms[name] for name in reference])
    return part.features()[0], replace(part, variables=variables).features()[0][0]


def _best_draw(inputs: Inputs) -> tuple[int, str]:
    density = inputs.draws.log_density()
    if density is not None and np.isfinite(density).any():
        return int(np.nanargmax(density)), "The pivot is the draw of highest log density."
    found = _bayes(inputs).labelling
    assert found.margins is not None
    return int(
        found.margins.argmax()
    ), "No log density was kept, so the pivot is the draw with the clearest labels."


def _pivot(inputs: Inputs) -> Outcome:
    reference, notes = inputs.options.get("reference"), []
    if reference is None:
        row, note = _best_draw(inputs)
        theta, notes = inputs.theta, [note]
        centre = permute(theta[[row]], canonical(theta[[row]]))[0]
    elif isinstance(reference, Mapping) and reference:
        theta, centre = reference_features(inputs, reference)
    else:
        raise InputError("reference must map variables to values, as in reference={'mu': [0, 5]}.")
    distance = inputs.options.get("distance") or "scaled"
    labelling = rules.pivot(
        theta, centre, distance=distance, occupied=inputs.occupied, margins=True
    )
    return Outcome(labelling, notes, ordered=reference is not None)


def _ecr(inputs: Inputs) -> Outcome:
    z, reference, notes = inputs.z, inputs.options.get("reference"), []
    if reference is None:
        row, note = _best_draw(inputs)
        _, firsts, inverse = np.unique(z[row], return_index=True, return_inverse=True)
        pivot, notes = firsts.argsort().argsort()[inverse], [note]
    else:
        pivot = reference
    labelling = rules.ecr(z, pivot, k=inputs.structure.k, ties=inputs.ties, margins=True)
    return Outcome(labelling, notes, ordered=reference is not None)


def _ecr_iterative_1(inputs: Inputs) -> Outcome:
    return Outcome(
        rules.ecr_iterative_1(inputs.z, k=inputs.structure.k, ties=inputs.ties, margins=True)
    )


def _ecr_iterative_2(inputs: Inputs) -> Outcome:
    return Outcome(rules.ecr_iterative_2(inputs.z, inputs.p, ties=inputs.ties, margins=True))


def _stephens(inputs: Inputs) -> Outcome:
    return Outcome(rules.stephens(inputs.p, ties=inputs.ties, margins=True))


def _data_based(inputs: Inputs) -> Outcome:
    from unswitch.mixtures.data import as_columns

    z, options = inputs.z, inputs.options
    y = (
        as_columns(inputs.data, "data", options.get("decimal"))
        .select(options.get("columns"))
        .numbers(missing=True)
    )
    y = np.where(np.isnan(y), np.nanmean(y, axis=0), y)
    return Outcome(rules.data_based(z, y, k=inputs.structure.k, ties=inputs.ties, margins=True))


def _probabilistic(inputs: Inputs) -> Outcome:
    from unswitch.mixtures.mixture import Mixture

    model = inputs.model

    def log_terms(centre: Array) -> Array:
        return Mixture.from_rows(model.family, model.outward(centre)).log_terms(model.observations)

    found = rules.probabilistic(inputs.model_theta, inputs.model_z, log_terms)
    sure = np.take_along_axis(found.marginals, found.permutations[..., None], 2).mean()
    note = (
        "Each draw has its most probable labels. On average a label is right with probability "
        f"{sure:.3f}."
    )
    return Outcome(found, [note], {"marginals": found.marginals.swapaxes(0, 1)})


def _latent(inputs: Inputs) -> Outcome:
    from unswitch.mixtures.conditional import conditional_means

    model, theta = inputs.model, inputs.model_theta
    means = conditional_means(model, theta, inputs.model_z)
    weigh = _information(inputs, means, True)
    found = rules.latent_bayes(theta, means, weigh, occupied=inputs.occupied, margins=True)
    plain = rules.bayes(theta, weigh, occupied=inputs.occupied).permutations
    plain = plain[:, common_order(plain, found.permutations)]
    rows, centres = model.outward(theta), model.outward(means)
    parts = {
        "within": np.mean(permute(rows - centres, found.permutations) ** 2, axis=0),
        "between": permute(centres, found.permutations).var(axis=0),
        "latent": permute(rows, found.permutations).var(axis=0),
        "plain": permute(rows, plain).var(axis=0),
    }
    ratios = parts["plain"][parts["latent"] > 0] / parts["latent"][parts["latent"] > 0]
    note = (
        f"Plain relabelling gives variances that are {np.exp(np.log(ratios).mean()):.1%} of these "
        "(geometric mean)."
    )
    return Outcome(
        found,
        [note],
        {"variance": np.stack(list(parts.values()), axis=-1), "variance_parts": list(parts)},
    )


def _modes(inputs: Inputs) -> Outcome:
    from unswitch.mixtures.conditional import posterior_modes

    model, theta = inputs.model, inputs.model_theta
    modes = posterior_modes(model, permute(theta, order := canonical(theta)))
    heights = model.log_posterior(modes, np.zeros((len(modes), len(model.prior.hidden))))
    found = rules.mode_based(permute(theta, order), modes, heights, margins=True)
    note = f"{found.minor_share:.1%} of the draws climb to a minor mode."
    return Outcome(
        replace(found, permutations=permute(order, found.permutations)),
        [note],
        {"minor_share": found.minor_share},
    )


def _point_process(inputs: Inputs) -> Outcome:
    given: dict[str, Any] = {"weights": inputs.weights}
    with contextlib.suppress(MissingInputError):
        given["z"] = inputs.z
    if inputs.options.get("occupied") is not None:
        given["occupied"] = inputs.occupied
    found = rules.point_process(inputs.theta, margins=True, **given)
    note = (
        f"The estimated number of components is {found.components}, which "
        f"{found.component_shares.max():.0%} of the draws have. Of those, "
        f"{found.non_permutation_rate:.1%} are no permutation of the clusters."
    )
    return Outcome(
        found,
        [note],
        {"components": found.components, "non_permutation_rate": found.non_permutation_rate},
    )


def _point_set(inputs: Inputs) -> Outcome:
    found = rules.point_set_estimate(inputs.theta, occupied=inputs.occupied, margins=True)
    estimate = {}
    for term in inputs.structure.steering():
        if term.kind == "axes" and term.period is None:
            values = found.centre[:, inputs.columns(term.key)]
            values = values[:, 0] if values.shape[1] == 1 else values
            estimate[term.key] = (
                values / values.sum() if term is inputs.structure.weights() else values
            )
    return Outcome(found, details={"estimate": estimate})


def _density(inputs: Inputs) -> Outcome:
    model = inputs.model
    found = rules.density_estimate(
        model, inputs.model_theta, occupied=inputs.occupied, margins=True
    )
    return Outcome(found, details={"estimate": model.layout.unflatten(model.outward(found.centre))})


METHODS: dict[str, Callable[[Inputs], Outcome]] = {
    "bayes": _bayes,
    "order": _order,
    "pivot": _pivot,
    "stephens": _stephens,
    "ecr": _ecr,
    "ecr_iterative_1": _ecr_iterative_1,
    "ecr_iterative_2": _ecr_iterative_2,
    "data_based": _data_based,
    "probabilistic": _probabilistic,
    "latent": _latent,
    "modes": _modes,
    "point_process": _point_process,
    "point_set": _point_set,
    "density": _density,
}
OWNERS = {"by": ("order",), "distance": ("pivot",), "reference": ("pivot", "ecr")}


def method_name(method: str, options: Mapping[str, Any]) -> str:
    """The name as `METHODS` spells it. Options that belong to another method are refused."""
    name = str(method).lower().replace("-", "_")
    if name not in METHODS:
        raise unknown("method", method, METHODS)
    for option, owners in OWNERS.items():
        if options.get(option) is not None and name not in owners:
            raise InputError(
                f"{option}= belongs to method={owners[0]!r}, and the method is {name!r}."
            )
    return name


def run(method: str, inputs: Inputs) -> Outcome:
    try:
        return METHODS[method](inputs)
    except MissingInputError as error:
        raise MissingInputError(f"The method {method!r} {error}") from None
