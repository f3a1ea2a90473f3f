"""The ways in which each variable could move with K components, as far as its draws allow."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.readings import is_whole, readings
from unswitch.interop.density import Values
from unswitch.rules.loop import spread_rows
from unswitch.symmetries.actions import Action, Along
from unswitch.symmetries.codes import sums_to_one
from unswitch.symmetries.groups import Permutation
from unswitch.symmetries.sites import Entry, Site

Option = frozenset[Action]
"""Actions on one site, each on an axis of its own."""

_SAMPLE = 32  # draws from which a variable's form is read


def _by_axis(action: Action) -> list[Action]:
    if isinstance(action, Along):
        return [replace(action, axes=(axis,)) for axis in action.axes]
    return [action]


class Place(NamedTuple):
    """A position on a variable's axis; or with neither, the variable as a whole."""

    variable: str
    axis: int | None = None
    position: int | None = None

    @classmethod
    def of(cls, entry: Entry) -> Place:
        return cls(entry.variable, 0, entry.index[0]) if entry.index else cls(entry.variable)


def places(action: Action, points: Values) -> set[Place]:
    """What an action along one axis takes up. No two permutations can share a place."""
    site = action.site
    axis = action.axes[0] if isinstance(action, Along) else getattr(action, "axis", None)
    if axis is None or (site.stacked and axis == 0):
        return set(map(Place.of, site.entries))
    length, fixed = site.read(points).shape[axis + 1], getattr(action, "fixed", ())
    own = [position for position in range(length) if position not in fixed]
    return {Place(name, axis - site.stacked, at) for name in site.variables for at in own}


@dataclass(frozen=True, eq=False)
class Form:
    """What the draws show of a site. A model that is a likelihood alone does not say it."""

    site: Site
    draws: Values

    @cached_property
    def values(self) -> Array:
        return self.site.read(self.draws)

    @cached_property
    def sample(self) -> Array:
        """Some draws, with those that hold the least and the greatest value."""
        ends = np.array([self.values.argmin(), self.values.argmax()]) // self.values[0].size
        return self.values[np.append(spread_rows(len(self.values), _SAMPLE), ends)]

    @cached_property
    def whole(self) -> bool:
        return is_whole(self.sample)

    @cached_property
    def range(self) -> tuple[float, float]:
        return float(self.sample.real.min()), float(self.sample.real.max())

    @property
    def has_one_sign(self) -> bool:
        low, high = self.range
        return self.values.dtype.kind != "c" and (low >= 0 or high <= 0)

    @cached_property
    def _constant(self) -> Array:
        """Entries that the model holds fixed, such as the zeros of a triangular matrix."""
        constant = np.asarray((self.sample == self.sample[0]).all(axis=0) & (not self.whole))
        if constant.any():
            constant = np.asarray(constant & (self.values == self.sample[0]).all(axis=0))
        return constant

    @cached_property
    def _simplex_axes(self) -> list[int]:
        return [axis for axis in range(self.sample.ndim - 1) if sums_to_one(self.sample, axis)]

    @cached_property
    def _is_symmetric(self) -> bool:
        return _symmetric(self.sample[:2])

    def holds(self, moved: Array) -> bool:
        """Whether new values keep the constant entries, sums of one and symmetric matrices."""
        constant = self._constant
        return (
            (not constant.any() or np.allclose(moved[:, constant], self.sample[0][constant]))
            and all(sums_to_one(moved, axis) for axis in self._simplex_axes)
            and (not self._is_symmetric or _symmetric(moved))
        )

    def permuting(self, k: int) -> list[Option]:
        """Every way to follow a permutation, the plainest first. A stack moves as a whole."""
        return [
            frozenset(part for action in reading for part in _by_axis(action))
            for reading in readings(self.site, self.sample, Permutation, k)
            if not (self.site.stacked and any(getattr(a, "fixed", ()) for a in reading))
        ]

    def flipping(self, k: int) -> list[Option]:
        """Every way to follow K signs. One sign is that of the whole site."""
        if self.values.dtype.kind in "ub":
            return []
        if k == 1:
            return [frozenset([Along(self.site, ())])]
        shape = self.sample.shape[1:]
        own = [Along(self.site, (axis,)) for axis, length in enumerate(shape) if length == k]
        return [frozenset(some) for n in (1, 2) for some in itertools.combinations(own, n)]


Options = Callable[[Form, int], list[Option]]
"""The ways in which a site could follow a group on K components."""


def _symmetric(values: Array) -> bool:
    square = values.ndim > 2 and values.shape[-1] == values.shape[-2]
    return square and np.allclose(values, values.swapaxes(-1, -2))
