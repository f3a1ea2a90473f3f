"""EM, accelerated by squared extrapolation (Varadhan and Roland) of the expected statistics.

Statistics are extrapolated, not parameters, so that every constraint of a family still holds.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array
from unswitch.core.vector import copy_into
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import BLOCK, Data, block_space, coefficients, expect

TOLERANCE = 1e-10  # the gain in log likelihood an observation, over a cycle of three steps
MAX_STEPS = 10_000
_PHASE, _CYCLE_START, _FALLBACK, _REACH, _LENGTH, _SOUND, _STEPS, _CONVERGED, _VALUE = range(9)
_LARGE = 2**21  # arithmetic in a step, above which the step itself is threaded


class Climbs(NamedTuple):
    """Where EM ended from each start. The log likelihoods leave out the base measure."""

    theta: Array
    log_likelihood: Array
    steps: Array
    converged: Array
    sound: Array  # not degenerate

    def best(self, count: int = 1) -> Array:
        """The positions of the best starts on the last axis. Degenerate ones come last."""
        return np.lexsort((-self.log_likelihood, ~self.sound))[..., :count]

    def distinct(self) -> Array:
        """One start for each different maximum, best first."""
        order = self.best(len(self.sound))
        heights = np.maximum(self.log_likelihood[order], -1e300)
        shapes = np.sort(self.theta[order], axis=1)
        repeated = np.zeros(len(order), bool)
        for lag in range(1, min(len(order), 12)):  # different maxima can be equally high
            alike = np.abs(shapes[lag:] - shapes[:-lag]).max(axis=(1, 2)) < 0.05
            repeated[lag:] |= alike & (np.abs(heights[lag:] - heights[:-lag]) < 0.05)
        return np.asarray(order[~repeated])

    def leading(self, margin: float) -> Array:
        """The different maxima within `margin` of the best, best first."""
        distinct = self.distinct()
        return np.asarray(
            distinct[
                ~(np.abs(self.log_likelihood[distinct] - self.log_likelihood[distinct[0]]) > margin)
            ]
        )

    def joined(self, other: Climbs) -> Climbs:
        return Climbs(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def pick(self, index: Any) -> Climbs:
        return Climbs(*(field[index] for field in self))


@lean
def maximise_all(maximise: Any, stats: Array, constants: Array, theta: Array) -> bool:
    """The M step for weights and components. False if a component is empty or degenerate."""
    total, filled = 0.0, True
    for k in range(len(stats)):
        total += stats[k, 0]
        if not stats[k, 0] > 1e-8:
            stats[k, 0], filled = 1e-8, False
    for k in range(len(stats)):
        theta[k, 0] = stats[k, 0] / total
    return bool(maximise(stats, constants, theta[:, 1:])) and filled


@lean
def _advance(
    maximise: Any,
    constants: Array,
    value: float,
    theta: Array,
    memory: Array,
    status: Array,
    limits: Any,
) -> bool:
    """Take the E step at `theta`, whose statistics are memory[0], and move on. True when done."""
    tolerance, max_steps = limits
    _, components, size = memory.shape
    phase, target = int(status[_PHASE]), 1
    status[_STEPS] += 1
    status[_VALUE] = value if np.isfinite(value) else -np.inf
    if phase == 1:
        status[_CONVERGED] = value - status[_CYCLE_START] <= tolerance
        status[_CYCLE_START], target = value, 2
    if status[_CONVERGED] or (status[_STEPS] >= max_steps and phase != 3):
        return True
    source = 0
    if phase == 2:
        status[_FALLBACK], target = value, 3
    elif phase == 3 and not value >= status[_FALLBACK]:
        source, status[_REACH] = 3, max(status[_LENGTH] / 2, 1.0)
    elif phase == 3 and status[_LENGTH] == status[_REACH]:
        status[_REACH] *= 4
    copy_into(memory[target], memory[source])
    status[_PHASE] = phase % 3 + 1

    if phase == 2:
        first = second = 0.0
        for k in range(components):
            for p in range(size):
                first += (memory[2, k, p] - memory[1, k, p]) ** 2
                second += (memory[3, k, p] - 2 * memory[2, k, p] + memory[1, k, p]) ** 2
        length = max(min(math.sqrt(first / (second + 1e-300)), status[_REACH]), 1.0)
        while length > 1.05:
            for k in range(components):
                for p in range(size):
                    a, b, c = memory[1, k, p], memory[2, k, p], memory[3, k, p]
                    memory[0, k, p] = a + length * (2 * (b - a) + length * (c - 2 * b + a))
            if maximise_all(maximise, memory[0], constants, theta):
                status[_LENGTH] = length
                return False
            length = (length + 1) / 2
        status[_LENGTH] = 1.0
    status[_SOUND] = maximise_all(maximise, memory[target], constants, theta)
    return False


@kernel
def _climb_each(
    natural: Any,
    maximise: Any,
    data: Data,
    features: Array,
    counts: Array,
    owners: Array,
    theta: Array,
    status: Array,
    limits: Any,
) -> None:
    k, size = theta.shape[1], len(data.pairs)
    space = block_space(data, k)
    eta = np.empty((k, size))
    memory = np.empty((4, k, size))
    for run in range(len(theta)):
        sample = features[owners[run] % len(features)]
        own = Data(sample, counts[owners[run] % len(counts)], data.pairs, data.constants, data.rows)
        point, progress, stats, done = theta[run], status[run], memory[0], False
        while not done:
            coefficients(natural, point, data.constants, eta)
            value = expect(own, eta, 0, data.rows, stats, space)
            done = _advance(maximise, data.constants, value, point, memory, progress, limits)


def e_step(model: Model, data: Data, theta: Array) -> tuple[Array, float]:
    """The expected statistics (K, P) and the log likelihood at one theta, on threads."""
    eta = np.empty((len(theta), len(data.pairs)))
    coefficients(model.natural, theta, data.constants, eta)

    def work(span: slice) -> tuple[Array, float]:
        stats = np.empty_like(eta)
        return stats, expect(data, eta, span.start, span.stop, stats, block_space(data, len(eta)))

    blocks = max(min(data.rows // (4 * BLOCK) + 1, 2**25 // (BLOCK * _cost(data, len(eta)))), 1)
    parts = threads.run(work, threads.spans(data.rows, blocks * BLOCK))
    return np.sum([part[0] for part in parts], axis=0), sum(part[1] for part in parts)


def _cost(data: Data, k: int) -> int:
    return k * (len(data.pairs) + 16)


def climb(
    model: Model, data: Data, theta: Array, tolerance: float = TOLERANCE, max_steps: int = MAX_STEPS
) -> Climbs:
    """Run EM from each start in `theta` (samples, starts, K, 1 + D).

    The features and counts of `data` may have a first axis with one entry for each sample.
    """
    samples, starts, k, _ = theta.shape
    points = theta.reshape(samples * starts, k, -1).copy()
    features = data.features.reshape(-1, *data.features.shape[-2:])
    counts = data.counts.reshape(-1, data.counts.shape[-1])
    first = data._replace(features=features[0], counts=counts[0])
    owners = np.arange(len(points)) // starts
    limits = (tolerance * counts[0].sum(), max_steps)
    status = np.zeros((len(points), 9))
    status[:, _CYCLE_START], status[:, _REACH], status[:, _SOUND] = -np.inf, 4.0, 1.0
    natural, maximise = model.natural, model.maximise
    cost = data.rows * _cost(data, k) + 20 * k * len(data.pairs) ** 1.5

    def small(span: slice) -> None:
        _climb_each(
            natural,
            maximise,
            first,
            features,
            counts,
            owners[span],
            points[span],
            status[span],
            limits,
        )

    def large(run: int) -> None:
        own = first._replace(
            features=features[owners[run] % len(features)], counts=counts[owners[run] % len(counts)]
        )
        memory, done = np.empty((4, k, len(data.pairs))), False
        while not done:
            memory[0], value = e_step(model, own, points[run])
            done = _advance(
                maximise, data.constants, value, points[run], memory, status[run], limits
            )

    if cost < _LARGE:
        threads.run(small, threads.spans(len(points), min(_LARGE // cost, len(points) // 8)))
    else:
        threads.run(large, range(len(points)), serial=len(points) < 4)
    ends = status.reshape(samples, starts, -1)
    converged = ends[..., _CONVERGED] > 0
    sound = (ends[..., _SOUND] > 0) & np.isfinite(ends[..., _VALUE])
    return Climbs(
        points.reshape(theta.shape),
        ends[..., _VALUE],
        ends[..., _STEPS].astype(int),
        converged,
        sound,
    )


@kernel
def _maximise_each(
    maximise: Any, stats: Array, constants: Array, theta: Array, sound: Array
) -> None:
    for s in range(len(stats)):
        sound[s] = maximise_all(maximise, stats[s], constants, theta[s])


def m_step(model: Model, stats: Array) -> tuple[Array, Array]:
    """theta (..., K, 1 + D) from statistics (..., K, P), and whether each is sound."""
    batch, shape = stats.shape[:-2], stats.shape[-2:]
    flat = stats.reshape(-1, *shape).copy()
    theta = np.empty((len(flat), shape[0], model.layout.size))
    sound = np.empty(len(flat), bool)
    _maximise_each(model.maximise, flat, model.family.constants(), theta, sound)
    return theta.reshape(*batch, *theta.shape[1:]), sound.reshape(batch)
