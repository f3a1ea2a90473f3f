"""Structure that the caller states. It is checked for sense, and otherwise taken as given."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from unswitch.core.errors import InputError, listing, unknown
from unswitch.relabelling.terms import Structure, Term, numbered, require_finite


def _mapping(value: Any, default: Any) -> dict[str, Any]:
    """A name, a list of names, or a mapping from names, as the last."""
    names = [value] if isinstance(value, str) else [] if value is None else value
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"components, labels and the like take names of variables, as in {{'mu': 0}}, not "
            f"{value!r}. The number of components is read from the draws."
        )
    return dict(value) if isinstance(value, Mapping) else dict.fromkeys(names, default)


def _keys(structure: Structure, name: str) -> list[str]:
    """The variables that a name means: itself, namesakes in other groups, or a pattern's stacks."""
    if "{k}" not in str(name):
        keys = [key for key, v in structure.variables.items() if name in (key, v.name)]
        if not keys:
            raise unknown("variable", name, structure.variables)
        return keys
    real = {key: v for key, v in structure.variables.items() if key not in structure.stacks}
    found = {
        p: names for p, names in numbered(real).items() if p == name or fnmatch.fnmatchcase(p, name)
    }
    if not found:
        raise InputError(
            f"The pattern {name!r} matches no variables of one shape with consecutive numbers. "
            f"The variables are {listing(real, 20)}."
        )
    for pattern, members in found.items():
        structure.stack(pattern, members)
    return list(found)


def _axes(structure: Structure, key: str, given: Any) -> tuple[int, ...]:
    dims, axes = structure.variables[key].dims, []
    if given is None:
        if len(dims) > 1 and key not in structure.stacks:
            raise InputError(
                f"{key!r} has the axes {dims}. Say which is the component's: {{{key!r}: 0}}."
            )
        given = 0
    for axis in given if isinstance(given, list | tuple) else [given]:
        if isinstance(axis, str) and axis not in dims:
            raise unknown(f"dimension of {key!r} named", axis, dims)
        if not isinstance(axis, str) and not (
            isinstance(axis, Integral) and -len(dims) <= int(axis) < len(dims)
        ):
            raise InputError(
                f"{key!r} has {len(dims)} axes after chain and draw, so it has no axis {axis!r}."
            )
        axes.append(dims.index(axis) if isinstance(axis, str) else int(axis) % len(dims))
    if not axes or len(set(axes)) < len(axes):
        raise InputError(f"Give each component axis of {key!r} once, not {given!r}.")
    return tuple(sorted(axes))


def component_terms(structure: Structure, components: Any) -> list[Term]:
    """The terms that the argument `components` names."""
    axes: dict[str, set[int]] = {}
    for name, given in _mapping(components, None).items():
        by_dim = {
            key: v.dims.index(name) for key, v in structure.variables.items() if name in v.dims
        }
        if given is None and by_dim:
            for key, axis in by_dim.items():
                axes.setdefault(key, set()).add(axis)
            continue
        if (
            given is None
            and "{k}" not in name
            and not any(name in (k, v.name) for k, v in structure.variables.items())
        ):
            dims = {dim for v in structure.variables.values() for dim in v.dims}
            raise unknown("dimension or variable", name, [*sorted(dims), *structure.variables])
        for key in _keys(structure, name):
            axes.setdefault(key, set()).update(_axes(structure, key, given))
    dims = {structure.variables[key].dims[axis] for key, found in axes.items() for axis in found}
    for key, variable in structure.variables.items():  # other groups follow by the dimension's name
        if variable.group != "posterior" and (
            shared := {a for a, d in enumerate(variable.dims) if d in dims}
        ):
            axes.setdefault(key, shared)
    return [Term(key, "axes", tuple(sorted(found))) for key, found in axes.items()]


def _count(structure: Structure, draws: int) -> int:
    """K, which every term must agree on."""
    lengths: dict[str, int] = {}
    for term in structure.terms:
        values = structure.variables[term.key].values
        if term.kind == "labels" or structure.variables[term.key].group == "posterior":
            if values.dtype.kind not in "fiub":
                raise InputError(
                    f"{term.key!r} holds {values.dtype} values, not numbers. Leave it out."
                )
            require_finite(term.key, values, draws)
        if term.kind == "axes":
            lengths |= {f"{term.key} (axis {a})": values.shape[a + 1] for a in term.axes}
    if len(set(lengths.values())) > 1:
        found = listing((f"{name} has {n}" for name, n in lengths.items()), 12)
        raise InputError(f"The component axes have different lengths: {found}. Check components=.")
    guesses = [*lengths.values()]
    for term in sorted(structure.terms, key=lambda t: t.kind == "labels"):
        values = structure.variables[term.key].values
        if term.kind == "labels":
            guesses.append(int(values.max()) - term.base + 1)
        elif term.kind != "axes":
            guesses.append(_length(values, term) + 1)
    return guesses[0] if guesses else 0


def _length(values: Any, term: Term) -> int:
    return 1 if term.axes[0] == values.ndim - 1 else int(values.shape[term.axes[0] + 1])


def check_terms(structure: Structure) -> None:
    """Refuse labels, logits and fractions that do not fit K. Count reference classes from 0."""
    k = structure.k
    for position, term in enumerate(structure.terms):
        values = structure.variables[term.key].values
        if term.kind == "labels":
            low, high = values.min(), values.max()
            if (
                low < term.base
                or high >= term.base + k
                or (values.dtype.kind == "f" and (values % 1).any())
            ):
                raise InputError(
                    f"{term.key!r} runs from {low} to {high}, and labels with base {term.base} "
                    f"must be whole numbers from {term.base} to {term.base + k - 1}. Check its "
                    "base in labels=."
                )
        elif term.kind != "axes":
            if (
                k == 2
                and _length(values, term) > 1
                and np.moveaxis(values, term.axes[0] + 1, 0)[term.base % 2].any()
            ):
                term = replace(term, axes=(values.ndim - 1,))  # each entry is one class's
            if _length(values, term) not in (k - 1, k) or not -k <= term.base < k:
                raise InputError(
                    f"{term.key!r} must have {k - 1} or {k} {term.kind}, for classes 0 to {k - 1}."
                )
            if term.kind == "sticks" and not 0 <= values.min() <= values.max() <= 1:
                raise InputError(
                    f"The stick-breaking fractions {term.key!r} must lie between 0 and 1."
                )
            structure.terms[position] = replace(term, base=term.base % k)


def _with_bases(
    structure: Structure, kind: str, given: Any, default: int | None
) -> list[tuple[str, int]]:
    pairs = []
    for name, base in _mapping(given, default).items():
        if not isinstance(base, Integral):
            raise InputError(
                f"Give {kind} as a mapping to a whole number, such as {kind}={{{name!r}: 1}}."
            )
        pairs += [(key, int(base)) for key in _keys(structure, name)]
    return pairs


def re_expressed(structure: Structure, logits: Any, sticks: Any) -> list[Term]:
    """The terms that the arguments `logits` and `sticks` name, along a stack or the last axis."""

    def axes(key: str) -> tuple[int]:
        return (0 if key in structure.stacks else max(len(structure.variables[key].dims) - 1, 0),)

    terms = [
        Term(key, "logits", axes(key), base)
        for key, base in _with_bases(structure, "logits", logits, 0)
    ]
    return terms + [
        Term(key, "sticks", axes(key)) for key, _ in _with_bases(structure, "sticks", sticks, 0)
    ]


def state(
    structure: Structure, draws: int, components: Any, labels: Any, logits: Any, sticks: Any
) -> None:
    """Fill the structure with what the arguments of `relabel` say."""
    rewritten = {term.key: term for term in re_expressed(structure, logits, sticks)}
    terms = [term for term in component_terms(structure, components) if term.key not in rewritten]
    terms += rewritten.values()
    terms += [
        Term(key, "labels", base=base)
        for key, base in _with_bases(structure, "labels", labels, None)
    ]
    structure.terms, structure.stated = terms, components is not None
    structure.k = _count(structure, draws)


def angles(structure: Structure, circular: Any) -> dict[str, float]:
    """The period of each circular variable or stack."""
    periods: dict[str, float] = {}
    for name, period in _mapping(circular, 2 * math.pi).items():
        if not (isinstance(period, int | float | np.number) and 0 < period < math.inf):
            raise InputError(f"The period of {name!r} must be a positive number, not {period!r}.")
        periods |= {
            n: float(period)
            for key in _keys(structure, name)
            for n in (key, *structure.members(key))
        }
    return periods
