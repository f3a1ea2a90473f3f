"""`amor`: adaptive Metropolis with online relabelling, for any symmetric target."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import (
    Array,
    InputError,
    LimitError,
    Seed,
    UnswitchWarning,
    generator,
    gigabytes_limit,
    listing,
    whole_number,
)
from unswitch.core.progress import progress_bar
from unswitch.draws.convergence import LEAST_DRAWS, disagreeing, half_chain_moments, stray_chains
from unswitch.permutations.algebra import permute_leading, shuffles
from unswitch.permutations.quadratic import search_draws
from unswitch.permutations.search import split_form
from unswitch.samplers.amor.adaptation import Chain, inverse
from unswitch.samplers.amor.targets import Bounds, Target, user_target
from unswitch.samplers.transforms import constrain_all, unconstrain

if TYPE_CHECKING:
    import xarray as xr

MAX_SIZE = 200


def _check_symmetry(target: Target, points: Array, rng: np.random.Generator) -> None:
    """Compare the log density at some points with its value after a swap, a cycle and a shuffle."""
    k = target.k
    perms = np.array(
        [[1, 0, *range(2, k)] if k > 1 else [0], np.roll(np.arange(k), 1), rng.permutation(k)]
    )
    for point in points:
        here = target(point)
        for perm, moved in zip(
            perms, permute_leading(np.tile(point, (3, 1)), perms, target.d), strict=True
        ):
            if not abs((there := target(moved)) - here) <= 1e-6 + 1e-7 * abs(here):
                raise InputError(
                    f"The log density is not symmetric in its components: it is {here:.8g} at one "
                    f"point, and {there:.8g} with the rows in the order {perm.tolist()}. Give "
                    "every component the same prior, and no ordering constraint."
                )


def _starts(target: Target, chains: int, rng: np.random.Generator) -> Array:
    starts = unconstrain(target.initial[np.arange(chains) % len(target.initial)], target.where, rng)
    if not np.isfinite(starts).all():
        raise InputError("The initial values must lie strictly inside their bounds and simplexes.")
    for values in target.initial:
        if not np.isfinite(value := target(values)):
            raise InputError(
                f"The log density is {value} at the initial values. Start where it is finite."
            )
    return starts


def _aligned(target: Target, chain: Chain, points: Array) -> Array:
    """All points folded into one chain's cell. The target is symmetric, so any cell will do."""
    k, d, size = target.k, target.d, target.k * target.d
    blocks = np.ascontiguousarray(points[:, :size]).reshape(-1, k, d)
    centre = chain.centre[:size].reshape(1, k, d)
    form = split_form(inverse(chain.covariance), k, d)
    perms = search_draws(form, blocks, centre, shared=points[:, size:] - chain.centre[size:])[0]
    return permute_leading(points, perms[:, np.lexsort(centre[0].T[::-1])], d)


def _report(values: Array, densities: Array) -> tuple[str, list[int]]:
    """A remark on chains that disagree, and those that are caught by a secondary mode."""
    chains, draws = densities.shape
    moments = half_chain_moments(np.column_stack([values, densities.ravel()]), chains)
    flags = disagreeing(moments, draws, moments.shape[-1])
    if not flags.any():
        return "", []
    means = densities.mean(axis=1)
    spread = float(np.median(densities.std(axis=1)))
    strays = stray_chains(moments[..., flags], draws, len(flags), means)
    if caught := np.flatnonzero(means < means.max() - max(spread, 1.0)).tolist():
        gaps = listing(f"chain {c} by {means.max() - means[c]:.1f}" for c in caught)
        return (
            f"Some chains are caught by a secondary mode, with a lower mean log density: {gaps}. "
            "Start them elsewhere.",
            caught,
        )
    return (
        f"The chains disagree ({listing(f'chain {c}' for c in strays) or 'halves'}). Raise "
        "draws, thin or warmup.",
        [],
    )


@threads.reproducible
def amor(
    log_density: Callable[..., float] | Target,
    initial: Any = None,
    *,
    shared: Any = None,
    bounds: Bounds = None,
    shared_bounds: Bounds = None,
    simplex: Any = None,
    draws: int = 10_000,
    chains: int = 4,
    warmup: int | None = None,
    thin: int = 1,
    permuted: bool = False,
    jumps: bool = True,
    progress: bool | None = None,
    rng: Seed = None,
) -> xr.DataTree:
    """Sample a target that no permutation of its components changes. The chains come back aligned.

    Args:
        log_density: Takes a (K, d) array, and then the shared vector if there is one. With a Numba
            function the whole run is compiled. It may also be a `mixture_target`.
        initial: (K, d), or (chains, K, d).
        shared: The first values of parameters that belong to no component.
        bounds: (lower, upper) for each of the d columns, or a mapping of some columns to such
            pairs. None is no bound. `shared_bounds` is the same for `shared`.
        simplex: The columns that sum to one over the components, such as weights.
        warmup: The steps of adaptation. By default 5000, or 60 times the squared dimension if more.
        permuted: Permute each draw at random, which gives the symmetric posterior.
        jumps: Mix in independent proposals from the adapted Gaussian, where warm-up shows that they
            are accepted. False gives the plain random walk.
    """
    target = (
        log_density
        if isinstance(log_density, Target)
        else user_target(log_density, initial, shared, bounds, shared_bounds, simplex)
    )
    draws = whole_number("draws", draws)
    chains = whole_number("chains", chains)
    thin = whole_number("thin", thin)
    size, source = target.initial.shape[1], generator(rng)
    if size > MAX_SIZE:
        raise LimitError(
            f"The target has {size} numbers, and a random walk suits at most {MAX_SIZE}. Use "
            "NUTS, then `relabel`."
        )
    if not isinstance(log_density, Target) and len(target.initial) not in (1, chains):
        raise InputError(
            f"initial has {len(target.initial)} starts, and there are {chains} chains."
        )
    gigabytes_limit("The draws", 8 * chains * draws * size, "Keep fewer draws, with thin=.", 4)
    warmup = max(5000, 60 * size**2) if warmup is None else whole_number("warmup", warmup, 0)

    starts = _starts(target, chains, source)
    runners = [
        Chain(target, start, stream, jumps)
        for start, stream in zip(starts, source.spawn(chains), strict=True)
    ]
    _check_symmetry(
        target,
        constrain_all(np.array([runner.points[0] for runner in runners]), target.where)[0],
        source,
    )
    with progress_bar("AMOR", chains * (warmup + draws * thin), progress) as advance:

        def run(runner: Chain) -> Array:
            runner.warm_up(warmup, advance)
            return runner.run(draws, thin, advance)

        kept = np.concatenate(threads.run(run, runners, serial=not target.compiled))
    rates = [runner.finish(draws * thin) for runner in runners]
    best = int(kept[:, -1].reshape(chains, draws).mean(axis=1).argmax())
    values, jacobians = constrain_all(_aligned(target, runners[best], kept[:, :-1]), target.where)
    _check_symmetry(target, values[draws - 1 :: draws], source)
    densities = (kept[:, -1] - jacobians).reshape(chains, draws)
    remark, caught = _report(values, densities) if draws >= LEAST_DRAWS else ("", [])
    if remark:
        warnings.warn(remark, UnswitchWarning, stacklevel=3)
    if permuted:
        values = permute_leading(values, shuffles(len(values), target.k, source), target.d)
    statistics = {
        "lp": densities,
        "acceptance_rate": np.repeat(rates, draws).reshape(chains, draws),
    }
    tree = target.tree(values.reshape(chains, draws, size), statistics)
    tree["sample_stats"].attrs = {
        "secondary_mode_chains": np.array(caught, np.int64),
        "restarts": np.array([r.restarts for r in runners]),
        "remark": remark,
    }
    return tree
