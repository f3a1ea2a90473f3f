"""Any sampler's variables as one unconstrained vector, with the supports that they show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswitch.core.errors import Array
from unswitch.interop.density import Values, count
from unswitch.mixtures.layout import positive_definite
from unswitch.samplers.transforms import Support, constrain_all, support, unconstrain
from unswitch.symmetries.codes import sums_to_one
from unswitch.symmetries.sites import Site

_UNIT_LENGTH = 1e-3  # how far from one the rows of a saved correlation factor may be


@dataclass(frozen=True)
class Packing:
    """`cells` gives each entry's position in the vector, or −1 if the others fix its value.

    Such an entry is one of the `constants`, or on the diagonal of one of the `unit_factors`, the
    Cholesky factors of correlation matrices. `correlations` must stay positive definite.
    """

    cells: dict[str, Array]
    constants: dict[str, Array]
    support: Support
    unit_factors: tuple[str, ...] = ()
    correlations: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.support.lower)

    @property
    def plain(self) -> Array:
        """Which positions are numbers on their own, in no simplex or covariance matrix."""
        plain = np.ones(self.size, bool)
        for length, *cells in self.support.simplexes:
            plain[cells[:length]] = False
        for order, *cells in self.support.covariances:
            plain[cells[: order * (order + 1) // 2]] = False
        return plain

    def bounded(self, lower: Array, upper: Array) -> Packing:
        return replace(self, support=self.support._replace(lower=lower, upper=upper))

    def name_at(self, position: int) -> str:
        return next(name for name, cells in self.cells.items() if (cells == position).any())

    def positions(self, site: Site) -> Array:
        """The cells of a site, as one draw: (1, ...)."""
        return site.read({name: cells[None] for name, cells in self.cells.items()})

    def pack(self, values: Values) -> Array:
        flat = np.empty((count(values), self.size))
        for name, cells in self.cells.items():
            flat[:, cells[cells >= 0]] = values[name][:, cells >= 0]
        return flat

    def unpack(self, flat: Array) -> dict[str, Array]:
        """The variables. Those outside a constraint that the support does not hold are NaN."""
        values = {
            name: np.where(cells >= 0, flat[:, cells], self.constants[name])
            if (cells >= 0).any()
            else np.repeat(self.constants[name][None], len(flat), axis=0)
            for name, cells in self.cells.items()
        }
        for factor in (values[name] for name in self.unit_factors):
            diagonal = np.arange(factor.shape[-1])
            with np.errstate(invalid="ignore"):
                factor[..., diagonal, diagonal] = np.sqrt(1 - (np.tril(factor, -1) ** 2).sum(-1))
        for matrix in (values[name] for name in self.correlations):
            matrix[np.linalg.eigvalsh(np.nan_to_num(matrix))[..., 0] <= 0] = np.nan
        return values

    def unconstrained(self, values: Values, rng: np.random.Generator) -> Array:
        """Not finite on a boundary. Each simplex gets a spare coordinate, drawn at random."""
        return unconstrain(self.pack(values), self.support, rng)

    def constrained(self, points: Array) -> tuple[dict[str, Array], Array]:
        """The variables, and what the change of scale adds to their log density."""
        flat, jacobians = constrain_all(points, self.support)
        return self.unpack(flat), jacobians


def packing(values: Values, stacks: Sequence[Site] = ()) -> Packing:
    """With no bounds yet. `stacks` of entries, such as w1, w2 and w3, may be simplexes too."""
    placed, simplexes, covariances = {}, [], []
    unit_factors, correlations, size = list[str](), list[str](), 0
    for name, array in values.items():
        free = np.asarray((array != array[0]).any(axis=0))
        is_square = array.ndim > 2 and 1 < array.shape[-1] == array.shape[-2]
        is_mirrored = is_square and np.allclose(array, array.swapaxes(-1, -2), 1e-4, 0)
        if is_square and not np.triu(array, 1).any() and _has_unit_rows(array):
            free = np.tril(free, -1)
            unit_factors.append(name)
        kept = np.tril(free) if is_mirrored else free
        cells = np.where(kept, np.cumsum(kept).reshape(kept.shape) - 1 + size, -1)
        placed[name] = np.maximum(cells, cells.swapaxes(-1, -2)) if is_mirrored else cells
        size += int(kept.sum())
        if is_mirrored and positive_definite((array + array.swapaxes(-1, -2)) / 2):
            if free.all():
                covariances += list(placed[name].reshape(-1, *cells.shape[-2:]))
            else:
                correlations.append(name)
        else:
            simplexes += _simplexes(array, placed[name])
    constants = {name: array[0] for name, array in values.items()}
    for site in stacks:
        cells = site.read({name: own[None] for name, own in placed.items()})[0]
        if not any(np.isin(cells, simplex).any() for simplex in simplexes):
            simplexes += _simplexes(site.read(values), cells)
    everywhere = np.full(size, np.inf)
    where = support(-everywhere, everywhere, simplexes, covariances)
    return Packing(placed, constants, where, tuple(unit_factors), tuple(correlations))


def _has_unit_rows(array: Array) -> bool:
    return bool(np.abs((array**2).sum(axis=-1) - 1).max() < _UNIT_LENGTH)


def _simplexes(array: Array, cells: Array) -> list[Array]:
    """The cells of each run of entries that sums to one, without its structural zeros."""
    axes = [axis for axis in range(cells.ndim) if sums_to_one(array, axis)]
    if not axes:
        return []
    runs = np.moveaxis(cells, axes[-1], -1).reshape(-1, cells.shape[axes[-1]])
    return [run[run >= 0] for run in runs if (run >= 0).any()]
