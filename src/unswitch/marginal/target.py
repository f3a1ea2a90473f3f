"""A user's model as a density on unconstrained points, within one labelling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unswitch.core.errors import Array
from unswitch.interop.density import Model, Values, count, select
from unswitch.marginal.packing import Packing
from unswitch.marginal.region import Region, shuffled
from unswitch.symmetries.actions import Along
from unswitch.symmetries.codes import Shares
from unswitch.symmetries.groups import Symmetry

_MUCH = 0.01  # of a cloud


def log_joint(model: Model, symmetries: Sequence[Symmetry], values: Values) -> Array:
    """The model's log density; −inf at NaN, and where shares leave the last weight negative."""
    valid = np.ones(count(values), bool)
    for array in values.values():
        valid &= np.isfinite(array.reshape(len(valid), -1)).all(axis=1)
    for action in (a for symmetry in symmetries for a in symmetry.actions):
        if isinstance(action, Shares) and action.axis is not None:
            totals = action.site.read(values).sum(axis=action.axis + 1)
            valid &= (totals.reshape(len(valid), -1) <= 1).all(axis=1)
    logs = np.full(len(valid), -np.inf)
    if valid.any():
        logs[valid] = model.log_density(select(values, valid)).total
    return np.where(logs < np.inf, logs, -np.inf)


@dataclass(frozen=True)
class Target:
    """Its integral over the region, times the order of the group, is the evidence."""

    model: Model
    packing: Packing
    region: Region

    def log_density(self, points: Array, rows: ArrayLike = True) -> Array:
        """Under any labelling. It is evaluated at the mask `rows`, and is −inf elsewhere."""
        rows = np.broadcast_to(rows, len(points))
        values, jacobians = self.packing.constrained(points[rows])
        logs = np.full(len(points), -np.inf)
        if rows.any():
            logs[rows] = log_joint(self.model, self.region.symmetries, values) + jacobians
        return np.where(logs < np.inf, logs, -np.inf)

    def holds(self, points: Array) -> Array:
        """Which points lie in the region."""
        with np.errstate(all="ignore"):
            values, _ = self.packing.constrained(points)
            return self.region.holds({name: np.nan_to_num(v) for name, v in values.items()})

    def folded(self, points: Array, rng: np.random.Generator) -> Array:
        """The points' images in the region."""
        values = self.region.folded(self.packing.constrained(points)[0])
        return self.packing.unconstrained(values, rng)

    def images(self, cloud: Array, most: int, rng: np.random.Generator) -> list[Array]:
        """A cloud of points under each element but the identity that takes much of it into the
        region: at most `most` of them."""
        values = {name: np.nan_to_num(v) for name, v in self.packing.constrained(cloud)[0].items()}
        elements = self.region.elements(values)
        outside = np.flatnonzero(np.any([own.moved() for own in elements], axis=0))
        if not len(outside):
            return []
        codes = np.hstack([own.codes()[outside] for own in elements])
        _, firsts, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
        common = [i for i in np.argsort(-counts)[:most] if counts[i] > _MUCH * len(cloud)]
        rows = (np.full(len(cloud), row) for row in outside[firsts[common]])
        moved = (self.region.moved(values, [own[same] for own in elements]) for same in rows)
        return [self.packing.unconstrained(image, rng) for image in moved]

    def shuffled(self, points: Array, rng: np.random.Generator) -> Array:
        """The points' images under random elements."""
        values = shuffled(self.region.symmetries, self.packing.constrained(points)[0], rng)
        return self.packing.unconstrained(values, rng)

    def components(self) -> list[Array]:
        """The positions of each component's own numbers, for every symmetry."""
        found = []
        for symmetry in self.region.symmetries:
            views = [
                action.view(self.packing.positions(action.site), symmetry.k)[0]
                for action in symmetry.actions
                if isinstance(action, Along)
            ]
            found += [np.unique(own[own >= 0]) for own in np.hstack(views)] if views else []
        return found
