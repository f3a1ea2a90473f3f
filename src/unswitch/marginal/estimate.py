"""An estimate of the log evidence, and estimators that improve with more work."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from unswitch.core.errors import Array

_AGREEMENT = 3.5  # combined standard errors
_SLACK = 0.01  # a difference that matters to no one, however precise the estimates are


@dataclass(frozen=True)
class Estimate:
    """`problem` says why the estimator's own diagnostics do not support `se`."""

    name: str
    value: float
    se: float
    problem: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def agrees(self, other: Estimate) -> bool:
        return abs(self.value - other.value) <= _AGREEMENT * math.hypot(self.se, other.se) + _SLACK


class Partitions(NamedTuple):
    """Draws of the allocations from the posterior at some K, from independent chains."""

    stats: Array  # (chain, draw, components, P)
    weights: Array  # (chain, draw)


class Estimator:
    """`work` counts nominal seconds of one core, from the size of the job and not from a clock."""

    work = 0.0
    hopeless = False  # more work would not help

    def extend(self, share: float = 1.0) -> None:
        """Add about `share` of the work done so far, or start afresh on a larger scale."""
        raise NotImplementedError

    def estimate(self, k: int) -> Estimate:
        raise NotImplementedError

    def partitions(self, k: int) -> Partitions | None:
        """Posterior draws, if the estimator has any."""
        return None


def log_mean(logs: Array) -> tuple[float, float]:
    """The log of the mean of independent values, given their logs, and its standard error."""
    value = float(logsumexp(logs) - math.log(len(logs)))
    if not math.isfinite(value):
        return value, math.inf
    return value, widen(float(np.exp(logs - value).std(ddof=1)) / math.sqrt(len(logs)), len(logs))


def widen(se: float, count: int) -> float:
    """A standard error from few values, widened so that two of it cover as Student's t requires."""
    return se * (1 + 2 / (count - 1))


def bridge(at_proposals: Array, at_posterior: Array) -> tuple[float, float]:
    """Meng and Wong's estimate from log(π* / q) at independent proposals and at (chain, draw)."""
    share = at_posterior.size / (at_posterior.size + at_proposals.size)
    value = float(np.median(at_posterior))
    for _ in range(1000):
        up = at_proposals - np.logaddexp(at_proposals + math.log(share), value + math.log1p(-share))
        down = -np.logaddexp(at_posterior + math.log(share), value + math.log1p(-share))
        top = log_mean(up)
        bottom = log_mean(logsumexp(down, axis=1) - math.log(down.shape[1]))
        value, before = top[0] - bottom[0], value
        if not abs(value - before) > 1e-9:
            break
    return value, math.hypot(top[1], bottom[1])
