"""Draws (S, ...) that stay where they are stored, and are read a block of draws at a time.

A `Lazy` stands in for a NumPy array. What treats each draw on its own gives another `Lazy`, and
choosing draws gives an array. Anything else loads the whole, so it costs memory and is never wrong.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from types import EllipsisType, NoneType
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from unswitch.core import threads
from unswitch.core.errors import Array

_BASIC = (slice, NoneType, EllipsisType)


class Lazy(NDArrayOperatorsMixin, ABC):
    """`count` draws like the `first` (1, ...), of which `step` are best read together."""

    def __init__(self, count: int, first: Array, step: int) -> None:
        self.first, self.step = first, step
        self.shape, self.dtype = (count, *first.shape[1:]), first.dtype
        self.ndim, self.size = first.ndim, math.prod(self.shape)

    @abstractmethod
    def block(self, rows: Array) -> Array:
        """The draws at up to `step` positions."""

    @abstractmethod
    def graph(self) -> Any:
        """The same values as a Dask array, in which each chunk holds whole draws."""

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: Array) -> Array:
        """A new array of the draws at some positions."""
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for span in threads.spans(len(rows), self.step):
            threads.checkpoint()
            values[span] = self.block(rows[span])
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read(np.arange(len(self))), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        """Draws that are listed or lie side by side are read. Those of a stride or mask wait."""
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if rows is Ellipsis and len(rest) < self.ndim and all(np.ndim(r) < 2 for r in rest):
            rows, rest = slice(None), [..., *rest]
        if isinstance(rows, slice) and rows == slice(None):
            listed = [n for n, index in enumerate(rest) if not isinstance(index, _BASIC)]
            if listed and listed[-1] - listed[0] >= len(listed):  # NumPy may put these axes first
                return np.asarray(self)[key]
            return each_draw(lambda block: block[:, *rest], self) if rest else self
        if rest and np.ndim(rows) == 1 and all(isinstance(index, slice) for index in rest):
            return self[:, *rest][rows]
        if rest or rows is None or rows is Ellipsis or np.ndim(rows) > 1:
            return np.asarray(self)[key]
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return (self.read(chosen[None]) if chosen else self.first.copy())[0]
        sifted = rows.step if isinstance(rows, slice) else np.asarray(rows).dtype == bool
        return _Chosen(self, chosen) if sifted and len(chosen) > self.step else self.read(chosen)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        simple = method == "__call__" and ufunc.nout == 1 and not (ufunc.signature or options)
        if not simple or any(
            v.ndim != self.ndim if isinstance(v, Lazy) else np.ndim(v) > self.ndim for v in inputs
        ):
            if "out" in options:  # x += y gives a new array, since stored draws are never changed
                options["out"] = _loaded(options["out"])
            return getattr(ufunc, method)(*_loaded(inputs), **options)
        own = [n for n, v in enumerate(inputs) if np.ndim(v) == self.ndim and len(v) == len(self)]

        def call(*blocks: Array) -> Any:
            return ufunc(*(dict(enumerate(inputs)) | dict(zip(own, blocks, strict=True))).values())

        return each_draw(call, *(inputs[n] for n in own))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        first, *rest = args
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        if function is np.real:
            return self.real
        if function is np.moveaxis and not options:
            if self._spares_draws(*rest):
                return each_draw(lambda block: np.moveaxis(block, *rest), self)
            if np.ravel(rest[0]).size == 0:
                return self
        joins = function in (np.stack, np.concatenate)
        if joins and self._spares_draws(rest[0] if rest else options.get("axis", 0)):
            return each_draw(lambda *blocks: function(blocks, *rest, **options), *first)
        return function(*_loaded(args), **options)

    def _spares_draws(self, *axes: Any) -> bool:
        flat = [axis for own in axes for axis in np.ravel(own)]
        return all(axis is not None and axis not in (0, -self.ndim) for axis in flat)

    def _method(self, name: str, spares_draws: bool, *args: Any, **options: Any) -> Any:
        def call(values: Array) -> Any:
            return getattr(values, name)(*args, **options)

        return each_draw(call, self) if spares_draws else call(np.asarray(self))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self._method("astype", True, dtype, copy=False)

    def take(self, indices: Array, axis: int | None = None) -> Any:
        return self._method("take", self._spares_draws(axis), indices, axis)

    def swapaxes(self, first: int, second: int) -> Any:
        return self._method("swapaxes", self._spares_draws(first, second), first, second)

    def reshape(self, *shape: Any) -> Any:
        count, *rest = shape[0] if isinstance(shape[0], tuple) else shape
        if count != len(self):
            return np.asarray(self).reshape(*shape)
        return each_draw(lambda block: block.reshape(len(block), *rest), self)

    @property
    def real(self) -> Any:
        return each_draw(np.real, self)

    @property
    def imag(self) -> Any:
        return each_draw(np.imag, self)

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        """Each entry's least and greatest value."""
        low = high = self.first[0]
        for _, block in blocks(self):
            low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
        return low, high

    def _extreme(self, name: str, axis: int | None, options: Any) -> Any:
        if axis not in (None, 0):
            return self._method(name, self._spares_draws(axis), axis, **options)
        return getattr(np.asarray(self._range[name == "max"])[None], name)(axis, **options)

    def min(self, axis: int | None = None, **options: Any) -> Any:
        return self._extreme("min", axis, options)

    def max(self, axis: int | None = None, **options: Any) -> Any:
        return self._extreme("max", axis, options)

    def any(self, axis: int | None = None) -> Any:
        if axis is None:
            return np.bool_(any(block.any() for _, block in blocks(self)))
        return np.asarray(self._method("any", self._spares_draws(axis), axis))


def _loaded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_loaded, value))
    return np.asarray(value) if isinstance(value, Lazy) else value


class _Chosen(Lazy):
    """Some of the draws."""

    def __init__(self, whole: Lazy, rows: Array) -> None:
        super().__init__(len(rows), whole.block(rows[:1]), whole.step)
        self.whole, self.rows = whole, rows

    def block(self, rows: Array) -> Array:
        return self.whole.block(self.rows[rows])

    def graph(self) -> Any:
        return self.whole.graph()[self.rows]


class _Mapped(Lazy):
    """A function of each draw of some `sources`."""

    def __init__(self, function: Callable[..., Array], sources: Sequence[Array | Lazy]) -> None:
        first = function(*(s.first if isinstance(s, Lazy) else s[:1] for s in sources))
        steps = [source.step for source in sources if isinstance(source, Lazy)]
        super().__init__(len(sources[0]), first, max(min(steps) // len(steps), 1))
        self.function, self.sources = function, sources

    def block(self, rows: Array) -> Array:
        parts = (s.block(rows) if isinstance(s, Lazy) else s[rows] for s in self.sources)
        return self.function(*parts)

    def graph(self) -> Any:
        import dask.array as da

        graphs = [s.graph() if isinstance(s, Lazy) else s for s in self.sources]
        spans = next(g.chunks[0] for g in graphs if isinstance(g, da.Array))
        arguments: list[Any] = []
        for number, graph in enumerate(graphs):
            chunks = (spans, *graph.shape[1:])
            own = (
                graph.rechunk(chunks)
                if isinstance(graph, da.Array)
                else da.from_array(graph, chunks)
            )
            arguments += [own, ("draw", *(f"{number}.{axis}" for axis in range(1, own.ndim)))]
        axes = {f"new.{axis}": self.shape[axis] for axis in range(1, self.ndim)}
        return da.blockwise(
            self.function,
            ("draw", *axes),
            *arguments,
            new_axes=axes,
            concatenate=True,
            meta=self.first[:0],
        )


def each_draw(function: Callable[..., Array], *sources: Array | Lazy) -> Array:
    """`function(*sources)`, for a function that treats each draw on its own and changes nothing.

    If a source is lazy then so is the result, and the function runs on the draws that are read.
    """
    if any(isinstance(source, Lazy) for source in sources):
        return cast(Array, _Mapped(function, sources))
    return function(*sources)


def blocks(values: Array | Lazy) -> Iterator[tuple[slice, Array]]:
    """Each span of draws with its values. An array is one block."""
    if not isinstance(values, Lazy):
        yield slice(None), values
        return
    for span in threads.spans(len(values), values.step):
        threads.checkpoint()
        yield span, values.block(np.arange(span.start, span.stop))
