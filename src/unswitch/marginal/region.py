"""One labelling's share of the parameter space.

The relabelled draws of a symmetric density fill a region whose images under the group cover the
space once. So the evidence is the group's order times the integral over that region, exactly,
however much the components overlap, and no sum over the whole group is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.discovery.proof.search import overlap
from unswitch.interop.density import Values, count
from unswitch.permutations.algebra import identity
from unswitch.permutations.assignment import assign
from unswitch.symmetries.actions import Action, Along
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Symmetry, apply_all

_PASSES = 8  # of matching the draws and fitting the slots to them


@dataclass(frozen=True)
class _Slots:
    """A Gaussian for each slot of a symmetry, over the numbers that `actions` show.

    The columns `logged` are positive, and `signed` ones change sign with their component.
    """

    symmetry: Symmetry
    actions: list[Action]
    logged: Array
    signed: Array
    means: Array  # (K, d)
    whiteners: Array  # (K, d, d)

    @classmethod
    def fitted(cls, symmetry: Symmetry, actions: list[Action], values: Values) -> _Slots:
        views = _views(symmetry, actions, values)
        flips = list(map(_flips, actions))
        signed = np.repeat(flips, [view.shape[2] for view in views]) & symmetry.flips
        logged = (np.concatenate(views, axis=2) > 0).all(axis=(0, 1)) & ~signed
        slots = cls(symmetry, actions, logged, signed, np.empty(0), np.empty(0))
        theta = slots._numbers(values)
        spread = np.diag(theta.var(axis=(0, 1)) + 1e-12)
        means, covariances = theta[0], np.tile(spread, (symmetry.k, 1, 1))
        for _ in range(_PASSES):
            whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
            slots = replace(slots, means=means, whiteners=whiteners)
            aligned = slots._numbers({**values, **symmetry.apply(values, slots.match(values))})
            means = aligned.mean(axis=0)
            covariances = np.einsum("ska,skb->kab", aligned - means, aligned - means) / len(theta)
            covariances += 0.1 * covariances * np.eye(len(spread)) + 1e-9 * spread
        return slots

    def _numbers(self, values: Values) -> Array:
        theta = np.concatenate(_views(self.symmetry, self.actions, values), axis=2)
        theta[..., self.logged] = np.log(np.maximum(theta[..., self.logged], 1e-300))
        return theta.clip(-1e100, 1e100)

    def match(self, values: Values) -> Elements:
        theta, symmetry = self._numbers(values), self.symmetry
        both = [theta, np.where(self.signed, -theta, theta)] if symmetry.flips else [theta]
        slots = list(zip(self.means, self.whiteners, strict=True))
        costs = np.array(  # (sign, slot, draw, component)
            [[(((x - mean) @ w.T) ** 2).sum(axis=2) for mean, w in slots] for x in both]
        ).swapaxes(1, 2)
        order = assign(costs.min(axis=0)) if symmetry.permutes else identity(len(theta), symmetry.k)
        flipped = np.take_along_axis(costs.argmin(axis=0), order[..., None], axis=2)[..., 0]
        return Elements(order, 1 - 2 * flipped if symmetry.flips else None)


def _flips(action: Action) -> bool:
    return isinstance(action, Along) and action.signed and len(action.axes) < 2


def _views(symmetry: Symmetry, actions: list[Action], values: Values) -> list[Array]:
    return [action.view(action.site.read(values), symmetry.k) for action in actions]


class Region:
    """The points that matching leaves as they are."""

    def __init__(self, symmetries: Sequence[Symmetry], values: Values) -> None:
        self.symmetries, self._slots = symmetries, []
        for position, symmetry in enumerate(symmetries):
            # Each is matched on what no other moves, so that they can be matched apart.
            others = [
                a.site
                for at, other in enumerate(symmetries)
                if at != position
                for a in other.actions
            ]
            own = [a for a in symmetry.actions if not any(overlap(a.site, site) for site in others)]
            if not own or (symmetry.flips and not any(map(_flips, own))):
                raise InputError(
                    f"{symmetry!r} moves nothing that the other symmetries leave alone, and the "
                    "evidence needs that. Break one of the symmetries in the model."
                )
            self._slots.append(_Slots.fitted(symmetry, own, values))

    @property
    def log_order(self) -> float:
        return sum(symmetry.log_order for symmetry in self.symmetries)

    def holds(self, values: Values) -> Array:
        inside = np.ones(count(values), bool)
        for slots in self._slots:
            inside &= ~slots.match(values).moved()
        return inside

    def elements(self, values: Values) -> list[Elements]:
        """For each symmetry, the elements that take each point into the region."""
        return [slots.match(values) for slots in self._slots]

    def moved(self, values: Values, elements: Sequence[Elements]) -> dict[str, Array]:
        return {**values, **apply_all(self.symmetries, elements, values)}

    def folded(self, values: Values) -> dict[str, Array]:
        """Each point's image in the region."""
        return self.moved(values, self.elements(values))


def shuffled(
    symmetries: Sequence[Symmetry], values: Values, rng: np.random.Generator
) -> dict[str, Array]:
    """Each point under a random element."""
    moved = dict(values)
    for symmetry in reversed(symmetries):
        moved |= symmetry.apply(moved, symmetry.random(count(values), rng))
    return moved
