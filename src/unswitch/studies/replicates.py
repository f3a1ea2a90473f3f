"""One chunk of replicates, from its arguments alone: simulate or resample, fit, and label."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel
from unswitch.core.errors import Array, InputError
from unswitch.mixtures.em import climb, m_step
from unswitch.mixtures.information import standard_errors
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, allocate, block_space
from unswitch.mixtures.starts import starting_points
from unswitch.runs.estimators import as_mixture
from unswitch.studies.schemes import Labeller, Sample

FAILED, DEGENERATE, UNCONVERGED, EMPTY, AMBIGUOUS, LOCAL = 1, 2, 4, 8, 16, 32
_CLEAR_MARGIN = 6.0  # in n·SS, which makes the best match twenty times as likely as the next
FLAGS = {
    "failed": FAILED,
    "degenerate": DEGENERATE,
    "unconverged": UNCONVERGED,
    "local_maximum": LOCAL,
    "empty_component": EMPTY,
}


class Replicates(NamedTuple):
    """Arrays with a row for each replicate. Mixtures are rows (K, 1 + D) in the data's units."""

    estimate: Array  # as fitted, with meaningless labels; NaN where the fit failed
    error: Array  # the standard errors that go with it
    complete: Array  # θ*, with the true labels; NaN where a component has too few observations
    labels: Array  # (R, scheme, K)
    complete_labels: Array  # what each scheme makes of θ*
    margin: Array  # n × the gap in SS between the best match to the truth and the next
    alpha: Array  # α(y)
    flags: Array


@dataclass(frozen=True)
class Cell:
    """One truth and sample size. With `chances`, the model's own data are resampled."""

    truth: Mixture
    n: int
    labeller: Labeller
    schemes: tuple[str, ...]
    fitter: Callable[..., Any] | None
    starts: int
    from_truth: bool
    tolerance: float
    alpha_draws: int = 0
    with_errors: bool = True
    chances: Array | None = None  # each observation's classification probabilities
    unanswered: Array | None = None  # answers that stay missing in simulated data

    @property
    def model(self) -> Model:
        return self.labeller.model

    @property
    def chunk(self) -> int:
        """The replicates in a chunk."""
        return int(
            np.clip(2**21 // (self.n * max(len(self.model.data.pairs), self.truth.k)), 1, 50)
        )


def _draw(cell: Cell, count: int, rng: np.random.Generator) -> tuple[Array, Array | None, Array]:
    """y and x for all replicates, one after another, and the allocations (R, n)."""
    observed = cell.model.observations
    if cell.chances is not None:
        rows = rng.integers(cell.n, size=count * cell.n)
        z = (rng.random(len(rows)) >= np.cumsum(cell.chances.T, axis=0)[:-1, rows]).sum(axis=0)
        return (
            observed.y[rows],
            None if observed.x is None else observed.x[rows],
            z.reshape(count, -1),
        )
    x = None if observed.x is None else np.tile(observed.x, (count, 1))
    y, z = cell.truth.draw(count * cell.n, x, rng)
    if cell.unanswered is not None:
        y = np.where(np.tile(cell.unanswered, (count, 1)), np.nan, y)
    return y, x, z.reshape(count, -1)


def _inside(model: Model, theta: Array) -> Array:
    """A start near theta. From a rate or probability of zero, EM would never move."""
    start = theta.copy()
    if model.family.discrete:
        start[:, 1:] += 0.02 * (theta[:, 0] @ theta[:, 1:] - theta[:, 1:])
    return start


def _fit_by_em(cell: Cell, data: Data, rng: np.random.Generator) -> tuple[Array, Array]:
    """A climb from the truth is always made. If it is no start, it shows what the starts missed."""
    model, truth, count = cell.model, cell.labeller.truth, len(data.features)
    theta = np.broadcast_to(_inside(model, truth), (count, 1, *truth.shape))
    known = np.full(count, -np.inf)
    if cell.starts:
        starts = starting_points(model, data, len(truth), cell.starts, rng)
        found = climb(
            model, data, np.concatenate([theta, starts], axis=1), max(cell.tolerance, 1e-5), 100
        )
        known = np.where(found.sound[:, 0], found.log_likelihood[:, 0], known)
        found = found.pick(np.s_[:, 1 - cell.from_truth :])
        theta = found.theta[np.arange(count)[:, None], found.best()]
    ends = climb(model, data, theta, cell.tolerance).pick(np.s_[:, 0])
    flags = DEGENERATE * ~ends.sound + UNCONVERGED * ~ends.converged
    flags += LOCAL * (ends.log_likelihood < known - 0.1)
    return ends.theta, np.where(np.isfinite(ends.theta).all(axis=(1, 2)), flags, FAILED)


def _fit_by_user(
    cell: Cell, y: Array, x: Array | None, rng: np.random.Generator
) -> tuple[Array, Array, Array, dict[int, str]]:
    assert cell.fitter is not None
    truth, count, messages = cell.truth, len(y) // cell.n, {}
    rows, errors, flags = *np.full((2, count, *truth.rows.shape), np.nan), np.zeros(count, np.int64)
    for r, stream in enumerate(rng.spawn(count)):
        threads.checkpoint()
        own = slice(r * cell.n, (r + 1) * cell.n)
        try:
            given = {} if x is None else {"x": x[own].copy()}
            fitted = cell.fitter(truth.family.decode(y[own].copy()), truth.k, stream, **given)
            found = as_mixture(fitted, truth.family).rows
            if found.shape != truth.rows.shape:
                raise InputError(f"The fitter returned {len(found)} components, not {truth.k}.")
            facts = fitted if isinstance(fitted, Mapping) else vars(fitted)
            if "se" in facts:
                known = {
                    name: np.full(value.shape, np.nan) for name, value in truth.parameters.items()
                } | dict(facts["se"])
                errors[r] = truth.layout.flatten(
                    {name: np.asarray(value, float) for name, value in known.items()}
                )
            converged = facts.get("converged", facts.get("converged_", True))
            rows[r] = found
            flags[r] = UNCONVERGED * (not converged) + DEGENERATE * facts.get("degenerate", False)
        except Exception as error:  # whatever a fitter raises costs one replicate
            flags[r], messages[r] = FAILED, f"{type(error).__name__}: {error}"
    return cell.model.inward(rows), errors, flags, messages


@kernel
def _redraw(data: Data, features: Array, eta: Array, rng: Any, stats: Array) -> None:
    """Fill stats (R, draws, K, P) from allocations drawn given each replicate's data."""
    space, nothing = block_space(data, len(eta)), np.empty(0, np.int8)
    for r in range(len(stats)):
        own = Data(features[r], data.counts, data.pairs, data.constants, data.rows)
        for draw in range(stats.shape[1]):
            allocate(own, eta, data.rows, stats[r, draw], nothing, rng, space)


def _complete_estimates(cell: Cell, stats: Array) -> tuple[Array, Array]:
    """θ*, and whether it is sound. A component with too few observations keeps its true values."""
    theta, sound = m_step(cell.model, stats)
    features = len(cell.model.data.features)
    thin = (stats[..., 0] < 0.5) | ((stats[..., 0] < features) & ~sound[..., None])
    theta[..., 1:] = np.where(thin[..., None], cell.labeller.truth[:, 1:], theta[..., 1:])
    return theta, sound


def _alpha(cell: Cell, data: Data, theta: Array, nearest: Array, rng: np.random.Generator) -> Array:
    """The chance, given y, that the latent label is the truth-based one."""
    labeller, (count, k, _) = cell.labeller, theta.shape
    stats = np.empty((count, cell.alpha_draws, k, len(data.pairs)))
    first = data._replace(features=data.features[0], counts=data.counts[0])
    _redraw(first, data.features, cell.model.coefficients(labeller.truth[None])[0], rng, stats)
    complete = _complete_estimates(cell, stats.reshape(-1, *stats.shape[2:]))[0]
    labels = labeller.label(
        "latent",
        np.repeat(theta, cell.alpha_draws, axis=0),
        Sample(lambda: np.empty(0), np.empty(0), complete),
    )
    return np.asarray((labels.reshape(count, -1, k) == nearest[:, None]).all(axis=2).mean(axis=1))


@threads.reproducible
def run_chunk(cell: Cell, seed: tuple[int, ...], count: int) -> tuple[Replicates, dict[int, str]]:
    """`count` replicates, and the error of each that failed."""
    drawing, fitting, redrawing = np.random.default_rng(seed).spawn(3)
    model, labeller, k = cell.model, cell.labeller, cell.truth.k
    y, x, z = _draw(cell, count, drawing)
    data = model.data_from(model.features(y, x).reshape(count, cell.n, -1))
    errors = np.full((count, *labeller.truth.shape), np.nan)
    messages: dict[int, str] = {}
    if cell.fitter is None:
        theta, flags = _fit_by_em(cell, data, fitting)
    else:
        theta, errors, flags, messages = _fit_by_user(cell, y, x, fitting)
    failed = flags == FAILED
    theta[failed] = labeller.truth  # a stand-in while labelling, which is wiped below

    wanted = (flags & (FAILED | DEGENERATE) == 0) & np.isnan(errors).all(axis=(1, 2))
    if cell.with_errors and wanted.any():
        errors[wanted] = standard_errors(
            model,
            data._replace(features=data.features[wanted], counts=data.counts[wanted]),
            theta[wanted],
        )

    @functools.cache
    def statistics() -> Array:
        return np.asarray(
            data.features[:, data.pairs[:, 0], : cell.n]
            * data.features[:, data.pairs[:, 1], : cell.n]
        )

    stats = (z[:, None] == np.arange(k)[:, None]).astype(np.float64) @ statistics().swapaxes(1, 2)
    complete, sound = _complete_estimates(cell, stats)
    sample = Sample(statistics, z, complete)
    nearest = labeller.nearest(theta)
    labels = [
        np.stack([labeller.label(s, values, sample) for s in cell.schemes], axis=1)
        for values in (theta, complete)
    ]
    alpha = (
        _alpha(cell, data, theta, nearest.permutations, redrawing)
        if cell.alpha_draws
        else np.full(count, np.nan)
    )
    assert nearest.margins is not None
    theta[failed] = np.nan
    alpha[failed] = np.nan
    nearest.margins[failed] = np.nan
    complete[~sound] = np.nan
    unclear = nearest.margins < np.maximum(_CLEAR_MARGIN / cell.n, nearest.losses)
    flags = (flags + EMPTY * (stats[..., 0] < 0.5).any(axis=1) + AMBIGUOUS * unclear).astype(
        np.int8
    )
    packed = (
        labels[0].astype(np.int8),
        labels[1].astype(np.int8),
        cell.n * nearest.margins,
        alpha,
        flags,
    )
    return Replicates(model.outward(theta), errors, model.outward(complete), *packed), messages
