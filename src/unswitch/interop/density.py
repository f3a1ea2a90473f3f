"""What unswitch needs of a user's model, whichever library it is written in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from unswitch.core.errors import Array, InputError, listing

Values = Mapping[str, Array]
"""Draws by variable, each as (m, ...), on the constrained scale."""


class LogDensity(NamedTuple):
    """A model's log density at m draws, with no Jacobian. Outside the support it is −inf."""

    likelihood: Array
    """The observed variables, potentials and factors; or everything, if it cannot be parted."""
    priors: Mapping[str, Array]
    """For each free variable, its own density given its parents."""

    @classmethod
    def of(cls, likelihood: Array, priors: Mapping[str, Array]) -> LogDensity:
        """In double precision, with NaN taken as outside the support."""

        def clean(logs: Array) -> Array:
            logs = np.asarray(logs, np.float64)
            return np.where(np.isnan(logs), -np.inf, logs)

        return cls(clean(likelihood), {name: clean(logs) for name, logs in priors.items()})

    @property
    def total(self) -> Array:
        with np.errstate(invalid="ignore"):
            logs = sum(self.priors.values(), self.likelihood)
        return np.where(np.isnan(logs), -np.inf, logs)


@runtime_checkable
class Model(Protocol):
    """A log density that can be evaluated at many draws in one call."""

    @property
    def separates_prior(self) -> bool:
        """Whether `LogDensity.likelihood` is free of the prior."""

    @property
    def knows_support(self) -> bool:
        """Whether the density is sure to be −inf wherever the sampler cannot go."""

    @property
    def rounding(self) -> float:
        """The relative precision of the model's arithmetic, as far as it is known."""

    def free_variables(self, values: Values) -> list[str]:
        """Those of the draws' variables that `log_density` needs."""

    def log_density(self, values: Values) -> LogDensity:
        """At each draw of the free variables."""

    def derived(self, values: Values, names: list[str]) -> dict[str, Array]:
        """Those of `names` that the model can compute from draws of the free variables."""

    def normalising_problem(self, values: Values) -> str | None:
        """Why the integral of the density is not the evidence, with the remedy, if it is not."""


DOUBLE_ROUNDING = float(np.finfo(np.float64).eps)


def count(values: Values) -> int:
    """The number of draws."""
    return len(next(iter(values.values())))


def select(values: Values, rows: Array | slice | list[int]) -> dict[str, Array]:
    """Some of the draws."""
    return {name: array[rows] for name, array in values.items()}


def require_variables(shapes: Mapping[str, tuple[int | None, ...] | None], values: Values) -> None:
    """Refuse draws that lack one of a model's variables, or hold it in another shape."""
    if missing := [name for name in shapes if name not in values]:
        raise InputError(
            f"The draws lack the model's {listing(map(repr, missing))}. Give the model that these "
            "draws came from, and keep all its free variables in the draws."
        )
    for name, shape in shapes.items():
        found = values[name].shape[1:]
        if shape is not None and (
            len(shape) != len(found)
            or any(a not in (None, b) for a, b in zip(shape, found, strict=True))
        ):
            raise InputError(
                f"{name!r} has the shape {found} in the draws, and {shape} in the model. Give the "
                "model and the data that these draws came from."
            )


def improper(names: list[str]) -> str:
    """The `normalising_problem` of flat priors."""
    return (
        f"The prior of {listing(map(repr, names))} is improper, so the model has no evidence. "
        "Give it a proper prior."
    )
