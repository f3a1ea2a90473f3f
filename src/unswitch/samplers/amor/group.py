"""A target's symmetries as signed permutations of one flat vector."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.draws.containers import Variable
from unswitch.symmetries.actions import Along
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Rotation, Symmetry


class Swaps(NamedTuple):
    """Elements that generate a group, each its own inverse.

    Swap g has the entries `ends[g]` to `ends[g + 1]`, and sets x[slot] to sign · x[source].
    """

    ends: Array
    slots: Array
    sources: Array
    signs: Array


@dataclass(frozen=True)
class Group:
    """Bound symmetries, and where each variable's numbers stand in the flat vector.

    If the group only permutes K components of d numbers, these lead the vector and `rows` is
    (K, d). Otherwise `rows` is None.
    """

    symmetries: tuple[Symmetry, ...]
    cells: Mapping[str, Array]
    rows: tuple[int, int] | None

    @classmethod
    def of(cls, symmetries: Sequence[Symmetry], values: Mapping[str, Array]) -> Group:
        """The symmetries on variables with these values, each (S, ...)."""
        variables = {
            name: Variable(
                "posterior", name, v, dimensions(name, v[0]), tuple(map(np.arange, v.shape[1:]))
            )
            for name, v in values.items()
        }
        bound = tuple(_usable(symmetry.bound(variables)) for symmetry in symmetries)
        counter, cells = itertools.count(), {}
        for name, v in values.items():
            cells[name] = np.fromiter(counter, np.int64, v[0].size).reshape(v.shape[1:])
        group = cls(bound, cells, None)
        if len(bound) != 1 or not isinstance(bound[0], Permutation):
            return group
        own = group.components(bound[0])
        moved = np.union1d(own, group.swaps().slots)
        if len(moved) != own.size:  # some number belongs to two components
            return group
        places = np.argsort(np.r_[own.ravel(), np.setdiff1d(np.arange(group.size), own)])
        cells = {name: places[positions] for name, positions in cells.items()}
        return cls(bound, cells, (own.shape[0], own.shape[1]))

    @property
    def places(self) -> Array:
        """The positions of all numbers, variable after variable."""
        return np.concatenate([np.ravel(positions) for positions in self.cells.values()])

    @property
    def size(self) -> int:
        return len(self.places)

    def unpack(self, points: Array) -> dict[str, Array]:
        return {name: points[..., positions] for name, positions in self.cells.items()}

    def pack(self, values: Mapping[str, Array]) -> Array:
        """Variables (S, ...) as points (S, size)."""
        points = np.empty((len(next(iter(values.values()))), self.size))
        for name, positions in self.cells.items():
            points[:, positions] = values[name]
        return points

    def components(self, symmetry: Symmetry) -> Array:
        """(K, d): the positions of each component's own numbers."""
        cells = self.unpack(np.arange(self.size)[None])
        views = [action.view(action.site.read(cells), symmetry.k) for action in symmetry.actions]
        return np.concatenate(views, axis=2)[0]

    def moved(self, symmetry: Symmetry, elements: Elements, points: Array) -> Array:
        values = self.unpack(points)
        return self.pack(values | symmetry.apply(values, elements))

    def shuffled(self, points: Array, rng: np.random.Generator) -> Array:
        """Each point moved by a random element of each symmetry."""
        for symmetry in self.symmetries:
            points = self.moved(symmetry, symmetry.random(len(points), rng), points)
        return points

    def swaps(self) -> Swaps:
        """Every exchange of two components, every flip of one, and every exchange with a flip."""
        numbers = np.arange(1.0, self.size + 1)
        images = [np.empty((0, self.size))]
        for symmetry in self.symmetries:
            if len(elements := _generators(symmetry)):
                images.append(self.moved(symmetry, elements, np.tile(numbers, (len(elements), 1))))
        image = np.concatenate(images)
        which, slots = np.nonzero(image != numbers)
        taken = image[which, slots]
        ends = np.searchsorted(which, np.arange(len(image) + 1))
        return Swaps(ends, slots.copy(), np.abs(taken).astype(np.int64) - 1, np.sign(taken))


def dimensions(name: str, value: Array) -> tuple[str, ...]:
    return tuple(f"{name}_dim_{axis}" for axis in range(np.ndim(value)))


def _generators(symmetry: Symmetry) -> Elements:
    k = symmetry.k
    pairs = list(itertools.combinations(range(k), 2)) if symmetry.permutes else []
    moves = [(a, b, 1) for a, b in pairs]
    if symmetry.flips:
        moves += [(a, b, -1) for a, b in [*pairs, *zip(range(k), range(k), strict=True)]]
    orders, signs = np.tile(np.arange(k), (len(moves), 1)), np.ones((len(moves), k), np.int64)
    for row, (a, b, sign) in enumerate(moves):
        orders[row, [a, b]], signs[row, [a, b]] = (b, a), sign
    return Elements(orders, signs)


def _usable(symmetry: Symmetry) -> Symmetry:
    if isinstance(symmetry, Rotation):
        raise InputError(
            "amor cannot sample under a Rotation, whose elements are not finite in number. Use "
            "another sampler such as NUTS, and give the Rotation to `relabel`."
        )
    for action in symmetry.actions:
        if not isinstance(action, Along):
            raise InputError(
                f"amor moves real numbers that trade places or signs, and cannot move "
                f"{action.describe()}. Sum labels out of the log density, and write weights as all "
                "K shares, with simplex=."
            )
    return symmetry
