"""Folding: moving a point by the element of its group that brings it nearest to a centre."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.permutations.search import BEST, Form, search, search_space, split_form
from unswitch.samplers.amor.group import Group, Swaps

BUDGET = 20_000  # nodes in one search over permutations
_RESTARTS = 20  # random elements from which a thorough descent starts again
_LEAST_GAIN = 1e-9  # of a squared distance, so that rounding cannot send a descent in circles

Space = tuple[Array, ...]


class Cell(NamedTuple):
    """The points that are nearer to `centre`, under `precision`, than their images are.

    If `searched`, the nearest permutation is found exactly, with `form`. Otherwise the best of
    the `swaps` is taken for as long as one helps.
    """

    centre: Array
    precision: Array
    searched: bool
    form: Form
    swaps: Swaps


class Point(NamedTuple):
    """A point and its image in a cell: folded[i] = signs[i] · raw[order[i]]."""

    raw: Array
    folded: Array
    order: Array
    signs: Array


class Scratch(NamedTuple):
    space: Space
    perm: Array
    vector: Array


def cell_of(group: Group, swaps: Swaps, centre: Array, covariance: Array) -> Cell:
    units = np.outer(*[np.diag(covariance) ** -0.5] * 2)  # so that the inverse ignores them
    precision = np.linalg.inv(covariance * units) * units
    precision = (precision + precision.T) / 2
    form = split_form(precision, *group.rows) if group.rows else split_form(np.eye(1), 1, 1)
    return Cell(centre.copy(), precision, group.rows is not None, form, swaps)


@kernel
def point_at(raw: Array) -> Point:
    return Point(raw.copy(), raw.copy(), np.arange(len(raw)), np.ones(len(raw)))


@kernel
def scratch_for(cell: Cell) -> Scratch:
    k, d, _ = cell.form.blocks.shape
    size = len(cell.centre)
    return Scratch(search_space(k, d, size - k * d), np.empty(k, np.int64), np.empty(size))


@lean
def distance(precision: Array, x: Array, y: Array) -> float:
    """(x − y)ᵀ precision (x − y)."""
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            total += (x[i] - y[i]) * precision[i, j] * (x[j] - y[j])
    return total


@lean
def search_about(
    form: Form, x: Array, centre: Array, mode: int, slack: float, scratch: Scratch
) -> tuple[float, float, bool]:
    """`search` for points whose components are followed by shared numbers."""
    own = form.blocks.shape[0] * form.blocks.shape[1]
    for i in range(own, len(x)):
        scratch.vector[i] = x[i] - centre[i]
    shared = scratch.vector[own:]
    return search(form, x, centre, shared, mode, slack, BUDGET, scratch.perm, scratch.space)


@lean
def _best_swap(cell: Cell, x: Array, pull: Array) -> int:
    """The swap that brings `x` nearest to the centre, or −1 if none brings it nearer."""
    ends, slots, sources, signs = cell.swaps
    for i in range(len(x)):
        pull[i] = 0.0
        for j in range(len(x)):
            pull[i] += 2 * cell.precision[i, j] * (x[j] - cell.centre[j])
    best, least = -1, -_LEAST_GAIN
    for swap in range(len(ends) - 1):
        change = 0.0
        for a in range(ends[swap], ends[swap + 1]):
            slope = pull[slots[a]]
            for b in range(ends[swap], ends[swap + 1]):
                step = signs[b] * x[sources[b]] - x[slots[b]]
                slope += cell.precision[slots[a], slots[b]] * step
            change += slope * (signs[a] * x[sources[a]] - x[slots[a]])
        if change < least:
            best, least = swap, change
    return best


@lean
def _descend(cell: Cell, point: Point, scratch: Scratch) -> None:
    ends, slots, sources, signs = cell.swaps
    for i in range(len(point.raw)):
        point.folded[i], point.order[i], point.signs[i] = point.raw[i], i, 1.0
    for _ in range(2 * len(ends)):
        swap = _best_swap(cell, point.folded, scratch.vector)
        if swap < 0:
            return
        for a in range(ends[swap], ends[swap + 1]):
            i, j, sign = slots[a], sources[a], signs[a]
            if i <= j:
                point.folded[i], point.folded[j] = sign * point.folded[j], sign * point.folded[i]
                point.signs[i], point.signs[j] = sign * point.signs[j], sign * point.signs[i]
                point.order[i], point.order[j] = point.order[j], point.order[i]


@lean
def fold(cell: Cell, point: Point, scratch: Scratch) -> bool:
    """Fill a point from its raw values. False if the search was cut short."""
    if not cell.searched:
        _descend(cell, point, scratch)
        return True
    finished = search_about(cell.form, point.raw, cell.centre, BEST, 0.0, scratch)[2]
    k, d, _ = cell.form.blocks.shape
    for slot in range(k):
        for a in range(d):
            point.order[slot * d + a] = scratch.perm[slot] * d + a
    for i in range(len(point.raw)):
        point.folded[i] = point.raw[point.order[i]]
    return finished


@kernel
def _fold_each(cell: Cell, points: Array) -> tuple[Array, Array]:
    folded, distances = np.empty_like(points), np.empty(len(points))
    point, scratch = point_at(cell.centre), scratch_for(cell)
    for s in range(len(points)):
        for i in range(points.shape[1]):
            point.raw[i] = points[s, i]
        fold(cell, point, scratch)
        for i in range(points.shape[1]):
            folded[s, i] = point.folded[i]
        distances[s] = distance(cell.precision, point.folded, cell.centre)
    return folded, distances


def fold_all(
    group: Group, cell: Cell, points: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points (S, size) from anywhere, folded into the cell, and their squared distances."""
    best, least = _fold_each(cell, np.ascontiguousarray(points))
    for _ in range(_RESTARTS if group.symmetries and not cell.searched else 0):
        folded, distances = _fold_each(cell, group.shuffled(points, rng))
        nearer = distances < least
        best[nearer], least[nearer] = folded[nearer], distances[nearer]
    return best, least
