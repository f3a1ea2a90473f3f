"""How one variable follows elements that were found from others.

Of all its readings, the one with the shortest description wins. Where several tie, as for equal
variances, a shared dimension, dependence on what does follow, or a sum of one may settle it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.readings import Reading, readings
from unswitch.discovery.sample import Sample, thinned
from unswitch.discovery.score import Code, autocorrelation_time, chance
from unswitch.discovery.traces import PLAIN_SHIFT, SETTLED, Moves, tamed
from unswitch.rules.loop import spread_rows
from unswitch.symmetries.actions import Action, Along, Coded, Labels
from unswitch.symmetries.binding import dims_of
from unswitch.symmetries.codes import LogitSticks, Shares, Sticks, ZeroSum, sums_to_one
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Symmetry
from unswitch.symmetries.sites import Site

Choice = tuple[Reading, ...]  # a reading for each symmetry

_MOST_CHOICES = 64
_MIXING = 8.0  # draws for each independent one
_TRACKED, _IN_STEP = 8, 0.9  # columns, and the mean product of their steps' signs
_COMPARED = 64  # draws
_COLUMNS = 32  # of a variable, whose dependence on the others is measured


class Part(NamedTuple):
    """A symmetry, and its elements on a sample of the draws."""

    symmetry: Symmetry
    elements: Elements


@functools.lru_cache(maxsize=16)
def moves_of(elements: Elements) -> Moves:
    return Moves(elements)


class Hints(NamedTuple):
    """What is known of each symmetry, once the plain cases are settled."""

    dims: Sequence[set[str]]  # the names of its component axes
    other_dims: set[str]  # the names of axes that hold no components
    lacks_weights: Sequence[bool]
    basis: Callable[[], Array]  # (S, p): orthonormal functions of the aligned numbers


def axes_of(action: Action) -> tuple[int, ...]:
    if isinstance(action, Coded):
        return () if action.axis is None else (action.axis,)
    return action.axes if isinstance(action, Along) else ()


def _is_plain(action: Action) -> bool:
    return not isinstance(action, Coded)


def _is_usual(choice: Choice) -> bool:
    actions = (action for reading in choice for action in reading)
    return all(isinstance(a, Along | Labels) and not a.fixed for a in actions)


def _compatible(choice: Choice) -> bool:
    """Whether no axis is used twice, and no numbers are rewritten twice."""
    actions = [action for reading in choice for action in reading]
    axes = [axis for action in actions for axis in axes_of(action)]
    return len(set(axes)) == len(axes) and sum(not isinstance(a, Along) for a in actions) < 2


@dataclass(eq=False)
class Follower:
    """The readings of one site. `tied` holds those that fit best, and `gain` what they save."""

    site: Site
    sample: Sample
    parts: Sequence[Part]
    expected: bool = True  # whether its shape alone makes it likely to follow
    rewrites: bool = True  # whether logits, fractions and the like are tried

    def __post_init__(self) -> None:
        self.rows = self.sample.present(self.site.variables[0])
        whole = self.site.read(self.sample)[self.rows]
        self.options = [
            [(), *filter(self._is_open, readings(self.site, whole, type(s), s.k, _background(s)))]
            if len(whole) > 3
            else [()]
            for s, _ in self.parts
        ]
        used = {a for own in self.options for reading in own for x in reading for a in axes_of(x)}
        self.values = thinned(whole, used)
        self.chance, self.time, self._traces = 0.0, 1.0, dict[Choice, Array]()
        self.scale = whole[0].size / self.values[0].size if len(whole) else 1.0
        self.stay: Choice = ((),) * len(self.parts)
        self.outputs: dict[Choice, Array] = {self.stay: self.values}
        self.compared = dict(self.outputs)  # the numbers by which each reading is judged
        self.gains: dict[Choice, float] = {self.stay: 0.0}
        self.tied: list[Choice] = [self.stay]
        if any(len(own) > 1 for own in self.options):
            self._weigh(plain=True)
            if self.stay in self.tied or (self._has_rewrites() and self.traced().any()):
                self._weigh(plain=False)

    @cached_property
    def code(self) -> Code:
        return Code.of(self.values)

    @cached_property
    def _length(self) -> float:
        return self.code.length(self.values)

    @property
    def best(self) -> Choice:
        return self.tied[0]

    @property
    def gain(self) -> float:
        return self.scale * max(self.gains[self.best], 0.0)

    @cached_property
    def _moved(self) -> float:
        """The weight of chance: a reading can only differ from another in draws that move."""
        return min(1.0, 4 * max(float(e[self.rows].moved().mean()) for _, e in self.parts))

    def _is_open(self, reading: Reading) -> bool:
        allowed = self.rewrites or all(map(_is_plain, reading))
        return allowed and (self.sample.source.labels or not isinstance(reading[0], Labels))

    def _has_rewrites(self) -> bool:
        return not all(_is_plain(a) for own in self.options for reading in own for a in reading)

    def traced(self, choice: Choice | None = None, least: float = 0.0) -> Array:
        """Which numbers depend on some elements under a reading, by default the best."""
        choice = self.best if choice is None else choice
        if choice not in self._traces:
            own = (e if isinstance(self.rows, slice) else e[self.rows] for _, e in self.parts)
            sizes = [moves_of(elements).traces(self.compared[choice]) for elements in own]
            self._traces[choice] = np.max(sizes, axis=0)
        return self._traces[choice] > least

    @cached_property
    def restless(self) -> bool:
        """Whether the best reading leaves a trace of the elements."""
        return bool(self.traced(least=SETTLED).any())

    @property
    def is_plain_case(self) -> bool:
        """Whether a usual reading gains clearly, and leaves chains that agree and no trace."""
        clear = self.gain > self.chance and _is_usual(self.best)
        return clear and self.time < _MIXING and not self.restless

    def _is_admissible(self, choice: Choice) -> bool:
        """An unusual reading must explain all that switches, and not merely tighten it."""
        actions = [action for reading in choice for action in reading]
        if not actions or (_is_usual(choice) and self.expected):
            return True
        asymmetric = any(isinstance(action, Sticks) for action in actions)  # as its prior is
        return not self.traced(choice, PLAIN_SHIFT if asymmetric else SETTLED).any()

    def restates(self, place: int, weights: Array) -> None:
        """Take the reading, if there is one, under which these numbers are a symmetry's weights."""
        few = self.values[:_COMPARED]
        for reading in self.options[place] if self.values.ndim < 3 else ():
            if len(reading) == 1 and isinstance(action := reading[0], Coded):
                decoded = action.view(few, weights.shape[1])
                own = action.weights(decoded[..., 0]) if decoded.shape[2] == 1 else None
                if own is not None and _same_shares(own, weights[self.rows][:_COMPARED]):
                    self._take(place, reading)
                    return

    def tracks(self, place: int, known: Sequence[tuple[Along, Array]]) -> None:
        """Take the reading, if there is one, under which these numbers rise and fall with a known
        action's, component by component. That shows even in draws that never switch.

        `known` holds actions with the signs of their `steps`.
        """
        k = self.parts[place].symmetry.k
        for reading in self.options[place] if self.stay in self.tied and k > 1 else ():
            if len(reading) == 1 and isinstance(action := reading[0], Along):
                ours = steps(action, self.values, k)
                same = (theirs for other, theirs in known if other.signed == action.signed)
                if isinstance(self.rows, slice) and any(_in_step(ours, theirs) for theirs in same):
                    self._take(place, reading)
                    return

    def _take(self, place: int, reading: Reading) -> None:
        choice = (*self.stay[:place], reading, *self.stay[place + 1 :])
        self._try(choice, always=True)
        self.tied, self.restless = [choice if choice in self.outputs else self.stay], False

    def _try(self, choice: Choice, *, always: bool = False) -> None:
        values, sticks = self.values, None
        for (symmetry, elements), reading in zip(self.parts, choice, strict=True):
            for action in reading:
                before, values = values, action.move(values, elements[self.rows])
                if isinstance(action, Sticks | Shares):
                    sticks = before, *(action.view(v, symmetry.k) for v in (before, values))
        if not always and any(_alike(values, known) for known in self.outputs.values()):
            return
        if self.code.logarithmic and values.min() < 0:  # it leaves the variable's support
            return
        self.outputs[choice] = self.compared[choice] = values
        if sticks is None:
            self.gains[choice] = self._length - self.code.length(values)
            return
        # Fractions and shares are judged by the weights that they stand for.
        before, raw, self.compared[choice] = sticks
        code, share = Code.of(raw), 1 - 1 / raw.shape[1]
        self.gains[choice] = share * (code.length(raw) - code.length(self.compared[choice]))
        self.gains[choice] += self._length - self.code.length(before)

    def _weigh(self, *, plain: bool) -> None:
        options = [[r for r in own if not plain or all(map(_is_plain, r))] for own in self.options]
        if math.prod(map(len, options)) > _MOST_CHOICES:  # then one symmetry at a time
            for place, own in list(enumerate(options)) * 2:
                best = max(self.gains, key=self.gains.__getitem__)
                self._try_all([(*best[:place], r, *best[place + 1 :]) for r in own])
        else:
            self._try_all(list(itertools.product(*options)))
        ranked = sorted(self.gains, key=lambda choice: -self.gains[choice])
        while not self._is_admissible(ranked[0]):
            self.gains[ranked.pop(0)] = -math.inf
        self.time = autocorrelation_time(self.code.columns(self.outputs[ranked[0]]))
        self.chance = chance(self.values[0].size * self._moved, self.time)
        if any(elements.rotations is not None for _, elements in self.parts):
            # Mixing numbers changes each one's sample spread, which reordering them does not.
            self.chance += math.sqrt(self.time * self.values.size)
        # There are many unusual readings, so each starts as far behind as chance could carry it.
        scores = {c: self.gains[c] - self.chance / 2 * (not _is_usual(c)) for c in ranked}
        ranked.sort(key=lambda choice: -scores[choice])
        self.tied = [c for c in ranked if scores[ranked[0]] - scores[c] < self.chance]

    def _try_all(self, choices: list[Choice]) -> None:
        for choice in sorted(choices, key=lambda choice: sum(map(len, choice))):
            if choice not in self.gains and _compatible(choice):
                self._try(choice)

    def _narrow(self, wanted: Callable[[Choice], bool]) -> None:
        self.tied = [choice for choice in self.tied if wanted(choice)] or self.tied

    def _narrow_axis(self, axis: int, parts: Sequence[int], *, used: bool) -> None:
        self._narrow(lambda c: any(axis in axes_of(a) for p in parts for a in c[p]) == used)

    def _by_dependence(self, basis: Array) -> None:
        """Keep the readings that what does follow predicts best."""
        basis, links = basis[self.rows], {}
        if not isinstance(self.rows, slice):
            basis = np.linalg.qr(basis)[0]
        for choice in self.tied:
            flat = self.outputs[choice].reshape(len(basis), -1)
            columns = tamed(flat[:, spread_rows(flat.shape[1], _COLUMNS)])
            explained = np.sum((basis.T @ columns) ** 2, axis=0) / len(basis)
            links[choice] = -len(basis) / 2 * float(np.log(1.001 - explained).sum())
        enough = chance(columns.shape[1] * basis.shape[1] * self._moved, self.time)
        self._narrow(lambda choice: max(links.values()) - links[choice] < enough)

    def _is_likely(self, action: Action, k: int, lacks_weights: bool) -> bool:
        """Whether a reading that the draws cannot refute is worth a question."""
        if isinstance(action, Coded):
            vector = self.site.variable is not None and self.values[0].size in (k - 1, k)
            usual = not isinstance(action, ZeroSum | LogitSticks) and (action.axis is None) == (
                self.values[0].size == 1
            )
            return lacks_weights and vector and usual
        assert isinstance(action, Along | Labels)
        if isinstance(action, Labels) and self.values.ndim == 1:  # or else a count of something
            return len(np.unique(self.values)) == k
        return k > 1 and not action.fixed

    def settle(self, hints: Hints) -> None:
        """Narrow tied readings as far as anything but the description can."""
        variables, everyone = self.sample.source.variables, range(len(self.parts))
        first = variables[self.site.variables[0]]
        for axis, dim in enumerate(dims_of(self.site, variables)):
            if first.group != "posterior" or not dim.startswith(
                (f"{first.name}_dim", "dim_", "{k}")
            ):
                owners = [part for part in everyone if dim in hints.dims[part]]
                if owners or dim in hints.other_dims:
                    self._narrow_axis(axis, owners or everyone, used=bool(owners))
        if len(self.tied) > 1:
            self._by_dependence(hints.basis())
        for axis in range(self.values.ndim - 1):
            if self.stay in self.tied and sums_to_one(self.values, axis):
                self._narrow_axis(axis, everyone, used=True)
        if self.values.ndim == 2 and sums_to_one(self.values, 0):
            self._narrow_axis(
                0, [part for part in everyone if hints.lacks_weights[part]], used=True
            )

    def conclude(self, hints: Hints) -> None:
        """Drop the readings that nothing speaks for. If several remain, it takes a question."""
        first = self.sample.source.variables[self.site.variables[0]]
        if self.stay in self.tied and not (self.expected and first.group == "posterior"):
            self.tied = [self.stay]
        self._narrow(
            lambda choice: all(
                self._is_likely(action, part.symmetry.k, lacking)
                for part, reading, lacking in zip(
                    self.parts, choice, hints.lacks_weights, strict=True
                )
                for action in reading
            )
        )


def steps(action: Along, values: Array, k: int) -> Array:
    """(m, K, columns): whether a few of each component's numbers rise or fall between draws."""
    view = np.real(action.view(values[spread_rows(len(values), _COMPARED)], k)[..., :_TRACKED])
    return np.asarray(np.sign(np.diff(view * 1.0, axis=0)))


def _in_step(ours: Array, theirs: Array) -> bool:
    """Whether some columns move together within each component, and not across components."""
    own, across = (
        np.abs(np.einsum("ska,skb->ab", ours, np.roll(theirs, shift, axis=1))) / ours[..., 0].size
        for shift in (0, 1)
    )
    return bool(((own > _IN_STEP) & (across < _IN_STEP)).any())


def _alike(first: Array, second: Array) -> bool:
    """Whether two readings give the same numbers, but for the rounding of a rewrite."""
    if first.dtype.kind not in "fc":
        return np.array_equal(first, second)
    return bool((np.abs(first - second) <= 1e-5 * (np.abs(first).mean() + np.abs(first))).all())


def _same_shares(first: Array, second: Array) -> bool:
    ours, theirs = (own / own.sum(axis=1, keepdims=True) for own in (first, second))
    return bool(np.abs(ours - theirs).max() < 0.1 * theirs.std(axis=0).mean())


def _background(symmetry: Symmetry) -> tuple[int, ...]:
    return next((a.fixed for a in symmetry.actions if isinstance(a, Along) and a.fixed), ())
