"""A few numbers for each component of each draw, along which components are likely to be apart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.readings import is_whole
from unswitch.draws.lazy import Lazy
from unswitch.rules.loop import spread_rows

_COORDINATES = 4  # that are taken singly
_ANCHORS = 3
_CANDIDATES = 1024  # coordinates, among which the sharpest are chosen
_NUMBERS = 2**20  # the most that are looked at for one axis, unless few draws would remain
_LEAST_DRAWS = 120
_PROFILED = 2**22  # numbers in all profiles, of which an axis of many thousands has fewer
_PILOT_DRAWS = 24


@dataclass(frozen=True)
class Profiles:
    """`values` is (F, chain, draw, K), for the draws `kept` of each chain.

    The first profiles are the `coordinates` of the view. `steps` (F) is the smallest difference
    that each can show: 1 for whole numbers.
    """

    values: Array
    steps: Array
    coordinates: Array
    kept: Array

    def coordinate(self, profile: int) -> int:
        """The view's coordinate behind a profile, or for a projection the sharpest."""
        return int(self.coordinates[profile if profile < len(self.coordinates) else 0])


def sharpest(view: Array) -> tuple[Array, Array]:
    """A view's coordinates, those whose sorted values vary least first, and one over that noise."""
    candidates = spread_rows(view.shape[2], _CANDIDATES)
    pilot = view[spread_rows(len(view), _PILOT_DRAWS)][:, :, candidates]
    ordered = np.sort(np.nan_to_num(pilot.astype(np.float64), posinf=0, neginf=0), axis=1)
    total = ordered.var(axis=(0, 1))
    noise = ordered.var(axis=0).mean(axis=0) + 1e-12 * total + is_whole(ordered) / 12
    best = np.argsort(-total / (noise + 1e-300), kind="stable")
    return candidates[best], (total[best] > 0) / np.sqrt(noise[best] + 1e-300)


def profiles(view: Array, chains: int) -> Profiles:
    """The sharpest coordinates of a view (S, K, d), and its projections on one draw's components.

    None of them is fitted to a labelling, so they show no gap that is not in the draws.
    """
    draws, k, d = view.shape
    best, sharpness = sharpest(view) if d > 1 else (np.zeros(1, np.intp), np.ones(1))
    length = draws // chains
    used = min(len(best), max(_NUMBERS // (k * draws), 64))
    kept = spread_rows(length, max(_NUMBERS // (k * used), _LEAST_DRAWS) // chains + 2)
    rows = (np.arange(chains)[:, None] * length + kept).ravel()
    if isinstance(view, Lazy):
        view = view[:, :, best[:used]][rows]
    elif len(kept) < length:
        view = view[np.ix_(rows, np.arange(k), best[:used])]
    else:
        view = view[:, :, best[:used]]
    view = view.astype(np.float64, copy=False)
    if not np.isfinite([view.min(), view.max()]).all():
        view = np.nan_to_num(view, posinf=0, neginf=0)
    most = max(_PROFILED // (len(view) * k), 1)
    own = min(used, _COORDINATES, most)
    directions = np.eye(used, own)
    if used > 1:  # components may be apart jointly and in no single coordinate
        anchors = view[len(view) // 3] * sharpness[:used]
        anchors = anchors - anchors.mean(axis=0)
        far = np.argsort(-np.sum(anchors**2, axis=1), kind="stable")[: min(_ANCHORS, k - 1)]
        far = far[: most - own]
        directions = np.hstack([directions, (anchors[far] * sharpness[:used]).T])
    flat = view.reshape(-1, used)
    values = (directions.T @ flat.T if used > 1 else flat).reshape(-1, chains, len(kept), k)
    steps = is_whole(view[:_PILOT_DRAWS]) * np.abs(directions).max(axis=0)
    return Profiles(values, steps, best[:own], kept)
