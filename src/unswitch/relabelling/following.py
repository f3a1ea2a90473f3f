"""Which variables follow a known set of permutations, and in what way.

A variable that follows is tighter once permuted, and one that does not is looser. The
permutations come from other variables, so this has none of sorting's false gain.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.containers import Variable
from unswitch.permutations.algebra import permute
from unswitch.relabelling.dependence import (
    ENTRIES,
    Moves,
    correlation_energy,
    ranks,
    standardised,
    tightness,
)
from unswitch.relabelling.terms import Structure, Term, is_default, is_whole, on_circle, sums_to_one
from unswitch.rules.loop import spread_rows

_BYSTANDERS = ("sample_stats", "log_likelihood", "log_prior")  # follow by a dimension's name only
_SETTLED = (
    0.5  # the shift with the permutations, in standard deviations, that a right reading leaves
)

Options = list[Term | None]  # None stands for not following
Trials = dict[Term, tuple[Array, Array]]  # each reading's ranks, before and after permuting


@dataclass(frozen=True)
class Decision:
    """The readings of a variable that fit best: one if it is decided."""

    readings: Options
    gain: float = 0.0


def _plain_axes(variable: Variable, k: int) -> list[int]:
    return [axis for axis, length in enumerate(variable.values.shape[1:]) if length == k][:4]


def _re_expressions(key: str, variable: Variable, k: int) -> list[Term]:
    values, terms = variable.values, []
    # With two components any array may be one class's logits or shares, along a new last axis.
    short = [a for a, length in enumerate(values.shape[1:]) if length == k - 1 > 1]
    in_unit_range = values.min() >= 0 and values.max() <= 1
    for axis in [values.ndim - 1] if k == 2 else short:
        terms += [Term(key, "logits", (axis,), base) for base in ([0] if k == 2 else [0, k - 1])]
        if in_unit_range:
            terms.append(Term(key, "sticks", (axis,)))
        if in_unit_range and k > 2 and values.sum(axis=axis + 1).max() <= 1 + 1e-6:
            terms.append(Term(key, "shares", (axis,)))
    for axis in _plain_axes(variable, k):
        zero = np.flatnonzero(~np.moveaxis(values[:8], axis + 1, 0).reshape(k, -1).any(axis=1))
        if len(zero) == 1 and not values.take(zero[0], axis + 1).any():
            terms.append(Term(key, "logits", (axis,), int(zero[0])))
    return terms


def readings(key: str, variable: Variable, k: int, period: float | None) -> list[Term]:
    """Every way in which a variable could follow K labels."""
    values, axes = variable.values, _plain_axes(variable, k)
    subsets = [s for size in range(len(axes)) for s in itertools.combinations(axes, size + 1)]
    terms = [Term(key, "axes", subset, period=period) for subset in subsets]
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all() or period is not None:
        return terms
    if is_whole(values):
        highest = 1 if values.dtype.kind == "b" else math.inf
        bases = [base for base in (0, 1) if base <= low and high < base + k <= highest + 1]
        return terms + [Term(key, "labels", (0,), base) for base in bases]
    return terms + _re_expressions(key, variable, k)


class Follower:
    """Tests variables against the permutations `perms` of the draws `rows`.

    `observed` are the names of the observed variables and of their dimensions.
    """

    def __init__(
        self,
        structure: Structure,
        rows: Array,
        perms: Array,
        periods: dict[str, float],
        observed: set[str],
    ) -> None:
        self.structure, self.rows, self.perms = structure, rows, perms
        self.periods, self.observed = periods, observed
        self.moved = float(np.mean((perms != np.arange(structure.k)).any(axis=1)))

    def _threshold(self, entries: int) -> float:
        """About four standard deviations of a gain that is due to chance."""
        return 10 + 8 * math.sqrt(entries * min(1.0, 4 * self.moved))

    def _dims(self, *, of_components: bool) -> set[str]:
        """The dimensions of the known terms that are, or are not, component axes."""
        pairs = [
            (t, self.structure.variables[t.key]) for t in self.structure.terms if t.kind == "axes"
        ]
        return {
            dim
            for t, v in pairs
            for axis, dim in enumerate(v.dims)
            if (axis in t.axes) == of_components
        }

    def _hinted(self, variable: Variable, tied: Options) -> Options:
        """Narrow tied readings by the names of dimensions, then by sums of one."""
        ours = self._dims(of_components=True)
        theirs = self._dims(of_components=False) | self.observed

        def narrowed(axis: int, wanted: bool) -> Options:
            return [
                t for t in tied if (t is not None and t.kind == "axes" and axis in t.axes) == wanted
            ] or tied

        for axis, dim in enumerate(variable.dims):
            if dim in ours | theirs and not is_default(dim, variable):
                tied = narrowed(axis, dim in ours)
        # A sum of one says that something follows, and not on which of several axes.
        for axis in range(len(variable.dims)):
            if None in tied and sums_to_one(variable.values, axis):
                tied = narrowed(axis, True)
        return tied

    def _trials(self, key: str, terms: list[Term], values: Array, perms: Array) -> Trials:
        k, axes = self.structure.k, _plain_axes(self.structure.variables[key], self.structure.k)
        if key in self.periods:
            values = on_circle(values[..., None], self.periods[key])
        plain = ranks(values, axes, k) if axes else values
        trials = {}
        for term in terms:
            if term.kind == "axes":
                trials[term] = plain, permute(plain, perms, tuple(axes.index(a) for a in term.axes))
                continue
            if term.kind == "labels" or term.axes[0] == values.ndim - 1:  # entry by entry
                few = values.reshape(len(values), -1)[
                    :, spread_rows(values[0].size, ENTRIES // (4 * k) + 1)
                ]
                flat = Term(key, term.kind, (0 if term.kind == "labels" else 1,), term.base)
                before = ranks(flat.expand(few, k), list(flat.axes), k)
            else:
                before = ranks(term.expand(values, k), list(term.axes), k)
            trials[term] = before, permute(before, perms)
        return {term: pair for term, pair in trials.items() if not np.array_equal(*pair)}

    def _plausible(self, trials: Trials, perms: Array) -> Trials:
        """A rewrite must remove a trace of the permutations that permuting axes would leave."""
        if all(term.kind == "axes" for term in trials):
            return trials
        moves, kept = Moves(perms), {}
        settled = {term: moves.shift(after) < _SETTLED for term, (_, after) in trials.items()}
        affected = {term: moves.shift(before) > 0 for term, (before, _) in trials.items()}
        by_axes = any(settled[t] and affected[t] for t in trials if t.kind == "axes")
        otherwise = any(settled[t] and affected[t] for t in trials if t.kind != "axes")
        # Equal weights show no trace either way, so they stay in question until weights are found.
        open_question = self.structure.weights() is None and self.moved > 0.05
        for term, pair in trials.items():
            if term.kind == "axes":
                plausible = by_axes or not otherwise
            elif term.kind == "labels":
                plausible = not by_axes
            else:
                is_vector = pair[0][0].size == self.structure.k
                plausible = (
                    not by_axes
                    and settled[term]
                    and (affected[term] or (open_question and is_vector))
                )
            if plausible:
                kept[term] = pair
        return kept

    def _by_dependence(
        self, trials: Trials, tied: Options, rows: Array, perms: Array, time: float
    ) -> Options:
        """Narrow tied readings by their correlation with the variables known to follow."""
        features = permute(self.structure.features(rows)[0], perms).reshape(len(rows), -1)
        centred = ranks(features[:, spread_rows(features.shape[1], 64)], [], 1) - 0.5
        known = standardised(np.hstack([centred, np.abs(centred)]))
        links: dict[Term | None, float] = {None: 0.0}
        for term in filter(None, tied):
            before, after = (correlation_energy(ranked, known) for ranked in trials[term])
            links[term] = after - before
        size = min(max(trials[t][0][0].size for t in tied if t), 256) * known.shape[1]
        best = max(links[term] for term in tied)
        return [term for term in tied if best - links[term] < time * self._threshold(size)]

    def decide(self, key: str) -> Decision:
        """How the variable `key` follows."""
        variable = self.structure.variables[key]
        if variable.group in _BYSTANDERS:
            dims = self._dims(of_components=True)
            axes = tuple(axis for axis, dim in enumerate(variable.dims) if dim in dims)
            return Decision([Term(key, "axes", axes) if axes else None])
        terms = readings(key, variable, self.structure.k, self.periods.get(key))
        if not terms or (variable.group != "posterior" and variable.name in self.observed):
            return Decision([None])
        values, keep = variable.finite_at(self.rows)
        if len(values) < 4:
            return Decision(self._hinted(variable, [None, *terms]))
        perms = self.perms[keep]
        trials = self._trials(key, terms, values, perms)
        if not trials:  # permuting changes nothing, as for equal entries
            return Decision(self._hinted(variable, [None, *terms])[:1])
        trials = self._plausible(trials, perms)

        gains: dict[Term | None, float] = {None: 0.0}
        times = {}
        for term, pair in trials.items():
            (before, time_before), (after, time_after) = map(tightness, pair)
            gains[term] = after - before
            times[term] = time_after if after > before else time_before
        best = max(gains, key=lambda term: gains[term])

        def tied_with_best(term: Term | None) -> bool:
            involved = [t for t in (term, best) if t is not None]
            if not involved:
                return True
            chance = times[involved[-1]] * self._threshold(trials[involved[0]][0][0].size)
            return gains[best] - gains[term] < chance

        tied = [term for term in gains if tied_with_best(term)]
        if len(tied) > 1:
            tied = self._hinted(variable, tied)
        if len(tied) > 1 and self.structure.steering():
            tied = self._by_dependence(trials, tied, self.rows[keep], perms, max(times.values()))
        return Decision(tied, gains[tied[0]] if len(tied) == 1 else 0.0)
