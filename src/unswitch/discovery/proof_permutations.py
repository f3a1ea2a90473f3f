"""The search for permutations, which starts from each action that could be part of one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from unswitch.discovery import proof_blocks
from unswitch.discovery.proof_options import Form, Place, places
from unswitch.discovery.proof_search import (
    Descent,
    Found,
    Space,
    by_site,
    descend,
    overlap,
    parts,
    permutations,
)
from unswitch.discovery.proof_trials import Trials
from unswitch.draws.containers import Variable
from unswitch.symmetries.actions import Action, Along, Labels
from unswitch.symmetries.codes import Shares
from unswitch.symmetries.names import marks_of, stacks
from unswitch.symmetries.sites import Site


def forms_of(variables: Mapping[str, Variable]) -> list[Form]:
    """Each variable, and each stack that names propose, with and without its first or last."""
    sites = [Site.of(name) for name in variables]
    for stack in stacks(variables).values():
        entries = stack.entries
        sites += [stack, *(Site(own) for own in (entries[1:], entries[:-1]) if len(own) > 1)]
    draws = {name: variable.values for name, variable in variables.items()}
    return [Form(site, draws) for site in dict.fromkeys(sites)]


class PermutationFinder:
    """Finds sets of actions on `variables` that leave `terms` unchanged, no two in one place."""

    def __init__(
        self,
        trials: Trials,
        variables: Mapping[str, Variable],
        terms: frozenset[int],
        taken: set[Place],
    ) -> None:
        self.trials, self.variables, self.terms, self.taken = trials, variables, terms, taken
        self.forms = forms_of(variables)
        self._places = cache(lambda action: places(action, trials.points))
        self._permuting = cache(self._permuting_space)

    def permutations(self) -> Iterator[Found]:
        """Whole axes come first, for they leave less to try as parts of axes or as blocks."""
        lengths = {
            form: form.sample.shape[1 : 2 if form.site.stacked else None] for form in self.forms
        }
        axes = [
            (form.site, axis, n) for form, shape in lengths.items() for axis, n in enumerate(shape)
        ]
        yield from self._from_seeds([(Along(site, (axis,)), n) for site, axis, n in axes if n > 1])
        seeds: list[tuple[Action, int]] = [
            (Along(site, (axis,), (position,)), n - 1)
            for site, axis, n in axes
            for position in (0, n - 1)
            if n > 2 and not site.stacked
        ]
        seeds += [seed for form in self.forms for seed in _labels(form) if seed[1] > 1]
        yield from self._from_seeds(seeds, self._from_layouts())
        yield from self._from_seeds([(Shares(form.site, None), 2) for form in self.forms])

    def _is_taken(self, action: Action) -> bool:
        return not self.taken.isdisjoint(self._places(action))

    def _permuting_space(self, k: int) -> Space:
        space = Space(self.trials, permutations(len(self.trials), k), self.terms)
        for form in self.forms:
            space.offer(form, form.permuting(k))
        return space

    def _from_seeds(
        self, seeds: list[tuple[Action, int]], layouts: Sequence[Found] = ()
    ) -> Iterator[Found]:
        """Until no descent finds more among the actions that are still free."""
        while True:
            free = [(self._permuting(k), seed) for seed, k in seeds if not self._is_taken(seed)]
            layouts = [pair for pair in layouts if not any(map(self._is_taken, pair[1]))]
            for space in {space for space, _ in [*free, *layouts]}:
                space.withdraw(self._is_taken)
            descents = [descent for pair in free for descent in self._descents(*pair)]
            descents += [Descent(space, layout, [layout]) for space, layout in layouts]
            if not (found := descend(descents)):
                return
            for space, actions in found:
                for part in [] if any(map(self._is_taken, actions)) else parts(space, actions):
                    self.taken.update(*map(self._places, part))
                    yield space, part

    def _descents(self, space: Space, seed: Action) -> list[Descent]:
        """One from the seed alone, and one from the seed with all that looks like it."""
        alone = next((o for o in space.options.get(seed.site, ()) if seed in o), None)
        if alone is None:
            return []
        everything = alone
        for site, options in space.options.items():
            alike = [o for o in options if len(o) == 1 and self._likeness(seed, *o)]
            if alike and not any(overlap(site, other) for other in by_site(everything)):
                everything |= max(alike, key=lambda option: self._likeness(seed, *option))
        starts = dict.fromkeys([alone, everything])
        return [Descent(space, frozenset([seed]), [start]) for start in starts]

    def _likeness(self, seed: Action, other: Action) -> int:
        """2 for axes of one name, 1 for what else is likely to move with the seed, or 0."""
        if other.site.stacked:
            same = seed.site.stacked and marks_of(seed.site) == marks_of(other.site)
            return int(same and isinstance(other, Along))
        if not isinstance(other, Along):
            return int(isinstance(other, Labels))
        if other.fixed not in ((), getattr(seed, "fixed", ())):
            return 0
        names = [
            self.variables[action.site.variables[0]].dims[action.axes[0]]
            for action in (seed, other)
            if isinstance(action, Along) and action.axes and not action.site.stacked
        ]
        return 1 + (len(names) == 2 and names[0] == names[1])

    def _from_layouts(self) -> list[Found]:
        """Blocks that may be components, each in a space with the rest of its row."""
        busy = {place.variable for place in self.taken}
        free = {name: variable for name, variable in self.variables.items() if name not in busy}
        found = []
        for row in proof_blocks.rows(free):
            for layout in proof_blocks.promising(self.trials, self.terms, row):
                k, own = len(layout[0].entries), {e for site in layout for e in site.entries}
                space = self._permuting_space(k)
                rest = [entry for entry in row if entry not in own]
                others = [
                    *proof_blocks.runs(rest, k, len(rest)),
                    *proof_blocks.runs(rest, k - 1, 1),
                ]
                for site in [*layout, *others]:
                    form = Form(site, self.trials.values)
                    space.offer(form, form.permuting(k))
                blocks = [Along(site) for site in layout]
                if all(frozenset([block]) in space.options[block.site] for block in blocks):
                    found.append((space, frozenset[Action](blocks)))
        return found


def _labels(form: Form) -> list[tuple[Action, int]]:
    """A variable as labels of all the components, or of those and a background, with their K."""
    low, high = form.range
    if not form.whole or form.site.stacked or not -1 <= low <= 1:
        return []
    low, high = int(low), int(high)
    return [
        (Labels(form.site, low), high - low + 1),
        (Labels(form.site, low + 1, (low,)), high - low),
        (Labels(form.site, low, (high,)), high - low),
    ]
