"""Match estimates to a reference, under any symmetry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.matching import features
from unswitch.discovery.reference.pairing import (
    LabelCounts,
    Metric,
    Pairing,
    Squares,
    relative,
    unit_lengths,
)
from unswitch.permutations.algebra import identity
from unswitch.permutations.assignment import assign_into, check_components
from unswitch.symmetries.actions import Along, Labels
from unswitch.symmetries.codes import sums_to_one
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Rotation, Symmetry
from unswitch.symmetries.sites import Values

ROUNDS = 3  # of matching, with the noise taken from the match before
_LEAST_PROFILE = 10  # entries, for a distribution to be compared as topics are


class Matched(NamedTuple):
    elements: Elements
    scores: Array  # (S, K), of each slot's component
    margins: Array  # (S): the extra cost of the second-best element, over a component's usual cost


def within(symmetry: Symmetry, reference: Values) -> Symmetry:
    """A symmetry with only its actions on the reference's variables."""
    own = [a for a in symmetry.actions if reference.keys() >= set(a.site.variables)]
    return symmetry.of(own, symmetry.k)


def metric_of(view: Array) -> Metric:
    """For one variable's components (S, K, m): memberships as they are, and topics by cosine."""
    if view.shape[2] < _LEAST_PROFILE:
        return "scaled"
    return "raw" if sums_to_one(view, 0) else "cosine" if sums_to_one(view, 1) else "scaled"


def usual_metric(symmetry: Symmetry, reference: Values) -> Metric:
    actions = [action for action in symmetry.actions if not isinstance(action, Labels)]
    if len(actions) != 1:
        return "scaled" if actions else "raw"
    return metric_of(actions[0].view(actions[0].site.read(reference), symmetry.k))


def _label_counts(symmetry: Symmetry, both: Values) -> LabelCounts | None:
    """The reference is the first row of `both`. What is in no component is counted as K."""
    k, tables = symmetry.k, []
    for action in symmetry.actions:
        if isinstance(action, Labels):
            values = action.site.read(both)
            fixed = np.isin(values, action.fixed).reshape(len(values), -1)
            first, *rest = np.where(fixed, k, action.indices(values).astype(np.intp))
            tables.append([np.bincount(first * (k + 1) + own, None, (k + 1) ** 2) for own in rest])
    if not tables:
        return None
    table = np.sum(tables, axis=0).reshape(-1, k + 1, k + 1)
    return LabelCounts(table[:, :k, :k], table[0, :k].sum(axis=1), table[:, :, :k].sum(axis=1))


def _numbers(
    symmetry: Symmetry, values: Values, metric: Metric, pending: Sequence[Symmetry]
) -> tuple[Array, Array]:
    """The components' numbers (S, K, d), and which of them (d) change sign."""
    square = any(isinstance(a, Along) and len(a.axes) == 2 for a in symmetry.actions)
    theta, columns = features(symmetry, values, pending, plain=not square)
    theta, signed = theta.astype(np.float64, copy=False), np.zeros(theta.shape[2], bool)
    for action, own in columns.items():
        turns = isinstance(action, Along) and action.signed and len(action.axes) < 2
        signed[own] = symmetry.flips and turns
        if metric == "cosine":
            theta[..., own] = unit_lengths(theta[..., own])
        elif metric == "scaled" and isinstance(symmetry, Rotation):
            theta[..., own] /= np.sqrt(np.mean(theta[..., own] ** 2)) or 1
    return theta, signed


def _best(symmetry: Symmetry, pairing: Pairing, squares: Squares) -> tuple[Elements, Array]:
    count, k = len(pairing.theta), symmetry.k
    order, margins = identity(count, k), np.full(count, np.inf)
    if symmetry.permutes:
        keys = pairing.theta if pairing.labels is None else squares.distances.swapaxes(1, 2)
        assign_into(squares.distances, np.ascontiguousarray(keys), order, margins)
    if not symmetry.flips:
        return Elements(order), margins
    products = chosen(squares.products, order)
    margins = np.minimum(margins, 4 * np.abs(products).min(axis=1))
    return Elements(order, np.where(products < 0, -1, 1)), margins


def chosen(pairs: Array, partners: Array) -> Array:
    """(S, K): the entry of `pairs` (S, K, J) for each slot's partner."""
    return np.take_along_axis(pairs, partners[..., None], axis=2)[..., 0]


def _rotated(theta: Array, target: Array) -> Matched:
    """Orthogonal Procrustes. The runner-up is the nearest mirror image."""
    left, sizes, right = np.linalg.svd(theta @ target.T)
    rotations = left @ right
    turned = rotations.swapaxes(1, 2) @ theta
    misfits = np.sum((turned - target) ** 2, axis=2)
    lengths = np.sum(turned**2 + target**2, axis=2) + np.finfo(float).tiny
    scores = np.maximum(1 - misfits / lengths, 0)
    return Matched(Elements.of_rotations(rotations), scores, relative(4 * sizes[:, -1], misfits))


def _pairing(
    symmetry: Symmetry,
    values: Values,
    reference: Values,
    metric: Metric,
    pending: Sequence[Symmetry],
) -> Pairing:
    both = {name: np.concatenate([reference[name], values[name]]) for name in symmetry.variables}
    theta, signed = _numbers(symmetry, both, metric, pending)
    present = np.ones((len(theta) - 1, symmetry.k), bool)
    return Pairing(theta[1:], theta[0], signed, metric, present, _label_counts(symmetry, both))


def match_one(
    symmetry: Symmetry,
    values: Values,
    reference: Values,
    metric: Metric | None = None,
    pending: Sequence[Symmetry] = (),
) -> Matched:
    """Bring `values` (S, ...) nearest to `reference` (1, ...), on the variables that it has."""
    check_components(symmetry.k)
    symmetry = within(symmetry, reference)
    metric = metric or usual_metric(symmetry, reference)
    pairing = _pairing(symmetry, values, reference, metric, pending)
    if isinstance(symmetry, Rotation):
        return _rotated(pairing.theta[..., pairing.signed], pairing.target[:, pairing.signed])
    pairing, before = pairing.first_guess(), None
    for _ in range(ROUNDS if metric == "scaled" else 1):
        squares = pairing.squares()
        elements, margins = _best(symmetry, pairing, squares)
        if before is not None and np.array_equal(before, elements.codes()):
            break
        signs = np.ones_like(elements.permutations) if elements.signs is None else elements.signs
        pairing, before = pairing.refitted(elements.permutations, signs), elements.codes()
    misfits, scores = (
        chosen(own, elements.permutations) for own in (squares.distances, squares.scores)
    )
    return Matched(elements, scores, relative(margins, misfits))


def scores_as_they_are(symmetry: Symmetry, values: Values, reference: Values) -> Array:
    """(S, K): the scores of estimates that were aligned in another way."""
    pairing = _pairing(symmetry, values, reference, "scaled", ())
    order = identity(len(pairing.theta), symmetry.k)
    return chosen(pairing.refitted(order, np.ones_like(order)).squares().scores, order)


def match_all(
    symmetries: Sequence[Symmetry], values: Values, reference: Values, metric: Metric | None = None
) -> list[Matched]:
    """Match each symmetry on what the later ones leave invariant, then in turn until none moves.

    The elements are to be applied in the order of the symmetries.
    """
    symmetries = [within(symmetry, reference) for symmetry in symmetries]
    current, found = dict(values), list[Matched]()
    for at, symmetry in enumerate(symmetries):
        found.append(match_one(symmetry, current, reference, metric, symmetries[at + 1 :]))
        if len(symmetries) > 1:
            current |= symmetry.apply(current, found[-1].elements)
    for _ in range(ROUNDS if len(symmetries) > 1 else 0):
        settled = True
        for at, symmetry in enumerate(symmetries):
            step = match_one(symmetry, current, reference, metric)
            current |= symmetry.apply(current, step.elements)
            found[at] = step._replace(elements=found[at].elements.then(step.elements))
            settled &= not step.elements.moved().any()
        if settled:
            break
    return found
