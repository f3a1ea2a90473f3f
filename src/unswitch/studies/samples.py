"""A chunk's samples with their allocations, and the estimates that the allocations give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unswitch.core.compiled import kernel
from unswitch.core.errors import Array
from unswitch.mixtures.em import m_step
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, allocate, block_space, sample_of, soft_statistics
from unswitch.studies.schemes import Labeller, Sample


class Samples(NamedTuple):
    """R samples. Those that are resampled share their rows, and differ in how often each occurs."""

    y: Array  # (R, n, columns) if they are simulated
    data: Data
    members: Array  # (R, K, rows), the observations of each row in each component

    def first(self, count: int) -> Samples:
        some = np.arange(len(self.members))[:count]
        return Samples(self.y[some], self.data.sample(some), self.members[some])

    def statistics(self) -> Array:
        """The statistics (R, K, P) under the allocations."""
        once = self.data._replace(counts=np.ones(self.data.counts.shape[-1]))
        return np.concatenate(
            [soft_statistics(once.sample(r), own[None]) for r, own in enumerate(self.members)]
        )

    def known(self, complete: Array) -> Sample:
        return Sample(self.data, self.members, complete)


def simulated(
    truth: Mixture,
    model: Model,
    n: int,
    count: int,
    unanswered: Array | None,
    rng: np.random.Generator,
) -> Samples:
    """Allocations first and then data, at the model's covariates."""
    x = None if model.observations.x is None else np.tile(model.observations.x, (count, 1))
    y, z = truth.draw(count * n, x, rng)
    if unanswered is not None:
        y = np.where(np.tile(unanswered, (count, 1)), np.nan, y)
    data = model.data_from(model.features(y, x).reshape(count, n, -1))
    members = z.reshape(count, 1, n) == np.arange(truth.k)[:, None]
    return Samples(y.reshape(count, n, -1), data, members.astype(np.float64))


def resampled(model: Model, chances: Array, count: int, rng: np.random.Generator) -> Samples:
    """The model's observations with replacement, allocated with their `chances` (rows, K)."""
    cells = (chances.T * model.counts).ravel() / model.n
    if model.n < len(cells):  # then one draw an observation is cheaper than one a cell
        edges = np.cumsum(cells[:-1])
        drawn = np.searchsorted(edges, np.sort(rng.random((count, model.n))), side="right")
        members = np.array([np.bincount(own, minlength=len(cells)) for own in drawn])
    else:
        members = rng.multinomial(model.n, cells / cells.sum(), count)
    members = members.reshape(count, -1, len(chances)).astype(np.float64)
    counts = np.zeros((count, len(model.data.counts)))
    counts[:, : len(chances)] = members.sum(axis=1)
    return Samples(np.empty((count, 0, 0)), model.data._replace(counts=counts), members)


def complete_estimates(labeller: Labeller, stats: Array) -> tuple[Array, Array]:
    """θ*, and whether it is sound. A component with too few observations keeps its true values."""
    theta, sound = m_step(labeller.model, stats)
    features = len(labeller.model.data.features)
    thin = (stats[..., 0] < 0.5) | ((stats[..., 0] < features) & ~sound[..., None])
    theta[..., 1:] = np.where(thin[..., None], labeller.truth[:, 1:], theta[..., 1:])
    return theta, sound


@kernel
def _redraw(samples: Data, eta: Array, rng: np.random.Generator, stats: Array) -> None:
    """Fill stats (R, draws, K, P) from allocations drawn given each replicate's data."""
    space, nothing = block_space(samples, len(eta)), np.empty(0, np.int8)
    for r in range(len(stats)):
        own = sample_of(samples, r)
        for draw in range(stats.shape[1]):
            allocate(own, eta, own.rows, stats[r, draw], nothing, rng, space)


def alpha(
    labeller: Labeller,
    drawn: Samples,
    theta: Array,
    nearest: Array,
    draws: int,
    rng: np.random.Generator,
) -> Array:
    """α(y): the chance, given simulated data, that the latent label is the truth-based one."""
    (count, k, _), data = theta.shape, drawn.data
    if not draws:
        return np.full(count, np.nan)
    stats = np.empty((count, draws, k, len(data.pairs)))
    eta = labeller.model.coefficients(labeller.truth[None])[0]
    _redraw(data.stacked(), eta, rng, stats)
    complete = complete_estimates(labeller, stats.reshape(-1, *stats.shape[2:]))[0]
    labels = labeller.label("latent", np.repeat(theta, draws, axis=0), drawn.known(complete))
    return np.asarray((labels.reshape(count, -1, k) == nearest[:, None]).all(axis=2).mean(axis=1))
