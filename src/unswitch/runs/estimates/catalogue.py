"""A catalogue of components that appear and vanish from one draw or run to the next.

Each entry is a Gaussian with a probability of being present. Draws are matched to the entries and
the entries refitted, in turn. Entries are then split or dropped while that lowers the BIC.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.permutations.assignment import MAX_COMPONENTS
from unswitch.rules.gaussian import Gaussian, Slots
from unswitch.rules.loop import recentre, spread_rows, sweep

_SEARCHED = 1000  # draws
_MOST_SWEEPS = 30
_GAIN = 1.0  # in BIC, below which a change is not worth making
_TRIED_SPLITS, _TRIED_DROPS = 3, 6  # the most promising that may fail before the search ends
_SPLIT_COORDINATES = 8
_STARTS = 6
_FEW_MEMBERS = 5  # too few to show an entry's own spread, so that the other entries' is taken
_STRANGER = 10.0  # usual standard deviations, past which two of those few are not one component


class _State(NamedTuple):
    """`order` (S, E) holds each entry's component. Those from the draws' width up are absent."""

    order: Array
    slots: Slots
    length: float


def _criterion(theta: Array, present: Array, entries: int) -> Gaussian:
    more = [(0, 0), (0, entries - theta.shape[1])]
    return Gaussian(np.pad(theta, [*more, (0, 0)]), np.pad(present, more))


def _settled(theta: Array, present: Array, slots: Slots) -> _State:
    count, entries = len(theta), len(slots.mean)
    criterion, order = _criterion(theta, present, entries), None
    for _ in range(_MOST_SWEEPS):
        done = sweep(criterion, slots, sums=True)
        slots, objective = criterion.update(done.sums, count, slots)
        if order is not None and np.array_equal(order, done.perms):
            break
        order = done.perms
    return _State(
        done.perms, slots, objective + entries * (2 * theta.shape[2] + 1) * math.log(count)
    )


def _length(members: Array) -> float:
    """Twice the negative log likelihood of one part of a Gaussian mixture, up to a constant.

    The members are in units of the spread of all components. A part with few is taken to be wide.
    """
    variances = members.var(axis=0) + 1 / (1 + len(members)) ** 3
    return float(len(members) * (np.log(variances).sum() - 2 * math.log(len(members))))


def _halves(members: Array) -> Iterator[Array]:
    """Ways to part an entry's members: along a coordinate, or the core from the stragglers."""
    scores = (members - np.median(members, axis=0)) / (members.std(axis=0) + 1e-300)
    for column in scores.T[np.argsort(-members.var(axis=0), kind="stable")[:_SPLIT_COORDINATES]]:
        ordered = np.sort(column)
        yield column > column.mean()
        yield column > ordered[np.diff(ordered).argmax()]
    remoteness = np.sum(scores**2, axis=1)
    for share in (0.5, 0.75, 0.9, 0.97):
        yield remoteness > np.quantile(remoteness, share)


def _splits(theta: Array, present: Array, state: _State) -> Iterator[Slots]:
    """The entries with one of them split in two, the most promising first."""
    count, entries = state.order.shape
    criterion = _criterion(theta, present, entries + 1)
    variance = criterion.pooled[1]
    standard = criterion.theta[..., variance > 0] / np.sqrt(variance[variance > 0])
    found = []
    for entry, own in enumerate(state.order.T):
        rows = np.flatnonzero(criterion.occupied[np.arange(count), own])
        members = standard[rows, own[rows]]
        parts = _halves(members) if len(rows) >= _FEW_MEMBERS else ()
        changes = [
            (sum(_length(members[side]) for side in (part, ~part)), rows[part])
            for part in parts
            if 0 < part.sum() < len(part)
        ]
        if changes:
            length, moved = min(changes, key=lambda change: change[0])
            found.append(((length - _length(members)) / math.sqrt(len(rows)), entry, moved))
    for _, entry, moved in sorted(found, key=lambda split: split[0])[:_TRIED_SPLITS]:
        order = np.column_stack([state.order, np.full(count, entries)])
        order[moved, entries], order[moved, entry] = order[moved, entry], entries
        yield criterion.fitted(order)


def _drops(slots: Slots, width: int, most: int) -> Iterator[Slots]:
    """The entries without one of them, and first one that a commoner entry would explain."""
    if len(slots.mean) > width:
        squares = np.sum((slots.mean[:, None] - slots.mean) ** 2 * slots.precision, axis=2)
        rank = np.argsort(np.argsort(slots.empty_cost, kind="stable"))
        nearest = np.where(rank[:, None] < rank, squares, np.inf).min(axis=1)
        for entry in np.argsort(nearest, kind="stable")[:most]:
            yield Slots(*(np.delete(part, entry, axis=0) for part in slots))


def _rivals(theta: Array, present: Array, state: _State) -> Iterator[_State]:
    """Half of an entry that is split may repeat another, so a drop may follow a split."""
    width = theta.shape[1]
    for slots in _splits(theta, present, state) if state.order.shape[1] < MAX_COMPONENTS else ():
        yield (larger := _settled(theta, present, slots))
        yield from (_settled(theta, present, own) for own in _drops(larger.slots, width, 1))
    yield from (_settled(theta, present, own) for own in _drops(state.slots, width, _TRIED_DROPS))


def _improved(theta: Array, present: Array, state: _State) -> _State | None:
    better = (own for own in _rivals(theta, present, state) if own.length < state.length - _GAIN)
    return next(better, None)


def _without_strangers(theta: Array, order: Array) -> Array:
    """The entries, with each rare one parted into its members that are near each other."""
    members = [theta[own >= 0, own[own >= 0]] for own in order.T]
    variances = [own.var(axis=0) for own in members if len(own) >= _FEW_MEMBERS]
    usual = np.median(variances, axis=0) if variances else np.zeros(theta.shape[2])
    if not usual.any():
        return order
    entries = []
    for own, values in zip(order.T, members, strict=True):
        rows, scaled = np.flatnonzero(own >= 0), values[:, usual > 0] / np.sqrt(usual[usual > 0])
        while len(rows):
            far = np.mean((scaled - scaled[0]) ** 2, axis=1) > _STRANGER**2
            far &= len(values) < _FEW_MEMBERS
            entries.append(np.where(np.isin(np.arange(len(own)), rows[~far]), own, -1))
            rows, scaled = rows[far], scaled[far]
    return np.column_stack(entries)


def catalogue(theta: Array, present: Array) -> Array:
    """For `theta` (S, J, d), the component (S, E) of each entry in each draw, or -1 if it has none.

    The entries are in the order of their first number.
    """
    theta = np.where(present[..., None], theta, 0.0)
    fullest = present.sum(axis=1).argmax()
    rows = np.union1d(spread_rows(len(theta), _SEARCHED), [fullest])
    some, had = theta[rows], present[rows]
    state = _settled(some, had, recentre(Gaussian(some, had), starts=_STARTS).centre)
    while (better := _improved(some, had, state)) is not None:
        state = better
    criterion = _criterion(theta, present, state.order.shape[1])
    order = sweep(criterion, state.slots).perms
    order = np.where(np.take_along_axis(criterion.occupied, order, axis=1), order, -1)
    order = _without_strangers(theta, order[:, (order >= 0).any(axis=0)])
    return order[:, np.lexsort(means_of(theta, order).T[::-1])]


def means_of(theta: Array, order: Array) -> Array:
    """(E, d): the mean of each entry's members."""
    return np.array([theta[own >= 0, own[own >= 0]].mean(axis=0) for own in order.T])
