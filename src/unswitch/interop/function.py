"""A plain function of one draw, as a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.interop.density import DOUBLE_ROUNDING, LogDensity, Values, count

LogDensityFunction = Callable[[Mapping[str, Array]], float]

# How a function that expects the sampler's values answers others: math.log(-1), a Cholesky factor
# of a matrix that has none, a label past the last component, a failed check of its own.
_OUTSIDE_SUPPORT = (ValueError, ArithmeticError, IndexError, AssertionError)


@dataclass(frozen=True)
class FunctionModel:
    """`function` takes a dict of one draw's variables, and returns a log density."""

    function: LogDensityFunction
    separates_prior = False
    knows_support = False
    rounding = DOUBLE_ROUNDING

    def free_variables(self, values: Values) -> list[str]:
        """Every variable, for a function does not say which it reads."""
        try:
            with np.errstate(all="ignore"):
                result = self.function({name: array[0].copy() for name, array in values.items()})
        except KeyError as error:
            raise InputError(
                f"The log density asks for {error}, and the draws hold {', '.join(values)}. It is "
                "given a dict of one draw's variables."
            ) from error
        except (*_OUTSIDE_SUPPORT, TypeError) as error:
            raise InputError(
                f"The log density fails at the first draw ({type(error).__name__}: {error}). It is "
                "given a dict of one draw's variables."
            ) from error
        if np.size(result) != 1 or np.asarray(result).dtype.kind not in "fiu":
            raise InputError(
                "The log density must return one real number for a draw, not "
                f"{type(result).__name__} of shape {np.shape(result)}. Sum over the observations."
            )
        return list(values)

    def log_density(self, values: Values) -> LogDensity:
        own = {name: array.copy() for name, array in values.items()}  # the function may write
        logs = np.full(count(values), -np.inf)
        with np.errstate(all="ignore"):
            for row in range(len(logs)):
                try:
                    result = self.function({name: array[row] for name, array in own.items()})
                except _OUTSIDE_SUPPORT:
                    continue
                logs[row] = np.asarray(result).item()
        return LogDensity.of(logs, {})

    def derived(self, values: Values, names: list[str]) -> dict[str, Array]:
        return {}

    def normalising_problem(self, values: Values) -> str | None:
        return None
