"""Run every rule that applies, and show where they agree."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unswitch import rules
from unswitch.core import threads
from unswitch.core.errors import Array, InputError, LimitError, listing, unknown
from unswitch.core.result import Result
from unswitch.permutations.assignment import assign, common_order
from unswitch.relabelling import methods
from unswitch.relabelling.inputs import Inputs, MissingInputError
from unswitch.relabelling.pipeline import finish, prepare, relabel, stable_order
from unswitch.relabelling.result import Relabelled
from unswitch.rules import allocations
from unswitch.rules.classification import add_relabelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Each rule's result, in one common order of components."""

    results: dict[str, Relabelled]
    clusterings: pd.DataFrame  # each observation's cluster under each rule, if that can be had
    skipped: dict[str, str]
    truth: Array | None  # the true allocations

    def agreement(self) -> pd.DataFrame:
        """For each pair of rules, the share of draws that they label alike."""
        perms = [result.permutations for result in self.results.values()]
        shares = [[np.mean((a == b).all(axis=2)) for b in perms] for a in perms]
        return pd.DataFrame(shares, pd.Index(self.results, name="method"), list(self.results))

    def summary(self) -> pd.DataFrame:
        """Each rule's verdict, and its agreement with the first rule and with the truth."""
        table = pd.DataFrame(
            {"verdict": {name: r.verdict for name, r in self.results.items()}}
        ).rename_axis("method")
        table["same_labels"] = self.agreement().iloc[0]
        if len(self.clusterings):
            table["same_clusters"] = self.clusterings.eq(self.clusterings.iloc[:, 0], axis=0).mean()
            if self.truth is not None:
                table["true_clusters"] = self.clusterings.eq(self.truth, axis=0).mean()
        return table

    def statements(self) -> list[str]:
        first, *rest = (result.permutations for result in self.results.values())
        share = np.mean(np.all([(other == first).all(axis=2) for other in [first, *rest]], axis=0))
        lines = [f"{len(self.results)} rules give the same labels to {share:.1%} of the draws."]
        reasons: dict[str, list[str]] = {}
        for name, reason in self.skipped.items():
            reasons.setdefault(reason, []).append(name)
        return lines + [
            f"Not run: {listing(names, 20)}. Each {reason}" for reason, names in reasons.items()
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "agreement": self.agreement().to_dict(),
            "clusterings": self.clusterings.to_dict("list"),
        }

    def plot(self) -> Figure:
        """The agreement of every pair of rules."""
        from unswitch.plots.relabelled import agreement

        return agreement(self.agreement().to_numpy(), list(self.results))


def _memberships(inputs: Inputs, perms: Array) -> Array | None:
    """(K, n): each observation's votes, from its allocations or else its probabilities."""
    try:
        return allocations.votes(inputs.z, perms)
    except MissingInputError:
        pass
    try:
        p = inputs.p
    except MissingInputError:
        return None
    spans = threads.spans(len(perms), 2**20 // (p.shape[1] * p.shape[2]))
    return np.asarray(sum(add_relabelled(p.block(span), perms[span]) for span in spans))


def _true_order(inputs: Inputs, perms: Array, truth: Any) -> tuple[Array, Array | None]:
    """The order of the slots that fits true values or true allocations, and those allocations."""
    k = perms.shape[1]
    if isinstance(truth, Mapping):
        theta, reference = methods.reference_features(inputs, truth)
        return common_order(perms, rules.pivot(theta, reference).permutations), None
    votes, known = _memberships(inputs, perms), np.asarray(truth)
    if votes is None or known.shape != votes.shape[1:] or not np.isin(known, np.arange(k)).all():
        raise InputError(
            "truth must map variables to true values, or give each observation's label from 0 to "
            f"{k - 1}; labels need draws with allocations or classification probabilities."
        )
    return assign(-((known == np.arange(k)[:, None]) @ votes.T.astype(float))[None])[0], known


@threads.reproducible
def compare_rules(
    draws: Any,
    components: Any = None,
    labels: Any = None,
    *,
    only: str | Sequence[str] | None = None,
    truth: Any = None,
    **options: Any,
) -> Comparison:
    """Run every rule whose inputs are there, or `only` some. The other arguments are `relabel`'s.

    `truth` puts the components in its order: a mapping of variables to true values, or the true
    0-based allocations.
    """
    for name in options.keys() - (
        accepted := inspect.signature(relabel).parameters.keys() - {"method"}
    ):
        raise unknown("argument", name, sorted(accepted))
    only = [only] if isinstance(only, str) else only
    prepared = prepare(draws, components, labels, **options)
    inputs = prepared.inputs
    if not inputs.structure.terms or inputs.structure.k < 2:
        raise InputError(
            "No label switching was found, so there is nothing to compare. Give components= to "
            "run the rules anyway."
        )
    outcomes, skipped = {}, {}
    for name in [methods.method_name(name, {}) for name in only or methods.METHODS]:
        try:
            outcomes[name] = methods.METHODS[name](inputs)
        except (MissingInputError, LimitError) as error:
            skipped[name] = (
                str(error) if isinstance(error, MissingInputError) else f"is past a limit. {error}"
            )
    if not outcomes:
        raise InputError(f"None of those rules can run. The first {next(iter(skipped.values()))}")

    first, known = next(iter(outcomes.values())).labelling.permutations, None
    if truth is None:
        first = first[:, stable_order(inputs, first)[0]]
    else:
        slots, known = _true_order(inputs, first, truth)
        first = first[:, slots]
    results, clusterings = {}, {}
    for name, outcome in outcomes.items():
        slots = common_order(outcome.labelling.permutations, first)
        if (votes := _memberships(inputs, outcome.labelling.permutations[:, slots])) is not None:
            clusterings[name] = votes.argmax(axis=0)
        results[name] = finish(prepared, name, outcome, slots)
    return Comparison(results, pd.DataFrame(clusterings), skipped, known)
