"""Find from the draws alone which axes are component axes, and which variables hold labels."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from unswitch.core.errors import AmbiguousError, Array, listing
from unswitch.draws.containers import Draws
from unswitch.permutations.algebra import identity, invert
from unswitch.permutations.assignment import MAX_COMPONENTS, assign, common_order
from unswitch.relabelling.following import Follower, is_whole
from unswitch.relabelling.switching import Axis, Evidence
from unswitch.relabelling.terms import (
    Structure,
    Term,
    component_view,
    numbered,
    on_circle,
    require_finite,
    sums_to_one,
)
from unswitch.rules.equivalence import ecr_iterative_1
from unswitch.rules.gaussian import Gaussian
from unswitch.rules.loop import recentre, spread_rows

_PILOT_DRAWS = 1000
_RIVALS_UP_TO = 32  # longer axes are not examined once a shorter one shows switching


@dataclass
class Reading:
    """One account of the draws: terms, the variables it cannot decide, and how much it tightens."""

    structure: Structure
    undecided: dict[str, list[Term | None]] = field(default_factory=dict)
    gain: float = 0.0


class Discovery:
    """The search for structure in one set of draws."""

    def __init__(
        self, draws: Draws, structure: Structure, periods: dict[str, float], find_labels: bool
    ) -> None:
        self.draws, self.given, self.periods, self.find_labels = (
            draws,
            structure,
            periods,
            find_labels,
        )
        observed = draws.groups.get("observed_data")
        self.data_dims = set() if observed is None else set(map(str, observed.dims))
        self.axes: dict[Term, Axis] = {}
        for pattern, members in numbered(draws.variables).items():
            if pattern not in structure.stacks and len(members) <= MAX_COMPONENTS:
                structure.stack(pattern, members)

    def _length(self, term: Term) -> int:
        return int(self.given.variables[term.key].values.shape[term.axes[0] + 1])

    def _candidates(self) -> list[Term]:
        """Each axis of each continuous variable, and the diagonal of each pair of equal axes."""
        found = []
        for key in self.given.unclaimed():
            variable = self.given.variables[key]
            shape = variable.values.shape[1:]
            axes = [a for a, length in enumerate(shape) if 1 < length <= MAX_COMPONENTS]
            if (
                variable.group != "posterior"
                or not axes
                or not np.isfinite([variable.values.min(), variable.values.max()]).all()
            ):
                continue
            if not is_whole(variable.values):
                pairs = [(a, b) for a, b in itertools.combinations(axes, 2) if shape[a] == shape[b]]
                found += [
                    Term(key, "axes", s, period=self.periods.get(key)) for s in [*zip(axes), *pairs]
                ]
        return sorted(found, key=lambda term: (self._length(term), term.key))

    def _axis(self, term: Term) -> Axis:
        if term not in self.axes:
            view = component_view(self.given.variables[term.key].values, term.axes)
            self.axes[term] = Axis(
                view if term.period is None else on_circle(view, term.period), self.draws.chains
            )
        return self.axes[term]

    def _evidence(self, candidates: list[Term]) -> dict[Term, Evidence]:
        """The candidates that switch."""
        found: dict[Term, Evidence] = {}
        for test in (Axis.modes, Axis.overlap):
            for term in candidates:
                if found and self._length(term) > max(_RIVALS_UP_TO, *map(self._length, found)):
                    break
                if evidence := test(self._axis(term)):
                    found[term] = evidence
            if found:
                break
        return {term: e for term, e in found.items() if self._stands(term, found, candidates)}

    def _stands(self, term: Term, found: dict[Term, Evidence], candidates: list[Term]) -> bool:
        """Whether weak evidence survives a look at the other variables. Raises if
        they cannot say.
        """
        pairs, values = found[term].pairs, self.given.variables[term.key].values
        simplex = sums_to_one(values, term.axes[0])
        if pairs is None or (found[term].kind == "free" and not simplex):
            return True
        others = [t for t in candidates if t.key != term.key and self._length(t) == len(pairs)]
        # Weights and a parameter back each other. Two parameters may just be functions of each
        # other.
        partners = [
            t
            for t in others
            if t in found and simplex != sums_to_one(self.given.variables[t.key].values, t.axes[0])
        ]
        backed = any((p := found[t].pairs) is None or (p & pairs).any() for t in partners)
        everyone = bool(pairs.any(axis=0).all())
        told_apart = any(not self._axis(t).alike[pairs].all() for t in others)
        if backed and not told_apart:
            return not simplex or all(t.key == term.key or t not in found for t in others)
        if (told_apart and not backed) or not (everyone or backed or others):
            return False
        if any(e.pairs is None or e.kind == "free" for t, e in found.items() if t != term):
            return False
        raise AmbiguousError(
            f"The entries of {term.key!r} along axis {term.axes[0]} have one distribution and "
            "depend on each other, as components that overlap and switch freely do, but the "
            f"draws cannot prove it. Give components={{{term.key!r}: {term.axes[0]}, ...}} with "
            f"every variable of the mixture, or components={{}} if there is none."
        )

    def _rows(self, evidence: Evidence | None) -> Array:
        chains = np.arange(self.draws.chains) if evidence is None else evidence.chains
        kept = spread_rows(self.draws.draws, max(_PILOT_DRAWS // len(chains), 4))
        rows = (chains[:, None] * self.draws.draws + kept).ravel()
        return rows if evidence is None else np.union1d(rows, evidence.rare)

    def _pilot(self, structure: Structure, rows: Array, caution: float) -> Array:
        """Permutations that leave the commonest labelling alone, and move a component only for a
        clear gain.
        """
        theta, k = structure.features(rows)[0], structure.k
        if theta.size == 0:
            term = next(t for t in structure.terms if t.kind == "labels")
            z = structure.variables[term.key].values[rows].reshape(len(rows), -1).astype(np.int64)
            perms = ecr_iterative_1(z - term.base, k=k).permutations
        else:
            criterion = Gaussian(theta)
            found = recentre(criterion, starts=6)
            perms = found.permutations
        usual = common_order(identity(len(rows), k), perms)
        if theta.size:
            costs = criterion.costs(criterion.load(slice(None)), found.centre)
            costs[:, np.arange(k), usual] -= caution
            perms = assign(costs)
        return perms[:, invert(usual)]

    def _follow(self, structure: Structure, evidence: Evidence | None) -> Reading:
        """Add every variable that follows the structure's terms."""
        rows = self._rows(evidence)
        rows = rows[spread_rows(len(rows), max(2**26 // structure.k**3, 200))]
        reading, anchors = Reading(structure), list(structure.terms)
        for _ in range(2):  # once more, if the variables that joined can settle the others
            perms = self._pilot(
                structure, rows, 10.0 if evidence is None or evidence.kind == "modes" else 1.0
            )
            if np.array_equal(perms, identity(*perms.shape)):
                break
            follower = Follower(structure, rows, perms, self.periods, self.data_dims)
            known, reading.undecided = len(structure.terms), {}
            if evidence is not None and structure.terms == anchors:  # the anchor may have more axes
                own = follower.decide(anchors[-1].key)
                fitting = [
                    t
                    for t in own.readings
                    if t is not None and set(anchors[-1].axes) <= set(t.axes)
                ]
                structure.terms[-1], reading.gain = (fitting or anchors[-1:])[0], own.gain
            for key in sorted(structure.unclaimed(), key=lambda key: key not in structure.stacks):
                if key not in structure.unclaimed():
                    continue
                decision = follower.decide(key)
                options = [
                    t
                    for t in decision.readings
                    if self.find_labels or t is None or t.kind != "labels"
                ]
                if len(options) > 1:
                    reading.undecided[key] = options
                elif options and options[0] is not None:
                    structure.terms.append(options[0])
                    reading.gain += decision.gain
            if not reading.undecided or len(structure.terms) == known:
                break
        reading.undecided = {
            key: v for key, v in reading.undecided.items() if key in structure.unclaimed()
        }
        return reading

    def _refuse_undecided(self, reading: Reading) -> None:
        for key, options in reading.undecided.items():
            term = next(t for t in options if t is not None)
            known = {
                t.key: t.axes if len(t.axes) > 1 else t.axes[0]
                for t in reading.structure.terms
                if t.kind == "axes"
            }
            if term.kind == "axes":
                remedy = (
                    f"components={known | {key: term.axes if len(term.axes) > 1 else term.axes[0]}}"
                )
            else:
                own = f"[{key!r}]" if term.kind == "sticks" else f"{{{key!r}: {term.base}}}"
                remedy = f"{term.kind}={own}"
            otherwise = "labels={}" if term.kind == "labels" else f"components={known}"
            raise AmbiguousError(
                f"The labels switch, but the draws cannot tell whether {key!r} moves with them: "
                f"it looks the same either way. If it does, give {remedy}. If not, give "
                f"{otherwise}."
            )

    def complete(self) -> tuple[Structure, list[str]]:
        """For stated components: add the label variables, and name others that move with them."""
        structure = self.given
        if (
            structure.k < 2
            or not structure.terms
            or not any(
                structure.variables[key].group != "sample_stats" for key in structure.unclaimed()
            )
        ):
            return structure, []
        reading = self._follow(replace(structure, terms=list(structure.terms)), None)
        reading.undecided = {
            key: v
            for key, v in reading.undecided.items()
            if all(t is None or t.kind == "labels" for t in v)
        }
        self._refuse_undecided(reading)
        found = [term for term in reading.structure.terms if term not in structure.terms]
        omitted = [
            t
            for t in found
            if t.kind != "labels" and structure.variables[t.key].group == "posterior"
        ]
        structure.terms += [term for term in found if term not in omitted]
        return structure, [term.key for term in omitted]

    def discover(self) -> Structure:
        """The structure that the draws show. It has no terms if nothing switches."""
        given, candidates = self.given, self._candidates()
        found = self._evidence(candidates)
        if not found:
            for key, variable in self.draws.posterior.items():
                if variable.values.ndim > 1:
                    require_finite(key, variable.values, self.draws.draws)
            if not given.terms:
                return given
            reading = self._follow(given, None)
            self._refuse_undecided(reading)
            return given

        ranked = sorted(found, key=lambda term: -found[term].strength)
        leaders = {self._length(term): term.key for term in reversed(ranked)}
        readings = [
            self._follow(
                replace(given, terms=[*given.terms, term], k=self._length(term)), found[term]
            )
            for term in ranked
            if term.key in leaders.values()
        ]
        best = max(readings, key=lambda reading: reading.gain)
        structure = best.structure
        for rival in readings:
            ours, theirs = ({t.key: t for t in r.structure.terms} for r in (best, rival))
            disputed = [key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]]
            if disputed and rival.gain > 0.97 * best.gain and not theirs.keys() < ours.keys():
                raise AmbiguousError(
                    f"The draws of {disputed[0]!r} fit switching along more than one of its axes. "
                    f"Say which, as in components={{{disputed[0]!r}: 0, ...}}."
                )
        self._refuse_undecided(best)
        if others := sorted({term.key for term in found} & set(structure.unclaimed())):
            raise AmbiguousError(
                f"{listing(others)} and {listing(t.key for t in structure.steering())} switch "
                "labels apart from each other, as two mixtures would. Relabel one set at a time, "
                "with components=."
            )
        for key in [term.key for term in structure.steering()] + [
            key
            for key in structure.unclaimed()
            if key in self.draws.posterior
            and structure.k in structure.variables[key].values.shape[1:]
        ]:
            require_finite(key, structure.variables[key].values, self.draws.draws)
        return structure
