"""`align`: risk-based matching for estimates that were made elsewhere."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unswitch import rules
from unswitch.core.errors import Array, InputError, listing, unknown
from unswitch.core.result import Result
from unswitch.draws.columns import entry_names
from unswitch.draws.containers import Draws, load
from unswitch.mixtures.information import expected_scores
from unswitch.mixtures.mixture import Mixture
from unswitch.permutations.algebra import identity
from unswitch.permutations.quadratic import best_match
from unswitch.relabelling import stated
from unswitch.relabelling.discovery import Discovery, Reading
from unswitch.relabelling.following import Follower
from unswitch.relabelling.terms import Structure, Term, component_view
from unswitch.rules.loop import spread_rows
from unswitch.runs.forms import ARRAY, Form, open_estimates, open_reference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ENOUGH = 20  # estimates, to find their structure with no reference
_LARGEST_INFORMATION = 150  # numbers in a reference mixture, up to which J weighs the match


@dataclass(frozen=True, repr=False, eq=False)
class Alignment(Result):
    """Aligned estimates, in the form in which they came, and the permutations (R, K)."""

    estimates: Any
    permutations: Array
    values: dict[str, Array]  # the aligned component variables, (R, K, ...)
    names: list[str]  # of their entries
    skipped: int

    def summary(self) -> pd.DataFrame:
        """The mean and standard deviation of each aligned number."""
        frame = pd.DataFrame(
            np.hstack([v.reshape(len(v), -1) for v in self.values.values()]), columns=self.names
        )
        return frame.agg(["mean", "std"]).T.rename(columns={"std": "sd"}).rename_axis("parameter")

    def statements(self) -> list[str]:
        moved = int((self.permutations != np.arange(self.permutations.shape[1])).any(axis=1).sum())
        lines = [
            f"Reordered {moved} of {len(self.permutations)} estimates, in "
            f"{listing(self.values, 12)}."
        ]
        return lines + [
            f"{self.skipped} estimates have missing values, and were left as they were."
        ] * (self.skipped > 0)

    def plot(self) -> Figure:
        from unswitch.plots.estimates import histograms

        panels = {
            key: v.reshape(*v.shape[:2], -1)[..., 0].astype(float)
            for key, v in list(self.values.items())[:12]
        }
        return histograms(panels, {key: np.nanmean(v, axis=0) for key, v in panels.items()})


def _as_draws(arrays: Mapping[str, Array]) -> tuple[Draws, Structure]:
    """Estimates are one chain of draws."""
    if not arrays or len({np.shape(values)[:1] for values in arrays.values()} - {()}) != 1:
        raise InputError(
            "The estimates need numbers, with the same replicates on every first axis."
        )
    draws = load({name: values[None] for name, values in arrays.items() if np.ndim(values)})
    structure = Structure(dict(draws.variables))
    structure.stack_numbered()
    return draws, structure


def _named(structure: Structure, values: Mapping[str, Array], *, partly: bool) -> dict[str, Array]:
    """A reference's arrays under the estimates' names, such as "mean_{k}" for "mean"."""
    spellings = {re.sub(r"[_.#]?\{k\}", "", key).lower(): key for key in structure.variables}
    named = {}
    for name, variable in _as_draws({name: v[None] for name, v in values.items()})[
        1
    ].variables.items():
        key = name if name in structure.variables else spellings.get(name.lower())
        if variable.dims and key is None and not partly:
            raise unknown("variable among the estimates named", name, structure.variables)
        if variable.dims and key is not None:
            shape = structure.variables[key].values.shape[1:]
            if variable.values.size != np.prod(shape):
                raise InputError(
                    f"The reference's {name} has the shape {variable.values.shape[1:]}, and {key} "
                    f"has {shape}."
                )
            named[key] = variable.values.reshape(shape)
    if not named:
        raise InputError(
            f"The reference has none of the estimates' variables: {listing(structure.variables)}."
        )
    return named


def _first_terms(structure: Structure, reference: Mapping[str, Array], certain: bool) -> list[Term]:
    """The reference's variables whose component axis is plain. The estimates decide the rest."""
    if certain:
        return [Term(key) for key in reference]
    k = min(reference.values(), key=np.ndim).shape[0]
    plain = [
        Term(key, "axes", (v.shape.index(k),))
        for key, v in reference.items()
        if v.shape.count(k) == 1
    ]
    if not plain:
        raise InputError(
            "The reference does not show which axes are the components'. Give components=."
        )
    return plain


def _match(
    structure: Structure, reference: Mapping[str, Array], mixture: Mixture | None
) -> tuple[Array, Array]:
    """The permutations, and the rows that have all that it takes to find them."""
    steering = replace(
        structure, terms=[t for t in structure.terms if t.key in reference or not reference]
    )
    if not steering.terms:
        raise InputError(
            f"components must include one of the reference's variables: {listing(reference)}."
        )
    theta = steering.features()[0]
    rows = np.flatnonzero(np.isfinite(theta).all(axis=(1, 2)))
    perms = identity(len(theta), structure.k)
    if not len(rows):
        raise InputError("Every estimate has missing values.")
    if not reference:
        perms[rows] = rules.bayes(theta[rows]).permutations
    elif mixture is not None:
        values = {
            name: structure.variables[key].values[rows].reshape(-1, *own.shape)
            for (name, own), key in zip(mixture.parameters.items(), reference, strict=True)
        }
        model = mixture.own_model(None)
        centre = model.inward(mixture.rows)
        information = expected_scores(model, centre).outer[0]
        perms[rows] = best_match(model.inward(mixture.layout.flatten(values)), centre, information)
    else:  # the reference counts as one more estimate, so that even a single one has a spread
        own = {
            key: replace(structure.variables[key], values=v[None]) for key, v in reference.items()
        }
        centre = replace(steering, variables=own).features()[0]
        perms[rows] = rules.pivot(np.concatenate([centre, theta[rows]]), centre[0]).permutations[1:]
    return perms, rows


def _names(structure: Structure, term: Term, form: Form, shown: Array) -> list[str]:
    """What the estimates call the `shown` entries of a term."""

    def own(key: str, values: Array) -> list[str]:
        return form.columns.get(key) or entry_names(key, [range(n) for n in values.shape[1:]])

    if term.kind != "axes":  # these are K values, which have no names among the estimates
        return entry_names(f"{term.key} by component", [range(n) for n in shown.shape[1:]])
    names = [name for key in structure.members(term.key) for name in own(key, form.arrays[key])]
    positions = np.arange(len(names)).reshape(1, *structure.variables[term.key].values.shape[1:])
    return [names[at] for at in component_view(positions, term.axes).ravel()]


def alignment(
    estimates: Any,
    to: Any = None,
    components: Any = None,
    *,
    sticks: Any = None,
    logits: Any = None,
    decimal: str | None = None,
) -> Alignment:
    """`align`, with the permutations and a summary."""
    values, mixture = ({}, None) if to is None else open_reference(to)
    shape = np.shape(values.get(ARRAY, 0) if mixture is None else mixture.rows)
    form = open_estimates(estimates, shape, decimal)
    if mixture is not None and list(form.arrays) == [ARRAY]:
        values, mixture = {ARRAY: mixture.rows}, None
    _, structure = _as_draws(form.arrays)
    reference = _named(structure, values, partly=mixture is not None) if values else {}
    count = len(next(iter(structure.variables.values())).values)

    if components is not None:
        structure.terms = stated.component_terms(structure, components)
    elif form.components_first:
        structure.terms = [Term(key) for key in form.arrays]
    elif reference:
        structure.terms = _first_terms(structure, reference, mixture is not None)
    else:
        whole = np.all(
            [
                np.isfinite(v.reshape(count, -1)).all(axis=1)
                for v in form.arrays.values()
                if v.dtype.kind == "f"
            ],
            axis=0,
        )
        if np.sum(whole) >= _ENOUGH:
            structure.terms = (
                Discovery(*_as_draws({n: v[whole] for n, v in form.arrays.items()}), {}, False)
                .discover()
                .terms
            )
    structure.terms += stated.re_expressed(structure, logits, sticks)
    lengths = {
        structure.variables[t.key].values.shape[1:][a : a + 1]
        for t in structure.terms
        if t.kind == "axes"
        for a in t.axes
    }
    if len(lengths) != 1 or not min(lengths):
        raise InputError(
            f"The estimates show no one component axis: with no reference that takes {_ENOUGH} or "
            "more, whose labels differ. Give a reference with to=, or components=."
        )
    (structure.k,) = lengths.pop()
    stated.check_terms(structure)

    informed = (
        mixture is not None
        and len(reference) == len(values)
        and not mixture.family.takes_covariates
    )
    perms, rows = _match(
        structure,
        reference,
        mixture if informed and mixture and mixture.rows.size <= _LARGEST_INFORMATION else None,
    )
    if components is None and (perms != np.arange(structure.k)).any():
        some, reading = rows[spread_rows(len(rows), 2000)], Reading(structure)
        reading.extend(Follower(structure, some, perms[some], {}, set()), labels=False)
        reading.refuse_undecided()
    shown = {
        t.key: component_view(
            t.expand(t.apply(structure.variables[t.key].values, perms), structure.k), t.axes
        )
        for t in structure.terms
    }
    shown = {key: view[..., 0] if view.shape[2] == 1 else view for key, view in shown.items()}
    names = [n for t in structure.terms for n in _names(structure, t, form, shown[t.key])]
    aligned = form.rebuild(structure.apply(perms), perms)
    return Alignment(aligned, perms, shown, names, count - len(rows))


def align(
    estimates: Any,
    to: Any = None,
    *,
    components: Any = None,
    sticks: Any = None,
    logits: Any = None,
    decimal: str | None = None,
    return_permutations: bool = False,
) -> Any:
    """A copy of `estimates` with the components of each in the order of the reference `to`.

    `estimates` is an array (R, K, ...), a mapping of such arrays, a table or CSV file with a row
    for each replicate and columns such as mean[1] or mean1, or one or more Mixtures, fitted
    scikit-learn mixtures or hmmlearn models. `to` is one of the same, a Mixture, or a mapping of
    some variables to values; with none, the estimates are aligned with each other.

    A mixture's information weighs the match. Otherwise each number is scaled by its own spread.
    `components`, `sticks` and `logits` are as in `relabel`.
    """
    found = alignment(estimates, to, components, sticks=sticks, logits=logits, decimal=decimal)
    return (found.estimates, found.permutations) if return_permutations else found.estimates
