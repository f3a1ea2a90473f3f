"""Foreign draws as unconstrained points: which variables count, their symmetry and supports."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import AmbiguousError, Array, InputError, listing
from unswitch.mixtures.layout import positive_definite
from unswitch.permutations.algebra import permute
from unswitch.relabelling.terms import sums_to_one
from unswitch.rules.loop import spread_rows
from unswitch.samplers.transforms import Support, support

Density = Callable[[Mapping[str, Array]], float]
Axes = dict[str, int]
_MAX_TRIALS = 20_000


def used_variables(density: Density, draws: Mapping[str, Array]) -> list[str]:
    """The variables that the log density depends on. Derived quantities are not among them."""
    first = {name: values[0] for name, values in draws.items()}
    here = density(first)
    rows = spread_rows(len(next(iter(draws.values()))), 8)[1:]
    if not math.isfinite(here):
        raise InputError(
            f"The log density is {here} at the first draw. Give the density that these draws came "
            "from."
        )
    return [
        name
        for name in draws
        if any(density(first | {name: draws[name][row]}) != here for row in rows)
    ]


def asymmetry(density: Density, draws: Mapping[str, Array], axes: Axes, points: int = 4) -> float:
    """The largest change in the log density under a swap or a cycle, or 0 if only by rounding."""
    k = next(draws[name].shape[axis + 1] for name, axis in axes.items())
    for row in spread_rows(len(next(iter(draws.values()))), points):
        point = {name: values[row] for name, values in draws.items()}
        here = density(point)
        for perm in (np.roll(np.arange(k), 1), np.array([1, 0, *range(2, k)])):
            moved = {
                name: permute(point[name][None], perm[None], (axis,))[0]
                for name, axis in axes.items()
            }
            if not (change := abs(density(point | moved) - here)) <= 1e-5 + 2e-6 * abs(here):
                return change if math.isfinite(change) else math.inf
    return 0.0


def symmetric_axes(density: Density, draws: Mapping[str, Array]) -> Axes:
    """The one smallest set of axes whose joint permutation keeps the density, if there is one."""
    found: list[Axes] = []
    for k in sorted(
        {length for values in draws.values() for length in values.shape[1:] if length > 1}
    ):
        options = [
            [None, *(a for a, length in enumerate(v.shape[1:]) if length == k)]
            for v in draws.values()
        ]
        if math.prod(map(len, options)) > _MAX_TRIALS:
            raise AmbiguousError(
                "There are too many variables to search for the component axes. Give components=."
            )
        for choice in sorted(itertools.product(*options), key=lambda c: -c.count(None))[1:]:
            axes = {
                name: axis for name, axis in zip(draws, choice, strict=True) if axis is not None
            }
            if not any(known.items() <= axes.items() for known in found) and not asymmetry(
                density, draws, axes
            ):
                found.append(axes)
    if len(found) > 1:
        raise AmbiguousError(
            f"The log density has more than one symmetry ({listing(found)}), and the estimate "
            "sums over one. Give components= with the mixture's, if the chains mix over the "
            "others."
        )
    return found[0] if found else {}


@dataclass(frozen=True)
class Packing:
    """Variables as one vector: K components of d numbers, then the shared numbers.

    `cells` gives each entry's position, or -1 for an entry that is constant.
    """

    k: int
    d: int
    cells: dict[str, Array]
    constants: dict[str, Array]
    where: Support

    def pack(self, draws: Mapping[str, Array]) -> Array:
        flat = np.empty((len(next(iter(draws.values()))), len(self.where.lower)))
        for name, cells in self.cells.items():
            flat[:, cells[cells >= 0]] = draws[name][:, cells >= 0]
        return flat

    def unpack(self, flat: Array) -> dict[str, Array]:
        return {
            name: np.where(cells >= 0, flat[:, cells], self.constants[name])
            for name, cells in self.cells.items()
        }


def packing(draws: Mapping[str, Array], axes: Axes) -> Packing:
    """Supports are read from the draws: one that holds every draw loses no mass to speak of."""
    k = next((draws[name].shape[axis + 1] for name, axis in axes.items()), 1)
    own, kinds, d, shared = {}, {}, 0, 0
    for name, values in draws.items():
        # Without the component axis; pooled over components, so that every one is treated alike.
        pooled = (
            np.moveaxis(values, axes[name] + 1, 1).reshape(
                -1, *np.delete(values.shape[1:], axes[name])
            )
            if name in axes
            else values
        )
        square = pooled.ndim > 2 and 1 < pooled.shape[-1] == pooled.shape[-2]
        varies = np.ptp(pooled, axis=0) > 0
        is_covariance = (
            square and varies.all() and positive_definite(pooled[:: max(len(pooled) // 200, 1)])
        )
        kept = np.tril(varies) if is_covariance else varies
        cells = np.where(
            kept, np.cumsum(kept).reshape(np.shape(kept)) - 1 + (d if name in axes else shared), -1
        )
        own[name] = np.maximum(cells, cells.swapaxes(-1, -2)) if is_covariance else cells
        kinds[name] = is_covariance, pooled.min(axis=0) > 0, pooled.max(axis=0) < 1
        d, shared = (d + int(kept.sum()), shared) if name in axes else (d, shared + int(kept.sum()))

    lower = np.full(k * d + shared, -np.inf)
    upper = np.full(k * d + shared, np.inf)
    placed, simplexes, covariances = {}, [], []
    for name, (is_covariance, positive, small) in kinds.items():
        starts = d * np.arange(k).reshape(k, *[1] * own[name].ndim) if name in axes else k * d
        cells = np.where(own[name] >= 0, own[name] + starts, -1)
        placed[name] = np.moveaxis(cells, 0, axes[name]) if name in axes else cells
        sums = [
            a for a in range(cells.ndim) if (cells >= 0).all() and sums_to_one(draws[name], a, 1e-5)
        ]
        if is_covariance:
            covariances += list(cells.reshape(-1, *cells.shape[-2:]))
        elif sums:
            simplexes += list(
                np.moveaxis(placed[name], sums[-1], -1).reshape(-1, placed[name].shape[sums[-1]])
            )
        else:
            lower[cells[(cells >= 0) & positive]] = 0
            upper[cells[(cells >= 0) & positive & small]] = 1
    constants = {name: values[0] for name, values in draws.items()}
    return Packing(k, d, placed, constants, support(lower, upper, simplexes, covariances))
