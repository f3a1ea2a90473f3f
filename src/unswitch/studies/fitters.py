"""Estimators that run on one replicate at a time, and their scores that need no labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import Array, InputError
from unswitch.mixtures.estimation import Fit, fit
from unswitch.mixtures.family import Family
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.table import FitTable, fit_table
from unswitch.studies.estimates import Estimate, as_estimate

#: fitter(y, k, rng), with x= if there are covariates.
Fitter = Callable[..., object]

FAILED, DEGENERATE, UNCONVERGED, EMPTY, AMBIGUOUS, LOCAL, OTHER = 1, 2, 4, 8, 16, 32, 64
FLAGS = {
    "failed": FAILED,
    "degenerate": DEGENERATE,
    "unconverged": UNCONVERGED,
    "local_maximum": LOCAL,
    "empty_component": EMPTY,
}
SCORES = ("k", "log_loss", "kl", "adjusted_rand")


@dataclass(frozen=True)
class BuiltIn:
    """`fit` as a fitter, or the best of `fit_table` if it is given several k."""

    family: str | Family | None
    starts: int | None
    tolerance: float

    def __call__(
        self, y: Array, k: int | list[int], rng: np.random.Generator, x: Array | None = None
    ) -> Fit | FitTable:
        if isinstance(k, list):
            return fit_table(y, k, self.family, x=x, rng=rng)
        return fit(y, k, self.family, x=x, starts=self.starts, tolerance=self.tolerance, rng=rng)


class Replicate(NamedTuple):
    """A sample as users would give it, its allocations if known, and a second to predict."""

    y: Array
    x: Array | None
    z: Array | None
    held_out: Array


def adjusted_rand(first: Array, second: Array) -> float:
    """Hubert and Arabie's agreement of two partitions: 1 if they are equal, 0 by chance."""
    a, b = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    both, in_a, in_b = (
        float(np.sum(sizes * (sizes - 1.0)))
        for sizes in map(np.bincount, (a * (b.max() + 1) + b, a, b))
    )
    chance = in_a * in_b / max(len(a) * (len(a) - 1), 1)
    room = (in_a + in_b) / 2 - chance
    return (both - chance) / room if room else 1.0


def scores(estimate: Estimate, replicate: Replicate, truth: Mixture | None) -> list[float]:
    """The values of SCORES, or NaN where the estimate or the truth cannot say."""
    (y, x, z, held_out), mixture = replicate, estimate.mixture
    log_loss = kl = rand = np.nan
    if mixture is not None:
        try:
            log_loss = -mixture.log_density(held_out, x=x).mean()
        except InputError:  # such as an answer that the fit never saw
            log_loss = np.inf
        kl = log_loss + truth.log_density(held_out, x=x).mean() if truth else np.nan
    if z is not None and mixture is not None:
        rand = adjusted_rand(z, mixture.probabilities(y, x=x).argmax(axis=1))
    elif z is not None and estimate.classify is not None:
        rand = adjusted_rand(z, estimate.classify(y).argmax(axis=1))
    return [estimate.k, log_loss, kl, rand]


@dataclass(frozen=True)
class Estimator:
    """A fitter, the k that it is given, and the level of its intervals."""

    fitter: Fitter
    k: int | list[int]
    level: float

    def each(
        self,
        replicates: Iterable[Replicate],
        family: Family | None,
        rng: np.random.Generator,
        record: Callable[[int, Estimate, Replicate], None],
    ) -> tuple[Array, dict[int, str]]:
        """Fit and `record` each replicate. Returns the flags, and the errors of failed fits."""
        flags, messages = [], {}
        for r, replicate in enumerate(replicates):
            threads.checkpoint()
            stream = rng.spawn(1)[0]
            given = {} if replicate.x is None else {"x": replicate.x.copy()}
            try:
                fitted = self.fitter(replicate.y.copy(), self.k, stream, **given)
                estimate = as_estimate(fitted, family, self.level)
                record(r, estimate, replicate)
                flags.append(
                    UNCONVERGED * (not estimate.converged) + DEGENERATE * estimate.degenerate
                )
            except Exception as error:  # whatever a fitter raises costs one replicate
                flags.append(FAILED)
                messages[r] = f"{type(error).__name__}: {error}"
        return np.array(flags, np.int8), messages
