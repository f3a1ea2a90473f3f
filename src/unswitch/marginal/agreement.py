"""When estimates of one evidence confirm each other, and what they then say together.

The unbiased estimators fail by being too low, so no answer is accepted while another estimate
stands clearly above it.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from unswitch.marginal.estimate import Estimate

_WEAKEST_CHECK = 0.3  # the largest standard error with which an estimate can confirm another
# By Markov's inequality an unbiased estimate is this much too high in under one run of twenty,
# however poor it is.
_MARKOV_EXCESS = 3.0
_UNBIASED = ("sequential", "dual")
_CHANCE_SCATTER = 1.5  # standard errors between estimates, above which their mean's error grows


def _overrules(other: Estimate, found: Estimate) -> bool:
    if not other.value > found.value or other.agrees(found):
        return False
    far_above = other.name in _UNBIASED and other.value > found.value + _MARKOV_EXCESS
    return other.problem is None or far_above


def agreeing(parts: list[Estimate]) -> list[Estimate]:
    """The largest set of at least two sound estimates that agree, with none clearly above them."""
    sound = [part for part in parts if part.problem is None and part.se <= _WEAKEST_CHECK]
    for size in range(len(sound), 1, -1):
        for chosen in map(list, itertools.combinations(sound, size)):
            if all(a.agrees(b) for a, b in itertools.combinations(chosen, 2)):
                found = combined(chosen)
                if not any(_overrules(part, found) for part in parts if part not in chosen):
                    return chosen
    return []


def combined(parts: list[Estimate]) -> Estimate:
    """The precision-weighted mean, with a wider error if the parts are somewhat apart."""
    values = np.array([p.value for p in parts])
    weights = np.array([max(p.se, 1e-9) ** -2 for p in parts])
    value = float(weights @ values / weights.sum())
    scatter = math.sqrt(weights @ (values - value) ** 2 / max(len(parts) - 1, 1))
    se = max(1.0, scatter / _CHANCE_SCATTER) / math.sqrt(weights.sum())
    return Estimate(" + ".join(p.name for p in parts), value, se)


def unconfirmed(parts: list[Estimate]) -> Estimate:
    """The most credible of estimates that do not agree, with what each of them gave."""
    best = max(parts, key=lambda p: (p.problem is None, np.nan_to_num(p.value, nan=-np.inf)))
    reasons = "; ".join(
        f"{p.name} gives {p.value:.2f}" + (f", but {p.problem}" if p.problem else "") for p in parts
    )
    return replace(best, problem=f"no two estimators agree ({reasons})")


def least_after(found: Estimate, smaller: int, k: int, alpha: float, n: int) -> Estimate:
    """The least evidence at `k`, given that `found` at `smaller`: the rest could all be empty."""
    before, after = smaller * alpha, k * alpha
    fall = (
        math.lgamma(before) + math.lgamma(after + n) - math.lgamma(after) - math.lgamma(before + n)
    )
    return replace(found, value=found.value - fall)
