"""Any accepted source of draws, as `Draws`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import xarray as xr

from unswitch.draws.containers import Draws, load
from unswitch.draws.stores import read_zarr
from unswitch.interop import cmdstanpy_mcmc, emcee_sampler, numpyro_mcmc

# By package and class, so that no sampler is imported just to rule it out.
_READERS: dict[tuple[str, str], Callable[[Any, list[str]], xr.DataTree]] = {
    ("cmdstanpy", "CmdStanMCMC"): cmdstanpy_mcmc.tree_of,
    ("emcee", "Backend"): emcee_sampler.tree_of,
    ("emcee", "EnsembleSampler"): emcee_sampler.tree_of,
    ("numpyro", "MCMC"): numpyro_mcmc.tree_of,
    ("zarr", "Store"): lambda store, notes: read_zarr(store),
}


def as_draws(
    source: object,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    chains: int | None = None,
    lazy: bool = False,
) -> Draws:
    """View a container or a sampler's own object, or open files.

    A sampler's object cannot hold other draws, so it is rebuilt as a DataTree, as files are.
    """
    notes: list[str] = []
    for kind in type(source).__mro__:
        if reader := _READERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            source = reader(source, notes)
            break
    draws = load(source, decimal, encoding, chains, lazy)
    draws.notes += notes
    return draws
