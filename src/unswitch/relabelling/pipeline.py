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
from unswitch.relabelling.diagnosis import confusable_pairs, diagnose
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
    if components is None and (record := read_stamp(draws.groups["posterior"].attrs)):
        components = {
            key: axis for key, axis in record["components"].items() if key in draws.variables
        }
        known = {key: base for key, base in record["labels"].items() if key in draws.variables}
        labels = known if labels is None else labels
    structure = Structure(dict(draws.variables))
    stated.state(structure, draws.draws, components, labels, logits, sticks)
    periods = stated.angles(structure, circular)
    structure.terms = [replace(term, period=periods.get(term.key)) for term in structure.terms]
    if structure.stated:
        stated.check_terms(structure)
    discovery = Discovery(draws, structure, periods, labels is None)
    omitted: list[str] = []
    if structure.stated:
        structure, omitted = discovery.complete()
    else:
        structure = discovery.discover()
        stated.check_terms(structure)
    return Prepared(Inputs(draws, structure, options | {"decimal": decimal}), omitted, periods)


def stable_order(inputs: Inputs, perms: Array) -> tuple[Array, str]:
    """The order of the slots, and its description. Slots that are mostly empty come last."""
    k = perms.shape[1]
    if inputs.ties is None:
        sizes = permute(label_counts(inputs.z, k), perms).mean(axis=0)
        return np.argsort(
            -sizes, kind="stable"
        ), "Components are in order of size, the largest first."
    rows = spread_rows(len(perms), 1000)
    occupied = None if inputs.occupied is None else inputs.occupied[rows]
    slots = Gaussian(inputs.theta[rows], occupied).fitted(perms[rows])
    idle = (
        np.zeros(k, bool) if occupied is None else permute(occupied, perms[rows]).mean(axis=0) < 0.5
    )
    used = slice(None) if idle.all() else ~idle
    means, precisions = slots.mean[used], slots.precision[used]
    ranks = np.argsort(means, axis=0)
    sharpness = np.sqrt(np.take_along_axis(precisions, ranks, axis=0))
    gaps = np.diff(np.take_along_axis(means, ranks, axis=0), axis=0) * np.minimum(
        sharpness[1:], sharpness[:-1]
    )
    column = int(np.minimum(gaps.min(axis=0, initial=np.inf), _CLEAR_ORDER).argmax())
    text = f"Components are in order of the mean of {inputs.column_names(column)}"
    return np.lexsort((slots.mean[:, column], idle)), text + (
        ", with the mostly empty ones last." if idle.any() else "."
    )


def finish(
    prepared: Prepared, method: str, outcome: Outcome | None, slots: Array | None = None
) -> Relabelled:
    """Put the slots in order, apply the permutations, and judge the result."""
    inputs = prepared.inputs
    draws, structure = inputs.draws, inputs.structure
    count, k = draws.chains * draws.draws, structure.k
    perms, margins = identity(count, k), np.full(count, np.inf)
    notes, details, pairs = list(draws.notes), {}, []
    if outcome is not None:
        found = outcome.labelling.permutations
        text = ""
        if slots is None and outcome.ordered:
            slots = np.arange(k)
        elif slots is None:
            slots, text = (
                (found[0].argsort(), "")
                if (found == found[0]).all()
                else stable_order(inputs, found)
            )
        perms, margins = found[:, slots], outcome.labelling.margins  # type: ignore[assignment]
        notes += [*outcome.notes, *filter(None, [text])]
        if not outcome.labelling.converged:
            notes.append(
                "The rule had not settled when it stopped, so a few labels may not be its best."
            )
        details = _in_order(outcome.details, slots) | {"objective": outcome.labelling.objective}
        pairs = (
            [] if inputs.ties is None else confusable_pairs(inputs.theta, inputs.occupied, perms)
        )
    model = inputs.known_model if structure.terms else None
    for cached in ("_features", "model_theta", "p"):  # free them before the copy is made
        vars(inputs).pop(cached, None)
    changed = {} if np.array_equal(perms, identity(count, k)) else structure.apply(perms)
    diagnosis = diagnose(draws, structure, changed, prepared.periods)
    return Relabelled(
        draws,
        structure,
        changed,
        draws.by_chain(perms),
        draws.by_chain(margins),
        method,
        diagnosis,
        prepared.omitted,
        pairs,
        notes,
        details,
        prepared.periods,
        model,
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
