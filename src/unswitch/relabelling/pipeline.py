"""`relabel`: one pass from draws of any kind to relabelled draws and a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError
from unswitch.draws.containers import load
from unswitch.draws.convergence import LEAST_DRAWS
from unswitch.draws.stamp import read_stamp
from unswitch.permutations.algebra import identity, permute
from unswitch.relabelling import methods, stated
from unswitch.relabelling.diagnosis import confusable_pairs, diagnose, still_switching
from unswitch.relabelling.discovery import Discovery
from unswitch.relabelling.inputs import Inputs
from unswitch.relabelling.methods import Outcome
from unswitch.relabelling.result import Relabelled
from unswitch.relabelling.terms import Structure
from unswitch.rules.allocations import label_counts
from unswitch.rules.gaussian import Gaussian
from unswitch.rules.loop import spread_rows

_CLEAR_ORDER = 0.25  # the least gap between neighbouring means, in posterior standard deviations


@dataclass(frozen=True)
class Prepared:
    """Draws with their structure, the variables that it leaves out, and the periods of angles."""

    inputs: Inputs
    omitted: list[str]
    periods: dict[str, float]


def prepare(
    source: Any,
    components: Any = None,
    labels: Any = None,
    *,
    logits: Any = None,
    sticks: Any = None,
    circular: Any = None,
    decimal: str | None = None,
    **options: Any,
) -> Prepared:
    """Read the draws, and take or find their structure."""
    draws = load(source, decimal)
    if draws.draws < LEAST_DRAWS:
        raise InputError(
            f"Each chain has {draws.draws} draws, and judging them takes at least {LEAST_DRAWS}. "
            "Arrays must have the shape (chain, draw, ...)."
        )
    record = read_stamp(draws.groups["posterior"].attrs) if components is None else {}
    recorded = bool(record) and record["components"].keys() <= draws.variables.keys()
    if recorded:
        components = record["components"]
        kept = {key: base for key, base in record["labels"].items() if key in draws.variables}
        labels = (kept or None) if labels is None else labels
    structure = Structure(dict(draws.variables))
    stated.state(structure, draws.draws, components, labels, logits, sticks)
    periods = stated.angles(structure, circular)
    structure.terms = [replace(term, period=periods.get(term.key)) for term in structure.terms]
    if structure.stated:
        stated.check_terms(structure)
    discovery = Discovery(draws, structure, periods, labels is None)
    omitted: list[str] = []
    if structure.stated:
        omitted = discovery.complete(recorded=recorded)
    else:
        structure = discovery.discover()
        stated.check_terms(structure)
    return Prepared(Inputs(draws, structure, options | {"decimal": decimal}), omitted, periods)


def stable_order(inputs: Inputs, perms: Array) -> tuple[Array, str]:
    """The order of the slots, and its description. Slots that are mostly empty come last."""
    k = perms.shape[1]
    if inputs.ties is None:
        sizes = permute(label_counts(inputs.z, k), perms).mean(axis=0)
        order = np.argsort(-sizes, kind="stable")
        return order, "Components are in order of size, the largest first."
    rows = spread_rows(len(perms), 1000)
    occupied = None if inputs.occupied is None else inputs.occupied[rows]
    slots = Gaussian(inputs.theta[rows], occupied).fitted(perms[rows])
    idle = _occupancy(inputs, perms) < 0.5
    used = slice(None) if idle.all() else ~idle
    ranks = np.argsort(slots.mean[used], axis=0)
    means = np.take_along_axis(slots.mean[used], ranks, axis=0)
    sharpness = np.sqrt(np.take_along_axis(slots.precision[used], ranks, axis=0))
    gaps = np.diff(means, axis=0) * np.minimum(sharpness[1:], sharpness[:-1])
    column = int(np.minimum(gaps.min(axis=0, initial=np.inf), _CLEAR_ORDER).argmax())
    ending = ", with the mostly empty ones last." if idle.any() else "."
    text = f"Components are in order of the mean of {inputs.column_names(column)}{ending}"
    return np.lexsort((slots.mean[:, column], idle)), text


def _occupancy(inputs: Inputs, perms: Array) -> Array:
    """The share of draws in which each slot is occupied."""
    if inputs.ties is None or inputs.occupied is None:
        return np.ones(perms.shape[1])
    return np.asarray(permute(inputs.occupied, perms).mean(axis=0))


def _slots(inputs: Inputs, outcome: Outcome) -> tuple[Array, list[str]]:
    """The order in which a rule's slots come out, and a remark on it."""
    found = outcome.labelling.permutations
    if outcome.ordered:
        return np.arange(found.shape[1]), []
    if (found == found[0]).all():  # nothing switches, so nothing is reordered
        return found[0].argsort(), []
    slots, text = stable_order(inputs, found)
    return slots, [text]


def finish(
    prepared: Prepared, method: str, outcome: Outcome | None, slots: Array | None = None
) -> Relabelled:
    """Put the slots in order, apply the permutations, and judge the result."""
    inputs = prepared.inputs
    draws, structure = inputs.draws, inputs.structure
    unmoved = identity(draws.chains * draws.draws, structure.k)
    perms, margins = unmoved, np.full(len(unmoved), np.inf)
    notes, details, pairs = list(draws.notes), {}, []
    if outcome is not None:
        labelling = outcome.labelling
        assert labelling.margins is not None
        slots, remarks = _slots(inputs, outcome) if slots is None else (slots, [])
        perms, margins = labelling.permutations[:, slots], labelling.margins
        notes += outcome.notes + remarks
        if not labelling.converged:
            notes.append(
                "The rule had not settled when it stopped, so a few labels may not be its best."
            )
        details = _in_order(outcome.details, slots) | {"objective": labelling.objective}
        if inputs.ties is not None:
            pairs = confusable_pairs(inputs.theta, inputs.occupied, perms)
    clear = np.setdiff1d(np.flatnonzero(_occupancy(inputs, perms) > 0.99), pairs)
    model = inputs.known_model if structure.terms else None
    inputs.release()
    changed = {} if np.array_equal(perms, unmoved) else structure.apply(perms)
    switching = still_switching(draws, structure, changed, perms, clear) if changed else []
    return Relabelled(
        source=draws,
        structure=structure,
        changed=changed,
        permutations=draws.by_chain(perms),
        margins=draws.by_chain(margins),
        method=method,
        diagnosis=diagnose(draws, structure, changed, prepared.periods),
        still_switching=prepared.omitted
        + [
            key
            for key in switching
            if not any(key in structure.members(o) for o in prepared.omitted)
        ],
        confusable=pairs,
        notes=notes,
        details=details,
        periods=prepared.periods,
        model=model,
    )


def _in_order(details: dict[str, Any], slots: Array) -> dict[str, Any]:
    return {
        name: value[slots]
        if isinstance(value, np.ndarray)
        else _in_order(value, slots)
        if isinstance(value, dict)
        else value
        for name, value in details.items()
    }


@threads.reproducible
def relabel(
    draws: Any,
    components: str | Sequence[str] | Mapping[str, Any] | None = None,
    labels: Mapping[str, int] | None = None,
    method: str = "bayes",
    *,
    logits: str | Sequence[str] | Mapping[str, int] | None = None,
    sticks: str | Sequence[str] | None = None,
    circular: str | Sequence[str] | Mapping[str, float] | None = None,
    occupied: Any = None,
    by: str | Sequence[str] | None = None,
    reference: Any = None,
    distance: str | None = None,
    probabilities: Any = None,
    family: Any = None,
    parameters: Mapping[str, str] | None = None,
    prior: Any = None,
    data: Any = None,
    columns: str | Sequence[str] | None = None,
    x: Any = None,
    decimal: str | None = None,
) -> Relabelled:
    """Undo label switching, and say whether the chains then agree. The input is never changed.

    Args:
        draws: A DataTree, InferenceData, Dataset, table, dict of (chain, draw, ...) arrays, or
            paths.
        components: Each variable's component axes, by dimension name or by position after chain and
            draw; or a dimension's name; or patterns such as "sigma{k}". Found from the draws if
            None.
        labels: Each variable whose values are labels, with its base. Found from the draws if None.
        method: The labelling rule.
        logits: Variables of logits along their last axis, each with its 0-based reference class.
        sticks: Variables of stick-breaking fractions, along their last axis.
        circular: Variables that are angles, each with its period (2π unless given).
        occupied: (chain, draw, K), false for empty components. Found from labels or weights if
            None.
        by: For "order", the variable or variables to sort by.
        reference: For "pivot", a mapping of variables to values. For "ecr", 0-based allocations.
        distance: For "pivot", "scaled" or "raw".
        probabilities: Classification probabilities: an array (chain, draw, n, K), a variable's
            name, or a function from a dict of m draws of each variable to (m, n, K).
        family: The built-in family of draws made elsewhere, for rules that need the model.
        parameters: The variable that holds each of that family's parameters. "sd", "precision" and
            "cholesky" may stand for the variance or covariance.
        prior: That model's prior, for "latent" and "modes".
        data: The observations, or their name in observed_data. `columns` and `x` are as in `fit`.
        decimal: The decimal mark of a table of draws, where that is ambiguous.
    """
    options = {
        "occupied": occupied,
        "by": by,
        "reference": reference,
        "distance": distance,
        "probabilities": probabilities,
        "family": family,
        "parameters": parameters,
        "prior": prior,
        "data": data,
        "x": x,
        "columns": columns,
    }
    method = methods.method_name(method, options)
    prepared = prepare(
        draws,
        components,
        labels,
        logits=logits,
        sticks=sticks,
        circular=circular,
        decimal=decimal,
        **options,
    )
    structure = prepared.inputs.structure
    outcome = methods.run(method, prepared.inputs) if structure.terms and structure.k > 1 else None
    return finish(prepared, method, outcome)
