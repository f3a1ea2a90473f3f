"""The Gibbs sampler for built-in mixtures: allocations given parameters, then the reverse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unswitch.core import threads
from unswitch.core.compiled import kernel, lean
from unswitch.core.errors import Array, InputError, Seed, generator, gigabytes_limit, whole_number
from unswitch.core.progress import Advance, progress_bar
from unswitch.core.vector import copy_into
from unswitch.mixtures.family import TINY, Family, Prior
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data, allocate, block_space, coefficients
from unswitch.mixtures.starts import explore
from unswitch.permutations.algebra import permute, relabel_values, shuffles

if TYPE_CHECKING:
    import xarray as xr

_STARTS_A_CHAIN = 4
_COLLAPSED = 1e-10  # a hidden scale, in the frame's units


class Chains(NamedTuple):
    """Kept sweeps, (chain, draw, ...). Each theta was drawn given the allocations beside it."""

    theta: Array
    state: Array
    stats: Array  # empty unless asked for, like z
    z: Array


@lean
def draw_parameters(
    update: Any,
    stats: Array,
    constants: Array,
    hyper: Array,
    alpha: Array,
    theta: Array,
    state: Array,
    rng: Any,
) -> None:
    """Draw theta given the statistics. `alpha` (K) is each weight's prior count."""
    total = 0.0
    for k in range(len(theta)):
        theta[k, 0] = max(rng.standard_gamma(alpha[k] + stats[k, 0]), TINY)
        total += theta[k, 0]
    for k in range(len(theta)):
        theta[k, 0] /= total
    update(stats, constants, hyper, theta[:, 1:], state, rng, True)


@kernel
def _sweeps(
    natural: Any,
    update: Any,
    data: Data,
    hyper: Array,
    alpha: Array,
    theta: Array,
    state: Array,
    rng: Any,
    thin: int,
    kept: Chains,
) -> None:
    k, size = len(theta), len(data.pairs)
    space = block_space(data, k)
    eta = np.empty((k, size))
    stats = np.empty((k, size))
    for draw in range(len(kept.theta)):
        z = kept.z[draw]
        for _ in range(thin):
            coefficients(natural, theta, data.constants, eta)
            allocate(data, eta, data.rows, stats, z, rng, space)
            draw_parameters(update, stats, data.constants, hyper, alpha, theta, state, rng)
        copy_into(kept.theta[draw], theta)
        copy_into(kept.stats[draw], stats)
        for h in range(len(state)):
            kept.state[draw, h] = state[h]


def sweep_cost(model: Model, k: int, rows: int | None = None) -> float:
    """About the nanoseconds that a sweep takes. It sizes work by the job alone, not by a clock."""
    size = len(model.data.pairs)
    return (model.n if rows is None else rows) * (2.5 + k * (0.6 + size / 10)) + k * (
        100 + 8 * size**1.3
    )


def first_points(model: Model, k: int, chains: int, rng: np.random.Generator) -> Array:
    """For each chain, the best of a few short EM runs of its own."""
    found = explore(model, k, chains * _STARTS_A_CHAIN, rng, max_steps=30)
    own = found.pick(np.arange(chains * _STARTS_A_CHAIN).reshape(chains, -1))
    return np.asarray(own.theta[np.arange(chains), own.best()[:, 0]])


def run_chains(
    model: Model,
    theta: Array,
    rng: np.random.Generator,
    *,
    draws: int,
    warmup: int = 0,
    thin: int = 1,
    state: Array | None = None,
    statistics: bool = False,
    allocations: bool = False,
    advance: Advance = lambda amount: None,
) -> Chains:
    """Run a chain from each of `theta` (chains, K, 1 + D), with no permutation step."""
    chains, k, size = theta.shape
    data, natural, update, hyper = model.data, model.natural, model.update, model.hyper
    hidden, alpha = len(model.prior.hidden), np.full(k, model.prior.alpha)
    widths = ((k, size), (hidden,), (k, len(data.pairs) * statistics), (model.n * allocations,))

    def storage(*lead: int) -> Chains:
        types = (np.float64, np.float64, np.float64, np.int8)
        return Chains(*(np.empty((*lead, *w), t) for w, t in zip(widths, types, strict=True)))

    kept, streams = storage(chains, draws), rng.spawn(chains)
    step = max(int(5e7 / sweep_cost(model, k)), 1)

    def run(chain: int) -> None:
        now = theta[chain].copy(), np.zeros(hidden) if state is None else state[chain].copy()

        def sweeps(count: int, out: Chains) -> None:
            threads.checkpoint()
            _sweeps(natural, update, data, hyper, alpha, *now, streams[chain], count, out)
            advance(count * len(out.theta))

        for span in threads.spans(warmup, step):
            sweeps(span.stop - span.start, storage(1))
        for span in threads.spans(draws, step // thin):
            sweeps(thin, Chains(*(field[chain, span] for field in kept)))

    threads.run(run, range(chains))
    if (
        hidden
        and not np.abs(kept.state).min() > _COLLAPSED
        and (flaw := model.prior.flaw(model, k))
    ):
        raise InputError(
            f"{flaw} The chains collapsed onto them. Use the Independent prior, or add noise as "
            "wide as the rounding."
        )
    return kept


@threads.reproducible
def sample(
    y: Any,
    k: int,
    family: str | Family = "normal",
    prior: Prior | Mapping[str, Any] | None = None,
    *,
    x: Any = None,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    warmup: int = 1000,
    thin: int = 1,
    allocations: bool = False,
    progress: bool | None = None,
    rng: Seed = None,
) -> xr.DataTree:
    """Sample the posterior of `k` components by Gibbs, with a random permutation each sweep.

    The draws switch labels as the posterior does; `relabel` reads them with no guessing. `y`, `x`
    and `columns` are as in `fit`. With `allocations`, the variable `allocation` is kept too.
    """
    from unswitch.mixtures.record import to_tree

    model = Model.from_input(y, family, x=x, columns=columns, decimal=decimal).with_prior(prior)
    k = model.check_k(k)
    draws = whole_number("draws", draws)
    chains = whole_number("chains", chains)
    warmup = whole_number("warmup", warmup, 0)
    thin = whole_number("thin", thin)
    source = generator(rng)
    size = chains * draws * (8 * k * model.layout.size + model.n * allocations)
    gigabytes_limit("The draws", size, "Keep fewer draws, with thin=, or no allocations.", 8)

    with progress_bar("Sampling", chains * (warmup + draws * thin), progress) as advance:
        theta = first_points(model, k, chains, source)
        kept = run_chains(
            model,
            theta,
            source,
            draws=draws,
            warmup=warmup,
            thin=thin,
            allocations=allocations,
            advance=advance,
        )

    # A sweep commutes with permutations, so permuting the kept draws gives the same chain as
    # permuting within it.
    theta = kept.theta.reshape(chains * draws, k, -1)
    state = kept.state.reshape(chains * draws, -1)
    mixed = shuffles(chains * draws, k, source)
    z = (
        relabel_values(kept.z.reshape(len(mixed), -1), mixed).reshape(kept.z.shape)
        if allocations
        else None
    )
    statistics = {"lp": model.log_posterior(theta, state).reshape(chains, draws)}
    return to_tree(
        model, permute(theta, mixed).reshape(kept.theta.shape), kept.state, statistics, z
    )
