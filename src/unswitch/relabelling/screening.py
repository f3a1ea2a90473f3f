"""Which axes of which variables show switching on their own."""

from __future__ import annotations

import itertools

import numpy as np

from unswitch.core.errors import AmbiguousError
from unswitch.permutations.assignment import MAX_COMPONENTS
from unswitch.relabelling.switching import Axis, Evidence
from unswitch.relabelling.terms import (
    Structure,
    Term,
    component_view,
    is_whole,
    on_circle,
    sums_to_one,
)

_RIVALS_UP_TO = 32  # longer axes are not examined once a shorter one shows switching


class Screen:
    """The candidates are each axis of a continuous variable, and each diagonal of equal axes."""

    def __init__(self, structure: Structure, chains: int, periods: dict[str, float]) -> None:
        self.variables, self.chains = structure.variables, chains
        self.axes: dict[Term, Axis] = {}
        self.candidates: list[Term] = []
        for key in structure.unclaimed():
            values = self.variables[key].values
            axes = [a for a, length in enumerate(values.shape[1:]) if 1 < length <= MAX_COMPONENTS]
            if self.variables[key].group != "posterior" or not axes:
                continue
            if np.isfinite([values.min(), values.max()]).all() and not is_whole(values):
                pairs = [
                    (a, b)
                    for a, b in itertools.combinations(axes, 2)
                    if values.shape[a + 1] == values.shape[b + 1]
                ]
                self.candidates += [
                    Term(key, "axes", own, period=periods.get(key)) for own in [*zip(axes), *pairs]
                ]
        self.candidates.sort(key=lambda term: (self.length(term), term.key))

    def length(self, term: Term) -> int:
        return int(self.variables[term.key].values.shape[term.axes[0] + 1])

    def _axis(self, term: Term) -> Axis:
        if term not in self.axes:
            view = component_view(self.variables[term.key].values, term.axes)
            self.axes[term] = Axis(
                view if term.period is None else on_circle(view, term.period), self.chains
            )
        return self.axes[term]

    def _is_simplex(self, term: Term) -> bool:
        return sums_to_one(self.variables[term.key].values, term.axes[0])

    def switching(self) -> dict[Term, Evidence]:
        """The candidates that switch."""
        found: dict[Term, Evidence] = {}
        for test in (Axis.modes, Axis.overlap):
            for term in self.candidates:
                if found and self.length(term) > max(_RIVALS_UP_TO, *map(self.length, found)):
                    break
                if evidence := test(self._axis(term)):
                    found[term] = evidence
            if found:
                break
        return {term: evidence for term, evidence in found.items() if self._stands(term, found)}

    def _stands(self, term: Term, found: dict[Term, Evidence]) -> bool:
        """Whether weak evidence survives the other variables. Raises if they cannot say."""
        pairs, simplex = found[term].pairs, self._is_simplex(term)
        if pairs is None or (found[term].kind == "free" and not simplex):
            return True
        others = [t for t in self.candidates if t.key != term.key and self.length(t) == len(pairs)]
        # Weights and a parameter back each other. Two parameters may just be functions of each
        # other.
        partners = [found[t].pairs for t in others if t in found and self._is_simplex(t) != simplex]
        backed = any(theirs is None or (theirs & pairs).any() for theirs in partners)
        told_apart = any(not self._axis(t).alike[pairs].all() for t in others)
        if backed and not told_apart:
            return not simplex
        alone_and_partial = not others and not pairs.any(axis=0).all()
        stronger = any(e.pairs is None or e.kind == "free" for t, e in found.items() if t != term)
        if (told_apart and not backed) or alone_and_partial or stronger:
            return False
        raise doubt(
            term,
            "have one distribution and depend on each other, as components that overlap and "
            "switch freely do",
        )


def doubt(term: Term, finding: str) -> AmbiguousError:
    """The error for a variable that may or may not belong to a mixture."""
    return AmbiguousError(
        f"The entries of {term.key!r} along axis {term.axes[0]} {finding}, but the draws cannot "
        f"prove that it is a mixture. Give components={{{term.key!r}: {term.axes[0]}, ...}} with "
        f"every variable of the mixture, or components={{}} if there is none."
    )
