"""The search for signs that can change together.

Signs may share a variable, as those of a product of three do. So each one that is found retires a
single action, as a pivot does in Gaussian elimination, and the search goes on among the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.proof.options import Form, Option, Options
from unswitch.discovery.proof.search import (
    Actions,
    Descent,
    Found,
    Space,
    descend,
    flips,
    ordered,
    parts,
    site_of,
)
from unswitch.discovery.proof.trials import Trials
from unswitch.draws.containers import Variable
from unswitch.rules.loop import spread_rows
from unswitch.symmetries.actions import Action, Along
from unswitch.symmetries.names import entry_at
from unswitch.symmetries.sites import Site

_MOST_PIECES = 64  # entries of a vector, or slices of an array along one axis, to flip singly
_SAMPLE = 100  # draws from which sizes are read
_CLEAR = 3.0  # a size this many standard deviations above zero has a sign that noise does not flip
_TOGETHER = 0.8  # the correlation of two clear signs that are taken to flip as one


class SignFinder:
    """`pivots` holds the retired actions, and grows."""

    def __init__(
        self,
        trials: Trials,
        variables: Mapping[str, Variable],
        terms: frozenset[int],
        options: Options,
        pivots: set[Action],
    ) -> None:
        self.trials, self.variables, self.terms = trials, variables, terms
        self.options, self.pivots = options, pivots
        forms = (Form(Site.of(name), trials.values) for name in variables)
        self.forms = [form for form in forms if options(form, 1)]

    def signs(self) -> Iterator[Found]:
        """A sign for each position on an axis; then one for some entries; then one for all."""
        lengths = sorted({n for form in self.forms for n in form.sample.shape[1:] if n > 1})
        yield from self._from_every_action([self._space(k) for k in lengths])
        yield from self._from_draws()
        yield from self._from_every_action([self._space(1)])

    def _space(self, k: int) -> Space:
        space = Space(self.trials, flips(len(self.trials), k), self.terms)
        retired = {name for pivot in self.pivots for name in pivot.site.variables}
        for form in self.forms:
            if k > 1 or form.site.variable not in retired:
                space.offer(form, self.options(form, k))
        return space

    def _from_every_action(self, spaces: list[Space]) -> Iterator[Found]:
        while found := descend([d for space in spaces for d in self._descents(space)]):
            space, actions = found[0]
            part = parts(space, actions)[0]
            self.pivots.add(ordered(part)[0])
            yield space, part

    def _descents(self, space: Space) -> Iterator[Descent]:
        space.withdraw(self.pivots.__contains__)
        firsts = [options[0] for options in space.options.values() if options]
        for site, options in space.options.items():
            others = [option for option in firsts if site_of(option) != site]
            for seed in (option for option in options if len(option) == 1):
                yield from (Descent(space, seed, [at]) for at in (seed, seed.union(*others)))

    def _from_draws(self) -> Iterator[Found]:
        """Starts from the pieces whose signs flip together, as one factor's loadings do."""
        space, signs = self._space(1), {}
        for site in list(space.options):
            for option, values in self._pieces(site):
                if option not in (own := space.options.setdefault(site_of(option), [])):
                    own.append(option)
                if len(option) == 1 and (clear := _clear_signs(values)) is not None:
                    signs[option] = clear
        waiting = [option for option, series in signs.items() if np.ptp(series)]
        flipping, found = list(waiting), []
        while waiting:
            together = [o for o in flipping if _flip_together(signs[o], signs[waiting[0]])]
            start = _as_actions(together, apart=[o for o in signs if o not in together])
            waiting = [option for option in waiting if option not in together]
            for _, actions in descend([Descent(space, frozenset(ordered(start)[:1]), [start])]):
                waiting = [option for option in waiting if not option <= actions]
                if actions not in found:
                    found.append(actions)
                    self.pivots.add(ordered(actions)[0])
                    yield space, actions

    def _pieces(self, site: Site) -> Iterator[tuple[Option, Array]]:
        """A scalar, each entry of a vector or each slice of an array, with its draws."""
        name = site.variables[0]
        values = self.trials.values[name].real
        shape = values.shape[1:]
        if max(shape, default=0) == 0 or min(shape) > _MOST_PIECES:
            yield frozenset([Along(site, ())]), values
        for axis, length in enumerate(shape):
            for position in range(length if length <= _MOST_PIECES else 0):
                others = (*range(position), *range(position + 1, length))
                piece = Along(site, (axis,), others)
                if len(shape) == 1:
                    piece = Along(Site.of(entry_at(name, self.variables[name], (position,))), ())
                yield frozenset([piece]), values.take(position, axis + 1)
                if axis == 0 and shape == (length, length):  # as in a correlation matrix
                    yield frozenset([piece, Along(site, (1,), others)]), values


def _as_actions(together: list[Option], apart: list[Option]) -> Actions:
    """Pieces as one set: all of a variable if no clear piece is left, and one slice of an array,
    along its shortest axis."""
    split = {site_of(option).variables for option in apart}
    chosen: dict[Site, Option] = {}
    for option in sorted(together, key=lambda own: len(getattr(next(iter(own)), "fixed", ()))):
        if (site := site_of(option)).variables not in split:
            site = Site.of(site.variables[0])
            option = frozenset([Along(site, ())])
        chosen.setdefault(site, option)
    return frozenset().union(*chosen.values())


def _clear_signs(values: Array) -> Array | None:
    """The sign in each draw of the number that is most clearly not zero, if any is."""
    flat = values.reshape(len(values), -1)
    sizes = np.abs(flat[spread_rows(len(flat), _SAMPLE)])
    spreads = sizes.std(axis=0)
    clarity = sizes.mean(axis=0) / np.where(spreads > 0, spreads, np.inf)
    return np.sign(flat[:, clarity.argmax()]) if clarity.max() > _CLEAR else None


def _flip_together(first: Array, second: Array) -> bool:
    return bool(abs(np.corrcoef(first, second)[0, 1]) > _TOGETHER)
