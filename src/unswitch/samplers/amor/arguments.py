"""The arguments of `amor` that describe a user's function, checked and made into a target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from unswitch.core.errors import Array, InputError, LimitError, listing, real_array, unknown
from unswitch.samplers.amor.group import Group
from unswitch.samplers.amor.targets import FunctionTarget
from unswitch.samplers.transforms import Support, constrain_all, support
from unswitch.symmetries.groups import Permutation, Symmetry, as_symmetries

MAX_SIZE = 200

Pair = tuple[float | None, float | None]
Bounds = Sequence[Pair | None] | Mapping[int, Pair] | Mapping[str, Pair] | None
Initial = ArrayLike | Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]]
Simplex = int | str | Sequence[int] | Sequence[str] | None


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise LimitError(
            f"The target has {size} numbers, and a random walk suits at most {MAX_SIZE}. Use "
            "NUTS, then `relabel`."
        )


def function_target(
    function: Callable[..., float],
    initial: Initial | None,
    *,
    symmetries: Symmetry | Sequence[Symmetry] | None = None,
    shared: ArrayLike | None = None,
    bounds: Bounds = None,
    shared_bounds: Bounds = None,
    simplex: Simplex = None,
) -> FunctionTarget:
    """See `amor`."""
    if not callable(function):
        raise InputError(f"log_density must be a function or a mixture_target, not {function!r}.")
    if initial is None:
        raise InputError("Give initial: values at which the log density is finite.")
    if shared is None and shared_bounds is not None:
        raise InputError("shared_bounds is not used without shared. Give both, or neither.")
    starts = initial if isinstance(initial, list | tuple) else [initial]
    named = [start for start in starts if isinstance(start, Mapping)]
    if named and shared is not None:
        raise InputError("shared is not used when initial is a dict. Put its values in the dict.")
    values = _variables(named) if named else _arrays(initial, shared)
    if symmetries is None and (named or values["theta"].ndim != 3):
        raise InputError(
            "Unless initial has the shape (K, d) or (chains, K, d), give symmetries=, such as "
            "[us.symmetries.Permutation({'mu': 0})]."
        )
    check_size(sum(v[0].size for v in values.values()))
    stated = [Permutation({"theta": 0})] if symmetries is None else as_symmetries(symmetries)
    group = Group.of(stated, values)

    limits = np.array([[-np.inf], [np.inf]]).repeat(group.size, axis=1)
    for name, given, parts in (
        ("bounds", bounds, group.cells if named else _columns(group.cells["theta"])),
        ("shared_bounds", shared_bounds, _columns(group.cells.get("shared", np.empty(0)))),
    ):
        _set_limits(name, given, parts, limits)
    simplexes = _simplexes(simplex, group.cells, bool(named))
    where = _support(limits, simplexes, group.pack(values))
    _check_support(group, where)
    target = FunctionTarget(
        group, where, group.pack(values), function, bool(named), symmetries is not None
    )
    if named and target.compiled:
        raise InputError(
            "A Numba function cannot take a dict. Give initial as one flat vector, and state the "
            "symmetries on its entries, as in Permutation(blocks=[['theta[0]'], ['theta[1]']])."
        )
    return target


def _variables(starts: Sequence[Mapping[str, ArrayLike]]) -> dict[str, Array]:
    """Dicts of first values as arrays (starts, ...)."""
    arrays = [{n: real_array(f"initial[{n!r}]", v) for n, v in start.items()} for start in starts]
    shapes = [{name: v.shape for name, v in start.items()} for start in arrays]
    if any(shape != shapes[0] for shape in shapes) or not sum(v.size for v in arrays[0].values()):
        raise InputError("Each dict in initial must hold some numbers, with like names and shapes.")
    return {name: np.stack([start[name] for start in arrays]) for name in arrays[0]}


def _arrays(initial: Initial, shared: ArrayLike | None) -> dict[str, Array]:
    theta = real_array("initial", initial)
    if theta.ndim not in (1, 2, 3) or theta.size == 0:
        raise InputError(
            f"initial must be a vector or have the shape (K, d) or (chains, K, d), not "
            f"{theta.shape}."
        )
    theta = theta if theta.ndim == 3 else theta[None]
    if shared is None:
        return {"theta": theta}
    rest = np.atleast_1d(real_array("shared", shared))
    if rest.shape[:-1] not in ((), (len(theta),)):
        raise InputError(
            f"shared must be a vector, or one for each start in initial, not {rest.shape}."
        )
    return {"theta": theta, "shared": np.broadcast_to(rest, (len(theta), rest.shape[-1]))}


def _columns(cells: Array) -> dict[int, Array]:
    return dict(enumerate(cells.T))


def _set_limits(
    name: str, bounds: Bounds, parts: Mapping[str, Array] | Mapping[int, Array], limits: Array
) -> None:
    """Write a pair for each part, or a mapping of some parts to pairs, into `limits` (2, size)."""
    if bounds is None:
        return
    cells: dict[object, Array] = dict(parts.items())
    if not isinstance(bounds, Mapping) and len(bounds) != len(cells):
        raise InputError(
            f"{name} needs {len(cells)} pairs (lower, upper), with None for no bound, or a mapping."
        )
    for key, pair in bounds.items() if isinstance(bounds, Mapping) else enumerate(bounds):
        if key not in cells or (pair is not None and np.array(pair, object).shape != (2,)):
            raise InputError(f"{name} must give pairs (lower, upper) for {listing(cells)}.")
        for side, limit in zip(limits, pair if pair is not None else (), strict=False):
            if limit is not None:
                side[cells[key]] = limit
    if not (limits[0] < limits[1]).all():
        raise InputError(f"Each lower bound in {name} must be below its upper bound.")


def _simplexes(simplex: Simplex, cells: Mapping[str, Array], named: bool) -> list[Array]:
    """The positions of each set of numbers that sums to one."""
    keys = np.atleast_1d([] if simplex is None else simplex).tolist()
    if named:
        if missing := [key for key in keys if key not in cells]:
            raise unknown("variable for simplex= called", missing[0], cells)
        rows = [np.atleast_1d(cells[key]) for key in keys]
        return [row for own in rows for row in own.reshape(-1, own.shape[-1])]
    columns = _columns(cells["theta"])
    if any(key not in columns for key in keys):
        raise InputError(
            f"simplex must name positions from 0 to {len(columns) - 1}, not {simplex!r}."
        )
    chosen = [columns[key] for key in dict.fromkeys(keys)]
    return [np.array(chosen)] if chosen and cells["theta"].ndim == 1 else chosen


def _support(limits: Array, simplexes: list[Array], initial: Array) -> Support:
    for cells in simplexes:
        if (limits[0, cells] > 0).any() or (limits[1, cells] < 1).any():
            raise InputError(
                "A simplex takes no bounds. Return -inf from the log density outside them."
            )
        limits[:, cells] = [[-np.inf], [np.inf]]
        if not np.allclose(initial[:, cells].sum(axis=1), 1):
            raise InputError("The initial values of a simplex must sum to one.")
    return support(limits[0], limits[1], simplexes)


def _check_support(group: Group, where: Support) -> None:
    """Constraining and moving by a symmetry must give one result in either order."""
    point = np.sin(np.arange(1.0, group.size + 1))[None]  # no two entries alike, up to sign
    ends, slots, sources, signs = group.swaps()
    values = constrain_all(point, where)[0]
    for own in map(slice, ends[:-1], ends[1:]):
        pair = np.concatenate([point, values])
        pair[:, slots[own]] = signs[own] * pair[:, sources[own]]
        if not np.allclose(constrain_all(pair[:1], where)[0], pair[1], rtol=1e-9, atol=0):
            raise InputError(
                "The bounds or simplexes are not symmetric. Numbers that trade places need the "
                "same ones, and a number that changes sign needs none, or bounds (-a, a)."
            )
