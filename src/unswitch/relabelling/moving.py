"""Apply each draw's elements: at once to draws in memory, and to stored ones as they are read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.lazy import Lazy, each_draw
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Symmetry, apply_all
from unswitch.symmetries.sites import Values


def _block(symmetry: Symmetry, elements: Elements, name: str, rows: Array, *own: Array) -> Array:
    return symmetry.apply(dict(zip(symmetry.variables, own, strict=True)), elements[rows])[name]


def moved_values(
    symmetries: Iterable[Symmetry],
    elements: Iterable[Elements],
    values: Values,
    rows: Mapping[str, Array] | None = None,
) -> dict[str, Array]:
    """`apply_all`, for values of which some may be lazy."""
    if not any(isinstance(own, Lazy) for own in values.values()):
        return apply_all(symmetries, elements, values, rows)
    moved: dict[str, Array] = {}
    for symmetry, own in zip(symmetries, elements, strict=True):
        for action in symmetry.actions if own.moved().any() else ():
            part = symmetry.of([action], symmetry.k)
            sources = [moved.get(name, values[name]) for name in part.variables]
            present = (rows or {}).get(part.variables[0], np.arange(len(own)))
            for name in part.variables:
                moved[name] = each_draw(partial(_block, part, own, name), present, *sources)
    return moved
