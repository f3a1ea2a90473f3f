"""One AMOR chain: its first scales, and the stabilised adaptation of its centre and covariance."""

from __future__ import annotations

import math
import time

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError
from unswitch.core.progress import Advance
from unswitch.samplers.amor import kernels
from unswitch.samplers.amor.folding import cell_of, point_at
from unswitch.samplers.amor.jumps import normals
from unswitch.samplers.amor.targets import Target

_ACCEPTANCE = 0.25  # about the best for a random walk (Roberts, Gelman and Gilks)
_REMEMBERED = 1000  # points of the later half of warm-up, or 10 for each number if that is more
_BARRIER = 1e-3
_NEAREST = 1e-2  # how near v = Σ⁻¹μ may come to a permutation of itself; halved at each restart


class Chain:
    """Adapts during warm-up only, so that the kept draws are a Markov chain for the target."""

    def __init__(
        self, target: Target, start: Array, rng: np.random.Generator, corrected: bool = True
    ) -> None:
        self.target, self.rng, self.corrected = target, rng, corrected
        self.size, self.restarts = len(start), 0
        self.status, self.swaps = np.zeros(1, kernels.STATUS), target.group.swaps()
        scales = self._first_scales(start)
        for shrink in 0.3 ** np.arange(30):  # chains start apart, and equal components are parted
            self.place(start + shrink * scales * rng.normal(size=self.size))
            if math.isfinite(self.status["value"][0]):
                break
        self.centre = self.point.copy()
        self.covariance = np.diag(scales**2)
        self.scale = 2.38**2 / self.size

    def place(self, point: Array) -> None:
        self.point = point.copy()
        self.status["value"] = self.target.at(point[None])

    def _first_scales(self, start: Array) -> Array:
        """For each coordinate, about the step over which the log density changes by one."""
        here, scales = self.target.at(start[None]), np.empty(self.size)
        for i, direction in enumerate(np.eye(self.size)):
            step, last = max(abs(start[i]) / 100, 0.1), 0
            for _ in range(60):
                changes = self.target.at(start + np.outer([step, -step], direction)) - here
                move = 1 if np.abs(changes).max() < 1 else -1
                if move == -last:
                    break
                step, last = step * 3.0**move, move
            scales[i] = step
        return scales

    def moves(self) -> kernels.Moves:
        """The random walk as adapted so far, with no jumps."""
        covariance = self.scale * self.covariance
        cell = cell_of(self.target.group, self.swaps, self.centre, covariance)
        root = np.linalg.cholesky(covariance)
        unused = normals(np.ones(1), self.centre[None], root[None])
        redraws = kernels.Redraws(0.0, np.zeros((1, 1), np.int64), unused)
        return kernels.Moves(cell, root, unused, 0.0, redraws, self.corrected)

    def run(self, moves: kernels.Moves, draws: int, thin: int, advance: Advance) -> Array:
        """(draws, size + 1): folded points, each with its log density. The counts start afresh."""
        self.status[["steps", "accepted", "jumps", "landed", "unfinished"]] = 0
        current, proposal = point_at(self.point), point_at(self.point)
        drawn, mirrored, constrained = np.empty((3, self.size))
        walker = kernels.Walker(
            moves, self.target.support, current, proposal, drawn, mirrored, constrained, self.status
        )
        kept, done, count = np.empty((draws, self.size + 1)), 0, max(64 // thin, 1)
        while done < draws:  # in pieces of about a tenth of a second, which change no result
            threads.checkpoint()
            began, piece = time.perf_counter(), kept[done : done + count]
            self.target.walk(walker, self.rng, piece, thin)
            if self.status["fault"][0]:
                self._refuse(walker.constrained)
            advance(len(piece) * thin)
            done = done + count
            count = int(np.clip(0.1 * count / (time.perf_counter() - began + 1e-9), 1, 30 * count))
        self.point = walker.current.folded
        return kept

    def _refuse(self, values: Array) -> None:
        with np.errstate(all="ignore"):
            self.target(values)  # raises the function's own error, if it has one
        named = {name: v.round(6).tolist() for name, v in self.target.group.unpack(values).items()}
        raise InputError(
            f"The log density is NaN or +inf at {named}. Return -inf outside the support, or give "
            "bounds= or simplex=."
        )

    def warm_up(self, steps: int, advance: Advance) -> Array:
        """Stochastic approximation by batches, remembering about the later half of the steps.

        Returns some of those steps, as `run` does.
        """
        done, late = 0, [np.append(self.point, self.status["value"])[None]]
        stride = max(steps // (2 * max(_REMEMBERED, 10 * self.size)), 1)
        while done < steps:
            count = min(max(4 * self.size, 50, done // 10), steps - done)
            kept = self.run(self.moves(), count, 1, advance)
            done += count
            late = [*(late if 2 * (done - count) >= steps else []), kept[::stride].copy()]
            ratio = (self.acceptance() + 0.02) / (_ACCEPTANCE + 0.02)
            self.scale *= float(np.clip(ratio, 0.3, 2.0)) ** 0.7
            gain = count / (count + done / 2 + 10 * self.size)
            errors = kept[:, :-1] - self.centre
            self.centre = self.centre + gain * errors.mean(axis=0)
            self.covariance = (1 - gain) * self.covariance + gain * errors.T @ errors / count
            if self.target.group.rows:
                self._stabilise(gain, *self.target.group.rows)
        return np.concatenate(late)

    def acceptance(self) -> float:
        """The random walk's rate in the last run."""
        return float(self.status["accepted"][0] / max(self.status["steps"][0], 1))

    def _stabilise(self, gain: float, k: int, d: int) -> None:
        """Push v = Σ⁻¹μ away from its transpositions, and restart if it is too near one.

        Each column of the components is first centred and scaled, so that units do not matter.
        """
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
        self.centre = self.point.copy()
        self.covariance = np.diag(np.diag(self.covariance))
