"""One chunk of replicates, from its arguments alone: simulate or resample, fit, and label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.mixtures import moves
from unswitch.mixtures.driver import converge, finish
from unswitch.mixtures.em import climb
from unswitch.mixtures.information import standard_errors
from unswitch.mixtures.maxima import SAME_HEIGHT
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data
from unswitch.mixtures.starts import starting_points
from unswitch.studies import label_free, samples
from unswitch.studies.checkpoints import Chunk
from unswitch.studies.estimates import Estimate
from unswitch.studies.fitters import (
    AMBIGUOUS,
    DEGENERATE,
    EMPTY,
    FAILED,
    LOCAL,
    OTHER,
    SCORES,
    UNCONVERGED,
    Estimator,
    Replicate,
    scores,
)
from unswitch.studies.schemes import Labeller
from unswitch.studies.translation import in_layout

_CLEAR_MARGIN = 6.0  # in n·SS, which makes the best match twenty times as likely as the next
_LOOSE_TOLERANCE, _LOOSE_STEPS = 1e-5, 100  # enough to choose among a replicate's starts
_CHUNK_NUMBERS, _CHUNK_REPLICATES = 2**21, 50


class Replicates(NamedTuple):
    """Arrays with a row for each replicate. Mixtures are rows (K, 1 + D) in the data's units."""

    estimate: Array  # with meaningless labels; NaN where the fit failed, or is of another model
    error: Array  # the standard errors that go with it
    limits: Array  # (R, 2, K, 1 + D), the ends of the estimator's own intervals, if it can have any
    complete: Array  # θ*, with the true labels; NaN where a component has too few observations
    labels: Array  # (R, scheme, K)
    complete_labels: Array  # what each scheme makes of θ*
    margin: Array  # n × the gap in SS between the best match to the truth and the next
    alpha: Array  # α(y)
    mixing: Array  # (R, 1 + D, 3), the errors in each number's mixing distribution
    scores: Array  # (R, SCORES)
    flags: Array


class Fits(NamedTuple):
    """The part of `Replicates` that an estimator gives."""

    estimate: Array
    error: Array
    limits: Array
    mixing: Array
    scores: Array
    flags: Array
    messages: dict[int, str]


@dataclass(frozen=True)
class BatchedEM:
    """The built-in EM with the truth's own family and K, on all of a chunk's replicates at once."""

    starts: int
    from_truth: bool
    tolerance: float

    def fit(
        self, model: Model, data: Data, truth: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """theta and flags. If the truth is no start, its climb shows what the starts missed."""
        theta = np.broadcast_to(moves.inside(model, truth), (count, 1, *truth.shape))
        known = np.full(count, -np.inf)
        if self.starts:
            theta = np.hstack([theta, starting_points(model, data, len(truth), self.starts, rng)])
            found = climb(model, data, theta, max(self.tolerance, _LOOSE_TOLERANCE), _LOOSE_STEPS)
            known = np.where(found.sound[:, 0], found.height[:, 0], known)
            ends = finish(
                model, data, found.pick(np.s_[:, 1 - self.from_truth :]), 1, self.tolerance
            )
        else:
            ends = converge(model, data, theta, self.tolerance).pick(np.s_[:, 0])
        flags = DEGENERATE * ~ends.sound + UNCONVERGED * ~ends.converged
        flags += LOCAL * (ends.height < known - 2 * SAME_HEIGHT)
        finite = np.isfinite(ends.theta).all(axis=(1, 2))
        ends.theta[~finite] = np.nan
        return ends.theta, np.where(finite, flags, FAILED)


@dataclass(frozen=True)
class Cell:
    """One truth, sample size and estimator. With `chances`, the model's own rows are resampled."""

    truth: Mixture
    n: int
    labeller: Labeller
    schemes: tuple[str, ...]
    estimator: BatchedEM | Estimator
    alpha_draws: int = 0
    with_errors: bool = True
    with_scores: bool = False
    chances: Array | None = None  # each row's classification probabilities
    unanswered: Array | None = None  # answers that stay missing in simulated data

    @property
    def model(self) -> Model:
        return self.labeller.model

    @property
    def chunk(self) -> int:
        """The replicates in a chunk."""
        rows = self.n if self.chances is None else len(self.chances)
        size = rows * max(len(self.model.data.pairs), self.truth.k)
        return int(np.clip(_CHUNK_NUMBERS // size, 1, _CHUNK_REPLICATES))

    @property
    def replicate_bytes(self) -> int:
        return 8 * (5 + len(self.schemes)) * self.truth.rows.size

    def _as_given(self, drawn: samples.Samples, rng: np.random.Generator) -> list[Replicate]:
        """The replicates as a user's fitter takes them, each with a second sample to predict."""
        x, decode = self.model.observations.x, self.truth.family.decode
        return [
            Replicate(
                decode(y), x, members.argmax(axis=0), decode(self.truth.draw(self.n, x, rng)[0])
            )
            for y, members in zip(drawn.y, drawn.members, strict=True)
        ]

    def _fit_together(
        self, em: BatchedEM, drawn: samples.Samples, streams: list[np.random.Generator]
    ) -> Fits:
        model, count = self.model, len(drawn.members)
        theta, flags = em.fit(model, drawn.data, self.labeller.truth, count, streams[0])
        rows, errors = model.outward(theta), np.full(theta.shape, np.nan)
        if self.with_errors and len(sound := np.flatnonzero(flags & (FAILED | DEGENERATE) == 0)):
            errors[sound] = standard_errors(model, drawn.data.sample(sound), theta[sound])
        found = np.full((count, len(SCORES)), np.nan)
        for r, replicate in enumerate(
            self._as_given(drawn, streams[1]) if self.with_scores else ()
        ):
            if flags[r] != FAILED:
                mixture = Mixture.from_rows(self.truth.family, rows[r], self.truth.layout)
                found[r] = scores(Estimate(mixture.k, mixture), replicate, self.truth)
        mixing = label_free.mixing_errors(rows, self.truth.rows)
        return Fits(rows, errors, np.empty((count, 0, *rows.shape[1:])), mixing, found, flags, {})

    def _fit_each(
        self, estimator: Estimator, drawn: samples.Samples, streams: list[np.random.Generator]
    ) -> Fits:
        truth, count = self.truth, len(drawn.members)
        values = np.full((count, 4, *truth.rows.shape), np.nan)  # estimate, error, lower, upper
        mixing = np.full((count, truth.layout.size, 3), np.nan)
        found = np.full((count, len(SCORES)), np.nan)

        def record(r: int, estimate: Estimate, replicate: Replicate) -> None:
            scored, own, k = scores(estimate, replicate, truth), estimate.mixture, estimate.k
            if (
                own is not None
                and (rows := in_layout(own.parameters, own.family, truth, k)) is not None
            ):
                if k == truth.k:
                    ends = (estimate.reported.get(end, {}) for end in ("lower", "upper"))
                    parts = (estimate.errors(replicate.y, replicate.x), *ends)
                    laid = [
                        in_layout(part, own.family, truth, k) if part else None for part in parts
                    ]
                    values[r] = [rows, *(rows * np.nan if part is None else part for part in laid)]
                mixing[r] = label_free.mixing_errors(rows[None], truth.rows)[0]
            found[r] = scored

        flags, messages = estimator.each(
            self._as_given(drawn, streams[1]), truth.family, streams[0], record
        )
        flags += OTHER * (np.isnan(values[:, 0, 0, 0]) & (flags != FAILED))
        return Fits(values[:, 0], values[:, 1], values[:, 2:], mixing, found, flags, messages)

    @threads.reproducible
    def run(self, seed: tuple[int, ...], count: int, first: int | None = None) -> Chunk:
        """A chunk of `count` replicates. A fitter that takes them in turn stops after `first`."""
        drawing, fitting, redrawing, predicting = np.random.default_rng(seed).spawn(4)
        model, labeller = self.model, self.labeller
        if self.chances is None:
            drawn = samples.simulated(self.truth, model, self.n, count, self.unanswered, drawing)
        else:
            drawn = samples.resampled(model, self.chances, count, drawing)
        if isinstance(self.estimator, BatchedEM):
            fits = self._fit_together(self.estimator, drawn, [fitting, predicting])
        else:
            drawn = drawn.first(first or count)
            fits = self._fit_each(self.estimator, drawn, [fitting, predicting])

        absent = fits.flags & (FAILED | OTHER) > 0
        theta = np.where(absent[:, None, None], labeller.truth, model.inward(fits.estimate))
        stats = drawn.statistics()
        complete, sound = samples.complete_estimates(labeller, stats)
        known = drawn.known(complete)
        labels, complete_labels = (
            np.stack([labeller.label(s, values, known) for s in self.schemes], 1).astype(np.int8)
            for values in (theta, complete)
        )
        nearest = labeller.nearest(theta)
        alpha = samples.alpha(
            labeller, drawn, theta, nearest.permutations, self.alpha_draws, redrawing
        )
        assert nearest.margins is not None
        alpha[absent] = nearest.margins[absent] = complete[~sound] = np.nan
        unclear = nearest.margins < np.maximum(_CLEAR_MARGIN / self.n, nearest.losses)
        flags = fits.flags + EMPTY * (stats[..., 0] < 0.5).any(axis=1) + AMBIGUOUS * unclear
        done = Replicates(
            estimate=fits.estimate,
            error=fits.error,
            limits=fits.limits,
            complete=model.outward(complete),
            labels=labels,
            complete_labels=complete_labels,
            margin=self.n * nearest.margins,
            alpha=alpha,
            mixing=fits.mixing,
            scores=fits.scores,
            flags=flags.astype(np.int8),
        )
        return Chunk(done._asdict(), fits.messages)


class Outcomes(NamedTuple):
    """A cell and all its replicates."""

    cell: Cell
    replicates: Replicates
