"""One AMOR chain: its first scales, and the stabilised adaptation of its centre and covariance."""

from __future__ import annotations

import math
import time

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError, LimitError
from unswitch.core.progress import Advance
from unswitch.permutations.search import split_form
from unswitch.samplers.amor import kernels
from unswitch.samplers.amor.kernels import CENTRE, CONSTRAINED, CURRENT
from unswitch.samplers.amor.targets import Target
from unswitch.samplers.transforms import constrain_all

_ACCEPTANCE = 0.25
_TRIAL_SHARE, _MOST_JUMPS = 0.2, 0.5  # the share of jumps late in warm-up, and the most after it
_BARRIER = 1e-3
_NEAREST = 1e-2  # how near v = Σ⁻¹μ may come to a permutation of itself; halved at each restart


class Chain:
    """Adapts during warm-up only, so that the kept draws are a Markov chain for the target."""

    def __init__(
        self,
        target: Target,
        start: Array,
        rng: np.random.Generator,
        jumps: bool = True,
        corrected: bool = True,
    ) -> None:
        self.target, self.rng, self.corrected = target, rng, corrected
        self.size, self.restarts = len(start), 0
        self.jumps, self.jump_share = jumps, 0.0
        self.points, self.status = np.tile(start, (5, 1)), np.zeros(9)
        scales = self._first_scales(start)
        for shrink in 0.3 ** np.arange(30):  # chains start apart, and equal components are parted
            self.points[CURRENT] = start + shrink * scales * rng.normal(size=self.size)
            if math.isfinite(value := self._log_density(self.points[CURRENT])):
                break
        self.status[kernels.VALUE] = value
        self.centre = self.points[CURRENT].copy()
        self.covariance = np.diag(scales**2)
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
        self.points[CENTRE] = self.centre
        form = split_form(inverse(covariance), target.k, target.d)
        widening = (1 + self.size**-0.5) / self.scale
        walker = kernels.Walker(
            self.points,
            np.linalg.cholesky(covariance),
            form,
            self.jump_share,
            math.sqrt(widening),
            form.times(1 / widening),
            target.where,
            self.status,
            np.empty(target.k, np.int64),
            self.corrected,
        )
        done, count = 0, max(64 // thin, 1)
        while done < draws:  # in pieces of about a tenth of a second, which change no result
            threads.checkpoint()
            began, piece = time.perf_counter(), kept[done : done + count]
            target.walk(walker, self.rng, piece, thin)
            self._check()
            advance(len(piece) * thin)
            done = done + count
            count = int(np.clip(0.1 * count / (time.perf_counter() - began + 1e-9), 1, 30 * count))
        return kept

    def _check(self) -> None:
        if self.status[kernels.FAULT]:
            self.target(self.points[CONSTRAINED])  # raises the function's own error, if it has one
            raise InputError(
                f"The log density is NaN or +inf at {self.points[CONSTRAINED].round(6).tolist()} "
                "(components, then shared numbers). Return -inf outside the support, or give "
                "bounds= or simplex=."
            )

    def warm_up(self, steps: int, advance: Advance) -> None:
        """Stochastic approximation by batches, remembering about the later half of the steps."""
        done, jumps = 0, np.zeros(2)
        while done < steps:
            count = min(max(4 * self.size, 50, done // 10), steps - done)
            self.status[kernels.STEPS :] = 0
            self.jump_share = _TRIAL_SHARE * (self.jumps and done > 0.75 * steps)
            points = self.run(count, 1, advance)[:, :-1]
            rate, done = self._acceptance(), done + count
            jumps += self.status[[kernels.JUMPS, kernels.LANDED]]
            self.scale *= float(np.clip((rate + 0.02) / (_ACCEPTANCE + 0.02), 0.3, 2.0)) ** 0.7
            gain = count / (count + done / 2 + 10 * self.size)
            steps_taken = points - self.centre
            self.centre = self.centre + gain * steps_taken.mean(axis=0)
            self.covariance = (
                1 - gain
            ) * self.covariance + gain * steps_taken.T @ steps_taken / count
            self._stabilise(gain)
        self.status[kernels.STEPS :] = 0
        # A random walk needs about 3·size steps to forget where it was, and a jump does so at once.
        self.jump_share = min(self.size * jumps[1] / max(jumps[0], 1), _MOST_JUMPS)

    def _acceptance(self) -> float:
        return float(self.status[kernels.ACCEPTED] / max(self.status[kernels.STEPS], 1))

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
        mu = (self.centre - origin) / units
        sigma = self.covariance / np.outer(units, units)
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
                self.centre = (mu + push) * units + origin
                self.covariance = moved * np.outer(units, units)
                return
        self.restarts += 1
        self.centre = self.points[CURRENT].copy()
        self.covariance = np.diag(np.diag(self.covariance))

    def finish(self, steps: int) -> float:
        """The random walk's acceptance rate. Refuses a run whose searches were cut short."""
        if self.status[kernels.UNFINISHED] > 1e-3 * steps:
            raise LimitError(
                f"The {self.target.k} components overlap too much for their permutations to be "
                "summed at each step. Use fewer components, or another sampler and then "
                "`relabel`."
            )
        return self._acceptance()


def inverse(covariance: Array) -> Array:
    """The inverse, whatever the units."""
    units = np.outer(*[np.diag(covariance) ** -0.5] * 2)
    precision = np.linalg.inv(covariance * units) * units
    return np.asarray((precision + precision.T) / 2)
