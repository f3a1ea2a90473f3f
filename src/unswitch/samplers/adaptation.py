"""One AMOR chain: its first scales, and the stabilised adaptation of its centre and covariance."""

from __future__ import annotations

import math
import time

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError, LimitError
from unswitch.core.progress import Advance
from unswitch.permutations.search import split_form
from unswitch.samplers import online
from unswitch.samplers.targets import Target
from unswitch.samplers.transforms import constrain_all

_ACCEPTANCE = 0.25
_BARRIER = 1e-3
_NEAREST = 1e-2  # how near v = Σ⁻¹μ may come to a permutation of itself; halved at each restart


class Chain:
    """Adapts during warm-up only, so that the kept draws are a Markov chain for the target."""

    def __init__(
        self, target: Target, start: Array, rng: np.random.Generator, corrected: bool = True
    ) -> None:
        self.target, self.rng, self.corrected = target, rng, corrected
        self.size, self.restarts = len(start), 0
        self.points, self.status = np.tile(start, (5, 1)), np.zeros(5)
        scales = self._first_scales(start)
        for shrink in 0.3 ** np.arange(30):  # chains start apart, and equal components are parted
            self.points[0] = start + shrink * scales * rng.normal(size=self.size)
            if math.isfinite(value := self._log_density(self.points[0])):
                break
        self.status[online.VALUE] = value
        self.centre, self.covariance = self.points[0].copy(), np.diag(scales**2)
        self.scale = 2.38**2 / self.size

    def _log_density(self, u: Array) -> float:
        x, terms = constrain_all(u[None], self.target.where)
        with np.errstate(all="ignore"):
            return self.target(x[0]) + float(terms[0])

    def _first_scales(self, start: Array) -> Array:
        """For each coordinate, about the step over which the log density changes by one."""
        here, scales = self._log_density(start), np.empty(self.size)
        for i, direction in enumerate(np.eye(self.size)):
            step, last = max(abs(start[i]) / 100, 0.1), 0
            for _ in range(60):
                changes = [
                    abs(self._log_density(start + sign * step * direction) - here)
                    for sign in (1, -1)
                ]
                move = 1 if np.max(changes) < 1 else -1
                if move == -last:
                    break
                step, last = step * 3.0**move, move
            scales[i] = step
        return scales

    def run(self, draws: int, thin: int, advance: Advance) -> Array:
        """(draws, size + 1): unconstrained points, each with its log density."""
        target, kept = self.target, np.empty((draws, self.size + 1))
        covariance = self.scale * self.covariance
        self.points[3] = self.centre
        form = split_form(inverse(covariance), target.k, target.d)
        walker = online.Walker(
            self.points,
            np.linalg.cholesky(covariance),
            form,
            target.where,
            self.status,
            np.empty(target.k, np.int64),
            self.corrected,
        )
        done, count = 0, 64
        while done < draws:  # in pieces of about a tenth of a second, which change no result
            threads.checkpoint()
            began, piece = time.perf_counter(), kept[done : done + count]
            target.walk(walker, self.rng, piece, thin)
            self._check()
            advance(len(piece) * thin)
            done, count = (
                done + count,
                int(np.clip(0.1 * count / (time.perf_counter() - began + 1e-9), 1, 30 * count)),
            )
        return kept

    def _check(self) -> None:
        if self.status[online.FAULT]:
            self.target(self.points[2])  # raises the function's own error, if it has one
            raise InputError(
                f"The log density is NaN or +inf at {self.points[2].round(6).tolist()} "
                "(components, then shared numbers). Return -inf outside the support, or give "
                "bounds= or simplex=."
            )

    def warm_up(self, steps: int, advance: Advance) -> None:
        """Stochastic approximation by batches, with a memory of about the later half of the steps
        so far.
        """
        done = 0
        while done < steps:
            count = min(max(4 * self.size, 50, done // 10), steps - done)
            self.status[online.ACCEPTED] = 0
            points = self.run(count, 1, advance)[:, :-1]
            rate, done = self.status[online.ACCEPTED] / count, done + count
            self.scale *= float(np.clip((rate + 0.02) / (_ACCEPTANCE + 0.02), 0.3, 2.0)) ** 0.7
            gain, steps_taken = count / (count + done / 2 + 10 * self.size), points - self.centre
            self.centre = self.centre + gain * steps_taken.mean(axis=0)
            self.covariance = (
                1 - gain
            ) * self.covariance + gain * steps_taken.T @ steps_taken / count
            self._stabilise(gain)
        self.status[[online.ACCEPTED, online.UNFINISHED]] = 0

    def _stabilise(self, gain: float) -> None:
        """Push v = Σ⁻¹μ away from its transpositions, and restart if it is too near one.

        Each column of the components is first centred and scaled, so that units do not matter.
        """
        k, d = self.target.k, self.target.d
        size, spreads = k * d, np.sqrt(np.diag(self.covariance))
        units = np.concatenate(
            [np.tile(spreads[:size].reshape(k, d).mean(axis=0), k), spreads[size:]]
        )
        origin = np.concatenate(
            [np.tile(self.centre[:size].reshape(k, d).mean(axis=0), k), self.centre[size:]]
        )
        mu, sigma = (self.centre - origin) / units, self.covariance / np.outer(units, units)
        v = np.linalg.solve(sigma, mu)[:size].reshape(k, d)
        gaps = v[:, None] - v[None]
        squares = 2 * np.sum(gaps**2, axis=2) + np.diag(np.full(k, np.inf))
        if math.sqrt(squares.min()) > _NEAREST * 0.5**self.restarts:
            push = np.pad(
                np.sum(2 * gaps / squares[..., None] ** 2, axis=1).ravel(), (0, self.size - size)
            )
            push *= min(_BARRIER * gain, 0.1 / (np.linalg.norm(push) + 1e-300))
            pull = np.outer(mu, np.linalg.solve(sigma, push))
            moved = sigma - (pull + pull.T) + 1e-10 * np.eye(self.size)
            if np.linalg.eigvalsh(moved)[0] > 0:
                self.centre, self.covariance = (
                    (mu + push) * units + origin,
                    moved * np.outer(units, units),
                )
                return
        self.restarts += 1
        self.centre, self.covariance = self.points[0].copy(), np.diag(np.diag(self.covariance))

    def finish(self, steps: int) -> float:
        """The acceptance rate since warm-up. Refuses a run in which a search over permutations was
        cut short.
        """
        if self.status[online.UNFINISHED] > 1e-3 * steps:
            raise LimitError(
                f"The {self.target.k} components overlap too much for their permutations to be "
                "summed at each step. Use fewer components, or another sampler and then "
                "`relabel`."
            )
        return float(self.status[online.ACCEPTED] / steps)


def inverse(covariance: Array) -> Array:
    """The inverse, whatever the units."""
    units = np.outer(*[np.diag(covariance) ** -0.5] * 2)
    precision = np.linalg.inv(covariance * units) * units
    return np.asarray((precision + precision.T) / 2)
