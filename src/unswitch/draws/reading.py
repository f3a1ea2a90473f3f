"""Open draws from files of any supported format."""

from __future__ import annotations

import glob
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr

from unswitch.core.errors import InputError, listing
from unswitch.core.files import PathLike
from unswitch.draws import cmdstan, coda
from unswitch.draws.columns import Chain, build_tree, split_name
from unswitch.draws.numerals import numbers_of, place
from unswitch.draws.tables import parse_lines
from unswitch.draws.text import read_lines

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5")
_CHAIN_COLUMNS = (".chain", "chain", "chain__", "chains")
_ITERATION_COLUMNS = (".iteration", "iteration", "iter", "iter__", "draw", ".draw", "draw__")


@dataclass(frozen=True)
class Opened:
    """Draws from files, every file that was read, each chain's file, and remarks on the reading."""

    tree: xr.DataTree
    paths: list[Path]
    chain_files: list[str] | None
    notes: list[str]


def expand(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """The files that paths or patterns name, with chain_10 after chain_9."""
    files: list[Path] = []
    for path in map(str, paths if isinstance(paths, list | tuple) else [paths]):
        found = [path] if Path(path).exists() else glob.glob(path)
        if not found:
            raise InputError(f"There is no file {path}.")
        if Path(path).is_dir():
            raise InputError(
                f"{path} is a folder. Name the files of draws, such as {path}/chain_*.csv."
            )
        files += map(Path, sorted(found, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(12), p)))
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"A file is given twice among {listing(files)}. Give each chain once.")
    return files


def read_netcdf(path: PathLike) -> xr.DataTree:
    """A netCDF-4 file, wholly in memory."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with xr.open_datatree(path, engine="h5netcdf", decode_timedelta=False) as tree:
                return tree.load()
    except Exception as error:  # HDF5 reports damage through many types
        raise InputError(f"{path} is not a whole netCDF-4 file ({error}). Save it again.") from None


def table_chains(table: pd.DataFrame, name: str, label: int = 1) -> list[Chain]:
    """The chains in a table with a row for each draw."""
    lower = {str(column).lower(): column for column in table.columns}
    chain_columns = [lower[c] for c in _CHAIN_COLUMNS if c in lower]
    counters = [lower[c] for c in _ITERATION_COLUMNS if c in lower]
    if not (chain_columns or counters or "lp__" in lower or any(split_name(c)[1] for c in lower)):
        raise InputError(
            f"{name} looks like data, not draws: it has no chain or iteration column and no names "
            f"such as mu[1] (its columns: {listing(table.columns)}). Leave it out, or add those."
        )
    for column in chain_columns + counters:
        if (missing := table[column].isna()).any():
            raise InputError(f"{place(table[column], int(missing.argmax()), name)} is empty.")
    steps = numbers_of(table[counters[0]], name) if counters else None
    groups = table.groupby(chain_columns[0]).indices if chain_columns else {label: slice(None)}
    chains = []
    for chain, rows in groups.items():
        source = f"chain {chain} of {name}" if chain_columns else name
        draws, iterations = table.iloc[rows].drop(columns=chain_columns + counters), None
        if steps is not None:
            order = steps[rows].argsort(kind="stable")
            draws = draws.iloc[order]
            iterations = table[counters[0]].to_numpy()[rows][order]
            if (repeats := iterations[1:] == iterations[:-1]).any():
                raise InputError(
                    f"{source} has iteration {iterations[1:][repeats][0]} twice. "
                    "Give one row for each draw, and a chain column."
                )
        chains.append(Chain(chain, source, draws, iterations))
    return chains


def open_draws(
    paths: PathLike | Sequence[PathLike], decimal: str | None = None, encoding: str | None = None
) -> Opened:
    """Read netCDF, CmdStan CSV, CODA, or tables with a row for each draw."""
    files = expand(paths)
    notes: list[str] = []
    if any(file.suffix.lower() in NETCDF_SUFFIXES for file in files):
        if len(files) > 1:
            raise InputError(f"A netCDF file holds a whole run. Give just one of {listing(files)}.")
        return Opened(read_netcdf(files[0]), files, None, notes)
    if found := coda.find_files(files):
        index, files = found
        tree = build_tree(coda.read_chains(index, files), notes)
        return Opened(tree, [index, *files], [file.name for file in files], notes)

    chains: list[Chain] = []
    for label, file in enumerate(files, 1):
        lines = read_lines(file, encoding)
        if cmdstan.settings_of(lines):
            chains.append(cmdstan.read_chain(lines, str(file), label, notes))
        else:
            chains += table_chains(parse_lines(lines, str(file), decimal).table, str(file), label)
    if len({chain.label for chain in chains}) < len(chains):
        for label, chain in enumerate(chains, 1):
            chain.label = label
    names = [file.name for file in files] if len(files) == len(chains) else None
    return Opened(build_tree(chains, notes), files, names, notes)
