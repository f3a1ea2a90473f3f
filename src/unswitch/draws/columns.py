"""Between flat columns such as mu[1,2] or mu.1.2, and the variables of a DataTree."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError, listing
from unswitch.draws.numerals import numbers_of

STAN_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
}
_BRACKETS = re.compile(r"([^\[]+)\[(.+)\]")
_DOTS = re.compile(r"(.+?)((?:\.\d+)+)\.?")


class Rows(Protocol):
    """A chain's numbers, which need not be in memory until they are asked for."""

    @property
    def columns(self) -> list[str]: ...

    def __len__(self) -> int: ...

    def part(self, rows: slice) -> Rows: ...

    def blocks(self) -> Iterator[Array]:
        """The rows in order, as arrays of floats that start with these columns."""


@dataclass(frozen=True)
class FrameRows:
    """The rows of a frame, with what to call it in messages."""

    frame: pd.DataFrame
    source: str

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame)

    def part(self, rows: slice) -> FrameRows:
        return FrameRows(self.frame.iloc[rows], self.source)

    def blocks(self) -> Iterator[Array]:
        text = self.frame.select_dtypes(exclude=["number", "bool"])
        converted = {name: numbers_of(column, self.source) for name, column in text.items()}
        frame = self.frame.assign(**converted) if converted else self.frame
        yield np.ascontiguousarray(frame.to_numpy(np.float64, na_value=np.nan))


@dataclass
class Chain:
    """One chain's columns, with what to call it in messages."""

    label: Any
    source: str
    draws: Rows
    iterations: Array | None = None
    warmup: Rows | None = None
    attrs: dict[str, str] = field(default_factory=dict)


def split_name(column: str) -> tuple[str, tuple[int | str, ...]]:
    """("mu", (1, 2)) from mu[1,2], mu[1][2] or mu.1.2."""
    if found := _BRACKETS.fullmatch(column):
        parts = [part.strip() for part in re.split(r",|\]\[", found[2])]
    elif found := _DOTS.fullmatch(column):
        parts = found[2][1:].split(".")
    else:
        return column, ()
    return found[1], tuple(int(part) if part.isdecimal() else part for part in parts)


def entry_names(name: str, coordinates: Sequence[Iterable[Any]]) -> list[str]:
    """The names of a variable's entries in row-major order, such as mu[1,2]."""
    if not coordinates:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in itertools.product(*coordinates)]


def variables_of(columns: Sequence[str]) -> dict[str, tuple[list[list[Any]], list[int]]]:
    """For each variable, its coordinates and the positions of its columns in row-major order."""
    entries: dict[str, list[tuple[tuple[Any, ...], int]]] = {}
    for position, column in enumerate(columns):
        name, index = split_name(column)
        entries.setdefault(name, []).append((index, position))
    variables = {}
    for name, found in entries.items():
        positions = dict(found)
        axes = [list(dict.fromkeys(axis)) for axis in zip(*positions, strict=False)]
        axes = [sorted(axis) if all(isinstance(i, int) for i in axis) else axis for axis in axes]
        alike = len({len(index) for index in positions}) == 1
        if alike and math.prod(map(len, axes)) == len(positions) == len(found):
            variables[name] = axes, [positions[index] for index in itertools.product(*axes)]
        else:  # entries that fill no array stay single numbers
            variables |= {columns[position]: ([], [position]) for _, position in found}
    return variables


def _narrowed(array: Array) -> Array:
    """Floats (chain, draw, ...) as integers in the same memory, if all are whole."""
    pieces = [array[0, :1], *array]  # the first draw nearly always settles it
    if not all(np.all((np.abs(piece) < 2**53) & (piece == np.round(piece))) for piece in pieces):
        return array
    integers = array.view(np.int64)
    for chain, values in enumerate(array):
        integers[chain] = values.astype(np.int64)
    return integers


def _datasets(tables: list[Rows], chains: list[Chain], draws: Array) -> list[xr.Dataset]:
    """The parameters and the sampler's statistics. Each number is copied once, to its place."""
    columns = chains[0].draws.columns
    variables = variables_of(columns)
    arrays = {
        name: np.empty((len(tables), len(draws), len(positions)))
        for name, (_, positions) in variables.items()
    }
    for chain, table in enumerate(tables):
        own = pd.Index(table.columns).get_indexer(columns)
        places, start = {name: own[positions] for name, (_, positions) in variables.items()}, 0
        for block in table.part(slice(len(draws))).blocks():
            for name, array in arrays.items():
                target = array[chain, start : start + len(block)]
                block.take(places[name], axis=1, out=target, mode="clip")  # "raise" would buffer
            start += len(block)
    groups: list[dict[str, Any]] = [{}, {}]
    coords: dict[str, Any] = {}
    for name, (axes, _) in variables.items():
        array = _narrowed(arrays[name]).reshape(len(tables), len(draws), *map(len, axes))
        array = array.astype(bool) if name == "divergent__" and array.dtype.kind == "i" else array
        is_statistic = name.endswith("__") and len(name) > 2
        name = (
            STAN_STATISTICS.get(name.lower(), name[:-2]) if is_statistic else name.replace("/", "|")
        )
        if name in ("chain", "draw"):
            raise InputError(f"{chains[0].source}: a variable cannot be named {name!r}. Rename it.")
        dims = [f"{name}_dim_{axis}" for axis in range(len(axes))]
        groups[is_statistic][name] = (["chain", "draw", *dims], array)
        coords |= {dim: np.array(axis) for dim, axis in zip(dims, axes, strict=True)}
    coords |= {"chain": [chain.label for chain in chains], "draw": draws}
    return [
        xr.Dataset(group, {dim: coords[dim] for dims, _ in group.values() for dim in dims})
        for group in groups
    ]


def build_tree(chains: list[Chain], notes: list[str]) -> xr.DataTree:
    """Join chains. Longer ones are cut to the shortest, with a note, unless it is under half."""
    first = chains[0]
    for chain in chains:
        if differing := set(chain.draws.columns) ^ set(first.draws.columns):
            raise InputError(
                f"{chain.source} and {first.source} do not have the same columns "
                f"({listing(sorted(differing))}). Give the chains of one run only."
            )
    shortest = min(chains, key=lambda chain: len(chain.draws))
    length = len(shortest.draws)
    longest = max(len(chain.draws) for chain in chains)
    if length == 0 or 2 * length < longest:
        raise InputError(
            f"{shortest.source} has {length} draws after warm-up"
            + (f", and the longest chain has {longest}" if longest else "")
            + ". Leave that chain out, or run it again."
        )
    if length < longest:
        notes.append(
            f"{shortest.source} has only {length} draws, and the longest chain has {longest}. "
            f"The result holds the first {length} of every chain; leave that chain out to keep all."
        )
    draws = np.arange(length) if first.iterations is None else first.iterations[:length]
    posterior, statistics = _datasets([chain.draws for chain in chains], chains, draws)
    groups = {"posterior": posterior.assign_attrs(first.attrs), "sample_stats": statistics}
    warmups = [chain.warmup for chain in chains if chain.warmup is not None]
    if len(warmups) == len(chains) and (kept := min(map(len, warmups))):
        early = _datasets(warmups, chains, np.arange(kept))
        groups |= {"warmup_posterior": early[0], "warmup_sample_stats": early[1]}
    if not posterior.data_vars:
        raise InputError(f"{first.source} holds no parameters.")
    return xr.DataTree.from_dict({name: data for name, data in groups.items() if data.data_vars})


def flatten(datasets: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row for each draw. The names of statistics end in two underscores."""
    posterior = datasets["posterior"]
    chain, draw = np.meshgrid(posterior["chain"], posterior["draw"], indexing="ij")
    blocks = [pd.DataFrame({"chain": chain.ravel(), "draw": draw.ravel()})]
    stan_names = {ours: stan for stan, ours in STAN_STATISTICS.items()}
    for group, dataset in datasets.items():
        for name, variable in dataset.data_vars.items():
            if not {"chain", "draw"} <= set(variable.dims):
                continue
            if variable.sizes["chain"] * variable.sizes["draw"] != chain.size:
                raise InputError(
                    f"The group {group!r} has other draws than the posterior. Write a .nc file."
                )
            variable = variable.transpose("chain", "draw", ...)
            title = str(name) if group == "posterior" else stan_names.get(str(name), f"{name}__")
            names = entry_names(title, [variable[dim].to_numpy() for dim in variable.dims[2:]])
            blocks.append(pd.DataFrame(variable.to_numpy().reshape(chain.size, -1), columns=names))
    return pd.concat(blocks, axis=1)
