"""The default: estimators that fail in different ways, run until two agree precisely enough.

- Up to the number of components that the data clearly show, dual importance sampling; above it,
  the ladder from there. Both rest on a search for modes.
- The sequential estimator, which rests on no search.
- If those two do not agree, or the second is out of its depth, others from fresh searches.
- With few observations for each parameter, bridge sampling on collapsed chains replaces the dual.

The unbiased estimators fail by being too low, so no answer is accepted while another estimate
stands clearly above it.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unswitch.core.errors import Array, LimitError
from unswitch.marginal.classical import Bridge
from unswitch.marginal.collapsed import is_rugged
from unswitch.marginal.estimate import Estimate, Estimator
from unswitch.marginal.exact import Exact, is_exact
from unswitch.marginal.importance import MARGIN, Dual, search
from unswitch.marginal.ladder import Ladder
from unswitch.marginal.particles import Sequential
from unswitch.mixtures.model import Model

_WEAKEST_CHECK = 0.3  # the largest standard error with which an estimate can confirm another
_CLEAR_GAIN = 1.0  # in log evidence
_MOST_STAGES = 300  # with more, the sequential estimator is slow and seldom sound


@dataclass(frozen=True)
class Limits:
    """The standard error to reach, and the nominal and real seconds allowed for each K."""

    precision: float
    budget: float
    seconds: float | None = None


@dataclass(frozen=True)
class Answer:
    """An estimate, whose `problem` is None only if it passed every check, and its parts."""

    estimate: Estimate
    parts: list[Estimate]


def agreeing(parts: list[Estimate]) -> list[Estimate]:
    """The largest set of at least two sound estimates that agree, with none clearly above them."""
    sound = [part for part in parts if part.problem is None and part.se <= _WEAKEST_CHECK]
    for size in range(len(sound), 1, -1):
        for chosen in itertools.combinations(sound, size):
            if not all(a.agrees(b) for a, b in itertools.combinations(chosen, 2)):
                continue
            found = combined(list(chosen))
            # By Markov's inequality an unbiased estimate is seldom 3 too high, however poor it is.
            above = [
                p
                for p in parts
                if p not in chosen and p.value > found.value and not p.agrees(found)
            ]
            if not any(
                p.problem is None
                or (p.name in ("sequential", "dual") and p.value > found.value + 3)
                for p in above
            ):
                return list(chosen)
    return []


def combined(parts: list[Estimate]) -> Estimate:
    """The precision-weighted mean, with a wider error if the parts are somewhat apart."""
    values = np.array([p.value for p in parts])
    weights = np.array([max(p.se, 1e-9) ** -2 for p in parts])
    value = float(weights @ values / weights.sum())
    scatter = math.sqrt(weights @ (values - value) ** 2 / max(len(parts) - 1, 1))
    return Estimate(
        " + ".join(p.name for p in parts), value, max(1.0, scatter / 1.5) / math.sqrt(weights.sum())
    )


class Solver:
    """Answers for any of the numbers of components up to `most`, which share their work."""

    def __init__(self, model: Model, most: int, limits: Limits, rng: np.random.Generator) -> None:
        self.model, self.most, self.limits = model, most, limits
        self.seed, self.exact = int(rng.integers(2**63)), Exact(model)
        self.searched: dict[int, Dual | Bridge] = {}
        self.ladder: Ladder | None = None

    def rng(self, purpose: int, k: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, k])

    def under(self, model: Model) -> Solver:
        """A solver for another prior."""
        return Solver(model, self.most, self.limits, self.rng(0, 0))

    @cached_property
    def modes(self) -> list[tuple[float, Array]]:
        """The log mass and theta of the best mode for K = 1, 2, …, until three more add nothing."""
        modes: list[tuple[float, Array]] = []
        for k in range(1, min(self.most, self.model.n) + 1):
            found = search(self.model, k, self.rng(1, k), every_mode=False)
            mass = found.log_likelihood[found.sound].max(initial=-math.inf) + math.lgamma(k + 1)
            modes.append((mass, found.theta[found.best()[0]]))
            if k - 1 - int(np.argmax([mass for mass, _ in modes])) >= 3:
                break
        return modes

    @cached_property
    def clear(self) -> int:
        """The fewest components whose best mode is near the heaviest."""
        masses = np.array([mass for mass, _ in self.modes])
        return 1 + int(np.argmax(masses >= masses.max() - _CLEAR_GAIN))

    def _fewer(self, k: int) -> list[Array]:
        """Starts for the modes in which components are empty, which EM never finds."""
        heaviest = max(mass for mass, _ in self.modes[:k])
        return [theta for mass, theta in self.modes[: k - 1] if mass > heaviest - MARGIN] * 4

    def _fresh(self, k: int, purpose: int) -> Dual | Bridge:
        """An estimator on a fresh search. Importance weights miss most of a rugged posterior."""
        kind = Bridge if is_rugged(self.model, k) else Dual
        return kind(self.model, k, self.rng(purpose, k), self._fewer(k))

    def _searched(self, k: int) -> Dual | Bridge:
        if k not in self.searched:
            self.searched[k] = self._fresh(k, 2)
        return self.searched[k]

    def _ladder(self) -> Ladder:
        if self.ladder is None:
            self.ladder = Ladder(self._searched(self.clear), self.most, self.rng(3, 0))
        return self.ladder

    def _makers(self, k: int) -> list[Callable[[], Estimator]]:
        """The estimators, in the order in which they are called on."""
        model, clear = self.model, self.clear

        def sequential() -> Estimator:
            return Sequential(model, k, self.rng(4, k), _MOST_STAGES + 10 * k)

        def bridge() -> Estimator:
            return Bridge(model, k, self.rng(5, k), self._fewer(k))

        def overfitted_dual() -> Estimator:
            draws = self._searched(clear).posterior(1, 16).theta[:, 0]
            return Dual(model, k, self.rng(5, k), list(draws), every_mode=False)

        def other_ladder() -> Estimator:
            return Ladder(self._fresh(min(clear + 1, k - 1), 7), k, self.rng(8, k))

        if k <= clear:
            return [lambda: self._searched(k), sequential, bridge, lambda: self._fresh(k, 7)]
        if is_rugged(model, k):
            return [lambda: self._searched(k), self._ladder, bridge, other_ladder]
        return [self._ladder, sequential, overfitted_dual, other_ladder]

    def _estimators(self, k: int) -> Iterator[Estimator]:
        """One that is past its limits is left out."""
        for make in self._makers(k):
            with contextlib.suppress(LimitError):
                yield make()

    def rough(self, k: int) -> Estimate:
        """One estimator's answer to about 0.15, with its own diagnostics but no second opinion."""
        if is_exact(self.model, k):
            return self.exact.estimate(k)
        found = Estimate("none", math.nan, math.nan, "no estimator applies")
        limits = replace(self.limits, precision=0.15, budget=self.limits.budget / 20)
        for estimator in self._estimators(k):
            if (found := refine(estimator, k, limits)).problem is None:
                break
        return found

    def solve(self, k: int) -> Answer:
        if is_exact(self.model, k):
            return Answer(exact := self.exact.estimate(k), [exact])
        limits = self.limits
        began = time.monotonic()
        waiting = self._estimators(k)
        shared = 0.0 if self.ladder is None else self.ladder.work
        estimators = list(itertools.islice(waiting, 2))
        if not estimators:
            raise LimitError(
                f"No estimator can take k={k} for these data. Use fewer components, or compare "
                "BIC from `fit`."
            )
        for attempt in itertools.count(1):
            parts = [estimator.estimate(k) for estimator in estimators]
            chosen = agreeing(parts)
            work = sum(e.work for e in estimators) - shared * (self.ladder in estimators)
            late = limits.seconds is not None and time.monotonic() - began > limits.seconds
            if late or (chosen and combined(chosen).se <= limits.precision):
                break
            affordable = [
                (e, p)
                for e, p in zip(estimators, parts, strict=True)
                if work + e.work <= limits.budget and not e.hopeless
            ]
            stalled = (
                attempt % 4 == 0
                or len(affordable) < 2
                or (len(parts) == 2 and parts[1].problem is not None)
            )
            if not chosen and stalled and (other := next(waiting, None)):
                estimators.append(other)
                continue
            if chosen:  # the one that buys the most precision for its work
                ranked = [
                    (p.se**2 * e.work, i) for i, (e, p) in enumerate(affordable) if p in chosen
                ]
            else:  # the one that has had the least work, and sooner if it is at fault
                ranked = [
                    (e.work * (1 if p.problem else 4), i) for i, (e, p) in enumerate(affordable)
                ]
            if not ranked:
                break
            estimator, part = affordable[min(ranked)[1]]
            lacking = limits.precision**-2 - combined(chosen).se ** -2 if chosen else math.inf
            share = float(np.clip(1.2 * lacking * part.se**2, 0.3, 1.0)) if chosen else 1.0
            try:
                estimator.extend(share)
            except LimitError:  # it has met a permanent that is too large
                estimator.hopeless = True
        if chosen:
            return Answer(combined(chosen), parts)
        best = max(
            parts,
            key=lambda p: (p.problem is None, p.value if math.isfinite(p.value) else -math.inf),
        )
        reasons = "; ".join(
            f"{p.name} gives {p.value:.2f}" + (f", but {p.problem}" if p.problem else "")
            for p in parts
        )
        return Answer(replace(best, problem=f"no two estimators agree ({reasons})"), parts)


def refine(estimator: Estimator, k: int, limits: Limits) -> Estimate:
    """Extend one estimator until it is sound and precise enough, or a limit is reached."""
    began = time.monotonic()
    while True:
        found = estimator.estimate(k)
        late = limits.seconds is not None and time.monotonic() - began > limits.seconds
        if (
            late
            or estimator.hopeless
            or 2 * estimator.work > limits.budget
            or (found.problem is None and found.se <= limits.precision)
        ):
            return found
        estimator.extend()
