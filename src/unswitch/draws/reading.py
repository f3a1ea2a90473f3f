"""Open draws from files of any supported format."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr

from unswitch.core.errors import InputError, listing
from unswitch.core.files import PathLike
from unswitch.draws import cmdstan, coda
from unswitch.draws.binary_tables import PARQUET_SUFFIXES, read_parquet
from unswitch.draws.columns import Chain, build_tree
from unswitch.draws.draw_tables import table_chains
from unswitch.draws.stores import NETCDF_SUFFIXES, is_zarr, read_store
from unswitch.draws.tables import parse_lines, table_text
from unswitch.draws.text import lines_of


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
        if Path(path).is_dir() and not is_zarr(Path(path)):
            raise InputError(
                f"{path} is a folder. Name the files of draws, such as {path}/chain_*.csv."
            )
        files += map(Path, sorted(found, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(12), p)))
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"A file is given twice among {listing(files)}. Give each chain once.")
    return files


def frame_chains(frame: pd.DataFrame, name: str, label: int, count: int | None) -> list[Chain]:
    """The chains in a frame, whose index may hold the chain and the draw."""
    if nested := [column for column in frame.columns if isinstance(column, tuple)]:
        raise InputError(
            f"{name} has columns such as {nested[0]!r}. Give each a plain name such as mu[1], or "
            "give the container that the table was made from."
        )
    table = frame.reset_index() if any(frame.index.names) else frame
    table = table.rename(columns=str)
    if not table.columns.is_unique:
        raise InputError(f"{name} has two columns with one name. Rename them.")
    return table_chains(table, name, label, count)


def open_draws(
    paths: PathLike | Sequence[PathLike],
    decimal: str | None = None,
    encoding: str | None = None,
    chains: int | None = None,
) -> Opened:
    """Read netCDF, zarr, emcee's HDF5, CmdStan CSV, CODA, or tables with a row for each draw."""
    files = expand(paths)
    notes: list[str] = []
    if any(file.suffix.lower() in NETCDF_SUFFIXES or is_zarr(file) for file in files):
        if len(files) > 1:
            raise InputError(f"Such a file holds a whole run. Give just one of {listing(files)}.")
        return Opened(read_store(files[0], notes), files, None, notes)
    if pairs := coda.find_files(files, notes):
        read = [coda.read_chain(*pair, label, encoding) for label, pair in enumerate(pairs, 1)]
        every = list(dict.fromkeys(file for pair in pairs for file in pair))
        return Opened(build_tree(read, notes), every, [chain.name for _, chain in pairs], notes)

    def chains_in(file: Path, label: int) -> list[Chain]:
        name, count = str(file), chains and max(chains // len(files), 1)
        if file.suffix.lower() in PARQUET_SUFFIXES:
            return frame_chains(read_parquet(file), name, label, count)
        if decimal != "," and (chain := cmdstan.large_chain(file, label, notes)):
            return [chain]
        lines = lines_of(table_text(file, encoding))
        if chain := cmdstan.chain_in(lines, name, label, notes, decimal):
            return [chain]
        if re.match(r"\[ID: *\d+\]", lines[0]):  # MrBayes opens with the number of its run
            lines[0] = ""
        return table_chains(parse_lines(lines, name, decimal).table, name, label, count)

    read = [chain for label, file in enumerate(files, 1) for chain in chains_in(file, label)]
    if len({chain.label for chain in read}) < len(read):
        for label, chain in enumerate(read, 1):
            chain.label = label
    names = [file.name for file in files] if len(files) == len(read) else None
    return Opened(build_tree(read, notes), files, names, notes)
