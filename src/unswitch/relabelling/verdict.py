"""The result of `relabel` in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unswitch.core.errors import listing
from unswitch.draws.convergence import SHORT

if TYPE_CHECKING:
    from unswitch.relabelling.result import Relabelled


def _agreement(result: Relabelled, subject: str) -> list[str]:
    if result.changed:
        lines = [f"resolved: {subject} agree after relabelling."]
    else:
        lines = [f"unswitched: {subject} agree already, and the draws are unchanged."]
    if max(result.diagnosis.rhats.values(), default=1) > SHORT:
        lines.append(
            f"R-hat is above {SHORT} in places, so longer chains would give more precise estimates."
        )
    return lines


def _disagreement(result: Relabelled, subject: str) -> list[str]:
    diagnosis, names = result.diagnosis, result.source.chain_names
    strays, rest = diagnosis.chains, len(names) - len(diagnosis.chains)
    if not strays or len(names) == 1:
        strays, who = [], f"{subject} disagree"
    elif rest:
        verb = "disagree" if len(strays) > 1 else "disagrees"
        who = f"{listing(names[c] for c in strays)} {verb} with the other {rest}"
    else:
        who = f"{listing(names)} all disagree"
    when = "after relabelling" if result.changed else "and no label switching was found"
    lines = [f"unresolved: {who} on {listing(diagnosis.variables)}, {when}."]
    if strays and (means := diagnosis.log_densities):
        theirs = listing(f"{means[c]:.1f} in {names[c]}" for c in strays)
        others = f", against {np.delete(means, strays).mean():.1f} in the others" if rest else ""
        lines.append(f"The mean log density is {theirs}{others}.")
    if set(diagnosis.variables) <= set(result.still_switching):
        return lines
    advice = (
        "Labels do not explain this. A chain with a much lower log density is in a minor mode: "
        "start it elsewhere. Otherwise run longer."
    )
    if not result.structure.terms:
        advice += " If this is a mixture, give its components to relabel it anyway."
    return [*lines, advice]


def statements(result: Relabelled) -> list[str]:
    """The verdict, what to do about it, and what was decided."""
    structure, diagnosis = result.structure, result.diagnosis
    subject = "the two halves of the one chain" if result.source.chains == 1 else "the chains"
    switching = listing(result.still_switching)
    if diagnosis.variables:
        lines = _disagreement(result, subject)
    elif switching:
        lines = [f"unresolved: after relabelling, labels still switch in {switching}."]
    else:
        lines = _agreement(result, subject)
    if switching:
        lines.append(
            f"Do not summarise {switching}, which still moves with the labels. Add it to the "
            "components, or compute it again from the relabelled variables, or relabel each of "
            "its parts on its own."
        )
    if structure.terms:
        ordered = dict.fromkeys([*structure.steering(), *structure.terms])
        terms = listing((term.describe(structure.variables[term.key]) for term in ordered), 12)
        how = "Given" if structure.stated else "Found"
        lines.append(f"{how} {structure.k} components in {terms}. Method: {result.method}.")
    if result.confusable:
        names = structure.component_names()
        pairs = listing(f"{names[a]} and {names[b]}" for a, b in result.confusable)
        lines.append(
            f"These components cannot be told apart: {pairs}. Their separate summaries are too "
            "narrow and too far apart; the data may support fewer components."
        )
    if result.model is not None:
        from unswitch.mixtures.family import prior_statement

        lines.append(prior_statement(result.model.prior.describe()))
    if diagnosis.skipped:
        lines.append(f"Not judged, for NaN or infinite draws: {listing(diagnosis.skipped)}.")
    return lines + result.notes
