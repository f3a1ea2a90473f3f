"""How near the components of some estimates are to those of a reference, pair by pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from unswitch.core.errors import Array
from unswitch.rules.loop import spread_rows

# "scaled" divides each number by its own noise, "raw" takes the numbers as they are, and "cosine"
# ignores the length of each component.
Metric = Literal["scaled", "raw", "cosine"]

_PILOT_ROWS = 256
_PRIOR_RESIDUALS = 4.0  # the weight of what other numbers say about a number's noise
_LEAST_NOISE = 1e-3  # of a number's variance: what one that never errs says about the others
_MEDIAN_SQUARE = 0.455  # of a standard normal number
_LABEL_WEIGHT = 2.0  # so that an observation that changes cluster costs as much as two errors' sd


class Squares(NamedTuple):
    """For slot k and component j of each estimate, (S, K, J)."""

    distances: Array  # squared, under the better sign
    products: Array  # of the numbers that change sign
    scores: Array  # 1 for the same component, and 0 for one that is no nearer than any other


class LabelCounts(NamedTuple):
    """How many observations have each pair of labels (S, K, J), and each label alone."""

    together: Array
    reference: Array  # (K)
    own: Array  # (S, J)


@dataclass(frozen=True)
class Pairing:
    """Estimates `theta` (S, J, d) and a `target` (K, d). `signed` (d) marks what changes sign.

    `present` (S, J) is false for the components that an estimate lacks.
    """

    theta: Array
    target: Array
    signed: Array
    metric: Metric
    present: Array
    labels: LabelCounts | None = None
    precision: Array | float = 1.0

    def _spread(self) -> tuple[Array, Array]:
        """Each number's centre, which is 0 if it changes sign, and its variance about that."""
        rows = spread_rows(len(self.theta), _PILOT_ROWS)
        pooled = np.vstack([self.theta[rows][self.present[rows]], self.target])
        centre = np.where(self.signed, 0, pooled.mean(axis=0))
        varies = self.signed | (np.ptp(pooled, axis=0) > 0)
        return centre, np.mean((pooled - centre) ** 2, axis=0) * varies

    def _with_noise(self, squares: Array, count: int) -> Self:
        """With few residuals, a number's noise is drawn towards the usual share of its spread."""
        variance = self._spread()[1]
        varies = variance > 0
        if self.metric != "scaled" or not (varies.any() and count):
            return self
        shares = squares[varies] / variance[varies]
        usual = np.exp(np.log(shares + _LEAST_NOISE).mean())
        precision = np.zeros(len(variance))
        precision[varies] = (count + _PRIOR_RESIDUALS) / (count * shares + _PRIOR_RESIDUALS * usual)
        return replace(self, precision=precision / np.where(varies, variance, 1))

    def first_guess(self) -> Self:
        """Take the noise from each number's distance to the nearest of the reference's."""
        rows = spread_rows(len(self.theta), _PILOT_ROWS)
        own, target = (
            np.where(self.signed, np.abs(values), values)
            for values in (self.theta[rows][self.present[rows]], self.target)
        )
        nearest = np.full(own.shape, np.inf)
        for component in target:
            np.minimum(nearest, (own - component) ** 2, out=nearest)
        return self._with_noise(np.median(nearest, axis=0) / _MEDIAN_SQUARE, len(own))

    def refitted(self, partners: Array, signs: Array) -> Self:
        """Take the noise from a match: each slot's component (S, K), or -1, and its sign."""
        rows, slots = np.nonzero(partners >= 0)
        flips = np.where(self.signed, signs[rows, slots, None], 1)
        residuals = self.theta[rows, partners[rows, slots]] * flips - self.target[slots]
        return self._with_noise(np.sum(residuals**2, axis=0) / max(len(rows), 1), len(rows))

    def _distances(self, theta: Array, target: Array) -> tuple[Array, Array]:
        """The squared distances and the signed products (S, K, J)."""
        columns = theta.swapaxes(1, 2)
        products = (target * self.signed) @ columns
        inner = np.abs(products) + (target * ~self.signed) @ columns
        lengths = np.sum(target**2, axis=1)[:, None] + np.sum(theta**2, axis=2)[:, None]
        return np.maximum(lengths - 2 * inner, 0), products

    def squares(self) -> Squares:
        """A scaled distance is scored against the spacing of the reference's own components."""
        centre = self._spread()[0] if self.metric == "scaled" else 0.0
        theta, target = ((v - centre) * np.sqrt(self.precision) for v in (self.theta, self.target))
        distances, products = self._distances(theta, target)
        if self.metric == "scaled":
            apart = self._distances(target[None], target)[0][0]
            nearest = (apart + np.diag(np.full(len(apart), np.inf))).min(axis=1)
            far = np.maximum(nearest, np.median(nearest))[:, None]
        else:
            far = np.sum(target**2, axis=1)[:, None] + np.sum(theta**2, axis=2)[:, None]
        if self.labels is not None:
            sizes = self.labels.reference[:, None] + self.labels.own[:, None]
            distances += _LABEL_WEIGHT * (sizes - 2 * self.labels.together)
            far = far + _LABEL_WEIGHT * sizes
        shares = np.divide(distances, far, out=np.zeros_like(distances), where=far > 0)
        return Squares(distances, products, np.maximum(1 - shares, 0))


def unit_lengths(view: Array) -> Array:
    """Components (..., d) scaled to length one. One of zeros stays as it is."""
    lengths = np.linalg.norm(view, axis=-1, keepdims=True)
    return view / np.where(lengths > 0, lengths, 1)


def relative(margins: Array, misfits: Array) -> Array:
    """Margins in units of the mean misfit of a matched component."""
    usual = float(misfits.mean()) if misfits.size else 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(margins > 0, margins / usual, 0.0)
