"""The ordering rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from unswitch.core.errors import InputError
from unswitch.permutations.ties import canonical
from unswitch.rules.arrays import component_draws
from unswitch.rules.loop import Labelling


def order(theta: Any, by: int | Sequence[int] = 0) -> Labelling:
    """Sort each draw of `theta` (S, K, d) by the coordinate `by`, or by several in turn.

    The other coordinates break ties. A margin is the least gap between neighbours.
    """
    theta = component_draws(theta)
    d, chosen = theta.shape[2], np.atleast_1d(by)
    if chosen.dtype.kind not in "iu" or not ((-d <= chosen) & (chosen < d)).all():
        raise InputError(
            f"by must be a coordinate from 0 to {d - 1}, or a list of them, not {by!r}."
        )
    keys = theta[..., list(dict.fromkeys([*(chosen % d), *range(d)]))]
    perms = canonical(keys)
    gaps = np.diff(np.take_along_axis(keys[..., 0], perms, axis=1), axis=1)
    return Labelling(perms, 0.0, gaps.min(axis=1, initial=np.inf))
