"""Write netCDF: what the format cannot hold in a form that it can, and a full disk as an error."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import sys
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from unswitch.core import threads
from unswitch.core.errors import InputError
from unswitch.core.files import PathLike, replacing
from unswitch.draws import stored

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_WIDENED = {"bool": "int8", "float16": "float32"}  # netCDF lacks these


class _ForgivingFile(io.FileIO):
    """A file that keeps its first failure to itself. HDF5 crashes if it cannot finish closing."""

    failure: OSError | None = None

    def write(self, data: ReadableBuffer) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


@contextlib.contextmanager
def netcdf_file(path: PathLike) -> Iterator[io.FileIO]:
    """An open file for h5netcdf to write, which becomes `path` if all goes well."""
    with replacing(path) as temporary, _ForgivingFile(temporary, "w+") as file:
        try:
            yield file
        finally:
            if file.failure:
                raise file.failure


def _attribute(value: Any) -> Any:
    """Numbers, text and flat lists of either stay. Truth values, None and the rest become JSON."""
    with contextlib.suppress(ValueError):
        array = np.asarray(value)
        one_kind = array.dtype.kind in "iufS" or all(
            isinstance(v, str) for v in np.ravel(np.asarray(value, object))
        )
        if array.ndim < 2 and one_kind and array.dtype.kind in "iufSU":
            return array.tolist() if array.dtype.kind == "U" else value
    return json.dumps(_with_text_keys(value), default=str)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {_name(key): _attribute(value) for key, value in attrs.items()}


def _name(name: Hashable) -> str:
    return str(name).replace("/", "|")


def _is_large(variable: xr.Variable) -> bool:
    """Whether a variable is to be copied from its storage in blocks."""
    return stored.is_stored(variable) and variable.ndim > 0 and variable.nbytes > stored.BLOCK


def _variable(variable: xr.Variable) -> xr.Variable:
    dims, attrs = tuple(map(_name, variable.dims)), _attributes(variable.attrs)
    compression = {k: v for k, v in variable.encoding.items() if k in ("zlib", "complevel")}
    if _is_large(variable):
        kept = variable.copy(deep=False)
        reading = {
            k: v for k, v in variable.encoding.items() if k in ("source", "preferred_chunks")
        }
        kept.dims, kept.attrs, kept.encoding = dims, attrs, compression | reading
        return kept
    data = variable.to_numpy() if variable.chunks is not None else variable.data
    if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind == "O":
        data = np.asarray(variable.to_numpy(), object)  # categories, intervals, periods, zones
        numbers = all(isinstance(item, int | float | np.number) for item in data.flat)
        data = np.array(data.tolist() if numbers else [str(item) for item in data.flat])
        data = data.reshape(variable.shape)
    elif variable.dtype == np.float16:
        data = data.astype(np.float32)
    return xr.Variable(dims, data, attrs, compression)


def storable(dataset: xr.Dataset) -> xr.Dataset:
    """A group as netCDF and a DataTree can hold it.

    A slash in a name becomes a bar. Categories, intervals and the like become their values or
    their text, and a MultiIndex becomes text with each level as a coordinate beside it.
    """
    names = {*dataset.variables, *dataset.dims}
    if len(set(map(_name, names))) < len(names):
        raise InputError("Two names would be one in netCDF, which writes / as |. Rename one.")
    variables, coords = (
        {_name(name): _variable(dataset.variables[name]) for name in part}
        for part in (dataset.data_vars, dataset.coords)
    )
    return xr.Dataset(variables, coords, _attributes(dataset.attrs))


def _copy_in_blocks(group: Any, name: Hashable, variable: xr.Variable) -> None:
    """Add a variable to a group of h5netcdf, encoded as xarray would encode it."""
    for dim, size in variable.sizes.items():
        if dim not in group.dimensions:
            group.dimensions[dim] = size
    extents, each = dict(variable.sizes), variable.nbytes
    for dim in sorted(variable.dims, key=lambda dim: (dim != "chain", dim != "draw")):
        each //= extents[dim]
        extents[dim] = min(stored.step_along(variable, dim, each), extents[dim])
        if dim == "chain" and each > stored.BLOCK:
            extents[dim] = 1
        elif dim == "draw" or each <= stored.BLOCK:
            break
    dtype = np.dtype(_WIDENED.get(variable.dtype.name, variable.dtype.name))
    attrs = variable.attrs | ({"dtype": "bool"} if variable.dtype == bool else {})
    options = {"fillvalue": attrs.pop("_FillValue", np.nan if variable.dtype.kind == "f" else None)}
    if variable.encoding.get("zlib"):
        level = variable.encoding.get("complevel") or 4
        options |= {
            "compression": "gzip",
            "compression_opts": level,
            "chunks": (*extents.values(),),
        }
    target = group.create_variable(name, variable.dims, dtype, **options)
    target.attrs.update(attrs)
    for spans in itertools.product(*map(threads.spans, variable.shape, extents.values())):
        part = stored.read_part(variable, dict(zip(variable.dims, spans, strict=True)))
        target[spans] = part.to_numpy().astype(dtype, copy=False)


def _in_this_process() -> contextlib.AbstractContextManager[Any]:
    """With a cluster in use, xarray would send it the open file as the name of a lock."""
    dask = sys.modules.get("dask")
    return dask.config.set(scheduler="synchronous") if dask else contextlib.nullcontext()


def write_netcdf(tree: xr.DataTree, path: PathLike) -> None:
    """Write a tree atomically."""
    groups = {node.path: storable(node.to_dataset(inherit=False)) for node in tree.subtree}
    large = {
        group: {name: v for name, v in dataset.data_vars.variables.items() if _is_large(v)}
        for group, dataset in groups.items()
    }
    groups = {group: dataset.drop_vars(large[group]) for group, dataset in groups.items()}
    with netcdf_file(path) as file:
        try:
            with _in_this_process():
                xr.DataTree.from_dict(groups).to_netcdf(file, engine="h5netcdf")
        except (TypeError, ValueError, AttributeError, KeyError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"netCDF cannot hold these draws ({reason}). Change that, or write a .csv file."
            ) from None
        if any(large.values()):
            import h5netcdf

            with h5netcdf.File(file, "a") as root:
                for group, variables in large.items():
                    for name, variable in variables.items():
                        _copy_in_blocks(root if group == "/" else root[group], name, variable)
