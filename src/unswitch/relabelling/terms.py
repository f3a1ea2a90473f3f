"""How each variable depends on the labels, and how to permute it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.draws.columns import entry_names
from unswitch.draws.containers import Variable
from unswitch.permutations.algebra import permute, relabel_values

_LOCATIONS = re.compile(
    r"(b_)?(mu|means?|loc|locations?|cent(re|er)s?|lam|lambda|rates?)(\{k\}|_|$)", re.IGNORECASE
)


@dataclass(frozen=True)
class Term:
    """A variable that moves with the labels. `axes` count from the first after chain and draw.

    "axes" are permuted. "labels" are renamed, and count from `base`. "logits" are against the class
    `base`, "sticks" are stick-breaking fractions, and "shares" are all weights but the last: these
    are turned into K values, permuted, and expressed again. With two components their axis may be
    a new last one. `period` marks an angle.
    """

    key: str
    kind: Literal["axes", "labels", "logits", "sticks", "shares"] = "axes"
    axes: tuple[int, ...] = (0,)
    base: int = 0
    period: float | None = None

    def expand(self, values: Array, k: int) -> Array:
        """The values in a form whose `axes` have length K and can simply be permuted."""
        if self.kind == "axes":
            return values
        if self.kind == "labels":
            return values[:, None] == (np.arange(k) + self.base).reshape(
                k, *[1] * (values.ndim - 1)
            )
        last = self._last(values)
        if self.kind == "logits":
            full = last if last.shape[-1] == k else np.insert(last, self.base, 0.0, axis=-1)
            full = full - full.mean(axis=-1, keepdims=True)
        elif self.kind == "shares":
            full = np.concatenate(
                [last, np.maximum(1 - last.sum(axis=-1, keepdims=True), 0)], axis=-1
            )
        else:
            full = _weights(last)[..., :k]
        return np.moveaxis(full, -1, self.axes[0] + 1)

    def apply(self, values: Array, perms: Array) -> Array:
        """The relabelled values, with the same shape and dtype."""
        k = perms.shape[1]
        if self.kind == "axes":
            return permute(values, perms, self.axes)
        if self.kind == "labels":
            return relabel_values(values, perms, self.base)
        full = np.moveaxis(permute(self.expand(values, k), perms, self.axes), self.axes[0] + 1, -1)
        old = self._last(values)
        if self.kind == "logits":
            new = full - full[..., [self.base]]
            new = new if old.shape[-1] == k else np.delete(new, self.base, axis=-1)
        elif self.kind == "shares":
            new = full[..., :-1]
        else:
            unused = _weights(old)[..., k:].sum(axis=-1, keepdims=True)
            left = np.cumsum(full[..., ::-1], axis=-1)[..., ::-1] + unused
            new = np.divide(full, left, out=np.ones_like(full), where=left > 0)[
                ..., : old.shape[-1]
            ]
        still = (perms == np.arange(k)).all(axis=1)
        new[still] = old[still]
        return np.moveaxis(new, -1, self.axes[0] + 1).reshape(values.shape).astype(values.dtype)

    def _last(self, values: Array) -> Array:
        with_axis = values[..., None] if self.axes[0] == values.ndim - 1 else values
        return np.moveaxis(with_axis, self.axes[0] + 1, -1).astype(np.float64)

    @property
    def stated_axes(self) -> int | tuple[int, ...]:
        """The axes as a caller would write them."""
        return self.axes if len(self.axes) > 1 else self.axes[0]

    def describe(self, variable: Variable) -> str:
        if self.kind == "labels":
            return f"{self.key} (labels from {self.base})"
        if self.kind == "shares" or (self.kind == "sticks" and self.axes[0] == len(variable.dims)):
            return f"{self.key} (shares, with the last implied)"
        if self.kind == "sticks":
            return f"{self.key} (stick-breaking fractions)"
        if self.kind == "logits":
            return f"{self.key} (logits against class {self.base})"
        dims = [variable.dims[a] for a in self.axes]
        named = [
            str(a) if is_default(d, variable) else repr(d)
            for a, d in zip(self.axes, dims, strict=True)
        ]
        where = f" ({'axes' if len(dims) > 1 else 'axis'} {' and '.join(named)})"
        return self.key + where * (len(variable.dims) > 1)


def _weights(fractions: Array) -> Array:
    """Each fraction's share of the whole stick, and then what is left."""
    ones = np.ones((*fractions.shape[:-1], 1))
    return np.concatenate([fractions, ones], -1) * np.concatenate(
        [ones, np.cumprod(1 - fractions, -1)], -1
    )


def is_whole(values: Array) -> bool:
    return values.dtype.kind in "iub" or not ((values[0] % 1).any() or (values % 1).any())


def is_location(key: str) -> bool:
    """Whether a variable is named as the means of components usually are."""
    return _LOCATIONS.match(key) is not None


def is_default(dim: str, variable: Variable) -> bool:
    """Whether a dimension's name was made up for the variable, and so tells nothing."""
    return dim.startswith(f"{variable.name}_dim") or dim.startswith("dim_") or dim == "{k}"


def sums_to_one(values: Array, axis: int, tolerance: float = 2e-3) -> bool:
    sample = values[:: max(len(values) // 16, 1)]
    return bool(sample.min() >= 0 and np.abs(sample.sum(axis=axis + 1) - 1).max() < tolerance)


def component_view(values: Array, axes: tuple[int, ...]) -> Array:
    """(S, K, m): each component's own numbers. Over several axes, those on the diagonal."""
    moved = np.moveaxis(values, [a + 1 for a in axes], range(1, len(axes) + 1))
    if len(axes) > 1:
        diagonal: Any = (slice(None), *[np.arange(moved.shape[1])] * len(axes))
        moved = moved[diagonal]
    return moved.reshape(*moved.shape[:2], -1)


def require_finite(key: str, values: Array, draws: int) -> None:
    """Refuse NaN or infinite draws, naming the first."""
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        row = int(np.argwhere(~np.isfinite(values))[0, 0])
        raise InputError(
            f"{key!r} is NaN or infinite in draw {row % draws} of chain {row // draws} (counting "
            "from 0), so it cannot be matched. Drop that variable or that chain, or repair the "
            "model."
        )


@dataclass
class Structure:
    """The terms of a model, over its variables and over stacks of numbered variables."""

    variables: dict[str, Variable]
    stacks: dict[str, list[str]] = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    k: int = 0
    stated: bool = False

    def stack(self, key: str, members: list[str]) -> None:
        """Add the variable `key`, such as "sigma{k}", whose first axis runs over `members`."""
        first = self.variables[members[0]]
        values = np.stack([self.variables[name].values for name in members], axis=1)
        start, rest = key.index("{k}"), len(key) - key.index("{k}") - 3
        coords = (np.array([name[start : len(name) - rest] for name in members]), *first.coords)
        self.variables[key] = Variable(
            first.group, key, values, ("{k}", *first.dims), coords, first.rows
        )
        self.stacks[key] = members

    def members(self, key: str) -> list[str]:
        return self.stacks.get(key, [key])

    def stack_numbered(self) -> None:
        """Stack every set of numbered variables, as candidates."""
        real = {key: v for key, v in self.variables.items() if key not in self.stacks}
        for pattern, members in numbered(real).items():
            if pattern not in self.stacks:
                self.stack(pattern, members)

    def is_unclaimed(self, key: str) -> bool:
        """Whether no term touches a variable or stack."""
        members = set(self.members(key))
        return all(members.isdisjoint(self.members(term.key)) for term in self.terms)

    def unclaimed(self) -> list[str]:
        """The numeric variables and stacks that no term touches."""
        numeric = (key for key, v in self.variables.items() if v.values.dtype.kind in "fiub")
        return list(filter(self.is_unclaimed, numeric))

    def steering(self) -> list[Term]:
        """The posterior's terms with values to match on: locations first, and weights last.

        Whole numbers steer only if nothing else can: a labelling could make one of them constant.
        """
        terms = [
            t
            for t in self.terms
            if t.kind != "labels" and self.variables[t.key].group == "posterior"
        ]
        terms = [t for t in terms if not is_whole(self.variables[t.key].values[::17])] or terms
        weights = self.weights()
        return sorted(terms, key=lambda t: (t is weights, not is_location(t.key), t.key))

    def weights(self) -> Term | None:
        """The term that looks like the weights: one number a component, with a sum of one."""
        for term in sorted(self.terms, key=lambda t: t.key):
            variable = self.variables[term.key]
            if variable.group != "posterior" or term.axes != (0,) or variable.values.ndim > 2:
                continue
            if term.kind in ("sticks", "shares") or (
                term.kind == "axes" and sums_to_one(variable.values, 0)
            ):
                return term
        return None

    def component_names(self) -> list[str]:
        """What the draws call the components."""
        axes = [
            self.variables[t.key].coords[t.axes[0]] for t in self.steering() if t.kind == "axes"
        ]
        return [str(name) for name in (axes[0] if axes else range(self.k))]

    def features(self, rows: slice | Array = slice(None)) -> tuple[Array, dict[str, int]]:
        """All that is matched on, as (S, K, d), and the column at which each term starts."""
        views = [
            np.empty((len(next(iter(self.variables.values())).values[rows]), self.k, 0), np.float32)
        ]
        starts = {}
        for term in self.steering():
            view = component_view(
                term.expand(self.variables[term.key].values[rows], self.k), term.axes
            )
            starts[term.key] = sum(v.shape[2] for v in views)
            views.append(view if term.period is None else on_circle(view, term.period))
        single = (
            all(view.dtype == np.float32 for view in views) and sum(v.size for v in views) > 2**22
        )
        return np.concatenate(views, axis=2, dtype=np.float32 if single else np.float64), starts

    def feature_names(self, term: Term) -> list[str]:
        """The names of a term's columns among the features, with k in place of the component."""
        variable = self.variables[term.key]
        if term.axes[0] == len(variable.dims):
            return entry_names(term.key, variable.coords)
        if len(variable.dims) <= len(term.axes):
            return [term.key]
        return entry_names(
            term.key, [["k"] if a in term.axes else c for a, c in enumerate(variable.coords)]
        )

    def apply(self, perms: Array) -> dict[str, Array]:
        """The new values of every real variable that the permutations touch."""
        changed: dict[str, Array] = {}
        for term in self.terms:
            variable = self.variables[term.key]
            own = perms if variable.rows is None else perms[variable.rows]
            changed[term.key] = term.apply(changed.get(term.key, variable.values), own)
        for key in changed.keys() & self.stacks.keys():
            for name, values in zip(self.stacks[key], changed.pop(key).swapaxes(0, 1), strict=True):
                changed[name] = values.astype(self.variables[name].values.dtype)
        return changed


def on_circle(angles: Array, period: float) -> Array:
    """Cosines and then sines, joined on the last axis."""
    radians = angles * (2 * math.pi / period)
    return np.concatenate([np.cos(radians), np.sin(radians)], axis=-1)


def numbered(variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    """Posterior variables of one shape whose names differ in one consecutive number, by pattern."""
    found: dict[str, dict[int, str]] = {}
    for name, variable in variables.items():
        if variable.group == "posterior" and variable.values.dtype.kind in "fiu":
            for digits in re.finditer(r"\d+", name):
                found.setdefault(f"{name[: digits.start()]}{{k}}{name[digits.end() :]}", {})[
                    int(digits[0])
                ] = name
    return {
        pattern: [names[i] for i in sorted(names)]
        for pattern, names in found.items()
        if 1 < len(names) == max(names) - min(names) + 1
        and len({variables[name].values.shape for name in names.values()}) == 1
    }
