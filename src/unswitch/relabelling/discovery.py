"""Find from the draws alone which axes are component axes, and which variables hold labels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from unswitch.core.errors import AmbiguousError, Array, listing
from unswitch.draws.containers import Draws
from unswitch.permutations.algebra import identity, invert
from unswitch.permutations.assignment import assign, common_order
from unswitch.relabelling.following import Follower, Options
from unswitch.relabelling.screening import Screen, doubt
from unswitch.relabelling.switching import Evidence
from unswitch.relabelling.terms import Structure, Term, is_location, require_finite
from unswitch.rules.ecr_rule import ecr_iterative_1
from unswitch.rules.gaussian import Gaussian
from unswitch.rules.loop import recentre, spread_rows

_PILOT_DRAWS = 1000


@dataclass
class Reading:
    """One account of the draws: its terms, what it cannot decide, and how much it tightens."""

    structure: Structure
    undecided: dict[str, Options] = field(default_factory=dict)
    gain: float = 0.0

    def extend(self, follower: Follower, *, labels: bool = True) -> None:
        """Test every variable that no term touches, stacks first."""
        structure, undecided = self.structure, {}
        for key in sorted(structure.unclaimed(), key=lambda key: key not in structure.stacks):
            if not structure.is_unclaimed(key):
                continue
            decision = follower.decide(key)
            options = [t for t in decision.readings if labels or t is None or t.kind != "labels"]
            if len(options) > 1:
                undecided[key] = options
            elif options and options[0] is not None:
                structure.terms.append(options[0])
                self.gain += decision.gain
        self.undecided = {key: v for key, v in undecided.items() if structure.is_unclaimed(key)}

    def refuse_undecided(self) -> None:
        """Raise for the first variable that could be read in more than one way."""
        known = {t.key: t.stated_axes for t in self.structure.terms if t.kind == "axes"}
        for key, options in self.undecided.items():
            remedies = []
            for term in filter(None, options):
                if term.kind == "axes":
                    remedies.append(f"components={known | {key: term.stated_axes}}")
                elif term.kind == "sticks":
                    remedies.append(f"sticks=[{key!r}]")
                elif term.kind != "shares":
                    remedies.append(f"{term.kind}={{{key!r}: {term.base}}}")
            only_labels = all(term.kind == "labels" for term in filter(None, options))
            otherwise = (
                " If it does not move, give "
                f"{'labels={}' if only_labels else f'components={known}'}."
            )
            raise AmbiguousError(
                f"The labels switch, but the draws cannot tell how {key!r} moves with them: it "
                f"looks the same either way. Give {' or '.join(remedies)}."
                + otherwise
                * (None in options)
            )


def _pilot(structure: Structure, rows: Array, caution: float) -> Array:
    """Permutations that leave the commonest labelling alone, and move only for a clear gain."""
    theta, k = structure.features(rows)[0], structure.k
    if theta.size == 0:
        term = next(t for t in structure.terms if t.kind == "labels")
        z = structure.variables[term.key].values[rows].reshape(len(rows), -1).astype(np.int64)
        perms = ecr_iterative_1(z - term.base, k=k).permutations
        return perms[:, invert(common_order(identity(len(rows), k), perms))]
    criterion = Gaussian(theta)
    found = recentre(criterion, starts=6)
    usual = common_order(identity(len(rows), k), found.permutations)
    costs = criterion.costs(criterion.load(slice(None)), found.centre)
    costs[:, np.arange(k), usual] -= caution
    return assign(costs)[:, invert(usual)]


class Discovery:
    """The search for structure in one set of draws."""

    def __init__(
        self, draws: Draws, structure: Structure, periods: dict[str, float], find_labels: bool
    ) -> None:
        self.draws, self.given = draws, structure
        self.periods, self.find_labels = periods, find_labels
        observed = draws.groups.get("observed_data")
        self.observed = (
            set() if observed is None else set(map(str, [*observed.dims, *observed.data_vars]))
        )
        structure.stack_numbered()

    def _rows(self, evidence: Evidence | None, k: int) -> Array:
        """Some draws of the chains that show the evidence, with those whose labels are rare."""
        chains = np.arange(self.draws.chains) if evidence is None else evidence.chains
        count = int(np.clip(2**26 // k**3, 200, _PILOT_DRAWS))
        kept = spread_rows(self.draws.draws, max(count // len(chains), 4))
        rows = (chains[:, None] * self.draws.draws + kept).ravel()
        return rows if evidence is None else np.union1d(rows, evidence.rare)

    def _follow(self, structure: Structure, evidence: Evidence | None) -> Reading:
        """Add every variable that follows the terms, the last of which showed `evidence`."""
        rows, reading = self._rows(evidence, structure.k), Reading(structure)
        caution = 10.0 if evidence is None or evidence.kind == "modes" else 1.0
        for attempt in range(2):  # once more, if the variables that joined can settle the others
            perms, known = _pilot(structure, rows, caution), len(structure.terms)
            if (perms == np.arange(structure.k)).all():
                break
            follower = Follower(structure, rows, perms, self.periods, self.observed)
            if evidence is not None and attempt == 0:  # the anchor may have more component axes
                anchor = structure.terms[-1]
                own = follower.decide(anchor.key)
                wider = (
                    t
                    for t in own.readings
                    if t and t.kind == "axes" and set(anchor.axes) <= set(t.axes)
                )
                structure.terms[-1], reading.gain = next(wider, anchor), own.gain
            reading.extend(follower, labels=self.find_labels)
            if not reading.undecided or len(structure.terms) == known:
                break
        return reading

    def complete(self, *, recorded: bool) -> list[str]:
        """Add what follows stated components. Returns the variables that the caller left out.

        `recorded` components come from a sampler's own record, which variables added later join.
        """
        structure = self.given
        others = [
            key for key in structure.unclaimed() if structure.variables[key].group != "sample_stats"
        ]
        if structure.k < 2 or not structure.terms or not others:
            return []
        reading = self._follow(replace(structure, terms=list(structure.terms)), None)
        if not recorded:
            reading.undecided = {
                key: options
                for key, options in reading.undecided.items()
                if all(t is None or t.kind == "labels" for t in options)
            }
        reading.refuse_undecided()
        found = [term for term in reading.structure.terms if term not in structure.terms]
        omitted = [
            t
            for t in found
            if not recorded
            and t.kind != "labels"
            and structure.variables[t.key].group == "posterior"
        ]
        structure.terms += [term for term in found if term not in omitted]
        return [term.key for term in omitted]

    def _best_reading(self, screen: Screen, found: dict[Term, Evidence]) -> Reading:
        """Follow each switching axis of each K's strongest variable; keep the simplest account."""
        ranked = sorted(found, key=lambda term: -found[term].strength)
        leaders = {screen.length(term): term.key for term in reversed(ranked)}
        readings = [
            self._follow(
                replace(self.given, terms=[*self.given.terms, term], k=screen.length(term)),
                found[term],
            )
            for term in ranked
            if term.key in leaders.values()
        ]

        def faults(reading: Reading) -> tuple[int, int]:
            """The switching variables that it leaves unexplained, and those it must rewrite."""
            unexplained = {term.key for term in found if reading.structure.is_unclaimed(term.key)}
            rewritten = [t for t in reading.structure.terms if t.kind not in ("axes", "labels")]
            return len(unexplained), len(rewritten)

        best = min(readings, key=lambda reading: (faults(reading), -reading.gain))
        ours = {term.key: term for term in best.structure.terms}
        for rival in readings:
            theirs = {term.key: term for term in rival.structure.terms}
            disputed = sorted(
                key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]
            )
            close = faults(rival) == faults(best) and rival.gain > 0.97 * best.gain
            if disputed and close and not theirs.keys() < ours.keys():
                key = disputed[0]
                choices = (
                    f"components={{{key!r}: {terms[key].stated_axes}, ...}}"
                    for terms in (ours, theirs)
                )
                raise AmbiguousError(
                    f"The draws of {key!r} fit switching along more than one of its axes. Give "
                    f"{' or '.join(choices)}."
                )
        return best

    def _require_finite(self, keys: list[str]) -> None:
        for key in keys:
            require_finite(key, self.given.variables[key].values, self.draws.draws)

    def discover(self) -> Structure:
        """The structure that the draws show. It has no terms if nothing switches."""
        screen = Screen(self.given, self.draws.chains, self.periods)
        found = screen.switching()
        shapes = {key: variable.values.shape[1:] for key, variable in self.draws.posterior.items()}
        if not found:
            # A short axis could not be examined if its draws are not finite. Pointwise logs are no
            # components.
            self._require_finite(
                [
                    key
                    for key, shape in shapes.items()
                    if min(shape, default=99) <= 32 and not key.startswith("log_")
                ]
            )
            if self.given.terms and self.given.k > 1:
                self._follow(self.given, None).refuse_undecided()
            return self.given

        best = self._best_reading(screen, found)
        structure = best.structure
        best.refuse_undecided()
        steering = [term.key for term in structure.steering()]
        if others := sorted({term.key for term in found if structure.is_unclaimed(term.key)}):
            raise AmbiguousError(
                f"{listing(others)} and {listing(steering)} switch labels apart from each other, "
                "as two mixtures would. Relabel one set at a time, with components=."
            )
        signs = [
            structure.weights(),
            *map(is_location, steering),
            *(t.kind == "labels" for t in structure.terms),
        ]
        if all(evidence.partial for evidence in found.values()) and not any(signs):
            raise doubt(
                structure.terms[0],
                "trade places only in part, as the coefficients of collinear predictors also do",
            )
        self._require_finite(
            steering
            + [
                key
                for key, shape in shapes.items()
                if structure.k in shape and structure.is_unclaimed(key)
            ]
        )
        return structure
