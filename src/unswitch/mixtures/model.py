"""A family bound to data and, if wanted, to a prior: what the compiled algorithms take."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, pointer
from unswitch.core.errors import Array, InputError, LimitError, unknown, whole_number
from unswitch.mixtures import passes
from unswitch.mixtures.data import Observations, observe
from unswitch.mixtures.family import FAMILIES, PRIORS, TINY, Family, Frame, Prior
from unswitch.mixtures.layout import Layout
from unswitch.mixtures.passes import PADDING, Data

MAX_COMPONENTS = 100


def as_family(family: str | Family) -> Family:
    """A family from its name, with default options."""
    if isinstance(family, Family):
        return family
    if str(family).lower() not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    return FAMILIES[str(family).lower()]()


def as_prior(prior: Prior | Mapping[str, Any] | None, family: Family) -> Prior:
    """A prior from the fields of the family's conjugate one, or of the class named by `kind`."""
    if prior is None or isinstance(prior, Mapping):
        fields = dict(prior or {})
        name = fields.pop("kind", family.prior.__name__)
        kinds = {key.lower(): kind for key, kind in PRIORS.items()}
        kind = kinds.get(str(name).lower().replace("-", "").replace("_", ""))
        if kind is None:
            raise unknown("prior", name, PRIORS)
        known = [field.name for field in dataclasses.fields(kind)]
        for field in fields.keys() - set(known):
            raise unknown(f"field of the {kind.__name__} prior named", field, known)
        prior = kind(**fields)
    if not isinstance(prior, Prior) or not prior.suits(family):
        raise InputError(
            f"{type(prior).__name__} is no prior for the {family.name} family. "
            f"Give a {family.prior.__name__}, or a mapping of its fields."
        )
    return prior


def padded(features: Array, counts: Array | float = 1.0) -> tuple[Array, Array]:
    """Features (..., n, F) as (..., 1 + F, padded n) with the constant first, and their counts."""
    *batch, n, width = features.shape
    length = (n // PADDING + 2) * PADDING  # a block may start at any row
    out = np.zeros((*batch, 1 + width, length))
    weights = np.zeros((*batch, length))
    out[..., 0, :n], out[..., 1:, :n], weights[..., :n] = 1.0, np.swapaxes(features, -1, -2), counts
    return out, weights


def _linear_part(affine: Callable[[Array], Array], steps: Array) -> Array:
    """Over a long step, a large offset costs no digits."""
    return (affine(steps * 2.0**60) - affine(np.zeros(steps.shape[-1]))) / 2.0**60


@kernel
def _log_priors(
    log_density: Any, theta: Array, state: Array, constants: Array, hyper: Array
) -> Array:
    out = np.empty(len(theta))
    for s in range(len(theta)):
        out[s] = log_density(theta[s, :, 1:], state[s], constants, hyper)
    return out


@kernel
def _log_marginals(log_marginal: Any, stats: Array, constants: Array, hyper: Array) -> Array:
    out = np.empty(len(stats))
    for s in range(len(stats)):
        out[s] = log_marginal(stats[s], constants, hyper)
    return out


def _no_marginal(stats: Array, constants: Array, hyper: Array) -> float:
    return np.nan


@dataclass(frozen=True, eq=False)
class Model:
    """Here `theta` is rows (..., K, 1 + D) in the frame's units, with the weight first."""

    family: Family
    observations: Observations
    frame: Frame
    optional_prior: Prior | None = None

    @classmethod
    def of(cls, family: Family, observations: Observations) -> Model:
        """A model to be estimated from these observations."""
        family.check_fittable(observations)
        return cls(family, observations, family.frame(observations))

    @classmethod
    def from_input(cls, y: Any, family: str | Family, **reading: Any) -> Model:
        """A model from the arguments of `fit`, `sample` or `evidence`."""
        return cls.of(*observe(y, as_family(family), **reading))

    def with_prior(self, prior: Prior | Mapping[str, Any] | None) -> Model:
        """This model with a prior, whose missing fields are filled from the data."""
        given = as_prior(prior, self.family)
        missing = [name for name, value in given.fields().items() if value is None]
        defaults = given.defaults(self) if missing else {}
        full = dataclasses.replace(given, **{n: defaults[n] for n in missing if n in defaults})
        return dataclasses.replace(self, optional_prior=full)

    def with_rows(self, rows: Array | slice) -> Model:
        return dataclasses.replace(self, observations=self.observations.take(rows))

    def describe(self) -> dict[str, Any]:
        """The family, its options and the prior, as settings."""
        settings = {"family": self.family.name, **dataclasses.asdict(self.family), "n": self.n}
        return (
            settings if self.optional_prior is None else settings | {"prior": self.prior.describe()}
        )

    def check_k(self, k: Any, *, rows: bool = True) -> int:
        """`k` as a number of components; with `rows`, no more than there are observations."""
        k = whole_number("k", k)
        if k > MAX_COMPONENTS:
            raise LimitError(f"k is {k}, and built-in mixtures take at most {MAX_COMPONENTS}.")
        if rows and k > self.n:
            raise InputError(f"The data have {self.n} rows, fewer than k={k} components. Lower k.")
        return k

    @property
    def n(self) -> int:
        return len(self.observations)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.family.parameters())

    def features(self, y: Array, x: Array | None) -> Array:
        """The features (n, F) of any observations, in this model's frame."""
        return self.family.features(*self.frame.data(y, x))

    def data_from(self, features: Array, counts: Array | float = 1.0) -> Data:
        pairs = np.ascontiguousarray(self.family.pairs(features.shape[-1]), np.int64)
        return Data(*padded(features, counts), pairs, self.family.constants(), features.shape[-2])

    @cached_property
    def data(self) -> Data:
        return self.data_from(self.features(self.observations.y, self.observations.x))

    @cached_property
    def distinct(self) -> Data:
        """The data with equal rows merged, where the family makes them likely."""
        if not self.family.discrete:
            return self.data
        y = np.ascontiguousarray(self.observations.y)
        keys = y[:, 0] if y.shape[1] == 1 else y.view(f"V{y[0].nbytes}")[:, 0]
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        return self.data_from(self.features(y[firsts], None), counts)

    def log_base(self, y: Array) -> Array:
        """What each observation's log density has beyond eta·T."""
        return self.family.log_base(y) + self.frame.log_jacobian

    @cached_property
    def total_log_base(self) -> float:
        return float(self.log_base(self.observations.y).sum())

    @property
    def natural(self) -> Any:
        return pointer(self.family.natural, passes.NATURAL)

    @property
    def maximise(self) -> Any:
        return pointer(self.family.maximise, passes.MAXIMISE)

    @property
    def prior(self) -> Prior:
        """The prior, for code that needs one."""
        assert self.optional_prior is not None
        return self.optional_prior

    @property
    def update(self) -> Any:
        return pointer(self.prior.update, passes.UPDATE)

    @property
    def prior_density(self) -> Any:
        return pointer(self.prior.log_density, passes.LOG_DENSITY)

    @property
    def marginal(self) -> Any:
        return pointer(
            self.prior.log_marginal if self.prior.conjugate else _no_marginal, passes.LOG_MARGINAL
        )

    def log_marginal(self, stats: Array) -> Array:
        """The conjugate log marginal of each of the statistics (S, K, P), less the base measure."""
        return _log_marginals(
            self.marginal, np.ascontiguousarray(stats), self.data.constants, self.hyper
        )

    @cached_property
    def hyper(self) -> Array:
        return np.ascontiguousarray(self.prior.pack(self), np.float64)

    def inward(self, rows: Array) -> Array:
        """Rows in the data's units as theta."""
        return np.concatenate([rows[..., :1], self.frame.inward(rows[..., 1:])], axis=-1)

    def outward(self, theta: Array) -> Array:
        """Theta as rows in the data's units."""
        return np.concatenate([theta[..., :1], self.frame.outward(theta[..., 1:])], axis=-1)

    def inward_steps(self, steps: Array) -> Array:
        """Differences of rows as differences of theta."""
        return _linear_part(self.inward, steps)

    def outward_steps(self, steps: Array) -> Array:
        """Differences of theta in the data's units."""
        return _linear_part(self.outward, steps)

    def coefficients(self, theta: Array) -> Array:
        """eta (S, K, P) for theta (S, K, 1 + D)."""
        return passes.all_coefficients(self.natural, np.ascontiguousarray(theta), self.data)

    def log_likelihood(self, theta: Array) -> Array:
        """The log likelihood of each of theta (S, K, 1 + D)."""
        data, natural, theta = self.distinct, self.natural, np.ascontiguousarray(theta)

        def work(span: slice) -> Array:
            return passes.all_log_likelihoods(
                data, passes.all_coefficients(natural, theta[span], data)
            )

        step = 2**24 // (len(data.counts) * theta.shape[1] * (len(data.pairs) + 16))
        return (
            np.concatenate(threads.run(work, threads.spans(len(theta), step))) + self.total_log_base
        )

    def log_component_prior(self, theta: Array, state: Array) -> Array:
        """The log prior of each of theta (S, K, 1 + D) in the frame's units, weights aside."""
        theta, state = np.ascontiguousarray(theta), np.ascontiguousarray(state)
        return _log_priors(self.prior_density, theta, state, self.data.constants, self.hyper)

    def log_posterior(self, theta: Array, state: Array) -> Array:
        """Log prior plus log likelihood, up to a constant."""
        weights = (self.prior.alpha - 1) * np.log(np.maximum(theta[..., 0], TINY)).sum(axis=-1)
        return self.log_likelihood(theta) + self.log_component_prior(theta, state) + weights
