"""Some of the chains, as draws of their own."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from unswitch.discovery.find import Found
from unswitch.draws.containers import Draws, Variable


def _groups(draws: Draws, chains: Sequence[int]) -> dict[str, xr.Dataset]:
    """Draws from the prior have chains of their own, and stay whole."""
    labels, groups = draws.groups["posterior"]["chain"].to_numpy(), {}
    for name, dataset in draws.groups.items():
        if "chain" not in dataset.dims or "prior" in name.replace("log_prior", ""):
            groups[name] = dataset
        elif np.array_equal(dataset["chain"], labels):
            groups[name] = dataset.isel(chain=list(chains))
        elif (kept := np.isin(dataset["chain"], labels[list(chains)])).any():
            groups[name] = dataset.isel(chain=kept)
    return groups


def _container(draws: Draws, groups: Mapping[str, xr.Dataset]) -> Any:
    source, posterior = draws.container, groups["posterior"]
    if isinstance(source, xr.DataArray):
        return next(iter(posterior.data_vars.values())).rename(source.name)
    if isinstance(source, xr.Dataset):
        return posterior
    if isinstance(source, xr.DataTree):
        tree = xr.DataTree.from_dict(dict(groups))
        tree.attrs = dict(source.attrs)
        return tree
    if hasattr(source, "groups"):  # InferenceData
        return type(source)(attrs=copy.copy(source.attrs), **groups)
    return {**source} | {name: array.to_numpy() for name, array in posterior.data_vars.items()}


def some_chains(draws: Draws, chains: Sequence[int], note: str) -> Draws:
    """The `chains`, given in rising order, in the same kind of container."""
    kept = np.repeat(np.isin(range(draws.chains), chains), draws.draws)
    positions = np.cumsum(kept) - 1

    def part(variable: Variable) -> Variable:
        if variable.rows is None:
            return replace(variable, values=variable.values[kept])
        own = kept[variable.rows]
        return replace(variable, values=variable.values[own], rows=positions[variable.rows[own]])

    groups = _groups(draws, chains)
    return replace(
        draws,
        container=_container(draws, groups),
        groups=groups,
        variables={key: part(v) for key, v in draws.variables.items() if v.group in groups},
        chain_names=[draws.chain_names[chain] for chain in chains],
        notes=[*draws.notes, note],
    )


def same_symmetries(found: Found, part: Draws) -> Found:
    """The symmetries of the whole, on a part of it."""
    present = part.variables.keys()
    return replace(
        found,
        source=replace(found.source, variables=part.variables, chains=part.chains),
        symmetries=[
            s.of([a for a in s.actions if present >= set(a.site.variables)], s.k)
            for s in found.symmetries
        ],
    )


def same_options(options: Mapping[str, Any], draws: Draws, chains: Sequence[int]) -> dict[str, Any]:
    """The options, with those that hold something for each draw cut to the `chains`."""
    cut = dict(options)
    for name, axes in (("occupied", 1), ("probabilities", 2)):
        if (given := options.get(name)) is not None and np.ndim(given) > axes:
            whole = np.asarray(given)
            cut[name] = whole.reshape(draws.chains, draws.draws, *whole.shape[-axes:])[list(chains)]
    return cut
