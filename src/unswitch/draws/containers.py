"""One view of every container of draws, and the way back to the container that came in."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError
from unswitch.draws.columns import build_tree
from unswitch.draws.reading import open_draws, table_chains

SAMPLE_DIMS = ("chain", "draw")
# Groups with draws of their own, which stay as they are. log_prior is of the posterior's draws.
_OTHER_DRAWS = re.compile(r"warmup|relabelling|(?<!log_)prior")


@dataclass(frozen=True)
class Variable:
    """A variable's draws as (S, ...), chain after chain."""

    group: str
    name: str
    values: Array
    dims: tuple[str, ...]
    coords: tuple[Array, ...]
    rows: Array | None = None  # which of the posterior's draws these are, if not all in order

    def finite_at(self, rows: Array) -> tuple[Array, Array]:
        """The values in those of the draws `rows` where all are finite, and a mask of those."""
        own = rows
        if self.rows is not None:
            positions = np.full(max(self.rows.max(), rows.max()) + 1, -1)
            positions[self.rows] = np.arange(len(self.rows))
            own = positions[rows]
        values = self.values[own]
        keep = (own >= 0) & np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        return values[keep], keep


@dataclass
class Draws:
    """Every variable that is indexed by the posterior's draws.

    The keys are names for the posterior's variables, and group/name for the others.
    """

    container: Any
    groups: dict[str, xr.Dataset]
    variables: dict[str, Variable]
    chain_names: list[str]
    draws: int
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def chains(self) -> int:
        return len(self.chain_names)

    @property
    def posterior(self) -> dict[str, Variable]:
        return {key: v for key, v in self.variables.items() if v.group == "posterior"}

    def by_chain(self, values: Array) -> Array:
        """(S, ...) as (chain, draw, ...)."""
        return values.reshape(self.chains, self.draws, *values.shape[1:])

    def log_density(self) -> Array | None:
        """The sampler's log density of each draw, if it was kept."""
        for key, factor in (("sample_stats/lp", 1), ("lp__", 1), ("lp", 1), ("deviance", -0.5)):
            found = self.variables.get(key)
            if found is not None and found.values.ndim == 1 and found.rows is None:
                return factor * found.values.astype(np.float64)
        return None

    def replaced(self, changed: Mapping[str, Array]) -> dict[str, xr.Dataset]:
        """The groups, with new values for some variables."""
        groups = {name: dataset.copy() for name, dataset in self.groups.items()}
        for key, values in changed.items():
            variable = self.variables[key]
            old = groups[variable.group].variables[variable.name]
            ordered = old.transpose(*SAMPLE_DIMS, ...)
            new = ordered.copy(data=values.reshape(ordered.shape)).transpose(*old.dims)
            groups[variable.group][variable.name] = new
        return groups

    def rebuild(self, changed: Mapping[str, Array]) -> Any:
        """A container like the one that came in, with new values for some variables."""
        source = self.container
        if not isinstance(source, xr.DataTree | xr.Dataset) and not hasattr(source, "groups"):
            return {**source} | {key: self.by_chain(values) for key, values in changed.items()}
        groups = self.replaced(changed)
        touched = {self.variables[key].group for key in changed}
        if isinstance(source, xr.Dataset):
            return groups["posterior"]
        if not isinstance(source, xr.DataTree):  # InferenceData
            return type(source)(attrs=copy.copy(source.attrs), **groups)
        tree = source.copy()
        for group in touched:
            tree.children.get(group, tree).dataset = groups[group]
        return tree


def _from_arrays(arrays: Mapping[Any, Any]) -> xr.Dataset:
    variables: dict[str, xr.Variable] = {}
    for name, value in arrays.items():
        try:
            array = np.asarray(value)
        except ValueError:
            raise InputError(
                f"The chains of {name!r} have unequal lengths. Cut them to one length."
            ) from None
        first = next(iter(variables), None)
        if array.ndim < 2 or not isinstance(name, str) or name in SAMPLE_DIMS:
            raise InputError(
                f"{name!r} must be a variable's name, with the shape (chain, draw, ...), not "
                f"{array.shape}. For a single chain, add a first axis with array[None]."
            )
        if first is not None and array.shape[:2] != variables[first].shape[:2]:
            raise InputError(
                f"{name!r} has (chain, draw) = {array.shape[:2]}, and {first!r} has "
                f"{variables[first].shape[:2]}. Every variable needs the same chains and draws "
                "first (in NumPyro, get_samples(group_by_chain=True))."
            )
        dims = [*SAMPLE_DIMS, *(f"{name}_dim_{axis}" for axis in range(array.ndim - 2))]
        variables[name] = xr.Variable(dims, array)
    return xr.Dataset(variables)


def _groups(container: Any) -> dict[str, xr.Dataset]:
    if isinstance(container, xr.Dataset):
        return {"posterior": container}
    if isinstance(container, xr.DataTree):
        groups = {name: child.to_dataset() for name, child in container.children.items()}
        return {"posterior": container.to_dataset()} | groups
    if callable(getattr(container, "groups", None)):
        return {name: container[name] for name in container.groups()}
    if isinstance(container, Mapping):
        return {"posterior": _from_arrays(container)}
    raise InputError(
        "Draws must be a DataTree, InferenceData, Dataset, table, dict of (chain, draw, ...) "
        f"arrays, or paths, not {type(container).__name__}. Give an array as {{'theta': array}}."
    )


def _rows(name: str, dataset: xr.Dataset, posterior: xr.Dataset) -> Array | None:
    """Where a group's draws stand in the posterior. None if they are the same."""
    if all(np.array_equal(dataset[dim], posterior[dim]) for dim in SAMPLE_DIMS):
        return None
    indexes = [pd.Index(posterior[dim].to_numpy()) for dim in SAMPLE_DIMS]
    if all(index.is_unique for index in indexes):
        chain, draw = (i.get_indexer(dataset[d]) for i, d in zip(indexes, SAMPLE_DIMS, strict=True))
        if min(chain.min(), draw.min()) >= 0:
            return (chain[:, None] * posterior.sizes["draw"] + draw).ravel()
    raise InputError(
        f"The group {name!r} has chains or draws that the posterior lacks, so it cannot be "
        "relabelled with it. Select the same draws in every group, or drop that group."
    )


def load(
    source: Any, decimal: str | None = None, encoding: str | None = None, chains: int | None = None
) -> Draws:
    """View a container, or open files."""
    opened, notes = None, []
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        opened = open_draws(paths, decimal, encoding)
        source, notes = opened.tree, opened.notes
    elif isinstance(source, pd.DataFrame):
        table = source.reset_index() if any(source.index.names) else source
        source = build_tree(table_chains(table.rename(columns=str), "the table"), notes)
    groups = _groups(source)
    posterior = groups.get("posterior", xr.Dataset())
    if not all(posterior.sizes.get(dim) for dim in SAMPLE_DIMS):
        raise InputError(
            f"{opened.paths[0] if opened else 'The input'} holds no posterior draws with the "
            "dimensions 'chain' and 'draw'."
        )

    variables = {}
    for group, dataset in groups.items():
        sized = all(dataset.sizes.get(dim) for dim in SAMPLE_DIMS)
        if not sized or _OTHER_DRAWS.search(group):
            continue
        rows = None if dataset is posterior else _rows(group, dataset, posterior)
        for name in dataset.data_vars:
            variable = dataset.variables[name]
            if not set(SAMPLE_DIMS) <= set(variable.dims) or variable.size == 0:
                continue
            if len(set(variable.dims)) < variable.ndim:
                raise InputError(
                    f"{name!r} has one dimension twice: {variable.dims}. Give each axis its own "
                    "name."
                )
            values = variable.transpose(*SAMPLE_DIMS, ...).to_numpy()
            dims = [dim for dim in variable.dims if dim not in SAMPLE_DIMS]
            coords = [
                dataset.variables[d].to_numpy()
                if d in dataset.coords
                else np.arange(dataset.sizes[d])
                for d in dims
            ]
            flat = values.reshape(-1, *values.shape[2:])
            key = str(name) if dataset is posterior else f"{group}/{name}"
            variables[key] = Variable(
                group, str(name), flat, tuple(map(str, dims)), tuple(coords), rows
            )

    names = [f"chain {label}" for label in posterior["chain"].to_numpy()]
    if opened and opened.chain_files:
        names = [f"{name} ({file})" for name, file in zip(names, opened.chain_files, strict=True)]
    files = opened.paths if opened else []
    return Draws(source, groups, variables, names, posterior.sizes["draw"], files, notes)
