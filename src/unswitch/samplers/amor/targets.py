"""What AMOR samples: a log density on flat vectors, and how a user's function becomes one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numba
import numpy as np

from unswitch.core.compiled import on_arrays, pointer
from unswitch.core.errors import Array, InputError, real_array
from unswitch.draws.stamp import sample_dataset, stamp
from unswitch.samplers.amor import kernels
from unswitch.samplers.transforms import Support, support

if TYPE_CHECKING:
    import xarray as xr

Bounds = (
    Sequence[tuple[float | None, float | None]]
    | Mapping[int, tuple[float | None, float | None]]
    | None
)


@dataclass(frozen=True)
class Target:
    """A log density on flat vectors: K components of d numbers, then the shared numbers."""

    k: int
    d: int
    where: Support
    initial: Array  # (1 or chains, size)
    density: Any  # called as density(values, (K, d))
    native: Any  # the same as a compiled pointer, if there is one

    @property
    def compiled(self) -> bool:
        return self.native is not None

    def __call__(self, values: Array) -> float:
        return float(self.density(values, (self.k, self.d)))

    def walk(
        self, walker: kernels.Walker, rng: np.random.Generator, kept: Array, thin: int
    ) -> None:
        if self.compiled:
            kernels.walk(self.native, (self.k, self.d), walker, rng, kept, thin)
        else:
            on_arrays(kernels.walk)(self.density, (self.k, self.d), walker, rng, kept, thin)

    def tree(self, values: Array, statistics: Mapping[str, Array]) -> xr.DataTree:
        """The draws (chain, draw, size) as a DataTree."""
        import xarray as xr

        size = self.k * self.d
        variables = {
            "theta": (
                ("component", "parameter"),
                values[..., :size].reshape(*values.shape[:2], self.k, self.d),
            )
        }
        if values.shape[2] > size:
            variables["shared"] = (("shared_parameter",), values[..., size:])  # type: ignore[assignment]
        posterior = sample_dataset(variables).assign_attrs(stamp({"theta": "component"}, {}))
        return xr.DataTree.from_dict(
            {"posterior": posterior, "sample_stats": sample_dataset(statistics)}
        )


def _limits(name: str, bounds: Bounds, size: int) -> Array:
    """(2, size) from a pair for each position, or a mapping of some positions to pairs."""
    limits = np.array([[-np.inf], [np.inf]]).repeat(size, axis=1)
    if bounds is not None and not isinstance(bounds, Mapping) and len(bounds) != size:
        raise InputError(
            f"{name} needs {size} pairs (lower, upper), with None for no bound, or a mapping."
        )
    for position, pair in (
        bounds.items()
        if isinstance(bounds, Mapping)
        else enumerate(bounds if bounds is not None else ())
    ):
        if position not in range(size) or (
            pair is not None and np.array(pair, object).shape != (2,)
        ):
            raise InputError(
                f"{name} must give pairs (lower, upper) for positions 0 to {size - 1}."
            )
        limits[:, position] = np.where(
            np.isnan(given := np.array(pair if pair is not None else [None] * 2, float)),
            limits[:, position],
            given,
        )
    if not (limits[0] < limits[1]).all():
        raise InputError(f"Each lower bound in {name} must be below its upper bound.")
    return limits


@functools.cache
def _adapter(function: Any, has_shared: bool) -> Any:
    """A user's Numba function as density(values, (K, d)).

    An exception cannot cross a pointer, so it becomes NaN.
    """

    def alone(values: Array, shape: tuple[int, int]) -> Any:
        try:
            return function(values.copy().reshape(shape))
        except Exception:
            return np.nan

    def with_shared(values: Array, shape: tuple[int, int]) -> Any:
        try:
            own, size = values.copy(), shape[0] * shape[1]
            return function(own[:size].reshape(shape), own[size:])
        except Exception:
            return np.nan

    adapter = with_shared if has_shared else alone
    adapter.__module__ = "builtins"  # a user's function is never cached on disk
    return pointer(adapter, numba.float64(numba.float64[::1], numba.typeof((1, 1))))


def user_target(
    log_density: Callable[..., float],
    initial: Any,
    shared: Any,
    bounds: Bounds,
    shared_bounds: Bounds,
    simplex: Any,
) -> Target:
    """The arguments of `amor` as a target."""
    if initial is None:
        raise InputError("Give initial: a (K, d) array at which the log density is finite.")
    theta = real_array("initial", initial)
    if theta.ndim not in (2, 3) or theta.size == 0:
        raise InputError(
            f"initial must have the shape (K, d) or (chains, K, d), not {theta.shape}."
        )
    k, d = theta.shape[-2:]
    rest = np.atleast_1d(real_array("shared", [] if shared is None else shared))
    theta = theta.reshape(-1, k * d)
    if rest.ndim > 2 or rest.shape[:-1] not in ((), (len(theta),)):
        raise InputError(
            f"shared must be a vector, or one for each start in initial, not {rest.shape}."
        )
    limits = np.hstack(
        [
            np.tile(_limits("bounds", bounds, d), k),
            _limits("shared_bounds", shared_bounds, rest.shape[-1]),
        ]
    )
    columns = np.atleast_1d([] if simplex is None else simplex)
    if any(column not in range(d) for column in columns):
        raise InputError(f"simplex must name columns from 0 to {d - 1}, not {simplex!r}.")
    simplexes = [column + d * np.arange(k) for column in columns]
    for cells in simplexes:
        if limits[0, cells[0]] > 0 or limits[1, cells[0]] < 1:
            raise InputError(
                f"Column {cells[0]} is a simplex, which takes no bounds. Return -inf from the log "
                "density outside them."
            )
        limits[:, cells] = [[-np.inf], [np.inf]]
        if not np.allclose(theta[:, cells].sum(axis=1), 1):
            raise InputError(f"Column {cells[0]} of initial is a simplex, so it must sum to one.")

    def plain(values: Array, shape: tuple[int, int]) -> float:
        block = values[: k * d].reshape(shape).copy()
        extra = values[k * d :].copy()
        return float(log_density(block) if shared is None else log_density(block, extra))

    starts = np.hstack([theta, np.broadcast_to(rest, (len(theta), rest.shape[-1]))])
    native = (
        _adapter(log_density, shared is not None)
        if numba.extending.is_jitted(log_density)
        else None
    )
    return Target(k, d, support(limits[0], limits[1], simplexes), starts, plain, native)
