"""Align estimates with each other, where there is no reference."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from unswitch import rules
from unswitch.core.errors import Array
from unswitch.discovery.matching import features
from unswitch.discovery.reference.matching import (
    Matched,
    match_all,
    scores_as_they_are,
    usual_metric,
)
from unswitch.discovery.reference.pairing import Metric
from unswitch.rules.loop import spread_rows
from unswitch.symmetries.actions import Labels
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Symmetry, apply_all
from unswitch.symmetries.sites import Values

MANY = 20  # estimates, from which their own spread shows their structure and weighs the match
_STARTS = 4
_MOST_ROUNDS = 10


def _commonest(labels: Array) -> Array:
    names = np.unique(labels)
    return names[np.argmax([np.sum(labels == name, axis=0) for name in names], axis=0)][None]


def _centre(
    symmetries: Sequence[Symmetry], values: Values, found: list[Matched]
) -> dict[str, Array]:
    """The mean of the aligned estimates, or for labels the commonest."""
    aligned = {**values, **apply_all(symmetries, [own.elements for own in found], values)}
    actions = [action for symmetry in symmetries for action in symmetry.actions]
    labelled = {name for a in actions if isinstance(a, Labels) for name in a.site.variables}
    return {
        name: _commonest(own) if name in labelled else own.mean(axis=0, keepdims=True)
        for name, own in aligned.items()
    }


def _recentred(
    symmetries: Sequence[Symmetry], values: Values, metric: Metric | None, start: int
) -> list[Matched]:
    found = match_all(
        symmetries, values, {name: own[[start]] for name, own in values.items()}, metric
    )
    for _ in range(_MOST_ROUNDS):
        before, found = (
            found,
            match_all(symmetries, values, _centre(symmetries, values, found), metric),
        )
        pairs = zip(before, found, strict=True)
        if all(
            np.allclose(a.elements.matrices(), b.elements.matrices(), atol=1e-4) for a, b in pairs
        ):
            break
    return found


def _by_bayes_rule(symmetry: Symmetry, values: Values) -> Matched:
    theta = features(symmetry, values).theta
    labelling = rules.bayes(theta, margins=True)
    assert labelling.margins is not None
    elements = Elements(labelling.permutations)
    found = Matched(elements, np.empty(0), labelling.margins / theta.shape[2])
    aligned, centre = symmetry.apply(values, elements), _centre([symmetry], values, [found])
    return found._replace(scores=scores_as_they_are(symmetry, aligned, centre))


def _sorted(symmetry: Symmetry, values: Values, found: Matched) -> Matched:
    """The same match, with the components in the order of their first number."""
    means = features(symmetry, symmetry.apply(values, found.elements), plain=True).theta.mean(
        axis=0
    )
    order = np.lexsort(means.T[::-1])
    return Matched(
        found.elements.then(Elements(order[None])), found.scores[:, order], found.margins
    )


def match_each_other(
    symmetries: Sequence[Symmetry], values: Values, metric: Metric | None
) -> list[Matched]:
    """Match every estimate to their mean, and take the mean again, until none moves."""
    values = {name: values[name] for symmetry in symmetries for name in symmetry.variables}
    first, count = symmetries[0], len(next(iter(values.values())))
    plain = len(symmetries) == 1 and isinstance(first, Permutation)
    plain = plain and (metric or usual_metric(first, values)) == "scaled"
    if plain and count >= MANY:
        found = [_by_bayes_rule(first, values)]
    else:
        ends = [_recentred(symmetries, values, metric, row) for row in spread_rows(count, _STARTS)]
        found = max(ends, key=lambda end: round(sum(own.scores.mean() for own in end), 6))
    return [_sorted(first, values, found[0])] if plain else found
