"""Files that hold a whole run as arrays: netCDF, zarr, and emcee's HDF5."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from unswitch.core.errors import Array, InputError, listing
from unswitch.draws import stored
from unswitch.draws.binary_tables import reading_as
from unswitch.draws.stamp import sample_dataset

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".hdf")
WALKERS_NOTE = (
    "Each of emcee's walkers is read as a chain, with every step that was stored, burn-in included."
)
_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")


def is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in _ZARR_METADATA)


def read_store(path: Path, notes: list[str]) -> xr.DataTree:
    """The run in a file or a zarr folder. A large one stays open, and is read when used."""
    if path.is_dir():
        with reading_as(path, "zarr store", "zarr"):
            _refuse_pickles(path)
            return read_zarr(path)
    import h5py

    with reading_as(path, "netCDF-4 file", "h5netcdf"):
        with h5py.File(path) as file:
            runs = [name for name, group in file.items() if "nwalkers" in group.attrs]
            if len(runs) > 1:
                raise InputError(
                    f"{path} holds several runs of emcee ({listing(runs)}). Give one of them, as "
                    "emcee.backends.HDFBackend(path, name=...)."
                )
            if runs:
                run = file[runs[0]]
                steps = run.attrs["iteration"]  # the arrays grow ahead of the sampler
                notes.append(WALKERS_NOTE)
                return walkers_tree({"theta": run["chain"][:steps]}, run["log_prob"][:steps])
        return _opened(path, "h5netcdf")


def _opened(store: Any, engine: str) -> xr.DataTree:
    tree = xr.open_datatree(store, engine=engine, decode_timedelta=False)
    if tree.nbytes > stored.HELD:
        return tree
    with tree:
        return tree.load()


def read_zarr(store: object) -> xr.DataTree:
    """The run in a zarr store."""
    return _opened(store, "zarr")


def _refuse_pickles(folder: Path) -> None:
    """zarr would run a pickle that an array names as its codec."""

    def check(entry: dict[str, object]) -> None:
        if "pickle" in str(entry.get("id")) or entry.get("name") == "numcodecs.pickle":
            raise InputError(
                f"{folder} holds pickled objects, which are never opened. Save the draws alone."
            )

    for name in _ZARR_METADATA:
        for metadata in folder.rglob(name):
            json.loads(metadata.read_bytes(), object_hook=check)


def walkers_tree(variables: dict[str, Array], log_density: Array) -> xr.DataTree:
    """emcee's arrays (step, walker, ...), with a chain for each walker."""
    by_walker = {name: np.swapaxes(values, 0, 1) for name, values in variables.items()}
    return chains_tree(by_walker, {"lp": log_density.T})


def chains_tree(variables: dict[str, Array], statistics: dict[str, Array]) -> xr.DataTree:
    """A posterior and a sampler's statistics, from arrays (chain, draw, ...)."""
    groups = {
        group: sample_dataset(
            {
                name.replace("/", "|"): (
                    [f"{name.replace('/', '|')}_dim_{axis}" for axis in range(values.ndim - 2)],
                    np.ascontiguousarray(values),
                )
                for name, values in arrays.items()
            }
        )
        for group, arrays in (("posterior", variables), ("sample_stats", statistics))
        if arrays
    }
    return xr.DataTree.from_dict(groups)
