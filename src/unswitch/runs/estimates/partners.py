"""Match components to a reference of another size, and leave out those that have no partner."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.reference.matching import ROUNDS, chosen
from unswitch.discovery.reference.pairing import Metric, Pairing, relative
from unswitch.permutations.assignment import assign

# The least score of a pair. A cosine of 0.8 is the customary bar for mutational signatures.
LEAST_SCORES: dict[Metric, float] = {"scaled": 0.5, "raw": 0.5, "cosine": 0.8}


class Partners(NamedTuple):
    """For each estimate and each of the reference's components, (S, K)."""

    components: Array  # -1 for none
    signs: Array
    scores: Array  # NaN for none
    margins: Array  # (S)


def _assigned(gains: Array) -> tuple[Array, Array]:
    """The pairs (S, K) with the largest sum of `gains` (S, K, J), and that sum."""
    _, k, width = gains.shape
    size = max(k, width)
    square = np.pad(gains, [(0, 0), (0, size - k), (0, size - width)])
    order = assign(-square)
    own = chosen(square, order)[:, :k]
    return np.where(own > 0, order[:, :k], -1), own.sum(axis=1)


def _margins(gains: Array, components: Array, totals: Array) -> Array:
    """The least that an estimate loses if one of its pairs is forbidden."""
    margins = np.full(len(gains), np.inf)
    for slot, own in enumerate(components.T):
        if len(rows := np.flatnonzero(own >= 0)):
            without = gains[rows]
            without[np.arange(len(rows)), slot, own[rows]] = 0
            margins[rows] = np.minimum(margins[rows], totals[rows] - _assigned(without)[1])
    return margins


def scored(pairing: Pairing, components: Array) -> Partners:
    """The scores and margins of a match that was made in another way."""
    squares = pairing.refitted(components, np.ones_like(components)).squares()
    gains = squares.scores * pairing.present[:, None]
    scores = np.where(components >= 0, chosen(squares.scores, components), np.nan)
    margins = _margins(gains, components, np.nansum(scores, axis=1))
    misfits = 1 - scores[components >= 0]
    return Partners(components, np.ones_like(components), scores, relative(margins, misfits))


def find_partners(pairing: Pairing, least_score: float) -> Partners:
    """The pairs whose scores pass `least_score` by the most in all."""
    pairing = pairing.first_guess()
    for _ in range(ROUNDS):
        squares = pairing.squares()
        gains = np.maximum(squares.scores - least_score, 0) * pairing.present[:, None]
        components, totals = _assigned(gains)
        signs = np.where(chosen(squares.products, components) < 0, -1, 1)
        pairing = pairing.refitted(components, signs)
    scores = np.where(components >= 0, chosen(squares.scores, components), np.nan)
    margins = relative(_margins(gains, components, totals), 1 - scores[components >= 0])
    return Partners(components, signs, scores, margins)
