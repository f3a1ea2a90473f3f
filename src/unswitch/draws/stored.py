"""Between `Lazy` draws and xarray's variables that are in a file or in Dask."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from unswitch.core.errors import Array, InputError
from unswitch.draws.lazy import Lazy
from unswitch.draws.unpacked import Unpacked

SAMPLE_DIMS = ("chain", "draw")
HELD = 2**27  # bytes of stored draws that are loaded, since that is faster than reading them again
NARROW = 128  # numbers in a draw, up to which a variable is loaded, as its permutations must be
BLOCK = 2**23  # bytes that are read at once
_STRETCH = 4  # times that, to take in a whole chunk, which is unpacked however little is read


def is_stored(variable: xr.Variable) -> bool:
    """Whether a variable holds numbers that are not in memory."""
    numeric = isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "fiubc"
    return numeric and variable.size > 0 and not variable._in_memory


def left_stored(variables: Mapping[str, xr.Variable]) -> set[str]:
    """The variables of draws that do not fit in memory, once the smaller ones are loaded."""
    stored = {key: variable for key, variable in variables.items() if is_stored(variable)}
    total, left = 0, set()
    for key, variable in sorted(stored.items(), key=lambda pair: pair[1].nbytes):
        total += variable.nbytes
        count = variable.sizes["chain"] * variable.sizes["draw"]
        if total > HELD and variable.size > NARROW * count:
            left.add(key)
    return left


def read_part(variable: xr.Variable, where: Mapping[Hashable, Any]) -> xr.Variable:
    """A part of a variable, in memory."""
    try:
        return variable.isel(where).compute()
    except (OSError, RuntimeError, ValueError) as error:
        if variable.chunks is not None:  # the caller's own computation failed
            raise
        source, reason = variable.encoding.get("source", "the file"), " ".join(str(error).split())
        raise InputError(
            f"The draws in {source} cannot be read ({reason}). Save it again."
        ) from None


def step_along(variable: xr.Variable, dim: Hashable, each: int) -> int:
    """How many positions on `dim` to read at once, if `each` takes so many bytes."""
    chunks = variable.chunksizes.get(dim) or variable.encoding.get("preferred_chunks", {}).get(dim)
    chunk, fitting = int(np.max(chunks or 1)), max(BLOCK // each, 1)
    return fitting // chunk * chunk or min(chunk, _STRETCH * fitting)


class Stored(Lazy):
    """A variable with the dimensions chain and draw, as (S, ...)."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable, self.length = variable, variable.sizes["draw"]
        first = self._from_storage(np.zeros(1, np.intp))
        step = step_along(variable, "draw", first.nbytes)
        super().__init__(variable.sizes["chain"] * self.length, first, step)
        chunked = variable.chunks is not None or variable.encoding.get("preferred_chunks")
        self._unpacked = Unpacked(len(self), first) if chunked else None

    def block(self, rows: Array) -> Array:
        rising, back = np.unique(rows, return_inverse=True)
        values = self._unpacked.read(rising, self._around) if self._unpacked else None
        values = self._from_storage(rising) if values is None else values
        return values if np.array_equal(rising, rows) else values[back]

    def _around(self, row: int) -> tuple[int, Array]:
        """The start and the values of the span of its chain that holds a row."""
        start = row - row % self.length % self.step
        end = min(start + self.step, row - row % self.length + self.length)
        return start, self._from_storage(np.arange(start, end))

    def _from_storage(self, rising: Array) -> Array:
        chains, draws = np.divmod(rising, self.length)
        parts = []
        for chain in np.unique(chains).tolist():
            own: Any = draws[chains == chain]
            if own[-1] - own[0] < len(own):
                own = slice(int(own[0]), int(own[-1]) + 1)
            part = read_part(self.variable, {"chain": chain, "draw": own})
            parts.append(part.transpose("draw", ...).to_numpy())
        return np.concatenate(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])

    def graph(self) -> Any:
        chunks = dict.fromkeys(self.variable.dims, -1) | {"chain": 1, "draw": self.step}
        return self.variable.chunk(chunks).transpose(*SAMPLE_DIMS, ...).data.reshape(self.shape)


class _Backend(BackendArray):
    """`Lazy` draws, arranged as the variable `like` is, for xarray to index."""

    def __init__(self, values: Lazy, like: xr.Variable) -> None:
        self.values, self.dims, self.shape, self.dtype = values, like.dims, like.shape, values.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        sizes = dict(zip(self.dims, self.shape, strict=True))
        chosen = {dim: np.arange(sizes[dim])[own] for dim, own in zip(self.dims, key, strict=True)}
        others = [dim for dim in self.dims if dim not in SAMPLE_DIMS]
        values: Any = self.values
        for axis, dim in enumerate(others, 1):
            if not np.array_equal(chosen[dim], np.arange(sizes[dim])):
                values = values.take(chosen[dim].ravel(), axis)
        rows = np.add.outer(chosen["chain"].ravel() * sizes["draw"], chosen["draw"].ravel())
        read = values.read(rows.ravel()).reshape(*rows.shape, *values.shape[1:])
        arranged = xr.Variable((*SAMPLE_DIMS, *others), read).transpose(*self.dims)
        return arranged.squeeze([dim for dim in self.dims if chosen[dim].ndim == 0]).to_numpy()


def as_variable(values: Lazy, like: xr.Variable) -> xr.Variable:
    """New values for a variable, which are in Dask if it is, and are otherwise read when used."""
    if like.chunks is None:
        data: Any = indexing.LazilyIndexedArray(_Backend(values, like))
        return xr.Variable(like.dims, indexing.CopyOnWriteArray(data), like.attrs, like.encoding)
    ordered = like.transpose(*SAMPLE_DIMS, ...)
    return ordered.copy(data=values.graph().reshape(ordered.shape)).transpose(*like.dims)
