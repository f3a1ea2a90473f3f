"""Replicates from any simulator, which has no parameters to compare estimates with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError
from unswitch.mixtures.mixture import Mixture
from unswitch.studies.checkpoints import Chunk
from unswitch.studies.estimates import Estimate
from unswitch.studies.fitters import SCORES, Estimator, Replicate, scores

#: simulator(n, rng), with x= if there are covariates, returns y or (y, allocations).
Simulator = Callable[..., Array | tuple[Array, Array]]


@dataclass(frozen=True)
class SimulatorCell:
    """One simulator, sample size and estimator."""

    truth: Simulator | Mixture
    n: int
    x: Array | None
    estimator: Estimator

    chunk = 10  # replicates
    replicate_bytes = 8 * len(SCORES)

    def _draw(self, rng: np.random.Generator) -> tuple[Array, Array | None]:
        if isinstance(self.truth, Mixture):
            return self.truth.simulate(self.n, x=self.x, rng=rng)
        drawn = self.truth(self.n, rng, **({} if self.x is None else {"x": self.x.copy()}))
        parts = [np.asarray(part) for part in (drawn if isinstance(drawn, tuple) else [drawn])]
        if len(parts) not in (1, 2) or any(part.shape[:1] != (self.n,) for part in parts):
            raise InputError(
                f"Asked for n={self.n}, the simulator returned the shapes "
                f"{[part.shape for part in parts]}. It must return n rows, or a pair of those "
                "and their n allocations."
            )
        return parts[0], parts[1].reshape(self.n) if len(parts) == 2 else None

    @threads.reproducible
    def run(self, seed: tuple[int, ...], count: int, first: int | None = None) -> Chunk:
        """A chunk of `count` replicates, or only the `first` of them."""
        drawing, fitting = np.random.default_rng(seed).spawn(2)
        truth = self.truth if isinstance(self.truth, Mixture) else None
        found = np.full((min(count, first or count), len(SCORES)), np.nan)

        def replicates() -> Iterator[Replicate]:
            for _ in found:
                y, z = self._draw(drawing)
                yield Replicate(y, self.x, z, self._draw(drawing)[0])

        def record(r: int, estimate: Estimate, replicate: Replicate) -> None:
            found[r] = scores(estimate, replicate, truth)

        flags, messages = self.estimator.each(
            replicates(), truth.family if truth else None, fitting, record
        )
        return Chunk({"scores": found, "flags": flags}, messages)
